//! One expression, compiled to the cheapest form that gives its value.

use std::borrow::Cow;

use super::formula::Formula;
use super::path::Path;
use super::token::{self, Token};
use super::{Read, RenderError, Roots, Scope};

#[derive(Clone, Debug)]
pub enum Term {
    Literal(String),
    Path { path: Path, default: Option<String> },
    Formula(Formula),
}

impl Term {
    pub fn compile(tokens: &[Token<'_>], roots: Roots<'_>) -> Result<Term, String> {
        if tokens.is_empty() {
            return Err("an expression is empty or lacks a value; name what it reads".into());
        }
        if let Some(raw) = token::literal(tokens) {
            return Ok(Term::Literal(raw));
        }
        if let Some((path, rest)) = Path::take(tokens, roots)? {
            let default = literal_default(rest);
            if rest.is_empty() || default.is_some() {
                return Ok(Term::Path { path, default });
            }
        }
        Formula::compile(tokens, roots).map(Term::Formula)
    }

    /// Its value as raw JSON, which may hold whitespace.
    pub fn value<'a>(&'a self, scope: &Scope<'a>) -> Result<Cow<'a, str>, RenderError> {
        match self {
            Term::Literal(raw) => Ok(Cow::Borrowed(raw)),
            Term::Path { path, default } => (path.find(scope).or(default.as_deref()))
                .map(Cow::Borrowed)
                .ok_or_else(|| path.missing()),
            Term::Formula(formula) => formula.value(scope).map(Cow::Owned),
        }
    }

    pub fn reads(&self) -> Vec<Read> {
        match self {
            Term::Literal(_) => Vec::new(),
            Term::Path { path, default } => vec![path.read(default.is_none())],
            Term::Formula(formula) => formula.reads(),
        }
    }
}

fn literal_default(tokens: &[Token<'_>]) -> Option<String> {
    match tokens {
        [bar, name, argument @ ..] if bar.text == "|" && name.text == "default" => {
            token::literal(token::parenthesized(argument)?)
        }
        _ => None,
    }
}
