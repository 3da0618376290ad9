//! Pure decisions: what is due, what goes first, what a call's end means, when to look again.
//!
//! Nothing here reads a clock or a disk, and a step's cost does not depend on how many queues are
//! idle or waiting.

mod backoff;
mod batch;
mod connection;
mod cut;
mod explain;
mod flush;
mod health;
mod positions;
mod queue;
mod quota;
mod reap;
mod schedule;
mod selector;
mod settle;
mod want;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

pub use batch::Batch;
pub use connection::{Connection, Throttles};
pub use cut::Cutter;
pub use explain::{Wait, WaitingFor};
pub use health::Trouble;
pub use positions::Positions;
pub use queue::{Cancel, Queue};
pub use reap::{Sweep, overdue_batch, reap_batch};
pub use schedule::Step;
pub use selector::Selector;
pub use settle::{Ending, Settled};
pub use want::Work;

use crate::model::{FaultClass, JobId, Outcome, QueueId, Route, Timestamp};

pub struct Engine {
    queues: HashMap<QueueId, Slot>,
    places: HashMap<Arc<Route>, Places>,
    pub connections: BTreeMap<String, Connection>,
    /// The quota class of each action's upload.
    pub upload_classes: BTreeMap<String, Arc<str>>,
    pauses: Vec<Selector>,
    /// Jobs whose file is not stored whole. None of their rows is sent until it is.
    loading: BTreeSet<JobId>,
    timers: BTreeSet<(Timestamp, QueueId)>,
    overdue: BTreeSet<QueueId>,
    /// Queues whose place in the schedule must be looked at again.
    touched: Vec<QueueId>,
    /// Queues that have changed in a way that replaying their records would not restore.
    changed: BTreeSet<QueueId>,
    tickets: u64,
    rng: fastrand::Rng,
}

/// The live queues of one route.
pub type Places = HashMap<Arc<str>, QueueId>;

struct Slot {
    queue: Queue,
    touched: bool,
    timer: Option<Timestamp>,
    lane: Option<(connection::Lane, u64)>,
}

impl Engine {
    pub fn new(seed: u64) -> Engine {
        Engine {
            queues: HashMap::default(),
            places: HashMap::default(),
            connections: BTreeMap::new(),
            upload_classes: BTreeMap::new(),
            pauses: Vec::new(),
            loading: BTreeSet::new(),
            timers: BTreeSet::new(),
            overdue: BTreeSet::new(),
            touched: Vec::new(),
            changed: BTreeSet::new(),
            tickets: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Takes in a queue that is already on disk.
    pub fn restore(&mut self, id: QueueId, mut queue: Queue) {
        if let Some((shared, _)) = self.places.get_key_value(&queue.route) {
            queue.route = Arc::clone(shared);
        }
        self.places
            .entry(Arc::clone(&queue.route))
            .or_default()
            .insert(Arc::clone(&queue.place), id);
        if !self.connections.contains_key(&queue.route.connection_id) {
            self.connections
                .insert(queue.route.connection_id.clone(), Connection::default());
        }
        self.queues.insert(
            id,
            Slot {
                queue,
                touched: false,
                timer: None,
                lane: None,
            },
        );
        self.touch(id);
    }

    /// Opens an empty queue. It is freed again unless a record joins it before the next review.
    pub fn open(&mut self, id: QueueId, route: &Arc<Route>, place: &str) {
        self.restore(id, Queue::new(Arc::clone(route), place.into()));
        self.changed.insert(id);
    }

    fn free(&mut self, id: QueueId) {
        let Some(Slot { queue, .. }) = self.queues.remove(&id) else {
            return;
        };
        self.changed.insert(id);
        if let Some(places) = self.places.get_mut(&queue.route) {
            places.remove(&queue.place);
            if places.is_empty() {
                self.places.remove(&queue.route);
            }
        }
    }

    pub fn places(&self, route: &Route) -> Option<&Places> {
        self.places.get(route)
    }

    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.queues.get(&id).map(|slot| &slot.queue)
    }

    pub fn queue(&self, id: QueueId) -> &Queue {
        self.get(id).expect("the queue is live")
    }

    /// The queue, for admitting records: the one change that a restart can replay.
    pub fn touch(&mut self, id: QueueId) -> &mut Queue {
        let slot = self.queues.get_mut(&id).expect("the queue is live");
        if !std::mem::replace(&mut slot.touched, true) {
            self.touched.push(id);
        }
        &mut slot.queue
    }

    /// The queue, for any other change.
    pub fn change(&mut self, id: QueueId) -> &mut Queue {
        self.changed.insert(id);
        self.touch(id)
    }

    /// The queues to store again, or to delete if they are gone.
    pub fn take_changed(&mut self) -> BTreeSet<QueueId> {
        std::mem::take(&mut self.changed)
    }

    /// In no particular order.
    pub fn queues(&self) -> impl ExactSizeIterator<Item = (QueueId, &Queue)> {
        self.queues.iter().map(|(id, slot)| (*id, &slot.queue))
    }

    /// Oldest queue first.
    pub fn select(&self, wanted: impl Fn(&Queue) -> bool) -> Vec<QueueId> {
        let mut ids: Vec<_> = self
            .queues()
            .filter(|(_, queue)| wanted(queue))
            .map(|(id, _)| id)
            .collect();
        ids.sort_unstable();
        ids
    }

    pub fn pauses(&self) -> &[Selector] {
        &self.pauses
    }

    pub fn set_pauses(&mut self, pauses: Vec<Selector>) {
        self.pauses = pauses;
        for id in self.select(|_| true) {
            self.touch(id);
        }
    }

    pub fn set_loading(&mut self, job: JobId, loading: bool) {
        if loading {
            self.loading.insert(job)
        } else {
            self.loading.remove(&job)
        };
    }

    pub fn connection(&mut self, id: QueueId) -> &mut Connection {
        let name = &self.queues[&id].queue.route.connection_id;
        self.connections.get_mut(name).expect("made with the queue")
    }

    /// Marks a batch as being sent or polled.
    pub fn begin_call(&mut self, id: QueueId, index: usize, now: Timestamp) -> &mut Batch {
        let queue = self.queue(id);
        let class = self.class(queue, queue.batches.get(index));
        let timeout = queue.route.policy.batch_timeout;
        self.connection(id).begin_call(&class);
        let batch = &mut self.change(id).batches[index];
        batch.in_flight = true;
        batch.attempts += u32::from(batch.job.is_none());
        batch.deadline.get_or_insert(now + timeout);
        batch
    }

    /// `observed` is false for a call that a crash cut off, which says nothing about the vendor.
    pub fn settle(
        &mut self,
        id: QueueId,
        index: usize,
        mut ending: Ending,
        observed: bool,
        now: Timestamp,
    ) -> Settled {
        let mut rng = self.rng.fork();
        let queue = self.queue(id);
        let batch = &queue.batches[index];
        let (class, first) = (
            self.class(queue, Some(batch)),
            batch.failures + batch.setbacks == 0,
        );
        let fault = match &mut ending.outcome {
            Outcome::Fault(fault) => {
                if fault.class == FaultClass::TokenExpired && batch.token_renewed {
                    fault.class = FaultClass::Unauthorized;
                }
                Some(&*fault)
            }
            _ => None,
        };
        if observed {
            self.connection(id)
                .observe(&class, fault, first, now, &mut rng);
        }
        let queue = self.change(id);
        let was_failing = queue.failing;
        let settled = settle::settle(queue, index, ending, now, &mut rng);
        if !observed {
            queue.failing = was_failing;
        }
        settled
    }
}
