//! The APIs that a cluster serves.

use std::collections::{BTreeSet, HashMap};

use davit_chart::{Capabilities, KubeVersion};
use futures_util::future::{join_all, try_join3};
use serde_json::Value;

/// Two requests give every resource since Kubernetes 1.27. Older servers answer with plain lists.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

pub(super) struct Discovery {
    pub(super) git_version: String,
    pub(super) capabilities: Capabilities,
    /// By `group/version`, then by kind.
    pub(super) resources: HashMap<String, HashMap<String, Resource>>,
}

pub(super) struct Resource {
    pub(super) plural: String,
    pub(super) namespaced: bool,
}

pub(super) async fn get(
    client: &kube::Client,
    path: &str,
    accept: &str,
) -> Result<Value, kube::Error> {
    let request = http::Request::get(path)
        .header(http::header::ACCEPT, accept)
        .body(Vec::new());
    client
        .request(request.map_err(kube::Error::HttpError)?)
        .await
}

/// `/api/v1` or `/apis/GROUP/VERSION`.
pub(super) fn root(api_version: &str) -> String {
    format!(
        "/{}/{api_version}",
        if api_version.contains('/') {
            "apis"
        } else {
            "api"
        }
    )
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[derive(Default)]
struct Found {
    names: BTreeSet<String>,
    resources: HashMap<String, HashMap<String, Resource>>,
}

impl Found {
    /// A subresource, which has a slash in its name, counts for `.Capabilities` only.
    fn add(&mut self, api_version: &str, kind: &str, plural: &str, namespaced: bool) {
        self.names.insert(format!("{api_version}/{kind}"));
        if !plural.contains('/') {
            let resource = Resource {
                plural: plural.to_owned(),
                namespaced,
            };
            self.resources
                .entry(api_version.to_owned())
                .or_default()
                .insert(kind.to_owned(), resource);
        }
    }

    fn add_aggregated(&mut self, group: &Value) {
        for version in items(&group["versions"]) {
            let api_version = format!(
                "{}/{}",
                text(&group["metadata"]["name"]),
                text(&version["version"])
            );
            let api_version = api_version.trim_start_matches('/');
            self.names.insert(api_version.to_owned());
            for resource in items(&version["resources"]) {
                let kind = text(&resource["responseKind"]["kind"]);
                self.add(
                    api_version,
                    kind,
                    text(&resource["resource"]),
                    resource["scope"] == "Namespaced",
                );
                for part in items(&resource["subresources"]) {
                    self.add(api_version, text(&part["responseKind"]["kind"]), "/", false);
                }
            }
        }
    }
}

pub(super) async fn discover(client: &kube::Client) -> Result<Discovery, kube::Error> {
    let (version, core, groups) = try_join3(
        get(client, "/version", "application/json"),
        get(client, "/api", AGGREGATED),
        get(client, "/apis", AGGREGATED),
    )
    .await?;
    let mut found = Found::default();
    items(&core["items"])
        .chain(items(&groups["items"]))
        .for_each(|group| found.add_aggregated(group));

    let grouped = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let plain: Vec<_> = items(&core["versions"])
        .chain(grouped.map(|version| &version["groupVersion"]))
        .map(text)
        .collect();
    let lists = join_all(
        plain
            .iter()
            .map(async |name| get(client, &root(name), "application/json").await),
    )
    .await;
    for (api_version, list) in plain.into_iter().zip(lists) {
        found.names.insert(api_version.to_owned());
        // helm too goes on without the kinds of an API whose server is down.
        for resource in list.iter().flat_map(|list| items(&list["resources"])) {
            found.add(
                api_version,
                text(&resource["kind"]),
                text(&resource["name"]),
                resource["namespaced"] == true,
            );
        }
    }
    let git_version = text(&version["gitVersion"]);
    Ok(Discovery {
        git_version: git_version.to_owned(),
        capabilities: Capabilities {
            kube_version: KubeVersion::from_server(
                git_version,
                text(&version["major"]),
                text(&version["minor"]),
            ),
            api_versions: found.names.into_iter().map(Into::into).collect(),
        },
        resources: found.resources,
    })
}
