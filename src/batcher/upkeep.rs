//! Housekeeping: retention, disk room, compaction and backups.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;

use super::{Batcher, Refusal, RefusalKind};
use crate::model::Timestamp;
use crate::store::{Store, StoreError, Usage};

const CHORES_EVERY: Duration = Duration::from_millis(250);
/// sled's file is at best about this many times its live bytes, so a compaction needs that free.
const FILE_PER_LIVE_BYTE: u64 = 2;
/// Growth of the file that is not worth a compaction: as much as there is to copy, within these
/// bounds. Under load sled needs some six segments even for an empty store.
const SLACK_BYTES: (u64, u64) = (64 << 20, 128 << 20);
/// A fall in live bytes from one round of chores to the next.
const DRAINING_BYTES: u64 = 1 << 20;
/// Deleted values linger in sled's file, so it is also rewritten on a schedule: every quarter of
/// the shorter retention, within these bounds.
const SCRUB_EVERY: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(6 * 3600));
/// Scheduled rewriting takes at most one part in this many of the time.
const SCRUB_REST: u32 = 20;
const AFTER_FAILED_COPY: Duration = Duration::from_secs(60);

type Done = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

#[derive(Default)]
pub(super) struct Upkeep {
    chores_at: Timestamp,
    /// Bytes that intake may still fill.
    room: u64,
    pub free_bytes: u64,
    pub needed_bytes: u64,
    /// Backups, and compactions (no path) that were asked for.
    requests: VecDeque<(Option<PathBuf>, Done)>,
    copying: Option<(bool, Done)>,
    copy_not_before: Timestamp,
    scrub_not_before: Timestamp,
    /// The commit up to which the file holds nothing deleted.
    clean_at: u64,
    /// The file's size after the last compaction, beyond what its live bytes explain.
    overhead: u64,
    last_usage: Usage,
}

impl Upkeep {
    pub fn has_room(&self) -> bool {
        self.room > 0
    }

    pub fn claim_disk(&mut self, bytes: usize) -> Result<(), Refusal> {
        let left = self
            .room
            .checked_sub(bytes as u64 * FILE_PER_LIVE_BYTE)
            .filter(|_| self.has_room());
        self.room = left.ok_or_else(|| {
            let (free, needed) = (ByteSize(self.free_bytes), ByteSize(self.needed_bytes));
            let message = format!("the disk has {free} free, and {needed} is kept for delivery and compaction; free some space, and intake resumes by itself");
            RefusalKind::Unavailable.because("disk_full", message)
        })?;
        Ok(())
    }

    pub fn wake_at(&self, store: &Store, now: Timestamp) -> Timestamp {
        if store.is_copying() || !self.requests.is_empty() {
            now
        } else {
            self.chores_at
        }
    }
}

impl Batcher {
    pub(super) fn start_upkeep(&mut self) -> Result<(), StoreError> {
        if self.store.state.compacted_at == Timestamp::default() {
            self.store.state.compacted_at = self.now;
            self.store.save_state();
        }
        self.measure_room()
    }

    /// Asks for a backup into a new directory or, without one, a compaction.
    pub fn copy_store(&mut self, backup: Option<PathBuf>, done: Done) {
        if self.serving {
            self.upkeep.requests.push_back((backup, done));
        } else {
            done(self.copy_stopped_store(backup.as_deref()));
        }
    }

    fn copy_stopped_store(&mut self, backup: Option<&Path>) -> Result<(), StoreError> {
        while !self.store.prepare_copy() {
            self.store.commit(&mut self.engine, Timestamp::default())?;
        }
        self.store.begin_copy(backup)?;
        self.store.commit(&mut self.engine, Timestamp::default())?;
        loop {
            if let Some(result) = self.store.continue_copy()? {
                return result;
            }
        }
    }

