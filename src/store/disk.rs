//! Tables of checksummed values, changed by atomic, synced commits.
//!
//! Writes gather in memory, where reads already see them, until [`Disk::commit`].

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use super::commit::{Changes, Commit, Sealing, Written};
use super::database::{self, Database};
use super::mirror::Mirror;
use super::sum::{self, Sum};
use super::{Directory, StoreError, redo, repair};

/// The number of the last commit, and the [`Sum`] after it.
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
    /// Records that are in no chunk yet, by commit.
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
    const LAST: Key = Key(u64::MAX, u64::MAX, u64::MAX);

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

pub(super) fn part_key(table: Table, key: &[u8], part: u32) -> Vec<u8> {
    [&[table as u8], key, &part.to_be_bytes()].concat()
}

#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

impl Direction {
    fn find<T>(
        self,
        mut items: impl DoubleEndedIterator<Item = T>,
        wanted: impl FnMut(&T) -> bool,
    ) -> Option<T> {
        match self {
            Direction::Up => items.find(wanted),
            Direction::Down => items.rfind(wanted),
        }
    }
}

/// A commit that another thread is writing. sled may or may not have its changes yet.
struct Behind {
    changes: Arc<Changes>,
    thread: JoinHandle<Result<Written, StoreError>>,
}

pub(super) struct Disk {
    pub directory: Arc<Directory>,
    pub database: Arc<Database>,
    pub generation: u64,
    pub mirror: Option<Mirror>,
    staged: Changes,
    behind: Option<Behind>,
    pub commits: u64,
    pub sum: Sum,
    /// Bytes written by the last commit.
    pub last_written: u64,
}

impl Disk {
    /// A database that sled would cut short by opening it is an error, and is left as it is.
    pub fn open(directory: Arc<Directory>) -> Result<Disk, StoreError> {
        directory.release_reserve_if_needed()?;
        let current = directory.current()?;
        directory.remove_strays(current)?;
        if let Some(number) = current
            && !repair::damage_in_log(&directory, number)?.is_empty()
        {
            return Err(StoreError::Damaged(repair::holes::WORDS.into()));
        }
        let disk = Disk::open_generation(directory, current.unwrap_or(1))?;
        if current.is_none() {
            disk.directory.set_current(disk.generation)?;
        }
        Ok(disk)
    }

    pub fn open_generation(directory: Arc<Directory>, generation: u64) -> Result<Disk, StoreError> {
        let database = Arc::new(Database::open(&directory.store_path(generation))?);
        let mut disk = Disk {
            directory,
            database,
            generation,
            mirror: None,
            staged: Changes::new(),
            behind: None,
            commits: 0,
            sum: Sum::default(),
            last_written: 0,
        };
        database::guarded(|| redo::finish(&disk.database, disk.last_note().0))?;
        (disk.commits, disk.sum) = disk.last_note();
        Ok(disk)
    }

    /// One that cannot be read shows as commits that are gone.
    fn last_note(&self) -> (u64, Sum) {
        let note = self.get(Table::Meta, COMMIT);
        note.ok().flatten().unwrap_or_default()
    }

