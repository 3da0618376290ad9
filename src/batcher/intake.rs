//! Takes records in, a whole request or none of it.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Batcher, Error, Refusal, RefusalKind};
use crate::limits::MAX_RESOLVED_BYTES;
use crate::model::{
    Drafts, Header, JobId, JobStep, Origin, QueueId, RecordId, Route, Stamp, TaskNo, Texts, Trigger,
};
use crate::profile::{Drafter, Flow, Profile, Task, Vars};
use crate::store::{Accepted, IdempotencyKey, Remembered};

#[derive(Clone)]
pub enum Target {
    Task(Arc<Task>),
    Flow(Arc<Flow>),
}

impl Target {
    /// `kind` is "task", "flow", or "task or flow".
    pub fn find(profile: &Profile, kind: &str, id: &str) -> Result<Target, Refusal> {
        let (tasks, flows) = (kind.starts_with("task"), kind.ends_with("flow"));
        let task = profile
            .tasks
            .get(id)
            .filter(|_| tasks)
            .cloned()
            .map(Target::Task);
        task.or_else(|| {
            profile
                .flows
                .get(id)
                .filter(|_| flows)
                .cloned()
                .map(Target::Flow)
        })
        .ok_or_else(|| {
            Refusal::unknown(
                kind,
                id,
                profile
                    .tasks
                    .keys()
                    .filter(|_| tasks)
                    .chain(profile.flows.keys().filter(|_| flows)),
            )
        })
    }

    /// The top-level `input` fields that it reads, each true when it is required.
    pub fn input_fields(&self) -> Vec<(String, bool)> {
        match self {
            Target::Task(task) => task.input_fields(),
            Target::Flow(flow) => flow.input_fields(),
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Target::Task(task) => &task.id,
            Target::Flow(flow) => &flow.id,
        }
    }

    pub fn first_task(&self) -> &Task {
        match self {
            Target::Task(task) => task,
            Target::Flow(flow) => &flow.steps[0].task,
        }
    }

    pub fn tasks(&self) -> Vec<&Task> {
        match self {
            Target::Task(task) => vec![task],
            Target::Flow(flow) => flow.steps.iter().map(|step| &*step.task).collect(),
        }
    }
}

/// Resolves inputs into records. It needs no store, so it runs on the caller's thread.
pub struct Preparer<'a> {
    drafter: Drafter<'a>,
    keeps_inputs: bool,
    prepared: Prepared,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Prepared {
    pub drafts: Drafts,
    /// Kept only for flows, and for tasks that read `record`, which is not known yet.
    inputs: Texts,
}

impl Prepared {
    pub(super) fn bytes(&self) -> usize {
        self.drafts.text.len() + self.inputs.bytes()
    }

    pub fn clear(&mut self) {
        self.drafts.clear();
        self.inputs.clear();
    }

    pub(super) fn remove_first(&mut self, count: usize) {
        self.drafts.items.drain(..count);
        self.inputs.remove_first(count);
    }
}

impl<'a> Preparer<'a> {
    pub fn new(target: &'a Target, vars: &'a Vars) -> Preparer<'a> {
        let task = target.first_task();
        let keeps_inputs = task.reads_record() || matches!(target, Target::Flow(_));
        Preparer {
            drafter: task.drafter(vars),
            keeps_inputs,
            prepared: Prepared::default(),
        }
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.prepared.drafts.text.reserve(bytes);
    }

    pub fn push(&mut self, input: &str) -> Result<(), Refusal> {
        if self.prepared.drafts.text.len() > MAX_RESOLVED_BYTES {
            let message = format!(
                "the request's records come to more than {MAX_RESOLVED_BYTES} bytes; send fewer at a time"
            );
            return Err(RefusalKind::TooLarge.because("request_too_large", message));
        }
        self.drafter
            .draft(input, None, Stamp::default(), &mut self.prepared.drafts)?;
        if self.keeps_inputs {
            self.prepared.inputs.push(input);
        }
        Ok(())
    }

    pub fn prepared(&mut self) -> &mut Prepared {
        &mut self.prepared
    }

    pub fn take(&mut self) -> Prepared {
        std::mem::take(&mut self.prepared)
    }
}

