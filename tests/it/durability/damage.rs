//! Files that are not what was written.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

use super::backup::restored;
use super::rounds;
use crate::support::*;

const DB: &str = "data/store-1/db";
const ROWS: u64 = 600;

/// The end of what sled has written; it fills the rest of the file with zeros.
fn used(db: &[u8]) -> usize {
    db.iter().rposition(|byte| *byte != 0).unwrap() + 1
}

/// What is delivered when the write of a second, unacknowledged request stops where `tear` says.
fn after_a_torn_write(tear: fn(Range<usize>) -> usize) -> Vec<u64> {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor));
    let kept = daemon.submit("add", numbered(0..5));
    let acknowledged = fs::read(daemon.path("data/acknowledged")).unwrap();
    let whole = used(&fs::read(daemon.path(DB)).unwrap());
    daemon.submit("add", numbered(5..500));
    daemon.kill();
    let db = fs::read(daemon.path(DB)).unwrap();
    daemon.write(DB, &db[..tear(whole..used(&db))]);
    daemon.write("data/acknowledged", acknowledged);

    daemon.restart();
    daemon.post("/v1/flush");
    daemon.results(&kept);
    daemon.drained();
    vendor.applied()
}

#[test]
fn a_torn_final_write_is_dropped_or_finished_without_help() {
    let (dropped, finished) = (Vec::from_iter(0..5), Vec::from_iter(0..500));
    assert_eq!(after_a_torn_write(|write| write.start + 200), dropped);
    let middle = after_a_torn_write(|write| write.start.midpoint(write.end));
    let late = after_a_torn_write(|write| write.end - 10);
    for applied in [middle, late] {
        assert!(applied == dropped || applied == finished, "{applied:?}");
    }
}

#[test]
fn acknowledged_commits_that_vanish_are_reported_and_the_rest_is_saved() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor));
    let kept = daemon.submit("add", numbered(0..5));
    let earlier = fs::read(daemon.path(DB)).unwrap();
    daemon.submit("add", numbered(5..10));
    daemon.kill();
    daemon.write(DB, earlier);

    for command in [daemon.serve(), daemon.serve(), "verify".into()] {
        daemon.run(&command).exits(2).says("commits are gone");
    }
    let (saved, ran) = restored(Profile::new(&vendor), &daemon.path("data"), "");
    ran.says("commits are gone");
    let saved = saved.started();
    saved.post("/v1/resume");
    saved.post("/v1/flush");
    saved.results(&kept);
    assert_eq!(vendor.applied(), [0, 1, 2, 3, 4]);
}

#[test]
fn verify_does_not_turn_a_wiped_store_into_a_sound_empty_one() {
    let mut daemon = Daemon::start(Profile::new(&Vendor::accepting()));
    daemon.submit("add", numbered(0..5));
    daemon.kill();
    daemon.write(DB, "");

    for command in ["verify".into(), "verify".into(), daemon.serve()] {
        daemon.run(&command).exits(2).says("commits are gone");
    }
}

fn flow_profile(vendor: &Vendor) -> Profile {
    Profile::new(vendor)
        .batching("flush_interval: 10ms")
        .and_flow("flow_id: one, steps: [{task_id: add}]")
}

/// A stopped daemon with results, and with records and a flow's job that wait for a resume.
fn filled() -> Daemon {
    let vendor = Vendor::accepting();
    let rows: String = (ROWS..ROWS * 2).map(|n| format!("{n}\n")).collect();
    let mut daemon = Daemon::start(flow_profile(&vendor)).file("rows.csv", format!("n\n{rows}"));
    daemon.deliver("add", numbered(0..100));
    daemon.post("/v1/pause");
    daemon.submit("add", numbered(0..ROWS));
    let load = daemon.spawn("load one rows.csv");
    until("the file is stored", || {
        daemon.status()["pending"] == ROWS * 2
    });
    drop(load);
    daemon.post("/v1/compact");
    // A start makes sled write a snapshot, so damage falls both before and after one.
    daemon.restart();
    daemon.submit("add", numbered(ROWS * 2..ROWS * 2 + 100));
    daemon.kill();
    daemon
}

fn store(daemon: &Daemon) -> String {
    format!("data/{}", daemon.read("data/current").trim())
}

/// A copy of a stopped daemon, with these bytes as sled's file.
fn copy_with(original: &Daemon, profile: Profile, db: &[u8]) -> Daemon {
    let (daemon, store) = (Daemon::new(profile), store(original));
    fs::create_dir_all(daemon.path(&store)).unwrap();
    for dir in ["data", &store] {
        for entry in fs::read_dir(original.path(dir)).unwrap() {
            let name = format!("{dir}/{}", entry.unwrap().file_name().display());
            if original.path(&name).is_file() && !name.ends_with("reserve") {
                fs::copy(original.path(&name), daemon.path(&name)).unwrap();
            }
        }
    }
    daemon.file(&format!("{store}/db"), db)
}

