//! One loaded state file.

use std::path::PathBuf;
use std::sync::Arc;

use davit_gocompat::Data;

use crate::context::Context;
use crate::environment::Environment;
use crate::spec::Record;
use crate::{Hook, Position, Release};

/// One state file with its bases, loaded for one environment.
pub struct State {
    /// Its place in helmfile's order, from 0. Sub-helmfiles come before their parent.
    pub index: usize,
    /// The states that helmfile finishes directly before it starts this one. States that neither
    /// reach through these lists run in parallel.
    pub after: Vec<usize>,
    /// The absolute path of the file.
    pub path: PathBuf,
    /// The folder that its relative paths start from, and that its hooks and helm run in.
    pub folder: PathBuf,
    /// The absolute path of its lock file, which need not exist.
    pub lock_file: PathBuf,
    /// The helm to run, from the command line or `helmBinary`.
    pub helm_binary: String,
    /// The kustomize to run, from the command line or `kustomizeBinary`.
    pub kustomize_binary: String,
    /// Extra arguments for helm.
    pub helm_args: HelmArgs,
    /// Its chart repositories.
    pub repositories: Vec<Repository>,
    /// Its global hooks.
    pub hooks: Vec<Hook>,
    /// All its releases as declared, selected or not.
    pub releases: Vec<Release>,
    pub(crate) inner: Inner,
}

impl State {
    /// The releases that the command acts on, in helmfile's order: by level, then as declared.
    pub fn selected(&self) -> Vec<&Release> {
        let mut selected: Vec<_> = self.releases.iter().filter(|r| r.selected).collect();
        selected.sort_by_key(|release| release.level);
        selected
    }

    /// The resolved keys of one of this state's releases.
    pub(crate) fn spec_of(&self, release: &Release) -> &Record {
        &self.inner.releases[release.key.index]
    }
}

/// What a [`State`] keeps in order to render values and hooks later, when they are asked for.
pub(crate) struct Inner {
    pub(crate) cx: Arc<Context>,
    /// The merged file, without its releases.
    pub(crate) spec: Record,
    /// The resolved keys of each release.
    pub(crate) releases: Vec<Record>,
    pub(crate) environment: Environment,
    /// `.Values`.
    pub(crate) values: Data,
    /// helmfile's working directory while it is at this file.
    pub(crate) work_dir: PathBuf,
    /// The path as helmfile knows it: absolute for one of several in a folder, else the name.
    pub(crate) known_as: PathBuf,
    /// Whether any selector applies to it.
    pub(crate) is_filtered: bool,
}

/// Extra arguments from `helmDefaults`, as written: one entry may hold several words.
#[derive(Clone, Debug, Default)]
pub struct HelmArgs {
    /// `args`, for every helm command.
    pub all: Vec<String>,
    /// The absolute path of the last `--kubeconfig` in `--args` and `args`.
    pub kubeconfig: Option<PathBuf>,
    /// `diffArgs`.
    pub diff: Vec<String>,
    /// `syncArgs`.
    pub sync: Vec<String>,
    /// `templateArgs`.
    pub template: Vec<String>,
}

/// A chart repository. File paths are as written, relative to [`State::folder`].
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Repository {
    /// The prefix of its charts.
    pub name: String,
    /// Its address. For an OCI registry it may lack the scheme.
    pub url: String,
    /// Whether it is an OCI registry.
    pub oci: bool,
    /// From `username` or `<NAME>_USERNAME`. It may be a `ref+` reference.
    pub username: Option<String>,
    /// From `password` or `<NAME>_PASSWORD`. It may be a `ref+` reference.
    pub password: Option<String>,
    /// Whether the credentials may go to other hosts that its index names.
    pub pass_credentials: bool,
    /// The certificates to trust.
    pub ca_file: Option<String>,
    /// The client certificate.
    pub cert_file: Option<String>,
    /// The client key.
    pub key_file: Option<String>,
    /// A file of registry logins.
    pub registry_config: Option<String>,
    /// `acr` for a repository that the Azure command line manages.
    pub managed: Option<String>,
    /// Whether to accept any TLS certificate.
    pub skip_tls_verify: bool,
    /// Whether the registry speaks plain HTTP.
    pub plain_http: bool,
    /// Where it is declared.
    pub position: Option<Position>,
}