pub struct Submission {
    pub target: Target,
    pub vars: Vec<(String, String)>,
    pub prepared: Prepared,
    pub trace: bool,
    pub flush: bool,
    pub key: Option<IdempotencyKey>,
}

/// A task's route for one submission.
pub(super) fn route_of(task: &Task, trace: bool, job: Option<JobStep>) -> Cow<'_, Route> {
    let mut route = Cow::Borrowed(&task.route);
    if trace {
        route.to_mut().policy = task.route.policy.traced();
    }
    if job.is_some() {
        route.to_mut().job = job;
    }
    route
}

impl Batcher {
    pub fn submit(&mut self, submission: &mut Submission) -> Result<Accepted, Error> {
        let Some(key) = submission.key else {
            return self.accept(submission, None);
        };
        match self.store.recall_key(&key)? {
            Some(earlier) if earlier.key.request == key.request => Ok(earlier.accepted),
            Some(_) => Err(Refusal::key_reused().into()),
            None if self.store.key_count() >= self.settings.max_keys => {
                let message = format!(
                    "{} idempotency keys are kept; retry later, shorten --keep-results or raise --max-keys",
                    self.settings.max_keys
                );
                Err(RefusalKind::Full.because("too_many_keys", message).into())
            }
            None => {
                let accepted = self.accept(submission, None)?;
                self.store.remember_key(Remembered {
                    key,
                    at: self.now,
                    accepted: accepted.clone(),
                });
                Ok(accepted)
            }
        }
    }

    pub(super) fn accept(
        &mut self,
        submission: &mut Submission,
        job: Option<JobId>,
    ) -> Result<Accepted, Error> {
        let Submission {
            target,
            vars,
            prepared: Prepared { drafts, inputs },
            trace,
            flush,
            ..
        } = submission;
        let task = target.first_task();
        self.check_fit(drafts.items.len() as u64)?;
        self.check_room(drafts.items.len(), drafts.text.len())?;
        match &target {
            Target::Task(task) => self.check_route(&task.route)?,
            Target::Flow(flow) => flow
                .steps
                .iter()
                .try_for_each(|step| self.check_route(&step.task.route))?,
        }
        let route = route_of(task, *trace, job.map(|job| JobStep { job, step: 0 }));
        let queues = self.queues_for(&route, drafts, true)?;
        if task.reads_record() {
            let mut drafter = task.drafter(vars);
            drafts.clear();
            for (input, stamp) in inputs.iter().zip(self.stamps(&queues)) {
                drafter
                    .draft(input, None, stamp, drafts)
                    .map_err(Refusal::from)?;
            }
        }
        let number = TaskNo(self.store.intern(&task.id));
        let accepted = match &target {
            Target::Task(_) => {
                Accepted::Records(self.enqueue(number, &queues, drafts, || Origin::Caller))
            }
            Target::Flow(flow) => self.start_executions(flow, &queues, drafts, inputs, vars, job),
        };
        if *flush {
            queues
                .iter()
                .for_each(|id| self.engine.change(*id).flush(Trigger::Manual));
        }
        Ok(accepted)
    }

    /// Waiting would not help a request that is larger than the whole backlog may be.
    fn check_fit(&self, records: u64) -> Result<(), Refusal> {
        let limit = self.settings.max_backlog;
        if records > limit {
            let message = format!(
                "there are {records} records and the backlog holds at most {limit}; send fewer at a time or raise --max-backlog"
            );
            return Err(RefusalKind::TooLarge.because("request_too_large", message));
        }
        Ok(())
    }

