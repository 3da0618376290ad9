//! One queue: the records that wait, and the batches that are cut and not finished.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::batch::Applied;
use super::{Batch, Positions};
use crate::model::{BatchId, Header, JobId, Route, TaskNo, Timestamp, Trigger};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    pub route: Arc<Route>,
    pub place: Arc<str>,
    /// The tasks whose records have joined it.
    pub tasks: Vec<TaskNo>,
    /// The position of the next record to arrive.
    pub next: u64,
    pub waiting: Positions,
    pub(super) waiting_bytes: u64,
    pub(super) envelope_bytes: u32,
    /// When the first waiting record arrived.
    pub(super) oldest: Option<Timestamp>,
    /// The later of the last flush and the moment that it stopped being empty.
    pub(super) interval_from: Timestamp,
    /// Since when `min_batch_size` records have been waiting.
    pub(super) reached_min: Option<Timestamp>,
    /// Every waiting record before this position is due, however many calls that takes.
    pub(super) drain: Option<(Trigger, u64)>,
    /// In the order in which they must reach the vendor.
    pub batches: Vec<Batch>,
    /// Calls in a row that delivered nothing while bad records were being isolated.
    pub(super) fruitless: u32,
    /// Its last call met trouble on the vendor's side.
    pub(super) failing: bool,
    /// Cancellations that have not been carried out on all waiting records yet.
    pub cancels: Vec<Cancel>,
    /// Records before this position come from a backup, so the vendor may already have them.
    pub doubt_below: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cancel {
    pub positions: Range<u64>,
    pub task: Option<TaskNo>,
}

impl Cancel {
    pub fn covers(&self, position: u64, header: &Header) -> bool {
        self.positions.contains(&position) && self.task.is_none_or(|task| task == header.task)
    }
}

impl Queue {
    pub fn new(route: Arc<Route>, place: Arc<str>) -> Queue {
        Queue {
            route,
            place,
            tasks: Vec::new(),
            next: 0,
            waiting: Positions::default(),
            waiting_bytes: 0,
            envelope_bytes: 0,
            oldest: None,
            interval_from: Timestamp::default(),
            reached_min: None,
            drain: None,
            batches: Vec::new(),
            fruitless: 0,
            failing: false,
            cancels: Vec::new(),
            doubt_below: 0,
        }
    }

    /// Counts a record in and returns its position. It depends on the header alone, so a restart
    /// arrives at the same schedule by admitting the stored records again.
    pub fn admit(&mut self, header: &Header) -> u64 {
        if self.waiting.is_empty() {
            self.oldest = Some(header.at);
            self.interval_from = header.at;
        }
        let position = self.next;
        self.next += 1;
        self.waiting.insert(position);
        self.waiting_bytes += u64::from(header.measure.wire_bytes);
        self.envelope_bytes = header.measure.envelope_bytes;
        if self.reached_min.is_none() && self.has_minimum() {
            self.reached_min = Some(header.at);
        }
        if !self.tasks.contains(&header.task) {
            self.tasks.push(header.task);
        }
        position
    }

    /// Takes records out of waiting. `oldest` is the arrival of the first one that stays.
    pub fn take(&mut self, taken: &Positions, bytes: u64, oldest: Option<Timestamp>) {
        self.waiting.remove(taken);
        self.waiting_bytes = self.waiting_bytes.saturating_sub(bytes);
        self.oldest = oldest.or(self.oldest).filter(|_| !self.waiting.is_empty());
        self.reached_min = self.reached_min.filter(|_| self.has_minimum());
        let first = self.waiting.first().unwrap_or(self.next);
        self.drain = self.drain.filter(|(_, below)| first < *below);
    }

    fn has_minimum(&self) -> bool {
        self.waiting.len() >= u64::from(self.route.policy.min_batch_size.max(1))
    }

