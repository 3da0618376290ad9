//! Cuts an expression into tokens: enough to find its end, its paths and its literals.

use serde_json::value::RawValue;

use super::json;
use crate::limits::MAX_EXPRESSION_TOKENS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Number,
    Quoted,
    Sign,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// How many brackets enclose it. A bracket does not enclose itself.
    pub depth: usize,
    /// The source from this token on.
    onward: &'a str,
}

/// Reads tokens up to the `}}` that ends the expression, and gives what follows that, if it came.
pub fn read(source: &str) -> Result<(Vec<Token<'_>>, Option<&str>), String> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let mut depth = 0_usize;
    let mut onward = source.trim_start();
    while let Some(first) = onward.chars().next() {
        if depth == 0 && onward.starts_with("}}") {
            return Ok((tokens, Some(&onward[2..])));
        }
        if tokens.len() == MAX_EXPRESSION_TOKENS {
            return Err(format!(
                "an expression has more than {MAX_EXPRESSION_TOKENS} words and signs; shorten it"
            ));
        }
        let after_dot = tokens.last().is_some_and(|last| last.text == ".");
        let (kind, length) = match first {
            '"' | '\'' => (Kind::Quoted, quoted_length(onward, first)?),
            '0'..='9' if !after_dot => (Kind::Number, number_length(onward)),
            _ if is_word(first) => (
                Kind::Word,
                onward.find(|c| !is_word(c)).unwrap_or(onward.len()),
            ),
            _ => match onward.get(..2) {
                Some("==" | "!=" | "<=" | ">=" | "//" | "**") => (Kind::Sign, 2),
                _ => (Kind::Sign, first.len_utf8()),
            },
        };
        let (text, rest) = onward.split_at(length);
        depth = depth.saturating_sub(matches!(text, ")" | "]" | "}").into());
        tokens.push(Token {
            kind,
            text,
            depth,
            onward,
        });
        depth += usize::from(matches!(text, "(" | "[" | "{"));
        onward = rest.trim_start();
    }
    Ok((tokens, None))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn quoted_length(text: &str, quote: char) -> Result<usize, String> {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return Ok(at + 1);
        } else if c == '\\' {
            chars.next();
        }
    }
    Err(format!("a {quote} in an expression is never closed"))
}

fn number_length(text: &str) -> usize {
    let mut previous = ' ';
    let ends = |c: char| {
        let exponent_sign = matches!(c, '+' | '-') && matches!(previous, 'e' | 'E');
        previous = c;
        !(c.is_ascii_alphanumeric() || c == '_' || c == '.' || exponent_sign)
    };
    text.find(ends).unwrap_or(text.len())
}

/// The text that a run of tokens was read from.
pub fn source<'a>(tokens: &[Token<'a>]) -> &'a str {
    match (tokens.first(), tokens.last()) {
        (Some(first), Some(last)) => {
            &first.onward[..first.onward.len() - last.onward.len() + last.text.len()]
        }
        _ => "",
    }
}

/// What is inside the parentheses, if one pair encloses all the rest.
pub fn parenthesized<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let [open, inner @ .., close] = tokens else {
        return None;
    };
    let one_pair = inner.iter().all(|token| token.depth > open.depth);
    (open.text == "(" && close.text == ")" && one_pair).then_some(inner)
}

/// The JSON that the tokens spell, if they are a literal that needs no computing.
pub fn literal(tokens: &[Token<'_>]) -> Option<String> {
    let text = match source(tokens) {
        "none" | "None" => "null",
        "True" => "true",
        "False" => "false",
        text => text,
    };
    let mut raw = String::new();
    match tokens {
        [only] if only.kind == Kind::Quoted && !text.contains('\\') => {
            json::push_string(&mut raw, &text[1..text.len() - 1]);
        }
        _ => json::push_compact(
            &mut raw,
            serde_json::from_str::<&RawValue>(text).ok()?.get(),
        ),
    }
    Some(raw)
}
