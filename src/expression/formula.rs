//! An expression that minijinja computes.
//!
//! Its paths and numbers are cut out and replaced by the variables `_0`, `_1` and so on. So a path
//! means the same here as it does alone, a missing one can be named, and only the values that are
//! read are converted.

use std::fmt::{self, Write};
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, Expression, Value};

use super::filters::{self, ENVIRONMENT};
use super::number::{self, Decimal};
use super::path::Path;
use super::token::{self, Kind, Token};
use super::{Read, RenderError, Roots, Scope, json};
use crate::limits::MAX_RENDERED_BYTES;

/// The signs, filters and tests that need a number's value rather than its digits.
const CALCULATING: &str = "+ - * / // % ** == != < <= > >= in abs float int max min round sum sort \
    unique format select reject selectattr rejectattr map number integer odd even divisibleby \
    eq ne lt le gt ge";

#[derive(Clone, Debug)]
enum Operand {
    /// `guarded`: a `default` or a test deals with its absence.
    Path {
        path: Path,
        guarded: bool,
    },
    Number(String),
}

#[derive(Clone, Debug)]
pub struct Formula {
    source: String,
    compiled: Arc<Expression<'static, 'static>>,
    operands: Vec<Operand>,
    calculates: bool,
    /// Some operands may go unread.
    branches: bool,
}

impl Formula {
    pub fn compile(tokens: &[Token<'_>], roots: Roots<'_>) -> Result<Formula, String> {
        let source = token::source(tokens).to_owned();
        let mut operands = Vec::new();
        let mut kept: Vec<&str> = Vec::new();
        let mut rewritten = String::new();
        let mut rest = tokens;
        while let [token, after @ ..] = rest {
            let cut = if is_label(token, &kept, after)? {
                None
            } else {
                take_operand(rest, roots)?
            };
            if let Some((operand, after)) = cut {
                let _ = write!(rewritten, "_{} ", operands.len());
                operands.push(operand);
                kept.push("_");
                rest = after;
            } else {
                rewritten.push_str(if token.text == "null" {
                    "none"
                } else {
                    token.text
                });
                rewritten.push(' ');
                kept.push(token.text);
                rest = after;
            }
        }
        let compiled = ENVIRONMENT
            .compile_expression_owned(rewritten)
            .map_err(|error| {
                let cause = error.detail().unwrap_or("bad syntax");
                format!("`{source}` is not a valid expression: {cause}")
            })?;
        Ok(Formula {
            source,
            compiled: Arc::new(compiled),
            operands,
            calculates: CALCULATING.split(' ').any(|sign| kept.contains(&sign)),
            branches: ["if", "and", "or"].iter().any(|word| kept.contains(word)),
        })
    }

    pub fn reads(&self) -> Vec<Read> {
        let read = |(path, guarded): (&Path, bool)| path.read(!guarded && !self.branches);
        self.paths().map(read).collect()
    }

    fn paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Path { path, guarded } => Some((path, *guarded)),
            Operand::Number(_) => None,
        })
    }

    /// Its value as compact JSON.
    pub fn value(&self, scope: &Scope<'_>) -> Result<String, RenderError> {
        let values = self
            .operands
            .iter()
            .map(|operand| self.bind(operand, scope));
        let variables = Variables(values.collect::<Result<_, _>>()?);
        let mut raw = String::new();
        (self.compiled.eval(Value::from_object(variables)))
            .and_then(|value| push_value(&mut raw, &value))
            .map_err(|error| self.explain(&error, scope))?;
        Ok(raw)
    }

    fn bind(&self, operand: &Operand, scope: &Scope<'_>) -> Result<Value, RenderError> {
        let (raw, spelling) = match operand {
            Operand::Number(raw) => (raw.as_str(), raw),
            Operand::Path { path, guarded } => match path.find(scope) {
                Some(raw) => (raw, &path.spelling),
                None if *guarded => return Ok(Value::UNDEFINED),
                // An error as a value is raised only if the branch that reads it is taken.
                None => {
                    return Ok(Error::new(ErrorKind::UndefinedError, path.spelling.clone()).into());
                }
            },
        };
        to_value(raw, self.calculates).ok_or_else(|| RenderError::Inexact {
            field: spelling.clone(),
        })
    }

    /// minijinja's own details may quote values, so only the kind of its error is passed on.
    fn explain(&self, error: &Error, scope: &Scope<'_>) -> RenderError {
        if error.kind() == ErrorKind::UndefinedError {
            let missing = self.paths().filter(|(path, _)| path.find(scope).is_none());
            let named = missing.min_by_key(|(path, _)| error.detail() != Some(&path.spelling));
            return named.map_or_else(
                || RenderError::Missing {
                    field: self.source.clone(),
                },
                |(path, _)| path.missing(),
            );
        }
        match error.kind() {
            ErrorKind::WriteFailure => RenderError::TooLarge,
            kind => RenderError::Failed {
                expression: self.source.clone(),
                cause: match kind {
                    ErrorKind::OutOfFuel => "it takes too much work".into(),
                    _ => kind.to_string(),
                },
            },
        }
    }
}

