mod checking;
mod drafting;
mod flows;
mod reading;

use std::path::Path;

use super::{Profile, parse};

/// Seven lines, after which come the tasks.
const HEAD: &str = r#"connections:
  - {connection_id: crm, base_url: "http://127.0.0.1:9"}
actions:
  - {action_id: bulk, platform_id: crm, batch_capable: true, safe_to_repeat: true,
     batch_settings: {max_records_per_call: 500}, request: {path: "/{{list}}/{{area}}"}}
  - {action_id: single, safe_to_repeat: false, request: {path: /notes}}
tasks:
"#;

/// A batched task `t` on line 8, with its `batch_config` on line 9 and its parameters on line 10.
fn batched(config: &str, parameters: &str) -> String {
    format!(
        "{HEAD}  - {{task_id: t, action_id: bulk, connection_id: crm, delivery: batched,
     batch_config: {{batch_group_key: list, {config}}},
     parameters: {{list: '{{{{var.list}}}}', area: west, {parameters}}}}}\n"
    )
}

fn direct(id: &str, parameters: &str) -> String {
    format!(
        "  - {{task_id: {id}, action_id: single, connection_id: crm, parameters: {{{parameters}}}}}\n"
    )
}

#[track_caller]
fn valid(text: &str) -> Profile {
    parse(text, Path::new("")).unwrap_or_else(|faults| panic!("{faults}\n{text}"))
}

/// Asserts that these are all the faults: each one's line and a part of its message.
#[track_caller]
fn assert_faults(text: &str, expected: &[(u32, &str)]) {
    let faults = parse(text, Path::new("")).expect_err(text);
    assert_eq!(faults.faults.len(), expected.len(), "{faults}");
    for (line, words) in expected {
        let mut on_line = faults
            .faults
            .iter()
            .filter(|fault| fault.line == Some(*line));
        let found = on_line.any(|fault| fault.message.contains(words));
        assert!(found, "no {words:?} on line {line} in\n{faults}");
    }
}
