//! Finds results: by id, in the feed, and by execution.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use super::found::{self, Audience};
use super::{Batcher, Error, Found, Refusal, RefusalKind, Subject, Waiter};
use crate::model::{Execution, ExecutionId, ExecutionStatus, RecordId, Run, Submitted, word};
use crate::store::StoreError;

/// Executions that one listing looks through for a status.
const LISTING_SCAN: usize = 100_000;
/// Outputs in one page of the feed.
const FEED_BYTES: usize = 8 << 20;

/// A place in the feed or among the dead letters: an entry, and a place within it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub u64, pub u64);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c_{:x}_{:x}", self.0, self.1)
    }
}

fn bad_cursor() -> Refusal {
    RefusalKind::Malformed.because("bad_cursor", "`after` is not a cursor of this daemon; pass the `next` of an earlier reply, or leave it out")
}

impl FromStr for Cursor {
    type Err = Refusal;
    fn from_str(text: &str) -> Result<Cursor, Refusal> {
        let (entry, offset) = text
            .strip_prefix("c_")
            .and_then(|rest| rest.split_once('_'))
            .ok_or_else(bad_cursor)?;
        let number = |digits| u64::from_str_radix(digits, 16).map_err(|_| bad_cursor());
        Ok(Cursor(number(entry)?, number(offset)?))
    }
}

pub struct FeedPage {
    pub ids: Vec<RecordId>,
    pub found: Found,
    pub next: Cursor,
}

/// Executions with the results of their steps. Their times are wall-clock times.
pub struct Executions {
    pub list: Vec<(ExecutionId, Execution)>,
    found: Found,
}

