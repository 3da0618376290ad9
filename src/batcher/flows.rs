//! Starts executions and moves them on.
//!
//! A step's result and the next step's record are in one commit, which is why each step submits
//! exactly once, whenever the daemon dies.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::found::{self, Audience};
use super::intake::route_of;
use super::{Batcher, Error, Refusal, Subject};
use crate::engine::Cancel;
use crate::model::{
    Delivery, Drafts, ErrorCode, Execution, ExecutionId, ExecutionStatus, JobId, JobStep, Origin,
    Parked, QueueId, Record, Route, Run, Stamp, Submitted, TaskNo, Texts,
};
use crate::profile::{Flow, Next, Vars};
use crate::store::{Accepted, StoreError};

/// Executions on their way to a step, by flow and step.
type Moving = BTreeMap<(u32, u32), Vec<Parked>>;

/// What the executions of one queue's records have in common.
#[derive(Clone, Copy)]
struct Company {
    trace: bool,
    job: Option<JobId>,
}

impl Batcher {
    fn flow_number(&mut self, flow: &Arc<Flow>) -> u32 {
        let known = self
            .flows
            .iter()
            .find(|(_, known)| Arc::ptr_eq(known, flow));
        known.map(|(number, _)| *number).unwrap_or_else(|| {
            let number = self.store.intern(&flow.snapshot());
            self.flows.entry(number).or_insert_with(|| Arc::clone(flow));
            number
        })
    }

    pub(super) fn start_executions(
        &mut self,
        flow: &Arc<Flow>,
        queues: &[QueueId],
        drafts: &Drafts,
        inputs: &Texts,
        vars: &Vars,
        job: Option<JobId>,
    ) -> Accepted {
        let (number, name) = (self.flow_number(flow), self.store.intern(&flow.id));
        let task = TaskNo(self.store.intern(&flow.steps[0].task.id));
        // Those of one queue move on together, so numbering them together keeps them on few pages.
        let mut by_queue: Vec<usize> = (0..queues.len()).collect();
        by_queue.sort_by_key(|index| queues[*index]);
        let mut ids = vec![ExecutionId::default(); queues.len()];
        by_queue
            .iter()
            .zip(self.store.next_execution().0..)
            .for_each(|(index, id)| ids[*index] = ExecutionId(id));
        let mut parked = inputs.iter().zip(&ids).map(|(input, id)| Parked {
            execution: *id,
            flow: number,
            step: 0,
            input: input.to_owned(),
            vars: vars.to_vec(),
            tasks: "{}".into(),
        });
        let records = self.enqueue(task, queues, drafts, || {
            parked
                .next()
                .map(Box::new)
                .map_or(Origin::Caller, Origin::Step)
        });
        for index in by_queue {
            self.store.add_execution(Execution {
                name,
                flow: number,
                job,
                status: ExecutionStatus::Running,
                cancelled: false,
                step_failed: false,
                started_at: self.now,
                finished_at: None,
                steps: vec![(task, Submitted::Record(records[index]))],
            });
        }
        Accepted::Executions(ids)
    }

    /// Takes the executions that waited for a run's records to their next step or their end.
    pub(super) fn resume_executions(
        &mut self,
        route: &Route,
        members: &[Record],
        run: &Run,
    ) -> Result<(), StoreError> {
        let company = Company {
            trace: route.policy.delivery == Delivery::Trace,
            job: route.job.map(|step| step.job),
        };
        let mut moving = Moving::new();
        let mut result = String::new();
        for (index, (record, item)) in members.iter().zip(&run.items).enumerate() {
            let Origin::Step(parked) = &record.header.origin else {
                continue;
            };
            result.clear();
            let flow = &self.flows[&parked.flow];
            if flow.reads_more_than(parked.step, &found::VERDICT_FIELDS) {
                let (id, names) = (run.id(index), self.store.names());
                found::write_result(run, id, None, names, Audience::Flow, &mut result);
            } else {
                result.push('{');
                found::write_verdict(run, item, Audience::Flow, &mut result);
                result.push('}');
            }
            let withdrawn = run
                .failure(item)
                .is_some_and(|failure| failure.code == ErrorCode::Cancelled);
            self.leave(
                Cow::Borrowed(parked),
                item.failure.is_none(),
                withdrawn,
                &result,
                company,
                &mut moving,
            )?;
        }
        // Steps only go forward, so this ends.
        while let Some(((flow, step), arrivals)) = moving.pop_first() {
            self.enter(flow, step, arrivals, company, &mut moving)?;
        }
        Ok(())
    }

