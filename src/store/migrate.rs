//! Brings a store's format up to date.

use super::StoreError;
use super::disk::{Disk, Key, Table};
use super::migrations::Migration;

pub(super) const FORMAT: Key = Key::one(1);

pub(super) fn migrate(disk: &mut Disk, migrations: &[Migration]) -> Result<(), StoreError> {
    let found: u32 = disk.get(Table::Meta, FORMAT)?.unwrap_or(0);
    let known = migrations.len() as u32;
    if found > known {
        return Err(StoreError::Newer { found, known });
    }
    for (migration, format) in migrations.iter().zip(1u32..).skip(found as usize) {
        migration(disk)?;
        disk.put(Table::Meta, FORMAT, &format);
        disk.commit()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::Directory;

    fn count_up(disk: &mut Disk) -> Result<(), StoreError> {
        let count: u32 = disk.get(Table::Names, Key::one(0))?.unwrap_or(0);
        disk.put(Table::Names, Key::one(0), &(count + 1));
        Ok(())
    }

    #[test]
    fn each_migration_runs_once_and_newer_data_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let mut disk =
            Disk::open(Arc::new(Directory::create(dir.path(), "a test").unwrap())).unwrap();
        migrate(&mut disk, &[count_up]).unwrap();
        migrate(&mut disk, &[count_up, count_up, count_up]).unwrap();
        assert_eq!(disk.get(Table::Names, Key::one(0)).unwrap(), Some(3u32));

        let refusal = migrate(&mut disk, &[count_up]).unwrap_err().to_string();
        assert!(
            refusal.contains("format 3") && refusal.contains("newer batchd"),
            "{refusal}"
        );
    }
}
