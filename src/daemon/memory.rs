//! Gives freed memory back to the system.
//!
//! glibc keeps what is freed in the arena of the thread that allocated it. sled's pages are
//! allocated on one thread while a backlog fills and on another while it drains, so the process
//! would hold more than twice what it uses.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

const EVERY: Duration = Duration::from_millis(250);

/// Never returns, and sleeps for as long as nothing is written.
pub(super) async fn trim_after(wrote: Arc<Notify>) {
    loop {
        wrote.notified().await;
        tokio::time::sleep(EVERY).await;
        // SAFETY: it takes no pointer, and any thread may call it at any time.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
