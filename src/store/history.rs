//! Batches, executions, jobs and their rows, and the calls that count against quotas.

use serde::{Deserialize, Serialize};

use super::disk::{Key, Table};
use super::{Store, StoreError};
use crate::model::{BatchEntry, BatchId, Execution, ExecutionId, Job, JobId, JobRow, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpentCall {
    pub connection_id: String,
    pub class: String,
    pub ended_at: Timestamp,
}

impl Store {
    pub fn add_batch(&mut self, entry: BatchEntry) -> BatchId {
        BatchId(self.batches.push(entry))
    }

    pub fn batch(&mut self, id: BatchId) -> Result<Option<&BatchEntry>, StoreError> {
        self.batches.get(&self.disk, id.0)
    }

    pub fn batch_mut(&mut self, id: BatchId) -> Result<Option<&mut BatchEntry>, StoreError> {
        self.batches.get_mut(&self.disk, id.0)
    }

    pub fn batch_before(
        &mut self,
        id: BatchId,
    ) -> Result<Option<(BatchId, &BatchEntry)>, StoreError> {
        Ok(self
            .batches
            .before(&self.disk, id.0)?
            .map(|(number, entry)| (BatchId(number), entry)))
    }

    pub fn next_execution(&self) -> ExecutionId {
        ExecutionId(self.executions.next())
    }

    pub fn add_execution(&mut self, execution: Execution) {
        *self.state.running.entry(execution.flow).or_default() += 1;
        self.executions.push(execution);
    }

    pub fn end_execution(&mut self, flow: u32) {
        if let Some(running) = self
            .state
            .running
            .remove(&flow)
            .filter(|running| *running > 1)
        {
            self.state.running.insert(flow, running - 1);
        }
    }

    pub fn execution(&mut self, id: ExecutionId) -> Result<Option<&Execution>, StoreError> {
        self.executions.get(&self.disk, id.0)
    }

    pub fn execution_mut(&mut self, id: ExecutionId) -> Result<Option<&mut Execution>, StoreError> {
        self.executions.get_mut(&self.disk, id.0)
    }

    pub fn execution_before(
        &mut self,
        id: ExecutionId,
    ) -> Result<Option<(ExecutionId, &Execution)>, StoreError> {
        Ok(self
            .executions
            .before(&self.disk, id.0)?
            .map(|(number, entry)| (ExecutionId(number), entry)))
    }

    pub fn add_job(&mut self, job: Job) -> JobId {
        let id = JobId(self.counters.next_job);
        self.counters.next_job += 1;
        self.jobs.insert(id, job);
        self.changed_jobs.insert(id);
        id
    }

    /// Oldest first.
    pub fn jobs(&self) -> &std::collections::BTreeMap<JobId, Job> {
        &self.jobs
    }

    pub fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.changed_jobs.insert(id);
        self.jobs.get_mut(&id)
    }

    /// Adds rows after those that the job already has.
    pub fn add_rows(&mut self, id: JobId, rows: &[JobRow<&str>]) {
        if let Some(job) = self.job_mut(id).filter(|_| !rows.is_empty()) {
            job.stored += rows.len() as u64;
            let key = Key(id.0, job.stored - 1, 0);
            self.disk.put(Table::Rows, key, rows);
        }
    }

    /// Some of a job's rows, from the one at `index` on, and the index after them.
    pub fn rows(&self, id: JobId, index: u64) -> Result<Option<(Vec<JobRow>, u64)>, StoreError> {
        let page = self
            .disk
            .entry_from::<Vec<JobRow>>(Table::Rows, Key(id.0, index, 0))?;
        Ok(page
            .filter(|(key, _)| key.0 == id.0)
            .map(|(Key(_, last, _), mut rows)| {
                rows.drain(..rows.len().saturating_sub((last + 1 - index) as usize));
                (rows, last + 1)
            }))
    }

    pub fn spend_call(&mut self, call: &SpentCall, counts_until: Timestamp) {
        self.calls_in_commit += 1;
        self.disk.put(
            Table::Calls,
            Key(counts_until.0, self.disk.commits, self.calls_in_commit),
            call,
        );
    }

    /// In the order in which they ended.
    pub fn spent_calls(&self) -> Result<Vec<SpentCall>, StoreError> {
        let mut calls: Vec<SpentCall> = Vec::new();
        self.disk.scan(Table::Calls, |_, call| calls.push(call))?;
        calls.sort_by_key(|call| call.ended_at);
        Ok(calls)
    }
}
