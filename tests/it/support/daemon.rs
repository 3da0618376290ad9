//! A real daemon in a sandbox. Its log is printed when a test fails.

use std::fmt::Display;
use std::ops::Deref;

use rustix::process::Signal;
use serde_json::Value;

use super::{Process, Ran, Request, Response, Sandbox, until_some};

pub const TOKEN: &str = "admin-token-for-tests";

pub struct Daemon {
    process: Option<Process>,
    sandbox: Sandbox,
    /// Further flags for `serve`, from the next start on.
    pub flags: String,
    pub url: String,
    client: reqwest::Client,
    earlier_log: String,
}

impl Deref for Daemon {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Daemon {
    /// One that has not been started. Its profile is `profile.yaml`.
    pub fn new(profile: impl Display) -> Daemon {
        let daemon = Daemon {
            process: None,
            sandbox: Sandbox::default(),
            flags: String::new(),
            url: String::new(),
            client: Request::client(""),
            earlier_log: String::new(),
        };
        daemon.set_profile(profile);
        daemon.env("BATCHD_TOKEN", TOKEN)
    }

    #[track_caller]
    pub fn start(profile: impl Display) -> Daemon {
        Daemon::new(profile).started()
    }

    pub fn env(mut self, name: &str, value: &str) -> Daemon {
        self.sandbox.set_env(name, value);
        self
    }

    pub fn flags(mut self, flags: &str) -> Daemon {
        self.flags = flags.to_owned();
        self
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Daemon {
        self.write(name, content);
        self
    }

    #[track_caller]
    pub fn started(mut self) -> Daemon {
        self.restart();
        self
    }

    pub fn set_profile(&self, profile: impl Display) {
        self.write("profile.yaml", profile.to_string());
    }

    /// The arguments that start it.
    pub fn serve(&self) -> String {
        let disk = match self.flags.contains("--min-free-disk") {
            true => "",
            false => "--min-free-disk 1MB",
        };
        let flags = &self.flags;
        format!("serve --profile profile.yaml --listen 127.0.0.1:0 {disk} {flags}")
    }

    /// Kills it if it is running, and starts it. The port changes.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.adopt(self.spawn(&self.serve()));
    }

    /// Takes over a process that was started with [`Daemon::serve`], once it listens.
    #[track_caller]
    pub fn adopt(&mut self, process: Process) {
        let contact_file = self.path("data/daemon.json");
        let process = self.process.insert(process);
        self.url = until_some("the daemon listens", || {
            assert!(!process.has_ended(), "the daemon did not start");
            let contact: Value =
                serde_json::from_slice(&std::fs::read(&contact_file).ok()?).ok()?;
            (contact["pid"] == process.pid()).then(|| contact["url"].as_str().unwrap().to_owned())
        });
    }

    /// kill -9.
    pub fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            self.earlier_log += &process.stderr();
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().pid()
    }

    /// An allocation past this aborts the running process. Only Linux can set it from outside.
    pub fn cap_memory(&self, bytes: u64) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, Resource, Rlimit, prlimit};
            let (current, maximum) = (Some(bytes), Some(bytes));
            let pid = Pid::from_raw(self.pid() as i32);
            prlimit(pid, Resource::Data, Rlimit { current, maximum }).unwrap();
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn ended(&mut self) -> Ran {
        let ran = self.process.as_mut().unwrap().finish();
        self.kill();
        ran
    }

    /// SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        self.ended().exits(0);
    }

    /// Of all its runs.
    pub fn log(&self) -> String {
        let current = self.process.as_ref().map(Process::stderr);
        self.earlier_log.clone() + &current.unwrap_or_default()
    }

    /// A request with the admin token.
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(&self.client, method, &format!("{}{path}", self.url)).token(Some(TOKEN))
    }

    /// The body of a GET that must succeed.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request("GET", path).send().ok()
    }

    /// The body of an empty POST that must succeed.
    #[track_caller]
    pub fn post(&self, path: &str) -> Value {
        self.request("POST", path).send().ok()
    }

    /// `task` may end in a query, as in `add?wait=30s`.
    pub fn submission(&self, task: &str, input: &Value) -> Request {
        let (task, query) = task.split_once('?').unwrap_or((task, ""));
        let path = format!("/v1/tasks/{task}/records?{query}");
        self.request("POST", &path).json(input)
    }

    #[track_caller]
    pub fn try_submit(&self, task: &str, input: Value) -> Response {
        self.submission(task, &input).send()
    }

    /// Submits one input or an array of them, and returns a result for each.
    #[track_caller]
    pub fn submit(&self, task: &str, input: Value) -> Vec<Value> {
        match self.try_submit(task, input).ok() {
            Value::Array(results) => results,
            result => vec![result],
        }
    }

    /// Submits, flushes and waits for every result.
    #[track_caller]
    pub fn deliver(&self, task: &str, input: Value) -> Vec<Value> {
        self.results(&self.submit(&format!("{task}?flush=true&wait=30s"), input))
    }

    /// Waits for the final result of a submitted record.
    #[track_caller]
    pub fn result(&self, submitted: &Value) -> Value {
        if submitted["status"] != "pending" {
            return submitted.clone();
        }
        let path = format!("/v1/records/{}?wait=30s", submitted["id"].as_str().unwrap());
        self.request("GET", &path).send().expect(200)
    }

    #[track_caller]
    pub fn results(&self, submitted: &[Value]) -> Vec<Value> {
        submitted.iter().map(|one| self.result(one)).collect()
    }

    /// Waits until a result has gained its `late_result`.
    #[track_caller]
    pub fn with_late_result(&self, result: &Value) -> Value {
        let path = format!("/v1/records/{}", result["id"].as_str().unwrap());
        until_some("the late result comes", || {
            Some(self.get(&path)).filter(|result| result["late_result"].is_object())
        })
    }

    pub fn status(&self) -> Value {
        self.get("/v1/status")
    }

    pub fn queues(&self) -> Vec<Value> {
        self.get("/v1/queues")["queues"].as_array().unwrap().clone()
    }

    /// The trigger of each batch, oldest first.
    pub fn triggers(&self) -> Vec<Value> {
        let page = self.get("/v1/batches");
        let batches = page["batches"].as_array().unwrap().iter().rev();
        batches.map(|batch| batch["trigger"].clone()).collect()
    }

    /// Waits for a queue that is waiting for this.
    #[track_caller]
    pub fn queue_waiting_for(&self, what: &str) -> Value {
        until_some(&format!("a queue waits for {what}"), || {
            let mut queues = self.queues().into_iter();
            queues.find(|queue| queue["waiting_for"] == what)
        })
    }

    /// Waits until no record is pending, and returns the totals.
    #[track_caller]
    pub fn drained(&self) -> Value {
        until_some("nothing is pending", || {
            let status = self.status();
            (status["pending"] == 0).then(|| status["totals"].clone())
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let last = &lines[lines.len().saturating_sub(30)..];
            eprintln!("--- the end of the daemon's log\n{}", last.join("\n"));
        }
    }
}
