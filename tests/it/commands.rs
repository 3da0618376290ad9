//! The commands that need no daemon, and what all commands have in common.

use std::process::Stdio;

use crate::support::*;

const ADD_TO_LIST: &str = "five9__configuration_service__add_to_list";

#[test]
fn every_commands_help_has_an_example_of_that_command() {
    let sandbox = Sandbox::default();
    let help = sandbox.run("--help").exits(0).says("Example:").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names = Vec::from_iter(names.filter(|name| *name != "help"));

    assert!(names.len() > 20);
    for name in names {
        let help = sandbox.run(&format!("{name} --help")).exits(0).stdout;
        assert_holds(
            help.split("Example:").nth(1).unwrap_or_default(),
            &format!("batchd {name}"),
        );
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let sandbox = Sandbox::default();
    let ran = sandbox
        .command("catalog")
        .stdin(Stdio::null())
        .stdout(writer)
        .output()
        .unwrap();

    assert_eq!((ran.status.code(), &*ran.stderr), (Some(0), &b""[..]));
}

#[test]
fn the_catalog_lists_and_describes_actions_with_their_limits() {
    let sandbox = Sandbox::default();

    sandbox
        .run("catalog")
        .exits(0)
        .says(ADD_TO_LIST)
        .says("hubspot__crm__batch_upsert");
    sandbox
        .run("catalog add_to_list")
        .exits(0)
        .says("list_name")
        .says("2000 per day");
    let action = &sandbox.run(&format!("catalog {ADD_TO_LIST} --json")).json()["actions"][0];
    assert_eq!(action["max_records_per_call"], 50_000);
    assert_eq!(action["safe_to_repeat"], true);
    sandbox
        .run("catalog nothing")
        .exits(2)
        .says("no action `nothing`");
}

#[test]
fn init_writes_a_valid_profile_for_every_built_in_action() {
    let mut sandbox = Sandbox::default();
    let catalog = sandbox.run("catalog --json").json();

    for action in list(&catalog["actions"]) {
        let profile = sandbox
            .run(&format!("init {}", text(&action["action_id"])))
            .exits(0)
            .stdout;
        for secret in profile.split("{env: ").skip(1) {
            sandbox.set_env(secret.split('}').next().unwrap(), "a-secret");
        }
        sandbox.write("profile.yaml", profile);
        sandbox.run("check profile.yaml").exits(0).says("is valid");
    }
}

#[test]
fn init_takes_part_of_an_id_when_only_one_action_has_it() {
    let sandbox = Sandbox::default();

    sandbox.run("init add_to_list").exits(0).says(ADD_TO_LIST);
    let several = sandbox.run("init five9").exits(2).says(ADD_TO_LIST);
    assert!(!several.stderr.contains("hubspot"));
}

#[test]
fn check_and_serve_list_every_fault_at_once_each_with_its_line() {
    let profile = include_str!("../../data/five9.yaml")
        .replace("max_batch_size: 500", "max_batch_size: 60000")
        .replace("input.phone", "inptu.phone");
    let line_of = |words| {
        1 + profile
            .lines()
            .position(|line| line.contains(words))
            .unwrap()
    };
    let daemon = Daemon::new(&profile);

    for command in ["check profile.yaml".to_owned(), daemon.serve()] {
        let ran = daemon.run(&command).exits(2);
        for fault in ["FIVE9_PASSWORD", "60000", "inptu"] {
            let place = format!("profile.yaml:{}:", line_of(fault));
            let is_named = |line: &str| line.contains(&place) && line.contains(fault);
            assert!(ran.stderr.lines().any(is_named), "{}", ran.stderr);
        }
    }
    let report = daemon.run("check profile.yaml --json").exits(2).json();
    assert_eq!(list(&report["faults"]).len(), 3);
}

#[test]
fn check_warns_of_an_interval_that_can_outrun_a_quota() {
    let daemon = Daemon::new(include_str!("../../data/five9.yaml")).env("FIVE9_PASSWORD", "x");

    daemon
        .run("check profile.yaml")
        .exits(0)
        .says("warning")
        .says("2880");
}

#[test]
fn a_dry_run_shows_the_exact_request_with_or_without_a_daemon() {
    let vendor = Vendor::accepting();
    let daemon = Daemon::new(Profile::new(&vendor));
    let command = "submit add {\"n\":1.10} --dry-run --json";

    daemon.run(command).exits(2).says("--profile");
    let offline = daemon
        .run(&format!("{command} --profile profile.yaml"))
        .exits(0)
        .json();
    let daemon = daemon.started();
    assert_eq!(daemon.run(command).exits(0).json(), offline);
    assert!(vendor.calls().is_empty());

    daemon
        .run("submit add {\"n\":1.10} --flush --wait")
        .exits(0);
    assert_eq!(offline["body"], vendor.calls()[0].text());
}

#[test]
fn submit_exits_by_what_became_of_the_record() {
    let vendor = Vendor::start(|call| call.refuse(&[2]));
    let daemon = Daemon::start(Profile::new(&vendor));

    daemon
        .run("submit add {\"n\":0}")
        .exits(0)
        .says("pending")
        .says("batchd show r_");
    daemon
        .run("submit add {\"n\":0} --wait=10ms")
        .exits(1)
        .says("pending");
    let piped = daemon.spawn("submit add - --flush --wait");
    piped.feed("{\"n\": 1}").finish().exits(0).says("delivered");
    daemon
        .run("submit add {\"n\":2} --flush --wait 30s")
        .exits(1)
        .says("2 is no good");
    daemon
        .run("submit --flush --wait add {\"n\":3}")
        .exits(0)
        .says("delivered");
    daemon.run("submit add {\"m\":3}").exits(2).says("input.n");
}

#[test]
fn commands_say_when_there_is_no_daemon_or_no_data() {
    let mut daemon = Daemon::new(Profile::new(&Vendor::accepting()));

    daemon.run("pending").exits(2).says("--data-dir");
    assert!(!daemon.path("data").exists());
    daemon.restart();
    daemon.kill();
    daemon.run("flush").exits(2).says("batchd serve");
}
