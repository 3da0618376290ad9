//! Backups, and directories restored from them.

use std::collections::BTreeSet;

use super::callers::{Callers, busy_profile};
use crate::support::*;

/// A daemon on a directory restored from `from`, and what the restore printed.
pub fn restored(profile: Profile, from: &std::path::Path, flags: &str) -> (Daemon, Ran) {
    let daemon = Daemon::new(profile);
    let ran = daemon.run(&format!("restore {} {flags}", from.display()));
    (daemon, ran)
}

#[test]
fn a_backup_under_load_holds_one_moment_whole() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(busy_profile(&vendor));
    let mut callers = Callers::new(true);
    // Enough that the copy takes several slices, with commits between them.
    daemon.post("/v1/pause?group=bulk");
    let mut rng = fastrand::Rng::with_seed(1);
    let bulk = |_| {
        let noise: String = (0..100_000).map(|_| rng.alphanumeric()).collect();
        json!({"list": "bulk", "n": noise})
    };
    daemon.submit("add", (0..80).map(bulk).collect());
    let before = callers.during(&daemon, || {
        let before = daemon.status()["totals"]["accepted"].as_u64();
        daemon.run("backup copy").exits(0);
        before
    });
    daemon.run("verify --data-dir copy").exits(0);
    daemon.post("/v1/resume");
    daemon.drained();

    let second = Vendor::accepting();
    let (copy, ran) = restored(busy_profile(&second), &daemon.path("copy"), "");
    ran.exits(0);
    let copy = copy.started();
    copy.post("/v1/resume");
    let totals = copy.drained();
    assert_eq!(totals["accepted"], totals["delivered"]);
    assert!(totals["accepted"].as_u64() >= before);
    let results = copy.get("/v1/results?limit=10000");
    let results = results["results"].as_array().unwrap();
    assert_eq!(
        results.len() as u64,
        totals["accepted"].as_u64().unwrap().min(10_000)
    );
    for result in results.iter().step_by(20) {
        let original = daemon.get(&format!("/v1/records/{}", result["id"].as_str().unwrap()));
        assert!(original["output"] == result["output"], "{}", result["id"]);
    }
}

#[test]
fn a_restore_pauses_says_what_may_be_sent_again_and_repeats_no_id() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor));
    let waiting = daemon.submit("add", numbered(0..3));
    daemon.run("backup copy").exits(0);
    let later = json!([{"n": 3}, {"n": 4, "list": "b"}]);
    let mut results = daemon.deliver("add", later.clone());
    daemon.stop();
    let serve = format!("{} --data-dir copy", daemon.serve());
    daemon.run(&serve).exits(2).says("batchd restore");

    let (copy, ran) = restored(Profile::new(&vendor), &daemon.path("copy"), "");
    ran.exits(0).says("3 pending records").says("sent again");
    let copy = copy.started();
    copy.queue_waiting_for("pause");
    copy.run("cancel --all").exits(0);
    // The original did deliver them, so `failed` would be untrue.
    assert_eq!(copy.result(&waiting[0])["status"], "unknown");

    copy.post("/v1/resume");
    results.extend(copy.deliver("add", later));
    for field in ["id", "batch_id"] {
        let ids: BTreeSet<_> = results.iter().map(|it| it[field].as_str()).collect();
        assert_eq!(ids.len(), results.len(), "{field} repeats");
    }
}
