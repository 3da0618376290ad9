//! Submitting over HTTP, and the ways to get results back.

use crate::support::*;

fn start() -> (Vendor, Daemon) {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor));
    (vendor, daemon)
}

fn lines(daemon: &Daemon, body: &'static str) -> Response {
    let request = daemon.request("POST", "/v1/tasks/add/records?flush=true&wait=30s");
    request.body("application/x-ndjson", body).send()
}

#[test]
fn the_reply_has_the_form_of_the_request() {
    let (_vendor, daemon) = start();

    let one = daemon.try_submit("add", json!({"n": 1})).expect(202);
    let many = daemon.try_submit("add", numbered(2..4)).expect(202);
    let lines = lines(&daemon, "{\"n\":4}\r\n\n{\"n\":5}");

    assert_eq!(one["status"], "pending");
    assert_eq!(outcomes(list(&many)), ["pending"; 2]);
    assert_eq!(lines.header("content-type"), "application/x-ndjson");
    let parse = |line| serde_json::from_str::<Value>(line).unwrap()["output"]["echo"]["n"].take();
    assert_eq!(Vec::from_iter(lines.text.lines().map(parse)), [4, 5]);
}

#[test]
fn a_result_names_its_task_batch_attempts_and_times() {
    let (_vendor, daemon) = start();

    let result = &daemon.deliver("add", numbered([1]))[0];

    assert_eq!(
        (text(&result["task_id"]), &result["attempts"]),
        ("add", &json!(1))
    );
    assert!(time(&result["received_at"]) <= time(&result["finished_at"]));
    let batch = daemon.get(&format!("/v1/batches/{}", text(&result["batch_id"])));
    assert_eq!(batch["delivered"], 1);
}

#[test]
fn a_wait_that_runs_out_says_where_to_come_back() {
    let (_vendor, daemon) = start();

    let reply = daemon.try_submit("add?wait=50ms", json!({"n": 1}));
    assert_eq!(reply.expect(202)["status"], "pending");
    assert!(!reply.header("retry-after").is_empty());
    daemon.post("/v1/flush");

    let result = daemon.get(&format!("{}?wait=30s", reply.header("location")));
    assert_eq!(result["status"], "delivered");
}

#[test]
fn hanging_up_cancels_nothing() {
    let (vendor, daemon) = start();
    let caller = daemon.submission("add?wait=30s", &json!({"n": 1})).begin();
    until("the caller waits", || {
        daemon.status()["waiting_callers"] == 1
    });

    caller.hang_up();
    until("it is gone", || daemon.status()["waiting_callers"] == 0);
    daemon.post("/v1/flush");

    assert_eq!(vendor.await_calls(1)[0].numbers(), [1]);
}

#[test]
fn a_request_with_one_bad_input_names_it_and_stores_nothing() {
    let (_vendor, daemon) = start();

    lines(&daemon, "{\"n\":1}\n\n{\"m\":2}\n").refused(422, &["line 3", "input.n"]);
    lines(&daemon, "{\"n\":1}\n{\"n\":\n").refused(400, &["line 2"]);
    let empty_group = json!([{"n": 1}, {"n": 2, "list": ""}]);
    daemon
        .try_submit("add", empty_group)
        .refused(422, &["record 2", "`list`"]);

    assert_eq!(daemon.status()["totals"]["accepted"], 0);
}

#[test]
fn mistakes_in_the_address_are_refused_with_the_way_out() {
    let (_vendor, daemon) = start();
    let submit = |task| daemon.try_submit(task, json!({"n": 1}));

    submit("adds").refused(404, &["did you mean `add`"]);
    submit("add?wait=30").refused(400, &["30s"]);
    submit("add?wiat=30s").refused(400, &["wiat"]);
    let get = |path| daemon.request("GET", path).send();
    get("/v1/records/r_1").refused(404, &["r_1"]);
    get("/v2/records").refused(404, &["/openapi.json"]);
    get("/v1/flush").refused(405, &["method"]);
}

#[test]
fn an_id_means_nothing_to_another_data_directory() {
    let ((_vendor, first), (_other, second)) = (start(), start());
    let id = first.submit("add", numbered([1]))[0]["id"].clone();
    second.submit("add", numbered([1]));

    let reply = second
        .request("GET", &format!("/v1/records/{}", text(&id)))
        .send();

    reply.refused(404, &["another data directory"]);
}

#[test]
fn a_key_gives_the_same_records_again_and_refuses_another_request() {
    let (_vendor, daemon) = start();
    let keyed = |task, input| {
        daemon
            .submission(task, &input)
            .header("idempotency-key", "k")
    };

    let racing = Vec::from_iter((0..8).map(|_| keyed("add", numbered(0..3)).begin()));
    let replies = Vec::from_iter(racing.into_iter().map(|it| it.finish().unwrap().ok()));

    assert!(replies.iter().all(|reply| *reply == replies[0]));
    keyed("add", numbered(0..4))
        .send()
        .refused(409, &["Idempotency-Key"]);
    keyed("add?var.x=1", numbered(0..3))
        .send()
        .refused(409, &[]);
    assert_eq!(daemon.status()["pending"], 3);
}

#[test]
fn the_feed_gives_every_result_once_in_order_and_resumes_after_a_restart() {
    let vendor = Vendor::accepting();
    let mut daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 100"));
    daemon.submit("add?wait=30s", numbered(0..1000));

    let (mut seen, mut after) = (Vec::new(), String::new());
    for page in 0..4 {
        let feed = daemon.get(&format!("/v1/results?limit=270&after={after}"));
        seen.extend(
            list(&feed["results"])
                .iter()
                .map(|it| it["output"]["echo"]["n"].clone()),
        );
        after = text(&feed["next"]).to_owned();
        if page == 1 {
            daemon.restart();
        }
    }

    assert_eq!(seen, Vec::from_iter(0..1000));
    assert_eq!(
        daemon.get(&format!("/v1/results?after={after}"))["results"],
        json!([])
    );
}

#[test]
fn the_feed_holds_its_reply_until_there_is_a_new_result() {
    let (_vendor, daemon) = start();
    daemon.deliver("add", numbered([1]));
    let reader = daemon
        .request("GET", "/v1/results?after=latest&wait=30s")
        .begin();
    until("the reader waits", || {
        daemon.status()["waiting_callers"] == 1
    });

    let results = daemon.deliver("add", numbered([2]));

    assert_eq!(list(&reader.finish().unwrap().ok()["results"]), results);
}

#[test]
fn results_and_keys_go_when_their_retention_ends_and_dead_letters_stay() {
    let vendor = Vendor::start(|call| call.refuse(&[2]));
    let daemon = Daemon::new(Profile::new(&vendor))
        .flags("--keep-results 1s")
        .started();
    let request = daemon.submission("add?flush=true&wait=30s", &numbered(1..3));
    let results = request.header("idempotency-key", "k").send().expect(200);

    let path = format!("/v1/records/{}", text(&results[0]["id"]));
    until("the result is gone", || {
        daemon.request("GET", &path).send().status == 404
    });
    until("the key is gone", || {
        daemon.status()["idempotency_keys"] == 0
    });

    assert_eq!(daemon.status()["dead_letters"], 1);
}
