//! Checks a stopped store, and makes a data directory from a backup or from a damaged store.

pub(super) mod holes;
mod orphans;

use std::ops::{Bound, ControlFlow};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use serde::Serialize;

use super::database::guarded;
use super::disk::{COMMIT, Disk, Key, Table};
use super::{COUNTERS, Directory, Store, StoreError, migrate, migrations};
use crate::engine::{Engine, Positions, Selector};
use crate::model::{Origin, QueueId, Timestamp};
use holes::Hole;

/// What a restored directory holds, and what it lacks.
#[derive(Debug, Serialize)]
pub struct Restored {
    /// The last commit that it has.
    pub as_of: String,
    /// Records that were waiting then. The vendor may have had them since.
    pub pending: u64,
    /// Waiting records that could not be read.
    pub lost: u64,
    pub damage: Vec<String>,
}

/// Reads every value, and lists what is wrong.
pub fn verify(directory: Arc<Directory>) -> Result<Vec<String>, StoreError> {
    let checked = Disk::open(directory).and_then(|disk| {
        let mut damage = walk(&disk, |_, _, _| Ok(()))?;
        // Loading would migrate it, and a commit would cover up what is missing.
        let format = guarded(|| disk.get::<u32>(Table::Meta, migrate::FORMAT));
        if !damage.is_empty() && format.ok().flatten() != Some(migrations::MIGRATIONS.len() as u32)
        {
            return Ok(damage);
        }
        let lost = guarded(|| {
            let (mut store, queues) = Store::load(disk)?;
            queues.iter().try_fold(0, |lost, (id, queue)| {
                Ok(lost + unreadable(&mut store, *id, &queue.all_positions())?.len())
            })
        });
        match lost {
            Ok(0) => {}
            Ok(lost) => damage.push(format!("{lost} waiting records cannot be read")),
            Err(StoreError::Damaged(what)) => damage.push(what),
            Err(error) => return Err(error),
        }
        Ok(damage)
    });
    match checked {
        Err(StoreError::Damaged(what)) => Ok(vec![what]),
        checked => checked,
    }
}