    fn measure_room(&mut self) -> Result<(), StoreError> {
        let upkeep = &mut self.upkeep;
        upkeep.free_bytes = self.store.directory().free_bytes()?;
        // A copy that is under way is already using the room that is kept for it.
        let for_copy = if self.store.is_copying() {
            0
        } else {
            self.store.usage()?.live_bytes * FILE_PER_LIVE_BYTE
        };
        upkeep.needed_bytes = self.settings.min_free_disk + for_copy;
        upkeep.room = upkeep.free_bytes.saturating_sub(upkeep.needed_bytes);
        if upkeep.has_room() {
            self.store.directory().hold_reserve()?;
        } else {
            self.store.directory().release_reserve_if_needed()?;
        }
        Ok(())
    }

    pub(super) fn keep_house(&mut self) -> Result<(), StoreError> {
        if self.upkeep.chores_at <= self.now {
            let more = self.store.sweep(self.settings.retention, self.now)?;
            self.upkeep.chores_at = if more {
                self.now
            } else {
                self.now + CHORES_EVERY
            };
            self.measure_room()?;
            if self.wants_compaction()? {
                self.copy_store(
                    None,
                    Box::new(|result| {
                        if let Err(error) = result {
                            tracing::error!(%error, "compaction failed");
                        }
                    }),
                );
            }
        }
        if !self.store.is_copying()
            && !self.upkeep.requests.is_empty()
            && self.store.prepare_copy()
            && let Some((backup, done)) = self.upkeep.requests.pop_front()
        {
            match self.store.begin_copy(backup.as_deref()) {
                Ok(()) if backup.is_none() => {
                    self.store.state.compacted_at = self.now;
                    self.store.save_state();
                    self.upkeep.clean_at = self.store.commits() + 1;
                    self.upkeep.copying = Some((true, done));
                }
                Ok(()) => self.upkeep.copying = Some((false, done)),
                Err(error) => {
                    self.upkeep.copy_not_before = self.now + AFTER_FAILED_COPY;
                    done(Err(error));
                }
            }
        }
        Ok(())
    }

    fn wants_compaction(&mut self) -> Result<bool, StoreError> {
        let usage = self.store.usage()?;
        let last = std::mem::replace(&mut self.upkeep.last_usage, usage);
        let (upkeep, retention) = (&self.upkeep, self.settings.retention);
        let copy_bytes = usage.live_bytes * FILE_PER_LIVE_BYTE + upkeep.overhead;
        let idle = !self.store.is_copying()
            && upkeep.requests.is_empty()
            && upkeep.copy_not_before <= self.now;
        // Copying a backlog that is draining fast would copy what is about to be deleted.
        let draining = usage.live_bytes + DRAINING_BYTES < last.live_bytes
            && usage.file_bytes <= last.file_bytes;
        let slack = usage.live_bytes.clamp(SLACK_BYTES.0, SLACK_BYTES.1);
        let bloated = usage.file_bytes > copy_bytes + slack && !draining;
        let scrub_every =
            (retention.results.min(retention.letters) / 4).clamp(SCRUB_EVERY.0, SCRUB_EVERY.1);
        let scrub_at = (self.store.state.compacted_at + scrub_every).max(upkeep.scrub_not_before);
        let stale = scrub_at <= self.now && self.store.commits() > upkeep.clean_at;
        Ok(idle && (bloated || stale) && upkeep.free_bytes > copy_bytes + SLACK_BYTES.0)
    }

    /// Copies a slice of a compaction or backup. Call it after a commit's effects are on their way.
    /// Returns whether there was one.
    pub fn continue_copy(&mut self) -> Result<bool, StoreError> {
        let Some(result) = self.store.continue_copy()? else {
            return Ok(self.store.is_copying());
        };
        let Some((compaction, done)) = self.upkeep.copying.take() else {
            return Ok(true);
        };
        if result.is_err() {
            self.upkeep.copy_not_before = self.now + AFTER_FAILED_COPY;
        } else if compaction {
            let usage = self.store.usage()?;
            self.upkeep.overhead = usage
                .file_bytes
                .saturating_sub(usage.live_bytes * FILE_PER_LIVE_BYTE)
                .min(usage.live_bytes);
            self.upkeep.scrub_not_before =
                self.now + self.now.since(self.store.state.compacted_at) * SCRUB_REST;
            tracing::info!(
                live_bytes = usage.live_bytes,
                file_bytes = usage.file_bytes,
                "compacted"
            );
        }
        done(result);
        Ok(true)
    }
}