    /// Decides where an execution goes after its step.
    fn leave(
        &mut self,
        mut parked: Cow<Parked>,
        delivered: bool,
        withdrawn: bool,
        result: &str,
        company: Company,
        moving: &mut Moving,
    ) -> Result<(), StoreError> {
        let flow = &self.flows[&parked.flow];
        if flow.reads_tasks() {
            let task = &flow.steps[parked.step as usize].task.id;
            found::add_member(&mut parked.to_mut().tasks, task, result);
        }
        let next = flow.after(
            parked.step,
            delivered,
            result,
            &parked.input,
            &parked.vars,
            &parked.tasks,
        );
        let job_cancelled = company
            .job
            .and_then(|job| self.store.jobs().get(&job))
            .is_some_and(|job| job.cancelled);
        let Some(execution) = self.store.execution_mut(parked.execution)? else {
            // Only a store that was saved from damage lacks it.
            self.store.end_execution(parked.flow);
            return Ok(());
        };
        execution.step_failed |= !delivered;
        let stopped = execution.cancelled || job_cancelled;
        // Cancelling a record must not set off a fallback step. But an execution whose last step
        // had already gone through was not stopped by its cancel.
        execution.cancelled = withdrawn || (stopped && matches!(next, Next::Step(_)));
        execution.status = match next {
            _ if execution.cancelled => ExecutionStatus::Failed,
            Next::Completed => ExecutionStatus::Completed,
            Next::Failed => ExecutionStatus::Failed,
            Next::Step(step) => {
                moving.entry((parked.flow, step)).or_default().push(Parked {
                    step,
                    ..parked.into_owned()
                });
                return Ok(());
            }
        };
        execution.finished_at = Some(self.now);
        let (completed, cancelled, step_failed) = (
            execution.status == ExecutionStatus::Completed,
            execution.cancelled,
            execution.step_failed,
        );
        if let Some(job) = company.job.and_then(|job| self.store.job_mut(job)) {
            *(if completed {
                &mut job.tally.delivered
            } else {
                &mut job.tally.failed
            }) += 1;
            job.cancelled_rows += u64::from(cancelled);
            job.with_failed_step += u64::from(completed && step_failed);
        }
        self.store.end_execution(parked.flow);
        self.waiters.signal(Subject::Execution(parked.execution));
        Ok(())
    }

    /// Submits one step's record for each execution.
    fn enter(
        &mut self,
        flow: u32,
        step: u32,
        arrivals: Vec<Parked>,
        company: Company,
        moving: &mut Moving,
    ) -> Result<(), StoreError> {
        let task = Arc::clone(&self.flows[&flow].steps[step as usize].task);
        let number = TaskNo(self.store.intern(&task.id));
        let route = route_of(
            &task,
            company.trace,
            company.job.map(|job| JobStep { job, step }),
        );
        let (mut drafts, mut vars) = (Drafts::default(), Vec::new());
        let mut arrivals = arrivals.into_iter().peekable();
        while let Some(first) = arrivals.peek() {
            vars.clone_from(&first.vars);
            let mut drafter = task.drafter(&vars);
            while let Some(parked) = arrivals.next_if(|parked| parked.vars == vars) {
                let mut draft = |stamp, drafts: &mut Drafts| {
                    drafts.clear();
                    drafter
                        .draft(&parked.input, Some(&parked.tasks), stamp, drafts)
                        .map_err(Refusal::from)
                };
                let queues = draft(Stamp::default(), &mut drafts).and_then(|()| {
                    // An execution that was accepted is not failed for the limit on queues.
                    let queues = self.queues_for(&route, &drafts, false)?;
                    if task.reads_record() {
                        draft(self.stamps(&queues)[0], &mut drafts)?;
                    }
                    Ok(queues)
                });
                let id = parked.execution;
                match queues {
                    Ok(queues) => {
                        let mut origin = Origin::Step(Box::new(parked));
                        let record = self
                            .enqueue(number, &queues, &drafts, || std::mem::take(&mut origin))[0];
                        self.note_step(id, number, Submitted::Record(record))?;
                        if let Some(job) = company.job.and_then(|job| self.store.job_mut(job)) {
                            job.count_in(step, 1);
                        }
                    }
                    Err(Refusal { message, .. }) => {
                        let mut result = String::new();
                        found::write_refused(&task.id, &message, &mut result);
                        self.note_step(id, number, Submitted::Refused(message))?;
                        self.leave(Cow::Owned(parked), false, false, &result, company, moving)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn note_step(
        &mut self,
        id: ExecutionId,
        task: TaskNo,
        submitted: Submitted,
    ) -> Result<(), StoreError> {
        if let Some(execution) = self.store.execution_mut(id)? {
            execution.steps.push((task, submitted));
        }
        Ok(())
    }

    /// Withdraws an execution's record if it has not gone yet, and lets no further step start.
    pub fn cancel_execution(&mut self, id: ExecutionId) -> Result<(), Error> {
        let execution = self
            .store
            .execution_mut(id)?
            .ok_or_else(|| Refusal::not_found("execution", id))?;
        if execution.status == ExecutionStatus::Running
            && let Some((_, Submitted::Record(record))) = execution.steps.last()
        {
            execution.cancelled = true;
            if self.engine.get(record.queue).is_some() {
                self.engine.change(record.queue).cancel(Cancel {
                    positions: record.position..record.position + 1,
                    task: None,
                });
            }
        }
        Ok(())
    }
}
