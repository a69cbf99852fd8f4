//! The scanner against serde_json, and the calendar against jiff.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Tree, json};
use wasmhouse_values::json::{
    Kind, ToJson, Value, contains, lines, quoted, short_digits, validate,
};
use wasmhouse_values::schema::Schema;
use wasmhouse_values::time::{self, Moment};

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        r#"["\\{}\[\],: \n\x00-\x1fa-c]{0,40}"#,
        ".{0,20}",
        r#"[\\"é{]{50,140}"#
    ]
}

fn tree() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![
        Just(Tree::Null),
        any::<bool>().prop_map(Tree::from),
        any::<i64>().prop_map(Tree::from),
        (-1000..1000).prop_map(|eighths| json!(f64::from(eighths) / 8.0)),
        text().prop_map(Tree::from),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Tree::from),
            prop::collection::vec((text(), inner), 0..6)
                .prop_map(|fields| Tree::Object(fields.into_iter().collect())),
        ]
    })
}

fn rebuilt(value: Value) -> Tree {
    match value.kind() {
        Kind::Object => Tree::Object(
            value
                .fields()
                .map(|field| (field.name().into(), rebuilt(field.value)))
                .collect(),
        ),
        Kind::Array => value.items().map(rebuilt).collect(),
        Kind::String => value.as_str().unwrap().into(),
        _ => serde_json::from_str(value.json()).unwrap(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn spans_hold_what_serde_wrote(tree in tree(), pretty: bool) {
        let text = if pretty { format!(" {tree:#}\n") } else { tree.to_string() };
        prop_assert_eq!(rebuilt(Value::parse(&text).unwrap()), tree);
    }

    #[test]
    fn damaged_text_is_judged_as_serde_judges_it(
        tree in tree(), at: prop::sample::Index, cut in 0..3_usize, put in r#"["\\{}\[\],:0u.\- \n\x00]{0,2}"#,
    ) {
        let mut characters: Vec<char> = tree.to_string().chars().collect();
        let at = at.index(characters.len());
        characters.splice(at..(at + cut).min(characters.len()), put.chars());
        let text: String = characters.into_iter().collect();
        let serde = serde_json::from_str::<Tree>(&text);
        prop_assume!(!serde.as_ref().is_err_and(|error| error.to_string().contains("out of range")));
        prop_assert_eq!(validate(&text).is_ok(), serde.is_ok(), "{}", text);
        // Reading it unchecked must end, and must not panic.
        prop_assert!(Value::trusted(&text).fields().count() + Value::trusted(&text).items().count() <= text.len());
    }

    #[test]
    fn an_inner_object_is_seen_and_a_bracket_in_a_string_is_not(tree in tree()) {
        fn has_inner(tree: &Tree) -> bool {
            let mut inner = tree.as_array().into_iter().flatten().chain(tree.as_object().into_iter().flat_map(|it| it.values()));
            inner.any(|it| it.is_object() || has_inner(it))
        }
        prop_assert_eq!(Value::trusted(&tree.to_string()).has_inner_object(), has_inner(&tree));
    }

    #[test]
    fn a_field_is_taken_only_by_its_own_name(name in "[ab\\\\]{0,20}", at: prop::sample::Index, is_same: bool) {
        let mut other = name.clone();
        if !is_same {
            other.replace_range(at.index(name.len() + 1).., "c");
        }
        let (object, key) = (json!({&name: 1}).to_string(), quoted(&other));
        let mut fields = Value::trusted(&object).fields();
        prop_assert_eq!(fields.clone().next().unwrap().is(&other), is_same);
        prop_assert_eq!(fields.next_if_key(Value::trusted(&key)).map(|it| it.value.json()), is_same.then_some("1"));
        prop_assert_eq!(fields.count(), usize::from(!is_same));
    }

    #[test]
    fn text_is_searched_and_split_as_std_does(text in "[ab_\n]{0,3}x{0,130}[ab_\n]{0,70}", needle in "[ab_]{2,5}") {
        prop_assert_eq!(contains(&text, &needle), text.contains(&needle));
        prop_assert!(lines(&text).eq(text.split_terminator('\n')));
    }

    #[test]
    fn digits_are_read_as_std_does(text in "[0-9]{0,9}[0-9/:é.-]?[0-9]{0,9}") {
        prop_assert_eq!(short_digits(text.as_bytes()), text.parse().ok().filter(|_| text.len() <= 16));
        prop_assert_eq!(Value::trusted(&text).as_i64(), text.parse().ok());
    }

    #[test]
    fn quoted_text_reads_back(text in text()) {
        prop_assert_eq!(serde_json::from_str::<String>(&quoted(&text)).unwrap(), text);
    }

    #[test]
    fn times_are_written_and_read_as_jiff_does(micros in -62_135_596_800_000_000_i64..253_402_000_000_000_000) {
        let moment = Moment::from_ticks(micros, 6);
        let mut text = String::new();
        time::push_date_time(&mut text, moment, 6);
        text.push('Z');
        prop_assert_eq!(&text, &format!("{:.6}", jiff::Timestamp::from_microsecond(micros).unwrap()));
        prop_assert_eq!(time::parse_date_time(&text), Some(time::Written { wall: moment, offset: Some(0) }));
    }
}

#[test]
fn nesting_stops_at_128() {
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(validate(&nested(128)), Ok(()));
    assert_eq!(
        validate(&nested(129)).unwrap_err().to_string(),
        "nesting deeper than 128 levels at byte 128"
    );
}

#[test]
fn surrogates_count_only_in_pairs() {
    assert_eq!(
        Value::parse(r#""\ud83d\ude00""#).unwrap().as_str().unwrap(),
        "😀"
    );
    for lone in [r#""\ud83d""#, r#""\ude00""#, r#""\ud83d\u0041""#] {
        assert!(validate(lone).is_err(), "{lone}");
    }
}

#[test]
fn a_field_is_found_however_its_name_is_escaped() {
    let object = Value::parse(r#"{"\u0069d":1,"a\\n":2}"#).unwrap();
    assert_eq!(object.get("id").and_then(Value::as_i64), Some(1));
    assert_eq!(object.get("a\\n").and_then(Value::as_i64), Some(2));
    assert_eq!(object.get("a\\\\n"), None);
}

#[test]
fn lines_split_on_line_feeds_alone() {
    assert_eq!(
        lines("a\u{2028}b\n\nc\r\n").collect::<Vec<_>>(),
        ["a\u{2028}b", "", "c\r"]
    );
}

#[test]
fn dates_that_do_not_exist_are_not_read() {
    for text in [
        "2023-02-29",
        "2024-05-00",
        "0000-00-00",
        "2024-01-01T24:00:00",
        "2024-01-01 10:00:00 x",
        "24-1-1",
    ] {
        assert_eq!(time::parse_date_time(text), None, "{text}");
    }
}

#[test]
fn a_schema_is_written_as_it_was_read() {
    let written = json!({"type": "struct", "optional": false, "name": "v", "fields": [
        {"type": "bytes", "optional": true, "name": "d", "parameters": {"scale": "2"}, "default": "AA==", "field": "a"},
        {"type": "map", "optional": true, "field": "m", "keys": {"type": "string", "optional": false},
         "values": {"type": "array", "optional": true, "items": {"type": "double", "optional": true}}},
    ]});
    let schema = Schema::parse(Value::parse(&written.to_string()).unwrap()).unwrap();
    assert_eq!(
        serde_json::from_str::<Tree>(&schema.to_json()).unwrap(),
        written
    );
}
