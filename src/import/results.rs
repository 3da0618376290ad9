//! The results file, and the conventions that let it be loaded again.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use super::Layout;
use super::cells::is_numeric;
use super::json_row::{Members, Str};
use super::text::trim;

const ADDED: [&str; 4] = ["status", "error_code", "error_message", "record_id"];

/// Starts a cell that was missing or could not be read. Written out, a bad row has the shape of a
/// good one; the mark keeps it from loading until someone has corrected it.
pub const FIX: &str = "#FIX!";

pub fn mark(cell: &str) -> String {
    format!("{FIX} {cell}")
}

#[derive(Clone, Copy, Debug)]
pub struct RowOutcome<'a> {
    pub status: &'a str,
    pub error_code: &'a str,
    pub error_message: &'a str,
    pub record_id: &'a str,
}

/// Writes a job's rows and their outcomes as CSV that opens rightly in Excel.
pub struct ResultsWriter {
    headers: Vec<String>,
    positions: HashMap<String, usize>,
    delimiter: u8,
}

impl ResultsWriter {
    pub fn new(layout: &Layout) -> Self {
        let columns = layout.columns.iter();
        Self {
            headers: columns
                .clone()
                .map(|column| column.header.clone())
                .collect(),
            positions: columns.map(|column| column.key.clone()).zip(0..).collect(),
            delimiter: layout.delimiter.unwrap_or(b','),
        }
    }

    pub fn header(&mut self, out: &mut Vec<u8>) {
        // Without a byte-order mark, Excel reads the file in the machine's legacy encoding.
        out.extend_from_slice("\u{feff}".as_bytes());
        self.write_line(self.headers.iter().map(String::as_str).chain(ADDED), out);
    }

    /// `input` is a [`Row::input`](super::Row::input) of the file that gave the layout.
    pub fn row(&mut self, input: &str, outcome: RowOutcome<'_>, out: &mut Vec<u8>) {
        let mut cells = vec![Cow::Borrowed(""); self.headers.len()];
        let members = serde_json::from_str::<Members<'_>>(input);
        for (Str(key), value) in members.into_iter().flat_map(|members| members.0) {
            if let Some(&position) = self.positions.get(&*key) {
                cells[position] = as_cell(value.get());
            }
        }
        let added = [
            outcome.status,
            outcome.error_code,
            outcome.error_message,
            outcome.record_id,
        ];
        self.write_line(cells.iter().map(AsRef::as_ref).chain(added), out);
    }

    fn write_line<'a>(&self, cells: impl Iterator<Item = &'a str>, out: &mut Vec<u8>) {
        for (position, cell) in cells.enumerate() {
            if position > 0 {
                out.push(self.delimiter);
            }
            // Any usual delimiter is quoted, as Excel splits on its region's, whatever ours is.
            let needs_quotes = |byte| byte == self.delimiter || b"\",;\t\r\n".contains(&byte);
            let guard = if needs_guard(cell) { "'" } else { "" };
            if cell.bytes().any(needs_quotes) {
                out.extend(format!("\"{guard}{}\"", cell.replace('"', "\"\"")).bytes());
            } else {
                out.extend_from_slice(guard.as_bytes());
                out.extend_from_slice(cell.as_bytes());
            }
        }
        out.extend_from_slice(b"\r\n");
    }
}

fn as_cell(json: &str) -> Cow<'_, str> {
    match json {
        "null" => "".into(),
        _ if json.starts_with('"') => {
            serde_json::from_str(json).map_or(json.into(), |Str(text)| text)
        }
        _ => json.into(),
    }
}

/// Whether a spreadsheet would run a cell as a formula. One that already has a `'` before its
/// formula gets another, so that taking one off always gives back the original.
fn needs_guard(cell: &str) -> bool {
    let cell = cell.trim_start_matches(['\'', ' ']);
    match cell.bytes().next() {
        Some(b'=' | b'@' | b'\t' | b'\r' | b'\n') => true,
        Some(b'+' | b'-') => !is_numeric(cell),
        _ => false,
    }
}

/// A cell of a results file, as it was before it was written there.
pub fn unguard(cell: &str) -> &str {
    let bare = cell.strip_prefix('\'');
    bare.filter(|bare| needs_guard(bare)).unwrap_or(cell)
}

/// Where a header has the columns that a results file adds; empty for any other file. They are
/// known by standing together, so an input's own `status` column is not taken for one of them.
pub fn added_columns(names: &[&str]) -> Range<usize> {
    let are_added = |names: &[&str]| names.iter().map(|name| trim(name)).eq(ADDED);
    let start = names.windows(ADDED.len()).rposition(are_added);
    start.map_or(0..0, |start| start..start + ADDED.len())
}

/// The problem of a results file's row that was delivered, and of one that may have been.
pub const SENT_BEFORE: [&str; 2] = [
    "an earlier load delivered or completed this row; clear its status to send it again",
    "an earlier load may have delivered this row, or still may; clear its status to send it again",
];

/// Why a row of a results file must not be sent again, given its added cells.
pub fn already_sent([status, error_code, error_message]: [&str; 3]) -> Option<&'static str> {
    let [delivered, in_doubt] = SENT_BEFORE;
    match (trim(status), trim(error_code)) {
        ("", _) => None,
        ("delivered" | "completed", _) => Some(delivered),
        ("unknown" | "pending" | "running", _) | (_, "outcome_unknown") => Some(in_doubt),
        // A row that is held back has its reason in the next results file, and must be held again.
        _ => SENT_BEFORE
            .into_iter()
            .find(|why| error_message.ends_with(why)),
    }
}
