//! Who may call the daemon, and over what.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SUBMIT_TOKEN: &str = "submit-token-for-tests";

fn with_submit_token(vendor: &Vendor) -> Daemon {
    let daemon = Daemon::new(Profile::new(vendor));
    daemon.env("BATCHD_SUBMIT_TOKEN", SUBMIT_TOKEN).started()
}

/// Every described route, as `METHOD /path`, that does not answer this token with this status.
fn routes_not_refusing(daemon: &Daemon, token: Option<&str>, status: u16) -> Vec<String> {
    let description = daemon.get("/openapi.json");
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.len() > 20);
    let mut open = Vec::new();
    for (path, methods) in paths {
        for method in methods
            .as_object()
            .unwrap()
            .keys()
            .map(|it| it.to_uppercase())
        {
            let request = daemon.request(&method, &path.replace(['{', '}'], ""));
            if request.token(token).send().status != status {
                open.push(format!("{method} {path}"));
            }
        }
    }
    open.sort();
    open
}

#[test]
fn every_route_but_the_health_checks_refuses_a_missing_or_wrong_token() {
    let daemon = Daemon::start(Profile::new(&Vendor::accepting()));

    for token in [None, Some("wrong"), Some(&TOKEN[1..])] {
        assert_eq!(
            routes_not_refusing(&daemon, token, 401),
            ["GET /healthz", "GET /readyz"]
        );
    }
    for path in ["/healthz", "/readyz"] {
        assert_eq!(daemon.request("GET", path).token(None).send().status, 200);
    }
}

#[test]
fn the_submit_token_may_only_submit_and_read_results() {
    let daemon = with_submit_token(&Vendor::accepting());

    assert_eq!(
        routes_not_refusing(&daemon, Some(SUBMIT_TOKEN), 403),
        [
            "GET /healthz",
            "GET /openapi.json",
            "GET /readyz",
            "GET /v1/executions/{id}",
            "GET /v1/records/{id}",
            "GET /v1/results",
            "POST /v1/flows/{flow_id}/executions",
            "POST /v1/tasks/{task_id}/records",
        ]
    );
}

#[test]
fn only_the_admin_sees_the_reply_to_a_whole_call_that_failed() {
    let vendor = Vendor::start(|_| Reply::text(404, "about someone@example.com"));
    let daemon = with_submit_token(&vendor);

    let request = daemon.submission("add?flush=true&wait=30s", &numbered(0..2));
    let results = request.token(Some(SUBMIT_TOKEN)).send().expect(200);

    let path = format!("/v1/records/{}", text(&results[0]["id"]));
    assert_eq!(outcome(&results[0]), "failed batch_failed");
    assert_holds(daemon.get(&path), "someone@");
    let as_caller = |path| {
        daemon
            .request("GET", path)
            .token(Some(SUBMIT_TOKEN))
            .send()
            .ok()
    };
    for seen in [results.clone(), as_caller(&path), as_caller("/v1/results")] {
        assert!(!seen.to_string().contains("someone@"), "{seen}");
    }
}

#[test]
fn without_a_token_in_the_environment_one_is_made_and_kept_in_a_private_directory() {
    let daemon = Daemon::new(Profile::new(&Vendor::accepting()));
    let mut daemon = daemon.env("BATCHD_TOKEN", "").started();
    let token = daemon.run("token").exits(0).stdout;

    daemon.restart();

    let request = daemon.request("GET", "/v1/status");
    request.token(Some(token.trim())).send().expect(200);
    let mode = daemon.path("data").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn with_a_certificate_the_daemon_speaks_https_and_commands_reach_it_both_ways() {
    let (vendor, authority) = (Vendor::accepting(), Authority::generate());
    let daemon = Daemon::new(Profile::new(&vendor))
        .file("ca.pem", &authority.ca)
        .file("cert.pem", &authority.certificate)
        .file("key.pem", &authority.key)
        .flags("--tls-cert cert.pem --tls-key key.pem")
        .started();
    let url = &daemon.url;

    assert!(url.starts_with("https://"));
    let remote = format!("submit add {{\"n\":1}} --flush --wait --url {url}");
    daemon.run(&format!("{remote} --ca-file ca.pem")).exits(0);
    daemon.run(&remote).exits(2).says("certificate");
    daemon.run("status").exits(0).says("1 delivered");
}

#[test]
fn plain_http_beyond_loopback_is_refused_before_anything_is_opened() {
    let daemon = Daemon::new(Profile::new(&Vendor::accepting()));

    // The profile is absent, so that even without the refusal nothing would be bound.
    let refused = daemon.run("serve --profile absent.yaml --listen 0.0.0.0:0");

    refused
        .exits(2)
        .says("--tls-cert")
        .says("--allow-plain-http");
    assert!(!daemon.path("data").exists());
}
