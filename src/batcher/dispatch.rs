//! Starts the calls that the engine allows, and takes their ends.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::Batcher;
use super::close::Closing;
use crate::action::Action;
use crate::engine::{self, Cutter, Ending, Step, Sweep, Work};
use crate::model::{
    BatchEntry, BatchId, BatchState, Call, CallEnd, Delivery, End, Fault, FaultClass, Outcome,
    Place, QueueId, Reason, Records, Route, Tally, Trigger, word,
};
use crate::store::{SpentCall, StoreError};

/// Records that one turn cuts or ends before it commits and lets callers in again.
const TURN_RECORDS: usize = 50_000;
/// What a step costs beyond its records, as a number of records.
const STEP_COST: usize = 32;

/// A call that is on disk and may be made.
pub struct Dispatch {
    pub route: Arc<Route>,
    pub action: Arc<Action>,
    pub call: Call,
}

/// A finished call, for logs and metrics. It holds no record's data.
pub struct CallReport {
    pub batch: BatchId,
    pub queue: QueueId,
    pub route: Arc<Route>,
    pub trigger: Trigger,
    pub records: usize,
    pub polled: bool,
    pub fault: Option<FaultClass>,
    pub state: BatchState,
    pub tally: Tally,
}

impl CallReport {
    /// One of a fixed set of words.
    pub fn outcome(&self) -> String {
        match (self.fault, self.state) {
            (Some(class), _) => word(class),
            (None, BatchState::Polling) => "working".into(),
            (None, _) if self.tally.delivered == self.records as u64 => "delivered".into(),
            (None, _) if self.tally.delivered > 0 => "partly_delivered".into(),
            (None, _) => "undelivered".into(),
        }
    }
}

impl Batcher {
    pub(super) fn run_schedule(&mut self) -> Result<(), StoreError> {
        let mut spent = 0;
        while spent < TURN_RECORDS
            && let Some(step) = self.engine.next_step(self.now)
        {
            spent += STEP_COST
                + match step {
                    Step::Reap(id) => self.reap(id)?,
                    Step::Call(id, work) => self.begin_call(id, work)?,
                };
        }
        Ok(())
    }

    fn members(&mut self, id: QueueId, index: usize) -> Result<Records, StoreError> {
        let mut records = Records::new(id);
        self.store.read(
            id,
            &self.engine.queue(id).batches[index].members,
            0,
            |position, header, object| {
                records.push(position, header, object);
                ControlFlow::Continue(())
            },
        )?;
        Ok(records)
    }

    fn begin_call(&mut self, id: QueueId, work: Work) -> Result<usize, StoreError> {
        let now = self.now;
        let (index, records) = match work {
            Work::Batch(index) => (index, self.members(id, index)?),
            Work::Cut { trigger, .. } => {
                let queue = self.engine.change(id);
                let mut cutter = Cutter::new(id, queue);
                self.store
                    .read(id, &queue.waiting, 0, |position, header, object| {
                        cutter.offer(position, header, object)
                    })?;
                (queue.batches.len(), cutter.finish(queue, trigger, now))
            }
        };
        let queue = self.engine.queue(id);
        let count = records.len();
        // A record on a further try has an older clock than its place in the queue shows.
        if queue.batches[index].reap_at().is_some_and(|at| at <= now) {
            return Ok(count);
        }
        let (route, place) = (Arc::clone(&queue.route), Arc::clone(&queue.place));
        let batch = self.engine.begin_call(id, index, now);
        let number = match batch.id.filter(|_| !batch.reshaped) {
            Some(number) => number,
            None => self.store.add_batch(BatchEntry {
                action_id: route.action_id.clone(),
                connection_id: route.connection_id.clone(),
                group: Place(&place).group().to_owned(),
                trigger: batch.trigger,
                records: count as u32,
                max_batch_size: route.policy.max_batch_size,
                bytes: batch.bytes,
                sent_at: now,
                updated_at: now,
                calls: 0,
                state: BatchState::Sending,
                tally: Tally::default(),
                last_fault: None,
            }),
        };
        (batch.id, batch.reshaped) = (Some(number), false);
        let call = Call {
            batch: number,
            call_parameters: Place(&place).call_parameters().to_owned(),
            records: Arc::new(records),
            job: batch.job.as_ref().map(|job| job.state.clone()),
            max_bytes: route.policy.max_batch_bytes,
            trace: route.policy.delivery == Delivery::Trace,
        };
        self.store.state.totals.calls += 1;
        let action = Arc::clone(&self.profile.actions[&route.action_id]);
        self.effects.calls.push(Dispatch {
            route,
            action,
            call,
        });
        Ok(count)
    }

    pub fn end_call(&mut self, dispatch: Dispatch, end: CallEnd) -> Result<(), StoreError> {
        let Dispatch { action, call, .. } = dispatch;
        let index = self
            .engine
            .queue(call.records.queue)
            .batch_index(call.batch);
        self.settle(
            &action,
            &call.records,
            index.expect("a batch stays while its call is open"),
            end,
            true,
        )
    }

