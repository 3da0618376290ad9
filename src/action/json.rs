//! Finds values in JSON text that has been checked once, stopping at the first match. Values keep
//! their digits, and no tree is built.
//!
//! All but [`parse`] take text that is known to be valid. Other text gives nonsense, not a panic.

use std::borrow::Cow;

use serde_json::value::RawValue;

pub use crate::expression::json::plain_text as text;
use crate::expression::json::{push_compact, push_string};

/// The bytes as text without outer space, if they are one JSON value.
pub fn parse(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    Some(serde_json::from_str::<&RawValue>(text).ok()?.get())
}

fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    bytes.len()
}

fn is_structure(byte: u8) -> bool {
    matches!(byte, b'{' | b'}' | b'[' | b']' | b',' | b':') || byte.is_ascii_whitespace()
}

fn token_end(bytes: &[u8]) -> usize {
    match bytes.first() {
        Some(b'"') => string_end(bytes, 0),
        Some(&byte) if is_structure(byte) => 1,
        _ => (bytes.iter().position(|&byte| is_structure(byte))).unwrap_or(bytes.len()),
    }
}

fn value_end(bytes: &[u8]) -> usize {
    if !matches!(bytes.first(), Some(b'{' | b'[')) {
        return token_end(bytes);
    }
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

/// Strings, numbers, words, and each mark or space between them. Joined, they are the text again.
pub fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let token;
        (token, text) = text.split_at(token_end(text.as_bytes()));
        (!token.is_empty()).then_some(token)
    })
}

/// The values in an array, or the names and values in an object by turns.
struct Inside<'a>(&'a str);

impl<'a> Iterator for Inside<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let between = |byte: u8| matches!(byte, b',' | b':') || byte.is_ascii_whitespace();
        let rest = &self.0[self.0.bytes().position(|byte| !between(byte))?..];
        if rest.starts_with(['}', ']']) {
            return None;
        }
        let value;
        (value, self.0) = rest.split_at(value_end(rest.as_bytes()));
        Some(value)
    }
}

/// `None` if the value is not an array.
pub fn elements(value: &str) -> Option<impl Iterator<Item = &str>> {
    value.strip_prefix('[').map(Inside)
}

/// Names and values, both as JSON. Anything but an object has none.
pub fn members(value: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut inside = Inside(value.strip_prefix('{').unwrap_or_default());
    std::iter::from_fn(move || Some((inside.next()?, inside.next()?)))
}

pub fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let mut inside = Inside(object.strip_prefix('{')?);
    loop {
        let (found, value) = (inside.next()?, inside.next()?);
        if text(found) == name {
            return Some(value);
        }
    }
}

/// The text of a string, number or boolean. So `7` and `"7"` are the same key.
pub fn scalar(value: &str) -> Option<Cow<'_, str>> {
    (!value.starts_with(['{', '[', 'n'])).then(|| text(value))
}

pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_string(&mut quoted, text);
    quoted
}

/// Null or the empty string, which is how an empty cell of a file arrives.
pub fn is_blank(value: &str) -> bool {
    matches!(value, "null" | "\"\"")
}

/// Not null, false, 0 or empty.
pub fn is_set(value: &str) -> bool {
    match value.as_bytes().first() {
        Some(b'{' | b'[') => Inside(&value[1..]).next().is_some(),
        Some(b'-' | b'0') => value.parse() != Ok(0.0),
        _ => !is_blank(value) && value != "false",
    }
}

pub fn one_line(value: &str) -> Cow<'_, str> {
    if memchr::memchr2(b'\n', b'\r', value.as_bytes()).is_none() {
        return Cow::Borrowed(value);
    }
    let mut line = String::with_capacity(value.len());
    push_compact(&mut line, value);
    Cow::Owned(line)
}

/// A JSON pointer (RFC 6901). The default points at the whole value.
#[derive(Clone, Debug, Default)]
pub struct Pointer {
    pub steps: Vec<String>,
}

impl Pointer {
    pub fn parse(text: &str) -> Option<Pointer> {
        let mut steps = text.split('/');
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        (steps.next() == Some("")).then(|| Pointer {
            steps: steps.map(unescape).collect(),
        })
    }

    pub fn find<'a>(&self, value: &'a str) -> Option<&'a str> {
        (self.steps.iter()).try_fold(value, |value, step| match elements(value) {
            Some(mut elements) => elements.nth(step.parse().ok()?),
            None => member(value, step),
        })
    }
}

impl std::fmt::Display for Pointer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`/{}`", self.steps.join("/"))
    }
}