    /// Says why this much more would be refused, or sets disk room aside for it.
    pub fn check_room(&mut self, records: usize, bytes: usize) -> Result<(), Refusal> {
        if self.stopping || !self.serving {
            return Err(Refusal::stopping());
        }
        let limit = self.settings.max_backlog;
        if self.pending() + records as u64 > limit {
            let message = format!(
                "the backlog is at its limit of {limit} records; retry later or raise --max-backlog"
            );
            return Err(RefusalKind::Full.because("backlog_full", message));
        }
        self.upkeep.claim_disk(bytes)
    }

    /// A publish may have come between resolving a request and storing it.
    pub(super) fn check_route(&self, route: &Route) -> Result<(), Refusal> {
        let Route {
            action_id,
            connection_id,
            ..
        } = route;
        if self.profile.actions.contains_key(action_id)
            && self.profile.connections.contains_key(connection_id)
        {
            return Ok(());
        }
        let message = format!(
            "the profile no longer has action `{action_id}` on connection `{connection_id}`; put them back and publish"
        );
        Err(RefusalKind::Conflict.because("route_gone", message))
    }

    /// Each draft's queue. New ones are opened, and freed again if nothing joins them.
    pub(super) fn queues_for(
        &mut self,
        route: &Route,
        drafts: &Drafts,
        limited: bool,
    ) -> Result<Vec<QueueId>, Refusal> {
        let known = self.engine.places(route);
        let mut fresh: HashMap<&str, usize> = HashMap::default();
        let mut order = Vec::new();
        let places = drafts.items.iter().map(|draft| drafts.place(draft).0);
        let found: Vec<Result<QueueId, usize>> = places
            .map(|place| {
                known
                    .and_then(|known| known.get(place).copied())
                    .ok_or_else(|| {
                        *fresh.entry(place).or_insert_with(|| {
                            order.push(place);
                            order.len() - 1
                        })
                    })
            })
            .collect();
        let limit = self.settings.max_queues;
        if limited && !order.is_empty() && self.engine.queues().len() + order.len() > limit {
            let message = format!(
                "this would make more than {limit} queues; check that batch_group_key is not unique to each record, retry later, or raise --max-queues"
            );
            return Err(RefusalKind::Full.because("too_many_queues", message));
        }
        let route = std::cell::LazyCell::new(|| Arc::new(route.clone()));
        let opened: Vec<QueueId> = order
            .into_iter()
            .map(|place| {
                let id = self.store.new_queue_id();
                self.engine.open(id, &route, place);
                id
            })
            .collect();
        Ok(found
            .into_iter()
            .map(|found| found.unwrap_or_else(|index| opened[index]))
            .collect())
    }

    /// What `record` will be for records that join these queues next.
    pub(super) fn stamps(&self, queues: &[QueueId]) -> Vec<Stamp> {
        let mut next: HashMap<QueueId, u64> = HashMap::default();
        let received_at = self.wall(self.now);
        queues
            .iter()
            .zip(self.store.next_sequence()..)
            .map(|(&queue, sequence)| {
                let position = next
                    .entry(queue)
                    .and_modify(|next| *next += 1)
                    .or_insert_with(|| self.engine.queue(queue).next);
                Stamp {
                    id: RecordId {
                        queue,
                        position: *position,
                    },
                    sequence,
                    received_at,
                }
            })
            .collect()
    }

    pub(super) fn enqueue(
        &mut self,
        task: TaskNo,
        queues: &[QueueId],
        drafts: &Drafts,
        mut origin: impl FnMut() -> Origin,
    ) -> Vec<RecordId> {
        self.store.state.totals.accepted += queues.len() as u64;
        queues
            .iter()
            .zip(&drafts.items)
            .map(|(&queue, draft)| {
                let header = Header {
                    at: self.now,
                    task,
                    measure: draft.measure,
                    origin: origin(),
                };
                self.append(queue, &header, drafts.object(draft))
            })
            .collect()
    }

    pub(super) fn append(&mut self, queue: QueueId, header: &Header, object: &str) -> RecordId {
        let position = self.engine.touch(queue).admit(header);
        self.store.append(queue, position, header, object);
        RecordId { queue, position }
    }
}
