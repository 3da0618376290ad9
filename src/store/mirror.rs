//! Copies the live values into a fresh database, a slice at a time, while commits go on.
//!
//! sled's file grows without end when long-lived keys lie among churn, and deleted values linger
//! in it. Switching to a fresh copy cures both. A backup is the same copy, left where it was made.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use super::commit::Write;
use super::database::Database;
use super::disk::{COMMIT, Disk, Table};
use super::{Directory, StoreError, codec};

/// One slice keeps a commit waiting for a few milliseconds.
const SLICE_BYTES: u64 = 1 << 20;
/// What copying one key costs in time, as a number of bytes.
const KEY_COST: u64 = 1024;

pub(super) struct Mirror {
    database: Option<Database>,
    /// A backup's own directory. Without one, the copy takes the original's place.
    elsewhere: Option<Directory>,
    table: usize,
    copied: Option<sled::IVec>,
    /// The copy's own troubles must not stop commits, so they wait here for the next slice.
    error: Option<StoreError>,
}

impl Mirror {
    fn write(&self, write @ (table, key, value): &Write) -> Result<(), StoreError> {
        let copy = self.database.as_ref().expect("kept until the copy ends");
        copy.write(write)?;
        copy.weigh(*table, key, value.as_deref().unwrap_or_default())
    }

    /// Repeats a commit's writes on the part that is already copied.
    pub fn follow(&mut self, writes: &[Write]) {
        for write @ (table, key, _) in writes {
            let behind = (*table as usize, Some(key)) <= (self.table, self.copied.as_ref());
            if behind && self.error.is_none() {
                self.error = self.write(write).err();
            }
        }
    }

    /// Returns whether everything is copied.
    fn copy_slice(&mut self, from: &Database, mut budget: u64) -> Result<bool, StoreError> {
        self.error.take().map_or(Ok(()), Err)?;
        while let Some(&table) = Table::ALL.get(self.table) {
            let after = self
                .copied
                .clone()
                .map_or(Bound::Unbounded, Bound::Excluded);
            for entry in from.tree(table).range((after, Bound::Unbounded)) {
                let (key, value) = entry?;
                if !codec::is_intact(&key, &value) {
                    return Err(StoreError::Damaged(format!(
                        "a value in `{}` fails its checksum",
                        table.name()
                    )));
                }
                from.weigh(table, &key, &value)?;
                budget = budget.saturating_sub(value.len() as u64 + KEY_COST);
                self.write(&(table, key.clone(), Some(value)))?;
                self.copied = Some(key);
                if budget == 0 {
                    return Ok(false);
                }
            }
            (self.table, self.copied) = (self.table + 1, None);
        }
        // Written once more, last: only what precedes a commit's note counts as acknowledged.
        let key = COMMIT.bytes();
        for note in [None, from.tree(Table::Meta).get(key)?] {
            self.write(&(Table::Meta, key.as_slice().into(), note))?;
        }
        Ok(true)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if let Some(unfinished) = self.database.take() {
            discard(Arc::new(unfinished));
        }
    }
}

/// A database that is left behind is removed at the next start.
fn discard(database: Arc<Database>) {
    let _ = std::fs::remove_dir_all(&database.path);
    // Closing it makes the file system free its blocks, which can take seconds.
    std::thread::spawn(move || drop(database));
}

impl Disk {
    pub fn begin_copy(&mut self, backup: Option<&Path>) -> Result<(), StoreError> {
        let elsewhere = backup
            .map(|path| Directory::empty(path, "a backup"))
            .transpose()?;
        elsewhere
            .as_ref()
            .map(Directory::mark_as_backup)
            .transpose()?;
        let path = elsewhere
            .as_ref()
            .unwrap_or(&self.directory)
            .store_path(self.generation + 1);
        let database = Some(Database::open(&path)?);
        self.mirror = Some(Mirror {
            database,
            elsewhere,
            table: 0,
            copied: None,
            error: None,
        });
        Ok(())
    }

    /// Copies a slice. The outer error is the store's own; the inner result is the copy's end.
    pub fn continue_copy(&mut self) -> Result<Option<Result<(), StoreError>>, StoreError> {
        if self.mirror.is_some() {
            self.settle()?;
        }
        let Some(mut mirror) = self.mirror.take() else {
            return Ok(None);
        };
        // Twice the last commit, so that the copy gains on any load.
        let copied = mirror.copy_slice(&self.database, SLICE_BYTES + self.last_written * 2);
        // Without a sync for each slice, sled would queue in memory all that the disk lags by.
        let synced = mirror.database.as_ref().map_or(Ok(()), Database::sync);
        match synced.and(copied) {
            Ok(true) => {}
            Ok(false) => {
                self.mirror = Some(mirror);
                return Ok(None);
            }
            Err(error) => return Ok(Some(Err(error))),
        }
        let Some(copy) = mirror.database.take() else {
            return Ok(None);
        };
        let generation = self.generation + 1;
        if let Some(backup) = &mirror.elsewhere {
            let sealed = backup
                .acknowledge(self.commits)
                .and_then(|()| backup.set_current(generation));
            return Ok(Some(sealed.map_err(StoreError::from)));
        }
        self.directory.set_current(generation)?;
        self.generation = generation;
        discard(std::mem::replace(&mut self.database, Arc::new(copy)));
        Ok(Some(Ok(())))
    }
}
