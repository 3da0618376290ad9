//! The real batcher and store, on a clock that the test moves.

use std::path::Path;
use std::sync::{Arc, mpsc};

use batchd::batcher::{
    Audience, Batcher, Cursor, Dispatch, JobPage, LetterFilter, Preparer, Settings, Submission,
    Target,
};
use batchd::model::{
    CallEnd, ExecutionId, Fault, FaultClass, JobFile, JobId, Outcome, Place, Reason, RecordId,
    Timestamp, Verdict,
};
use batchd::profile::Profile;
use batchd::store::{Accepted, Directory, IdempotencyKey};
use serde_json::Value;
use tempfile::TempDir;

pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;
/// The wall clock when a rig's time is zero.
const EPOCH: u64 = 1_800_000_000_000;

pub struct Rig {
    batcher: Option<Batcher>,
    pub dir: TempDir,
    pub profile: Arc<Profile>,
    settings: Settings,
    /// True time, in milliseconds.
    pub now: u64,
    /// How far the wall clock is ahead of true time.
    pub wall_error: i64,
}

/// An upload as [`Rig::run_until`] saw it.
#[derive(Debug)]
pub struct Sent {
    pub at: u64,
    pub list: String,
    pub records: usize,
}

/// In memory where that is possible, since nothing here depends on a real sync.
pub fn scratch_dir() -> TempDir {
    let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
    let dir = dir.unwrap();
    // Allocating a real reserve would take as long as a whole seed.
    std::fs::write(dir.path().join("reserve"), "").unwrap();
    dir
}

pub fn delivered(_: &Dispatch) -> Outcome {
    Outcome::All(Verdict::Delivered(None))
}

pub fn fault(class: FaultClass) -> Outcome {
    Outcome::Fault(Fault {
        class,
        reason: Reason::new("the vendor said so"),
        retry_after: None,
    })
}

/// The `list` call parameter.
pub fn list_of(dispatch: &Dispatch) -> String {
    let parameters = Place(&dispatch.call.call_parameters).call_parameters();
    let parameters: Value = serde_json::from_str(parameters).unwrap();
    parameters["list"].as_str().unwrap().to_owned()
}

pub fn key(number: u64) -> IdempotencyKey {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&number.to_le_bytes());
    IdempotencyKey { key, request: key }
}

impl Rig {
    pub fn new(profile: &Value) -> Rig {
        Rig::open(scratch_dir(), profile, Settings::default(), 0)
    }

    pub fn open(dir: TempDir, profile: &Value, settings: Settings, now: u64) -> Rig {
        let profile = batchd::profile::parse(&profile.to_string(), Path::new(""))
            .unwrap_or_else(|faults| panic!("{faults}\n{profile}"));
        let mut rig = Rig {
            batcher: None,
            dir,
            profile: Arc::new(profile),
            settings: Settings {
                min_free_disk: 0,
                ..settings
            },
            now,
            wall_error: 0,
        };
        rig.restart_after(0);
        rig
    }

    /// Loses all that is not committed.
    pub fn crash(&mut self) {
        self.batcher = None;
    }

    pub fn restart_after(&mut self, downtime: u64) {
        self.crash();
        self.now += downtime;
        let directory = Directory::create(self.dir.path(), "a test").unwrap();
        let batcher = Batcher::open(Arc::new(directory), self.settings, self.now).unwrap();
        let (now, wall) = self.clocks();
        assert_eq!(batcher.time_at_start(wall), now, "downtime is misjudged");
        self.batcher = Some(batcher);
        let profile = Arc::clone(&self.profile);
        self.batcher().start(profile).unwrap();
    }

    fn clocks(&self) -> (Timestamp, Timestamp) {
        let now = Timestamp(EPOCH + self.now);
        (now, now.shifted(self.wall_error))
    }

    pub fn batcher(&mut self) -> &mut Batcher {
        let (now, wall) = self.clocks();
        let batcher = self.batcher.as_mut().expect("it is running");
        batcher.set_time(now, wall);
        batcher
    }

    pub fn wake_at(&mut self) -> u64 {
        let at = self.batcher().wake_at();
        at.map_or(u64::MAX, |at| at.0.saturating_sub(EPOCH).max(self.now))
    }

    /// Ends a turn as the daemon does, and returns the calls to make.
    pub fn turn(&mut self) -> Vec<Dispatch> {
        let batcher = self.batcher();
        batcher.advance().unwrap();
        let effects = batcher.commit().unwrap();
        batcher.continue_copy().unwrap();
        effects.calls
    }

