//! The three ways in which helmfile merges values.

use std::sync::Arc;

use davit_gocompat::Data;

/// What null and lists mean in the upper of two sets of values. Maps always merge by key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Between the files of one list: null and lists replace.
    Files,
    /// Between parts, bases and parents: null replaces nothing, and a list that holds a null
    /// patches by position.
    Layers,
    /// For `--state-values-set`: null replaces nothing, and every list patches by position.
    Patch,
}

/// Lays `over` on `base`. It copies only the maps on the way to a change.
pub(crate) fn merge(base: &mut Data, over: &Data, rule: Rule) {
    match (&mut *base, over) {
        (Data::Map(old), Data::Map(new)) if new.is_empty() || Arc::ptr_eq(old, new) => {}
        (Data::Map(old), Data::Map(new)) if !old.is_empty() => {
            let old = Arc::make_mut(old);
            for (key, value) in new.iter() {
                match old.get_mut(key) {
                    Some(slot) => merge(slot, value, rule),
                    None => drop(old.insert(key.clone(), value.clone())),
                }
            }
        }
        (Data::List(old), Data::List(new))
            if rule == Rule::Patch || (rule == Rule::Layers && new.iter().any(Data::is_null)) =>
        {
            let old = Arc::make_mut(old);
            old.resize(old.len().max(new.len()), Data::Null);
            for (slot, value) in old.iter_mut().zip(new.iter()) {
                match value {
                    Data::List(_) => *slot = value.clone(),
                    _ => merge(slot, value, rule),
                }
            }
        }
        (_, Data::Null) if rule != Rule::Files => {}
        _ => *base = over.clone(),
    }
}

/// `over` laid on a copy of `base`.
pub(crate) fn merged(base: &Data, over: &Data, rule: Rule) -> Data {
    let mut result = base.clone();
    merge(&mut result, over, rule);
    result
}

/// Equality that skips the subtrees which the two share.
pub(crate) fn same(left: &Data, right: &Data) -> bool {
    match (left, right) {
        (Data::Map(left), Data::Map(right)) => {
            let pairs = || left.iter().zip(right.iter());
            Arc::ptr_eq(left, right)
                || (left.len() == right.len() && pairs().all(|(l, r)| l.0 == r.0 && same(l.1, r.1)))
        }
        (Data::List(left), Data::List(right)) if Arc::ptr_eq(left, right) => true,
        _ => left == right,
    }
}

/// Turns floats such as `2.0` into integers, or gives `None` if there are none.
///
/// helmfile copies state values by printing and parsing them, which has this effect.
pub(crate) fn with_whole_floats_as_integers(data: &Data) -> Option<Data> {
    let mut changed: Option<Data> = None;
    match data {
        Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e6 => {
            return Some(Data::Int(*number as i64));
        }
        Data::List(items) => {
            for (index, item) in items.iter().enumerate() {
                if let Some(item) = with_whole_floats_as_integers(item)
                    && let Data::List(copy) = changed.get_or_insert_with(|| data.clone())
                {
                    Arc::make_mut(copy)[index] = item;
                }
            }
        }
        Data::Map(entries) => {
            for (key, value) in entries.iter() {
                if let Some(value) = with_whole_floats_as_integers(value)
                    && let Some(copy) = changed.get_or_insert_with(|| data.clone()).as_map_mut()
                {
                    copy.insert(key.clone(), value);
                }
            }
        }
        _ => {}
    }
    changed
}
