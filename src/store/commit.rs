//! One commit: its changes sealed, applied whole or not at all, and synced.

use std::collections::BTreeMap;
use std::sync::Arc;

use sled::transaction::{TransactionError, Transactional};

use super::codec::{self, PART_BYTES};
use super::database::Database;
use super::disk::{COMMIT, Key, Table, part_key};
use super::sum::Sum;
use super::{Directory, StoreError, redo};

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
    /// Writes it whole or not at all, and returns once it is synced. Unless it is `alone`, another
    /// thread reads meanwhile, which a transaction's lock keeps apart from the writing.
    pub fn write(mut self, alone: bool) -> Result<Written, StoreError> {
        let (written, database) = (self.plan()?, &self.database);
        if alone && written.bytes <= redo::MOST_BYTES {
            redo::write(database, self.number, &written.writes)?;
        } else {
            transact(database, &written.writes)?;
        }
        database.sync()?;
        self.directory.acknowledge(self.number)?;
        for (table, key, value) in &written.writes {
            database.weigh(*table, key, value.as_deref().unwrap_or_default())?;
        }
        Ok(written)
    }

    /// Adds the removal of parts that shorter values leave over and, last, the commit's note.
    pub fn plan(&mut self) -> Result<Written, StoreError> {
        self.sealing.seal_while(|| true);
        let mut writes = std::mem::take(&mut self.sealing.writes);
        let (mut sum, mut bytes, mut planned) = (self.sum, 0, 0);
        let parts = |value: &Option<sled::IVec>| value.as_deref().map_or(0, codec::further_parts);
        while let Some((table, key, value)) = writes.get(planned).cloned() {
            let (old, new) = (
                self.database.tree(table).get(&key)?,
                Sum::of(&key, value.as_deref()),
            );
            sum.replace(Sum::of(&key, old.as_deref()), new);
            let old =
                old.filter(|old| codec::further_parts(old) > 0 && codec::is_intact(&key, old));
            for stale in parts(&value) + 1..=parts(&old) {
                writes.push((Table::Parts, part_key(table, &key, stale).into(), None));
            }
            // A removal has no bytes in the store, but its key is written.
            bytes += new.bytes.max(key.len() as u64);
            planned += 1;
        }
        let mut note = Vec::new();
        codec::encode_into(&mut note, &(self.number, sum));
        seal_in_parts(Table::Meta, COMMIT, Some(&note), &mut writes);
        Ok(Written { sum, bytes, writes })
    }
}

fn transact(database: &Database, writes: &[Write]) -> sled::Result<()> {
    let applied = database.trees.as_slice().transaction(|trees| {
        for (table, key, value) in writes {
            match value {
                Some(value) => trees[*table as usize].insert(key, value)?,
                None => trees[*table as usize].remove(key)?,
            };
        }
        Ok(())
    });
    applied.map_err(|(TransactionError::Abort(error) | TransactionError::Storage(error))| error)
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
