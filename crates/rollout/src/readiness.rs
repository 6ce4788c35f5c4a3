//! How many of a release's pods are ready, by the status of its workloads.

use std::collections::{BTreeSet, HashMap};

use davit_kube::{Client, Error, path};
use futures::future::try_join_all;
use serde_json::Value;

use crate::manifest::{Manifest, Object};

const KINDS: [(&str, &str); 3] = [
    ("Deployment", "deployments"),
    ("StatefulSet", "statefulsets"),
    ("DaemonSet", "daemonsets"),
];
/// Up to this many namespaces are read one by one.
const FEW_NAMESPACES: usize = 4;

/// The pods of one workload, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    /// Those that are ready.
    pub ready: u64,
    /// Those that are asked for.
    pub wanted: u64,
}

/// The long-running workloads that helm has written, in one cluster.
pub struct Workloads(HashMap<(&'static str, String, String), Value>);

fn kind_of(object: &Object) -> Option<&'static str> {
    let mut kinds = KINDS.iter().map(|(kind, _)| *kind);
    kinds.find(|kind| object.is("apps", kind) && !object.is_hook())
}

impl Workloads {
    /// Reads those that the manifests may have, in one request for each kind. A user who may not list a
    /// whole cluster needs one for each namespace.
    pub async fn read(client: &Client, manifests: &[&Manifest]) -> Result<Self, Error> {
        let of_kind = async |(kind, plural): (&'static str, &str)| {
            let objects = manifests.iter().flat_map(|manifest| manifest.objects());
            let objects: Vec<_> = objects
                .filter(|object| kind_of(object) == Some(kind))
                .collect();
            let namespaces: BTreeSet<_> = objects
                .iter()
                .map(|object| object.id.namespace.as_str())
                .collect();
            let limit = (500 + 2 * objects.len()).to_string();
            let query = [
                ("labelSelector", "app.kubernetes.io/managed-by=Helm"),
                ("limit", &limit),
            ];
            let list = async |namespace: &str| {
                client
                    .list::<Value>(&path::collection("apps/v1", plural, namespace), &query)
                    .await
            };
            let whole = if namespaces.len() > FEW_NAMESPACES {
                Some(list("").await)
            } else {
                None
            };
            let listed = match whole.filter(|whole| !whole.as_ref().is_err_and(Error::is_forbidden))
            {
                Some(whole) => whole?,
                None => try_join_all(namespaces.into_iter().map(list))
                    .await?
                    .concat(),
            };
            let text = |live: &Value, field: &str| {
                live["metadata"][field]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned()
            };
            let entries = listed
                .into_iter()
                .map(|live| ((kind, text(&live, "namespace"), text(&live, "name")), live));
            Ok::<_, Error>(entries.collect::<Vec<_>>())
        };
        Ok(Self(
            try_join_all(KINDS.map(of_kind))
                .await?
                .into_iter()
                .flatten()
                .collect(),
        ))
    }

    /// The pods of a release, and in words each of its workloads that is not ready.
    pub fn of(&self, manifest: &Manifest) -> (Pods, Vec<String>) {
        let (mut all, mut waits) = (Pods::default(), Vec::new());
        for object in manifest.objects() {
            let Some(kind) = kind_of(object) else {
                continue;
            };
            let (pods, wait) =
                match self
                    .0
                    .get(&(kind, object.id.namespace.clone(), object.id.name.clone()))
                {
                    Some(live) => judge(kind, live),
                    None => {
                        let wanted = object.body["spec"]["replicas"].as_u64().unwrap_or(1);
                        (
                            Pods { ready: 0, wanted },
                            Some("is missing from the cluster".to_owned()),
                        )
                    }
                };
            (all.ready, all.wanted) = (all.ready + pods.ready, all.wanted + pods.wanted);
            waits.extend(wait.map(|wait| format!("{kind} {}: {wait}", object.id.name)));
        }
        (all, waits)
    }
}

fn judge(kind: &str, live: &Value) -> (Pods, Option<String>) {
    let (spec, count) = (&live["spec"], |field: &str| {
        live["status"][field].as_u64().unwrap_or(0)
    });
    let (wanted, ready, updated) = match kind {
        "DaemonSet" => (
            count("desiredNumberScheduled"),
            count("numberReady"),
            count("updatedNumberScheduled"),
        ),
        _ => (
            spec["replicas"].as_u64().unwrap_or(1),
            count("readyReplicas"),
            count("updatedReplicas"),
        ),
    };
    let strategy = &spec["updateStrategy"];
    let is_held = spec["paused"] == true
        || strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    // A Deployment's old pods stay ready while a new one fails.
    let has_old_pods = updated < wanted || (kind == "Deployment" && count("replicas") > updated);
    let wait = if Some(count("observedGeneration")) < live["metadata"]["generation"].as_u64() {
        Some("its controller has not seen the latest change".to_owned())
    } else if ready < wanted {
        Some(format!("{ready} of {wanted} pods ready"))
    } else {
        (has_old_pods && !is_held).then(|| "its rollout is not over".to_owned())
    };
    (
        Pods {
            ready: ready.min(wanted),
            wanted,
        },
        wait,
    )
}
