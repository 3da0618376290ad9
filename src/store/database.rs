//! One sled database, set up so that a sync is a sync.

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::StoreError;
use super::commit::Write;
use super::directory::sync_path;
use super::disk::Table;

/// Large enough that a leaf of our values never becomes a blob file. Fixed when a store is made.
const SEGMENT_BYTES: usize = 8 << 20;
const CACHE_BYTES: u64 = 16 << 20;
const BYTES_PER_ACCESS: usize = 2048;
/// sled's background thread is its space reclaimer; durability does not depend on it.
const RECLAIM_EVERY_MS: u64 = 25;
/// sled's own threads hold its file lock for a moment after a handle is dropped.
const LOCK_TRIES: u32 = 500;
pub(super) const COMMIT_THREAD: &str = "commit";

pub(super) struct Database {
    pub path: PathBuf,
    /// By [`Table`].
    pub trees: Vec<sled::Tree>,
    db: sled::Db,
    file: File,
}

/// sled panics on some kinds of damage, where an error is wanted.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
    let panicked = |_| {
        Err(StoreError::Damaged(
            "sled cannot make sense of its file".into(),
        ))
    };
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}

/// Whether this is one of the store's own threads. sled 0.34.7 names the last two.
pub fn is_store_thread(name: &str) -> bool {
    name == COMMIT_THREAD || name == "log flusher" || name.starts_with("sled-io")
}

/// sled frees replaced pages and its 8 MiB buffers through this collector, which by itself counts
/// objects and not bytes, and so lets hundreds of megabytes pile up.
pub(super) fn free_garbage() {
    crossbeam_epoch::pin().flush();
}

impl Database {
    pub fn open(path: &Path) -> Result<Database, StoreError> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)?;
        let config = sled::Config::new()
            .path(path)
            .segment_size(SEGMENT_BYTES)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(Some(RECLAIM_EVERY_MS));
        let database = guarded(|| {
            let mut tries = 0;
            let db = loop {
                match config.open() {
                    Err(error)
                        if error.to_string().contains("acquire lock") && tries < LOCK_TRIES =>
                    {
                        tries += 1
                    }
                    opened => break opened?,
                }
                std::thread::sleep(Duration::from_millis(10));
            };
            let trees = Table::ALL
                .iter()
                .map(|table| db.open_tree(table.name()))
                .collect::<Result<_, _>>()?;
            Ok(Database {
                path: path.to_owned(),
                trees,
                db,
                file: File::open(path.join("db"))?,
            })
        })?;
        database.sync()?;
        // sled never syncs its configuration or its directory.
        for entry in fs::read_dir(path)? {
            sync_path(&entry?.path())?;
        }
        sync_path(path)?;
        path.parent().map_or(Ok(()), sync_path)?;
        Ok(database)
    }

    pub fn tree(&self, table: Table) -> &sled::Tree {
        &self.trees[table as usize]
    }

    pub fn default_tree(&self) -> &sled::Tree {
        &self.db
    }

    pub fn write(&self, (table, key, value): &Write) -> Result<(), StoreError> {
        match value {
            Some(value) => self.tree(*table).insert(key, value)?,
            None => self.tree(*table).remove(key)?,
        };
        Ok(())
    }

    /// Call it for each value that is read or written. Each of the 256 shards of sled's cache
    /// evicts only after 64 accesses, however large its pages are, so with chunks the cache would
    /// grow to many times its capacity. Looking again, in step with the size, prevents that.
    pub fn weigh(&self, table: Table, key: &[u8], value: &[u8]) -> Result<(), StoreError> {
        for _ in 0..value.len() / BYTES_PER_ACCESS {
            self.tree(table).contains_key(key)?;
        }
        Ok(())
    }

    /// On Linux sled's `flush` only starts the write-out; the `fdatasync` is what makes it last.
    pub fn sync(&self) -> Result<(), StoreError> {
        self.db.flush()?;
        self.file.sync_data()?;
        free_garbage();
        Ok(())
    }

    pub fn file_bytes(&self) -> Result<u64, StoreError> {
        let file = self.file.metadata()?;
        Ok(file.size().max(file.blocks() * 512))
    }
}
