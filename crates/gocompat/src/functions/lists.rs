//! Lists. Each function makes a new one, except that `sortAlpha` sorts a `[]string` in place.

use rustc_hash::FxHashSet;

use super::numbers::to_int;
use super::{Outcome, strings};
use crate::limits::{self, Walk};
use crate::template::Param::{Any, Int};
use crate::template::{Fault, Function, List, Value};
use crate::value::ListType;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("list", &[], Any, |a, _| Ok(a.to_vec().into())),
    Function::new("append", &[Any, Any], |a, _| {
        joined(&[list(&a[0])?.items(), &a[1..]])
    }),
    Function::new("prepend", &[Any, Any], |a, _| {
        joined(&[&a[1..], list(&a[0])?.items()])
    }),
    Function::variadic("concat", &[], Any, |a, _| {
        let lists = a.iter().map(list).collect::<Result<Vec<_>, _>>()?;
        let parts: Vec<_> = lists.iter().map(List::items).collect();
        if parts.iter().all(|items| items.is_empty()) {
            Ok(nil_list())
        } else {
            joined(&parts)
        }
    }),
    Function::new("first", &[Any], |a, _| {
        Ok(list(&a[0])?.items().first().cloned().unwrap_or_default())
    }),
    Function::new("last", &[Any], |a, _| {
        Ok(list(&a[0])?.items().last().cloned().unwrap_or_default())
    }),
    Function::new("rest", &[Any], |a, _| {
        Ok(list(&a[0])?
            .items()
            .split_first()
            .map_or_else(nil_list, remainder))
    }),
    Function::new("initial", &[Any], |a, _| {
        Ok(list(&a[0])?
            .items()
            .split_last()
            .map_or_else(nil_list, remainder))
    }),
    Function::new("reverse", &[Any], |a, _| {
        Ok(list(&a[0])?
            .items()
            .iter()
            .rev()
            .cloned()
            .collect::<Vec<_>>()
            .into())
    }),
    Function::new("compact", &[Any], |a, _| {
        filter(&a[0], |item| Ok(item.is_true()))
    }),
    Function::variadic("without", &[Any], Any, |a, _| {
        filter(&a[0], |item| Ok(!has(&a[1..], item)?))
    }),
    Function::new("uniq", &[Any], |a, _| unique(&a[0])),
    Function::new("has", &[Any, Any], |a, _| {
        Ok((!a[1].is_nil() && has(list(&a[1])?.items(), &a[0])?).into())
    }),
    Function::variadic("slice", &[Any], Any, |a, _| slice(&list(&a[0])?, &a[1..])),
    Function::new("chunk", &[Int, Any], |a, _| {
        chunk(a.int(0), list(&a[1])?.items())
    }),
    Function::new("sortAlpha", &[Any], |a, _| {
        let list = strings::to_string_list(&if a[0].is_nil() {
            a[0].to_text()?.into()
        } else {
            a[0].clone()
        })?;
        list.sort_strings();
        Ok(Value::List(list))
    }),
];

fn list(value: &Value) -> Result<List, Fault> {
    value
        .to_list()?
        .ok_or_else(|| Fault::new(format!("expected a list; got {}", value.type_name())))
}

fn nil_list() -> Value {
    Value::List(List::nil(ListType::Any))
}

fn remainder((_, items): (&Value, &[Value])) -> Value {
    items.to_vec().into()
}

fn joined(parts: &[&[Value]]) -> Outcome {
    limits::check_items(parts.iter().map(|items| items.len()).sum())?;
    Ok(parts.concat().into())
}

fn filter(value: &Value, mut keeps: impl FnMut(&Value) -> Result<bool, Fault>) -> Outcome {
    let mut kept = Vec::new();
    for item in list(value)?.items() {
        limits::afford(1)?;
        if keeps(item)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn has(items: &[Value], wanted: &Value) -> Result<bool, Fault> {
    limits::spend(items.len() / 8);
    let mut walk = Walk::default();
    for item in items {
        if item.deep_equal(wanted, &mut walk)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unique(value: &Value) -> Outcome {
    let (mut strings, mut ints, mut others) =
        (FxHashSet::default(), FxHashSet::default(), Vec::new());
    filter(value, |item| match item {
        Value::Str(text) => Ok(strings.insert(text.clone())),
        Value::Int(number) => Ok(ints.insert(*number)),
        _ if has(&others, item)? => Ok(false),
        _ => {
            others.push(item.clone());
            Ok(true)
        }
    })
}

fn slice(list: &List, bounds: &[Value]) -> Outcome {
    if list.len() == 0 {
        return Ok(Value::Nil);
    }
    let start = bounds.first().map_or(0, to_int);
    let end = bounds.get(1).map_or(list.len() as i64, to_int);
    let range = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    match range.and_then(|(start, end)| list.items().get(start..end)) {
        Some(items) => Ok(Value::List(List::new(list.list_type(), items.to_vec()))),
        None => Err(Fault::new(format!(
            "slice bounds out of range [{start}:{end}] with length {}",
            list.len()
        ))),
    }
}

fn chunk(size: i64, items: &[Value]) -> Outcome {
    let size = usize::try_from(size)
        .ok()
        .filter(|size| *size > 0)
        .ok_or_else(|| Fault::new("the size must be positive"))?;
    Ok(Value::List(List::new(
        ListType::Lists,
        items
            .chunks(size)
            .map(|chunk| chunk.to_vec().into())
            .collect(),
    )))
}
