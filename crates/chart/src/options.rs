//! What a render depends on besides the chart and the values.

use std::sync::Arc;

use davit_gocompat::Data;

use crate::{Capabilities, Helm};

/// `.Release`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    /// The release's name.
    pub name: String,
    /// Its namespace. helm uses the kubeconfig's, or `default`, when none is given.
    pub namespace: String,
    /// The revision that would be made.
    pub revision: u32,
    /// Whether it exists already.
    pub is_upgrade: bool,
}

impl Release {
    /// A first install, which is also what `helm template` assumes.
    pub fn install(name: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: namespace.into(),
            revision: 1,
            is_upgrade: false,
        }
    }
}

/// Answers the `lookup` function from a cluster. It is called on the rendering thread, and may block.
pub trait Lookup {
    /// One object or, if `name` is empty, a list with `items`. An empty namespace means all of them.
    ///
    /// `None` means that it was not found. An error fails the render.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Data>, Box<dyn std::error::Error + Send + Sync>>;
}

/// Downloads the documents that a values schema refers to by an `http` or `https` URL.
pub trait RemoteSchemas: Send + Sync {
    /// The text at `url`, or `None` if it cannot be had. Unless `fresh`, a cached copy will do.
    fn fetch(&self, url: &str, fresh: bool) -> Option<String>;
}

/// All that a render depends on besides the chart and the values.
#[derive(Clone, Copy)]
pub struct RenderOptions<'a> {
    /// The helm to follow.
    pub helm: &'a Helm,
    /// `.Release`.
    pub release: &'a Release,
    /// `.Capabilities`.
    pub capabilities: &'a Capabilities,
    /// The cluster. Without one, `lookup` finds nothing.
    pub lookup: Option<&'a dyn Lookup>,
    /// Without it, a schema that refers to a URL is left to helm.
    pub remote_schemas: Option<&'a Arc<dyn RemoteSchemas>>,
    /// Whether quick stand-ins will do for RSA and DSA keys and password hashes, as they will for a
    /// result that is compared or checked, and never deployed.
    pub stand_in_keys: bool,
    /// Whether the clock and the random functions give the same in every such render, so that two can be compared.
    pub repeatable: bool,
    /// `--skip-schema-validation`.
    pub skip_schema_validation: bool,
    /// `--enable-dns`. A chart that then calls `getHostByName` is left to helm.
    pub enable_dns: bool,
}

impl<'a> RenderOptions<'a> {
    /// Options without a cluster to look into, and with no flag set.
    pub fn new(helm: &'a Helm, release: &'a Release, capabilities: &'a Capabilities) -> Self {
        Self {
            helm,
            release,
            capabilities,
            lookup: None,
            remote_schemas: None,
            stand_in_keys: false,
            repeatable: false,
            skip_schema_validation: false,
            enable_dns: false,
        }
    }
}

/// What the templates asked about the cluster, whether or not there was one to answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterReads {
    /// They called `lookup`.
    pub lookup: bool,
    /// They read `.Capabilities.APIVersions`.
    pub api_versions: bool,
    /// They read `.Capabilities.KubeVersion`.
    pub kube_version: bool,
}
