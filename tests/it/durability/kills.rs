//! kill -9.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use super::callers::{Callers, busy_profile};
use super::rounds;
use crate::support::*;

fn kills_under_load(flags: &str) {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::new(busy_profile(&vendor)).flags(flags);
    let mut callers = Callers::new(flags.is_empty());
    (0..rounds()).for_each(|_| callers.kill_round(&mut daemon));
    callers.audit(&daemon.started(), &vendor);
}

#[test]
fn kills_under_load_lose_swap_and_reorder_nothing() {
    kills_under_load("");
}

#[test]
fn kills_lose_nothing_while_results_expire() {
    kills_under_load("--keep-results 1s --keep-dead-letters 1s");
}

#[test]
fn a_kill_while_sled_writes_its_snapshot_does_not_block_the_next_start() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor));
    let results = daemon.deliver("add", numbered(0..3));
    daemon.kill();
    daemon.write("data/store-1/snap.00000000000FFFFF.generating", "");
    daemon.restart();
    let path = format!("/v1/records/{}", results[0]["id"].as_str().unwrap());
    assert_eq!(daemon.get(&path), results[0]);
}

const ROWS: u64 = 2000;
const KILLS_PER_FILE: u64 = 10;

/// Every fifth row fails the first step, and skips the second.
fn branching(call: &Call) -> Reply {
    call.each(|record| {
        let n: u64 = record["n"].as_str().unwrap().parse().unwrap();
        json!({"error": call.path == "/lists/a" && n.is_multiple_of(5)})
    })
}

#[test]
fn kills_during_a_load_through_a_flow_end_every_row_once_on_its_branch() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..rounds().div_ceil(KILLS_PER_FILE) {
        let vendor = Vendor::start(branching);
        let profile = Profile::new(&vendor)
            .batching("max_batch_size: 50")
            .and_task("task_id: second, parameters: {list: second}")
            .and_task("task_id: third, parameters: {list: third}")
            .and_flow(
                "flow_id: all, steps: [
                  {task_id: add, exit_conditions: [{when: \"result.status != 'delivered'\", goto: third}]},
                  {task_id: second}, {task_id: third}]",
            );
        let rows: String = (0..ROWS).map(|n| format!("{n}\n")).collect();
        let mut daemon = Daemon::start(profile).file("rows.csv", format!("n\n{rows}"));
        let load = "load all rows.csv --out out.csv";
        for kill in 0..KILLS_PER_FILE as usize {
            let _load = daemon.spawn(load);
            // The first kills fall while the file is stored, the others all through its calls.
            vendor.await_calls(kill.saturating_sub(2) * 12);
            let longest = if kill < 3 { 200_000 } else { 10_000 };
            thread::sleep(Duration::from_micros(rng.u64(..longest)));
            daemon.restart();
        }
        daemon.run(load).exits(0);

        let out = daemon.read("out.csv");
        let ended: Vec<_> = out.lines().skip(1).collect();
        assert_eq!(ended.len() as u64, ROWS);
        for (n, line) in ended.iter().enumerate() {
            assert!(line.starts_with(&format!("{n},completed,")), "{line}");
            assert_eq!(line.contains("add: "), n % 5 == 0, "{line}");
        }
        let (mut calls, mut keys) = (vendor.calls(), BTreeSet::new());
        calls.retain(|call| keys.insert(call.header("idempotency-key").to_owned()));
        for list in ["a", "second", "third"] {
            let own = calls.iter().filter(|call| call.path.ends_with(list));
            let mut numbers: Vec<_> = own.flat_map(Call::numbers).collect();
            numbers.sort_unstable();
            let expected = (0..ROWS).filter(|n| list != "second" || n % 5 != 0);
            assert_eq!(numbers, expected.collect::<Vec<_>>(), "in {list}");
        }
        assert_eq!(daemon.drained()["accepted"], ROWS * 3 - ROWS / 5);
    }
}
