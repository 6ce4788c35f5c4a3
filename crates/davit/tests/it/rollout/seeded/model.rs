//! What the files declare, and the edits that people make to them.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, RngExt};
use serde_json::{Value, json};

use crate::rollout::bed::Bed;

pub(super) const GROUP: &str = "seeded.test";
pub(super) const RELEASES: [&str; 3] = ["a", "b", "c"];
/// A name begins with its kind.
pub(super) const OBJECTS: [&str; 9] = [
    "configmap-1",
    "configmap-2",
    "secret-1",
    "persistentvolumeclaim-1",
    "persistentvolumeclaim-2",
    "service-1",
    "deployment-1",
    "widget-1",
    "serviceaccount-1",
];

#[derive(Clone, Default)]
pub(super) struct Declared {
    pub(super) release: &'static str,
    version: u32,
    has_option: bool,
    keeps: bool,
    /// Whether a field is invalid, or differs from what cannot change.
    is_broken: bool,
}

#[derive(Clone, Default)]
pub(super) struct Release {
    pub(super) is_installed: bool,
    /// Whether a release that is not installed is left out of the file, and so is pruned.
    is_omitted: bool,
    is_protected: bool,
    /// Goes into a ConfigMap of its own.
    counter: u32,
    has_hook: bool,
    /// Whether a hook fails after the objects are written.
    has_failing_hook: bool,
}

#[derive(Clone)]
pub(super) struct Model {
    pub(super) objects: BTreeMap<&'static str, Declared>,
    pub(super) releases: BTreeMap<&'static str, Release>,
    /// The releases that have been edited since the last run that succeeded.
    edited: BTreeSet<&'static str>,
    /// The objects that have refused a step, and that someone deletes before the next.
    pub(super) in_the_way: Vec<String>,
}

impl Model {
    /// Two releases, with three objects each.
    pub(super) fn new() -> Self {
        let release = |name| {
            (
                name,
                Release {
                    is_installed: name != "c",
                    ..Release::default()
                },
            )
        };
        let declared = |(name, release)| {
            (
                name,
                Declared {
                    release,
                    ..Declared::default()
                },
            )
        };
        Self {
            objects: OBJECTS[1..7]
                .iter()
                .copied()
                .zip(["a", "b"].into_iter().cycle())
                .map(declared)
                .collect(),
            releases: RELEASES.map(release).into(),
            edited: ["a", "b"].into(),
            in_the_way: Vec::new(),
        }
    }

    /// Makes one edit, and says which. `None` if the one that was drawn does not apply.
    pub(super) fn edit(&mut self, random: &mut impl Rng) -> Option<String> {
        let (name, release) = (*OBJECTS.choose(random)?, *RELEASES.choose(random)?);
        let draw = random.random_range(0..25);
        if draw >= 19 {
            return self.edit_release(release, draw - 19, random);
        }
        let Some(object) = self.objects.get_mut(name) else {
            self.objects.insert(
                name,
                Declared {
                    release,
                    ..Declared::default()
                },
            );
            self.edited.insert(release);
            return Some(format!("add {name} to {release}"));
        };
        let owner = object.release;
        match draw {
            0..5 => object.version += 1,
            5..8 => object.has_option ^= true,
            8..10 => object.keeps ^= true,
            10..14 => object.release = release,
            14 => object.is_broken = true,
            _ => drop(self.objects.remove(name)),
        }
        self.edited.extend(
            [owner]
                .into_iter()
                .chain((10..14).contains(&draw).then_some(release)),
        );
        let what = match draw {
            0..5 => "change".to_owned(),
            5..8 => "toggle a field of".to_owned(),
            8..10 => "toggle keep on".to_owned(),
            10..14 => format!("move to {release}"),
            14 => "break".to_owned(),
            _ => "drop".to_owned(),
        };
        Some(format!("{what} {name} of {owner}"))
    }

    fn edit_release(
        &mut self,
        name: &'static str,
        draw: u32,
        random: &mut impl Rng,
    ) -> Option<String> {
        self.edited.insert(name);
        let spare = self
            .releases
            .iter()
            .filter(|(_, release)| !release.is_installed)
            .map(|(name, _)| *name)
            .choose(random);
        let release = self.releases.get_mut(name)?;
        release.is_omitted = random.random();
        Some(match draw {
            0 => {
                release.has_hook ^= true;
                format!("toggle the hook of {name}")
            }
            1 => {
                release.has_failing_hook = true;
                format!("give {name} a failing hook")
            }
            2 => {
                release.is_protected ^= true;
                format!("set protect: {} on {name}", release.is_protected)
            }
            3 if release.is_installed => {
                let new = spare?;
                release.is_installed = false;
                self.releases.get_mut(new)?.is_installed = true;
                self.edited.insert(new);
                self.objects
                    .values_mut()
                    .filter(|object| object.release == name)
                    .for_each(|object| object.release = new);
                format!("rename {name} to {new}")
            }
            _ => {
                release.is_installed ^= true;
                format!("set installed: {} on {name}", release.is_installed)
            }
        })
    }

