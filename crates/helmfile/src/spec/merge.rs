//! Lays one record over another as helmfile does, and warns where that loses what the user wrote.

use davit_gocompat::fmt;

use super::{Item, Key, Record, Val};
use crate::context::Scope;

/// What becomes of two lists under the same key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lists {
    /// Between bases, YAML documents and release templates.
    Append,
    /// Between the parts of a file.
    Replace,
}

/// Merges `over` into `base`. Maps merge by key, and an empty value never replaces another.
pub(crate) fn merge(base: &mut Record, over: Record, lists: Lists, scope: &Scope<'_>) {
    for (key, item) in over.entries {
        match base.get_mut(key.name) {
            Some(old) => merge_item(key, old, item, lists, scope),
            None => base.entries.push((key, item)),
        }
    }
}

fn merge_item(key: &Key, old: &mut Item, new: Item, lists: Lists, scope: &Scope<'_>) {
    if new.is_empty() && !matches!(new.value, Val::Record(_)) {
        if let (Val::Data(kept), Val::Data(lost)) = (&old.value, &new.value)
            && !old.is_empty()
        {
            let (name, lost) = (key.name, fmt::data(lost));
            let lost = if lost.is_empty() { "\"\"" } else { &lost };
            let kept = if kept.as_str().is_some() {
                "value".to_owned()
            } else {
                format!("`{}`", fmt::data(kept))
            };
            scope.warn(
                new.at
                    .diagnostic(format!("`{name}: {lost}` has no effect: the {kept} from {} stays", old.at.brief()))
                    .hint("helmfile never lets false, 0 or \"\" override a value; remove the other one"),
            );
        }
        return;
    }
    match (&mut old.value, new.value) {
        (Val::Record(old), Val::Record(new)) => merge(old, new, lists, scope),
        (Val::Map(old), Val::Map(new)) => old.extend(new),
        (Val::List(old), Val::List(new)) if lists == Lists::Append => old.extend(new),
        (_, value) => {
            let new = Item { value, at: new.at };
            warn_of_lost_items(key, old, &new, scope);
            *old = new;
        }
    }
}

fn warn_of_lost_items(key: &Key, old: &Item, new: &Item, scope: &Scope<'_>) {
    let (Val::List(old_items), Val::List(new_items)) = (&old.value, &new.value) else {
        return;
    };
    // These two have done their work by the time that a later part replaces them.
    if matches!(key.name, "bases" | "values") {
        return;
    }
    // A later part often repeats the same bases, and so the same items in the same order.
    let mut rest = new_items.iter();
    if let Some(lost) = old_items.iter().find(|item| !rest.any(|new| new == *item)) {
        let name = key.name;
        scope.warn(
            new.at
                .diagnostic(format!(
                    "this `{name}` list replaces the one at {}",
                    lost.at.brief()
                ))
                .hint(format!(
                    "a part after `---` does not add to `{name}`; keep them in one part"
                )),
        );
    }
}

/// Merges two state files of which `base` is a base. Their environments add up.
pub(crate) fn merge_base(base: &mut Record, mut over: Record, scope: &Scope<'_>) {
    let mut environments = base.take_map("environments");
    for (name, new) in over.take_map("environments") {
        match (
            environments.get_mut(&name).map(|old| &mut old.value),
            new.value,
        ) {
            (Some(Val::Record(old)), Val::Record(new)) => merge_environment(old, new),
            (_, value) => drop(environments.insert(name, Item { value, at: new.at })),
        }
    }
    merge(base, over, Lists::Append, scope);
    base.set_map("environments", environments);
}

fn merge_environment(old: &mut Record, mut new: Record) {
    let mut values = [old.take_list("values"), new.take_list("values")];
    let mut secrets = old.take_list("secrets");
    secrets.append(&mut new.take_list("secrets"));
    for (key, item) in new.entries {
        if key.counts(&item) {
            old.set(key.name, item);
        }
    }
    if old.text("mergeStrategy") == Some("fallback") {
        values.reverse();
    }
    let [mut values, mut later] = values;
    values.append(&mut later);
    old.set_list("values", values);
    old.set_list("secrets", secrets);
}
