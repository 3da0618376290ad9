//! Tables of checksummed values, changed by atomic, synced commits.
//!
//! Writes gather in memory, where reads already see them, until [`Disk::commit`].

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sled::transaction::{
    TransactionError, Transactional, TransactionalTree, UnabortableTransactionError,
};

use super::codec::{self, PART_BYTES};
use super::database::Database;
use super::mirror::Mirror;
use super::{Directory, StoreError};

/// What a key costs in sled's file beyond its own bytes and its value's.
const KEY_OVERHEAD: u64 = 48;
/// The number of the last commit, and the live bytes.
pub(super) const COMMIT: Key = Key::one(0);

macro_rules! tables {
    ($($(#[$doc:meta])* $table:ident = $name:literal,)*) => {
        /// Each is a sled tree.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Table { $($(#[$doc])* $table,)* }

        impl Table {
            pub const ALL: &[Table] = &[$(Table::$table,)*];

            pub fn name(self) -> &'static str {
                match self { $(Table::$table => $name,)* }
            }
        }
    };
}

tables! {
    /// A few fixed values.
    Meta = "meta",
    /// Task ids and copies of flows, by number.
    Names = "names",
    /// Each queue's state, by queue.
    Queues = "queues",
    /// Waiting records, by queue and by the position and arrival time of a chunk's last record.
    Chunks = "chunks",
    /// Records that do not fill a chunk yet, by commit.
    Journal = "journal",
    /// Runs of results, by queue and last position.
    Results = "results",
    /// Late results, by queue and position.
    Late = "late",
    Feed = "feed",
    Kept = "kept",
    Letters = "letters",
    Keys = "keys",
    Batches = "batches",
    Executions = "executions",
    Jobs = "jobs",
    /// A job's rows, by job and last row.
    Rows = "rows",
    /// Calls that count against a quota, by when they stop counting.
    Calls = "calls",
    /// The second and later parts of long values, by table, key and part.
    Parts = "parts",
}

/// Stored big-endian. The third number keeps its low 48 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub u64, pub u64, pub u64);

impl Key {
    pub const fn one(number: u64) -> Key {
        Key(number, 0, 0)
    }

    pub fn bytes(self) -> [u8; 22] {
        let mut bytes = [0; 22];
        bytes[..8].copy_from_slice(&self.0.to_be_bytes());
        bytes[8..16].copy_from_slice(&self.1.to_be_bytes());
        bytes[16..].copy_from_slice(&self.2.to_be_bytes()[2..]);
        bytes
    }

    pub fn read(bytes: &[u8]) -> Option<Key> {
        let number = |part: &[u8]| {
            part.iter()
                .fold(0, |number, byte| number << 8 | u64::from(*byte))
        };
        (bytes.len() == 22).then(|| {
            Key(
                number(&bytes[..8]),
                number(&bytes[8..16]),
                number(&bytes[16..]),
            )
        })
    }

    pub fn successor(self) -> Key {
        Key(self.0, self.1, self.2 + 1)
    }
}

fn part_key(table: Table, key: &[u8], part: u32) -> Vec<u8> {
    [&[table as u8], key, &part.to_be_bytes()].concat()
}

/// A change to one of sled's keys.
pub(super) type Write = (Table, sled::IVec, Option<sled::IVec>);

pub(super) struct Disk {
    pub directory: Arc<Directory>,
    pub database: Database,
    pub generation: u64,
    pub mirror: Option<Mirror>,
    staged: BTreeMap<(Table, Key), Option<Vec<u8>>>,
    pub commits: u64,
    pub live_bytes: u64,
    /// Bytes written by the last commit.
    pub last_written: u64,
}

impl Disk {
    pub fn open(directory: Arc<Directory>) -> Result<Disk, StoreError> {
        directory.release_reserve_if_needed()?;
        let current = directory.current()?;
        directory.remove_strays(current)?;
        let generation = current.unwrap_or(1);
        let database = Database::open(&directory.store_path(generation))?;
        if current.is_none() {
            directory.set_current(generation)?;
        }
        let staged = BTreeMap::new();
        let mut disk = Disk {
            directory,
            database,
            generation,
            mirror: None,
            staged,
            commits: 0,
            live_bytes: 0,
            last_written: 0,
        };
        (disk.commits, disk.live_bytes) = disk
            .get(Table::Meta, COMMIT)
            .unwrap_or_default()
            .unwrap_or_default();
        Ok(disk)
    }

    /// Commits that were acknowledged and that sled no longer has.
    pub fn vanished_commits(&self) -> Result<u64, StoreError> {
        Ok(self.directory.acknowledged()?.saturating_sub(self.commits))
    }

    pub fn put<T: Serialize + ?Sized>(&mut self, table: Table, key: Key, value: &T) {
        let mut bytes = Vec::new();
        codec::encode_into(&mut bytes, value);
        self.put_bytes(table, key, bytes);
    }

    pub fn put_bytes(&mut self, table: Table, key: Key, bytes: Vec<u8>) {
        self.staged.insert((table, key), Some(bytes));
    }

    pub fn remove(&mut self, table: Table, key: Key) {
        self.staged.insert((table, key), None);
    }

    pub fn is_clean(&self) -> bool {
        self.staged.is_empty()
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        table: Table,
        key: Key,
    ) -> Result<Option<T>, StoreError> {
        self.get_bytes(table, key)?
            .map(|bytes| codec::decode(&bytes))
            .transpose()
    }

    pub fn get_bytes(&self, table: Table, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        if let Some(staged) = self.staged.get(&(table, key)) {
            return Ok(staged.clone());
        }
        let key = key.bytes();
        let Some(first) = self.database.tree(table).get(key)? else {
            return Ok(None);
        };
        let damaged =
            || StoreError::Damaged(format!("a value in `{}` fails its checksum", table.name()));
        self.database.weigh(table, &key, &first)?;
        let mut bytes = codec::unseal(&key, &first).ok_or_else(damaged)?;
        for part in 1..=codec::further_parts(&first) {
            let key = part_key(table, &key, part);
            let sealed = self
                .database
                .tree(Table::Parts)
                .get(&key)?
                .ok_or_else(damaged)?;
            self.database.weigh(Table::Parts, &key, &sealed)?;
            bytes.extend(codec::unseal(&key, &sealed).ok_or_else(damaged)?);
        }
        Ok(Some(bytes))
    }

    /// The first key at or after `from`.
    pub fn key_from(&self, table: Table, from: Key) -> Result<Option<Key>, StoreError> {
        let stored = self.first_unstaged(
            table,
            self.database.tree(table).range(from.bytes()..).keys(),
        )?;
        let staged = self
            .staged
            .range((table, from)..)
            .take_while(|((own, _), _)| *own == table);
        let staged = staged
            .filter(|(_, value)| value.is_some())
            .map(|((_, key), _)| *key)
            .next();
        Ok(stored.into_iter().chain(staged).min())
    }

    /// The last key at or before `upto`.
    pub fn key_upto(&self, table: Table, upto: Key) -> Result<Option<Key>, StoreError> {
        let stored = self.first_unstaged(
            table,
            self.database
                .tree(table)
                .range(..=upto.bytes())
                .keys()
                .rev(),
        )?;
        let staged = self.staged.range((
            Bound::Included((table, Key::default())),
            Bound::Included((table, upto)),
        ));
        let staged = staged
            .rev()
            .find(|(_, value)| value.is_some())
            .map(|((_, key), _)| *key);
        Ok(stored.max(staged))
    }

    fn first_unstaged(
        &self,
        table: Table,
        keys: impl Iterator<Item = sled::Result<sled::IVec>>,
    ) -> Result<Option<Key>, StoreError> {
        for key in keys {
            let misshapen =
                || StoreError::Damaged(format!("a key in `{}` has the wrong length", table.name()));
            let key = Key::read(&key?).ok_or_else(misshapen)?;
            if !matches!(self.staged.get(&(table, key)), Some(None)) {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// The first entry at or after `from`.
    pub fn entry_from<T: DeserializeOwned>(
        &self,
        table: Table,
        from: Key,
    ) -> Result<Option<(Key, T)>, StoreError> {
        let Some(key) = self.key_from(table, from)? else {
            return Ok(None);
        };
        Ok(Some(key).zip(self.get(table, key)?))
    }

    /// Calls `each` with every entry of a table, in order.
    pub fn scan<T: DeserializeOwned>(
        &self,
        table: Table,
        mut each: impl FnMut(Key, T),
    ) -> Result<(), StoreError> {
        let mut from = Key::default();
        while let Some((key, value)) = self.entry_from(table, from)? {
            each(key, value);
            from = key.successor();
        }
        Ok(())
    }

    /// Removes up to `most` entries from `from` on, while `wanted` holds. Returns how many.
    pub fn remove_while(
        &mut self,
        table: Table,
        mut from: Key,
        most: usize,
        wanted: impl Fn(Key) -> bool,
    ) -> Result<usize, StoreError> {
        let mut removed = 0;
        while removed < most
            && let Some(key) = self.key_from(table, from)?.filter(|key| wanted(*key))
        {
            self.remove(table, key);
            (from, removed) = (key.successor(), removed + 1);
        }
        Ok(removed)
    }

    /// Writes all that is staged, whole or not at all, and returns once it is synced.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        let mut writes: Vec<Write> = Vec::with_capacity(self.staged.len());
        for ((table, key), value) in std::mem::take(&mut self.staged) {
            seal_in_parts(table, key, value, &mut writes);
        }
        self.commits += 1;
        let applied = self
            .database
            .trees
            .as_slice()
            .transaction(|trees| Ok(self.apply(trees, &writes)?));
        let (live_bytes, further) = applied
            .map_err(|(TransactionError::Abort(error) | TransactionError::Storage(error))| error)?;
        self.database.sync()?;
        self.directory.acknowledge(self.commits)?;
        for (table, key, value) in &writes {
            self.database
                .weigh(*table, key, value.as_deref().unwrap_or_default())?;
        }
        self.live_bytes = live_bytes;
        self.last_written = writes
            .iter()
            .map(|(_, key, value)| weight(key, value))
            .sum();
        if let Some(mirror) = &mut self.mirror {
            mirror.follow(writes.into_iter().chain(further));
        }
        Ok(())
    }

    /// Returns the live bytes afterwards, and the writes that `writes` made necessary.
    fn apply(
        &self,
        trees: &[TransactionalTree],
        writes: &[Write],
    ) -> Result<(u64, Vec<Write>), UnabortableTransactionError> {
        let mut live = self.live_bytes;
        let mut write = |(table, key, value): &Write| {
            let tree = &trees[*table as usize];
            let old = match value {
                Some(value) => tree.insert(key, value)?,
                None => tree.remove(key)?,
            };
            live = (live + weight(key, value)).saturating_sub(weight(key, &old));
            Ok::<_, UnabortableTransactionError>(old)
        };
        let parts = |value: &Option<sled::IVec>| value.as_deref().map_or(0, codec::further_parts);
        let mut further = Vec::new();
        for change @ (table, key, value) in writes {
            let old = write(change)?
                .filter(|old| codec::further_parts(old) > 0 && codec::is_intact(key, old));
            for stale in parts(value) + 1..=parts(&old) {
                further.push((Table::Parts, part_key(*table, key, stale).into(), None));
                write(&further[further.len() - 1])?;
            }
        }
        let mut note = Vec::new();
        codec::encode_into(&mut note, &(self.commits, live));
        let note = sled::IVec::from(codec::seal(&COMMIT.bytes(), 0, &note));
        trees[Table::Meta as usize].insert(&COMMIT.bytes(), &note)?;
        further.push((Table::Meta, COMMIT.bytes().as_slice().into(), Some(note)));
        Ok((live, further))
    }
}

fn weight(key: &[u8], value: &Option<sled::IVec>) -> u64 {
    value
        .as_ref()
        .map_or(0, |value| (key.len() + value.len()) as u64 + KEY_OVERHEAD)
}

fn seal_in_parts(table: Table, key: Key, value: Option<Vec<u8>>, writes: &mut Vec<Write>) {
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
