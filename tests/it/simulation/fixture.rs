//! Stores that releases have written, which every later release must read.
//!
//! `cargo test --test it write_the_fixture -- --ignored` writes the present format's archive. Once
//! a format is released its archive never changes.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use batchd::batcher::{Scope, Settings};
use batchd::model::{ExecutionId, FaultClass, JobId, Outcome, Reason, RecordId, Verdict};
use batchd::store::Accepted;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::retention::files;
use super::rig::{Rig, SECOND, delivered, fault, scratch_dir};
use super::schedule::{self, inputs};

const CONTENTS: &str = "contents.json";

/// The ids in the store. It is kept in the archive, with the profile.
#[derive(Serialize, Deserialize)]
struct Contents {
    profile: Value,
    delivered: RecordId,
    retried: RecordId,
    dead: RecordId,
    in_flight: RecordId,
    waiting: Vec<RecordId>,
    execution: ExecutionId,
    job: JobId,
}

fn archive() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stores/format-1.zip")
}

fn group(name: &str) -> Scope {
    Scope {
        group: Some(name.into()),
        ..Scope::default()
    }
}

#[test]
#[ignore = "it rewrites a file of the repository"]
fn write_the_fixture() {
    let mut profile = schedule::profile(
        json!({"rate_limits": [{"calls": 100, "per": "30m"}]}),
        json!({"flush_interval": "10s", "on_record_failure": "signal_and_retry"}),
    );
    profile["flows"] =
        json!([{"flow_id": "both", "steps": [{"task_id": "add"}, {"task_id": "urgent"}]}]);
    let mut rig = Rig::new(&profile);
    let mut finish = |list, outcome: Outcome| {
        let id = rig.submit("add", &inputs(list, 1))[0];
        rig.run_until(rig.now + 10 * SECOND, |_| outcome.clone());
        id
    };
    let output = Verdict::Delivered(Some(r#"{"contact":7}"#.into()));
    let refusal = Verdict::Failed(Box::new(Reason::new("locked")));
    let done = finish("delivered", Outcome::All(output));
    let dead = finish("dead", fault(FaultClass::Refused));
    let retried = finish("retried", Outcome::All(refusal));
    let Accepted::Executions(started) = rig.accept("both", &inputs("flow", 1), None) else {
        panic!("a flow makes executions");
    };
    let first = started[0];
    let in_flight = rig.submit("add", &inputs("in flight", 1))[0];
    rig.now = 40 * SECOND;
    for call in rig.turn() {
        if call.call.records.queue != in_flight.queue {
            let outcome = delivered(&call);
            rig.end_call(call, outcome);
        }
    }
    // Enough to fill a chunk and leave some in the journal.
    let Accepted::Records(waiting) = rig.accept("add", &inputs("waiting", 900), Some(1)) else {
        panic!("a task makes records");
    };
    rig.batcher().set_paused(&group("job"), true).unwrap();
    let job = rig.begin_job("add", 3);
    rig.add_rows(job, "add", 0, &inputs("job", 3));
    assert!(rig.turn().is_empty());
    rig.crash();

    let contents = Contents {
        profile,
        delivered: done,
        retried,
        dead,
        in_flight,
        waiting,
        execution: first,
        job,
    };
    let dir = rig.dir.path();
    fs::write(dir.join(CONTENTS), json!(contents).to_string()).unwrap();
    fs::create_dir_all(archive().parent().unwrap()).unwrap();
    let mut zip = ZipWriter::new(File::create(archive()).unwrap());
    for path in files(dir).iter().filter(|path| !path.ends_with("reserve")) {
        let name = path.strip_prefix(dir).unwrap().to_str().unwrap();
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(&fs::read(path).unwrap()).unwrap();
    }
    zip.finish().unwrap();
}

#[test]
fn a_store_of_format_1_goes_on_where_it_stopped() {
    let dir = scratch_dir();
    let mut zip = ZipArchive::new(File::open(archive()).unwrap()).unwrap();
    zip.extract(dir.path()).unwrap();
    let contents = fs::read(dir.path().join(CONTENTS)).unwrap();
    let was: Contents = serde_json::from_slice(&contents).unwrap();
    let mut rig = Rig::open(dir, &was.profile, Settings::default(), 41 * SECOND);

    assert_eq!(rig.result(was.delivered)["output"], json!({"contact": 7}));
    let retried = rig.result(was.retried);
    assert_eq!(retried["error"]["message"], "locked");
    assert_eq!(retried["late_result"]["status"], "delivered");
    assert_eq!(rig.result(was.dead)["error"]["code"], "batch_failed");
    assert_eq!(
        rig.dead_letters(),
        [(was.dead, inputs("dead", 1).remove(0))]
    );
    assert_eq!(rig.batcher().feed(None, 100).unwrap().ids.len(), 4);
    assert_eq!(rig.batcher().quota("c")[0].left, 100 - 6);
    let again = rig.accept("add", &inputs("waiting", 900), Some(1));
    assert!(matches!(again, Accepted::Records(ids) if ids == was.waiting));
    let parked = rig.execution(was.execution);
    assert_eq!(parked["tasks"]["add"]["status"], "delivered");
    assert_eq!(parked["tasks"]["urgent"]["status"], "pending");

    let mut sent = rig.run_until(60 * SECOND, delivered);
    rig.batcher().set_paused(&group("job"), false).unwrap();
    sent.extend(rig.run_until(61 * SECOND, delivered));
    let sent: Vec<_> = sent
        .iter()
        .map(|call| (call.at / SECOND, call.list.as_str(), call.records))
        .collect();
    let expected = [
        (41, "in flight", 1),
        (50, "flow", 1),
        (50, "waiting", 900),
        (60, "job", 3),
    ];
    assert_eq!(sent, expected);
    assert_eq!(rig.result(was.in_flight)["attempts"], 2);
    assert_eq!(rig.result(was.waiting[899])["status"], "delivered");
    assert_eq!(rig.execution(was.execution)["status"], "completed");
    assert_eq!(rig.batcher().job_view(was.job).unwrap().delivered, 3);
}
