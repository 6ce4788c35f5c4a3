//! Each case runs on a test thread, whose stack is an ordinary 2 MiB.

use davit_gocompat::template::Cause;

use crate::support::{json, render};

#[track_caller]
fn assert_stops(source: &str, at_limit: &str) {
    let shown = &source[..source.len().min(200)];
    let Err(error) = render(source, &json("{}")) else {
        panic!("{shown} rendered")
    };
    assert!(
        matches!(error.cause(), Cause::Limit(message) if message.contains(at_limit)),
        "{shown}: {error}"
    );
    assert!(
        error.place().is_some() && error.callers().len() < 5,
        "{shown}: {error}"
    );
}

#[test]
fn endless_calls_stop() {
    assert_stops(
        r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#,
        "3000 levels",
    );
    assert_stops(
        r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#,
        "3000 levels",
    );
    assert_stops(
        r#"{{ tpl "{{ tpl .t . }}" (dict "t" "{{ tpl .t . }}") }}"#,
        "3000 levels",
    );
    let (open, close) = ("{{ if 1 }}".repeat(400), "{{ end }}".repeat(400));
    assert_stops(
        &format!(r#"{open}{{{{ template "main" }}}}{close}"#),
        "30000 levels",
    );
}

#[test]
fn deep_source_stops() {
    assert_stops(&format!("{{{{ {} }}}}", "(".repeat(100_000)), "500 levels");
    assert_stops(&"{{ if 1 }}".repeat(100_000), "500 levels");
    assert_stops(&r#"{{ block "a" 1 }}"#.repeat(100_000), "500 levels");
    assert_stops(&"{{ $a := 1 }}".repeat(20_000), "10000");
}

#[test]
fn long_flat_source_renders() {
    let source = format!(
        "{{{{ if 0 }}}}{}{{{{ else }}}}{{{{ 0{} }}}}{{{{ end }}}}",
        "{{ else if 0 }}".repeat(20_000),
        " | add1".repeat(20_000)
    );
    assert_eq!(render(&source, &json("{}")).unwrap(), "20000");
}

#[test]
fn a_map_that_holds_itself_stops_whatever_walks_it() {
    let maps =
        r#"{{ $a := dict }}{{ $_ := set $a "k" $a }}{{ $b := dict }}{{ $_ := set $b "k" $b }}"#;
    for walk in [
        "$a",
        "toJson $a",
        "quote $a",
        "printf \"%#v\" $a",
        "deepCopy $a",
        "deepEqual $a $b",
        "merge $a $b",
        "uniq (list $a $b)",
    ] {
        assert_stops(&format!("{maps}{{{{ {walk} }}}}"), "holds itself");
    }
}

#[test]
fn a_value_that_doubles_at_each_level_stops() {
    let bomb = r#"{{ $l := repeat 1000 "a" }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}"#;
    for walk in ["$l", "toJson $l"] {
        assert_stops(&format!("{bomb}{{{{ {walk} }}}}"), "64 MiB");
    }
}

#[test]
fn a_very_deep_value_is_dropped() {
    let source =
        r#"{{ $v := 0 }}{{ range 50000 }}{{ $v = list (set dict "k" $v) }}{{ end }}{{ len $v }}"#;
    assert_eq!(render(source, &json("{}")).unwrap(), "1");
}

#[test]
fn huge_lists_stop() {
    for list in [
        "until 1e12",
        "until -1e12",
        "seq 1e12",
        "untilStep -9e18 9e18 1",
    ] {
        assert_stops(&format!("{{{{ {list} }}}}"), "2000000 items");
    }
    assert_stops(
        "{{ $l := list 1 }}{{ range 64 }}{{ $l = concat $l $l }}{{ end }}",
        "2000000 items",
    );
    assert_stops(
        "{{ $l := list }}{{ range 64 }}{{ $l = append $l (until 1000000) }}{{ end }}",
        "8000000 items",
    );
}

#[test]
fn huge_strings_stop() {
    let big = r#"(repeat 100000 "a")"#;
    for text in [
        r#"repeat 1e12 "a""#,
        r#"indent 1e12 "a""#,
        "randAlpha 1e12",
        "randBytes 1e12",
        &format!(r#"replace "a" {big} {big}"#),
        &format!("join {big} (until 10000)"),
        &format!("wrapWith 1 {big} {big}"),
        &format!(r#"regexReplaceAll "a" {big} {big}"#),
        &format!(r#"printf (repeat 10000 "%[1]s") {big}"#),
    ] {
        assert_stops(&format!("{{{{ $_ := {text} }}}}"), "64 MiB");
    }
    assert_stops(
        r#"{{ $s := "a" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}"#,
        "64 MiB",
    );
    assert_stops(
        &format!("{{{{ range 1000000 }}}}{}{{{{ end }}}}", "a".repeat(10_000)),
        "64 MiB",
    );
}

#[test]
fn endless_work_stops() {
    assert_stops("{{ range 1000000000000 }}{{ end }}", "20000000 steps");
    assert_stops(
        r#"{{ $s := repeat 1000000 "a" }}{{ range 1000000 }}{{ $_ := print $s }}{{ end }}"#,
        "20000000 steps",
    );
}

#[test]
fn a_loop_of_slow_calls_stops_after_two_rounds() {
    for call in [r#"bcrypt "a""#, r#"(genCA "a" 1).Key"#] {
        assert_stops(
            &format!("{{{{ range 2000 }}}}{{{{ {call} }}}}{{{{ end }}}}"),
            "keys and password hashes than the limit of 1000",
        );
    }
    let only_first = r#"{{ range 2000 }}{{ if eq . 0 }}{{ bcrypt "a" | len }}{{ end }}{{ end }}"#;
    assert_eq!(render(only_first, &json("{}")).unwrap(), "60");
}

#[test]
fn deep_json_stops() {
    assert!(
        davit_gocompat::json::parse(&"[".repeat(100_000))
            .unwrap_err()
            .message
            .contains("1000 levels")
    );
}

#[test]
fn output_that_piles_up_in_open_calls_stops() {
    let source = r#"{{ define "a" }}{{ . }}{{ include "a" . }}{{ end }}{{ include "a" (repeat 20000000 "a") }}"#;
    assert_stops(source, "20000000 steps");
}

#[test]
fn generated_source_stops() {
    assert_stops(
        r#"{{ tpl (print "{{ print" (repeat 2000000 " .") "}}") . }}"#,
        "operands",
    );
    assert_stops(r#"{{ printf (repeat 1000000 "%[") }}"#, "20000000 steps");
    assert_stops(r#"{{ regexMatch (repeat 100000 "a") "" }}"#, "64 KiB");
}

#[test]
fn a_value_just_within_the_depth_limit_can_be_used() {
    let source = r#"{{ $v := 0 }}{{ range 990 }}{{ $v = dict "k" $v }}{{ end }}
        {{- deepEqual $v (deepCopy $v) }} {{ toJson $v | fromJson | merge $v | print | len }}"#;
    assert_eq!(
        render(source, &json("{}")).unwrap(),
        format!("true {}", 990 * "map[k:]".len() + 1)
    );
}

#[test]
fn reading_one_key_costs_nothing_for_the_others() {
    let keys: Vec<_> = (0..10_000)
        .map(|key| format!(r#""k{key}": {{"a": 1}}"#))
        .collect();
    let dot = json(&format!("{{{}}}", keys.join(",")));
    assert_eq!(
        render("{{ range 10000 }}{{ (deepCopy $).k7.a }}{{ end }}", &dot).unwrap(),
        "1".repeat(10_000)
    );
}
