use std::sync::Arc;

use davit_gocompat::template::{
    Cause, Dict, Fault, Host, Library, MapType, MissingKey, Object, Param, Run, Set, Signature,
    Template, Value,
};
use davit_gocompat::{Data, json};

use crate::support::{self, LIBRARY, render, with_run};

struct Versions;

impl Object for Versions {
    fn type_name(&self) -> &str {
        "VersionSet"
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        (name == "Has").then_some(&[Param::Str])
    }

    fn call(&self, _: &str, args: &[Value]) -> Result<Value, Fault> {
        Ok((args[0].as_str() == Some("v1")).into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::strings(["v1"]))
    }
}

struct Release(Dict);

impl Object for Release {
    fn type_name(&self) -> &str {
        "*Release"
    }

    fn field_names(&self) -> &[&'static str] {
        &["Versions", "Labels"]
    }

    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "Labels" => Some(self.0.clone().into()),
            "Versions" => Some(Value::object(Versions)),
            _ => None,
        }
    }
}

#[test]
fn objects_have_fields_and_methods() {
    let dot = Value::object(Release(Dict::new()));
    let source = r#"{{ .Versions.Has "v1" }} {{ "v2" | .Versions.Has }} {{ has "v1" .Versions }} {{ printf "%+v" . }} {{ toJson . }}"#;
    assert_eq!(
        render(source, &dot).unwrap(),
        r#"true false true &{Versions:[v1] Labels:map[]} {"Versions":["v1"],"Labels":{}}"#
    );
    for source in [
        "{{ .Nothing }}",
        "{{ .Versions.Has 1 }}",
        "{{ .Versions.Has }}",
    ] {
        assert!(render(source, &dot).is_err(), "{source}");
    }
}

