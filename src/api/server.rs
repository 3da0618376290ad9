//! Accepts connections, within the limits on their number and on slow clients.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Routes;
use crate::limits::MAX_SILENCE;

/// A request's line and headers, and the most that is read from a socket at once.
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Default)]
pub struct Server {
    closing: CancellationToken,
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
        while let Some(accepted) = self.closing.run_until_cancelled(listener.accept()).await {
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
            // Both fail only on a socket that is already dead.
            let _ = socket.set_nodelay(true);
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(MAX_SILENCE));
            let (routes, tls, closing) = (routes.clone(), tls.clone(), self.closing.child_token());
            self.connections.spawn(async move {
                match tls {
                    None => converse(socket, routes, closing).await,
                    Some(tls) => {
                        // Boxed, so that plain connections do not carry the size of a TLS session.
                        Box::pin(async {
                            if let Ok(Ok(socket)) =
                                tokio::time::timeout(MAX_SILENCE, tls.accept(socket)).await
                            {
                                converse(socket, routes, closing).await;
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
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    routes: Routes,
    closing: CancellationToken,
) {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(MAX_SILENCE)
        .max_buf_size(BUFFER_BYTES)
        .writev(false);
    let mut connection = std::pin::pin!(builder.serve_connection(
        TokioIo::new(socket),
        service_fn(|request| routes.answer(request))
    ));
    if closing
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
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
