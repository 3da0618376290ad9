//! What the tests stand on. Tests are synchronous; servers and clients share one runtime.

mod command;
mod daemon;
mod http;
mod profile;
mod results;
mod tls;
mod vendor;
mod wait;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

pub use command::{Process, Ran, Sandbox};
pub use daemon::{Daemon, TOKEN};
pub use http::{Request, Response};
pub use profile::Profile;
pub use results::{assert_holds, list, outcome, outcomes, text, time, undelivered};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use tls::Authority;
pub use vendor::{Call, Gate, Reply, Vendor};
pub use wait::{until, until_past, until_some};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    batchd::vendor::install_tls();
    Runtime::new().unwrap()
});

/// Inputs for the task of [`Profile::new`].
pub fn numbered(numbers: impl IntoIterator<Item = u64>) -> Value {
    numbers.into_iter().map(|n| json!({"n": n})).collect()
}
