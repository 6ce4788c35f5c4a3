//! Applies CustomResourceDefinitions, for `--crds upgrade`. Nothing here deletes one.

use std::sync::Arc;
use std::time::Duration;

use davit_kube::{Client, Error, ErrorKind, Patch, Resource, path};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::diff::crds::keep_injected_bundle;
use crate::manifest::Object;
use crate::preflight;

/// As long as helm waits for a definition that it installs.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_EVERY: Duration = Duration::from_millis(100);

/// Applies the definitions on the server's side, as helm 4 would in an install, and waits until the
/// cluster serves them.
pub async fn apply(client: &Client, definitions: &[Arc<Object>]) -> Result<(), Error> {
    let resource = Resource {
        api_version: "apiextensions.k8s.io/v1".to_owned(),
        plural: "customresourcedefinitions".to_owned(),
        is_namespaced: false,
    };
    for definition in definitions {
        let path = resource.object("", &definition.id.name);
        let mut body = preflight::body(definition, &resource, None);
        if let Some(live) = client.find::<Value>(&path).await? {
            keep_injected_bundle(&mut body, &live);
        }
        let path = path::with_query(&path, &[("fieldManager", "helm"), ("force", "true")]);
        client.patch(&path, Patch::Apply, &body).await?;
    }
    let started = Instant::now();
    for definition in definitions {
        while !is_served(
            client,
            &client
                .get(&resource.object("", &definition.id.name))
                .await?,
        )
        .await?
        {
            if started.elapsed() > PATIENCE {
                let message = format!(
                    "{} is not established after {} s",
                    definition.id.name,
                    PATIENCE.as_secs()
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            sleep(POLL_EVERY).await;
        }
    }
    Ok(())
}

/// A definition that gains a version is established already, so discovery is asked too.
async fn is_served(client: &Client, live: &Value) -> Result<bool, Error> {
    let condition = |name: &str| {
        let mut all = live["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        all.find(|condition| condition["type"] == name)
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    if let Some(names) = condition("NamesAccepted").filter(|names| names["status"] == "False") {
        let message = format!(
            "the names of {} are refused: {}",
            text(&live["metadata"]["name"]),
            text(&names["message"])
        );
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    if condition("Established").is_none_or(|established| established["status"] != "True") {
        return Ok(false);
    }
    let spec = &live["spec"];
    for version in spec["versions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|version| version["served"] == true)
    {
        let root = path::root(&format!(
            "{}/{}",
            text(&spec["group"]),
            text(&version["name"])
        ));
        let list = client.find::<Value>(&root).await?.unwrap_or_default();
        let mut resources = list["resources"].as_array().into_iter().flatten();
        if !resources.any(|resource| resource["name"] == spec["names"]["plural"]) {
            return Ok(false);
        }
    }
    Ok(true)
}
