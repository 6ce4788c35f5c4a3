//! Which release owns an object, and handing it from one release to another.
//!
//! helm marks each object with its release, and adopts one that bears the right marks. But it deletes
//! whatever leaves its manifest, whoever the marks name by then. So a hand-over has three parts:
//!
//! 1. [`protect`] gives the object `helm.sh/resource-policy: keep`, before either release is written.
//! 2. [`transfer`] changes the marks, before the receiving release is written.
//! 3. [`unprotect`] takes the policy away, after both are written.
//!
//! Each can be repeated, and a run that dies between them leaves the object in place.

use davit_kube::{Client, Error, Patch, path, unless_not_found};
use serde_json::{Value, json};

use crate::ReleaseId;
use crate::cluster_objects::path_of;
use crate::manifest::Object;

const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The keys of the label and the annotations that helm adds to each object.
pub(crate) const MARKS: [&str; 3] = [MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE];
/// Present while a hand-over is under way. Its value is `v1/NAMESPACE/NAME` of the receiving release.
const HANDOVER: &str = "davit.dev/handover";
/// Owns the two annotations of a hand-over, and nothing else.
const FIELD_MANAGER: &str = "davit-handover";

/// The release that helm's marks on a live object name, in the kube context of `near`.
pub fn owner(live: &Value, near: &ReleaseId) -> Option<ReleaseId> {
    let text = |key: &str| Some(live["metadata"]["annotations"][key].as_str()?.to_owned());
    ReleaseId::new(
        near.context.clone(),
        text(RELEASE_NAMESPACE)?,
        text(RELEASE_NAME)?,
    )
    .ok()
}

/// Whether the live object bears all three marks of the release, so that helm adopts it.
pub(crate) fn is_marked_for(live: &Value, release: &ReleaseId) -> bool {
    owner(live, release).as_ref() == Some(release)
        && live["metadata"]["labels"][MANAGED_BY] == "Helm"
}

/// Whether a hand-over of the live object has begun and not ended.
pub fn is_protected(live: &Value) -> bool {
    live["metadata"]["annotations"][HANDOVER].is_string()
}

/// `body` with the annotations that [`protect`] has given the live object, if it has them.
pub(crate) fn with_protection_of(body: &Value, live: &Value) -> Option<Value> {
    let mut body = is_protected(live).then(|| body.clone())?;
    let mut annotations = body["metadata"]["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    for key in [RESOURCE_POLICY, HANDOVER] {
        annotations.insert(key.to_owned(), live["metadata"]["annotations"][key].clone());
    }
    body.get_mut("metadata")?
        .as_object_mut()?
        .insert("annotations".to_owned(), annotations.into());
    Some(body)
}

/// Whether a hand-over of the live object to this release has begun and not ended.
pub fn is_promised_to(live: &Value, release: &ReleaseId) -> bool {
    live["metadata"]["annotations"][HANDOVER] == handover_to(release)
}

/// Whether an object's own annotations tell helm to keep it when an upgrade drops it.
pub fn has_keep_policy(body: &Value) -> bool {
    body["metadata"]["annotations"][RESOURCE_POLICY] == "keep"
}

fn handover_to(release: &ReleaseId) -> String {
    format!("v1/{}/{}", release.namespace, release.name)
}

/// The label and annotations that helm adds to each object of a release, as its `metadata`.
pub(crate) fn marks(release: &ReleaseId) -> Value {
    json!({
        "labels": {MANAGED_BY: "Helm"},
        "annotations": {RELEASE_NAME: release.name, RELEASE_NAMESPACE: release.namespace},
    })
}

/// Keeps any upgrade or rollback from deleting the object, and notes who is to receive it.
pub async fn protect(client: &Client, object: &Object, receiver: &ReleaseId) -> Result<(), Error> {
    let annotations = json!({RESOURCE_POLICY: "keep", HANDOVER: handover_to(receiver)});
    annotate(client, object, annotations).await
}

/// Keeps any upgrade or rollback from deleting the object, for good.
pub async fn keep(client: &Client, object: &Object) -> Result<(), Error> {
    annotate(client, object, json!({RESOURCE_POLICY: "keep"})).await
}

/// Marks the object as the receiver's, so that helm adopts it.
pub async fn transfer(client: &Client, object: &Object, receiver: &ReleaseId) -> Result<(), Error> {
    let Some(path) = path_of(&*client.discovery().await?, object) else {
        return Ok(());
    };
    let path = path::with_query(&path, &[("fieldManager", "helm")]);
    let patch = json!({"metadata": marks(receiver)});
    unless_not_found(client.patch(&path, Patch::Merge, &patch).await).map(drop)
}

/// Undoes [`protect`]. `object` is as its owner declares it, and a policy that is among that stays.
pub async fn unprotect(client: &Client, object: &Object) -> Result<(), Error> {
    let annotations = if has_keep_policy(object.body()) {
        json!({RESOURCE_POLICY: "keep"})
    } else {
        Value::Null
    };
    annotate(client, object, annotations).await
}

/// Sets the annotations that [`FIELD_MANAGER`] owns. With server-side apply, one that helm or a user
/// has set too is shared: neither side removes it for the other.
async fn annotate(client: &Client, object: &Object, annotations: Value) -> Result<(), Error> {
    let Some(path) = path_of(&*client.discovery().await?, object) else {
        return Ok(());
    };
    let Some(live) = client.find::<Value>(&path).await? else {
        return Ok(());
    };
    // With the UID, an object that is deleted meanwhile is not created again.
    let mut patch = json!({
        "apiVersion": live["apiVersion"],
        "kind": live["kind"],
        "metadata": {"name": live["metadata"]["name"], "uid": live["metadata"]["uid"]},
    });
    if !annotations.is_null() {
        patch["metadata"]["annotations"] = annotations;
    }
    let path = path::with_query(&path, &[("fieldManager", FIELD_MANAGER), ("force", "true")]);
    client.patch(&path, Patch::Apply, &patch).await.map(drop)
}
