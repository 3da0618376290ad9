use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const STARTS: &[&str] = &[
    "",
    "phone,a\n",
    "phone\n",
    "[{\"phone\":1},",
    "{\"phone\":1}\n",
    "PK\u{3}\u{4}",
];
const PIECES: &[&str] = &[
    ",",
    ";",
    "\"",
    "\n",
    "\r",
    " ",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ":",
    "1",
    "é",
    "\"phone\"",
    "\u{feff}",
    "\0",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_give_an_error_or_one_line_objects_in_order(
        start in select(STARTS),
        pieces in vec(select(PIECES), 0..40),
        noise in prop_oneof![3 => Just(vec![]), 1 => vec(any::<u8>(), 0..20)],
    ) {
        let content = [start.as_bytes(), pieces.concat().as_bytes(), &noise].concat();
        if let Ok(loaded) = load_with(content, &Options::default()) {
            prop_assert!(loaded.rows.is_sorted_by_key(|row| row.line));
            for row in &loaded.rows {
                prop_assert!(serde_json::from_str::<Value>(&row.input).unwrap().is_object());
                prop_assert!(!row.input.contains(['\n', '\r']));
            }
        }
    }

    #[test]
    fn cells_arrive_untouched_and_survive_the_results_file(
        notes in vec("[-aé=+@' ,;\"\t\r\n\\\\]{0,8}", 1..6),
        delimiter in select(&b",;\t"[..]),
    ) {
        let mut writer = ::csv::WriterBuilder::new().delimiter(delimiter).from_writer(vec![]);
        writer.write_record(["phone", "note"]).unwrap();
        for note in &notes {
            writer.write_record(["+01", note]).unwrap();
        }
        let expected: Value = notes.iter().map(|note| json!({"phone": "+01", "note": note})).collect();

        let loaded = load(writer.into_inner().unwrap());
        prop_assert_eq!(&loaded.good(), &expected);
        prop_assert_eq!(&load(loaded.results_file()).good(), &expected);
    }
}
