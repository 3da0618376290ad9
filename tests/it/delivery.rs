//! Records in, bulk calls out, each caller's own result back.

use crate::support::*;

#[test]
fn ten_thousand_records_make_twenty_calls_in_order_and_each_gets_its_own_result() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 500"));

    let results = daemon.submit("add?wait=30s", numbered(0..10_000));

    assert_eq!(vendor.sizes(), [500; 20]);
    assert_eq!(vendor.applied(), Vec::from_iter(0..10_000));
    assert_eq!(results.len(), 10_000);
    for (n, result) in results.iter().enumerate() {
        assert_eq!(result["status"], "delivered");
        assert_eq!(result["output"]["echo"]["n"], n);
    }
}

#[test]
fn independent_callers_share_a_call_and_each_hears_only_of_its_own_record() {
    let vendor = Vendor::start(|call| call.refuse(&[7]));
    let daemon = Daemon::start(Profile::new(&vendor).batching("max_batch_size: 40"));

    let call = |n| daemon.submission("add?wait=30s", &json!({"n": n})).begin();
    let callers: Vec<_> = (0..40).map(call).collect();

    for (n, caller) in callers.into_iter().enumerate() {
        let result = caller.finish().unwrap().expect(200);
        if n == 7 {
            assert_eq!(outcome(&result), "failed record_failed");
            assert_holds(&result["error"], "7 is no good");
        } else {
            assert_eq!(result["output"], json!({"echo": {"n": n}}));
        }
    }
    assert_eq!(vendor.sizes(), [40]);
}

#[test]
fn tasks_that_agree_on_their_batching_share_a_queue() {
    let vendor = Vendor::accepting();
    let profile = Profile::new(&vendor).batching("max_batch_size: 2");
    let daemon = Daemon::start(profile.and_task("task_id: twin"));

    daemon.submit("add", numbered([1]));
    let result = &daemon.submit("twin?wait=30s", numbered([2]))[0];

    assert_eq!(result["task_id"], "twin");
    assert_eq!(vendor.batches(), [[1, 2]]);
}

#[test]
fn a_call_never_mixes_connections_lists_or_call_parameters() {
    let vendor = Vendor::accepting();
    let profile = Profile::new(&vendor)
        .connection("auth: {type: bearer, token: {env: EAST}}")
        .and_connection("connection_id: west, auth: {token: {env: WEST}}")
        .action("request: {query: {mode: '{{mode}}'}}")
        .task("parameters: {mode: '{{input.mode}}'}")
        .and_task("task_id: add_west, connection_id: west");
    let daemon = Daemon::new(profile)
        .env("EAST", "token-0")
        .env("WEST", "token-1")
        .started();

    for n in 0..24 {
        let input = json!({"n": n, "list": format!("l{}", n / 2 % 2), "mode": n / 4 % 2});
        daemon.submit(["add", "add_west"][n % 2], input);
    }
    daemon.post("/v1/flush");
    daemon.drained();

    assert_eq!(vendor.sizes(), [3; 8]);
    for call in vendor.calls() {
        for n in call.numbers() {
            assert_eq!(
                call.header("authorization"),
                format!("Bearer token-{}", n % 2)
            );
            assert_eq!(
                call.path,
                format!("/lists/l{}?mode={}", n / 2 % 2, n / 4 % 2)
            );
        }
    }
}