    /// Sees to it that the next run writes the release.
    pub(super) fn touch(&mut self, release: &'static str) {
        self.releases.get_mut(release).unwrap().counter += 1;
        self.edited.insert(release);
    }

    /// A hand-over that is killed at its very end is finished only when its release is next written.
    pub(super) fn touch_edited(&mut self) {
        self.edited
            .clone()
            .into_iter()
            .for_each(|release| self.touch(release));
    }

    pub(super) fn take_edited(&mut self) -> BTreeSet<&'static str> {
        let edited = std::mem::take(&mut self.edited).into_iter();
        edited
            .filter(|name| self.releases[name].is_installed)
            .collect()
    }

    /// The names of the objects that should be in the cluster.
    pub(super) fn declared(&self) -> Vec<String> {
        let objects = self
            .objects
            .iter()
            .map(|(name, object)| (name, &object.release));
        let all = objects.chain(self.releases.keys().map(|name| (name, name)));
        all.filter(|(_, release)| self.releases[*release].is_installed)
            .map(|(name, _)| (*name).to_owned())
            .collect()
    }

    /// Undoes what was broken on purpose, and returns the names of those objects.
    pub(super) fn mend(&mut self) -> BTreeSet<String> {
        let mut broken = BTreeSet::new();
        for (name, object) in &mut self.objects {
            broken.extend(std::mem::take(&mut object.is_broken).then(|| (*name).to_owned()));
        }
        for (name, release) in &mut self.releases {
            broken.extend(
                std::mem::take(&mut release.has_failing_hook).then(|| format!("failing-{name}")),
            );
        }
        broken
    }

    pub(super) fn write(&self, bed: &Bed) {
        let release = |(name, release): (&&str, &Release)| {
            let own = self
                .objects
                .iter()
                .filter(|(_, object)| object.release == *name);
            let mut extra: Vec<_> = own.map(|(name, object)| body(name, object)).collect();
            extra.extend(
                release
                    .has_hook
                    .then(|| hook(&format!("hook-{name}"), "pre", "fine")),
            );
            extra.extend(
                release
                    .has_failing_hook
                    .then(|| hook(&format!("failing-{name}"), "post", "not a key")),
            );
            let labels = json!({"davit.dev/protect": release.is_protected.to_string()});
            json!({"name": name, "installed": release.is_installed, "labels": labels, "values": [{"message": release.counter.to_string(), "extra": extra}]})
        };
        let declared = self
            .releases
            .iter()
            .filter(|(_, release)| release.is_installed || !release.is_omitted);
        // Pruning refuses a file without releases.
        bed.releases(
            declared
                .map(release)
                .chain([json!({"name": "never", "installed": false})])
                .collect(),
        );
    }
}

fn hook(name: &str, when: &str, key: &str) -> Value {
    let annotations = json!({
        "helm.sh/hook": format!("{when}-install,{when}-upgrade"),
        "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded",
    });
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": annotations}, "data": {key: "x"}})
}

/// An object that nobody declares, as someone would create it by hand.
pub(super) fn plain(name: &str) -> Value {
    body(name, &Declared::default())
}

fn body(name: &str, object: &Declared) -> Value {
    let version = object.version.to_string();
    let mut map = json!({"value": version});
    if object.has_option {
        map["option"] = "on".into();
    }
    let mut body = match name.split('-').next().unwrap() {
        "configmap" => json!({"apiVersion": "v1", "kind": "ConfigMap", "data": map}),
        "secret" => {
            json!({"apiVersion": "v1", "kind": "Secret", "type": if object.is_broken { "other" } else { "Opaque" }, "stringData": {"value": version}})
        }
        "widget" => json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Widget", "spec": map}),
        "serviceaccount" => json!({"apiVersion": "v1", "kind": "ServiceAccount"}),
        "persistentvolumeclaim" => {
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {
                "accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": if object.is_broken { "0" } else { "1Gi" }}},
            }})
        }
        "service" => json!({"apiVersion": "v1", "kind": "Service", "spec": {
            "selector": map, "ports": [{"name": "web", "port": if object.is_broken { 99_999 } else { 80 + object.version }}],
        }}),
        _ => {
            let labels = json!({"app": if object.is_broken { "other" } else { "app" }});
            let env: Vec<_> = map
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect();
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {
                "replicas": 0, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "example.invalid/app:1", "env": env}]}},
            }})
        }
    };
    body["metadata"] = json!({"name": name, "labels": map});
    if object.keeps {
        body["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    }
    body
}
