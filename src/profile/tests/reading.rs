//! From bytes to typed entries.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{HEAD, assert_faults, batched, direct, valid};
use crate::action::catalog;
use crate::limits::{MAX_PROFILE_BYTES, MAX_SHAPE_FAULTS};
use crate::profile::{json_schema, load, parse, starter};

#[test]
fn faults_of_shape_and_of_meaning_come_together_and_only_once() {
    let text = format!(
        "{HEAD}  - task_id: t
    action_id: bulk
    conection_id: crm
    delivery: batchd
    batch_config:
      batch_group_key: list
      max_batch_size: 501
      min_batch_size: many
      flush_interval: 30
      priority: [high]
      priority: high
    parameters:
      list: {{{{var.list}}}}
      area: '{{{{inptu.area}}}}'
  - just text
  - action_id: singel
    connection_id: crm
flow: []
"
    );
    assert_faults(
        &text,
        &[
            (10, "did you mean `connection_id`?"),
            (11, "did you mean `batched`?"),
            (14, "is 500"),
            (15, "whole number"),
            (16, "with its unit"),
            (17, "one of `high`, `normal`"),
            (18, "given twice"),
            (20, "in quotes"),
            (21, "`inptu`"),
            (22, "an entry of `tasks` must be a map"),
            (23, "has no `task_id`"),
            (23, "did you mean `single`?"),
            (25, "did you mean `flows`?"),
        ],
    );
}

#[test]
fn a_faulty_action_is_not_reported_again_by_its_tasks() {
    let text = batched("", "");
    let unsafe_to_guess = text.replace("safe_to_repeat: true,", "");
    assert_faults(&unsafe_to_guess, &[(4, "has no `safe_to_repeat`")]);
    assert_faults(&text.replace("call: 500", "call: 0"), &[(5, "limit of 0")]);
}

#[test]
fn a_secret_in_the_file_is_refused_and_never_quoted() {
    for auth in [
        "{type: bearer, token: hunter2}",
        "{type: bearer, token: [hunter2]}",
        "{type: bearer, tokn: hunter2}",
        "{type: bearer, token: !env hunter2}",
        "{token: hunter2}",
        "hunter2",
    ] {
        let text =
            format!("connections:\n- connection_id: c\n  base_url: http://c\n  auth: {auth}");
        let faults = parse(&text, Path::new("")).unwrap_err();
        assert_eq!(faults.faults.len(), 1, "{faults}");
        assert_eq!(faults.faults[0].line, Some(4));
        assert!(!faults.to_string().contains("hunter2"), "{faults}");
    }
}

#[test]
fn a_secret_file_is_found_beside_the_profile_and_faults_name_the_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("p.yaml");
    let text = "connections:\n- connection_id: c\n  base_url: http://c\n  auth:\n    type: bearer\n    token: {file: key}";
    std::fs::write(&path, text).unwrap();
    let shown = load(&path).unwrap_err().to_string();
    assert!(
        shown.starts_with(&format!("{}:6: ", path.display())),
        "{shown}"
    );
    std::fs::write(dir.path().join("key"), "k\n").unwrap();
    assert!(load(&path).unwrap().connections.contains_key("c"));
}

#[test]
fn a_profile_reads_the_same_however_it_was_saved() {
    let text = batched("", "name: Zoë");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    let parameters = |bytes: Vec<u8>| {
        std::fs::write(&file, bytes).unwrap();
        load(file.path()).map(|profile| profile.tasks["t"].definition.parameters.clone())
    };
    let expected = &valid(&text).tasks["t"].definition.parameters;
    assert_eq!(&parameters(windows.into_bytes()).unwrap(), expected);
    assert_eq!(&parameters(utf16).unwrap(), expected);
    let latin1 = text.chars().map(|c| c as u8).collect();
    assert!(
        parameters(latin1)
            .unwrap_err()
            .to_string()
            .contains("save it as UTF-8")
    );
}

#[test]
fn json_with_tabs_and_escapes_is_a_profile() {
    let text = r#"{
	"connections":[{"connection_id":"c","base_url":"http:\/\/c"}],
	"actions": [{"action_id": "a", "safe_to_repeat": true, "request": {"path": "/"}}],
	"tasks": [{"task_id": 7, "action_id": "a", "connection_id": "c", "batch_config": null,
		"parameters": {"face": "\ud83d\ude00"}}]
}"#;
    assert_eq!(valid(text).tasks["7"].definition.parameters[0].1, "\"😀\"");
}

