//! A `when` expression.
//!
//! `and`, `or`, `not` and comparisons are worked out here rather than by minijinja. That keeps the
//! usual ones cheap, and lets a missing value fail its own comparison and not the whole condition.

use std::cmp::Ordering;

use super::number::Decimal;
use super::term::Term;
use super::token::{self, Token};
use super::{Read, Roots, Scope, json};

#[derive(Clone, Debug)]
pub struct Condition(Test);

#[derive(Clone, Debug)]
enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Equal(Term, Term),
    /// With the orderings that make it true.
    Ordered(Term, &'static [Ordering], Term),
    Truthy(Term),
}

impl Condition {
    /// The source may be wrapped in `{{ }}`, as a parameter's would be.
    pub fn compile(source: &str, roots: Roots<'_>) -> Result<Condition, String> {
        let source = source.trim();
        let inside = source.strip_prefix("{{");
        match token::read(inside.unwrap_or(source))? {
            (tokens, after) if after == inside.and(Some("")) => {
                Test::compile(&tokens, roots).map(Condition)
            }
            _ => Err("write a condition without `{{ }}`, as in `input.kind == 'lead'`".into()),
        }
    }

    pub fn holds(&self, scope: &Scope<'_>) -> bool {
        self.0.holds(scope)
    }

    /// Every place that it reads. None of them is required.
    pub fn reads(&self) -> Vec<Read> {
        let optional = |read| Read {
            required: false,
            ..read
        };
        self.0.reads().into_iter().map(optional).collect()
    }
}

impl Test {
    fn compile(tokens: &[Token<'_>], roots: Roots<'_>) -> Result<Test, String> {
        let depth = tokens.first().map_or(0, |first| first.depth);
        // After a dot, even `or` and `if` are the names of fields.
        let find = |signs: &[&str]| -> Vec<usize> {
            let is_sign = |&at: &usize| {
                tokens[at].depth == depth
                    && signs.contains(&tokens[at].text)
                    && (at == 0 || tokens[at - 1].text != ".")
            };
            (0..tokens.len()).filter(is_sign).collect()
        };
        let test = |tokens| Test::compile(tokens, roots);
        let term = |tokens| Term::compile(tokens, roots);
        let not = |test| Test::Not(Box::new(test));
        if !find(&["if", ","]).is_empty() {
            return term(tokens).map(Test::Truthy);
        }
        if let Some(inner) = token::parenthesized(tokens) {
            return test(inner);
        }
        if let [at, ..] = find(&["or"])[..] {
            return Ok(Test::Any(vec![
                test(&tokens[..at])?,
                test(&tokens[at + 1..])?,
            ]));
        }
        if let [at, ..] = find(&["and"])[..] {
            return Ok(Test::All(vec![
                test(&tokens[..at])?,
                test(&tokens[at + 1..])?,
            ]));
        }
        if let [0, ..] = find(&["not"])[..] {
            return test(&tokens[1..]).map(not);
        }
        if !find(&["="]).is_empty() {
            return Err("`=` is not a comparison; write `==`".into());
        }
        let [at] = find(&["==", "!=", "<", "<=", ">", ">=", "in"])[..] else {
            return term(tokens).map(Test::Truthy);
        };
        let (left, right) = (&tokens[..at], &tokens[at + 1..]);
        let orderings: &[Ordering] = match (tokens[at].text, left) {
            ("==", _) => return Ok(Test::Equal(term(left)?, term(right)?)),
            ("!=", _) => return Ok(not(Test::Equal(term(left)?, term(right)?))),
            ("<", _) => &[Ordering::Less],
            ("<=", _) => &[Ordering::Less, Ordering::Equal],
            (">", _) => &[Ordering::Greater],
            (">=", _) => &[Ordering::Greater, Ordering::Equal],
            (_, [item @ .., last]) if last.text == "not" && !item.is_empty() => {
                let positive = [item, &tokens[at..]].concat();
                return Ok(not(Test::Truthy(Term::compile(&positive, roots)?)));
            }
            _ => return term(tokens).map(Test::Truthy),
        };
        Ok(Test::Ordered(term(left)?, orderings, term(right)?))
    }

    fn holds(&self, scope: &Scope<'_>) -> bool {
        let both = |left: &Term, right: &Term, test: &dyn Fn(&str, &str) -> bool| matches!((left.value(scope), right.value(scope)), (Ok(a), Ok(b)) if test(&a, &b));
        match self {
            Test::Any(tests) => tests.iter().any(|test| test.holds(scope)),
            Test::All(tests) => tests.iter().all(|test| test.holds(scope)),
            Test::Not(test) => !test.holds(scope),
            Test::Equal(left, right) => both(left, right, &are_equal),
            Test::Ordered(left, orderings, right) => both(left, right, &|a, b| {
                order(a, b).is_some_and(|ordering| orderings.contains(&ordering))
            }),
            Test::Truthy(term) => term.value(scope).is_ok_and(|raw| is_truthy(&raw)),
        }
    }

    fn reads(&self) -> Vec<Read> {
        match self {
            Test::Any(tests) | Test::All(tests) => tests.iter().flat_map(Test::reads).collect(),
            Test::Not(test) => test.reads(),
            Test::Equal(left, right) | Test::Ordered(left, _, right) => {
                [left.reads(), right.reads()].concat()
            }
            Test::Truthy(term) => term.reads(),
        }
    }
}

/// Two strings compare as text. Cells and vars are always strings, so one that spells a number
/// compares with a number as that number.
fn order(a: &str, b: &str) -> Option<Ordering> {
    let (text_a, text_b) = (json::plain_text(a), json::plain_text(b));
    if a.starts_with('"') && b.starts_with('"') {
        return Some(text_a.cmp(&text_b));
    }
    Some(Decimal::parse(&text_a)?.compare(&Decimal::parse(&text_b)?))
}

fn are_equal(a: &str, b: &str) -> bool {
    let canonical = |raw| {
        let mut text = String::new();
        json::push_canonical(&mut text, raw);
        text
    };
    if json::is_container(a) && json::is_container(b) {
        return canonical(a) == canonical(b);
    }
    a == b || order(a, b) == Some(Ordering::Equal)
}

fn is_truthy(raw: &str) -> bool {
    match raw {
        "null" | "false" | "\"\"" => false,
        _ if json::is_container(raw) => json::atoms(raw).nth(2).is_some(),
        _ => !Decimal::parse(raw).is_some_and(|number| number.is_zero()),
    }
}
