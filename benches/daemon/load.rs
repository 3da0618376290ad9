//! The load generator: one thread, and one request at a time on each connection.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::daemon::TOKEN;
use crate::http;
use crate::records::Pool;

/// Sorted times from sending a request to having its reply.
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn new(mut times: Vec<Duration>) -> Latencies {
        times.sort_unstable();
        Latencies(times)
    }

    pub fn millis(&self, quantile: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * quantile) as usize].as_secs_f64() * 1000.0
    }
}

pub fn write_get(out: &mut Vec<u8>, path: &str) {
    let _ = write!(
        out,
        "GET {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    );
}

/// Makes `requests` requests, and gives each reply's body to `reply`.
pub fn drive(
    port: u16,
    connections: usize,
    requests: usize,
    request: impl Fn(usize, &mut Vec<u8>),
    reply: impl FnMut(&[u8]),
) -> Latencies {
    let (next, times, reply) = (
        Cell::new(0),
        RefCell::new(Vec::with_capacity(requests)),
        RefCell::new(reply),
    );
    let converse = async || {
        let mut socket = TcpStream::connect(("127.0.0.1", port))
            .await
            .expect("the server listens");
        socket.set_nodelay(true).expect("the socket is open");
        let mut buffer = Vec::new();
        while next.get() < requests {
            buffer.clear();
            request(next.replace(next.get() + 1), &mut buffer);
            let sent = Instant::now();
            socket.write_all(&buffer).await.expect("the server reads");
            let body = http::read_message(&mut socket, &mut buffer)
                .await
                .expect("the server answers");
            times.borrow_mut().push(sent.elapsed());
            assert!(
                buffer.starts_with(b"HTTP/1.1 20"),
                "{}",
                String::from_utf8_lossy(&buffer)
            );
            reply.borrow_mut()(&buffer[body]);
        }
    };
    let all = (0..connections).map(|_| tokio::task::unconstrained(converse()));
    http::runtime().block_on(futures_util::future::join_all(all));
    Latencies::new(times.into_inner())
}

/// Submissions of records from a pool.
#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub pool: &'a Pool,
    pub path: &'a str,
    pub media: &'a str,
    pub records: usize,
    pub per_request: usize,
    pub connections: usize,
    /// Whether each request has an idempotency key.
    pub keyed: bool,
}

impl<'a> Load<'a> {
    pub fn bulk(pool: &'a Pool, path: &'a str, records: usize) -> Load<'a> {
        Load {
            pool,
            path,
            media: "application/x-ndjson",
            records: records.next_multiple_of(500),
            per_request: 500,
            connections: 16,
            keyed: false,
        }
    }

    pub fn single(pool: &'a Pool, path: &'a str, records: usize) -> Load<'a> {
        Load {
            pool,
            path,
            media: "application/json",
            records,
            per_request: 1,
            connections: 256,
            keyed: false,
        }
    }

    pub fn run(&self, port: u16) -> Latencies {
        self.run_watching(port, |_| {}, |_| {})
    }

    /// `sending` is told each request's number, and `reply` is given each reply's body.
    pub fn run_watching(
        &self,
        port: u16,
        sending: impl Fn(usize),
        reply: impl FnMut(&[u8]),
    ) -> Latencies {
        let head = format!(
            "POST {} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: {}\r\n",
            self.path, self.media
        );
        let request = |number, out: &mut Vec<u8>| {
            sending(number);
            let lines = self.pool.lines(number * self.per_request, self.per_request);
            out.extend_from_slice(head.as_bytes());
            if self.keyed {
                let _ = write!(out, "Idempotency-Key: order-{number}\r\n");
            }
            let _ = write!(out, "Content-Length: {}\r\n\r\n", lines.len());
            out.extend_from_slice(lines.as_bytes());
        };
        drive(
            port,
            self.connections,
            self.records / self.per_request,
            request,
            reply,
        )
    }
}