#[test]
fn a_cycle_through_an_object_is_refused() {
    for shown in ["toJson", "print"] {
        let source = format!(r#"{{{{ $_ := set .Labels "a" . }}}}{{{{ {shown} . }}}}"#);
        let error = render(&source, &Value::object(Release(Dict::new()))).unwrap_err();
        assert!(matches!(error.cause(), Cause::Limit(_)), "{error}");
    }
}

#[test]
fn a_named_map_has_methods_and_passes_for_a_plain_one() {
    static VALUES: MapType = MapType {
        name: "Values",
        methods: &[("Size", |dict, _| Ok(Value::Int(dict.len() as i64)))],
    };
    let dot = Dict::new().with_type(&VALUES).into();
    assert_eq!(
        render(
            r#"{{ typeOf . }} {{ set . "Size" 7 | typeOf }} {{ .Size }}"#,
            &dot
        )
        .unwrap(),
        "Values map[string]interface {} 1"
    );
}

#[test]
fn each_mode_treats_a_missing_key_its_own_way() {
    let outcome = |source, mode| {
        let mut set = Set::new();
        set.add("main", &LIBRARY.parse("main", source).unwrap());
        Run::new(&LIBRARY, &set, &(), mode)
            .render("main", &support::json("{}"))
            .map_err(|error| error.cause().clone())
    };
    assert_eq!(
        outcome("{{ .a.b }}", MissingKey::Invalid).unwrap(),
        "<no value>"
    );
    assert!(matches!(
        outcome("{{ .a.b }}", MissingKey::Zero),
        Err(Cause::Evaluation(_))
    ));
    assert!(
        matches!(outcome("{{ .a | default 1 }}", MissingKey::Error), Err(Cause::MissingKey(key)) if &*key == "a")
    );
    assert_eq!(
        outcome(r#"{{ index . "a" }}"#, MissingKey::Error).unwrap(),
        "<no value>"
    );
}

#[test]
fn a_host_can_replace_a_function_and_supply_the_environment() {
    struct Custom;
    impl Host for Custom {
        fn call(&self, name: &str, _: &[Value], _: &mut Run<'_>) -> Result<Value, Fault> {
            Ok(name.into())
        }
        fn env(&self, name: &str) -> Option<String> {
            (name == "A").then(|| "1".into())
        }
    }
    let library = Library::new()
        .with_env()
        .with_alias("oldUpper", "upper")
        .with(&[Signature::new("upper", &[])]);
    let mut run_set = Set::new();
    let source = r#"{{ upper }} {{ oldUpper "a" }} {{ env "A" }}{{ env "PATH" }} {{ expandenv "$A ${A}b $Ab $1a $ ${} $" }}"#;
    run_set.add("main", &library.parse("main", source).unwrap());
    let text = Run::new(&library, &run_set, &Custom, MissingKey::Error)
        .render("main", &Value::Nil)
        .unwrap();
    assert_eq!(text, "upper A 1 1 1b  a $  $");
}

#[test]
fn a_later_definition_wins_unless_it_is_blank() {
    let mut set = Set::new();
    for (name, body) in [("a", "1"), ("b", "2"), ("c", " ")] {
        set.add(
            name,
            &LIBRARY
                .parse(name, &format!(r#"{{{{ define "x" }}}}{body}{{{{ end }}}}"#))
                .unwrap(),
        );
    }
    assert_eq!(
        Run::new(&LIBRARY, &set, &(), MissingKey::Zero)
            .render("x", &Value::Nil)
            .unwrap(),
        "2"
    );
}

#[test]
fn what_no_template_changed_is_shared_with_the_input() {
    let data = json::parse(r#"{"kept": {"a": [{"b": 1}]}, "edited": {"a": {}}}"#).unwrap();
    let same = |a: Option<&Data>, b: Option<&Data>| matches!((a, b), (Some(Data::Map(a)), Some(Data::Map(b))) if Arc::ptr_eq(a, b));
    let dot = Value::from(data.clone());
    render("{{ . }}", &dot).unwrap();
    assert!(same(Some(&dot.to_data().unwrap()), Some(&data)));
    render(r#"{{ set .edited.a "n" true }}"#, &dot).unwrap();
    let after = dot.to_data().unwrap();
    assert!(same(after.get("kept"), data.get("kept")));
    assert_eq!(after.at(["edited", "a", "n"]), Some(&Data::Bool(true)));
    assert_eq!(data.at(["edited", "a", "n"]), None);
}

#[test]
fn the_source_map_leads_back_to_text_and_actions() {
    let source = r#"{{ define "d" }}x{{ 1 }}{{ end }}{{ range until 2 }}a{{ $v := 1 }}{{ include "d" . }}{{ end }}z"#;
    let (text, pieces) = with_run(source, |run| run.render_mapped("main", &Value::Nil)).unwrap();
    assert_eq!(text, "ax1ax1z");
    let origins: Vec<_> = pieces
        .iter()
        .map(|piece| (piece.output, &source[piece.source..][..1], piece.is_literal))
        .collect();
    assert_eq!(
        origins,
        [
            (0, "a", true),
            (1, "i", false),
            (3, "a", true),
            (4, "i", false),
            (6, "z", true)
        ]
    );
}

#[test]
fn threads_share_a_library_and_its_templates() {
    let template: Template = LIBRARY
        .parse("main", r#"{{ tpl "{{ add . 1 }}" . }}"#)
        .unwrap();
    let mut set = Set::new();
    set.add("main", &template);
    std::thread::scope(|scope| {
        for number in 0..4 {
            let set = &set;
            scope.spawn(move || {
                let text = Run::new(&LIBRARY, set, &support::Including, MissingKey::Zero)
                    .render("main", &Value::Int(number));
                assert_eq!(text.unwrap(), (number + 1).to_string());
            });
        }
    });
}

#[test]
fn bytes_print_as_numbers_or_as_text() {
    let dot = vec![
        Value::Bytes([0, 10, 97, 255].into()),
        Value::Bytes([].into()),
    ]
    .into();
    let text = render(
        r#"{{ . }} {{ printf "%3v %x" . . }} {{ first . | toString | b64enc }} {{ toJson . }}"#,
        &dot,
    );
    assert_eq!(
        text.unwrap(),
        r#"[[0 10 97 255] []] [[  0  10  97 255] []] [000a61ff ] AAph/w== ["AAph/w==",""]"#
    );
}
