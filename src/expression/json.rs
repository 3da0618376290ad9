//! Reading and writing JSON as text, without building a tree.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Borrows from the input unless it holds an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Key(key), value)) = map.next_entry::<Key<'a>, &'a RawValue>()? {
            (self.0)(key, value.get());
        }
        Ok(())
    }
}

struct Items<F>(F);

impl<'a, F: FnMut(&'a str)> Visitor<'a> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut seq: A) -> Result<(), A::Error> {
        while let Some(item) = seq.next_element::<&'a RawValue>()? {
            (self.0)(item.get());
        }
        Ok(())
    }
}

/// Calls `each` with the name and raw value of every member of an object, checking its syntax.
pub fn members<'a>(
    object: &'a str,
    each: impl FnMut(Cow<'a, str>, &'a str),
) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(object);
    reader.deserialize_map(Members(each))?;
    reader.end()
}

/// Calls `each` with every raw item of an array, checking its syntax.
pub fn items<'a>(array: &'a str, each: impl FnMut(&'a str)) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(array);
    reader.deserialize_seq(Items(each))?;
    reader.end()
}

pub(super) fn is_container(raw: &str) -> bool {
    matches!(raw.as_bytes().first(), Some(b'{' | b'['))
}

/// What stands between a raw string's quotes, with its escapes as they are.
pub(super) fn unquoted(raw: &str) -> Option<&str> {
    raw.strip_prefix('"')?.strip_suffix('"')
}

/// Cuts valid JSON into whole strings and single bytes of everything else, less the whitespace.
pub(super) fn atoms(raw: &str) -> impl Iterator<Item = &str> {
    let mut rest = raw;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let bytes = rest.as_bytes();
        let mut end = 1;
        if *bytes.first()? == b'"' {
            loop {
                end += memchr::memchr2(b'"', b'\\', bytes.get(end..)?)? + 1;
                if bytes[end - 1] == b'"' {
                    break;
                }
                end += 1;
            }
        }
        let atom;
        (atom, rest) = rest.split_at_checked(end)?;
        Some(atom)
    })
}

/// Appends a valid raw value on one line.
pub fn push_compact(out: &mut String, raw: &str) {
    if is_container(raw) && raw.bytes().any(|byte| byte <= b' ') {
        out.extend(atoms(raw));
    } else {
        out.push_str(raw);
    }
}

/// A valid raw value as a person would write it: a string without its quotes and escapes, null as
/// nothing, and anything else as JSON.
pub fn plain_text(raw: &str) -> Cow<'_, str> {
    match unquoted(raw) {
        Some(inner) if inner.contains('\\') => {
            serde_json::from_str(raw).map_or(Cow::Borrowed(inner), Cow::Owned)
        }
        Some(inner) => Cow::Borrowed(inner),
        None if raw == "null" => Cow::Borrowed(""),
        None if is_container(raw) => Cow::Owned(atoms(raw).collect()),
        None => Cow::Borrowed(raw),
    }
}

fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// Whether `text` can stand in a JSON string as it is.
pub fn is_plain(text: &str) -> bool {
    // With no early exit, the compiler checks many bytes at once.
    !text
        .bytes()
        .fold(false, |any, byte| any | needs_escape(byte))
}

/// Appends `text` as the inside of a JSON string. Equal text always gives equal bytes.
pub(super) fn push_escaped(out: &mut String, text: &str) {
    let mut rest = text;
    while let Some(at) = rest.bytes().position(needs_escape) {
        out.push_str(&rest[..at]);
        match rest.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            control => {
                let _ = write!(out, "\\u{control:04x}");
            }
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
}

/// Appends `text` as a JSON string.
pub fn push_string(out: &mut String, text: &str) {
    out.push('"');
    push_escaped(out, text);
    out.push('"');
}

/// Appends an object of the given members, each value written by `push_value`.
pub fn push_object<K: AsRef<str>, V>(
    out: &mut String,
    members: impl IntoIterator<Item = (K, V)>,
    mut push_value: impl FnMut(&mut String, V),
) {
    out.push('{');
    for (index, (key, value)) in members.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        push_string(out, key.as_ref());
        out.push(':');
        push_value(out, value);
    }
    out.push('}');
}

/// Appends an array of the given items, each written by `push_item`.
pub fn push_array<V>(
    out: &mut String,
    items: impl IntoIterator<Item = V>,
    mut push_item: impl FnMut(&mut String, V),
) {
    out.push('[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        push_item(out, item);
    }
    out.push(']');
}

/// Appends a valid raw value with sorted keys and one spelling of each string. Digits are kept.
pub fn push_canonical(out: &mut String, raw: &str) {
    match raw.as_bytes().first() {
        Some(b'"') if raw.contains('\\') => push_string(out, &plain_text(raw)),
        Some(b'{') => {
            let mut sorted = std::collections::BTreeMap::new();
            let _ = members(raw, |key, value| {
                sorted.insert(key, value);
            });
            push_object(out, sorted, push_canonical);
        }
        Some(b'[') => {
            let mut all = Vec::new();
            let _ = items(raw, |item| all.push(item));
            push_array(out, all, push_canonical);
        }
        _ => out.push_str(raw),
    }
}
