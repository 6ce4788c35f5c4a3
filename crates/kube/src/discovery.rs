//! The APIs that a cluster serves, as helm sees them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{join_all, try_join3};
use serde_json::Value;

use crate::{Client, Error, path};

/// Two requests give every resource since Kubernetes 1.27. Older servers answer with plain lists.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// What a cluster said of itself at one time.
#[derive(Debug, Default)]
pub struct Discovery {
    /// The version of Kubernetes, such as `v1.34.3-eks-1a2b`.
    pub git_version: String,
    /// Its major version, as the server spells it.
    pub major: String,
    /// Its minor version, such as `34+`.
    pub minor: String,
    /// Each `group/version` and `group/version/Kind`, as in helm's `.Capabilities.APIVersions`.
    pub api_versions: BTreeSet<String>,
    /// The versions that are registered, but whose aggregated server does not answer.
    pub unavailable: BTreeSet<String>,
    /// By `group/version`, then by kind.
    resources: HashMap<String, HashMap<String, Resource>>,
}

/// Where the objects of one kind are served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// `v1`, or `group/version`.
    pub api_version: String,
    /// The name in paths and in RBAC rules, such as `deployments`.
    pub plural: String,
    /// Whether its objects are in namespaces.
    pub is_namespaced: bool,
}

impl Resource {
    /// The path of the objects in `namespace`, which is ignored for a kind that has none.
    pub fn collection(&self, namespace: &str) -> String {
        let namespace = if self.is_namespaced { namespace } else { "" };
        path::collection(&self.api_version, &self.plural, namespace)
    }

    /// The path of one object.
    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), path::segment(name))
    }
}

impl Client {
    /// What the cluster serves. It is asked once, until [`Client::forget_discovery`].
    pub async fn discovery(&self) -> Result<Arc<Discovery>, Error> {
        let cell = Arc::clone(&self.shared.discovery.lock());
        let ask = || async { Discovery::ask(self).await.map(Arc::new) };
        cell.get_or_try_init(ask).await.cloned()
    }

    /// Has the next [`Client::discovery`] ask again, as is needed once CRDs have been installed.
    pub fn forget_discovery(&self) {
        *self.shared.discovery.lock() = Arc::default();
    }
}

impl Discovery {
    /// Whether any kind is served under this `apiVersion`.
    pub fn serves(&self, api_version: &str) -> bool {
        self.resources.contains_key(api_version)
    }

    /// Where a kind is served, if it is.
    pub fn resource(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.resources.get(api_version)?.get(kind)
    }

    /// The versions in which a kind of this API group is served, in the order of their names.
    pub fn versions_of(&self, group: &str, kind: &str) -> Vec<&Resource> {
        let served = self
            .api_versions
            .iter()
            .filter_map(|version| self.resource(version, kind));
        let group_of = |resource: &Resource| {
            resource
                .api_version
                .rsplit_once('/')
                .map_or("", |(group, _)| group)
                == group
        };
        served.filter(|resource| group_of(resource)).collect()
    }

    async fn ask(client: &Client) -> Result<Self, Error> {
        let groups_at = async |path: &str| {
            let request = http::Request::get(path).header(http::header::ACCEPT, AGGREGATED);
            client
                .request::<Value>(request.body(Vec::new()).map_err(Error::protocol)?)
                .await
        };
        let (version, core, groups) = try_join3(
            client.get::<Value>("/version"),
            groups_at("/api"),
            groups_at("/apis"),
        )
        .await?;
        let mut found = Self {
            git_version: text(&version["gitVersion"]).to_owned(),
            major: text(&version["major"]).to_owned(),
            minor: text(&version["minor"]).to_owned(),
            ..Self::default()
        };
        for group in items(&core["items"]).iter().chain(items(&groups["items"])) {
            found.add_aggregated(group);
        }

        let mut plain: Vec<&str> = items(&core["versions"]).iter().map(text).collect();
        for group in items(&groups["groups"]) {
            plain.extend(
                items(&group["versions"])
                    .iter()
                    .map(|version| text(&version["groupVersion"])),
            );
        }
        let brief = client.with_brief_retries();
        let roots: Vec<String> = plain.iter().map(|version| path::root(version)).collect();
        let lists: Vec<_> = roots.iter().map(|root| brief.get::<Value>(root)).collect();
        for (api_version, list) in plain.into_iter().zip(join_all(lists).await) {
            found.add_plain(api_version, list.ok());
        }
        Ok(found)
    }

    /// A subresource, which has a slash in its name, counts for `.Capabilities` only.
    fn add(&mut self, api_version: &str, kind: &str, plural: &str, is_namespaced: bool) {
        self.api_versions.insert(format!("{api_version}/{kind}"));
        if !plural.contains('/') {
            let resource = Resource {
                api_version: api_version.to_owned(),
                plural: plural.to_owned(),
                is_namespaced,
            };
            let kinds = self.resources.entry(api_version.to_owned()).or_default();
            kinds.insert(kind.to_owned(), resource);
        }
    }

    /// client-go drops a version that is marked stale, with the kinds that are remembered for it.
    fn add_aggregated(&mut self, group: &Value) {
        for version in items(&group["versions"]) {
            let api_version = format!(
                "{}/{}",
                text(&group["metadata"]["name"]),
                text(&version["version"])
            );
            let api_version = api_version.trim_start_matches('/');
            if version["freshness"] == "Stale" {
                self.unavailable.insert(api_version.to_owned());
                continue;
            }
            self.api_versions.insert(api_version.to_owned());
            for resource in items(&version["resources"]) {
                let (kind, plural) = (
                    text(&resource["responseKind"]["kind"]),
                    text(&resource["resource"]),
                );
                self.add(api_version, kind, plural, resource["scope"] == "Namespaced");
                for part in items(&resource["subresources"]) {
                    self.add(api_version, text(&part["responseKind"]["kind"]), "/", false);
                }
            }
        }
    }

    /// On an older server, client-go keeps the name of a version whose list it cannot get.
    fn add_plain(&mut self, api_version: &str, list: Option<Value>) {
        self.api_versions.insert(api_version.to_owned());
        let Some(list) = list else {
            self.unavailable.insert(api_version.to_owned());
            return;
        };
        for resource in items(&list["resources"]) {
            let (kind, plural) = (text(&resource["kind"]), text(&resource["name"]));
            self.add(api_version, kind, plural, resource["namespaced"] == true);
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
