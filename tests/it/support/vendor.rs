//! A vendor on loopback. A closure decides each reply, and every call is recorded.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::http::{self, HeaderMap};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Authority, RUNTIME, until_some};

#[derive(Clone, Debug)]
pub struct Call {
    /// How many calls came before it.
    pub index: usize,
    pub at: SystemTime,
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether the closure chose a 2xx status, or to hang up.
    pub applied: bool,
}

impl Call {
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The list at `/records`, or else the body as one record.
    pub fn records(&self) -> Vec<Value> {
        let mut body = self.json();
        match body.get_mut("records").map(Value::take) {
            Some(Value::Array(records)) => records,
            _ => vec![body],
        }
    }

    /// The `n` of each record, whether it came as a number or from a file's cell.
    pub fn numbers(&self) -> Vec<u64> {
        let number = |n: &Value| n.as_u64().or_else(|| n.as_str()?.parse().ok());
        let records = self.records();
        records.iter().filter_map(|r| number(&r["n"])).collect()
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |v| v.to_str().unwrap())
    }

    /// A reply with one item for each record.
    pub fn each(&self, item: impl FnMut(&Value) -> Value) -> Reply {
        let results: Vec<_> = self.records().iter().map(item).collect();
        Reply::json(200, json!({"results": results}))
    }

    /// Accepts every record, with `{"echo": record}` as its output.
    pub fn accept(&self) -> Reply {
        self.each(|record| json!({"echo": record}))
    }

    /// Refuses the records with these numbers, each in its own item, and accepts the others.
    pub fn refuse(&self, numbers: &[u64]) -> Reply {
        let mut own = self.numbers().into_iter();
        self.each(|record| match own.next().filter(|n| numbers.contains(n)) {
            Some(n) => json!({"error": format!("{n} is no good")}),
            None => json!({"echo": record}),
        })
    }

    pub fn since(&self, earlier: SystemTime) -> Duration {
        self.at.duration_since(earlier).unwrap_or_default()
    }
}

/// Holds replies back until it is opened.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }

    pub fn is_open(&self) -> bool {
        self.0.is_cancelled()
    }
}

pub struct Reply {
    /// None closes the connection instead.
    response: Option<http::Response<Full<Bytes>>>,
    gate: Option<Gate>,
}

impl Reply {
    pub fn text(status: u16, body: impl Into<Bytes>) -> Reply {
        let response = http::Response::builder().status(status);
        Reply {
            response: Some(response.body(Full::new(body.into())).unwrap()),
            gate: None,
        }
    }

    pub fn status(status: u16) -> Reply {
        Reply::text(status, "")
    }

    pub fn json(status: u16, body: Value) -> Reply {
        Reply::text(status, body.to_string()).header("content-type", "application/json")
    }

    /// The call is applied, and the connection closes with no reply.
    pub fn hang_up() -> Reply {
        Reply {
            response: None,
            gate: None,
        }
    }

    /// The call is applied, and the connection stays open with no reply.
    pub fn never() -> Reply {
        Reply::hang_up().after(&Gate::default())
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Reply {
        let headers = self.response.as_mut().unwrap().headers_mut();
        headers.insert(name, value.parse().unwrap());
        self
    }

    pub fn after(mut self, gate: &Gate) -> Reply {
        self.gate = Some(gate.clone());
        self
    }
}

type Decide = Box<dyn FnMut(&Call) -> Reply + Send>;

struct Ledger {
    decide: Decide,
    calls: Vec<Call>,
}

/// It stops when dropped.
pub struct Vendor {
    pub url: String,
    ledger: Arc<Mutex<Ledger>>,
    _stop: DropGuard,
}

impl Vendor {
    pub fn accepting() -> Vendor {
        Vendor::start(Call::accept)
    }

    pub fn start(decide: impl FnMut(&Call) -> Reply + Send + 'static) -> Vendor {
        Vendor::serve(None, Box::new(decide))
    }

    /// Gives these replies to its first calls, and accepts all later ones.
    pub fn scripted<const N: usize>(replies: [Reply; N]) -> Vendor {
        let mut replies = replies.into_iter();
        Vendor::start(move |call| replies.next().unwrap_or_else(|| call.accept()))
    }

    /// Accepts every call, but holds its replies until the gate opens.
    pub fn gated() -> (Vendor, Gate) {
        let gate = Gate::default();
        let held = gate.clone();
        (Vendor::start(move |call| call.accept().after(&held)), gate)
    }

    pub fn https(
        authority: &Authority,
        decide: impl FnMut(&Call) -> Reply + Send + 'static,
    ) -> Vendor {
        Vendor::serve(Some(authority.acceptor()), Box::new(decide))
    }

    fn serve(tls: Option<TlsAcceptor>, decide: Decide) -> Vendor {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let (calls, stop) = (Vec::new(), CancellationToken::new());
        let vendor = Vendor {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            ledger: Arc::new(Mutex::new(Ledger { decide, calls })),
            _stop: stop.clone().drop_guard(),
        };
        let ledger = vendor.ledger.clone();
        RUNTIME.spawn(stop.clone().run_until_cancelled_owned(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, ledger) = (tls.clone(), ledger.clone());
                tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                    socket.set_nodelay(true)?;
                    match tls {
                        Some(tls) => converse(tls.accept(socket).await?, ledger).await,
                        None => converse(socket, ledger).await,
                    }
                }));
            }
        }));
        vendor
    }

    /// Changes how later calls are answered.
    pub fn answer(&self, decide: impl FnMut(&Call) -> Reply + Send + 'static) {
        self.ledger.lock().unwrap().decide = Box::new(decide);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.ledger.lock().unwrap().calls.clone()
    }

    /// Waits until there have been at least this many calls.
    #[track_caller]
    pub fn await_calls(&self, count: usize) -> Vec<Call> {
        until_some(&format!("the vendor has had {count} calls"), || {
            Some(self.calls()).filter(|calls| calls.len() >= count)
        })
    }

    /// The numbers in each call, applied or not.
    pub fn batches(&self) -> Vec<Vec<u64>> {
        self.calls().iter().map(Call::numbers).collect()
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.batches().iter().map(Vec::len).collect()
    }

    /// The numbers in the applied calls, in order.
    pub fn applied(&self) -> Vec<u64> {
        let applied = self.calls().into_iter().filter(|call| call.applied);
        applied.flat_map(|call| call.numbers()).collect()
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    ledger: Arc<Mutex<Ledger>>,
) -> io::Result<()> {
    let service = hyper::service::service_fn(|request| answer(request, ledger.clone()));
    let connection =
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service);
    connection.await.map_err(io::Error::other)
}

async fn answer(
    request: http::Request<Incoming>,
    ledger: Arc<Mutex<Ledger>>,
) -> io::Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let Reply { response, gate } = {
        let mut ledger = ledger.lock().unwrap();
        let mut call = Call {
            index: ledger.calls.len(),
            at: SystemTime::now(),
            method: head.method.to_string(),
            path: head.uri.to_string(),
            headers: head.headers,
            body,
            applied: false,
        };
        let reply = (ledger.decide)(&call);
        call.applied = (reply.response.as_ref()).is_none_or(|sent| sent.status().is_success());
        ledger.calls.push(call);
        reply
    };
    if let Some(Gate(opened)) = gate {
        opened.cancelled().await;
    }
    response.ok_or_else(|| io::ErrorKind::ConnectionAborted.into())
}
