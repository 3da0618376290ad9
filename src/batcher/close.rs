//! Turns records' ends into stored results, and passes them on to callers, flows and jobs.

use std::sync::Arc;

use super::{Batcher, Subject};
use crate::engine::Batch;
use crate::model::{
    End, ErrorCode, Failure, Header, Letter, LetterPack, OnRecordFailure, Origin, Record, Records,
    Run, RunItem, Status,
};
use crate::store::StoreError;

/// A look-up reads a whole run, so runs are kept short.
const RUN_RECORDS: usize = 1024;
const RUN_BYTES: usize = 8 << 10;
/// Its dead letters are stored apart from it, so they count for less.
const LETTER_DISCOUNT: usize = 32;

pub(super) struct Closing<'a> {
    pub records: &'a Records,
    /// The batch that they were in, as it was before they ended.
    pub batch: Option<&'a Batch>,
    pub trace: Option<String>,
}

/// A run being filled.
struct Filling {
    run: Run,
    letters: Vec<Letter>,
    /// The index of its first record among those being closed.
    start: usize,
    bytes: usize,
    last_failure: Option<Arc<Failure>>,
}

impl Filling {
    fn push(&mut self, records: &Records, record: &Record, end: End, waited: u64) {
        let (task, replay_of) = (
            record.header.task,
            match record.header.origin {
                Origin::Replay { of } => Some(of),
                _ => None,
            },
        );
        let (failure, output) = match end {
            End::Delivered(output) => (None, output),
            End::Failed(failure) => {
                if self
                    .last_failure
                    .as_ref()
                    .is_none_or(|last| !Arc::ptr_eq(last, &failure) && *last != failure)
                {
                    self.bytes += failure.reason.detail.as_ref().map_or(0, String::len);
                    self.run.failures.push(Failure::clone(&failure));
                }
                let index = self.run.failures.len() as u32 - 1;
                if !failure.retrying {
                    let object = records.object(record).to_owned();
                    self.bytes += object.len() / LETTER_DISCOUNT;
                    self.letters.push(Letter {
                        id: records.id(record),
                        task,
                        failure: index,
                        object,
                    });
                }
                self.last_failure = Some(failure);
                (Some(index), None)
            }
        };
        self.bytes += output.as_ref().map_or(0, |output| output.len());
        self.run.items.push(RunItem {
            task,
            waited,
            failure,
            output,
            replay_of,
        });
    }

    fn takes(&self, record: &Record) -> bool {
        let count = self.run.items.len();
        self.run.id(count).position == record.position
            && count < RUN_RECORDS
            && self.bytes < RUN_BYTES
    }
}

impl Batcher {
    pub(super) fn close(
        &mut self,
        closing: Closing,
        ends: Vec<Option<End>>,
    ) -> Result<(), StoreError> {
        let records = closing.records;
        let mut filling: Option<Filling> = None;
        for ((index, record), end) in records.items.iter().enumerate().zip(ends) {
            let Some(mut end) = end else { continue };
            let told = closing
                .batch
                .is_some_and(|batch| batch.told.contains(record.position));
            let further_try = matches!(record.header.origin, Origin::Retry { .. });
            if let End::Failed(failure) = &mut end
                && !told
                && self.try_again(&closing, record, failure)
            {
                if further_try {
                    continue;
                }
                Arc::make_mut(failure).retrying = true;
            }
            let waited = self.now.since(record.header.received_at()).as_millis() as u64;
            if told || further_try {
                let mut late = self.begin_run(&closing, index);
                late.push(records, record, end, waited);
                let letter = self.pack(&mut late, records);
                self.store.add_late_result(late.run, letter)?;
                continue;
            }
            if let Some(full) = filling.take_if(|filling| !filling.takes(record)) {
                self.finish_run(full, records)?;
            }
            filling
                .get_or_insert_with(|| self.begin_run(&closing, index))
                .push(records, record, end, waited);
        }
        filling.map_or(Ok(()), |filling| self.finish_run(filling, records))
    }

    /// Under `signal_and_retry`, puts a failed record at the back of its queue.
    fn try_again(&mut self, closing: &Closing, record: &Record, failure: &Failure) -> bool {
        let records = closing.records;
        let policy = &self.engine.queue(records.queue).route.policy;
        let tries = tries_before(&record.header) + 1;
        let again = policy.on_record_failure == OnRecordFailure::SignalAndRetry
            && failure.code == ErrorCode::RecordFailed
            && tries < policy.max_record_attempts
            && closing
                .batch
                .is_some_and(|batch| !batch.is_cancelled(record));
        if again {
            let origin = Origin::Retry {
                of: records.id(record),
                tries,
                received_at: record.header.received_at(),
            };
            self.append(
                records.queue,
                &Header {
                    at: self.now,
                    origin,
                    ..record.header
                },
                records.object(record),
            );
        }
        again
    }

    fn begin_run(&self, closing: &Closing, start: usize) -> Filling {
        let record = &closing.records.items[start];
        let run = Run {
            first: closing.records.id(record),
            batch: closing.batch.and_then(|batch| batch.id),
            attempts: closing.batch.map_or(0, |batch| batch.attempts)
                + tries_before(&record.header),
            finished_at: self.wall(self.now),
            trace: closing.trace.clone(),
            ..Run::default()
        };
        Filling {
            run,
            letters: Vec::new(),
            start,
            bytes: 0,
            last_failure: None,
        }
    }

    fn pack(&self, filling: &mut Filling, records: &Records) -> Option<LetterPack> {
        let queue = self.engine.queue(records.queue);
        (!filling.letters.is_empty()).then(|| LetterPack {
            route: Arc::clone(&queue.route),
            place: Arc::clone(&queue.place),
            batch: filling.run.batch,
            attempts: filling.run.attempts,
            ended_at: self.now,
            failures: filling.run.failures.clone(),
            letters: std::mem::take(&mut filling.letters),
        })
    }

    fn finish_run(&mut self, mut filling: Filling, records: &Records) -> Result<(), StoreError> {
        let letters = self.pack(&mut filling, records);
        let Filling { mut run, start, .. } = filling;
        let route = Arc::clone(&self.engine.queue(records.queue).route);
        let members = &records.items[start..start + run.items.len()];
        let in_flow = members
            .iter()
            .any(|record| matches!(record.header.origin, Origin::Step(_)));
        self.store
            .add_results(&mut run, letters, in_flow || route.job.is_some(), self.now);

        let totals = &mut self.store.state.totals;
        for item in &run.items {
            let failure = run.failure(item);
            totals
                .tally
                .count(failure.map_or(Status::Delivered, |failure| failure.status));
            totals.timed_out +=
                u64::from(failure.is_some_and(|failure| failure.code == ErrorCode::BatchTimeout));
            totals.cancelled +=
                u64::from(failure.is_some_and(|failure| failure.code == ErrorCode::Cancelled));
        }
        if in_flow {
            self.resume_executions(&route, members, &run)?;
        }
        if let Some(step) = route.job {
            self.leave_step(step, &run, in_flow);
        }
        self.waiters.give(Arc::new(run));
        self.waiters.signal(Subject::Feed);
        Ok(())
    }
}

fn tries_before(header: &Header) -> u32 {
    match header.origin {
        Origin::Retry { tries, .. } => tries,
        _ => 0,
    }
}
