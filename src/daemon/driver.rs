//! The one thread that owns the batcher. All that arrives during a sync shares the next one.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use super::Daemon;
use super::clock::{self, Clock};
use crate::batcher::{Batcher, CallReport, Dispatch};
use crate::model::{CallEnd, word};
use crate::store::StoreError;

/// Gathering stops after this long, so that a flood cannot keep a commit from happening.
const LONGEST_GATHERING: Duration = Duration::from_millis(20);
/// A commit costs as much CPU as dozens of requests. So after a turn with this many callers, the
/// next one begins no sooner than this after it began. A lone caller never waits.
const CROWD: usize = 32;
const CROWDED_TURN: Duration = Duration::from_micros(1500);

/// Runs on the batcher, and returns what to do once the turn is synced.
pub(super) type Operation = Box<dyn FnOnce(&mut Batcher) -> Result<Reply, StoreError> + Send>;
pub(super) type Reply = Box<dyn FnOnce()>;

pub(super) enum Message {
    Operation(Operation),
    CallEnded(Box<(Dispatch, CallEnd)>),
    CallPanicked,
    Exit,
}

#[derive(Debug, thiserror::Error)]
pub enum Fatal {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a background task panicked; all that was acknowledged is on disk, so start again")]
    Panic,
}

pub(super) struct Driver {
    pub batcher: Batcher,
    pub clock: Clock,
    pub inbox: Receiver<Message>,
    pub daemon: Arc<Daemon>,
    pub runtime: tokio::runtime::Handle,
}

impl Driver {
    /// After an error nothing more is acknowledged or sent: sled's handle stays failed.
    pub fn run(mut self) -> Result<(), Fatal> {
        let (mut replies, mut exit) = (Vec::new(), false);
        let mut first = None;
        loop {
            let began = Instant::now();
            self.set_time();
            while let Some(message) = first.take().or_else(|| self.inbox.try_recv().ok()) {
                match message {
                    Message::Operation(operation) => {
                        // A record must not be stamped earlier than it arrived.
                        self.set_time();
                        replies.push(operation(&mut self.batcher)?);
                    }
                    Message::CallEnded(ended) => {
                        self.set_time();
                        self.batcher.end_call(ended.0, ended.1)?;
                    }
                    Message::CallPanicked => return Err(Fatal::Panic),
                    Message::Exit => exit = true,
                }
                if began.elapsed() > LONGEST_GATHERING {
                    break;
                }
            }
            self.batcher.advance()?;
            let syncing = Instant::now();
            let effects = self.batcher.commit()?;
            if effects.synced {
                self.daemon.metrics.observe_sync(syncing.elapsed());
            }
            let crowded = replies.len() >= CROWD;
            replies.drain(..).for_each(|reply| reply());
            effects
                .calls
                .into_iter()
                .for_each(|dispatch| self.call(dispatch));
            effects
                .reports
                .iter()
                .for_each(|report| self.report(report));
            if exit {
                return Ok(());
            }
            self.batcher.continue_copy()?;
            if crowded {
                std::thread::sleep(CROWDED_TURN.saturating_sub(began.elapsed()));
            }
            let sleep = self
                .batcher
                .wake_at()
                .map_or(Duration::MAX, |at| at.since(self.clock.now()));
            match self.inbox.recv_timeout(sleep) {
                Ok(message) => first = Some(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    fn set_time(&mut self) {
        self.batcher.set_time(self.clock.now(), clock::wall());
    }

    fn call(&self, dispatch: Dispatch) {
        let vendor = Arc::clone(&self.daemon.live().vendors[&dispatch.route.connection_id]);
        let daemon = Arc::clone(&self.daemon);
        self.runtime.spawn(async move {
            let end = AssertUnwindSafe(vendor.call(&dispatch.action, &dispatch.call))
                .catch_unwind()
                .await;
            daemon.send(end.map_or(Message::CallPanicked, |end| {
                Message::CallEnded(Box::new((dispatch, end)))
            }));
            daemon.call_ended.notify_one();
        });
    }

    fn report(&self, report: &CallReport) {
        let CallReport {
            batch,
            queue,
            route,
            records,
            tally,
            ..
        } = report;
        let (trigger, outcome) = (word(report.trigger), report.outcome());
        self.daemon.metrics.observe_call(report, &trigger, &outcome);
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    %batch, %queue, connection = route.connection_id, action = route.action_id, trigger, records, outcome,
                    delivered = tally.delivered, failed = tally.failed, unknown = tally.unknown, "batch"
                )
            };
        }
        match report.fault {
            Some(_) => log!(warn),
            None if report.polled && tally.total() == 0 => log!(debug),
            None => log!(info),
        }
    }
}
