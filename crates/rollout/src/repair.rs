//! Undoes changes by hand, for `apply --live`.
//!
//! helm cannot do it. It never removes a field that someone has added, it leaves a custom resource alone on
//! the client's side, and on the server's side it conflicts with the edit.

use davit_kube::{Client, Error, ErrorKind, Patch, Resource, path};
use serde_json::{Value, json};

use crate::diff::{Method, live};
use crate::manifest::Object;
use crate::{ReleaseId, preflight};

/// A controller may write to the object between the read and the write.
const TRIES: usize = 5;

/// Makes the cluster have `object` as the release's revision does, but for the fields of controllers.
/// `method` is how helm has written it.
pub async fn object(
    client: &Client,
    release: &ReleaseId,
    object: &Object,
    method: Method,
) -> Result<(), Error> {
    let served = client.discovery().await?;
    let resource = object
        .text_at("/apiVersion")
        .and_then(|version| served.resource(version, &object.id.kind));
    let resource = resource
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "the cluster does not serve its kind"))?;
    let mut tries = 1..TRIES;
    loop {
        match once(client, release, object, (resource, method)).await {
            Err(error) if error.is_conflict() && tries.next().is_some() => {}
            repaired => return repaired,
        }
    }
}

async fn once(
    client: &Client,
    release: &ReleaseId,
    object: &Object,
    (resource, method): (&Resource, Method),
) -> Result<(), Error> {
    let as_helm = |path: &str| path::with_query(path, &[("fieldManager", "helm")]);
    let path = resource.object(&object.id.namespace, &object.id.name);
    let written = match client.find::<Value>(&path).await? {
        None => {
            let body = preflight::body(object, resource, Some(release));
            return match method {
                Method::ServerSide => client.patch(&as_helm(&path), Patch::Apply, &body).await,
                _ => {
                    client
                        .create(&as_helm(&resource.collection(&object.id.namespace)), &body)
                        .await
                }
            }
            .map(drop);
        }
        Some(found) => match live::compare(object, &found) {
            Some(drift) => {
                client
                    .replace(&as_helm(&path), &drift.restored(&found))
                    .await?
            }
            None => found,
        },
    };
    let Some(entries) = as_one_apply(&written).filter(|_| method == Method::ServerSide) else {
        return Ok(());
    };
    let metadata = json!({"managedFields": entries, "resourceVersion": written["metadata"]["resourceVersion"]});
    client
        .patch(&path, Patch::Merge, &json!({"metadata": metadata}))
        .await
        .map(drop)
}

/// The object's `managedFields` with helm's update merged into its apply. Kept apart they are two owners, and
/// helm's next change of a repaired field would conflict. `None` if there is no such update.
fn as_one_apply(object: &Value) -> Option<Vec<Value>> {
    let is_helms = |entry: &Value, operation: &str| {
        entry["manager"] == "helm"
            && entry["operation"] == operation
            && entry["subresource"].is_null()
    };
    let mut entries = object["metadata"]["managedFields"].as_array()?.clone();
    let mut update = entries.remove(entries.iter().position(|entry| is_helms(entry, "Update"))?);
    match entries.iter_mut().find(|entry| is_helms(entry, "Apply")) {
        Some(apply) => add_fields(&mut apply["fieldsV1"], &update["fieldsV1"]),
        None => {
            update["operation"] = "Apply".into();
            entries.push(update);
        }
    }
    Some(entries)
}

fn add_fields(tree: &mut Value, more: &Value) {
    if let (Value::Object(tree), Value::Object(more)) = (tree, more) {
        for (name, subtree) in more {
            add_fields(tree.entry(name).or_insert_with(|| json!({})), subtree);
        }
    }
}