    pub fn end_call(&mut self, dispatch: Dispatch, outcome: Outcome) {
        let trace = None;
        let end = CallEnd { outcome, trace };
        self.batcher().end_call(dispatch, end).unwrap();
    }

    /// Goes from deadline to deadline, with a vendor that answers at once.
    pub fn run_until(
        &mut self,
        end: u64,
        mut vendor: impl FnMut(&Dispatch) -> Outcome,
    ) -> Vec<Sent> {
        let mut sent = Vec::new();
        loop {
            let calls = self.turn();
            let idle = calls.is_empty();
            for dispatch in calls {
                sent.push(Sent {
                    at: self.now,
                    list: list_of(&dispatch),
                    records: dispatch.call.records.len(),
                });
                let outcome = vendor(&dispatch);
                self.end_call(dispatch, outcome);
            }
            match self.wake_at() {
                at if at <= end => self.now = if idle { at } else { self.now },
                _ if idle => break,
                _ => {}
            }
        }
        self.now = end;
        sent
    }

    /// Must be called while no call is due.
    pub fn compact(&mut self) {
        let (sender, done) = mpsc::channel();
        let report = move |result| sender.send(result).unwrap();
        self.batcher().copy_store(None, Box::new(report));
        loop {
            assert!(self.turn().is_empty());
            if let Ok(result) = done.try_recv() {
                return result.unwrap();
            }
        }
    }

    pub fn submission(&self, target: &str, inputs: &[Value]) -> Submission {
        let target = Target::find(&self.profile, "task or flow", target).unwrap();
        let mut preparer = Preparer::new(&target, &[]);
        for input in inputs {
            preparer.push(&input.to_string()).unwrap();
        }
        Submission {
            prepared: preparer.take(),
            target: target.clone(),
            vars: Vec::new(),
            trace: false,
            flush: false,
            key: None,
        }
    }

    pub fn accept(&mut self, target: &str, inputs: &[Value], number: Option<u64>) -> Accepted {
        let mut submission = Submission {
            key: number.map(key),
            ..self.submission(target, inputs)
        };
        self.batcher().submit(&mut submission).unwrap()
    }

    pub fn submit(&mut self, task: &str, inputs: &[Value]) -> Vec<RecordId> {
        match self.accept(task, inputs, None) {
            Accepted::Records(ids) => ids,
            Accepted::Executions(_) => panic!("`{task}` is a flow"),
        }
    }

    pub fn begin_job(&mut self, target: &str, rows: usize) -> JobId {
        let new = JobFile {
            target: target.into(),
            is_flow: false,
            file_name: "rows.csv".into(),
            fingerprint: [0; 16],
            key: None,
            layout: "{}".into(),
            rows: rows as u64,
        };
        self.batcher().begin_job(new, true).unwrap().0
    }

    pub fn add_rows(&mut self, job: JobId, target: &str, first: u64, inputs: &[Value]) {
        let submission = self.submission(target, inputs);
        let mut page = JobPage {
            first,
            prepared: submission.prepared,
            ..JobPage::default()
        };
        for (line, input) in (first..).zip(inputs) {
            page.rows.push((line, None));
            page.inputs.push(&input.to_string());
        }
        (self
            .batcher()
            .add_rows(job, submission.target, Vec::new(), page))
        .unwrap();
    }

    pub fn result(&mut self, id: RecordId) -> Value {
        let (found, mut json) = (self.batcher().results(&[id], None).unwrap(), String::new());
        found.write(id, Audience::Admin, &mut json);
        serde_json::from_str(&json).unwrap()
    }

    pub fn execution(&mut self, id: ExecutionId) -> Value {
        let found = self.batcher().executions([id].into_iter(), None).unwrap();
        let mut json = String::new();
        found.write(0, Audience::Admin, &mut json);
        serde_json::from_str(&json).unwrap()
    }

    /// Each dead letter's record and parameters.
    pub fn dead_letters(&mut self) -> Vec<(RecordId, Value)> {
        let filter = LetterFilter::default();
        let page = self
            .batcher()
            .dead_letters(&filter, Cursor::default(), usize::MAX);
        let letters = page.unwrap().0.into_iter();
        letters
            .map(|letter| {
                let parameters = serde_json::from_str(letter.parameters.get());
                (letter.id.parse().unwrap(), parameters.unwrap())
            })
            .collect()
    }
}
