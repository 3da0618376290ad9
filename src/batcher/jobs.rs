//! Jobs: stores their rows, follows their progress, and joins each row to its result.
//!
//! A job's rows wait in queues of their own, where no clock runs until a row is cut into a batch.
//! So every call is full, live callers do not stand behind the file, and nothing is sent until the
//! whole file is stored.

use serde::{Deserialize, Serialize};

use super::views::JobView;
use super::{Batcher, Error, Found, Prepared, Refusal, RefusalKind, Subject, Submission, Target};
use crate::limits::MAX_JOBS;
use crate::model::{
    Became, ErrorCode, Execution, ExecutionStatus, Job, JobFile, JobId, JobRow, JobStep, RecordId,
    Run, Status, Submitted, Texts, Trigger, word,
};
use crate::store::{Accepted, StoreError};

/// Rows that one look-up joins to their results.
const EXPORT_ROWS: usize = 8192;
const EXPORT_BYTES: usize = 4 << 20;

/// Consecutive rows of a file.
#[derive(Default, Serialize, Deserialize)]
pub struct JobPage {
    /// The index of the first.
    pub first: u64,
    /// Each row's line, and what became of it if it is not to be sent.
    pub rows: Vec<(u64, Option<Became>)>,
    pub inputs: Texts,
    /// The rows that are to be sent.
    pub prepared: Prepared,
}

impl JobPage {
    /// Of its texts, which are most of it.
    pub fn bytes(&self) -> usize {
        self.inputs.bytes() + self.prepared.bytes()
    }

    fn start_at(&mut self, index: u64) {
        let count = (index - self.first) as usize;
        let sent = self
            .rows
            .drain(..count)
            .filter(|(_, unsent)| unsent.is_none());
        self.prepared.remove_first(sent.count());
        self.inputs.remove_first(count);
        self.first = index;
    }
}

pub struct RowResult {
    pub line: u64,
    /// The vendor has or may have one of its records.
    pub gone: bool,
    pub input: String,
    pub status: String,
    pub error: Option<(ErrorCode, String)>,
    pub record: Option<RecordId>,
}

/// What became of a row's record, or of one step of its execution.
struct StepResult {
    record: Option<RecordId>,
    status: Status,
    error: Option<(ErrorCode, String)>,
}

impl StepResult {
    fn lost(record: Option<RecordId>) -> StepResult {
        let message = "its result is no longer stored";
        StepResult {
            record,
            status: Status::Unknown,
            error: Some((ErrorCode::OutcomeUnknown, message.into())),
        }
    }
}

impl Batcher {
    /// The latest job of this content, target and vars.
    pub fn job_like(&self, fingerprint: [u8; 16]) -> Option<JobId> {
        self.store
            .jobs()
            .iter()
            .rev()
            .find(|(_, job)| job.file.fingerprint == fingerprint)
            .map(|(id, _)| *id)
    }

    /// Returns the job, and whether it is an earlier one that is being resumed.
    pub fn begin_job(&mut self, file: JobFile, again: bool) -> Result<(JobId, bool), Refusal> {
        if let Some(id) = self.job_like(file.fingerprint)
            && let job = self.job(id)?
            && (!again || (file.key.is_some() && job.file.key == file.key))
        {
            if job.is_loading() && (job.file.rows, &job.file.layout) != (file.rows, &file.layout) {
                let message = format!(
                    "job {id} holds a part of this file, read in another way; load it with the same options, or cancel that job and use --again"
                );
                return Err(RefusalKind::Conflict.because("job_differs", message));
            }
            return Ok((id, true));
        }
        self.check_room(file.rows as usize, 0)?;
        if self.store.jobs().len() >= MAX_JOBS {
            let message =
                format!("{MAX_JOBS} jobs are kept; retry later or shorten --keep-dead-letters");
            return Err(RefusalKind::Full.because("too_many_jobs", message));
        }
        let id = self.store.add_job(Job {
            file,
            created_at: self.now,
            ..Job::default()
        });
        self.engine.set_loading(id, true);
        Ok((id, false))
    }