impl Executions {
    /// Writes one, and returns whether it has ended. `views::ExecutionResult` describes the shape.
    pub fn write(&self, index: usize, audience: Audience, out: &mut String) -> bool {
        let (id, execution) = &self.list[index];
        let names = &self.found.names;
        let (flow, status) = (names.get(execution.name), word(execution.status));
        let _ = write!(
            out,
            r#"{{"id":"{id}","flow_id":"{flow}","status":"{status}","tasks":{{"#
        );
        for (step, (task, submitted)) in execution.steps.iter().enumerate() {
            out.extend([
                if step == 0 { "\"" } else { ",\"" },
                names.get(task.0),
                "\":",
            ]);
            match submitted {
                Submitted::Record(record) => drop(self.found.write(*record, audience, out)),
                Submitted::Refused(message) => {
                    found::write_refused(names.get(task.0), message, out)
                }
            }
        }
        let _ = write!(out, r#"}},"started_at":"{}""#, execution.started_at);
        if let Some(at) = execution.finished_at {
            let _ = write!(out, r#","finished_at":"{at}""#);
        }
        if let Some(job) = execution.job {
            let _ = write!(out, r#","job_id":"{job}""#);
        }
        out.push_str(if execution.cancelled {
            r#","cancelled":true}"#
        } else {
            "}"
        });
        execution.status != ExecutionStatus::Running
    }
}

impl Batcher {
    pub(super) fn is_pending(&self, id: RecordId) -> bool {
        self.engine
            .get(id.queue)
            .is_some_and(|queue| queue.is_pending(id.position))
    }

    /// Adds a finished record's result to `found`. Returns whether it has one.
    pub(super) fn find(&self, id: RecordId, found: &mut Found) -> Result<bool, StoreError> {
        if found.run(id).is_none() {
            let Some(run) = self.store.run(id)? else {
                return Ok(false);
            };
            self.add_run(run, found)?;
        }
        Ok(true)
    }

    fn add_run(&self, run: Run, found: &mut Found) -> Result<(), StoreError> {
        let late = self.store.late_results(&run)?;
        found.add(Arc::new(run), late);
        found.names = self.store.names().clone();
        Ok(())
    }

    /// The results that these records have now. With a waiter, they go to it once all are final.
    pub fn results(&mut self, ids: &[RecordId], waiter: Option<Waiter>) -> Result<Found, Error> {
        let (mut found, mut pending) = (Found::default(), Vec::new());
        for &id in ids {
            if !self.is_pending(id) {
                self.find(id, &mut found)?
                    .then_some(())
                    .ok_or_else(|| Refusal::not_found("record", id))?;
            } else if waiter.is_some() {
                pending.push(Subject::Record(id));
            }
        }
        if let Some(waiter) = waiter {
            self.wait(waiter, pending, std::mem::take(&mut found));
        }
        Ok(found)
    }

    /// Where the next result to finish will be.
    pub fn feed_end(&self) -> Cursor {
        Cursor(self.store.feed_bounds().1, 0)
    }

    pub fn feed(&mut self, after: Option<Cursor>, limit: usize) -> Result<FeedPage, Error> {
        let (first, end) = self.store.feed_bounds();
        let next = after.unwrap_or(Cursor(first, 0));
        if next.0 > end {
            return Err(bad_cursor().into());
        } else if next.0 < first {
            let message = "results after this cursor are past their retention; leave `after` out to go on from the oldest that is kept";
            return Err(RefusalKind::Expired
                .because("cursor_expired", message)
                .into());
        }
        let (mut page, mut bytes) = (
            FeedPage {
                ids: Vec::new(),
                found: Found::default(),
                next,
            },
            0,
        );
        while page.ids.len() < limit
            && bytes < FEED_BYTES
            && let Some((number, run)) = self.store.feed_run(page.next.0)?
        {
            let from = if number == page.next.0 {
                page.next.1 as usize
            } else {
                0
            };
            let upto = run
                .items
                .len()
                .min(from.saturating_add(limit - page.ids.len()));
            page.ids.extend((from..upto).map(|index| run.id(index)));
            page.next = if upto < run.items.len() {
                Cursor(number, upto as u64)
            } else {
                Cursor(number + 1, 0)
            };
            bytes += run
                .items
                .iter()
                .filter_map(|item| item.output.as_deref())
                .map(str::len)
                .sum::<usize>();
            self.add_run(run, &mut page.found)?;
        }
        Ok(page)
    }

    /// These executions as they are now. A waiter is woken once all have ended.
    pub fn executions(
        &mut self,
        ids: impl Iterator<Item = ExecutionId>,
        waiter: Option<Waiter>,
    ) -> Result<Executions, Error> {
        let mut executions = Executions {
            list: Vec::new(),
            found: Found::default(),
        };
        for id in ids {
            let mut execution = self
                .store
                .execution(id)?
                .cloned()
                .ok_or_else(|| Refusal::not_found("execution", id))?;
            // An early step's result may pass its retention a little before its execution does.
            for (task, submitted) in std::mem::take(&mut execution.steps) {
                let kept = match submitted {
                    Submitted::Record(record) => {
                        self.is_pending(record) || self.find(record, &mut executions.found)?
                    }
                    Submitted::Refused(_) => true,
                };
                execution.steps.extend(kept.then_some((task, submitted)));
            }
            execution.started_at = self.wall(execution.started_at);
            execution.finished_at = execution.finished_at.map(|at| self.wall(at));
            executions.list.push((id, execution));
        }
        executions.found.names = self.store.names().clone();
        if let Some(waiter) = waiter {
            let running = executions
                .list
                .iter()
                .filter(|(_, execution)| execution.status == ExecutionStatus::Running);
            self.wait(
                waiter,
                running.map(|(id, _)| Subject::Execution(*id)).collect(),
                Found::default(),
            );
        }
        Ok(executions)
    }

    /// Newest first. Also returns where to go on, since a page may end before it is full.
    pub fn list_executions(
        &mut self,
        flow: Option<&str>,
        status: Option<ExecutionStatus>,
        before: Option<ExecutionId>,
        limit: usize,
    ) -> Result<(Executions, Option<ExecutionId>), Error> {
        let name = flow.map(|flow| self.store.number_of(flow));
        let (mut ids, mut next) = (Vec::new(), Some(before.unwrap_or(ExecutionId(u64::MAX))));
        for _ in 0..LISTING_SCAN {
            let Some(from) = next.filter(|_| ids.len() < limit) else {
                break;
            };
            let older = self.store.execution_before(from)?;
            next = older.map(|(id, _)| id);
            let wanted = |run: &Execution| {
                name.is_none_or(|name| name == Some(run.name))
                    && status.is_none_or(|status| status == run.status)
            };
            ids.extend(
                older
                    .filter(|(_, execution)| wanted(execution))
                    .map(|(id, _)| id),
            );
        }
        Ok((self.executions(ids.into_iter(), None)?, next))
    }
}
