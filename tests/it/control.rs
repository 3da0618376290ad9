//! Flushing, pausing, resuming and cancelling.

use crate::support::*;

fn in_lists(lists: &[&str]) -> Value {
    let inputs = lists.iter().enumerate();
    inputs
        .map(|(n, list)| json!({"n": n, "list": list}))
        .collect()
}

#[test]
fn a_flush_reaches_only_its_scope() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor));
    let submitted = daemon.submit("add", in_lists(&["a", "b", "a"]));

    daemon
        .run("flush --group b")
        .exits(0)
        .says("1 queue with 1 record");
    daemon.result(&submitted[1]);

    assert_eq!(daemon.queue_waiting_for("interval")["group"], "a");
    assert_eq!(vendor.applied(), [1]);
}

#[test]
fn a_pause_outlives_a_kill_and_holds_against_flush_and_publish_while_intake_goes_on() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 2"));
    daemon.run("pause --connection crm").exits(0);
    daemon.submit("add", numbered(0..3));

    daemon.restart();
    daemon.submit("add?flush=true", numbered([3]));
    daemon.post("/v1/publish");
    assert_eq!(daemon.queue_waiting_for("pause")["pending"], 4);
    daemon.run("status").exits(0).says("connection crm");
    assert!(vendor.calls().is_empty());

    daemon.run("resume --connection crm").exits(0);
    daemon.drained();
    assert_eq!(vendor.batches(), [[0, 1], [2, 3]]);
}

#[test]
fn pausing_one_group_leaves_the_others_going() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor));
    daemon.post("/v1/pause?group=a");

    let submitted = daemon.submit("add?flush=true", in_lists(&["a", "b"]));
    daemon.result(&submitted[1]);

    assert_eq!(daemon.queue_waiting_for("pause")["group"], "a");
    assert_eq!(vendor.applied(), [1]);
}

#[test]
fn resuming_less_than_is_paused_says_what_still_holds() {
    let daemon = Daemon::start(Profile::new(&Vendor::accepting()));
    daemon.run("pause").exits(0);

    daemon
        .run("resume --group a")
        .exits(0)
        .says("Still paused: everything");
}

#[test]
fn a_record_that_expires_during_a_pause_says_so() {
    let vendor = Vendor::accepting();
    let profile = Profile::new(&vendor).batching("flush_interval: 100ms, batch_timeout: 300ms");
    let daemon = Daemon::start(profile);
    daemon.post("/v1/pause");

    let result = &daemon.deliver("add", numbered([1]))[0];

    assert_eq!(outcome(result), "failed batch_timeout");
    assert_holds(&result["error"]["message"], "paused");
}

#[test]
fn cancel_withdraws_what_waits_and_lets_an_open_call_end() {
    let (vendor, gate) = Vendor::gated();
    let mut daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 2"));
    let submitted = daemon.submit("add", in_lists(&["a", "a", "a", "b"]));
    vendor.await_calls(1);

    let done = daemon.run("cancel --group a --json").exits(0).json();
    gate.open();
    daemon.results(&submitted[..3]);
    daemon.restart();

    assert_eq!(done, json!({"cancelled": 1, "with_vendor": 2}));
    let outcomes = outcomes(&daemon.results(&submitted[..3]));
    assert_eq!(outcomes, ["delivered", "delivered", "failed cancelled"]);
    assert_eq!(daemon.status()["pending"], 1);
}

#[test]
fn a_missing_mistyped_or_misplaced_scope_never_means_everything() {
    let daemon = Daemon::start(Profile::new(&Vendor::accepting()));
    daemon.submit("add", numbered([1]));

    daemon.run("cancel").exits(2).says("--all");
    daemon.run("cancel --task ad").exits(2).says("`add`");
    let post = |path| daemon.request("POST", path);
    post("/v1/cancel").send().refused(400, &["all=true"]);
    post("/v1/cancel?grup=b").send().refused(400, &["grup"]);
    post("/v1/pause")
        .json(&json!({"group": "b"}))
        .send()
        .refused(400, &["query"]);

    assert_eq!(daemon.queue_waiting_for("interval")["pending"], 1);
}
