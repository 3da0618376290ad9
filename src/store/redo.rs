//! Makes a small commit atomic without a transaction, for which sled writes to the disk twice.
//!
//! All of the commit's writes are first stored as one value, and then made one by one, with the
//! commit's note last. sled recovers a prefix of its writes, so after a crash either the note is
//! there and so is the rest, or that value can finish the commit, or none of it happened.

use serde_bytes::Bytes;

use super::commit::Write;
use super::database::Database;
use super::disk::Table;
use super::{StoreError, codec};

/// Beyond this, writing everything twice costs more than a transaction.
pub(super) const MOST_BYTES: u64 = 48 << 10;
/// In sled's default tree, which is in no [`Table`] and so in no copy. It is alone in its leaf, so
/// it is far from becoming a blob file.
const KEY: &[u8] = b"redo";

/// The commit's number, and each write's table, key and value.
type Redo<'a> = (u64, Vec<(u8, &'a Bytes, Option<&'a Bytes>)>);

fn announce(database: &Database, number: u64, writes: &[Write]) -> Result<(), StoreError> {
    let writes = writes.iter().map(|(table, key, value)| {
        (
            *table as u8,
            Bytes::new(key),
            value.as_deref().map(Bytes::new),
        )
    });
    let (redo, mut bytes): (Redo, _) = ((number, writes.collect()), Vec::new());
    codec::encode_into(&mut bytes, &redo);
    database.default_tree().insert(KEY, bytes)?;
    Ok(())
}

pub(super) fn write(database: &Database, number: u64, writes: &[Write]) -> Result<(), StoreError> {
    announce(database, number, writes)?;
    writes.iter().try_for_each(|write| database.write(write))
}

/// Finishes the commit after `last`, if a crash cut it short.
pub(super) fn finish(database: &Database, last: u64) -> Result<(), StoreError> {
    let stored = database.default_tree().get(KEY)?.unwrap_or_default();
    // Its values have their own checksums. Without it, the sum shows whether anything is amiss.
    let Ok((number, writes)) = codec::decode::<Redo>(&stored) else {
        return Ok(());
    };
    if number == last + 1 {
        for (table, key, value) in writes {
            if let Some(&table) = Table::ALL.get(usize::from(table)) {
                database.write(&(table, key[..].into(), value.map(|value| value[..].into())))?;
            }
        }
        database.sync()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::Directory;
    use crate::store::disk::{Disk, Key};

    #[test]
    fn a_commit_that_is_cut_short_anywhere_is_finished_at_the_next_start() {
        // A removal, a change, an addition and the note.
        for made in 0..=4 {
            let dir = tempfile::tempdir().unwrap();
            let open = || Disk::open(Arc::new(Directory::create(dir.path(), "a test").unwrap()));
            let mut disk = open().unwrap();
            (1..=2).for_each(|key| disk.put(Table::Names, Key::one(key), "old"));
            disk.commit().unwrap();
            disk.remove(Table::Names, Key::one(1));
            (2..=3).for_each(|key| disk.put(Table::Names, Key::one(key), "new"));
            let writes = disk.next_commit().unwrap().plan().unwrap().writes;
            announce(&disk.database, disk.commits, &writes).unwrap();
            for write in &writes[..made] {
                disk.database.write(write).unwrap();
            }
            disk.database.sync().unwrap();
            drop(disk);

            let disk = open().unwrap();

            disk.check().unwrap();
            let get = |key| disk.get::<String>(Table::Names, Key::one(key)).unwrap();
            assert_eq!(
                [1, 2, 3].map(get),
                [None, Some("new".into()), Some("new".into())]
            );
        }
    }
}
