//! One commit: its changes sealed, applied in one transaction, and synced.

use std::collections::BTreeMap;
use std::sync::Arc;

use sled::transaction::{
    TransactionError, Transactional, TransactionalTree, UnabortableTransactionError,
};

use super::codec::{self, PART_BYTES};
use super::database::Database;
use super::disk::{COMMIT, Key, Table, part_key};
use super::sum::Sum;
use super::{Directory, StoreError};

/// New values, and `None` for a removal.
pub(super) type Changes = BTreeMap<(Table, Key), Option<Vec<u8>>>;
/// A change to one of sled's keys.
pub(super) type Write = (Table, sled::IVec, Option<sled::IVec>);

/// Changes on their way to becoming writes. Compressing them is much of a commit's work.
pub(super) struct Sealing {
    pub changes: Arc<Changes>,
    sealed: usize,
    writes: Vec<Write>,
}

impl Sealing {
    pub fn new(changes: Changes) -> Sealing {
        Sealing {
            writes: Vec::with_capacity(changes.len()),
            changes: Arc::new(changes),
            sealed: 0,
        }
    }

    pub fn seal_while(&mut self, more: impl Fn() -> bool) {
        let unsealed = self.changes.iter().skip(self.sealed);
        for ((table, key), value) in unsealed.take_while(|_| more()) {
            seal_in_parts(*table, *key, value.as_deref(), &mut self.writes);
            self.sealed += 1;
        }
    }
}

/// It borrows nothing, so any thread may write it.
pub(super) struct Commit {
    pub number: u64,
    pub sealing: Sealing,
    pub database: Arc<Database>,
    pub directory: Arc<Directory>,
    /// Before this commit.
    pub sum: Sum,
}

pub(super) struct Written {
    pub sum: Sum,
    pub bytes: u64,
    pub writes: Vec<Write>,
}

impl Commit {
    /// Writes it whole or not at all, and returns once it is synced.
    pub fn write(mut self) -> Result<Written, StoreError> {
        self.sealing.seal_while(|| true);
        let trees = self.database.trees.as_slice();
        let (sum, further) = (trees.transaction(|trees| Ok(self.apply(trees)?)))
            .map_err(|(TransactionError::Abort(error) | TransactionError::Storage(error))| error)?;
        self.database.sync()?;
        self.directory.acknowledge(self.number)?;
        let (mut writes, mut bytes) = (self.sealing.writes, 0);
        for (table, key, value) in &writes {
            self.database
                .weigh(*table, key, value.as_deref().unwrap_or_default())?;
            bytes += Sum::of(key, value.as_deref()).bytes;
        }
        writes.extend(further);
        Ok(Written { sum, bytes, writes })
    }

    /// Returns the sum afterwards, and the writes that `writes` made necessary.
    fn apply(
        &self,
        trees: &[TransactionalTree],
    ) -> Result<(Sum, Vec<Write>), UnabortableTransactionError> {
        let mut sum = self.sum;
        let mut write = |(table, key, value): &Write| {
            let tree = &trees[*table as usize];
            let old = match value {
                Some(value) => tree.insert(key, value)?,
                None => tree.remove(key)?,
            };
            sum.replace(Sum::of(key, old.as_deref()), Sum::of(key, value.as_deref()));
            Ok::<_, UnabortableTransactionError>(old)
        };
        let parts = |value: &Option<sled::IVec>| value.as_deref().map_or(0, codec::further_parts);
        let mut further = Vec::new();
        for change @ (table, key, value) in &self.sealing.writes {
            let old = write(change)?
                .filter(|old| codec::further_parts(old) > 0 && codec::is_intact(key, old));
            for stale in parts(value) + 1..=parts(&old) {
                further.push((Table::Parts, part_key(*table, key, stale).into(), None));
                write(&further[further.len() - 1])?;
            }
        }
        let mut note = Vec::new();
        codec::encode_into(&mut note, &(self.number, sum));
        let note = sled::IVec::from(codec::seal(&COMMIT.bytes(), 0, &note));
        trees[Table::Meta as usize].insert(&COMMIT.bytes(), &note)?;
        further.push((Table::Meta, COMMIT.bytes().as_slice().into(), Some(note)));
        Ok((sum, further))
    }
}

fn seal_in_parts(table: Table, key: Key, value: Option<&[u8]>, writes: &mut Vec<Write>) {
    let key = key.bytes();
    let Some(value) = value else {
        return writes.push((table, key.as_slice().into(), None));
    };
    let mut parts = value.chunks(PART_BYTES);
    let first = parts.next().unwrap_or_default();
    writes.push((
        table,
        key.as_slice().into(),
        Some(codec::seal(&key, parts.len() as u32, first).into()),
    ));
    for (part, number) in parts.zip(1..) {
        let key = part_key(table, &key, number);
        let sealed = codec::seal(&key, 0, part);
        writes.push((Table::Parts, key.into(), Some(sealed.into())));
    }
}
