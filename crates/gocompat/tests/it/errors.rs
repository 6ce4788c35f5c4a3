use davit_gocompat::template::{Cause, Error};

use crate::support::{json, render};

fn error(source: &str) -> Error {
    render(
        source,
        &json(r#"{"secret": "hunter2", "map": {"key": "hunter2"}}"#),
    )
    .expect_err(source)
}

#[test]
fn a_syntax_error_names_line_and_column() {
    assert_eq!(
        error("a\né {{ nosuch }}").to_string(),
        "main:2:6: function \"nosuch\" not defined"
    );
    assert_eq!(
        error("\n{{ if 1 }}\n\n").to_string(),
        "main:2:4: unexpected EOF: this if has no {{end}}"
    );
}

#[test]
fn a_missing_link_in_a_chain_is_pointed_at() {
    assert_eq!(
        error("{{ .map.no.more }}").to_string(),
        "main:1:11: nil pointer evaluating interface {}.more"
    );
}

#[test]
fn an_error_lists_the_calls_that_led_to_it() {
    let error = error(
        "{{ define \"a\" }}{{ tpl `\n{{ fail \"no\" }}` . }}{{ end }}\n{{ template \"a\" . }}",
    );
    assert!(matches!(error.cause(), Cause::Fail(message) if message == "no"));
    assert_eq!(
        error.to_string(),
        "tpl:2:4: no\n  called from main:1:20\n  in \"a\", called from main:3:4"
    );
}

#[test]
fn no_error_shows_a_value() {
    let failing = [
        "range .secret }}{{ end",
        ".secret.a",
        ".map 1",
        "eq .map .map",
        "eq .secret 1",
        "upper .map",
        "first .secret",
        "index .map .map",
        "dig \"secret\" \"a\" 1 .",
        "semver .secret",
        "semverCompare .secret \"1\"",
        "mustToDate \"2006\" .secret",
        "regexFind (print .secret \"(\") \"\"",
        "urlParse (print \"a://u:\" .secret \"@h:x\")",
        "genCAWithKey \"a\" 1 .secret",
        "mustFromJson .secret",
    ];
    for expression in failing {
        let error = error(&format!("{{{{ {expression} }}}}"));
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}
