//! A cluster as templates see it. Each answer is kept until [`Cluster::forget`].

use std::sync::Arc;

use davit_chart::{Capabilities, Lookup};
use davit_gocompat::Data;
use davit_sources::OnceMap;
use url::form_urlencoded::byte_serialize;

use super::Cluster;
use super::discovery::{self, Discovery};
use crate::{Error, describe};

#[derive(Default)]
pub(super) struct Answers {
    discovery: OnceMap<(), Result<Arc<Discovery>, Error>>,
    /// By request path.
    objects: OnceMap<String, Result<Option<Data>, Error>>,
}

impl Cluster {
    /// Forgets what was read from the cluster, so that the next render sees it as it is now.
    pub(crate) fn forget(&self) {
        self.answers.discovery.clear();
        self.answers.objects.clear();
    }

    /// The version of Kubernetes, and the APIs.
    pub(crate) fn capabilities(&self) -> Result<(String, Capabilities), Error> {
        let found = self.discovery()?;
        Ok((found.git_version.clone(), found.capabilities.clone()))
    }

    fn discovery(&self) -> Result<Arc<Discovery>, Error> {
        self.answers.discovery.get((), || {
            let found = self.runtime.block_on(discovery::discover(&self.client));
            found.map(Arc::new).map_err(|cause| {
                Error::new(format!(
                    "cannot reach the cluster at {}: {}",
                    self.server,
                    describe(&cause)
                ))
            })
        })
    }

    fn object(&self, path: String) -> Result<Option<Data>, Error> {
        self.answers.objects.get(path.clone(), || {
            match self
                .runtime
                .block_on(discovery::get(&self.client, &path, "application/json"))
            {
                Ok(mut found) => {
                    name_the_items(&mut found);
                    Ok(Some(Data::from(&found)))
                }
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
                Err(kube::Error::Api(status)) => Err(Error::new(status.message)),
                Err(cause) => Err(Error::new(describe(&cause))),
            }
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
        let kinds = found.resources.get(api_version);
        let kinds = kinds.ok_or_else(|| format!("the cluster does not serve {api_version}"))?;
        let Some(resource) = kinds.get(kind) else {
            return Ok(None);
        };
        let mut path = discovery::root(api_version);
        let scope = if resource.namespaced && !namespace.is_empty() {
            ["namespaces", namespace]
        } else {
            ["", ""]
        };
        for segment in scope
            .into_iter()
            .chain([&resource.plural, name])
            .filter(|segment| !segment.is_empty())
        {
            if matches!(segment, "." | "..") || segment.contains(['/', '%']) {
                return Err(
                    "a name or namespace may not be `.` or `..`, or hold `/` or `%`".into(),
                );
            }
            path.push('/');
            path.extend(byte_serialize(segment.as_bytes()));
        }
        Ok(self.object(path)?)
    }
}