#[test]
fn a_merge_lends_only_what_is_not_given() {
    let text = batched("max_batch_size: 7", "").replace("- {task_id", "- &first {task_id");
    let profile = valid(&format!("{text}  - <<: *first\n    task_id: u\n"));
    assert_eq!(profile.tasks["u"].route, profile.tasks["t"].route);
}

#[test]
fn broken_yaml_is_refused_with_its_line() {
    assert_faults("tasks:\u{a0}[]\nflows: []\n", &[(2, "no-break space")]);
    assert_faults("# nothing\n", &[(1, "empty")]);
    assert_faults("tasks:\n  - a: {{input.a}} b\n", &[(2, "in quotes")]);
    assert_faults("tasks: []\n---\nflows: []\n", &[(3, "one document")]);
    assert_faults("- task_id: t\n", &[(1, "the profile must be a map")]);
}

#[test]
fn size_depth_aliases_and_faults_are_bounded() {
    let refusal = |text: &str| parse(text, Path::new("")).unwrap_err().to_string();
    assert!(refusal(&"#".repeat(MAX_PROFILE_BYTES + 1)).contains("bytes"));
    assert!(refusal(&"- ".repeat(10_000)).contains("levels deep"));
    let chain = |copies: usize| -> String {
        let link = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(copies));
        format!("- &a0 x\n{}", (0..100).map(link).collect::<String>())
    };
    assert!(refusal(&chain(9)).contains("aliases"));
    assert!(refusal(&chain(1)).contains("levels deep"));
    let unknown: String = (0..1000).map(|n| format!("x{n}: 1\n")).collect();
    assert_eq!(refusal(&unknown).lines().count(), MAX_SHAPE_FAULTS + 1);
}

#[test]
fn the_schema_describes_fields_and_forbids_others() {
    let schema = json_schema();
    let config = &schema["$defs"]["BatchConfigSpec"];
    assert_eq!(config["additionalProperties"], false);
    assert_eq!(config["required"], serde_json::json!(["batch_group_key"]));
    let docs = include_str!("../../../docs/profile.md");
    for entry in ["ConnectionSpec", "TaskSpec", "BatchConfigSpec"] {
        for (name, field) in schema["$defs"][entry]["properties"].as_object().unwrap() {
            assert!(field["description"].is_string(), "{name}");
            assert!(docs.contains(&format!("`{name}`")), "{name}");
        }
    }
}

#[test]
fn every_catalog_action_has_a_valid_starter() {
    for action in catalog() {
        // Every secret is pointed at a variable that Cargo sets for tests.
        let text = starter(&action.id).unwrap();
        let mut parts = text.split("{env: ");
        let head = parts.next().unwrap().to_owned();
        let text = parts.fold(head, |text, part| {
            format!(
                "{text}{{env: CARGO_PKG_NAME}}{}",
                part.split_once('}').unwrap().1
            )
        });
        let profile = valid(&text);
        assert_eq!(profile.warnings, [], "{}", action.id);
        assert_eq!(
            text.contains("delivery: batched"),
            action.batch_capable,
            "{text}"
        );
    }
    let slip = format!("{}x", catalog()[0].id);
    assert!(starter(&slip).unwrap_err().contains("did you mean"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_profile_is_refused_with_lines_or_is_whole(
        damage in prop::collection::vec(
            (any::<prop::sample::Index>(), r#"x|0|null|\[\]|\{\}|\[x\]|\{\{x\}\}|''|!t x|\*x"#),
            1..4,
        ),
    ) {
        let flow = "flows: [{flow_id: f, steps: [{task_id: t, exit_conditions: [{when: input, goto: u}]}, {task_id: u}]}]";
        let text = format!("{}{}{flow}", batched("flush_interval: 1s", ""), direct("u", "a: b"));
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut parts: Vec<String> = text.split_inclusive(|c| !is_word(c)).map(String::from).collect();
        for (index, with) in damage {
            let part = index.get_mut(&mut parts);
            if part.starts_with(is_word) {
                *part = with + part.trim_start_matches(is_word);
            }
        }
        match parse(&parts.concat(), Path::new("")) {
            Ok(profile) => {
                prop_assert_eq!(profile.tasks.len(), 2);
                prop_assert_eq!(profile.connections.len(), 1);
                prop_assert!(profile.flows.values().all(|flow| flow.steps.len() == 2));
            }
            Err(faults) => {
                prop_assert!(!faults.faults.is_empty());
                prop_assert!(faults.faults.iter().all(|fault| fault.line.is_some()), "{faults}");
            }
        }
    }
}
