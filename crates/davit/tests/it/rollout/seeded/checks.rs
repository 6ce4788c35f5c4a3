//! What must hold between davit's JSON and two snapshots of the cluster.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cluster::{FOREIGN, Snapshot};

pub(super) fn releases(document: &Value) -> impl Iterator<Item = &Value> {
    document["releases"].as_array().unwrap().iter()
}

pub(super) fn entries(document: &Value) -> impl Iterator<Item = &Value> {
    releases(document).flat_map(|release| release["objects"].as_array().unwrap())
}

/// The releases and objects that are refused.
pub(super) fn refused(document: &Value) -> Vec<&Value> {
    releases(document)
        .chain(entries(document))
        .filter(|entry| entry["check"] == "refused")
        .collect()
}

/// The objects that were created, changed and deleted are those that the document names. Hooks are gone
/// again when a run ends.
#[track_caller]
pub(super) fn assert_is_forecast(forecast: &Value, before: &Snapshot, after: &Snapshot) {
    let mut done = after.changes_since(before);
    let mut promised = BTreeSet::new();
    for entry in entries(forecast).filter(|entry| entry["hook"] == false) {
        let name = entry["name"].as_str().unwrap();
        match entry["change"].as_str().unwrap() {
            // Its marks change, unless an earlier run that failed has changed them already.
            "moved" => drop(done.remove(&(name.to_owned(), "modified"))),
            "kept" => assert!(after.objects.contains_key(name), "{name} was to be kept"),
            change => drop(promised.insert((name.to_owned(), change))),
        }
        let is_claim = entry["kind"] == "PersistentVolumeClaim";
        assert_eq!(
            entry["destroysData"],
            is_claim && entry["change"] == "removed",
            "{entry}"
        );
    }
    assert_eq!(done, promised, "what was done, and what was forecast");
}

/// The other project's release and the one installed by hand are untouched. Unless `is_unprotected`, each
/// protected release is still there, with its claims.
#[track_caller]
pub(super) fn assert_nothing_is_lost(before: &Snapshot, after: &Snapshot, is_unprotected: bool) {
    for name in FOREIGN {
        assert_eq!(after.objects[name], before.objects[name], "{name}");
        assert_eq!(after.latest(name), before.latest(name), "{name}");
    }
    for release in super::model::RELEASES
        .into_iter()
        .filter(|_| !is_unprotected)
    {
        if before
            .latest(release)
            .is_none_or(|labels| labels["davit.dev/protect"] != "true")
        {
            continue;
        }
        assert!(after.latest(release).is_some(), "{release} was protected");
        for (name, (uid, content)) in &before.objects {
            let is_its_claim = name.starts_with("persistentvolumeclaim")
                && content["annotations"]["meta.helm.sh/release-name"] == release;
            assert!(
                !is_its_claim || after.objects.get(name).is_some_and(|now| now.0 == *uid),
                "{name} was protected"
            );
        }
    }
}

/// The objects that were `declared` before a run are as they were, and what the run added is gone unless it
/// has a policy that keeps it.
#[track_caller]
pub(super) fn assert_is_restored(declared: &[String], before: &Snapshot, now: &Snapshot) {
    for name in declared {
        let (old, new) = (before.objects.get(name), now.objects.get(name));
        let mut expected = old.map(|(_, content)| content.clone());
        // An object that the run deleted comes back from helm's record, which has no label added by hand.
        if old.zip(new).is_some_and(|(old, new)| old.0 != new.0)
            && let Some(labels) = expected
                .as_mut()
                .and_then(|own| own["labels"].as_object_mut())
        {
            labels.remove("added");
        }
        assert_eq!(new.map(|(_, content)| content), expected.as_ref(), "{name}");
    }
    for (name, (_, content)) in now
        .objects
        .iter()
        .filter(|(name, _)| !before.objects.contains_key(*name))
    {
        assert_eq!(
            content["annotations"]["helm.sh/resource-policy"], "keep",
            "{name} is left over"
        );
    }
}
