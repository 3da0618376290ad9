//! Recognises what a spreadsheet leaves among the data that it saves.

use super::cells::is_numeric;

const ERRORS: [&str; 9] = [
    "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
];

const TOTALS: [&str; 4] = ["total", "totals", "subtotal", "grand total"];
/// The shortest phone number.
const FEWEST_PHONE_DIGITS: usize = 7;

pub fn is_error(cell: &str) -> bool {
    ERRORS.contains(&cell)
}

/// Whether a cell is a long whole number as Excel shortens it: `1.20256E+10` or `1,20256E+10`.
pub fn is_abbreviated(cell: &str) -> bool {
    let [
        b'1'..=b'9',
        fraction @ ..,
        b'E',
        b'+',
        tens @ b'0'..=b'9',
        ones @ b'0'..=b'9',
    ] = cell.as_bytes()
    else {
        return false;
    };
    let whole_digits = usize::from((tens - b'0') * 10 + (ones - b'0')) + 1;
    let shown_digits = match fraction {
        [] => 1,
        [b'.' | b',', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => digits.len() + 1,
        _ => return false,
    };
    whole_digits >= FEWEST_PHONE_DIGITS && shown_digits < whole_digits
}

/// Whether a row is the word `Total` and amounts. With a phone number, it is a firm of that name.
pub fn is_totals_row<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut filled = cells.filter(|cell| !cell.is_empty());
    let label = filled.next().unwrap_or_default().trim_end_matches(':');
    let is_amount = |cell: &str| {
        let whole = cell.split(['.', ',']).next().unwrap_or_default();
        is_numeric(cell) && whole.len() < FEWEST_PHONE_DIGITS
    };
    TOTALS.iter().any(|word| word.eq_ignore_ascii_case(label)) && filled.all(is_amount)
}
