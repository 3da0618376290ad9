//! The minijinja environment: its limits, and the filters that batchd adds or changes.

use std::fmt::Write;
use std::sync::LazyLock;

use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};
use sha2::{Digest, Sha256};

use crate::limits::MAX_EXPRESSION_FUEL;

pub static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_EXPRESSION_FUEL));
    environment.add_filter("lower", |value: &Value| on_text(value, str::to_lowercase));
    environment.add_filter("upper", |value: &Value| on_text(value, str::to_uppercase));
    environment.add_filter("sha256", |value: &Value| on_text(value, sha256));
    environment.add_filter("trim", |value: &Value, chars: Option<&str>| {
        on_text(value, |text| match chars {
            Some(chars) => text.trim_matches(|c| chars.contains(c)).into(),
            None => text.trim().into(),
        })
    });
    environment
});

/// Null and missing values pass through. Otherwise a contact without an email address would be
/// sent with the hash of the word "none".
fn on_text(value: &Value, change: impl Fn(&str) -> String) -> Value {
    match value.as_str() {
        Some(text) => change(text).into(),
        None if value.is_none() || value.is_undefined() => value.clone(),
        None => change(&value.to_string()).into(),
    }
}

fn sha256(text: &str) -> String {
    let mut hex = String::with_capacity(64);
    for byte in Sha256::digest(text) {
        let _ = write!(hex, "{byte:02x}");
    }
    hex
}

// minijinja looks filters and tests up only when they run, so the way to ask is to run them.

pub fn is_filter(name: &str) -> bool {
    let tried = ENVIRONMENT.empty_state().apply_filter(name, &[]);
    !tried.is_err_and(|error| error.kind() == ErrorKind::UnknownFilter)
}

pub fn is_test(name: &str) -> bool {
    let tried = ENVIRONMENT.empty_state().perform_test(name, &[]);
    !tried.is_err_and(|error| error.kind() == ErrorKind::UnknownTest)
}
