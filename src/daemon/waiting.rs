//! The caller's side of a wait: a timer and a channel, with no thread and no polling.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Daemon;
use crate::batcher::{Found, Waiter};

/// Withdraws its waiter when dropped, so that a caller who hangs up leaves nothing behind.
pub struct Waiting<'a> {
    daemon: &'a Daemon,
    id: u64,
    longest: Duration,
    woken: oneshot::Receiver<Found>,
}

impl Daemon {
    /// A waiter for the batcher, and the handle to wait on it with. None for a wait of zero.
    pub fn waiter(&self, longest: Duration) -> (Option<Waiter>, Option<Waiting<'_>>) {
        (!longest.is_zero())
            .then(|| {
                let id = self.next_waiter.fetch_add(1, Ordering::Relaxed);
                let (sender, woken) = oneshot::channel();
                (
                    Waiter {
                        id,
                        wake: Box::new(|found| drop(sender.send(found))),
                    },
                    Waiting {
                        daemon: self,
                        id,
                        longest,
                        woken,
                    },
                )
            })
            .unzip()
    }
}

impl Waiting<'_> {
    /// The results that are final when all are, when the time is up, or when the daemon stops.
    pub async fn found(mut self) -> Found {
        tokio::select! {
            biased;
            found = &mut self.woken => return found.unwrap_or_default(),
            () = tokio::time::sleep(self.longest) => {}
            () = self.daemon.released.cancelled() => {}
        }
        self.withdraw();
        (&mut self.woken).await.unwrap_or_default()
    }

    fn withdraw(&self) {
        let id = self.id;
        drop(self.daemon.ask(move |batcher| {
            batcher.stop_waiting(id);
            Ok(())
        }));
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if !self.woken.is_terminated() {
            self.withdraw();
        }
    }
}
