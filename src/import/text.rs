//! A sliding window over a text file, which knows the line that it stands on.

use std::fs::File;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::ImportError;
use crate::limits::MAX_RECORD_BYTES;

/// Twice the look-ahead, so that sliding the window moves fewer bytes than it reads.
const REFILL_BYTES: usize = 2 * MAX_RECORD_BYTES;

pub struct Text {
    source: DecodeReaderBytes<File, Vec<u8>>,
    exhausted: bool,
    /// Between refills, the start of a character that the last one cut in two.
    incoming: Vec<u8>,
    window: String,
    position: usize,
    lines: LineCount,
}

impl Text {
    pub fn open(file: File, encoding: Option<&str>) -> Result<Self, ImportError> {
        let by_name = |name: &str| {
            Encoding::for_label_no_replacement(name.as_bytes())
                .ok_or_else(|| ImportError::UnknownEncoding(name.to_owned()))
        };
        // UTF-8 passes through undecoded, as a decoder would replace the bytes that we refuse.
        let encoding = encoding.map(by_name).transpose()?.filter(|e| *e != UTF_8);
        let source = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(encoding.is_none())
            .bom_override(true)
            .strip_bom(true)
            .build(file);
        let mut text = Self {
            source,
            exhausted: false,
            incoming: Vec::new(),
            window: String::new(),
            position: 0,
            lines: LineCount::default(),
        };
        let filled = text.refill();
        if text.window.bytes().take(4).any(|byte| byte == 0) {
            return Err(ImportError::NotText);
        }
        filled.map(|()| text)
    }

    /// The rest of the file, or at least more of it than the longest row.
    pub fn ahead(&self) -> &str {
        &self.window[self.position..]
    }

    pub fn line(&self) -> u64 {
        self.lines.breaks + 1
    }

    pub fn advance(&mut self, bytes: usize) -> Result<(), ImportError> {
        let passed = &self.window.as_bytes()[self.position..][..bytes];
        self.lines.add(passed);
        self.position += bytes;
        if !self.exhausted && self.ahead().len() <= MAX_RECORD_BYTES {
            self.refill()?;
        }
        Ok(())
    }

    /// Advances to the place that `find` names, showing it each byte once, or else to the end.
    pub fn skip_to(
        &mut self,
        mut find: impl FnMut(&str) -> Option<usize>,
    ) -> Result<(), ImportError> {
        while !self.ahead().is_empty() {
            match find(self.ahead()) {
                Some(place) => return self.advance(place),
                None => self.advance(self.ahead().len())?,
            }
        }
        Ok(())
    }

    fn refill(&mut self) -> Result<(), ImportError> {
        self.window.drain(..self.position);
        self.position = 0;
        let mut source = self.source.by_ref().take(REFILL_BYTES as u64);
        self.exhausted = source.read_to_end(&mut self.incoming)? < REFILL_BYTES;

        let (valid, refused) = match str::from_utf8(&self.incoming) {
            Ok(valid) => (valid, false),
            Err(error) => (
                self.incoming.utf8_chunks().next().map_or("", |c| c.valid()),
                error.error_len().is_some() || self.exhausted,
            ),
        };
        self.window.push_str(valid);
        self.incoming.drain(..valid.len());
        if refused {
            self.lines.add(self.window.as_bytes());
            return Err(ImportError::NotUtf8 { line: self.line() });
        }
        Ok(())
    }
}

/// Counts LF, CRLF and lone CR as one break each, wherever the text is cut.
#[derive(Default)]
struct LineCount {
    breaks: u64,
    ended_in_cr: bool,
}

impl LineCount {
    fn add(&mut self, text: &[u8]) {
        for at in memchr::memchr2_iter(b'\n', b'\r', text) {
            let after_cr = at
                .checked_sub(1)
                .map_or(self.ended_in_cr, |before| text[before] == b'\r');
            self.breaks += u64::from(text[at] == b'\r' || !after_cr);
        }
        if let Some(&last) = text.last() {
            self.ended_in_cr = last == b'\r';
        }
    }
}

pub fn count_breaks(text: &str) -> u64 {
    let mut count = LineCount::default();
    count.add(text.as_bytes());
    count.breaks
}

pub fn find_break(text: &str) -> Option<usize> {
    memchr::memchr2(b'\n', b'\r', text.as_bytes())
}

pub fn first_line(text: &str) -> &str {
    &text[..find_break(text).unwrap_or(text.len())]
}

/// The lines that hold anything, without their outer spaces.
pub fn filled_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.split(['\n', '\r']).map(trim);
    lines.filter(|line| !line.is_empty())
}

/// Whether a character shows as nothing: a space, or what pasting, joining files and DOS leave.
pub fn is_invisible(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

pub fn trim(text: &str) -> &str {
    text.trim_matches(is_invisible)
}