    /// Checks that sled still has all that was acknowledged. It reads every value.
    pub fn check(&self) -> Result<(), StoreError> {
        let what = match self.directory.acknowledged()?.saturating_sub(self.commits) {
            0 if database::guarded(|| Sum::held_by(&self.database))? == self.sum => return Ok(()),
            0 => sum::WORDS.into(),
            lost => format!("the last {lost} acknowledged commits are gone"),
        };
        Err(StoreError::Damaged(what))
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

    /// The changes that reads must see before sled's values, newest first.
    fn layers(&self) -> impl Iterator<Item = &Changes> {
        let behind = self.behind.iter().map(|behind| &*behind.changes);
        [&self.staged].into_iter().chain(behind)
    }

    fn change(&self, table: Table, key: Key) -> Option<&Option<Vec<u8>>> {
        self.layers().find_map(|layer| layer.get(&(table, key)))
    }

    fn is_removed(&self, table: Table, key: Key) -> bool {
        matches!(self.change(table, key), Some(None))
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
        if let Some(change) = self.change(table, key) {
            return Ok(change.clone());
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
        self.first_kept(table, from..=Key::LAST, Direction::Up)
    }

    /// The last key at or before `upto`.
    pub fn key_upto(&self, table: Table, upto: Key) -> Result<Option<Key>, StoreError> {
        self.first_kept(table, Key::default()..=upto, Direction::Down)
    }

    fn first_kept(
        &self,
        table: Table,
        range: RangeInclusive<Key>,
        direction: Direction,
    ) -> Result<Option<Key>, StoreError> {
        let (low, high) = range.into_inner();
        let misshapen =
            || StoreError::Damaged(format!("a key in `{}` has the wrong length", table.name()));
        let tree = self.database.tree(table);
        let stored = match direction {
            Direction::Up => tree.range(low.bytes()..),
            Direction::Down => tree.range(..=high.bytes()),
        };
        let stored = stored
            .keys()
            .map(|key| Key::read(&key?).ok_or_else(misshapen));
        let kept = |key: &Key| !self.is_removed(table, *key);
        let stored = direction.find(stored, |key| key.as_ref().map_or(true, kept));
        let changed = self.layers().filter_map(|layer| {
            let keys = layer.range((table, low)..=(table, high));
            direction.find(keys.map(|((_, key), _)| *key), kept)
        });
        let found = changed.chain(stored.transpose()?);
        Ok(match direction {
            Direction::Up => found.min(),
            Direction::Down => found.max(),
        })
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
        let written = self.next_commit()?.write(true)?;
        self.note(written);
        Ok(())
    }

    /// Like [`Disk::commit`], but on another thread, which calls `then` once it is synced. Reads
    /// and staging go on meanwhile. An error comes out of the next [`Disk::settle`].
    pub fn commit_behind(
        &mut self,
        then: impl FnOnce() + Send + 'static,
    ) -> Result<(), StoreError> {
        let commit = self.next_commit()?;
        let changes = Arc::clone(&commit.sealing.changes);
        let thread = thread::Builder::new().name(database::COMMIT_THREAD.into());
        let thread = thread.spawn(|| commit.write(false).inspect(|_| then()))?;
        self.behind = Some(Behind { changes, thread });
        Ok(())
    }

    pub fn next_commit(&mut self) -> Result<Commit, StoreError> {
        let mut sealing = Sealing::new(std::mem::take(&mut self.staged));
        sealing.seal_while(|| self.is_syncing());
        self.settle()?;
        self.commits += 1;
        Ok(Commit {
            number: self.commits,
            sealing,
            database: Arc::clone(&self.database),
            directory: Arc::clone(&self.directory),
            sum: self.sum,
        })
    }

    pub fn is_syncing(&self) -> bool {
        (self.behind.as_ref()).is_some_and(|behind| !behind.thread.is_finished())
    }

    /// Returns when every commit that has begun is synced.
    pub fn settle(&mut self) -> Result<(), StoreError> {
        if let Some(Behind { thread, .. }) = self.behind.take() {
            let written = thread.join();
            self.note(written.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            database::free_garbage();
        }
        Ok(())
    }

    fn note(&mut self, written: Written) {
        (self.sum, self.last_written) = (written.sum, written.bytes);
        if let Some(mirror) = &mut self.mirror {
            mirror.follow(&written.writes);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn entries(disk: &Disk) -> Vec<(u64, u8)> {
        let mut entries = Vec::new();
        (disk.scan(Table::Names, |key, value| entries.push((key.0, value)))).unwrap();
        entries
    }

    #[test]
    fn reads_see_a_commit_that_is_under_way_and_what_is_staged_after_it() {
        let dir = tempfile::tempdir().unwrap();
        let directory = Arc::new(Directory::create(dir.path(), "a test").unwrap());
        let mut disk = Disk::open(directory).unwrap();
        (1..=3).for_each(|key| disk.put(Table::Names, Key::one(key), &0u8));
        disk.commit().unwrap();

        disk.remove(Table::Names, Key::one(1));
        (3..=5).for_each(|key| disk.put(Table::Names, Key::one(key), &1u8));
        let commit = disk.next_commit().unwrap();
        let (release, held) = mpsc::channel();
        disk.behind = Some(Behind {
            changes: Arc::clone(&commit.sealing.changes),
            thread: thread::spawn(move || held.recv().map(|()| commit.write(false)).unwrap()),
        });
        assert_eq!(entries(&disk), [(2, 0), (3, 1), (4, 1), (5, 1)]);
        disk.put(Table::Names, Key::one(4), &2u8);
        disk.remove(Table::Names, Key::one(5));
        let expected = [(2, 0), (3, 1), (4, 2)];
        assert_eq!(entries(&disk), expected);
        let last = disk.key_upto(Table::Names, Key::LAST).unwrap();
        assert_eq!(last, Some(Key::one(4)));

        release.send(()).unwrap();
        disk.commit().unwrap();
        assert_eq!(entries(&disk), expected);
        disk.check().unwrap();
    }
}
