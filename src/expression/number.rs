//! JSON numbers as exact decimals, so that long ones are neither rounded nor confused.

use std::cmp::Ordering;

/// `sign × 0.digits × 10^exponent`, with no zero at either end of the digits.
#[derive(Debug, PartialEq, Eq)]
pub struct Decimal {
    sign: i8,
    exponent: i64,
    digits: String,
}

impl Decimal {
    /// Reads a number in JSON's spelling.
    pub fn parse(text: &str) -> Option<Decimal> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if !is_number(text) {
            return None;
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        let point = significant.len() as i64 - fraction.len() as i64;
        let (sign, exponent) = match significant {
            "" => (0, 0),
            _ => (
                if text.starts_with('-') { -1 } else { 1 },
                exponent.parse::<i64>().ok()?.checked_add(point)?,
            ),
        };
        Some(Decimal {
            sign,
            exponent,
            digits: significant.trim_end_matches('0').into(),
        })
    }

    pub fn is_zero(&self) -> bool {
        self.sign == 0
    }

    pub fn compare(&self, other: &Decimal) -> Ordering {
        let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        let size = if self.sign < 0 { size.reverse() } else { size };
        self.sign.cmp(&other.sign).then(size)
    }
}

/// Whether the text is a number as JSON spells them.
pub fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && text.ends_with(|c: char| c.is_ascii_digit())
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