/// Runs until the work is done or the daemon ends, and returns whether it was done.
fn finishes(daemon: &Daemon) -> bool {
    let mut process = daemon.spawn(&daemon.serve());
    let done = until_some("the daemon finishes or ends", || {
        if process.has_ended() {
            return Some(false);
        }
        process.stderr().contains("listening").then_some(())?;
        daemon.run("resume");
        let status = daemon.run("status --json");
        let status: Value = serde_json::from_str(&status.stdout).ok()?;
        let open = ["pending", "running_executions"].map(|what| status[what].as_u64());
        (open == [Some(0); 2]).then_some(true)
    });
    if !done {
        process.finish().exits(2).says("batchd verify");
    }
    done
}

#[test]
fn a_flipped_bit_is_harmless_or_reported_and_what_a_restore_saves_can_be_served() {
    let original = filled();
    let sound = fs::read(original.path(&format!("{}/db", store(&original)))).unwrap();
    let written: Vec<_> = (0..sound.len()).filter(|at| sound[*at] != 0).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let anywhere = (1..rounds()).map(|_| written[rng.usize(..written.len())]);
    let segment_header = 5;
    for at in [segment_header].into_iter().chain(anywhere) {
        let mut db = sound.clone();
        db[at] ^= 1 << (at % 8);
        let damaged = |vendor| copy_with(&original, flow_profile(vendor), &db);
        let missing = |vendor: &Vendor| {
            let applied: BTreeSet<_> = vendor.applied().into_iter().collect();
            ROWS * 2 + 100 - applied.len() as u64
        };
        let (first, second) = (Vendor::accepting(), Vendor::accepting());
        let served = finishes(&damaged(&first));
        assert!(!served || missing(&first) == 0, "silent loss at {at}");

        let daemon = damaged(&second);
        let verified = daemon.run("verify");
        if verified.code == Some(0) {
            assert!(served, "the damage at {at} is overlooked");
            continue;
        }
        verified.exits(2).says("Damage: ").says("batchd restore");
        let (saved, ran) = restored(flow_profile(&second), &daemon.path("data"), "--json");
        eprintln!("byte {at}: {}{}", ran.stdout, ran.stderr);
        if ran.code == Some(2) {
            ran.says("only a backup can help");
            continue;
        }
        assert!(finishes(&saved), "what is saved at {at} is damaged");
        let report = ran.json();
        let vanished = report["damage"].to_string().contains("commits are gone");
        assert!(vanished || report["lost"] == missing(&second), "{report}");
        for job in saved.run("jobs --json").json()["jobs"].as_array().unwrap() {
            assert_eq!(job["status"], "finished", "after damage at {at}");
        }
    }
}

#[test]
fn damage_to_an_older_segment_is_reported_even_where_it_looks_like_a_power_cut() {
    const SEGMENT: usize = 8 << 20;
    const RECORDS: u64 = 200;
    let mut original = Daemon::start(Profile::new(&Vendor::accepting()));
    original.post("/v1/pause");
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: String = (0..100_000).map(|_| rng.alphanumeric()).collect();
    for _ in 0..RECORDS {
        original.submit("add", json!({"n": noise}));
    }
    original.kill();
    let sound = fs::read(original.path(DB)).unwrap();
    assert!(used(&sound) > SEGMENT * 4);

    let (header, early, long) = (0..20, 1000..1001, 1 << 20..3 << 20);
    for wiped in [header, early.clone(), long] {
        let mut db = sound.clone();
        // In several, since sled may have moved all that was live out of any one.
        for segment in db.chunks_exact_mut(SEGMENT).skip(1).take(4) {
            (segment[wiped.clone()].iter_mut()).for_each(|byte| *byte = !*byte);
        }
        let vendor = Vendor::accepting();
        let daemon = copy_with(&original, Profile::new(&vendor), &db);

        for command in [daemon.serve(), daemon.serve()] {
            daemon.run(&command).exits(2).says("batchd verify");
        }
        daemon.run("verify").exits(2).says("Damage: ");
        let (saved, ran) = restored(Profile::new(&vendor), &daemon.path("data"), "--json");
        if wiped != early && ran.code == Some(2) {
            ran.says("only a backup can help");
            continue;
        }
        let (report, saved) = (ran.json(), saved.started());
        let [pending, lost] = ["pending", "lost"].map(|count| report[count].as_u64().unwrap());
        assert!(
            pending > if wiped == early { RECORDS - 10 } else { 0 },
            "{wiped:?}: {report}"
        );
        assert_eq!(pending + lost, RECORDS, "{wiped:?}: {report}");
        assert_eq!(saved.status()["pending"], pending);
    }
}
