use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::limits::{MAX_NESTING, MAX_RECORD_BYTES};

const ROOTS: Roots<'_> = &["input", "var"];

fn compile(value: impl Into<Value>) -> Result<Template, Vec<CompileError>> {
    Template::compile_json(&value.into().to_string(), ROOTS)
}

fn with_input<T>(input: &str, use_scope: impl FnOnce(&Scope<'_>) -> T) -> T {
    let mut fields = Fields::default();
    use_scope(&Scope::new(&[("input", fields.split(input).unwrap())]))
}

fn render(text: &str, input: &str) -> Result<String, RenderError> {
    let template = compile(text).unwrap();
    let mut out = String::new();
    let rendered = with_input(input, |scope| template.render(scope, &mut out));
    assert!(rendered.is_ok() || out.is_empty());
    rendered.map(|()| out)
}

fn holds(condition: &str, input: &str) -> bool {
    let condition = Condition::compile(condition, ROOTS).unwrap();
    with_input(input, |scope| condition.holds(scope))
}

#[test]
fn a_whole_expression_keeps_its_type_and_digits() {
    let input = r#" {"n": 12345678901234567890.10, "First Name": "Zoë", "a": {"b": [1,
        "x y"]}, "pr\u00e9nom": true, "d": 1, "d": 2} "#;
    for (text, expected) in [
        ("{{input.n}}", "12345678901234567890.10"),
        ("{{ input['First Name'] }}", r#""Zoë""#),
        ("{{input.a}}", r#"{"b":[1,"x y"]}"#),
        ("{{input.a.b[1]}}", r#""x y""#),
        ("{{input.a.b[-1]}}", r#""x y""#),
        ("{{input.prénom}}", "true"),
        ("{{input.d}}", "2"),
        ("{{input.z.y | default(1.10)}}", "1.10"),
        ("{{input.z | default(none)}}", "null"),
        ("{{input.z | default(input.n)}}", "12345678901234567890.10"),
        ("{{input.n ~ ''}}", r#""12345678901234567890.10""#),
        ("{{input.d}} {{input.a.b}}", r#""2 [1,\"x y\"]""#),
        ("{{ {'k': {'j': input.d}} }}", r#"{"k":{"j":2}}"#),
        ("{{ '{{' }}x}}", r#""{{x}}""#),
    ] {
        assert_eq!(render(text, input).unwrap(), expected, "{text}");
    }
    assert_eq!(render("{{input}}", "{ \"a\" :\n1 }").unwrap(), r#"{"a":1}"#);
}

#[test]
fn a_calculation_refuses_a_number_that_it_would_round() {
    let twice = |input| render("{{input.n * 2}}", input);
    assert_eq!(twice(r#"{"n":1.250}"#).unwrap(), "2.5");
    assert_eq!(
        twice(r#"{"n":12345678901234567891}"#).unwrap(),
        "24691357802469135782"
    );
    let field = "input.n".into();
    assert_eq!(
        twice(r#"{"n":12345678901234567890.10}"#),
        Err(RenderError::Inexact { field })
    );
}

#[test]
fn a_missing_field_is_named_unless_the_expression_allows_for_it() {
    for text in [
        "{{input.a.b}}",
        "x{{input.a.b}}",
        "{{input.a.b | int}}",
        "{{[input.z | default(1), input.a.b]}}",
    ] {
        let error = render(text, r#"{"a":null}"#).unwrap_err();
        assert_eq!(error.field(), Some("input.a.b"), "{text}");
    }
    for text in [
        "{{input.a | trim | lower | default('x')}}",
        "{{input.a if input.a is defined else 'x'}}",
    ] {
        assert_eq!(render(text, "{}").unwrap(), r#""x""#);
    }
}

#[test]
fn an_address_is_hashed_and_a_null_one_stays_null() {
    let hash = |input| render("{{input.e | trim | lower | sha256}}", input).unwrap();
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(hash(r#"{"e":" ABC "}"#), format!("\"{abc}\""));
    assert_eq!(hash(r#"{"e":null}"#), "null");
}

#[test]
fn data_is_never_evaluated_or_quoted_in_an_error() {
    let input = r#"{"a":"{{input.b}}","b":"private"}"#;
    assert_eq!(
        render("{{input.a | trim}}", input).unwrap(),
        r#""{{input.b}}""#
    );
    let error = render("{{input.b | int}}", input).unwrap_err();
    assert!(!error.to_string().contains("private"));
    let error = Fields::default().split("\"private\"").unwrap_err();
    assert!(!error.contains("private"));
}

#[test]
fn output_is_bounded_but_the_largest_record_passes() {
    let input = json!({"a": "x".repeat(MAX_RECORD_BYTES - 8)}).to_string();
    assert!(render("{{input.a | replace('x', 'y') | title}}", &input).is_ok());
    assert_eq!(
        render(&"{{input.a}}".repeat(9), &input),
        Err(RenderError::TooLarge)
    );
    assert!(render("{{input.a | replace('x', input.a)}}", &input).is_err());
    assert!(render("{{[1] * input.n}}", r#"{"n":99999999}"#).is_err());
}

#[test]
fn only_one_sound_object_is_split() {
    let nested = |depth| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    let mut fields = Fields::default();
    assert!(fields.split(&nested(MAX_NESTING - 1)).is_ok());
    assert!(fields.split(r#"{"a":"\ud83d\ude00 \\ud800"}"#).is_ok());
    let (deep, deeper) = (nested(MAX_NESTING), nested(100_000));
    for text in [
        "",
        "[]",
        "{}{}",
        r#"{"a":01}"#,
        r#"{"a":"\ud800"}"#,
        &deep,
        &deeper,
    ] {
        assert!(fields.split(text).is_err(), "{text:.20}");
    }
}

#[test]
fn every_compile_error_comes_with_its_path() {
    let value = json!({"a": ["ok", "{{inptu.x}}"], "b": "{{input.x | lowr}}", "c": "{{input.x",
        "d": "{{input.x +}}", "e": "{{input.x.lower()}}", "f": "{% if x %}", "g": "{{}}"});
    let errors = compile(value).unwrap_err();
    let paths: Vec<_> = errors.iter().map(|error| error.path.join("/")).collect();
    assert_eq!(paths, ["a/1", "b", "c", "d", "e", "f", "g"]);
    assert!(errors[0].message.contains("`inptu`"));
    assert!(errors[1].message.contains("`lowr`"));
}

#[test]
fn plain_text_has_no_quotes_or_escapes() {
    let (template, mut out) = (
        compile("{{input.list}}/{{input.n}}").unwrap(),
        String::new(),
    );
    with_input(r#"{"list":"a\/b","n":1.0}"#, |scope| {
        template.render_text(scope, &mut out)
    })
    .unwrap();
    assert_eq!(out, "a/b/1.0");
}

#[test]
fn a_template_says_what_it_reads_and_needs() {
    let value = json!([
        "{{input.a.b}}",
        "{{var.v | default(1)}}",
        "{{input['c d'] | lower}}"
    ]);
    let reads = compile(value).unwrap().reads();
    let seen: Vec<_> = (reads.iter())
        .map(|read| (&*read.root, read.field.as_deref().unwrap(), read.required))
        .collect();
    assert_eq!(
        seen,
        [
            ("input", "a", true),
            ("var", "v", false),
            ("input", "c d", true)
        ]
    );
}

#[test]
fn a_path_through_null_equals_nothing_and_spoils_nothing_else() {
    let input = r#"{"error":null,"n":1}"#;
    for (condition, expected) in [
        ("input.error.code == 'x'", false),
        ("input.error.code == none", false),
        ("input.error.code == input.other", false),
        ("input.error.code < 5 or input.error.code >= 5", false),
        ("input.error.code | lower == 'x'", false),
        ("input.error.code in ['x']", false),
        ("input.error.code not in ['x']", true),
        ("input.error.code != 'x'", true),
        ("input.error == null", true),
        ("input.error.code is not defined", true),
        ("input.error.code == 'x' or input.n == 1", true),
        ("{{ not (input.error.code and input.n) }}", true),
    ] {
        assert_eq!(holds(condition, input), expected, "{condition}");
    }
}

#[test]
fn conditions_compare_numbers_exactly_even_when_a_cell_holds_them() {
    let input = r#"{"cell":"10","zip":"010","long":12345678901234567890.10,"low":-0.5}"#;
    assert!(holds("input.cell > 9 and input.cell == 1e1", input));
    assert!(holds("input.cell < '9' and input.zip != 10", input));
    assert!(holds("input.long == 12345678901234567890.1", input));
    assert!(holds("input.long < 12345678901234567890.11", input));
    assert!(holds("input.low < -0.05 and input.low > -1", input));
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "[a-c \"\\\\\n{}é😀]{0,6}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[ab]", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn copying_and_computing_agree(
        value in any_value(),
        path in r"input\.a(\.a|\['b'\]|\[0\]){0,2}( \| default\((1\.10|'x'|none)\))?",
        before in "x?",
    ) {
        let input = format!("{:#}", json!({"a": value}));
        let copied = render(&format!("{before}{{{{{path}}}}}"), &input);
        prop_assert_eq!(&copied, &render(&format!("{before}{{{{({path})}}}}"), &input));
        if let Ok(raw) = copied {
            prop_assert!(!raw.contains('\n') && serde_json::from_str::<Value>(&raw).is_ok());
        }
    }

    #[test]
    fn any_source_is_refused_or_renders_json(
        source in r#"(input|\.a|[()\[\]{}'"|=<é,-]|==| not | in | or | is |1|default){0,8}"#,
    ) {
        with_input(r#"{"a":[1]}"#, |scope| {
            let _ = Condition::compile(&source, ROOTS).map(|condition| condition.holds(scope));
            let mut out = String::new();
            if let Ok(template) = compile(format!("{{{{{source}}}}}"))
                && template.render(scope, &mut out).is_ok()
            {
                assert!(serde_json::from_str::<Value>(&out).is_ok());
            }
        });
    }
}
