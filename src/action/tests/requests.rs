//! Measuring records and building requests.

use std::io::Read;

use proptest::prelude::*;
use serde_json::json;

use super::{action, call, id, seeded, single};
use crate::action::Action;
use crate::model::Call;

const TWO: [&str; 2] = [r#"{"n":1.10}"#, r#"{"n":12345678901234567890123}"#];

fn body(action: &Action, call: &Call) -> String {
    String::from_utf8(action.request(call).unwrap().body).unwrap()
}

#[test]
fn json_records_are_an_array_or_wrapped_and_keep_their_digits() {
    let call = call(r#"{"tag":"a\"b","n":7}"#, &TWO);
    let array = format!("[{},{}]", TWO[0], TWO[1]);
    assert_eq!(body(&action("request: {path: /a}"), &call), array);
    let wrapped = action(
        "request: {path: /a, records_at: /data/rows, envelope: {n: '{{n}}', tag: 'x-{{tag}}'}}",
    );
    let expected = format!(r#"{{"n":7,"tag":"x-a\"b","data":{{"rows":{array}}}}}"#);
    assert_eq!(body(&wrapped, &call), expected);
}

#[test]
fn an_action_that_is_not_batch_capable_sends_its_one_object() {
    let action = single("request: {method: PUT, path: /a}");
    assert_eq!(body(&action, &call("{}", &TWO[..1])), TWO[0]);
    assert!(action.request(&call("{}", &TWO)).is_err());
}

#[test]
fn a_get_has_no_body() {
    let action = single("request: {method: GET, path: /a, query: {q: '{{q}}'}}");
    let request = action.request(&call(r#"{"q":"x"}"#, &["{}"])).unwrap();
    assert_eq!((&*request.path, request.body.len()), ("/a?q=x", 0));
}

#[test]
fn a_resend_is_the_same_request_with_the_batch_id_as_its_key() {
    let action = action("request: {path: /a, gzip: true, add_fields: {id: '{{record.id}}'}}");
    let call = call("{}", &TWO);
    let request = action.request(&call).unwrap();
    assert_eq!(request, action.request(&call).unwrap());
    assert_eq!(
        request.header("idempotency-key"),
        Some("b_0000000000000007")
    );
    assert_eq!(request.header("content-encoding"), Some("gzip"));

    let mut text = String::new();
    let mut decoder = flate2::read::GzDecoder::new(&request.body[..]);
    decoder.read_to_string(&mut text).unwrap();
    assert!(text.starts_with(&format!(r#"[{{"id":"{}","n":1.10}},"#, id(&call, 0))));
}

#[test]
fn a_call_parameter_stays_text_in_the_path_and_query() {
    let action = action("request: {path: '/lists/{{list}}/rows', query: {'a b': '&{{list}}'}}");
    let request = action.request(&call(r#"{"list":"../a/b?c#d%2e é"}"#, &TWO));
    let escaped = "..%2Fa%2Fb%3Fc%23d%252e%20%C3%A9";
    let expected = format!("/lists/{escaped}/rows?a%20b=%26{escaped}");
    assert_eq!(request.unwrap().path, expected);
}

#[test]
fn a_call_parameter_that_no_escape_makes_safe_refuses_its_record() {
    let action = action("request: {path: '/lists/{{list}}/rows', headers: {X-Tag: '{{tag}}'}}");
    for list in [
        json!(".."),
        json!("."),
        json!(""),
        json!(null),
        json!(["a"]),
    ] {
        let parameters = json!({"list": list, "tag": "t"}).to_string();
        assert!(
            action
                .measure(&parameters, "{}")
                .unwrap_err()
                .contains("`list`")
        );
    }
    let refusal = action.measure(r#"{"list":"l","tag":"a\r\nHost: b"}"#, "{}");
    assert!(refusal.unwrap_err().contains("`tag` goes in a header"));
}

#[test]
fn a_missing_call_parameter_takes_its_default_or_leaves_its_field_out() {
    let action = action(
        "request: {path: '/{{version}}/a', query: {dry: '{{dry}}'}}\n\
         parameters: [{name: version, default: v1}, {name: dry, required: false}]",
    );
    let path = |parameters| action.request(&call(parameters, &TWO)).unwrap().path;
    assert_eq!(path("{}"), "/v1/a");
    assert_eq!(path(r#"{"dry":true,"version":"v2"}"#), "/v2/a?dry=true");
}

#[test]
fn a_record_parameter_that_is_missing_or_blank_takes_its_default() {
    let action = action("request: {path: /a}\nparameters: [{name: s, default: new}]");
    let call = call("{}", &["{}", r#"{"a":1,"s":""}"#, r#"{"s":"old"}"#]);
    let expected = r#"[{"s":"new"},{"s":"new","a":1},{"s":"old"}]"#;
    assert_eq!(body(&action, &call), expected);
}

#[test]
fn data_that_looks_like_a_slot_is_sent_as_it_is() {
    let action = action("request: {path: /a, format: ndjson, record: {v: '{{v}}'}}");
    let object = r#"{"v":"{{record.id}}"}"#;
    assert_eq!(body(&action, &call("{}", &[object])), format!("{object}\n"));
}

#[test]
fn csv_has_a_header_and_quotes_what_would_break_a_row() {
    let action = action("request: {path: /a, format: csv}");
    let rows = [r#"{"a,":"x\"y\nz","b":1.10}"#, r#"{"b":null,"a,":[1,2]}"#];
    let expected = "\"a,\",b\n\"x\"\"y\nz\",1.10\n\"[1,2]\",\n";
    assert_eq!(body(&action, &call("{}", &rows)), expected);
    assert_eq!(body(&action, &call("{}", &[r#"{"a":""}"#])), "a\n\"\"\n");
}

#[test]
fn csv_rows_share_a_call_only_with_the_same_fields() {
    let action = action("request: {path: /a, format: csv}");
    let rows = [r#"{"a":1,"b":2}"#, r#"{"b":3,"a":4}"#, r#"{"a":5}"#];
    let shapes = rows.map(|row| action.measure("{}", row).unwrap().shape);
    assert!(shapes[0] == shapes[1] && shapes[1] != shapes[2]);
    assert!(action.request(&call("{}", &rows)).is_err());
    assert!(action.measure("{}", "{}").is_err());
}

#[test]
fn keys_are_equal_by_their_text_and_a_record_without_one_is_refused() {
    let action = action("request: {path: /a}\nrecord_key: k\nignore_key_case: true");
    let key = |value: &str| {
        action
            .measure("{}", &format!(r#"{{"k":{value}}}"#))
            .map(|it| it.key)
    };
    assert_eq!(key("7"), key(r#""7""#));
    assert_eq!(key(r#""\u00c9a""#), key(r#""éA""#));
    assert_ne!(key("7"), key("8"));
    for unfit in ["null", "\"\"", "{}"] {
        assert!(key(unfit).unwrap_err().contains("`k`"));
    }
    assert!(action.measure("{}", "{}").is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_body_is_never_longer_than_its_records_measure(
        format in prop::sample::select(vec![
            "format: json, records_at: /r, envelope: {t: 'x{{tag}}'}",
            "format: ndjson, record: [{id: '{{record.id}}'}, {v: '{{v}}'}]",
            "format: csv, add_fields: {t: '{{tag}}'}",
        ]),
        gzip: bool,
        tag in "[a-z\"&é😀]{1,8}",
        values in prop::collection::vec("(?s).{1,60}", 1..6),
    ) {
        let action = action(&format!("request: {{path: /a, gzip: {gzip}, {format}}}"));
        let parameters = json!({"tag": tag}).to_string();
        let objects: Vec<_> = values.iter().map(|v| json!({"v": v}).to_string()).collect();
        let measures = objects.iter().map(|it| action.measure(&parameters, it).unwrap());
        let envelope = measures.clone().map(|it| it.envelope_bytes).min().unwrap();
        let bound = (envelope + measures.map(|it| it.wire_bytes).sum::<u32>()) as usize;
        let sent = action.request(&call(&parameters, &objects)).unwrap().body.len();
        prop_assert!(sent <= bound && (gzip || bound <= sent + 1), "{sent} of {bound}");
    }
}
