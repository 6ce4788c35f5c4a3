//! Applies objects of any kind.

use std::time::Duration;

use davit_kube::path::root;
use serde_json::{Value, json};

use crate::api::{Api, Verb, items};
use crate::{Error, STEP_TIMEOUT};

/// Applies the objects in order, with their namespaces, and waits until CRDs among them are served.
pub(crate) async fn apply(api: &Api, objects: &[Value]) -> Result<(), Error> {
    let mut unserved = Vec::new();
    for object in objects {
        let is_definition = object["kind"] == "CustomResourceDefinition";
        if !is_definition {
            await_served(api, &mut unserved).await?;
        }
        apply_one(api, object).await?;
        unserved.extend(is_definition.then_some(&object["spec"]));
    }
    await_served(api, &mut unserved).await
}

async fn apply_one(api: &Api, object: &Value) -> Result<(), Error> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let (version, kind) = (
        text("/apiVersion").unwrap_or("v1"),
        text("/kind").unwrap_or("object"),
    );
    let name = text("/metadata/name").unwrap_or_default();
    let what = format!("{kind} {name}");
    let refused = |cause: String| Error::Request {
        what: what.clone(),
        cause,
    };
    let namespace = text("/metadata/namespace").unwrap_or("default");
    let is_plain = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
    };
    if !is_plain(name) || !is_plain(namespace) {
        return Err(refused(
            "its name or namespace is missing or not valid".into(),
        ));
    }
    let resource = discover(api, version, kind)
        .await
        .map_err(|cause| Error::request(&what, &cause))?;
    let resource =
        resource.ok_or_else(|| refused(format!("the cluster has no {kind} in {version}")))?;
    let mut path = root(version);
    if resource["namespaced"] == true {
        let body = json!({"metadata": {"name": namespace}});
        api.insist(Verb::Create, "/api/v1/namespaces", &body).await;
        path = format!("{path}/namespaces/{namespace}");
    }
    let plural = resource["name"].as_str().unwrap_or_default();
    let path = format!(
        "{path}/{plural}/{name}?fieldManager=davit-sandbox&force=true&fieldValidation=Strict"
    );
    let applied = api.send(Verb::Apply, &path, object).await;
    applied
        .map(drop)
        .map_err(|cause| Error::request(what, &cause))
}

async fn discover(
    api: &Api,
    api_version: &str,
    kind: &str,
) -> Result<Option<Value>, davit_kube::Error> {
    let list = davit_kube::unless_not_found(api.get(&root(api_version)).await)?.unwrap_or_default();
    let is_it = |resource: &&Value| {
        resource["kind"] == kind
            && resource["name"]
                .as_str()
                .is_some_and(|name| !name.contains('/'))
    };
    Ok(items(&list["resources"]).iter().find(is_it).cloned())
}

async fn await_served(api: &Api, definitions: &mut Vec<&Value>) -> Result<(), Error> {
    for spec in definitions.drain(..) {
        let text = |value: &'_ Value| value.as_str().unwrap_or_default().to_owned();
        let (group, kind) = (text(&spec["group"]), text(&spec["names"]["kind"]));
        for version in items(&spec["versions"])
            .iter()
            .filter(|version| version["served"] == true)
        {
            let api_version = format!("{group}/{}", text(&version["name"]));
            let served = async {
                while !matches!(discover(api, &api_version, &kind).await, Ok(Some(_))) {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            };
            let late = |_| Error::TimedOut(format!("the CRD of {kind}"));
            tokio::time::timeout(STEP_TIMEOUT, served)
                .await
                .map_err(late)?;
        }
    }
    Ok(())
}
