//! The functions of text/template itself, apart from the comparisons.

use std::fmt::Write;

use super::Outcome;
use crate::template::Param::{Any, Str};
use crate::template::{Body, Fault, Function, Signature, Value};
use crate::{bytes, fmt};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        signature: Signature::new("and", &[Any]).variadic(Any),
        body: Body::FirstThatIs(false),
    },
    Function {
        signature: Signature::new("or", &[Any]).variadic(Any),
        body: Body::FirstThatIs(true),
    },
    Function::new("not", &[Any], |a, _| Ok((!a[0].is_true()).into())),
    Function::new("len", &[Any], |a, _| length(&a[0])),
    Function::variadic("index", &[Any], Any, |a, _| index(&a[0], &a[1..])),
    Function::variadic("call", &[Any], Any, |a, _| {
        Err(Fault::new(format!(
            "non-function of type {}",
            a[0].type_name()
        )))
    }),
    Function::variadic("print", &[], Any, |a, _| Ok(fmt::sprint(&a)?.into())),
    Function::variadic("println", &[], Any, |a, _| println(&a)),
    Function::variadic("printf", &[Str], Any, |a, _| {
        Ok(fmt::sprintf(a.str(0), &a[1..])?.into())
    }),
    Function::variadic("html", &[], Any, |a, _| escape(&a, escape_html)),
    Function::variadic("js", &[], Any, |a, _| escape(&a, escape_js)),
    Function::variadic("urlquery", &[], Any, |a, _| {
        Ok(super::url::escape_query(&printed(&a)?).into())
    }),
];

fn length(value: &Value) -> Outcome {
    let length = match &*value.plain() {
        Value::Str(text) => bytes::from_text(text).len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Dict(dict) => dict.len(),
        Value::Nil => return Err(Fault::new("len of nil pointer")),
        _ => return Err(Fault::new(format!("len of type {}", value.type_name()))),
    };
    Ok(Value::Int(length as i64))
}

fn index(item: &Value, keys: &[Value]) -> Outcome {
    if item.is_nil() {
        return Err(Fault::new("index of untyped nil"));
    }
    keys.iter()
        .try_fold(item.clone(), |item, key| match &*item.plain() {
            Value::Dict(dict) => match key {
                Value::Str(key) => Ok(dict.get(key).unwrap_or_else(|| dict.map_type().zero())),
                _ => Err(Fault::new(format!(
                    "value has type {}; should be string",
                    key.type_name()
                ))),
            },
            Value::List(list) => element(list.items(), key),
            Value::Str(text) => element(&bytes::from_text(text), key).map(Value::Byte),
            Value::Bytes(bytes) => element(bytes, key).map(Value::Byte),
            Value::Nil => Err(Fault::new("index of nil pointer")),
            _ => Err(Fault::new(format!(
                "can't index item of type {}",
                item.type_name()
            ))),
        })
}

fn element<T: Clone>(items: &[T], key: &Value) -> Result<T, Fault> {
    let Some(position) = super::compare::integer(&key.plain()) else {
        return Err(Fault::new(format!(
            "cannot index slice/array with type {}",
            key.type_name()
        )));
    };
    let item = usize::try_from(position)
        .ok()
        .and_then(|position| items.get(position));
    item.cloned()
        .ok_or_else(|| Fault::new(format!("index out of range: {position}")))
}

fn println(values: &[Value]) -> Outcome {
    let mut line = super::strings::spaced(values.iter(), fmt::write_value)?;
    line.push('\n');
    Ok(line.into())
}

/// The arguments of an escaping function, as one text.
fn printed(values: &[Value]) -> Result<String, Fault> {
    let shown = values.iter().map(|value| {
        if value.is_nil() {
            "<no value>".into()
        } else {
            value.clone()
        }
    });
    fmt::sprint(&shown.collect::<Vec<_>>())
}

fn escape(values: &[Value], write: fn(&mut String, char)) -> Outcome {
    let mut out = String::new();
    printed(values)?.chars().for_each(|c| write(&mut out, c));
    Ok(out.into())
}

fn escape_html(out: &mut String, c: char) {
    match c {
        '\0' => out.push(char::REPLACEMENT_CHARACTER),
        '"' => out.push_str("&#34;"),
        '\'' => out.push_str("&#39;"),
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        _ => out.push(c),
    }
}

fn escape_js(out: &mut String, c: char) {
    let is_plain = || c.is_ascii() || fmt::is_printable(c) || bytes::raw_byte(c).is_some();
    match c {
        '\\' | '\'' | '"' => out.extend(['\\', c]),
        _ if c >= ' ' && !"<>&=".contains(c) && is_plain() => out.push(c),
        _ => _ = write!(out, "\\u{:04X}", u32::from(c)),
    }
}