    /// Stores those of a page's rows that come next, so that two loaders of one file store each
    /// row once. Returns whether more rows are wanted.
    pub fn add_rows(
        &mut self,
        id: JobId,
        target: Target,
        vars: Vec<(String, String)>,
        mut page: JobPage,
    ) -> Result<bool, Error> {
        let job = self.job(id)?;
        let indexes = page.first..page.first + page.rows.len() as u64;
        if !job.is_loading() || !indexes.contains(&job.stored) {
            return Ok(job.is_loading());
        }
        if job.stored > page.first {
            page.start_at(job.stored);
        }
        let mut submission = Submission {
            target,
            vars,
            prepared: page.prepared,
            trace: false,
            flush: false,
            key: None,
        };
        let started: Vec<Became> = match self.accept(&mut submission, Some(id))? {
            Accepted::Records(ids) => ids.into_iter().map(Became::Record).collect(),
            Accepted::Executions(ids) => ids.into_iter().map(Became::Execution).collect(),
        };
        if let Some(job) = self.store.job_mut(id) {
            job.count_in(0, started.len() as u64);
            job.tally.failed += page
                .rows
                .iter()
                .filter(|(.., became)| matches!(became, Some(Became::Refused(_))))
                .count() as u64;
        }
        let mut started = started.into_iter();
        let rows: Vec<_> = (page.rows.into_iter().zip(page.inputs.iter()))
            .filter_map(|((line, unsent), input)| {
                Some(JobRow {
                    line,
                    input,
                    became: unsent.or_else(|| started.next())?,
                })
            })
            .collect();
        self.store.add_rows(id, &rows);
        self.job_progressed(id);
        Ok(self.job(id)?.is_loading())
    }

    pub(super) fn job(&self, id: JobId) -> Result<&Job, Refusal> {
        self.store
            .jobs()
            .get(&id)
            .ok_or_else(|| Refusal::not_found("job", id))
    }

    /// Counts a run of a job's records out of their step. A flow counts its rows as they end.
    pub(super) fn leave_step(&mut self, at: JobStep, run: &Run, in_flow: bool) {
        let Some(job) = self.store.job_mut(at.job) else {
            return;
        };
        if let Some(open) = job.open.get_mut(at.step as usize) {
            *open = open.saturating_sub(run.items.len() as u64);
        }
        for failure in run
            .items
            .iter()
            .filter(|_| !in_flow)
            .map(|item| run.failure(item))
        {
            job.tally
                .count(failure.map_or(Status::Delivered, |failure| failure.status));
            job.cancelled_rows +=
                u64::from(failure.is_some_and(|failure| failure.code == ErrorCode::Cancelled));
        }
        self.job_progressed(at.job);
    }

    /// Flushes the step that no more rows can reach, and ends the job when no row is open.
    pub(super) fn job_progressed(&mut self, id: JobId) {
        let Some(job) = self
            .store
            .job_mut(id)
            .filter(|job| !job.is_loading() && job.finished_at.is_none())
        else {
            return;
        };
        self.engine.set_loading(id, false);
        match job
            .open
            .iter()
            .position(|open| *open > 0)
            .map(|step| step as u32)
        {
            Some(step) if step >= job.flushed => {
                job.flushed = step + 1;
                for queue in self
                    .engine
                    .select(|queue| queue.route.job == Some(JobStep { job: id, step }))
                {
                    self.engine.change(queue).flush(Trigger::JobEnd);
                }
            }
            Some(_) => {}
            None => {
                job.finished_at = Some(self.now);
                self.waiters.signal(Subject::Job(id));
            }
        }
    }

    pub fn job_view(&self, id: JobId) -> Result<JobView, Refusal> {
        let job = self.job(id)?;
        let queues = self
            .engine
            .queues()
            .filter(|(_, queue)| job.finished_at.is_none() && queue.job() == Some(id));
        let front = queues
            .take(1000)
            .map(|(id, queue)| (queue.route.job.map(|at| at.step), id))
            .min();
        Ok(JobView::new(
            id,
            job,
            front.map(|(_, queue)| self.explain(queue).reason),
            |at| self.wall(at),
        ))
    }

    /// Newest first.
    pub fn job_views(&self, before: Option<JobId>, limit: usize) -> Vec<JobView> {
        let ids = self
            .store
            .jobs()
            .range(..before.unwrap_or(JobId(u64::MAX)))
            .rev()
            .take(limit);
        ids.filter_map(|(id, _)| self.job_view(*id).ok()).collect()
    }

    pub fn job_layout(&self, id: JobId) -> Result<String, Refusal> {
        Ok(self.job(id)?.file.layout.clone())
    }

