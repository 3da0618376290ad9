//! The only home of sled and bincode.
//!
//! Every operation is staged, and later reads see it. [`Store::commit`] makes all that is staged
//! durable, whole or not at all, with one sync; nothing may be acknowledged, sent or reported before.

mod aside;
mod backlog;
mod codec;
mod commit;
mod database;
mod directory;
mod disk;
mod error;
mod history;
mod keys;
mod log;
mod migrate;
#[path = "../../migrations/mod.rs"]
mod migrations;
mod mirror;
mod redo;
mod repair;
mod results;
mod retention;
mod sum;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use aside::Aside;
pub use database::is_store_thread;
pub use directory::Directory;
pub use error::StoreError;
pub use history::SpentCall;
pub use keys::{Accepted, IdempotencyKey, Remembered};
pub use repair::{Restored, restore, verify};
pub use retention::Retention;

use crate::engine::{Engine, Positions, Queue, Selector, Throttles};
use crate::model::{
    BatchEntry, Execution, Header, Job, JobId, LetterPack, Names, QueueId, Tally, Timestamp,
};
use backlog::Backlog;
use disk::{Disk, Key, Table};
use keys::Keys;
use log::Log;
use results::FeedEntry;

/// For work that touches every queue and need not be atomic.
pub const QUEUES_PER_COMMIT: usize = 2048;

const COUNTERS: Key = Key::one(2);
const STATE: Key = Key::one(3);
const CONTROLS: Key = Key::one(4);

pub struct Store {
    disk: Disk,
    backlog: Backlog,
    feed: Log<FeedEntry>,
    /// Runs that have left the feed and that a job or execution may still read.
    kept: Log<FeedEntry>,
    letters: Log<LetterPack>,
    keys: Keys,
    batches: Log<BatchEntry>,
    executions: Log<Execution>,
    jobs: BTreeMap<JobId, Job>,
    changed_jobs: BTreeSet<JobId>,
    names: Names,
    name_numbers: HashMap<Arc<str>, u32>,
    calls_in_commit: u64,
    /// The last journal entry that must go before the next copy.
    sealing_upto: Option<u64>,
    counters: Counters,
    pub state: State,
    controls: Controls,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Counters {
    next_queue: u64,
    next_job: u64,
    next_sequence: u64,
}

/// Stored with every commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The daemon's clock never goes back behind this.
    pub clock: Timestamp,
    /// How far the wall clock is ahead of the daemon's, in milliseconds.
    pub skew: i64,
    pub totals: Totals,
    /// Running executions, by the copy of the flow that they run.
    pub running: BTreeMap<u32, u64>,
    pub compacted_at: Timestamp,
}

/// Since the data directory was made.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub accepted: u64,
    pub tally: Tally,
    pub timed_out: u64,
    pub cancelled: u64,
    pub calls: u64,
    /// Those kept now.
    pub dead_letters: u64,
}

/// What operators and vendors have told the daemon to hold back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Controls {
    pub pauses: Vec<Selector>,
    pub throttles: BTreeMap<String, Throttles>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub live_bytes: u64,
    pub file_bytes: u64,
}

impl Store {
    /// Returns the store and its queues, oldest first.
    pub fn open(directory: Arc<Directory>) -> Result<(Store, Vec<(QueueId, Queue)>), StoreError> {
        let disk = Disk::open(directory)?;
        disk.check()?;
        database::guarded(|| Store::load(disk))
    }

