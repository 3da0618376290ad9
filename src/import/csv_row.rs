//! Takes one CSV row apart.
//!
//! The `csv` crate reads an unclosed quote as one cell that runs on through the rows after it, and
//! does not report it. Here such a quote spoils only the line that it is on.

use super::cells::{Cells, Fault, is_numeric};
use super::text::{filled_lines, first_line};

/// Reads the row at the start of `text` and returns its length, without its line break.
pub fn split(mut text: &str, delimiter: u8, cells: &mut Cells) -> usize {
    cells.clear();
    let mut start = 0;
    loop {
        let rest = &text[start..];
        let length = if let Some((inside, length)) = quoted(rest, delimiter) {
            if inside.contains('"') {
                cells.push(&inside.replace("\"\"", "\""));
            } else {
                cells.push(inside);
            }
            length
        } else {
            if rest.starts_with('"') && cells.fault.is_none() {
                cells.fault = Some(Fault::BrokenQuote { cell: cells.len() });
                text = &text[..start + first_line(rest).len()];
            }
            let end = memchr::memchr3(delimiter, b'\n', b'\r', rest.as_bytes());
            let cell = &rest[..end.unwrap_or(rest.len())];
            let unspaced = cell.strip_prefix(' ').filter(|_| cells.spaced && start > 0);
            cells.push(unspaced.unwrap_or(cell));
            cell.len()
        };
        let end = start + length;
        if text.as_bytes().get(end) != Some(&delimiter) {
            return end;
        }
        start = end + 1;
    }
}

fn ends_cell(byte: u8, delimiter: u8) -> bool {
    byte == delimiter || byte == b'\n' || byte == b'\r'
}

/// If `text` starts with a well-quoted cell: what is between its quotes, and its whole length.
fn quoted(text: &str, delimiter: u8) -> Option<(&str, usize)> {
    let bytes = text.as_bytes();
    let past_spaces = |from: usize| {
        let is_padding = |&&byte: &&u8| byte == b' ' && byte != delimiter;
        from + bytes[from..].iter().take_while(is_padding).count()
    };
    let open = past_spaces(0);
    if bytes.get(open) != Some(&b'"') {
        return None;
    }
    let mut close = open + 1;
    loop {
        close += memchr::memchr(b'"', &bytes[close..])?;
        if bytes.get(close + 1) != Some(&b'"') {
            break;
        }
        close += 2;
    }
    let end = past_spaces(close + 1);
    let closes_cell = bytes.get(end).is_none_or(|&b| ends_cell(b, delimiter));
    closes_cell.then(|| (&text[open + 1..close], end))
}

/// Whether a row of several lines is really several rows, joined by two stray quotes.
///
/// It is if each line alone has the table's `width`, and either the joined row has not, or one
/// column holds a number on every line. An address or a note with a line break does neither.
pub fn joins_rows(row: &str, delimiter: u8, width: usize, joined_fits: bool) -> bool {
    let mut always_numeric = vec![true; width];
    let mut cells = Cells::default();
    let mut lines = 0;
    for line in filled_lines(row) {
        split(line, delimiter, &mut cells);
        if !(cells.width()..=cells.len()).contains(&width) {
            return false;
        }
        for (numeric, cell) in always_numeric.iter_mut().zip(cells.iter()) {
            *numeric &= is_numeric(cell.trim_matches('"'));
        }
        lines += 1;
    }
    lines > 1 && (!joined_fits || always_numeric.contains(&true))
}
