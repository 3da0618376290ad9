//! Reading what the API returns.

use std::time::SystemTime;

use serde_json::Value;

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is not a list"))
}

#[track_caller]
pub fn time(value: &Value) -> SystemTime {
    humantime::parse_rfc3339(text(value)).unwrap()
}

/// A result's status, and its error code if it has one: `failed record_failed`.
pub fn outcome(result: &Value) -> String {
    let code = result["error"]["code"].as_str().unwrap_or_default();
    format!("{} {code}", text(&result["status"]))
        .trim_end()
        .to_owned()
}

pub fn outcomes(results: &[Value]) -> Vec<String> {
    results.iter().map(outcome).collect()
}

/// The positions of the results that are not `delivered`.
pub fn undelivered(results: &[Value]) -> Vec<usize> {
    let positions = 0..results.len();
    positions
        .filter(|&at| results[at]["status"] != "delivered")
        .collect()
}

#[track_caller]
pub fn assert_holds(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "no `{words}` in: {text}");
}
