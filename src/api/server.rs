//! Accepts connections, within the limit on their number.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use super::Routes;
use super::connection::{Closing, converse};
use crate::limits::MAX_SILENCE;

/// With megabytes queued in the kernel, a slow reader would cause no write for long enough to look
/// silent.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

#[derive(Clone, Default)]
pub struct Server {
    closing: Arc<Closing>,
    connections: TaskTracker,
}

impl Server {
    /// Serves until [`Server::close`].
    pub async fn accept(
        self,
        listener: TcpListener,
        routes: Routes,
        tls: Option<TlsAcceptor>,
        max_connections: usize,
    ) {
        let slots = Arc::new(Semaphore::new(max_connections));
        while let Some(accepted) = self
            .closing
            .token
            .run_until_cancelled(listener.accept())
            .await
        {
            let socket = match accepted {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let Ok(slot) = Arc::clone(&slots).try_acquire_owned() else {
                if tls.is_none() {
                    turn_away(socket, max_connections);
                }
                continue;
            };
            // These fail only on a socket that is already dead.
            let _ = socket.set_nodelay(true);
            #[cfg(target_os = "linux")]
            {
                let socket = socket2::SockRef::from(&socket);
                let _ = socket.set_tcp_user_timeout(Some(MAX_SILENCE));
                let _ = socket.set_tcp_notsent_lowat(UNSENT_BYTES);
            }
            let (routes, tls, closing) = (routes.clone(), tls.clone(), Arc::clone(&self.closing));
            self.connections.spawn(async move {
                match tls {
                    None => converse(socket, &routes, &closing).await,
                    Some(tls) => {
                        // Boxed, so that plain connections do not carry the size of a TLS session.
                        Box::pin(async {
                            if let Ok(Ok(socket)) =
                                tokio::time::timeout(MAX_SILENCE, tls.accept(socket)).await
                            {
                                converse(socket, &routes, &closing).await;
                            }
                        })
                        .await;
                    }
                }
                drop(slot);
            });
        }
    }

    /// Stops accepting, and returns when every request in progress has been answered.
    pub async fn close(&self) {
        self.closing.begin();
        self.connections.close();
        self.connections.wait().await;
    }
}

fn turn_away(socket: TcpStream, limit: usize) {
    let message = format!(
        "{limit} connections are open; use fewer, retry shortly, or raise --max-connections"
    );
    let body = serde_json::json!({"error": {"code": "too_many_connections", "message": message}})
        .to_string();
    let head = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 2\r\nConnection: close\r\nContent-Type: application/json";
    let reply = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    // An empty socket buffer takes this much at once; the client may be gone already.
    let _ = socket
        .into_std()
        .and_then(|mut socket| socket.write_all(reply.as_bytes()));
}
