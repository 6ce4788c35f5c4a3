//! From a release to its manifests.

use std::path::PathBuf;
use std::sync::Arc;

use davit_helmfile::{Release, State};

use crate::{Cluster, Error, Project};

#[derive(Default)]
pub(crate) struct Cache {}

/// A release with its chart at hand and its values read.
pub struct Prepared {
    /// The local folder or archive.
    pub chart: PathBuf,
    /// The namespace that helm puts it in.
    pub namespace: String,
}

/// What to render against.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    /// The cluster that answers `lookup` and `.Capabilities`. Without one, helm's defaults do.
    pub cluster: Option<&'a Arc<Cluster>>,
    /// `.Release.Revision` of an upgrade. `None` is a first install.
    pub upgrade_to: Option<u32>,
}

/// One of a chart's hooks.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The template that it came from.
    pub path: String,
    /// Its YAML, as helm stores it.
    pub manifest: String,
    /// Its events, such as `pre-install`.
    pub events: Vec<String>,
}

/// A release's manifests, after its post-renderer.
#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// What helm stores as the release's manifest.
    pub manifest: String,
    /// Its hooks, tests included.
    pub hooks: Vec<Hook>,
    /// The files of its `crds/` folders.
    pub crds: Vec<String>,
    /// Whether it used `lookup` or `.Capabilities`, or may have.
    pub read_cluster: bool,
    /// The strings that random and key functions made. `None` if helm rendered it.
    pub generated: Option<Vec<String>>,
}

/// A render that failed.
#[derive(Clone, Debug)]
pub struct Failed {
    /// Why.
    pub error: Error,
    /// Whether it had read the cluster, and so may pass once the cluster has changed.
    pub read_cluster: bool,
}

impl Project {
    /// Fetches a release's chart and reads its values. Call it after the `prepare` hooks.
    pub fn prepare(&self, _state: &State, _release: &Release) -> Result<Prepared, Error> {
        todo!()
    }

    /// Renders a prepared release.
    pub fn render(
        &self,
        _state: &State,
        _release: &Release,
        _prepared: &Prepared,
        _target: Target<'_>,
    ) -> Result<Rendered, Failed> {
        todo!()
    }

    /// A digest, in hex, of the chart's files, its subcharts, the values and the post-renderer.
    pub fn digest(&self, _prepared: &Prepared) -> Result<String, Error> {
        todo!()
    }

    /// Adds to a helm call the flags that shape a release's manifests: values, `--set`, the
    /// post-renderer, `--skip-schema-validation` and `--enable-dns`. Not its name, chart, namespace or context.
    pub fn with_inputs(
        &self,
        _command: davit_exec::Command,
        _state: &State,
        _prepared: &Prepared,
    ) -> Result<davit_exec::Command, Error> {
        todo!()
    }

    /// The words of `--args` or else `helmDefaults.args`, followed by those of `specific`.
    pub fn extra_helm_args(
        &self,
        _state: &State,
        _specific: &[String],
    ) -> Result<Vec<String>, Error> {
        todo!()
    }
}

impl Cluster {
    /// Forgets what was read from the cluster, so that the next render sees it as it is now.
    pub fn forget(&self) {}
}
