//! The text of a workbook's cell.

use std::borrow::Cow;

use calamine::{DataRef, ExcelDateTime, Style};

/// From here on, a 64-bit float does not hold every whole number.
const FIRST_INEXACT: f64 = (1u64 << 53) as f64;

/// What a format such as `00000` or `+0` adds to a whole number. People use these to keep the
/// start of a postcode or phone number, so it is part of the value that they see.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    plus: bool,
    width: usize,
}

impl Digits {
    pub fn of(style: &Style) -> Self {
        let format = style.number_format.as_ref();
        Self::of_code(format.map_or("", |format| &format.format_code))
    }

    fn of_code(code: &str) -> Self {
        let code = code.replace("\".\"", "").replace("\\.", "");
        let code = code.replace(['"', '\\', '-', ' ', '(', ')'], "");
        let places = code.strip_prefix('+').unwrap_or(&code);
        if !places.bytes().all(|place| matches!(place, b'0' | b'#')) {
            return Self::default();
        }
        Self {
            plus: code.starts_with('+'),
            // Every place from the first `0` on is shown. No format is longer than 255.
            width: places.trim_start_matches('#').len().min(255),
        }
    }
}

pub fn is_rounded(value: &DataRef<'_>) -> bool {
    matches!(value, DataRef::Float(number) if number.abs() >= FIRST_INEXACT)
}

pub fn text<'a>(value: &'a DataRef<'_>, digits: Digits) -> Cow<'a, str> {
    match value {
        DataRef::Empty => "".into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.into()
        }
        DataRef::Bool(true) => "TRUE".into(),
        DataRef::Bool(false) => "FALSE".into(),
        DataRef::Int(whole) => whole.to_string().into(),
        DataRef::Float(float) => number(*float, digits).into(),
        DataRef::DateTime(moment) => date_or_time(moment).into(),
        DataRef::Error(error) => error.to_string().into(),
    }
}

fn number(value: f64, Digits { plus, width }: Digits) -> String {
    if value.fract() != 0.0 {
        // Excel shows 15 digits, so that 0.1 + 0.2 reads 0.3.
        format!("{value:.14e}").parse().unwrap_or(value).to_string()
    } else if value < 0.0 {
        value.to_string()
    } else {
        format!("{}{value:0width$}", if plus { "+" } else { "" })
    }
}

fn date_or_time(moment: &ExcelDateTime) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || days < 1.0 {
        let seconds = (days.abs() * 86_400.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        return format!(
            "{sign}{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date}T{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phone_format_keeps_the_zeros_that_it_shows() {
        for (code, shown) in [
            (r###"0#" "##" "##" "##" "##"###, "0612345678"),
            (r###"0#"."##"."##"."##"."##"###, "0612345678"),
            (r"\(000\)\ 000\-0000", "0612345678"),
            ("###########0", "612345678"),
            ("0.0000000000", "612345678"),
        ] {
            assert_eq!(
                number(612_345_678.0, Digits::of_code(code)),
                shown,
                "{code}"
            );
        }
    }
}
