//! Deletes what has been kept for long enough, a bounded amount at a time.

use std::time::Duration;

use super::disk::{Key, Table};
use super::results::{FeedEntry, record_key};
use super::{Store, StoreError};
use crate::model::Timestamp;

/// Entries of each kind that one sweep deletes.
const SWEEP: usize = 512;
/// Keys and executions are small and share pages.
const SMALL_SWEEP: usize = 16_384;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Results, idempotency keys and the history of batches.
    pub results: Duration,
    /// Dead letters, jobs and executions, and the results that those two point to.
    pub letters: Duration,
}

impl Store {
    /// Returns whether more is already due.
    pub fn sweep(&mut self, retention: Retention, now: Timestamp) -> Result<bool, StoreError> {
        let (short, long) = (now - retention.results, now - retention.letters);
        let disk = &mut self.disk;
        // Keys go first: a key must never outlast the results that it points to.
        if self.keys.forget_until(disk, short, SMALL_SWEEP)? == SMALL_SWEEP {
            return Ok(true);
        }
        let letters = self
            .letters
            .trim(disk, SWEEP / 8, |pack| pack.ended_at <= long)?;
        let gone: u64 = letters
            .iter()
            .map(|(_, pack)| pack.letters.len() as u64)
            .sum();
        self.state.totals.dead_letters = self.state.totals.dead_letters.saturating_sub(gone);

        let ended_by = long.min(short);
        let executions = self.executions.trim(disk, SMALL_SWEEP, |run| {
            run.finished_at.is_some_and(|at| at <= ended_by)
                && run.job.is_none_or(|job| !self.jobs.contains_key(&job))
        })?;
        let batches = self
            .batches
            .trim(disk, SWEEP, |batch| batch.updated_at <= short)?;
        let calls = disk.remove_while(Table::Calls, Key::default(), SWEEP, |key| key.0 <= now.0)?;
        let fed = self
            .feed
            .trim(disk, SWEEP, |entry| entry.ended_at <= short)?;
        // A job's first results are as old as the job, so they stay until it has gone.
        let oldest_job = self.jobs.values().next().map(|job| job.created_at);
        let kept = self.kept.trim(disk, SWEEP, |entry| {
            entry.ended_at <= ended_by && oldest_job.is_none_or(|job| entry.ended_at < job)
        })?;

        let full = [
            letters.len() * 8,
            batches.len(),
            calls,
            fed.len(),
            kept.len(),
        ]
        .contains(&SWEEP);
        for (_, entry) in fed {
            if entry.lasting {
                self.kept.push(entry);
            } else {
                self.remove_run(entry)?;
            }
        }
        kept.into_iter()
            .try_for_each(|(_, entry)| self.remove_run(entry))?;
        Ok(self.sweep_job(long)? || full || executions.len() == SMALL_SWEEP)
    }

    fn remove_run(&mut self, entry: FeedEntry) -> Result<(), StoreError> {
        if entry.has_failures
            && let Some(run) = self.run(entry.last)?
        {
            let last = record_key(entry.last);
            self.disk
                .remove_while(Table::Late, record_key(run.first), usize::MAX, |key| {
                    key <= last
                })?;
        }
        self.disk.remove(Table::Results, record_key(entry.last));
        Ok(())
    }

    /// Returns whether it found a job to delete.
    fn sweep_job(&mut self, finished_by: Timestamp) -> Result<bool, StoreError> {
        let expired = self
            .jobs
            .iter()
            .find(|(_, job)| job.finished_at.is_some_and(|at| at <= finished_by));
        let Some((&id, _)) = expired else {
            return Ok(false);
        };
        if self
            .disk
            .remove_while(Table::Rows, Key::one(id.0), SWEEP, |key| key.0 == id.0)?
            < SWEEP
        {
            self.jobs.remove(&id);
            self.changed_jobs.insert(id);
        }
        Ok(true)
    }
}
