//! What kill -9 must not change.

use std::time::{Duration, SystemTime};

use crate::support::*;

#[test]
fn a_filling_batch_goes_after_a_kill_and_its_results_outlive_another() {
    let vendor = Vendor::accepting();
    let profile = Profile::new(&vendor).batching("max_batch_size: 500, flush_interval: 1s");
    let mut daemon = Daemon::start(profile);
    let submitted = daemon.submit("add", numbered(0..7));

    daemon.restart();
    let results = daemon.results(&submitted);
    daemon.restart();

    assert_eq!(outcomes(&results), ["delivered"; 7]);
    assert_eq!(daemon.results(&submitted), results);
    assert_eq!(vendor.batches().pop().unwrap(), Vec::from_iter(0..7));
}

#[test]
fn a_restart_neither_resets_nor_skips_the_interval() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor));
    daemon.submit("add", numbered([1]));
    let before = daemon.queue_waiting_for("interval");

    daemon.kill();
    until_past(time(&before["oldest_received_at"]) + Duration::from_millis(600));
    daemon.restart();

    let [was, is] = [before, daemon.queue_waiting_for("interval")].map(|it| time(&it["next_at"]));
    let moved = was.max(is).duration_since(was.min(is)).unwrap();
    assert!(moved < Duration::from_millis(300), "{moved:?}");
    assert!(vendor.calls().is_empty());
}

#[test]
fn a_daemon_that_was_down_past_the_timeout_says_so_and_sends_nothing() {
    let vendor = Vendor::accepting();
    let config = "flush_strategy: threshold_only, batch_timeout: 2s";
    let mut daemon = Daemon::start(Profile::new(&vendor).batching(config));
    let submitted = daemon.submit("add", numbered(0..3));
    daemon.kill();

    until_past(SystemTime::now() + Duration::from_secs(2));
    daemon.restart();

    assert_eq!(
        outcomes(&daemon.results(&submitted)),
        ["failed batch_timeout"; 3]
    );
    assert!(vendor.calls().is_empty());
}

#[test]
fn a_call_cut_off_by_a_kill_is_resent_with_the_same_body_and_key() {
    let vendor = Vendor::scripted([Reply::never()]);
    let mut daemon = Daemon::start(Profile::new(&vendor));
    let submitted = daemon.submit("add?flush=true", numbered(0..3));
    vendor.await_calls(1);
    daemon.submit("add", numbered([3]));

    daemon.restart();

    assert_eq!(outcomes(&daemon.results(&submitted)), ["delivered"; 3]);
    let calls = vendor.calls();
    assert_eq!(calls[0].body, calls[1].body);
    assert!(!calls[0].header("idempotency-key").is_empty());
    assert_eq!(
        calls[0].header("idempotency-key"),
        calls[1].header("idempotency-key")
    );
}

#[test]
fn a_call_cut_off_by_a_kill_is_unknown_when_it_is_unsafe_to_repeat() {
    let vendor = Vendor::scripted([Reply::never()]);
    let mut daemon = Daemon::start(Profile::new(&vendor).action("safe_to_repeat: false"));
    let submitted = daemon.submit("add?flush=true", numbered(0..2));
    vendor.await_calls(1);

    daemon.restart();

    assert_eq!(
        outcomes(&daemon.results(&submitted)),
        ["unknown outcome_unknown"; 2]
    );
    daemon.deliver("add", numbered([2]));
    assert_eq!(vendor.applied(), [0, 1, 2]);
}

#[test]
fn one_key_submitted_five_times_across_restarts_is_one_record() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor));
    let submit = |daemon: &Daemon, task| {
        let request = daemon.submission(task, &json!({"n": 1}));
        request.header("idempotency-key", "once").send().ok()
    };

    let mut replies = vec![submit(&daemon, "add"), submit(&daemon, "add")];
    daemon.restart();
    replies.push(submit(&daemon, "add"));
    daemon.post("/v1/flush");
    replies.push(submit(&daemon, "add?wait=30s"));
    daemon.restart();
    replies.push(submit(&daemon, "add"));

    assert!(replies.iter().all(|reply| reply["id"] == replies[0]["id"]));
    assert_eq!(replies[4]["status"], "delivered");
    assert_eq!(vendor.applied(), [1]);
}

#[test]
fn depth_and_age_count_the_records_held_through_retries_and_a_restart() {
    let vendor = Vendor::start(|_| Reply::status(503));
    let mut daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 20"));
    let gauge = |daemon: &Daemon, name: &str| -> f64 {
        let metrics = daemon.request("GET", "/metrics").send().text;
        let line = metrics.lines().find(|line| line.starts_with(name)).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    };
    daemon.submit("add", numbered(0..50));

    vendor.await_calls(2);
    let age = gauge(&daemon, "batchd_oldest_record_age_seconds");
    assert_eq!(gauge(&daemon, "batchd_pending_records"), 50.0);
    daemon.restart();
    vendor.await_calls(vendor.calls().len() + 1);

    assert_eq!(gauge(&daemon, "batchd_pending_records"), 50.0);
    assert!(gauge(&daemon, "batchd_oldest_record_age_seconds") > age);
}
