use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Dialect::{Helm, Helmfile, Kubernetes};
use super::*;
use crate::{Map, fmt};

/// A compact form that keeps types apart.
fn show(data: &Data) -> String {
    match data {
        Data::Null => "null".into(),
        Data::Bool(flag) => flag.to_string(),
        Data::Int(number) => number.to_string(),
        Data::Uint(number) => format!("{number}u"),
        Data::Float(number) => format!("{number:?}"),
        Data::Str(text) => format!("{text:?}"),
        Data::Time(time) => fmt::rfc3339(time),
        Data::List(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" ")),
        Data::Map(map) => {
            let entries: Vec<_> = map
                .iter()
                .map(|(key, value)| format!("{key}={}", show(value)))
                .collect();
            format!("{{{}}}", entries.join(" "))
        }
    }
}

fn read(text: &str, dialect: Dialect) -> String {
    parse(text, dialect).map_or_else(|error| error.to_string(), |data| show(&data))
}

#[test]
fn the_dialects_type_scalars_differently() {
    let text = "[yes, 1000000, 2001-01-01, 010, 0o10, 1_000, 1.10, 0x1F, 09, 1e3, ~, '1', !!str 1, 18446744073709551615]";
    assert_eq!(
        read(text, Helm),
        r#"[true 1000000.0 "2001-01-01" 8.0 8.0 1000.0 1.1 31.0 9.0 1000.0 null "1" "1" 1.8446744073709552e19]"#
    );
    assert_eq!(
        read(text, Helmfile),
        r#"["yes" 1000000 2001-01-01T00:00:00Z 8 8 1000 1.1 31 9.0 1000.0 null "1" "1" 18446744073709551615u]"#
    );
    assert_eq!(read("{n: 1, 1.50: 2}", Kubernetes), "{1.5=2 false=1}");
}

#[test]
fn block_and_flow_forms_nest() {
    for (text, expected) in [
        (
            "a:\n- 1\n- - 2\n  - b: 3\n    c:\nd: e",
            r#"{a=[1 [2 {b=3 c=null}]] d="e"}"#,
        ),
        (
            "a: one\n  two\n\n  three # note\nb: x#y",
            r#"{a="one two\nthree" b="x#y"}"#,
        ),
        (
            "a: [1,\n2, {b: c, d}, e: f,]",
            r#"{a=[1 2 {b="c" d=null} {e="f"}]}"#,
        ),
        ("? a\n: 1\n? b\n", "{a=1 b=null}"),
        (
            "a: |+\n  x\n\nb: >-\n  y\n  z\n   w\nc: |\n  last",
            r#"{a="x\n\n" b="y z\n w" c="last"}"#,
        ),
        (
            "a: 'it''s\n  so'\r\nb: \"\\u00e9\\\n  x\"",
            r#"{a="it's so" b="éx"}"#,
        ),
        ("{\"a\":1,\"b\":[true]}", "{a=1 b=[true]}"),
        ("a: &x\n  &k b: 1\nc: *x\n*k : 2", "{a={b=1} b=2 c={b=1}}"),
        ("\u{feff}# only a comment", "null"),
    ] {
        assert_eq!(read(text, Kubernetes), expected, "{text}");
    }
}

#[test]
fn repeated_and_merged_keys_follow_the_dialect() {
    assert_eq!(read("a: 1\na: 2", Kubernetes), "{a=2}");
    assert_eq!(
        read("a: 1\na: 2", Helmfile),
        "line 2, column 1: mapping key \"a\" already defined at line 1"
    );
    let text = "a: 0\n<<: [{a: 1, b: 1, c: 1}, {b: 2, d: 2}]\nc: 3";
    assert_eq!(read(text, Kubernetes), "{a=1 b=1 c=3 d=2}");
    assert_eq!(read(text, Helmfile), "{a=0 b=1 c=3 d=2}");
}

#[test]
fn errors_give_line_and_column() {
    for (text, expected) in [
        (
            "a: 1\né: b: c",
            "line 2, column 5: mapping values are not allowed",
        ),
        (
            "a:\n  b: 1\n c: 2",
            "line 3, column 2: did not find expected key",
        ),
        (
            "a:\n\tb: 1",
            "line 2, column 1: found character that cannot start any token (a tab",
        ),
        (
            "a: 1\nb\nc: 2",
            "line 2, column 1: could not find expected ':'",
        ),
        (
            "a: \"b\nc: d",
            "line 1, column 4: found unexpected end of stream",
        ),
        ("a: {{ b }}", "line 1, column 5: invalid map key"),
        ("a: &a [*a]", "line 1, column 8: unknown anchor 'a'"),
        ("a:\n  \x07", "line 2, column 3: control characters"),
    ] {
        assert!(
            read(text, Helm).starts_with(expected),
            "{text}: {}",
            read(text, Helm)
        );
    }
}

#[test]
fn errors_name_what_pasting_brings_along() {
    assert!(read("a:\u{a0}1\nb: 2", Helm).ends_with("(the line before has a no-break space)"));
    assert!(
        read("// note\n{\n\"a\": 1}", Helm).ends_with("(a comment starts with #, not with //)")
    );
    assert!(read("```yaml\na: 1\n```", Helm).ends_with("(a backtick)"));
}

