//! Requests to the daemon.

use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::RUNTIME;
use super::wait::PATIENCE;

pub struct Request {
    builder: reqwest::RequestBuilder,
    token: Option<String>,
}

impl Request {
    pub fn new(client: &reqwest::Client, method: &str, url: &str) -> Request {
        let builder = client.request(method.parse().unwrap(), url);
        Request {
            builder: builder.timeout(PATIENCE),
            token: None,
        }
    }

    /// A client that trusts only these PEM certificates.
    pub fn client(trusted: &str) -> reqwest::Client {
        let _runtime = RUNTIME.enter();
        let trusted = reqwest::Certificate::from_pem_bundle(trusted.as_bytes()).unwrap();
        let client = reqwest::Client::builder().no_proxy();
        client.tls_certs_only(trusted).build().unwrap()
    }

    pub fn token(mut self, token: Option<&str>) -> Request {
        self.token = token.map(str::to_owned);
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Request {
        self.builder = self.builder.header(name, value);
        self
    }

    pub fn body(mut self, content_type: &str, body: impl Into<reqwest::Body>) -> Request {
        self.builder = self.builder.body(body);
        self.header("content-type", content_type)
    }

    pub fn json(self, body: &Value) -> Request {
        self.body("application/json", body.to_string())
    }

    /// Sends it in the background.
    pub fn begin(self) -> Underway {
        let builder = match self.token {
            Some(token) => self.builder.bearer_auth(token),
            None => self.builder,
        };
        Underway(RUNTIME.spawn(async move {
            let response = builder.send().await?;
            Ok(Response {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                text: response.text().await?,
            })
        }))
    }

    #[track_caller]
    pub fn send(self) -> Response {
        self.begin().finish().unwrap()
    }
}

pub struct Underway(JoinHandle<reqwest::Result<Response>>);

impl Underway {
    pub fn finish(self) -> reqwest::Result<Response> {
        RUNTIME.block_on(self.0).unwrap()
    }

    pub fn hang_up(self) {
        self.0.abort();
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Response {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |v| v.to_str().unwrap())
    }

    /// The body of a reply with this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// The body of a 200 or 202.
    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(if self.status == 202 { 202 } else { 200 })
    }

    /// Asserts a refusal whose message holds all these words.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &[&str]) {
        let error = &self.expect(status)["error"];
        assert!(error["code"].is_string(), "{}", self.text);
        let message = error["message"].as_str().unwrap();
        for word in words {
            assert!(message.contains(word), "no `{word}` in: {message}");
        }
    }
}
