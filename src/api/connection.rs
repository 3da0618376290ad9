//! One connection: its requests, its end when the caller falls silent, and a graceful close.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep};
use tokio_util::io::InspectWriter;
use tokio_util::sync::CancellationToken;

use super::Routes;
use crate::limits::MAX_SILENCE;

/// A request's line and headers, and the most that is read from a socket at once.
const BUFFER_BYTES: usize = 128 << 10;
/// How often a connection is looked at for silence. hyper's own timer for this costs a tenth of a
/// small request.
const LOOK_EVERY: Duration = Duration::from_secs(3);

/// Asks all connections to close after the request in progress.
#[derive(Default)]
pub(super) struct Closing {
    pub token: CancellationToken,
    /// Says what the token does, without its lock.
    begun: AtomicBool,
}

impl Closing {
    pub fn begin(&self) {
        self.begun.store(true, Relaxed);
        self.token.cancel();
    }
}

/// A caller is silent while it has no request open and takes no reply. Bytes that never make a
/// whole head do not count, and a body has its own limit.
pub(super) async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    routes: &Routes,
    closing: &Closing,
) {
    let (answering, wrote) = (&AtomicBool::new(false), &AtomicBool::new(false));
    let socket = InspectWriter::new(socket, |_| wrote.store(true, Relaxed));
    let service = service_fn(|request| {
        answering.store(true, Relaxed);
        (routes.answer(request)).inspect(|_| answering.store(false, Relaxed))
    });
    let mut connection = pin!(
        http1::Builder::new()
            .max_buf_size(BUFFER_BYTES)
            .writev(false)
            .serve_connection(TokioIo::new(socket), service)
    );
    let mut closed = pin!(closing.token.cancelled().fuse());
    let (mut look, mut heard_at, mut first) = (pin!(sleep(LOOK_EVERY)), Instant::now(), true);
    poll_fn(|context| {
        // Both keep this task's waker, so they are polled again only when they have news.
        if std::mem::take(&mut first) || look.is_elapsed() || closing.begun.load(Relaxed) {
            let now = Instant::now();
            if wrote.swap(false, Relaxed) || answering.load(Relaxed) {
                heard_at = now;
            } else if now - heard_at >= MAX_SILENCE {
                return Poll::Ready(());
            }
            look.as_mut().reset(now + LOOK_EVERY);
            let _ = look.as_mut().poll(context);
            if closed.as_mut().poll(context).is_ready() {
                connection.as_mut().graceful_shutdown();
            }
        }
        connection.as_mut().poll(context).map(drop)
    })
    .await;
}