/// Calls `each` with every intact value, and describes the rest.
fn walk(
    disk: &Disk,
    mut each: impl FnMut(Table, Key, Vec<u8>) -> Result<(), StoreError>,
) -> Result<Vec<String>, StoreError> {
    let mut damage = Vec::new();
    match disk.check() {
        Err(StoreError::Damaged(what)) => damage.push(what),
        checked => checked?,
    }
    for &table in Table::ALL.iter().filter(|table| **table != Table::Parts) {
        let mut bad = 0;
        let mut visit = |keys: &mut dyn Iterator<Item = sled::Result<sled::IVec>>,
                         reached: &mut Option<sled::IVec>| {
            guarded(|| {
                for raw in keys {
                    let key = Key::read(reached.insert(raw?));
                    match key.map(|key| (key, disk.get_bytes(table, key))) {
                        Some((key, Ok(Some(bytes)))) => each(table, key, bytes)?,
                        Some((_, Err(error @ StoreError::Io(_)))) => return Err(error),
                        _ => bad += 1,
                    }
                }
                Ok(())
            })
        };
        let (tree, mut reached) = (disk.database.tree(table), None);
        match visit(&mut tree.iter().keys(), &mut reached) {
            Err(StoreError::Damaged(what)) => {
                damage.push(format!(
                    "a part of `{}` cannot be read: {what}",
                    table.name()
                ));
                // What lies beyond a broken page can still be reached from the other end.
                let after = reached.take().map_or(Bound::Unbounded, Bound::Excluded);
                match visit(
                    &mut tree.range((after, Bound::Unbounded)).keys().rev(),
                    &mut reached,
                ) {
                    Ok(()) | Err(StoreError::Damaged(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            visited => visited?,
        }
        if bad > 0 {
            damage.push(format!(
                "{bad} values in `{}` fail their checksum",
                table.name()
            ));
        }
    }
    Ok(damage)
}

/// The records that are missing, or whose execution has lost its flow.
fn unreadable(store: &mut Store, id: QueueId, wanted: &Positions) -> Result<Positions, StoreError> {
    let (mut lost, mut from) = (Positions::default(), 0);
    let names = store.names().clone();
    loop {
        let mut reached = from;
        let read = store.read(id, wanted, from, |position, header, _| {
            if matches!(header.origin, Origin::Step(parked) if names.get(parked.flow).is_empty()) {
                lost.insert(position);
            }
            reached = position + 1;
            ControlFlow::Continue(())
        });
        match (read, wanted.ranges_from(reached).next()) {
            (Err(StoreError::Damaged(_)), Some(next)) => {
                lost.insert(next.start);
                from = next.start + 1;
            }
            (read, _) => return read.map(|()| lost),
        }
    }
}

fn copy_database(from: &Path, to: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// The holes in a database's log, unless a power cut explains them all. Where only opening it
/// can tell, a copy is opened, because sled would drop what follows a hole.
pub(super) fn damage_in_log(
    directory: &Arc<Directory>,
    number: u64,
) -> Result<Vec<Hole>, StoreError> {
    let (path, copy) = (
        directory.store_path(number),
        directory.store_path(number + 1),
    );
    let mut holes = holes::find(&path, directory.acknowledged()?, directory.is_backup())?;
    if !holes.is_empty() && !holes.iter().any(|hole| hole.certain) {
        let checked = guarded(|| {
            copy_database(&path, &copy)?;
            Disk::open_generation(Arc::clone(directory), number + 1)?.check()
        });
        directory.remove_strays(Some(number))?;
        match checked {
            Ok(()) => holes.clear(),
            Err(StoreError::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(holes)
}

/// Opens `from` or, if its log is damaged, a mended copy of it in `scratch`.
fn open_source(from: Arc<Directory>, scratch: &Path) -> Result<(Disk, Vec<String>), StoreError> {
    let Some(number) = from.current()? else {
        return Ok((Disk::open(from)?, Vec::new()));
    };
    from.remove_strays(Some(number))?;
    let holes = damage_in_log(&from, number)?;
    if holes.is_empty() {
        return Ok((guarded(|| Disk::open_generation(from, number))?, Vec::new()));
    }
    let copy = Directory::create(scratch, "batchd restore")?;
    let database = copy.store_path(number);
    copy_database(&from.store_path(number), &database)?;
    holes::mend(&database, holes)?;
    copy.acknowledge(from.acknowledged()?)?;
    let disk = guarded(|| Disk::open_generation(Arc::new(copy), number))?;
    Ok((disk, vec![holes::WORDS.into()]))
}

/// Copies all that can be read of `from` into the new directory `to`, with delivery paused.
///
/// The original may have gone on since. So every counter jumps, to keep ids from repeating, and a
/// waiting record counts as one that the vendor may have.
pub fn restore(from: Arc<Directory>, to: &Path) -> Result<Restored, StoreError> {
    copy_readable(from, to).map_err(|error| match error {
        StoreError::Damaged(what) => StoreError::BeyondRepair(what),
        error => error,
    })
}

fn copy_readable(from: Arc<Directory>, to: &Path) -> Result<Restored, StoreError> {
    let target = Arc::new(Directory::empty(to, "batchd restore")?);
    // Until it is whole it must not be served.
    target.mark_as_backup()?;
    let scratch = tempfile::tempdir_in(target.path())?;
    let (source, mut damage) = open_source(from, scratch.path())?;
    let mut disk = Disk::open(Arc::clone(&target))?;
    disk.commits = source.commits;
    let mut unsynced = 0;
    damage.extend(walk(&source, |table, key, bytes| {
        if (table, key) == (Table::Meta, COMMIT) {
            return Ok(());
        }
        unsynced += bytes.len() + 1024;
        disk.put_bytes(table, key, bytes);
        if unsynced > 16 << 20 {
            unsynced = 0;
            disk.commit()?;
        }
        Ok(())
    })?);
    if disk.get_bytes(Table::Meta, migrate::FORMAT)?.is_none()
        || disk.get_bytes(Table::Meta, COUNTERS)?.is_none()
    {
        return Err(StoreError::BeyondRepair(
            "its format and counters cannot be read".into(),
        ));
    }
    migrate::migrate(&mut disk, migrations::MIGRATIONS)?;
    let (mut store, queues) = Store::load(disk)?;
    let mut engine = Engine::new(0);
    let jump = || {
        getrandom::u64()
            .map(|random| (1 << 32) + (random >> 26))
            .map_err(io::Error::other)
    };
    let mut pending = 0;
    store
        .backlog
        .seal_journaled(&mut store.disk, u64::MAX, usize::MAX);
    for (id, mut queue) in queues {
        let gone = unreadable(&mut store, id, &queue.all_positions())?;
        queue.restore(&gone, jump()?);
        pending += queue.pending();
        engine.restore(id, queue);
        engine.change(id);
    }
    store.counters.next_queue += jump()?;
    store.counters.next_job += jump()?;
    store.counters.next_sequence += 1 << 36;
    store.batches.skip(jump()?);
    store.executions.skip(jump()?);
    store.feed.skip(jump()?);
    let lost = orphans::close(&mut store, &engine)?;
    if pending > 0 {
        store.change_controls(|controls| controls.pauses.push(Selector::default()));
    }
    let as_of = store.state.clock.shifted(store.state.skew).to_string();
    store.commit(&mut engine, Timestamp::default())?;
    target.unmark_as_backup()?;
    Ok(Restored {
        as_of,
        pending,
        lost,
        damage,
    })
}