    fn load(mut disk: Disk) -> Result<(Store, Vec<(QueueId, Queue)>), StoreError> {
        migrate::migrate(&mut disk, migrations::MIGRATIONS)?;
        let mut queues = HashMap::default();
        let mut routes = foldhash::HashSet::default();
        disk.scan(
            Table::Queues,
            |key, (mut queue, sealed_to): (Queue, u64)| {
                // Many queues share a route; holding one copy keeps a restart as small as a run.
                queue.route = routes.get(&queue.route).cloned().unwrap_or(queue.route);
                routes.insert(Arc::clone(&queue.route));
                queues.insert(QueueId(key.0), (queue, sealed_to));
            },
        )?;
        let (mut names, mut jobs) = (Vec::<Arc<str>>::new(), BTreeMap::new());
        disk.scan(Table::Names, |key, name| {
            names.resize(key.0 as usize, "".into());
            names.push(name);
        })?;
        disk.scan(Table::Jobs, |key, job| drop(jobs.insert(JobId(key.0), job)))?;
        let no_counters = || StoreError::Damaged("its counters are missing".into());
        let store = Store {
            backlog: Backlog::recover(&mut disk, &mut queues)?,
            feed: Log::open(&disk, Table::Feed)?,
            kept: Log::open(&disk, Table::Kept)?,
            letters: Log::open(&disk, Table::Letters)?,
            keys: Keys::open(&disk)?,
            batches: Log::open(&disk, Table::Batches)?,
            executions: Log::open(&disk, Table::Executions)?,
            jobs,
            changed_jobs: BTreeSet::new(),
            name_numbers: names.iter().cloned().zip(0..).collect(),
            names: Names(names.into()),
            calls_in_commit: 0,
            sealing_upto: None,
            counters: disk.get(Table::Meta, COUNTERS)?.ok_or_else(no_counters)?,
            state: disk.get(Table::Meta, STATE)?.unwrap_or_default(),
            controls: disk.get(Table::Meta, CONTROLS)?.unwrap_or_default(),
            disk,
        };
        let mut queues: Vec<_> = queues
            .into_iter()
            .map(|(id, (queue, _))| (id, queue))
            .collect();
        queues.sort_unstable_by_key(|(id, _)| *id);
        Ok((store, queues))
    }

