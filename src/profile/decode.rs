//! Lets serde read a YAML tree. The type that is wanted decides what a scalar means, so an id of
//! `007` stays text. An error says where it is and never quotes a value, which might be a secret.

use std::fmt;

use serde::de::{self, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor};

use super::tree::{Kind, Node};

#[derive(Debug, thiserror::Error)]
#[error("{cause:?}")]
pub struct Mismatch {
    /// From the root to the value at fault, or to the map that has or lacks a field.
    pub path: Vec<String>,
    pub cause: Cause,
}

#[derive(Debug)]
pub enum Cause {
    UnknownField(String, &'static [&'static str]),
    MissingField(&'static str),
    UnknownChoice(String, &'static [&'static str]),
    Wanted(String),
    Other(String),
}

impl From<Cause> for Mismatch {
    fn from(cause: Cause) -> Mismatch {
        Mismatch {
            path: Vec::new(),
            cause,
        }
    }
}

fn wanted<T>(what: &str) -> Result<T, Mismatch> {
    Err(Cause::Wanted(what.into()).into())
}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Cause::Other(message.to_string()).into()
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        // serde speaks of Rust's types.
        let expected = expected.to_string();
        let what = match expected.as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number within its range",
            "a duration" => "a time with its unit, such as 500ms, 30s or 24h",
            other if other.contains("byte size") => "a size such as 50000, 500KB or 1MiB",
            other if other.starts_with("a nonzero") => "a whole number from 1 to 4294967295",
            other if other.contains("struct ") || other.contains("enum ") => FIELDS,
            other => other,
        };
        Cause::Wanted(what.into()).into()
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Cause::UnknownChoice(variant.into(), expected).into()
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Cause::UnknownField(field.into(), expected).into()
    }

    fn missing_field(field: &'static str) -> Self {
        Cause::MissingField(field).into()
    }
}

const FIELDS: &str = "a map of `name: value` fields";

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            match (&self.kind, self.text().map(str::parse)) {
                (Kind::Blank, _) => visitor.visit_u64(1),
                (_, Some(Ok(number))) => visitor.visit_u64(number),
                _ => wanted("a whole number in plain digits, such as 1000"),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &'de Node {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.kind {
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(_) => self.deserialize_map(visitor),
            Kind::Null | Kind::Dropped | Kind::Blank => visitor.visit_unit(),
            Kind::Scalar { text, .. } => {
                // A number that would be spelled another way stays text.
                let unchanged = |literal: &str| {
                    let value: serde_json::Value = literal.parse().ok()?;
                    let spelling = value.to_string();
                    (spelling == literal).then_some(value)
                };
                match self.literal().and_then(unchanged) {
                    Some(serde_json::Value::Bool(flag)) => visitor.visit_bool(flag),
                    Some(number) => match (number.as_u64(), number.as_i64()) {
                        (Some(whole), _) => visitor.visit_u64(whole),
                        (_, Some(whole)) => visitor.visit_i64(whole),
                        _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
                    },
                    None => visitor.visit_borrowed_str(text),
                }
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match (&self.kind, self.text().map(str::to_lowercase).as_deref()) {
            (_, Some("true" | "yes" | "on")) => visitor.visit_bool(true),
            (Kind::Blank, _) | (_, Some("false" | "no" | "off")) => visitor.visit_bool(false),
            _ => wanted("`true` or `false`"),
        }
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.kind {
            Kind::Scalar { text, .. } => visitor.visit_borrowed_str(text),
            Kind::Blank => visitor.visit_borrowed_str(""),
            Kind::Null => wanted("given a value"),
            _ => wanted("one value, not a list or a map"),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.kind {
            Kind::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.kind {
            Kind::List(_) | Kind::Null | Kind::Blank | Kind::Dropped => {
                visitor.visit_seq(Items(self.items().iter().enumerate()))
            }
            _ => wanted("a list; start each entry with `- `"),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.kind {
            Kind::Map(_) | Kind::Null => visitor.visit_map(Fields(self.fields())),
            _ => wanted(FIELDS),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match &self.kind {
            Kind::Scalar { text, .. } => visitor.visit_enum(text.as_str().into_deserializer()),
            Kind::Map(fields) if fields.len() == 1 => {
                visitor.visit_enum(de::value::MapAccessDeserializer::new(Fields(fields)))
            }
            _ => wanted(&format!("one of `{}`", choices.join("`, `"))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
        ignored_any
    }
}

fn descend<'de, S: DeserializeSeed<'de>>(
    seed: S,
    step: impl ToString,
    node: &'de Node,
) -> Result<S::Value, Mismatch> {
    seed.deserialize(node).map_err(|mut mismatch| {
        mismatch.path.insert(0, step.to_string());
        mismatch
    })
}

struct Items<'de>(std::iter::Enumerate<std::slice::Iter<'de, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let next = self.0.next();
        next.map(|(index, item)| descend(seed, index, item))
            .transpose()
    }
}

/// The fields that are still to be read.
struct Fields<'de>(&'de [(String, Node)]);

impl<'de> de::MapAccess<'de> for Fields<'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        while let Some((key, node)) = self.0.first() {
            if !matches!(node.kind, Kind::Dropped) {
                return seed.deserialize(key.as_str().into_deserializer()).map(Some);
            }
            self.0 = &self.0[1..];
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        match self.0.split_off_first() {
            Some((key, node)) => descend(seed, key, node),
            None => wanted("given a value"),
        }
    }
}
