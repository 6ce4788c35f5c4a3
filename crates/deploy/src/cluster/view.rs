//! A cluster as templates see it. Each answer is kept until [`Cluster::forget`].

use std::sync::Arc;

use davit_chart::{Capabilities, KubeVersion, Lookup};
use davit_gocompat::Data;
use davit_kube::Discovery;
use davit_sources::OnceMap;

use super::Cluster;
use crate::Error;

#[derive(Default)]
pub(super) struct Lookups {
    capabilities: OnceMap<(), Result<(String, Capabilities), Error>>,
    /// By request path.
    objects: OnceMap<String, Result<Option<Data>, Error>>,
}

impl Cluster {
    /// Forgets what was read from the cluster, so that the next render sees it as it is now.
    pub(crate) fn forget(&self) {
        self.client.forget_discovery();
        self.lookups.capabilities.clear();
        self.lookups.objects.clear();
    }

    /// The version of Kubernetes, and the APIs.
    pub(crate) fn capabilities(&self) -> Result<(String, Capabilities), Error> {
        self.lookups.capabilities.get((), || {
            let found = self.discovery()?;
            let capabilities = Capabilities {
                kube_version: KubeVersion::from_server(
                    &found.git_version,
                    &found.major,
                    &found.minor,
                ),
                api_versions: found
                    .api_versions
                    .iter()
                    .map(|name| name.as_str().into())
                    .collect(),
            };
            Ok((found.git_version.clone(), capabilities))
        })
    }

    fn discovery(&self) -> Result<Arc<Discovery>, Error> {
        Ok(self.runtime.block_on(self.client.discovery())?)
    }

    fn object(&self, path: &str) -> Result<Option<Data>, Error> {
        self.lookups.objects.get(path.to_owned(), || {
            let found = self.runtime.block_on(self.client.find(path))?;
            Ok(found.map(|mut found| {
                name_the_items(&mut found);
                Data::from(&found)
            }))
        })
    }
}

/// The server leaves kind and version out of a list's items; helm's client puts them in.
fn name_the_items(found: &mut serde_json::Value) {
    let kind = found["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let api_version = found["apiVersion"].clone();
    let items = found
        .get_mut("items")
        .and_then(|items| items.as_array_mut());
    let Some((kind, items)) = kind.zip(items) else {
        return;
    };
    for item in items.iter_mut().filter_map(|item| item.as_object_mut()) {
        item.entry("kind").or_insert_with(|| kind.as_str().into());
        item.entry("apiVersion")
            .or_insert_with(|| api_version.clone());
    }
}

impl Lookup for Cluster {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Data>, Box<dyn std::error::Error + Send + Sync>> {
        let found = self.discovery()?;
        if !found.serves(api_version) {
            return Err(format!("the cluster does not serve {api_version}").into());
        }
        let Some(resource) = found.resource(api_version, kind) else {
            return Ok(None);
        };
        let namespace = if resource.is_namespaced {
            namespace
        } else {
            ""
        };
        let is_unsafe = |part: &str| matches!(part, "." | "..") || part.contains(['/', '%']);
        if is_unsafe(namespace) || is_unsafe(name) {
            return Err("a name or namespace may not be `.` or `..`, or hold `/` or `%`".into());
        }
        Ok(self.object(&match name {
            "" => resource.collection(namespace),
            _ => resource.object(namespace, name),
        })?)
    }
}
