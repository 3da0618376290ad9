//! When a queue is flushed. Times are checked only from below: a loaded machine may be late.

use std::time::Duration;

use crate::support::*;

fn batching(config: &str) -> (Vendor, Daemon) {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor).batching(config));
    (vendor, daemon)
}

/// Submits three records, and checks what sent them and that they waited at least this long.
#[track_caller]
fn assert_three_leave(config: &str, trigger: &str, after_millis: u64) {
    let (vendor, daemon) = batching(config);

    let results = daemon.submit("add?wait=30s", numbered(0..3));

    assert_eq!(outcomes(&results), ["delivered"; 3]);
    assert_eq!(daemon.triggers(), [trigger]);
    let waited = vendor.calls()[0].since(time(&results[0]["received_at"]));
    assert!(
        waited >= Duration::from_millis(after_millis - 5),
        "{waited:?}"
    );
}

#[test]
fn a_full_batch_leaves_and_the_remainder_waits_for_a_manual_flush() {
    let (vendor, daemon) = batching("max_batch_size: 5");

    let submitted = daemon.submit("add", numbered(0..7));
    daemon.result(&submitted[4]);
    assert_eq!(daemon.queue_waiting_for("interval")["pending"], 2);
    daemon.run("flush").exits(0).says("2 records");
    daemon.drained();

    assert_eq!(vendor.sizes(), [5, 2]);
    assert_eq!(daemon.triggers(), ["size", "manual"]);
}

#[test]
fn the_interval_sends_what_is_waiting() {
    assert_three_leave("flush_interval: 300ms", "interval", 300);
}

#[test]
fn a_batch_below_the_minimum_is_deferred_and_then_forced() {
    let config = "flush_interval: 150ms, min_batch_size: 10, max_deferrals: 2";
    assert_three_leave(config, "forced", 450);
}

#[test]
fn the_age_of_the_oldest_record_overrides_the_minimum() {
    assert_three_leave("max_record_age: 300ms, min_batch_size: 10", "age", 300);
}

#[test]
fn interval_only_holds_full_batches_and_then_sends_all_within_the_cap() {
    let config = "flush_strategy: interval_only, flush_interval: 400ms, max_batch_size: 4";
    let (vendor, daemon) = batching(config);

    let results = daemon.submit("add?wait=30s", numbered(0..10));

    assert_eq!(vendor.sizes(), [4, 4, 2]);
    assert_eq!(daemon.triggers(), ["interval"; 3]);
    let waited = vendor.calls()[0].since(time(&results[0]["received_at"]));
    assert!(waited >= Duration::from_millis(395), "{waited:?}");
}

#[test]
fn threshold_only_ignores_the_interval_and_is_forced_before_the_timeout() {
    let config = "flush_strategy: threshold_only, flush_interval: 10ms, batch_timeout: 100s";
    let (vendor, daemon) = batching(config);

    daemon.submit("add", numbered(0..3));

    let queue = daemon.queue_waiting_for("records");
    let hold = time(&queue["next_at"]).duration_since(time(&queue["oldest_received_at"]));
    assert_eq!(hold.unwrap(), Duration::from_secs(80));
    assert!(vendor.calls().is_empty());
}

#[test]
fn no_body_exceeds_the_byte_cap_however_its_values_are_escaped() {
    let (vendor, daemon) = batching("max_batch_bytes: 10KB");
    let inputs: Vec<_> = (0..100)
        .map(|n| json!({"n": format!("{n}{}", "&\"😀\n".repeat(40))}))
        .collect();

    let submitted = daemon.submit("add", json!(inputs));
    daemon.result(&submitted[0]);
    assert_eq!(daemon.triggers()[0], "bytes");
    daemon.post("/v1/flush");
    daemon.drained();

    let calls = vendor.calls();
    assert!(calls.iter().all(|call| call.body.len() <= 10_000));
    assert!(calls[0].body.len() > 9_500);
    assert_eq!(Vec::from_iter(calls.iter().flat_map(Call::records)), inputs);
}

#[test]
fn the_last_records_leave_in_silence_under_every_strategy_with_or_without_a_restart() {
    let check = |strategy: &str, restarts: bool| {
        // The age bounds the hold of `threshold_only`, which has no interval.
        let limits = "max_batch_size: 500, flush_interval: 500ms, max_record_age: 800ms";
        let (vendor, mut daemon) = batching(&format!("flush_strategy: {strategy}, {limits}"));
        daemon.submit("add", numbered(0..1003));
        if restarts {
            daemon.restart();
        }
        assert_eq!(daemon.drained()["delivered"], 1003, "{strategy}");
        assert_eq!(vendor.batches().pop().unwrap(), [1000, 1001, 1002]);
    };
    std::thread::scope(|scope| {
        for strategy in ["threshold_or_interval", "threshold_only", "interval_only"] {
            scope.spawn(move || check(strategy, false));
            scope.spawn(move || check(strategy, true));
        }
    });
}

#[test]
fn blocked_callers_too_few_to_fill_a_batch_still_progress_and_the_low_fill_shows() {
    let (vendor, daemon) = batching("flush_interval: 200ms");

    let call = |n| daemon.submission("add?wait=30s", &json!({"n": n})).begin();
    for caller in Vec::from_iter((0..48).map(call)) {
        assert_eq!(caller.finish().unwrap().expect(200)["status"], "delivered");
    }

    let batch = &daemon.get("/v1/batches")["batches"][0];
    assert_eq!(batch["records"], vendor.sizes().pop().unwrap());
    assert_eq!(batch["max_batch_size"], 1000);
}
