//! The numbered changes of the storage format.
//!
//! To change the format, add `NNNN_name.rs` and append it here. A released migration is never
//! edited. Each one is committed together with its number, so a crash repeats it or skips it whole.

#[path = "0001_initial.rs"]
mod initial;

use super::StoreError;
use super::disk::Disk;

/// Migration `n`, counted from 1, turns format `n - 1` into format `n`.
pub(super) type Migration = fn(&mut Disk) -> Result<(), StoreError>;

pub(super) const MIGRATIONS: &[Migration] = &[initial::apply];