    pub fn directory(&self) -> &Arc<Directory> {
        &self.disk.directory
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn number_of(&self, name: &str) -> Option<u32> {
        self.name_numbers.get(name).copied()
    }

    /// The number of a name, which is stored if it is new.
    pub fn intern(&mut self, name: &str) -> u32 {
        self.number_of(name).unwrap_or_else(|| {
            let (number, name) = (self.names.0.len() as u32, Arc::<str>::from(name));
            self.disk.put(Table::Names, Key::one(number.into()), &*name);
            self.names.0 = self.names.0.iter().chain([&name]).cloned().collect();
            self.name_numbers.insert(name, number);
            number
        })
    }

    pub fn new_queue_id(&mut self) -> QueueId {
        self.counters.next_queue += 1;
        QueueId(self.counters.next_queue - 1)
    }

    /// The `record.sequence` of the next record to arrive.
    pub fn next_sequence(&self) -> u64 {
        self.counters.next_sequence
    }

    /// Stores a record that its queue has admitted at `position`.
    pub fn append(&mut self, queue: QueueId, position: u64, header: &Header, object: &str) {
        self.counters.next_sequence += 1;
        self.backlog
            .append(&mut self.disk, queue, position, header, object);
    }

    /// Calls `each` with the records of `wanted` from position `from` on, until it breaks.
    pub fn read(
        &mut self,
        queue: QueueId,
        wanted: &Positions,
        from: u64,
        each: impl FnMut(u64, Header, &str) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.backlog.read(&self.disk, queue, wanted, from, each)
    }

    pub fn recall_key(&mut self, key: &IdempotencyKey) -> Result<Option<Remembered>, StoreError> {
        self.keys.recall(&self.disk, key)
    }

    pub fn remember_key(&mut self, entry: Remembered) {
        self.keys.remember(entry);
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    pub fn change_controls(&mut self, change: impl FnOnce(&mut Controls)) {
        change(&mut self.controls);
        self.disk.put(Table::Meta, CONTROLS, &self.controls);
    }

    /// Stores the engine's changed queues with all else that is staged, and syncs. Returns whether
    /// there was anything to write.
    pub fn commit(&mut self, engine: &mut Engine, now: Timestamp) -> Result<bool, StoreError> {
        let any = self.stage(engine, now)?;
        if any {
            self.disk.commit()?;
        }
        self.disk.settle().map(|()| any)
    }

    /// Like [`Store::commit`], but it may return before the sync, so that the next turn's work
    /// overlaps it. `then` is called once this commit and all before it are synced, or never.
    pub fn commit_behind(
        &mut self,
        engine: &mut Engine,
        now: Timestamp,
        then: impl FnOnce(bool) + Send + 'static,
    ) -> Result<(), StoreError> {
        if self.stage(engine, now)? {
            self.disk.commit_behind(|| then(true))
        } else {
            self.disk.settle().map(|()| then(false))
        }
    }

    fn stage(&mut self, engine: &mut Engine, now: Timestamp) -> Result<bool, StoreError> {
        let disk = &mut self.disk;
        let mut changed = engine.take_changed();
        changed.extend(self.backlog.take_sealed(disk));
        for id in changed {
            if let Some(queue) = engine.get(id) {
                let sealed_to = self.backlog.release(disk, id, queue.floor())?;
                disk.put(Table::Queues, Key::one(id.0), &(queue, sealed_to));
            } else {
                self.backlog.forget(disk, id)?;
                disk.remove(Table::Queues, Key::one(id.0));
            }
        }
        self.backlog.stage(disk);
        self.feed.stage(disk);
        self.kept.stage(disk);
        self.letters.stage(disk);
        self.keys.stage(disk);
        self.batches.stage(disk);
        self.executions.stage(disk);
        for id in std::mem::take(&mut self.changed_jobs) {
            match self.jobs.get(&id) {
                Some(job) => disk.put(Table::Jobs, Key::one(id.0), job),
                None => disk.remove(Table::Jobs, Key::one(id.0)),
            }
        }
        if disk.is_clean() {
            return Ok(false);
        }
        self.state.clock = self.state.clock.max(now);
        self.calls_in_commit = 0;
        disk.put(Table::Meta, COUNTERS, &self.counters);
        disk.put(Table::Meta, STATE, &self.state);
        Ok(true)
    }

    /// Makes the next commit happen even if only [`Store::state`] has changed.
    pub fn save_state(&mut self) {
        self.disk.put(Table::Meta, STATE, &self.state);
    }

    pub fn usage(&self) -> Result<Usage, StoreError> {
        Ok(Usage {
            live_bytes: self.disk.sum.bytes,
            file_bytes: self.disk.database.file_bytes()?,
        })
    }

    /// Rises with each commit.
    pub fn commits(&self) -> u64 {
        self.disk.commits
    }

    /// Whether a commit is under way on another thread.
    pub fn is_syncing(&self) -> bool {
        self.disk.is_syncing()
    }

    pub fn is_copying(&self) -> bool {
        self.disk.mirror.is_some()
    }

    /// Does a commit's share of emptying the journal, and returns whether a copy may begin. A
    /// stalled tail pins entries that also hold records which were delivered long ago.
    pub fn prepare_copy(&mut self) -> bool {
        let upto = self.sealing_upto.take().unwrap_or(self.disk.commits);
        let done = self
            .backlog
            .seal_journaled(&mut self.disk, upto, QUEUES_PER_COMMIT);
        self.sealing_upto = (!done).then_some(upto);
        done
    }

    /// Starts a compaction, or a backup into a new directory.
    pub fn begin_copy(&mut self, backup: Option<&Path>) -> Result<(), StoreError> {
        self.disk.begin_copy(backup)
    }

    /// Copies a slice, between commits. Returns how the copy ended, once it has.
    pub fn continue_copy(&mut self) -> Result<Option<Result<(), StoreError>>, StoreError> {
        self.disk.continue_copy()
    }
}
