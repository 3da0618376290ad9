//! One row of a table as text, whether it comes from CSV or a workbook.

use super::text::trim;
use crate::expression::json;
use crate::limits::{MAX_COLUMNS, MAX_RECORD_BYTES};

/// What a reader found wrong with a row while taking it apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    BrokenQuote { cell: usize },
    TooLarge,
}

impl Fault {
    pub fn describe(self) -> String {
        match self {
            Self::BrokenQuote { cell } => format!(
                "the quote that opens cell {} is not closed at that cell's end; \
                 close or remove it, and write a quote inside quotes twice",
                cell + 1
            ),
            Self::TooLarge => format!(
                "the row is over the limit of {MAX_RECORD_BYTES} bytes or {MAX_COLUMNS} cells; \
                 shorten it"
            ),
        }
    }
}

/// Reused from row to row, so that reading allocates nothing.
#[derive(Default)]
pub struct Cells {
    pub line: u64,
    pub fault: Option<Fault>,
    /// The cells whose number is too long for a workbook to have kept exactly.
    pub rounded: Vec<usize>,
    /// Whether a space that starts any cell but the first is part of the delimiter.
    pub spaced: bool,
    text: String,
    ends: Vec<usize>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.fault = None;
        self.rounded.clear();
        self.text.clear();
        self.ends.clear();
    }

    /// Adds a cell. From the first that does not fit, the row is too large and takes no more.
    pub fn push(&mut self, cell: &str) {
        if self.text.len() + cell.len() > MAX_RECORD_BYTES || self.len() == MAX_COLUMNS {
            self.fault = Some(Fault::TooLarge);
        }
        if self.fault != Some(Fault::TooLarge) {
            self.text.push_str(cell);
            self.ends.push(self.text.len());
        }
    }

    /// Adds empty cells until there are `len`.
    pub fn pad_to(&mut self, len: usize) {
        for _ in self.len()..len.min(MAX_COLUMNS) {
            self.push("");
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(&self.text[start..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.iter().filter(|cell| !trim(cell).is_empty())
    }

    /// The number of cells, not counting the empty ones at the end.
    pub fn width(&self) -> usize {
        let is_filled = |&index: &usize| self.get(index).is_some_and(|cell| !trim(cell).is_empty());
        (0..self.len()).rfind(is_filled).map_or(0, |last| last + 1)
    }

    /// Whether no cell needs an escape in JSON.
    pub fn is_plain(&self) -> bool {
        json::is_plain(&self.text)
    }

    pub fn is_blank(&self) -> bool {
        self.fault.is_none() && trim(&self.text).is_empty()
    }
}

/// Whether a cell is a number, a date or a phone number: digits and their punctuation.
pub fn is_numeric(cell: &str) -> bool {
    let digits = cell.strip_prefix('+').unwrap_or(cell);
    let allowed = |byte: u8| byte.is_ascii_digit() || b" ().,-".contains(&byte);
    digits.bytes().all(allowed) && digits.bytes().any(|byte| byte.is_ascii_digit())
}