    /// Some rows from `index` on, with what has become of them. Empty at the end.
    pub fn job_results(&mut self, id: JobId, mut index: u64) -> Result<Vec<RowResult>, StoreError> {
        let (mut results, mut bytes, mut found) = (Vec::new(), 0, Found::default());
        while results.len() < EXPORT_ROWS
            && bytes < EXPORT_BYTES
            && let Some((rows, next)) = self.store.rows(id, index)?
        {
            index = next;
            for row in rows {
                bytes += row.input.len();
                results.push(self.row_result(row, &mut found)?);
            }
        }
        Ok(results)
    }

    fn row_result(&mut self, row: JobRow, found: &mut Found) -> Result<RowResult, StoreError> {
        let (mut last, mut execution) = (StepResult::lost(None), None);
        match row.became {
            Became::Record(id) => last = self.step_result(&Submitted::Record(id), found)?,
            Became::Refused(message) => {
                let refused = Submitted::Refused(format!("line {}: {message}", row.line));
                last = self.step_result(&refused, found)?;
            }
            Became::Skipped(why) => {
                let error = Some((ErrorCode::Cancelled, why));
                return Ok(RowResult {
                    line: row.line,
                    gone: false,
                    input: row.input,
                    status: "skipped".into(),
                    error,
                    record: None,
                });
            }
            Became::Execution(id) => execution = self.store.execution(id)?.cloned(),
        }
        let (mut status, mut earlier_steps) = (word(last.status), false);
        if let Some(execution) = &execution
            && let Some(((_, submitted), earlier)) = execution.steps.split_last()
        {
            (status, earlier_steps) = (word(execution.status), !earlier.is_empty());
            last = self.step_result(submitted, found)?;
            if last.status == Status::Delivered {
                self.explain_end(execution, &mut last, found)?;
            }
            // A row that reads `failed` may be loaded again, so it must be one that is safe to send.
            if execution.status == ExecutionStatus::Failed {
                for (_, step) in &execution.steps {
                    if let open @ (Status::Unknown | Status::Pending) =
                        self.step_result(step, found)?.status
                    {
                        status = word(open);
                    }
                }
            }
        }
        Ok(RowResult {
            line: row.line,
            gone: earlier_steps || matches!(last.status, Status::Delivered | Status::Unknown),
            input: row.input,
            status,
            error: last.error,
            record: last.record,
        })
    }

    fn step_result(&self, step: &Submitted, found: &mut Found) -> Result<StepResult, StoreError> {
        let (record, status, error) = match *step {
            Submitted::Refused(ref message) => {
                let error = (ErrorCode::RecordFailed, message.clone());
                (None, Status::Failed, Some(error))
            }
            Submitted::Record(id) if self.is_pending(id) => (Some(id), Status::Pending, None),
            Submitted::Record(id) => {
                self.find(id, found)?;
                match found.latest(id) {
                    None => return Ok(StepResult::lost(Some(id))),
                    Some(None) => (Some(id), Status::Delivered, None),
                    Some(Some(failure)) => {
                        let error = (failure.code, failure.reason.message.clone());
                        (
                            Some(id),
                            if failure.retrying {
                                Status::Pending
                            } else {
                                failure.status
                            },
                            Some(error),
                        )
                    }
                }
            }
        };
        Ok(StepResult {
            record,
            status,
            error,
        })
    }

    /// Says what went wrong in an execution whose last step was delivered. That step is often only
    /// an alert, and what the file's owner needs is the failure that led to it.
    fn explain_end(
        &self,
        execution: &Execution,
        last: &mut StepResult,
        found: &mut Found,
    ) -> Result<(), StoreError> {
        if execution.cancelled
            && let Some((task, _)) = execution.steps.last()
        {
            let task = self.store.names().get(task.0);
            let message = format!(
                "cancelled after `{task}` was delivered; loading this row again repeats that step"
            );
            last.error = Some((ErrorCode::Cancelled, message));
            return Ok(());
        }
        for (task, submitted) in execution.steps.iter().rev().skip(1) {
            let step = self.step_result(submitted, found)?;
            if let Some((code, message)) = step.error {
                let task = self.store.names().get(task.0);
                (last.record, last.error) =
                    (step.record, Some((code, format!("{task}: {message}"))));
                return Ok(());
            }
        }
        if execution.status == ExecutionStatus::Failed {
            let message = "an exit condition ended the flow as failed";
            last.error = Some((ErrorCode::RecordFailed, message.into()));
        }
        Ok(())
    }
}