/// Whether a token names a filter, test, attribute or argument, and so starts no path.
fn is_label(token: &Token<'_>, before: &[&str], after: &[Token<'_>]) -> Result<bool, String> {
    let name = token.text;
    match before {
        _ if token.kind != Kind::Word => Ok(false),
        [.., "|"] if !filters::is_filter(name) => Err(format!(
            "unknown filter `{name}`; the usual ones are default, lower, upper, trim, replace, \
             int, float, string and sha256"
        )),
        [.., "is"] | [.., "is", "not"] if name != "not" && !filters::is_test(name) => Err(format!(
            "unknown test `{name}`; the usual ones are defined, none, string and number"
        )),
        [.., "|" | "." | "is"] | [.., "is", "not"] => Ok(true),
        _ => Ok(after.first().is_some_and(|next| next.text == "=")),
    }
}

fn take_operand<'t, 'a>(
    tokens: &'t [Token<'a>],
    roots: Roots<'_>,
) -> Result<Option<(Operand, &'t [Token<'a>])>, String> {
    if number::is_number(tokens[0].text) {
        return Ok(Some((Operand::Number(tokens[0].text.into()), &tokens[1..])));
    }
    let Some((path, rest)) = Path::take(tokens, roots)? else {
        return Ok(None);
    };
    if rest.first().is_some_and(|next| next.text == "(") {
        return Err(format!(
            "`{}` cannot be called; use a filter, as in `input.name | lower`",
            path.spelling
        ));
    }
    let guarded = is_guarded(rest);
    Ok(Some((Operand::Path { path, guarded }, rest)))
}

/// Whether the tokens after a path are a test, or a chain of filters that has a `default`.
fn is_guarded(mut rest: &[Token<'_>]) -> bool {
    while let [sign, name, after @ ..] = rest {
        match (sign.text, name.text) {
            ("is", _) | ("|", "default" | "d") => return true,
            ("|", _) => {
                let in_arguments = |token: &&Token<'_>| {
                    token.depth > sign.depth || matches!(token.text, "(" | ")")
                };
                rest = &after[after.iter().take_while(in_arguments).count()..];
            }
            _ => break,
        }
    }
    false
}

#[derive(Debug)]
struct Variables(Vec<Value>);

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index: usize = key.as_str()?.strip_prefix('_')?.parse().ok()?;
        self.0.get(index).cloned()
    }
}

/// A number that minijinja would spell another way, carried through untouched.
#[derive(Debug)]
struct Digits(String);

impl Object for Digits {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !Decimal::parse(&self.0).is_some_and(|number| number.is_zero())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `None` if a calculation would have to round a number in it.
fn to_value(raw: &str, calculates: bool) -> Option<Value> {
    Some(match raw.as_bytes().first()? {
        b'"' => json::plain_text(raw).as_ref().into(),
        b'n' => ().into(),
        b't' | b'f' => (raw == "true").into(),
        b'[' => {
            let mut items = Vec::new();
            json::items(raw, |item| items.push(to_value(item, calculates))).ok()?;
            items.into_iter().collect::<Option<Vec<_>>>()?.into()
        }
        b'{' => {
            let mut pairs = Vec::new();
            json::members(raw, |key, value| {
                pairs.push(to_value(value, calculates).map(|value| (key.into_owned(), value)));
            })
            .ok()?;
            Value::from_pairs(pairs.into_iter().collect::<Option<Vec<_>>>()?)
        }
        _ => match raw.parse::<i128>() {
            Ok(whole) if raw != "-0" => i64::try_from(whole).map_or(whole.into(), Value::from),
            _ if calculates => {
                let float: f64 = raw.parse().ok()?;
                let exact = Decimal::parse(&format!("{float:e}"))? == Decimal::parse(raw)?;
                exact.then(|| float.into())?
            }
            _ => Value::from_object(Digits(raw.into())),
        },
    })
}

fn push_value(out: &mut String, value: &Value) -> Result<(), Error> {
    match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => out.push_str("null"),
        ValueKind::Bool => out.push_str(if value.is_true() { "true" } else { "false" }),
        ValueKind::String => json::push_string(out, value.as_str().unwrap_or_default()),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            let is_map = value.kind() == ValueKind::Map;
            out.push(if is_map { '{' } else { '[' });
            for (index, mut item) in value.try_iter()?.enumerate() {
                if index > 0 {
                    out.push(',');
                }
                if is_map {
                    json::push_string(out, &item.to_string());
                    out.push(':');
                    item = value.get_item(&item)?;
                }
                push_value(out, &item)?;
            }
            out.push(if is_map { '}' } else { ']' });
        }
        // Of what is left only finite numbers are JSON.
        _ => match value.to_string() {
            digits if number::is_number(&digits) => out.push_str(&digits),
            _ => return Err(ErrorKind::InvalidOperation.into()),
        },
    }
    if out.len() > MAX_RENDERED_BYTES {
        return Err(ErrorKind::WriteFailure.into());
    }
    Ok(())
}
