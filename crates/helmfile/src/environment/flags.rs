//! Parses `--state-values-set` and `--state-values-set-string`.

use std::sync::{Arc, LazyLock};

use davit_gocompat::{Data, Map};
use regex::Regex;

use super::merge::{Rule, merged};
use crate::{Diagnostic, Error, limits};

/// The values that the two flags set, with `typed` over `strings`.
pub(crate) fn parse(typed: &[String], strings: &[String]) -> Result<Data, Error> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:,|^)([^[:space:]=]+)=(['"][^'"]*['"]|[^,]+)"#).expect("a valid pattern")
    });
    let mut items = 0;
    let mut lower = Data::from(Map::new());
    for argument in strings {
        let mut pairs = PAIR.captures_iter(argument).peekable();
        // helmfile drops `key=` here, and scripts that pass an unset variable rely on it.
        if pairs.peek().is_none() && !argument.contains('=') {
            return Err(refusal("--state-values-set-string", "an entry has no `=`"));
        }
        for pair in pairs {
            set(&mut lower, &pair[1], Data::from(&pair[2]), &mut items)
                .map_err(|cause| refusal("--state-values-set-string", &cause))?;
        }
    }
    let mut upper = Data::from(Map::new());
    for pair in typed.iter().flat_map(|argument| argument.split(',')) {
        pair.split_once('=')
            .ok_or_else(|| "an entry has no `=`".to_owned())
            .and_then(|(key, value)| set(&mut upper, key, scalar(value), &mut items))
            .map_err(|cause| refusal("--state-values-set", &cause))?;
    }
    Ok(merged(&lower, &upper, Rule::Layers))
}

fn refusal(flag: &str, cause: &str) -> Error {
    Diagnostic::new(format!("bad {flag}: {cause}"))
        .hint("write `a.b=1,list[0]=x`; for a value with a comma, use --state-values-file")
        .into()
}

fn scalar(text: &str) -> Data {
    match text.to_ascii_lowercase().as_str() {
        "true" => Data::Bool(true),
        "false" => Data::Bool(false),
        "null" => Data::Null,
        digits if digits.len() > 1 && digits.starts_with('0') => Data::from(text),
        digits => digits.parse().map_or_else(|_| Data::from(text), Data::Int),
    }
}

/// `made` counts the list items that indices have called into being.
fn set(root: &mut Data, path: &str, value: Data, made: &mut usize) -> Result<(), String> {
    let steps = split_path(path);
    if steps.is_empty() {
        return Err("an entry has no key".to_owned());
    }
    if steps.len() > limits::SET_DEPTH {
        return Err(format!(
            "a key has more levels than the limit of {}",
            limits::SET_DEPTH
        ));
    }
    let clash = || format!("`{path}` lies under a value that an earlier entry set");
    let mut slot = root;
    for step in &steps {
        if slot.is_null() {
            *slot = Data::from(Map::new());
        }
        let (key, index) = split_index(step);
        slot = slot
            .as_map_mut()
            .ok_or_else(clash)?
            .entry(key.into())
            .or_default();
        let Some(index) = index else { continue };
        if index > limits::SET_INDEX {
            return Err(format!(
                "the index in `{path}` is over the limit of {}",
                limits::SET_INDEX
            ));
        }
        if slot.is_null() {
            *slot = Data::from(Vec::new());
        }
        let Data::List(items) = slot else {
            return Err(clash());
        };
        *made += (index + 1).saturating_sub(items.len());
        if *made > limits::SET_ITEMS {
            return Err(format!(
                "the indices make more items than the limit of {}",
                limits::SET_ITEMS
            ));
        }
        let items = Arc::make_mut(items);
        items.resize(items.len().max(index + 1), Data::Null);
        slot = &mut items[index];
    }
    *slot = value;
    Ok(())
}

/// Splits at the dots that no backslash escapes.
fn split_path(path: &str) -> Vec<String> {
    let (mut steps, mut step) = (Vec::new(), String::new());
    let mut characters = path.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => step.extend(characters.next()),
            '.' => steps.push(std::mem::take(&mut step)),
            other => step.push(other),
        }
    }
    steps.extend(Some(step).filter(|step| !step.is_empty()));
    steps
}

fn split_index(step: &str) -> (&str, Option<usize>) {
    let indexed = step.strip_suffix(']').and_then(|rest| rest.split_once('['));
    match indexed.map(|(key, index)| (key, index.parse())) {
        Some((key, Ok(index))) => (key, Some(index)),
        _ => (step, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(typed: &str, strings: &[&str]) -> String {
        let strings: Vec<_> = strings.iter().map(ToString::to_string).collect();
        match parse(&[typed.to_owned()], &strings) {
            Ok(data) => serde_json::to_string(&data).unwrap(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn integers_and_booleans_are_typed_and_other_numbers_are_not() {
        assert_eq!(
            json(
                "a=1,b=TRUE,c=1.5,d=007,e=null,f=0,g=-2,h=",
                &["i=1,j='a,b'"]
            ),
            r#"{"a":1,"b":true,"c":"1.5","d":"007","e":null,"f":0,"g":-2,"h":"","i":"1","j":"'a,b'"}"#
        );
    }

    #[test]
    fn paths_reach_into_maps_and_lists() {
        assert_eq!(
            json(r"a\.b.c=x=y,l[1].k=v", &[]),
            r#"{"a.b":{"c":"x=y"},"l":[null,{"k":"v"}]}"#
        );
    }

    #[test]
    fn bad_entries_are_refused_without_their_values() {
        for bad in [
            "l={7,hunter2}",
            "=hunter2",
            "a=1,a.b=hunter2",
            "l[99999999]=hunter2",
            &format!("{}l=hunter2", "l[65535].".repeat(17)),
        ] {
            let message = json(bad, &[]);
            assert!(message.starts_with("bad --state-values-set"), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
