//! Joins the engine's decisions to the store, one turn at a time.
//!
//! A turn is [`Batcher::set_time`], any number of operations, [`Batcher::advance`], and then
//! [`Batcher::commit`]. What an operation returns may be passed on only after that commit. There
//! is no async code and no clock here, so a test can run days of turns in a moment.

mod close;
mod control;
mod dispatch;
mod error;
mod flows;
mod found;
mod inspect;
mod intake;
mod jobs;
mod letters;
mod lookup;
mod publish;
mod upkeep;
pub mod views;
mod waiters;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use control::Scope;
pub use dispatch::{CallReport, Dispatch};
pub use error::{Error, Refusal, RefusalKind};
pub use found::{Audience, Found};
pub use intake::{Prepared, Preparer, Submission, Target};
pub use jobs::{JobPage, RowResult};
pub use letters::{LetterFilter, LetterMove};
pub use lookup::{Cursor, Executions, FeedPage};
pub use waiters::{Subject, Waiter};

use crate::engine::Engine;
use crate::model::Timestamp;
use crate::profile::{Flow, Profile};
use crate::store::{Directory, Retention, Store, StoreError};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub retention: Retention,
    pub max_backlog: u64,
    pub max_queues: usize,
    pub max_keys: usize,
    pub min_free_disk: u64,
}

impl Default for Settings {
    fn default() -> Settings {
        let day = Duration::from_secs(86_400);
        Settings {
            retention: Retention {
                results: day,
                letters: day * 14,
            },
            max_backlog: 50_000_000,
            max_queues: 200_000,
            max_keys: 20_000_000,
            min_free_disk: 256_000_000,
        }
    }
}

pub struct Batcher {
    store: Store,
    engine: Engine,
    settings: Settings,
    profile: Arc<Profile>,
    /// The profile's flows and those that running executions began with, by their stored copy.
    flows: BTreeMap<u32, Arc<Flow>>,
    /// False while the directory is only being inspected.
    serving: bool,
    /// No more is taken in or sent.
    stopping: bool,
    now: Timestamp,
    waiters: waiters::Waiters,
    upkeep: upkeep::Upkeep,
    effects: Effects,
}

/// What a commit has made it safe to do.
#[derive(Default)]
pub struct Effects {
    pub calls: Vec<Dispatch>,
    pub reports: Vec<CallReport>,
    /// Whether the commit had anything to write.
    pub synced: bool,
}

impl Batcher {
    /// Opens the store for reading. [`Batcher::start`] makes it serve. `seed` drives the jitter.
    pub fn open(
        directory: Arc<Directory>,
        settings: Settings,
        seed: u64,
    ) -> Result<Batcher, StoreError> {
        let (store, queues) = Store::open(directory)?;
        let mut engine = Engine::new(seed);
        for (id, queue) in queues {
            engine.restore(id, queue);
        }
        engine.set_pauses(store.controls().pauses.clone());
        for (id, job) in store.jobs() {
            engine.set_loading(*id, job.is_loading());
        }
        for (name, throttles) in &store.controls().throttles {
            engine
                .connections
                .entry(name.clone())
                .or_default()
                .throttles = throttles.clone();
        }
        Ok(Batcher {
            now: store.state.clock,
            store,
            engine,
            settings,
            profile: Arc::default(),
            flows: BTreeMap::new(),
            serving: false,
            stopping: false,
            waiters: waiters::Waiters::default(),
            upkeep: upkeep::Upkeep::default(),
            effects: Effects::default(),
        })
    }

    /// The daemon's time when the wall clock shows `wall` at a start. It goes on from where it
    /// stopped, plus the downtime, and never backwards.
    pub fn time_at_start(&self, wall: Timestamp) -> Timestamp {
        wall.shifted(-self.store.state.skew)
            .max(self.store.state.clock)
    }

    /// Every decision uses `now`, which runs steadily. `wall` is only for the times that people
    /// read and for measuring the next downtime, so it may jump.
    pub fn set_time(&mut self, now: Timestamp, wall: Timestamp) {
        self.now = self.now.max(now);
        let skew = wall.0 as i64 - self.now.0 as i64;
        if self.serving && skew.abs_diff(self.store.state.skew) > 1000 {
            self.store.state.skew = skew;
            self.store.save_state();
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Records that have no result yet.
    fn pending(&self) -> u64 {
        let totals = &self.store.state.totals;
        totals.accepted.saturating_sub(totals.tally.total())
    }

    fn wall(&self, at: Timestamp) -> Timestamp {
        at.shifted(self.store.state.skew)
    }

    /// Does what is due: ends overdue records, starts calls, and keeps house.
    pub fn advance(&mut self) -> Result<(), StoreError> {
        if self.serving && !self.stopping {
            self.run_schedule()?;
            self.keep_house()?;
        }
        self.engine.review_due(self.now);
        Ok(())
    }

    /// Syncs the turn, and then wakes the callers that waited for it.
    pub fn commit(&mut self) -> Result<Effects, StoreError> {
        let release = self.end_turn();
        let synced = self.serving && self.store.commit(&mut self.engine, self.now)?;
        Ok(release(synced))
    }

    /// Like [`Batcher::commit`], but the next turn may begin while this one is synced. `then` is
    /// called after the sync, perhaps on another thread. If the sync fails, the next commit says so.
    pub fn commit_behind(
        &mut self,
        then: impl FnOnce(Effects) + Send + 'static,
    ) -> Result<(), StoreError> {
        if !self.serving {
            return self.commit().map(then);
        }
        let release = self.end_turn();
        self.store
            .commit_behind(&mut self.engine, self.now, |synced| then(release(synced)))
    }

    /// Rises with each turn that writes.
    pub fn commits(&self) -> u64 {
        self.store.commits()
    }

    /// Whether the turn before this one is still being synced.
    pub fn is_syncing(&self) -> bool {
        self.store.is_syncing()
    }

    /// Returns what to do once the turn is on disk.
    fn end_turn(&mut self) -> impl FnOnce(bool) -> Effects + Send + use<> {
        let ready = self.waiters.take_ready(self.store.names());
        let effects = std::mem::take(&mut self.effects);
        |synced| {
            for (waiter, found) in ready {
                (waiter.wake)(found);
            }
            Effects { synced, ..effects }
        }
    }

    /// When the next turn is due if nothing arrives.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let chores = self.upkeep.wake_at(&self.store, self.now);
        (self.serving && !self.stopping).then(|| {
            self.engine
                .wake_at(self.now)
                .map_or(chores, |at| at.min(chores))
        })
    }

    /// Refuses intake and starts no more calls. Returns how many calls are still open.
    pub fn stop(&mut self) -> u32 {
        self.stopping = true;
        self.engine
            .connections
            .values()
            .map(|connection| connection.in_flight)
            .sum()
    }
}
