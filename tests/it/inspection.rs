//! Looking at a daemon, running or stopped.

use crate::support::*;

#[test]
fn inspection_gives_the_same_answers_whether_the_daemon_runs_or_not() {
    let vendor = Vendor::start(|call| call.refuse(&[1]));
    let mut daemon = Daemon::start(Profile::new(&vendor)).file("in.csv", "n\n7\n");
    let job = daemon.run("load add in.csv --json").exits(0).json();
    let failed = &daemon.deliver("add", numbered(0..2))[1];
    let waiting = &daemon.submit(
        "add",
        json!([{"n": 2, "list": "spring"}, {"n": 3, "list": "spring"}]),
    )[1];
    let show = |id: &Value| format!("show {}", text(id));
    let inspect = |daemon: &Daemon| {
        daemon
            .run("pending")
            .exits(0)
            .says("spring")
            .says("2 records in 1 queue");
        daemon
            .run(&show(&waiting["id"]))
            .exits(0)
            .says("behind 1 record");
        daemon
            .run(&show(&failed["id"]))
            .exits(0)
            .says("1 is no good");
        daemon
            .run(&show(&failed["batch_id"]))
            .exits(0)
            .says("1 delivered, 1 failed");
        daemon.run(&show(&job["id"])).exits(0).says("in.csv");
        daemon
            .run("status")
            .exits(0)
            .says("5 accepted, 2 delivered, 1 failed");
        assert_eq!(
            daemon.run(&(show(&failed["id"]) + " --json")).json(),
            *failed
        );
        ["batches", "jobs", "failed"].map(|command| daemon.run(command).exits(0).stdout)
    };

    let running = inspect(&daemon);
    daemon.kill();

    assert_eq!(inspect(&daemon), running);
    daemon.run("pending").says("The daemon is not running");
    assert_eq!(vendor.calls().len(), 2);
}

#[test]
fn an_empty_listing_says_so_in_words() {
    let daemon = Daemon::start(Profile::new(&Vendor::accepting()));

    for things in ["batches", "jobs", "executions"] {
        daemon.run(things).exits(0).says(&format!("No {things}"));
    }
    daemon.run("failed").exits(0).says("No dead letters");
    daemon.run("pending").exits(0).says("Nothing is pending");
}

#[test]
fn queues_are_paged_and_each_says_what_it_holds_and_waits_for() {
    let daemon = Daemon::start(Profile::new(&Vendor::accepting()));
    daemon.submit(
        "add",
        (0..5)
            .map(|n| json!({"n": n, "list": format!("l{n}")}))
            .collect(),
    );

    let first = daemon.get("/v1/queues?limit=3");
    let second = daemon.get(&format!(
        "/v1/queues?limit=3&after={}",
        text(&first["next"])
    ));

    let queues = [list(&first["queues"]), list(&second["queues"])].concat();
    assert_eq!(
        Vec::from_iter(queues.iter().map(|it| &it["group"])),
        ["l0", "l1", "l2", "l3", "l4"]
    );
    assert!(second["next"].is_null());
    let names = ["action_id", "connection_id", "waiting_for"];
    assert_eq!(
        names.map(|name| &queues[0][name]),
        ["crm__add", "crm", "interval"]
    );
}

#[test]
fn text_from_records_and_vendors_cannot_steer_the_terminal() {
    let vendor = Vendor::start(|call| call.each(|_| json!({"error": "\u{1b}[2Jgone"})));
    let daemon = Daemon::start(Profile::new(&vendor));
    let input = json!({"n": 1, "list": "\u{1b}[31mred"});
    let failed = daemon.deliver("add", input.clone());
    daemon.submit("add", input);

    for command in [
        "pending",
        "batches",
        "failed",
        &format!("show {}", text(&failed[0]["id"])),
    ] {
        let printed = daemon.run(command).exits(0).says("red").stdout;
        assert!(!printed.contains('\u{1b}'), "{command}");
    }
}

#[test]
fn json_logs_tell_of_each_batch_and_hold_nothing_from_records() {
    let vendor = Vendor::start(|call| match call.index {
        0 => Reply::text(400, call.body.clone()),
        _ => call.each(|record| json!({"error": record["n"]})),
    });
    let daemon = Daemon::new(Profile::new(&vendor));
    let mut daemon = daemon
        .flags("--log-format json --log-level debug")
        .started();
    let input = json!({"n": "private-value", "list": "private-list"});
    daemon.deliver("add", json!([input, input]));
    daemon.post("/v1/pause?group=private-list");
    daemon.stop();

    let log = daemon.log();
    let lines = Vec::from_iter(
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(
        lines
            .iter()
            .any(|line| line["trigger"] == "manual" && line["records"] == 2)
    );
    assert!(!log.contains("private") && !log.contains(TOKEN), "{log}");
}
