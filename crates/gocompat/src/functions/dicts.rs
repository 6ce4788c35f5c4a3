//! Maps. `set`, `unset` and the merges edit their first argument in place.
//!
//! `keys` and `values` give key order, which is one of the orders that Go may give.

use super::{Outcome, to_string};
use crate::limits::Walk;
use crate::template::Param::{self, Any, Str};
use crate::template::{Args, Dict, Fault, Function, MapType, Value};
use crate::value::Cycles;

const MAP: Param = Param::Dict;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[], Any, |a, _| {
        let dict = Dict::with_capacity(a.len().div_ceil(2));
        for pair in a.chunks(2) {
            dict.insert(
                to_string(&pair[0])?,
                pair.get(1).cloned().unwrap_or_else(|| "".into()),
            );
        }
        Ok(dict.into())
    }),
    Function::new("get", &[MAP, Str], |a, _| {
        Ok(a.dict(0).get(a.str(1)).unwrap_or_else(|| "".into()))
    }),
    Function::new("hasKey", &[MAP, Str], |a, _| {
        Ok(a.dict(0).contains(a.str(1)).into())
    }),
    Function::new("set", &[MAP, Str, Any], |a, run| {
        let dict = a.dict(0);
        if dict.is_nil() {
            return Err(Fault::new("assignment to entry in nil map"));
        }
        run.cycles.insert(&dict, a.text(1), a[2].clone());
        Ok(dict.into())
    }),
    Function::new("unset", &[MAP, Str], |a, _| {
        a.dict(0).remove(a.str(1));
        Ok(a[0].clone())
    }),
    Function::variadic("pluck", &[Str], MAP, |a, _| {
        Ok(dicts(&a[1..])
            .filter_map(|dict| dict.get(a.str(0)))
            .collect::<Vec<_>>()
            .into())
    }),
    Function::variadic("keys", &[], MAP, |a, _| {
        Ok(Value::strings(
            dicts(&a).flat_map(Dict::entries).map(|(key, _)| key),
        ))
    }),
    Function::new("values", &[MAP], |a, _| {
        Ok(a.dict(0)
            .entries()
            .into_iter()
            .map(|(_, value)| value)
            .collect::<Vec<_>>()
            .into())
    }),
    Function::variadic("pick", &[MAP], Str, |a, _| {
        let dict = a.dict(0);
        Ok((1..a.len())
            .filter_map(|index| Some((a.text(index), dict.get(a.str(index))?)))
            .collect::<Dict>()
            .into())
    }),
    Function::variadic("omit", &[MAP], Str, |a, _| {
        let rest: Dict = a.dict(0).unordered_entries().into_iter().collect();
        (1..a.len()).for_each(|index| _ = rest.remove(a.str(index)));
        Ok(rest.into())
    }),
    Function::variadic("dig", &[Any, Any, Any], Any, |a, _| dig(&a)),
    Function::variadic("merge", &[MAP], MAP, |a, run| {
        Merge {
            overwrites: false,
            cycles: &mut run.cycles,
        }
        .all(a)
    }),
    Function::variadic("mergeOverwrite", &[MAP], MAP, |a, run| {
        Merge {
            overwrites: true,
            cycles: &mut run.cycles,
        }
        .all(a)
    }),
];

fn dicts(values: &[Value]) -> impl Iterator<Item = &Dict> {
    values.iter().filter_map(Value::as_dict)
}

/// Takes keys, a default and a map. Unlike the other functions, it refuses a named map type.
fn dig(args: &[Value]) -> Outcome {
    let mismatch = |value: &Value, wanted| {
        Fault::new(format!(
            "interface conversion: interface {{}} is {}, not {wanted}",
            value.type_name()
        ))
    };
    let (keys, last) = args.split_at(args.len() - 2);
    if let Some(key) = keys.iter().find(|key| key.as_str().is_none()) {
        return Err(mismatch(key, "string"));
    }
    let mut current = last[1].clone();
    for key in keys.iter().filter_map(Value::as_str) {
        let dict = current
            .as_dict()
            .filter(|dict| dict.map_type().name == MapType::ANY.name);
        match dict
            .ok_or_else(|| mismatch(&current, MapType::ANY.name))?
            .get(key)
        {
            Some(value) => current = value,
            None => return Ok(last[0].clone()),
        }
    }
    Ok(current)
}

/// Merging as the mergo library does it.
///
/// Maps are merged in place. Any other value, and a map with no counterpart, is taken over without
/// a copy: always when overwriting, and otherwise only for a missing or empty one and if it is not nil.
struct Merge<'a> {
    overwrites: bool,
    cycles: &'a mut Cycles,
}

impl Merge<'_> {
    fn all(&mut self, args: Args<'_>) -> Outcome {
        let mut target = args.dict(0);
        for source in dicts(&args[1..]) {
            if target.is_nil() && !source.is_nil() {
                target = Dict::new();
            }
            self.one(&target, source, &mut Walk::default())?;
        }
        Ok(target.into())
    }

    fn one(&mut self, target: &Dict, source: &Dict, walk: &mut Walk) -> Result<(), Fault> {
        if target.is_same(source) || target.is_nil() {
            return Ok(());
        }
        for (key, new) in source.entries() {
            walk.visit(0)?;
            let takes_new = match (target.get(&key), &new) {
                (_, Value::Nil) => self.overwrites,
                (Some(Value::Dict(old)), Value::Dict(new)) => {
                    walk.descend(|walk| self.one(&old, new, walk))?;
                    old.is_empty()
                }
                (old, _) => self.overwrites || !old.is_some_and(|old| old.is_true()),
            };
            if takes_new {
                self.cycles.insert(target, key, new);
            }
        }
        Ok(())
    }
}
