//! Format 1: an empty store whose counters start at random, so that its ids are its own.

use crate::store::StoreError;
use crate::store::disk::{Disk, Key, Table};

pub(super) fn apply(disk: &mut Disk) -> Result<(), StoreError> {
    // Two bits of headroom keep a counter from ever wrapping.
    let start = || {
        getrandom::u64()
            .map(|random| random >> 2)
            .map_err(std::io::Error::other)
    };
    for numbered in [Table::Batches, Table::Executions, Table::Feed] {
        // An empty page marks where a log goes on.
        disk.put(numbered, Key::one(start()?), &Vec::<()>::new());
    }
    let (next_queue, next_job, next_sequence) = (start()?, start()?, 1u64);
    disk.put(
        Table::Meta,
        Key::one(2),
        &(next_queue, next_job, next_sequence),
    );
    Ok(())
}