    /// Makes all that waits now due.
    pub fn flush(&mut self, trigger: Trigger) {
        if !self.waiting.is_empty() {
            self.drain = Some((trigger, self.next));
        }
    }

    /// Withdraws records. A call that is under way ends first, and is not tried again.
    pub fn cancel(&mut self, cancel: Cancel) {
        for batch in &mut self.batches {
            batch.cancels.push(cancel.clone());
        }
        self.cancels.push(cancel);
    }

    /// Lets batches that back off after a failure go at once.
    pub fn end_backoff(&mut self) {
        for batch in self.batches.iter_mut().filter(|batch| batch.job.is_none()) {
            batch.not_before = batch.asked_to_wait;
        }
    }

    /// Makes it fit to go on from an older copy: without the `lost` records, with the others in
    /// doubt, and with `skipped` positions left unused.
    pub fn restore(&mut self, lost: &Positions, skipped: u64) {
        let among = |set: &Positions| {
            lost.ranges_from(0)
                .flatten()
                .filter(|at| set.contains(*at))
                .collect()
        };
        self.take(&among(&self.waiting), 0, None);
        for batch in &mut self.batches {
            let gone = among(&batch.members);
            batch.members.remove(&gone);
            batch.told.remove(&among(&batch.told));
            batch.applied = Applied::Maybe;
            if !gone.is_empty() {
                // Its vendor job reports by row, and the rows no longer line up.
                (batch.reshaped, batch.in_flight, batch.job) = (true, true, None);
            }
        }
        self.batches.retain(|batch| !batch.members.is_empty());
        self.next += skipped;
        self.doubt_below = self.next;
    }

    /// Every record that it still needs to read.
    pub fn all_positions(&self) -> Positions {
        let sets = self
            .batches
            .iter()
            .map(|batch| &batch.members)
            .chain([&self.waiting]);
        sets.flat_map(|set| set.ranges_from(0).flatten()).collect()
    }

    pub fn job(&self) -> Option<JobId> {
        self.route.job.map(|step| step.job)
    }

    pub fn batch_index(&self, id: BatchId) -> Option<usize> {
        self.batches
            .iter()
            .position(|batch| batch.in_flight && batch.id == Some(id))
    }

    /// Records that have no result yet.
    pub fn pending(&self) -> u64 {
        self.waiting.len() + self.batches.iter().map(Batch::pending).sum::<u64>()
    }

    pub fn is_pending(&self, position: u64) -> bool {
        self.waiting.contains(position)
            || self
                .batches
                .iter()
                .any(|batch| batch.members.contains(position) && !batch.told.contains(position))
    }

    pub fn bytes(&self) -> u64 {
        self.waiting_bytes + self.batches.iter().map(|batch| batch.bytes).sum::<u64>()
    }

    pub fn oldest_arrival(&self) -> Option<Timestamp> {
        self.batches
            .iter()
            .map(|batch| batch.oldest)
            .chain(self.oldest)
            .min()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.batches.is_empty()
    }

    /// No record before this position will be read again.
    pub fn floor(&self) -> u64 {
        let firsts = self
            .batches
            .iter()
            .filter_map(|batch| batch.members.first());
        firsts
            .chain(self.waiting.first())
            .min()
            .unwrap_or(self.next)
    }

    /// When the first waiting record times out. A job's row has no clock until it is cut, so that
    /// it cannot time out for standing behind its own file.
    pub fn waiting_deadline(&self) -> Option<Timestamp> {
        let oldest = self.oldest.filter(|_| self.route.job.is_none())?;
        Some(oldest + self.route.policy.batch_timeout)
    }

    /// When a record next ends without a call: timed out, cancelled or given up.
    pub fn reap_at(&self) -> Option<Timestamp> {
        let cancelled = (!self.cancels.is_empty()).then(Timestamp::default);
        let batches = self.batches.iter().filter_map(Batch::reap_at);
        batches
            .chain(cancelled)
            .chain(self.waiting_deadline())
            .min()
    }
}
