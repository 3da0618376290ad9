//! A file fanned out into one record or execution per row.

use serde::{Deserialize, Serialize};

use super::{ExecutionId, RecordId, Tally, Timestamp};

/// What was loaded, and where to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobFile {
    /// A task id or a flow id.
    pub target: String,
    pub is_flow: bool,
    pub file_name: String,
    /// Of the content, target and vars. Loading the same again resumes this job.
    pub fingerprint: [u8; 16],
    /// Of the `Idempotency-Key` that it came with, so that a repeated `again` makes one job.
    pub key: Option<[u8; 12]>,
    /// How the importer laid the rows out, as JSON.
    pub layout: String,
    pub rows: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub file: JobFile,
    pub stored: u64,
    pub tally: Tally,
    /// The failed rows that an operator withdrew.
    pub cancelled_rows: u64,
    /// The executions that completed although a step was not delivered.
    pub with_failed_step: u64,
    /// For each step, the rows that wait at it.
    pub open: Vec<u64>,
    /// The steps before this one have been flushed, because no more rows can reach them.
    pub flushed: u32,
    pub cancelled: bool,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Job {
    pub fn count_in(&mut self, step: u32, rows: u64) {
        let step = step as usize;
        self.open.resize(self.open.len().max(step + 1), 0);
        self.open[step] += rows;
    }

    pub fn is_loading(&self) -> bool {
        self.stored < self.file.rows && !self.cancelled
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRow<Text = String> {
    pub line: u64,
    pub input: Text,
    pub became: Became,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Became {
    Record(RecordId),
    Execution(ExecutionId),
    Refused(String),
    /// It comes from a results file which says that the vendor has or may have it.
    Skipped(String),
}