#[test]
fn values_reach_the_vendor_untouched_and_are_never_evaluated() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor));
    let n = r#"[1.10,12345678901234567890123,"{{var.secret}}","é😀"]"#;

    let request = daemon.request("POST", "/v1/tasks/add/records?flush=true&wait=30s");
    let body = format!(r#"{{"list":"a/b c?","n":{n}}}"#);
    request.body("application/json", body).send().expect(200);

    let call = &vendor.calls()[0];
    assert_eq!(call.path, "/lists/a%2Fb%20c%3F");
    assert_eq!(call.text(), format!(r#"{{"records":[{{"n":{n}}}]}}"#));
}

#[test]
fn a_record_can_carry_its_own_id_and_a_sequence_that_rises_across_restarts() {
    let vendor = Vendor::accepting();
    let stamps = "parameters: {id: '{{record.id}}', sequence: '{{record.sequence}}'}";
    let mut daemon = Daemon::start(Profile::new(&vendor).task(stamps));

    let mut results = daemon.deliver("add", numbered(0..2));
    daemon.restart();
    results.extend(daemon.deliver("add", numbered(2..4)));

    let sent: Vec<_> = results.iter().map(|it| &it["output"]["echo"]).collect();
    assert!(
        results
            .iter()
            .zip(&sent)
            .all(|(result, sent)| result["id"] == sent["id"])
    );
    assert!(sent.is_sorted_by(|a, b| a["sequence"].as_u64() < b["sequence"].as_u64()));
}

#[test]
fn two_records_with_one_key_go_in_successive_calls_older_first() {
    let vendor = Vendor::accepting();
    let profile = Profile::new(&vendor).action("record_key: email");
    let daemon = Daemon::start(profile.task("parameters: {email: '{{input.email}}'}"));

    let inputs = json!([{"n": 1, "email": "a"}, {"n": 2, "email": "a"}, {"n": 3, "email": "b"}]);
    let results = daemon.deliver("add", inputs);

    assert_eq!(outcomes(&results), ["delivered"; 3]);
    assert_eq!(vendor.batches(), [vec![1, 3], vec![2]]);
}

#[test]
fn ndjson_csv_and_gzip_bodies_are_written_as_declared() {
    let vendor = Vendor::start(|_| Reply::status(204));
    let sent_as = |request: &str| {
        let profile = Profile::new(&vendor).action(&format!(
            "response: null, request: {{records_at: null, {request}}}"
        ));
        let results = Daemon::start(profile).deliver("add", json!([{"n": 1}, {"n": "a,b"}]));
        assert_eq!(outcomes(&results), ["delivered"; 2]);
        vendor.calls().pop().unwrap()
    };

    assert_eq!(
        sent_as("format: ndjson").text(),
        "{\"n\":1}\n{\"n\":\"a,b\"}\n"
    );
    let csv = sent_as("format: csv");
    assert_eq!(Vec::from_iter(csv.text().lines()), ["n", "1", "\"a,b\""]);
    let gzip = sent_as("gzip: true");
    let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(&*gzip.body));
    assert_eq!(gzip.header("content-encoding"), "gzip");
    assert_eq!(unpacked.unwrap(), r#"[{"n":1},{"n":"a,b"}]"#);
}

#[test]
fn direct_delivery_makes_a_call_for_each_record_up_to_the_connections_concurrency() {
    let gate = Gate::default();
    let held = gate.clone();
    let vendor = Vendor::start(move |call| Reply::json(201, call.json()).after(&held));
    let profile = Profile::new(&vendor)
        .connection("max_concurrent_calls: 3")
        .action("batch_capable: false, batch_settings: null, response: null")
        .action("request: {records_at: null}")
        .task("delivery: direct, batch_config: null");
    let daemon = Daemon::start(profile);

    let submitted = daemon.submit("add", numbered(0..10));
    vendor.await_calls(3);
    assert_eq!(daemon.status()["connections"][0]["calls_in_flight"], 3);
    gate.open();

    for (n, result) in daemon.results(&submitted).iter().enumerate() {
        assert_eq!(result["output"], json!({"n": n}));
    }
    assert_eq!(vendor.sizes(), [1; 10]);
}

#[test]
fn a_traced_record_goes_alone_at_once_and_shows_its_request_and_reply() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::start(Profile::new(&vendor));
    daemon.submit("add", numbered([1]));

    let trace = &daemon.submit("add?trace=true&wait=30s", numbered([2]))[0]["trace"];

    assert_eq!(vendor.batches(), [[2]]);
    assert_eq!(trace["request"]["url"], format!("{}/lists/a", vendor.url));
    assert_eq!(trace["request"]["body"], vendor.calls()[0].text());
    assert_eq!(trace["reply"]["status"], 200);
    assert_eq!(daemon.triggers(), ["trace"]);
}

#[test]
fn https_reaches_a_vendor_only_once_its_private_authority_is_named() {
    let authority = Authority::generate();
    let vendor = Vendor::https(&authority, Call::accept);
    let daemon = Daemon::start(Profile::new(&vendor)).file("ca.pem", &authority.ca);

    let submitted = daemon.submit("add?flush=true", numbered([1]));
    assert_holds(&daemon.queue_waiting_for("outage")["reason"], "certificate");
    assert!(vendor.calls().is_empty());

    daemon.set_profile(Profile::new(&vendor).connection("ca_file: ca.pem"));
    daemon.post("/v1/publish");
    assert_eq!(outcomes(&daemon.results(&submitted)), ["delivered"]);
}

#[test]
fn a_queue_has_one_call_open_unless_max_in_flight_allows_more() {
    for allowed in [1, 3] {
        let (vendor, _gate) = Vendor::gated();
        let config = format!("max_batch_size: 1, max_in_flight: {allowed}");
        let daemon = Daemon::start(Profile::new(&vendor).batching(&config));

        daemon.submit("add", numbered(0..5));
        vendor.await_calls(allowed);

        assert_eq!(daemon.queues()[0]["in_batches"], allowed);
    }
}