#[test]
fn only_the_reader_of_all_documents_looks_past_the_first() {
    let text = "a: 1\n---\n# none\n---\nb: 2\n...\n";
    let documents = parse_all(text, Helmfile).unwrap();
    assert_eq!(show(&documents.into()), "[{a=1} null {b=2}]");
    assert_eq!(read("  a: 1\nb: 2", Helmfile), "{a=1}");
    assert_eq!(
        parse_all("  a: 1\nb: 2", Helmfile)
            .unwrap_err()
            .position
            .line,
        2
    );
}

#[test]
fn nodes_keep_their_place_and_spelling() {
    let root = parse_node("é: {version: 1.10}\nlist:\n  - no\n010: x", Helmfile)
        .unwrap()
        .unwrap();
    let version = root.get("é").unwrap().get("version").unwrap();
    assert_eq!(version.as_text(), Some("1.10"));
    assert_eq!(
        version.position,
        Position {
            line: 1,
            column: 14
        }
    );
    let flag = &root.get("list").unwrap().as_list().unwrap()[0];
    assert_eq!((flag.as_bool(), flag.position.line), (Some(false), 3));
    assert_eq!(&*root.as_map().unwrap()[2].key_text, "010");
}

#[test]
fn bombs_meet_a_stated_limit() {
    let mut aliases = String::from("a0: &a0 [x]\n");
    let mut chain = aliases.clone();
    for level in 1..300 {
        let below = format!("*a{}", level - 1);
        aliases += &format!("a{level}: &a{level} [{}]\n", [below.as_str(); 9].join(","));
        chain += &format!("a{level}: &a{level} [{below}]\n");
    }
    assert!(read(&aliases, Helm).ends_with("limit of 2000000 nodes"));
    for deep in [
        chain,
        "[".repeat(100_000),
        "- ".repeat(100_000),
        "{a: ".repeat(100_000),
        "[a: ".repeat(100_000),
    ] {
        assert!(read(&deep, Helm).ends_with("limit of 256 levels"));
    }
}

#[test]
fn too_many_nodes_or_anchors_meet_a_stated_limit() {
    // Aliases count as the nodes that they stand for, which spares the test a fifth of them.
    let nodes = format!(
        "- &a [{}]\n- [{}]\n{}",
        "a,".repeat(999),
        "*a,".repeat(1999),
        "-\n".repeat(8_000_000)
    );
    assert!(read(&nodes, Helm).ends_with("limit of 10000000 nodes"));
    let anchors: String = (0..100_001).map(|index| format!("- &a{index}\n")).collect();
    let errors = [
        parse_all(&anchors, Helm).err(),
        parse_nodes(&anchors, Helm).err(),
    ];
    for error in errors {
        assert_eq!(
            error.unwrap().problem,
            "the text is past the limit of 100000 anchors"
        );
    }
}

#[test]
fn the_dialects_lay_out_output_differently() {
    let long = "word ".repeat(20) + "end";
    let text = format!(
        "{{a10: [1e6, {{b: []}}], a2: \"x\\ny\\n\", s: ['', 'no', 'a: b', '🚢'], t: {long}}}"
    );
    let data = parse(&text, Helm).unwrap();
    let (head, tail) = long.split_at(79);
    assert_eq!(
        to_string(&data, Helm).unwrap(),
        format!(
            "a2: |\n  x\n  y\na10:\n- 1000000\n- b: []\ns:\n- \"\"\n- \"no\"\n- 'a: b'\n- \"\\U0001F6A2\"\nt: {head}\n {tail}\n"
        )
    );
    assert_eq!(
        to_string(&data, Helmfile).unwrap(),
        format!(
            "a2: |\n  x\n  y\na10:\n  - 1e+06\n  - b: []\ns:\n  - \"\"\n  - \"no\"\n  - 'a: b'\n  - \"\\U0001F6A2\"\nt: {long}\n"
        )
    );
}

const SYNTAX: &str =
    "([-?:,\\[\\]{}#&*!|>'\"%\\\\ \t\n\r]|[ab01.é\u{2028}\u{85}]|: |- |\n  |---|<<|&a |\\*a){0,24}";

fn any_data() -> impl Strategy<Value = Data> {
    // yaml.v3 writes such a string as a block that no Go parser reads back.
    let is_unreadable = |text: &String| text.starts_with('\t') && text.contains('\n');
    let text = move || {
        prop_oneof![SYNTAX, "[a-c ]{70,140}"]
            .prop_filter("a leading tab", move |text| !is_unreadable(text))
    };
    // Go writes `<<` bare, and reads it back as a merge.
    let key = move || text().prop_filter("a merge key", |key| key != "<<");
    let leaf = prop_oneof![
        Just(Data::Null),
        any::<i64>().prop_map(Data::Int),
        text().prop_map(Data::from)
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Data::from),
            prop::collection::vec((key().prop_map_into(), inner), 0..4)
                .prop_map(|entries| Map::from_iter(entries).into()),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_written_reads_back(data in any_data()) {
        for dialect in [Helmfile, Kubernetes] {
            let text = to_string(&data, dialect).unwrap();
            prop_assert_eq!(parse(&text, dialect), Ok(data.clone()), "{}", text);
        }
    }

    #[test]
    fn all_readers_agree_on_any_text(text in SYNTAX) {
        for dialect in [Helm, Helmfile] {
            let data = parse(&text, dialect);
            let node = parse_node(&text, dialect);
            prop_assert_eq!(&node.map(|node| node.map_or(Data::Null, |node| node.to_data())), &data);
            prop_assert_eq!(parse_outline(&text, dialect, 1).is_ok(), data.is_ok());
            prop_assert!(data.is_ok() || parse_all(&text, dialect).is_err());
        }
    }
}