    /// Ends the calls that were open when the daemon died. Any of them may have landed.
    pub(super) fn end_lost_calls(&mut self) -> Result<(), StoreError> {
        for id in self
            .engine
            .select(|queue| queue.batches.iter().any(|batch| batch.in_flight))
        {
            while let Some(index) = self
                .engine
                .queue(id)
                .batches
                .iter()
                .position(|batch| batch.in_flight)
            {
                let records = self.members(id, index)?;
                let action =
                    Arc::clone(&self.profile.actions[&self.engine.queue(id).route.action_id]);
                let reason = Reason::new("the daemon stopped during the call");
                let outcome = Outcome::Fault(Fault {
                    class: FaultClass::MaybeApplied,
                    reason,
                    retry_after: None,
                });
                self.settle(
                    &action,
                    &records,
                    index,
                    CallEnd {
                        outcome,
                        trace: None,
                    },
                    false,
                )?;
            }
        }
        Ok(())
    }

    fn settle(
        &mut self,
        action: &Action,
        records: &Records,
        index: usize,
        end: CallEnd,
        observed: bool,
    ) -> Result<(), StoreError> {
        let CallEnd { outcome, trace } = end;
        let id = records.queue;
        let queue = self.engine.queue(id);
        let (route, polled) = (Arc::clone(&queue.route), queue.batches[index].job.is_some());
        let class = self.engine.class(queue, queue.batches.get(index));
        let safe_to_repeat = action.safe_to_repeat(Place(&queue.place).call_parameters());
        let (fault, poll_class) = match &outcome {
            Outcome::Fault(fault) => (Some(fault.class), ""),
            Outcome::Working { job, .. } => (None, action.quota_class(Some(job))),
            _ => (None, ""),
        };

        // The clock shows whole milliseconds, so the call may have ended up to one later.
        let ended_at = self.now + Duration::from_millis(1);
        if let Some(span) = self.engine.connection(id).end_call(&class, ended_at) {
            let call = SpentCall {
                connection_id: route.connection_id.clone(),
                class: class.to_string(),
                ended_at,
            };
            self.store.spend_call(&call, ended_at + span);
        }
        let ending = Ending {
            records,
            outcome,
            safe_to_repeat,
            poll_class,
        };
        let settled = self.engine.settle(id, index, ending, observed, self.now);
        let throttles = &self.engine.connection(id).throttles;
        if fault.is_some() && !throttles.is_empty() {
            self.store.change_controls(|controls| {
                drop(
                    controls
                        .throttles
                        .insert(route.connection_id.clone(), throttles.clone()),
                )
            });
        }

        let (batch, state) = (&settled.batch, settled.state);
        let tally = self.note_batch(batch, &settled.ends, Some(state), 1)?;
        self.effects.reports.push(CallReport {
            batch: batch.id.unwrap_or_default(),
            queue: id,
            route,
            trigger: batch.trigger,
            records: records.len(),
            polled,
            fault,
            state,
            tally,
        });
        self.close(
            Closing {
                records,
                batch: Some(batch),
                trace,
            },
            settled.ends,
        )
    }

    /// Brings a batch's history up to date. Returns the first results among `ends`, counted.
    fn note_batch(
        &mut self,
        batch: &engine::Batch,
        ends: &[Option<End>],
        state: Option<BatchState>,
        calls: u32,
    ) -> Result<Tally, StoreError> {
        let mut tally = Tally::default();
        let first_results = ends
            .iter()
            .zip(batch.members.ranges_from(0).flatten())
            .filter(|(_, at)| !batch.told.contains(*at));
        first_results
            .filter_map(|(end, _)| end.as_ref())
            .for_each(|end| tally.count(end.status()));
        if let Some(id) = batch.id
            && let Some(entry) = self.store.batch_mut(id)?
        {
            entry.tally += tally;
            entry.calls += calls;
            entry.updated_at = self.now;
            entry.state = state
                .filter(|_| entry.state != BatchState::Split)
                .unwrap_or(entry.state);
            entry.last_fault = batch
                .last_fault
                .as_ref()
                .map(|fault| fault.reason.clone())
                .or(entry.last_fault.take());
        }
        Ok(tally)
    }

    fn reap(&mut self, id: QueueId) -> Result<usize, StoreError> {
        let now = self.now;
        let held_by = self.engine.explain(id, now).reason;
        let mut count = 0;
        while let Some(index) = engine::overdue_batch(self.engine.queue(id), now) {
            let records = self.members(id, index)?;
            let queue = self.engine.change(id);
            let before = queue.batches.len();
            let (batch, ends) = engine::reap_batch(queue, index, &records, &held_by, now);
            let state = match queue
                .batches
                .get(index)
                .filter(|_| queue.batches.len() == before)
            {
                Some(rest) => rest.reshaped.then_some(BatchState::Split),
                None => Some(BatchState::Finished),
            };
            self.note_batch(&batch, &ends, state, 0)?;
            self.close(
                Closing {
                    records: &records,
                    batch: Some(&batch),
                    trace: None,
                },
                ends,
            )?;
            count += records.len();
        }
        if let Some(mut sweep) = Sweep::new(id, self.engine.queue(id), now) {
            let queue = self.engine.change(id);
            let mut read = 0;
            self.store.read(
                id,
                &queue.waiting,
                sweep.from(),
                |position, header, object| {
                    read += 1 + object.len() / 512;
                    sweep.offer(position, header, object)
                },
            )?;
            let (records, ends) = sweep.finish(queue, &held_by);
            self.close(
                Closing {
                    records: &records,
                    batch: None,
                    trace: None,
                },
                ends,
            )?;
            count += read;
        }
        Ok(count)
    }
}
