use super::*;
use crate::limits::MAX_RECORD_BYTES;

#[test]
fn rows_read_the_same_however_they_are_laid_out() {
    let rows = ann_and_zoe();
    let (ann, zoe) = (&rows[0], &rows[1]);
    for form in [
        format!("{rows}"),
        format!("\u{feff}{rows:#}").replace('\n', "\r\n"),
        format!("[\n{ann},\n{zoe},\n]"),
        format!("{ann}\n{zoe}"),
        format!("\r{ann},\r\r{zoe},\r"),
        format!("{ann:#}\n{zoe:#}\n"),
        format!("{ann}\n{zoe}").replacen("first_name", "First Name", 1),
    ] {
        let loaded = load(&form);
        assert_eq!(
            (loaded.good(), loaded.rows.len()),
            (ann_and_zoe(), 2),
            "{form:?}"
        );
        assert_eq!(loaded.layout.columns.len(), 2);
    }
}

#[test]
fn values_keep_their_type_and_digits_on_one_line() {
    let loaded =
        load("[{\"PHONE\": 123456789012345678901234, \"a\": [\n  1.10,\n  \" ]\\\"} \"\n]}]");
    assert_eq!(
        loaded.rows[0].input,
        r#"{"phone":123456789012345678901234,"a":[1.10," ]\"} "]}"#
    );
}

#[test]
fn a_bad_line_fails_alone_even_the_first() {
    let lines = [
        "oops",
        r#"{"phone":1}"#,
        r#"{"phone":"2"#,
        "[3]",
        r#"{"a":4}"#,
        r#"{"phone":5,"Phone":6}"#,
        r#"{"phone":7}"#,
    ];
    load(lines.join("\n")).assert_rows(&[
        (1, "not valid JSON"),
        (2, ""),
        (3, "not valid JSON"),
        (4, "not a JSON object"),
        (5, "no `phone`"),
        (6, "`phone` twice"),
        (7, ""),
    ]);
}

#[test]
fn an_item_that_is_not_an_object_fails_alone() {
    let loaded = load("[\nnull,\n{\"phone\":\n1},\n\"a,b\"]");
    loaded.assert_rows(&[(2, "not a JSON object"), (3, ""), (5, "not a JSON object")]);
}

#[test]
fn an_array_with_bad_syntax_is_refused_at_its_line() {
    assert_refused("// leads\n[{\"phone\":1}]", "line 1: not valid JSON");
    assert_refused(
        "[\n{\"phone\":1},\n{\n\"phone\" 2}]",
        "line 4: not valid JSON",
    );
    assert_refused(
        "[\n{\"phone\":1},\n{\"phone\":2}",
        "line 1: the array that opens here is never closed",
    );
}

#[test]
fn a_key_that_no_row_has_refuses_the_file() {
    assert_refused(
        r#"[{"phones":1}]"#,
        "no row has the key `phone` (nearest: `phones`)",
    );
    assert_refused(
        "{\"rows\": [\n{\"phone\":1}\n]}",
        "wrapped in an outer object",
    );
}

#[test]
fn an_oversized_row_fails_alone() {
    let large = json!({"phone": "x".repeat(3 * MAX_RECORD_BYTES)});
    for file in [
        format!("[{large},\n{{\"phone\":2}}]"),
        format!("{large}\n{{\"phone\":2}}"),
    ] {
        load(file).assert_rows(&[(1, "over the limit"), (2, "")]);
    }
}
