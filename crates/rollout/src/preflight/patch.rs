//! The patches that helm works out on the client's side. Pure.
//!
//! Both have the effect of helm's, but the strategic one is not the shortest: it holds all of the new
//! object, where helm leaves out what the cluster has already. The API server does the merging.

use serde_json::{Map, Value, json};

/// The JSON merge patch from `old` to `new`, which helm sends for a custom resource.
pub(super) fn merge(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let changed = new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| {
        (
            key.clone(),
            merge(old.get(key).unwrap_or(&Value::Null), value),
        )
    });
    Value::Object(removals(old, new).chain(changed).collect())
}

/// The strategic merge patch that sets every field of `new`, and removes those that only `old` has.
/// `None` if a list that changes repeats a key, where the result of helm's patch depends on its order.
pub(super) fn strategic(kind: &str, old: &Value, new: &Value) -> Option<Value> {
    patch_of(kind, "", old, new)
}

fn removals<'a>(
    old: &'a Map<String, Value>,
    new: &'a Map<String, Value>,
) -> impl Iterator<Item = (String, Value)> + 'a {
    let gone = old.keys().filter(|key| !new.contains_key(*key));
    gone.map(|key| (key.clone(), Value::Null))
}

/// `field` is the name of the field that holds the value, or the list that it is an item of.
fn patch_of(kind: &str, field: &str, old: &Value, new: &Value) -> Option<Value> {
    let Value::Object(fields) = new else {
        return Some(new.clone());
    };
    let mut patch: Map<_, _> = old
        .as_object()
        .into_iter()
        .flat_map(|old| removals(old, fields))
        .collect();
    for (name, value) in fields {
        match (value, merge_key(kind, field, name)) {
            (Value::Array(items), Some(key)) => {
                let before = old[name].as_array().map_or(&[][..], Vec::as_slice);
                if has_distinct_keys(items, key) && has_distinct_keys(before, key) {
                    let order = items.iter().map(|item| json!({key: item[key]}));
                    if !items.is_empty() {
                        patch.insert(format!("$setElementOrder/{name}"), order.collect());
                    }
                    patch.insert(name.clone(), list_patch(kind, name, key, before, items)?);
                } else if before != items {
                    return None;
                }
            }
            _ => drop(patch.insert(name.clone(), patch_of(kind, name, &old[name], value)?)),
        }
    }
    // Only one member of these unions may be set, so the others go even if a default has set them.
    let is_union = matches!((kind, field), ("Deployment", "strategy") | (_, "volumes"));
    let set: Vec<_> = fields
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, _)| name)
        .collect();
    if is_union && !set.is_empty() {
        patch.insert("$retainKeys".to_owned(), json!(set));
    }
    Some(patch.into())
}

fn list_patch(kind: &str, field: &str, key: &str, old: &[Value], new: &[Value]) -> Option<Value> {
    let twin =
        |items: &[Value], item: &Value| items.iter().find(|other| other[key] == item[key]).cloned();
    let set = new
        .iter()
        .map(|item| patch_of(kind, field, &twin(old, item).unwrap_or_default(), item));
    let gone = old.iter().filter(|item| twin(new, item).is_none());
    set.chain(gone.map(|item| Some(json!({key: item[key], "$patch": "delete"}))))
        .collect()
}

fn has_distinct_keys(items: &[Value], key: &str) -> bool {
    items.iter().enumerate().all(|(index, item)| {
        !item[key].is_null()
            && items[..index]
                .iter()
                .all(|earlier| earlier[key] != item[key])
    })
}

/// The field by which Kubernetes pairs the items of a list. Any other list is replaced whole.
fn merge_key(kind: &str, parent: &str, list: &str) -> Option<&'static str> {
    Some(match (parent, list) {
        ("spec", "containers" | "initContainers" | "volumes" | "imagePullSecrets")
        | ("spec", "resourceClaims" | "schedulingGates" | "variables")
        | ("spec" | "webhooks", "matchConditions")
        | ("containers" | "initContainers", "env")
        | ("", "webhooks" | "secrets") => "name",
        ("containers" | "initContainers", "ports") => "containerPort",
        ("containers" | "initContainers", "volumeMounts") => "mountPath",
        ("containers" | "initContainers", "volumeDevices") => "devicePath",
        ("spec", "ports") if kind == "Service" => "port",
        ("spec", "hostAliases") => "ip",
        ("spec", "topologySpreadConstraints") => "topologyKey",
        ("metadata", "ownerReferences") => "uid",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_patch_holds_only_what_differs() {
        let old = json!({"spec": {"same": 1, "gone": 2, "list": [1]}});
        let new = json!({"spec": {"same": 1, "list": [1, 2]}});
        assert_eq!(
            merge(&old, &new),
            json!({"spec": {"gone": null, "list": [1, 2]}})
        );
    }

    #[test]
    fn an_item_that_leaves_a_keyed_list_is_deleted() {
        let service = |port: u16| json!({"spec": {"ports": [{"port": port}]}});
        let patch = strategic("Service", &service(80), &service(81)).unwrap();
        assert_eq!(
            patch["spec"]["ports"],
            json!([{"port": 81}, {"port": 80, "$patch": "delete"}])
        );
    }

    #[test]
    fn a_list_with_a_repeated_key_is_left_out_unless_it_changes() {
        let service = |second: &str| json!({"spec": {"ports": [{"port": 53}, {"port": 53, "protocol": second}]}});
        assert_eq!(
            strategic("Service", &service("UDP"), &service("UDP")),
            Some(json!({"spec": {}}))
        );
        assert_eq!(
            strategic("Service", &service("UDP"), &service("SCTP")),
            None
        );
    }
}
