//! Who has set a field of a live object, by its `managedFields`. Pure.

use serde_json::{Map, Value};

use super::paths::{Difference, Key};

/// How the programs that people edit with name themselves. A browser and a desktop program are known only
/// by the start of their User-Agent.
const EDITORS: [&str; 7] = [
    "kubectl",
    "k9s",
    "headlamp",
    "dashboard",
    "Mozilla",
    "node-fetch",
    "curl",
];

/// A field that was changed by hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// As in `spec.replicas`.
    pub path: String,
    /// The field manager. `None` for a field that was removed, which leaves no trace.
    pub manager: Option<String>,
    /// When that manager last wrote to the object. A scale has no time.
    pub time: Option<String>,
}

/// Whether a field manager is a program that people edit with, and not a controller.
pub(crate) fn is_by_hand(manager: &str) -> bool {
    EDITORS.iter().any(|editor| manager.starts_with(editor))
}

/// The item of a live list that stands for the one at `index` of `items`.
pub(super) fn counterpart(items: &[Value], index: usize, live: &[Value]) -> Option<usize> {
    let name = &items.get(index)?["name"];
    if name.is_string() && items.iter().filter(|item| item["name"] == *name).count() == 1 {
        live.iter().position(|item| item["name"] == *name)
    } else {
        (index < live.len()).then_some(index)
    }
}

/// The trees for one item of a list. They are filed under `k:` and the item's key fields as JSON.
pub(super) fn item_owners<'a>(item: &Value, trees: &[&'a Value]) -> Vec<&'a Value> {
    let names_item = |key: &str| {
        let fields = key
            .strip_prefix("k:")
            .and_then(|json| serde_json::from_str::<Map<_, _>>(json).ok());
        fields.is_some_and(|fields| fields.iter().all(|(name, value)| item[name] == *value))
    };
    let entries = trees.iter().filter_map(|tree| tree.as_object()).flatten();
    entries
        .filter(|(key, _)| names_item(key))
        .map(|(_, tree)| tree)
        .collect()
}

/// Whether a tree stands for a whole value, and not for parts of it.
pub(super) fn is_whole(tree: &Value) -> bool {
    tree.as_object().is_some_and(Map::is_empty)
}

/// The entries of `managedFields` that own a field of `seen`, which is a part of `live`.
pub(super) fn owners<'a>(
    difference: &Difference<'_>,
    seen: &Value,
    live: &'a Value,
) -> Vec<&'a Value> {
    let owns = |entry: &&Value| {
        let (mut tree, mut seen, mut live) = (&entry["fieldsV1"], seen, live);
        for key in difference.keys() {
            let next = match (*key, seen, live) {
                _ if is_whole(tree) => return true,
                (Key::Field(name), ..) => tree
                    .get(format!("f:{name}"))
                    .map(|tree| (tree, &seen[name], &live[name])),
                (Key::Index(index), Value::Array(items), Value::Array(all)) => {
                    counterpart(items, index, all).and_then(|place| {
                        Some((
                            item_owners(&all[place], &[tree]).pop()?,
                            &items[index],
                            &all[place],
                        ))
                    })
                }
                _ => None,
            };
            let Some(next) = next else {
                return false;
            };
            (tree, seen, live) = next;
        }
        true
    };
    live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(owns)
        .collect()
}
