//! Checks the promises about calls: caps, concurrency, quota, waits and batch ids.

use std::collections::{BTreeMap, BTreeSet};

use batchd::batcher::Dispatch;
use batchd::model::{BatchId, FaultClass, Outcome, QueueId};

use super::plan::{POLL, Plan, UPLOAD};

/// What the checks need to know of one call.
#[derive(Clone, Copy)]
pub struct Leg {
    pub task: usize,
    connection: usize,
    class: &'static str,
    queue: QueueId,
}

pub struct Traffic {
    plan: Plan,
    open: BTreeMap<BatchId, Leg>,
    arrivals: Vec<(u64, Leg)>,
    bodies: BTreeMap<BatchId, Vec<u8>>,
    /// Until when a connection, or one class of it, has been told to wait.
    told_to_wait: Vec<(usize, Option<&'static str>, u64)>,
    pub paused: BTreeSet<usize>,
}

impl Traffic {
    pub fn new(plan: Plan) -> Traffic {
        Traffic {
            plan,
            open: BTreeMap::new(),
            arrivals: Vec::new(),
            bodies: BTreeMap::new(),
            told_to_wait: Vec::new(),
            paused: BTreeSet::new(),
        }
    }

    pub fn began(&mut self, dispatch: &Dispatch, now: u64) -> Leg {
        let call = &dispatch.call;
        let index: usize = dispatch.route.action_id[1..].parse().unwrap();
        let task = &self.plan.tasks[index];
        let leg = Leg {
            task: index,
            connection: task.connection,
            class: if call.job.is_some() { POLL } else { UPLOAD },
            queue: call.records.queue,
        };
        let twice = self.open.insert(call.batch, leg);
        assert!(twice.is_none(), "a batch is in two calls at once");
        let open = || self.open.values();
        assert!(
            open().filter(|it| it.connection == leg.connection).count()
                <= self.plan.connections[leg.connection].max_concurrent_calls,
            "max_concurrent_calls is exceeded"
        );
        assert!(
            open().filter(|it| it.queue == leg.queue).count() <= task.max_in_flight,
            "max_in_flight is exceeded"
        );
        for &(connection, class, until) in &self.told_to_wait {
            let applies = connection == leg.connection && class.is_none_or(|it| it == leg.class);
            assert!(!applies || until <= now, "a Retry-After is cut short");
        }
        if call.job.is_none() {
            assert!(!self.paused.contains(&leg.connection), "a pause is ignored");
            let body = dispatch.action.request(call).unwrap().body.to_vec();
            assert!(call.records.len() <= task.max_records, "too many records");
            assert!(body.len() <= task.max_bytes, "too many bytes");
            let first = self.bodies.entry(call.batch).or_insert(body.clone());
            assert!(*first == body, "a resend has another body");
        }
        leg
    }

    pub fn arrived(&mut self, leg: Leg, now: u64) {
        self.arrivals.push((now, leg));
        for window in &self.plan.connections[leg.connection].windows {
            let recent = self.arrivals.iter().rev();
            let counted = recent
                .take_while(|(at, _)| at + window.per > now)
                .filter(|(_, it)| it.connection == leg.connection)
                .filter(|(_, it)| window.class.is_none_or(|class| class == it.class));
            assert!(counted.count() <= window.calls, "{window:?} is exceeded");
        }
    }

    pub fn ended(&mut self, batch: BatchId, outcome: &Outcome, now: u64) {
        let leg = self.open.remove(&batch).unwrap();
        if let Outcome::Fault(fault) = outcome
            && let FaultClass::Throttled | FaultClass::ClassThrottled = fault.class
            && let Some(wait) = fault.retry_after
        {
            let class = (fault.class == FaultClass::ClassThrottled).then_some(leg.class);
            let until = now + wait.as_millis() as u64;
            self.told_to_wait.push((leg.connection, class, until));
        }
    }

    pub fn crashed(&mut self) {
        self.open.clear();
    }
}
