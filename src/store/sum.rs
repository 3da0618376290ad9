//! What a store holds, in short. Each commit notes it, and each start adds it up again.
//!
//! sled drops a part of its log that it cannot read, and then lacks values or has old ones. Each
//! of those passes its own checksum, so only the sum shows the loss.

use serde::{Deserialize, Serialize};

use super::database::{Database, free_garbage};
use super::disk::{COMMIT, Table};
use super::{StoreError, codec};

/// What a key costs in sled's file beyond its own bytes and its value's.
const KEY_OVERHEAD: u64 = 48;

pub(super) const WORDS: &str = "some values are missing or out of date";

/// Of every value but the commit's own note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sum {
    pub bytes: u64,
    checksums: u64,
}

impl Sum {
    pub fn of(key: &[u8], sealed: Option<&[u8]>) -> Sum {
        sealed.map_or(Sum::default(), |sealed| Sum {
            bytes: (key.len() + sealed.len()) as u64 + KEY_OVERHEAD,
            checksums: codec::stated_checksum(sealed).into(),
        })
    }

    pub fn replace(&mut self, old: Sum, new: Sum) {
        self.bytes = (self.bytes + new.bytes).saturating_sub(old.bytes);
        self.checksums = (self.checksums.wrapping_add(new.checksums)).wrapping_sub(old.checksums);
    }

    /// Reads every value.
    pub fn held_by(database: &Database) -> Result<Sum, StoreError> {
        let mut sum = Sum::default();
        for &table in Table::ALL {
            for (count, entry) in database.tree(table).iter().enumerate() {
                let (key, sealed) = entry?;
                if (table, &*key) != (Table::Meta, &COMMIT.bytes()) {
                    sum.replace(Sum::default(), Sum::of(&key, Some(&sealed)));
                }
                database.weigh(table, &key, &sealed)?;
                if count % 256 == 0 {
                    free_garbage();
                }
            }
        }
        Ok(sum)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::Directory;
    use crate::store::disk::{Disk, Key};

    #[test]
    fn an_old_value_of_the_same_length_is_noticed() {
        let dir = tempfile::tempdir().unwrap();
        let directory = Arc::new(Directory::create(dir.path(), "a test").unwrap());
        let (mut disk, key) = (Disk::open(directory).unwrap(), Key::one(1));
        let tree = disk.database.tree(Table::Names).clone();
        disk.put(Table::Names, key, "old");
        disk.commit().unwrap();
        let old = tree.get(key.bytes()).unwrap().unwrap();
        disk.put(Table::Names, key, "new");
        disk.commit().unwrap();
        disk.check().unwrap();

        tree.insert(key.bytes(), old).unwrap();

        assert!(disk.check().unwrap_err().to_string().contains(WORDS));
    }
}
