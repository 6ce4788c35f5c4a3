//! Lays a chart's defaults under a user's values, and hands globals down to subcharts.
//!
//! This works on the template's shared, mutable maps, because helm's sharing shows: globals are
//! copied only two levels deep, so what a subchart adds below that reaches its parent and siblings.

use davit_gocompat::template::{Dict, Value};
use davit_gocompat::{Data, Map};
use rustc_hash::FxHashSet;

use crate::instance::Instance;
use crate::{Helm, RenderError};

/// What a null does to the value under it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    Delete,
    /// It stays, for a later pass.
    Keep,
}

/// A fresh, mutable copy of a map. Anything else gives an empty one.
pub(crate) fn to_dict(values: &Data) -> Dict {
    Value::with_int64(values.clone())
        .as_dict()
        .cloned()
        .unwrap_or_default()
}

/// Completes `values` for a chart and all its subcharts.
pub(crate) fn coalesce(
    chart: &Instance,
    values: &Dict,
    nulls: Nulls,
    helm: &Helm,
) -> Result<(), RenderError> {
    add_defaults(chart, values, nulls, helm);
    for subchart in &chart.subcharts {
        let inner = match values.get(subchart.name) {
            Some(Value::Dict(inner)) => inner,
            Some(_) => {
                return Err(RenderError::SubchartValues {
                    subchart: subchart.name.into(),
                });
            }
            None => {
                let inner = Dict::new();
                values.insert(subchart.name, inner.clone());
                inner
            }
        };
        hand_down_globals(values, &inner, helm);
        coalesce(subchart, &inner, nulls, helm)?;
    }
    Ok(())
}

fn add_defaults(chart: &Instance, values: &Dict, nulls: Nulls, helm: &Helm) {
    let cleans = |nulls| nulls == Nulls::Delete && helm.drops_null_defaults();
    let prepared = |default: &Data, nulls| {
        cleans(nulls)
            .then(|| without_nulls(default))
            .flatten()
            .unwrap_or_else(|| default.clone())
    };
    let subcharts: FxHashSet<_> = chart
        .subcharts
        .iter()
        .map(|subchart| subchart.name)
        .collect();
    for (key, default) in chart.defaults.as_map().into_iter().flatten() {
        match (values.get(key), default) {
            (None, Data::Null) if cleans(nulls) => {}
            (None, _) => values.insert(key.clone(), Value::with_int64(prepared(default, nulls))),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(values.remove(key)),
            (Some(Value::Dict(given)), Data::Map(_)) => {
                let is_subchart = subcharts.contains(&**key);
                let nulls = if is_subchart && helm.passes_nulls_to_subcharts() {
                    Nulls::Keep
                } else {
                    nulls
                };
                fill(&given, &to_dict(&prepared(default, nulls)), nulls, helm);
            }
            _ => {}
        }
    }
}

/// The map without the nulls in it and in the maps below it, or `None` if it has none.
fn without_nulls(value: &Data) -> Option<Data> {
    let map = value.as_map()?;
    let mut cleaned: Option<Map> = None;
    for (key, value) in map {
        if value.is_null() {
            cleaned.get_or_insert_with(|| map.clone()).remove(key);
        } else if let Some(inner) = without_nulls(value) {
            cleaned
                .get_or_insert_with(|| map.clone())
                .insert(key.clone(), inner);
        }
    }
    cleaned.map(Data::from)
}

/// Adds to `strong` what only `weak` has, at every level.
pub(crate) fn fill(strong: &Dict, weak: &Dict, nulls: Nulls, helm: &Helm) {
    let deletes = nulls == Nulls::Delete;
    let offered = weak.entries();
    if helm.spreads_nulls() {
        for (key, _) in strong
            .entries()
            .into_iter()
            .filter(|(_, value)| matches!(value, Value::Nil))
        {
            if deletes && !helm.keeps_idle_nulls() && weak.get(&key).is_none() {
                strong.remove(&key);
            }
            weak.insert(key, Value::Nil);
        }
    }
    for (key, value) in offered {
        match (strong.get(&key), value) {
            (None, value) => strong.insert(key, value),
            (Some(Value::Nil), Value::Nil) if helm.keeps_idle_nulls() => {}
            (Some(Value::Nil), _) if deletes => drop(strong.remove(&key)),
            (Some(Value::Dict(strong)), Value::Dict(weak)) => fill(&strong, &weak, nulls, helm),
            _ => {}
        }
    }
}

/// The parent's globals win, except where one side is a map and the other is not.
fn hand_down_globals(parent: &Dict, child: &Dict, helm: &Helm) {
    let globals_of = |values: &Dict| {
        values
            .get("global")
            .map_or_else(|| Some(Dict::new()), |globals| globals.as_dict().cloned())
    };
    let (Some(inherited), Some(own)) = (globals_of(parent), globals_of(child)) else {
        return;
    };
    for (key, value) in inherited.entries() {
        match (value, own.get(&key)) {
            (Value::Dict(table), earlier @ (None | Some(Value::Dict(_)))) => {
                let copy: Dict = table.entries().into_iter().collect();
                if let Some(Value::Dict(earlier)) = earlier {
                    fill(&copy, &earlier, Nulls::Keep, helm);
                }
                own.insert(key, copy);
            }
            (Value::Dict(_), _) | (_, Some(Value::Dict(_))) => {}
            (value, _) => own.insert(key, value),
        }
    }
    child.insert("global", own);
}

/// The value at a dotted path.
pub(crate) fn at(values: &Dict, path: &str) -> Option<Value> {
    path.split('.')
        .try_fold(Value::Dict(values.clone()), |value, key| {
            value.as_dict()?.get(key)
        })
}
