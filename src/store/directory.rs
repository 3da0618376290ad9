//! The files of a data directory.
//!
//! - `lock`: held by the one process that has the store open, and says which.
//! - `current`: the name of the sled database in use. Compaction writes a new one and switches.
//! - `store-N/`: that database.
//! - `acknowledged`: the number of the last synced commit, kept outside sled to notice lost ones.
//! - `reserve`: space that is given up on a full disk, which sled needs in order to reopen.
//! - `backup`: present in a backup, which must be restored before it is served.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::StoreError;

const RESERVE_BYTES: u64 = 64 << 20;
const STORE_PREFIX: &str = "store-";

pub struct Directory {
    path: PathBuf,
    acknowledged: File,
    _lock: File,
}

pub(super) fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn open_private(path: PathBuf) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// sled writes a snapshot at each start. It takes one that it never finished for its latest, and
/// then refuses to open, although the one before is still there.
fn remove_unfinished_snapshots(database: &Path) -> io::Result<()> {
    for entry in fs::read_dir(database)? {
        let path = entry?.path();
        if path.extension().is_some_and(|end| end == "generating") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

impl Directory {
    /// Creates the directory if need be. `holder` names this process to others that want it.
    pub fn create(path: &Path, holder: &str) -> Result<Directory, StoreError> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)?;
        let path = path.canonicalize()?;
        path.parent().map_or(Ok(()), sync_path)?;
        let lock = open_private(path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) => {
                return Err(StoreError::InUse {
                    holder: io::read_to_string(lock)?,
                    dir: path,
                });
            }
        }
        lock.set_len(0)?;
        // On a full disk the name is lost, but the lock holds and the reserve can still be freed.
        let _ = lock.write_all_at(Directory::holder(holder, std::process::id()).as_bytes(), 0);
        Ok(Directory {
            acknowledged: open_private(path.join("acknowledged"))?,
            path,
            _lock: lock,
        })
    }

    /// How the lock names a process.
    pub fn holder(name: &str, pid: u32) -> String {
        format!("{name} (pid {pid})")
    }

    /// Opens a directory that already holds a store.
    pub fn existing(path: &Path, holder: &str) -> Result<Directory, StoreError> {
        if !path.join("lock").try_exists()? {
            return Err(StoreError::Missing(path.to_owned()));
        }
        Directory::create(path, holder)
    }

    /// Creates a directory to copy a store into.
    pub fn empty(path: &Path, holder: &str) -> Result<Directory, StoreError> {
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(StoreError::Occupied(path.to_owned()));
        }
        Directory::create(path, holder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_backup(&self) -> bool {
        self.path.join("backup").exists()
    }

    pub(super) fn mark_as_backup(&self) -> io::Result<()> {
        self.replace(
            "backup",
            "Run `batchd restore` to make a data directory of this.\n",
        )
    }

    pub(super) fn unmark_as_backup(&self) -> io::Result<()> {
        fs::remove_file(self.path.join("backup"))?;
        sync_path(&self.path)
    }

    /// Replaces a small private file, whole or not at all.
    pub fn replace(&self, name: &str, text: &str) -> io::Result<()> {
        let fresh = self.path.join(format!("{name}.new"));
        let mut file = open_private(fresh.clone())?;
        file.set_len(0)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(fresh, self.path.join(name))?;
        sync_path(&self.path)
    }

    /// The number of the database in use, if there is one yet.
    pub(super) fn current(&self) -> Result<Option<u64>, StoreError> {
        let name = match fs::read_to_string(self.path.join("current")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.acknowledged()? == 0 => {
                return Ok(None);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read?,
        };
        let number = name
            .trim()
            .strip_prefix(STORE_PREFIX)
            .and_then(|number| number.parse().ok());
        let gone = || {
            StoreError::Damaged(
                "the file `current` does not name a database in the directory".into(),
            )
        };
        let number = number
            .filter(|number| self.store_path(*number).join("db").exists())
            .ok_or_else(gone)?;
        Ok(Some(number))
    }

    pub(super) fn set_current(&self, number: u64) -> io::Result<()> {
        self.replace("current", &format!("{STORE_PREFIX}{number}\n"))
    }

    pub(super) fn store_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("{STORE_PREFIX}{number}"))
    }

    /// Deletes what an interrupted compaction or start left behind.
    pub(super) fn remove_strays(&self, keep: Option<u64>) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let number = entry
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix(STORE_PREFIX)?.parse().ok());
            if number.is_some() && number != keep {
                fs::remove_dir_all(entry.path())?;
            } else if number.is_some() {
                remove_unfinished_snapshots(&entry.path())?;
            }
        }
        Ok(())
    }

    pub(super) fn acknowledged(&self) -> io::Result<u64> {
        let mut number = [0; 8];
        let read = self.acknowledged.read_at(&mut number, 0)?;
        Ok(if read == number.len() {
            u64::from_le_bytes(number)
        } else {
            0
        })
    }

    /// Not synced: after a power cut it may lag, which misses damage but never invents it.
    pub(super) fn acknowledge(&self, commit: u64) -> io::Result<()> {
        self.acknowledged.write_all_at(&commit.to_le_bytes(), 0)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        fs4::available_space(&self.path)
    }

    /// Sets the reserve aside if there is room to spare for it.
    pub fn hold_reserve(&self) -> io::Result<()> {
        let path = self.path.join("reserve");
        if !path.exists() && self.free_bytes()? > RESERVE_BYTES * 4 {
            fs4::FileExt::allocate(&open_private(path)?, RESERVE_BYTES)?;
        }
        Ok(())
    }

    /// Gives the reserve up if the disk is nearly full.
    pub fn release_reserve_if_needed(&self) -> io::Result<()> {
        let path = self.path.join("reserve");
        if self.free_bytes()? < RESERVE_BYTES && path.exists() {
            fs::remove_file(path)?;
        }
        Ok(())
    }
}
