//! Any lines of `--set` and its family, and of `--state-values-set`, give values or an error.
//! An escaped value arrives as it was.
#![no_main]

use davit_chart::values::{SetKind, set};
use davit_gocompat::{Map, json};
use davit_helmfile::LoadOptions;
use libfuzzer_sys::fuzz_target;

const KINDS: [SetKind; 5] = [
    SetKind::Typed,
    SetKind::String,
    SetKind::Json,
    SetKind::Literal,
    SetKind::File,
];

fuzz_target!(|text: &str| {
    let read_file = |path: &str| Ok(path.to_owned());
    for kind in KINDS {
        let mut values = Map::new();
        let mut lines = text.lines();
        if lines.all(|line| set(&mut values, kind, line, &read_file).is_ok()) {
            json::to_string(&values.into()).unwrap();
        }
    }

    let escaped: String = text.chars().flat_map(|c| ['\\', c]).collect();
    let mut values = Map::new();
    set(
        &mut values,
        SetKind::String,
        &format!("a={escaped}"),
        &read_file,
    )
    .unwrap();
    assert_eq!(values["a"].as_str(), Some(text));

    drop(davit_fuzz::loader(LoadOptions {
        state_values_set: text.lines().take(1).map(String::from).collect(),
        state_values_set_string: text.lines().skip(1).map(String::from).collect(),
        ..LoadOptions::default()
    }));
});
