//! Releases with every default folded in.

use std::collections::BTreeMap;
use std::fmt;

use crate::Position;
use crate::hook_event::HookEvent;

/// A release, after inheritance, templating, `helmDefaults` and the command line's overrides.
#[derive(Clone, Debug)]
pub struct Release {
    /// Where it is among the loaded states.
    pub key: ReleaseKey,
    /// What `needs` and the user call it.
    pub id: DeclaredId,
    /// The context to pass to helm. Unlike `id.kube_context`, it falls back to the environment's.
    pub kube_context: Option<String>,
    /// Where it is declared.
    pub position: Position,
    /// Its labels, with `commonLabels` and the implicit `name`, `namespace` and `chart`.
    pub labels: BTreeMap<String, String>,
    /// False when its `condition` is off: it is then left alone.
    pub enabled: bool,
    /// False for `installed: false`: it is then uninstalled.
    pub installed: bool,
    /// Whether it is enabled and matches the selectors.
    pub matched: bool,
    /// Whether the command acts on it: it is matched, or the needs policy brought it in.
    pub selected: bool,
    /// The releases that it needs, selected or not.
    pub needs: Vec<Need>,
    /// helmfile's level within its state file, from 0. helmfile deploys the selected releases by
    /// level and then as declared.
    pub level: usize,
    /// Its chart.
    pub chart: ChartRef,
    /// What is done to the chart before helm sees it.
    pub chartify: Chartify,
    /// Settings that shape the manifests.
    pub render: RenderOptions,
    /// Settings of `helm upgrade`.
    pub install: InstallOptions,
    /// Settings of `helm uninstall`.
    pub uninstall: UninstallOptions,
    /// Settings of the diff.
    pub diff: DiffOptions,
    /// Its own hooks, in order.
    pub hooks: Vec<Hook>,
}

/// The place of a release: `states[state].releases[index]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReleaseKey {
    /// The [`State::index`](crate::State::index) of its file.
    pub state: usize,
    /// Its place among that file's releases.
    pub index: usize,
}

/// A release's name as its state file declares it, without defaults. It prints as `[context/][namespace/]name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeclaredId {
    /// The kube context, if the release, `helmDefaults` or the command line names one.
    pub kube_context: Option<String>,
    /// The namespace. Without one, helm uses that of the kube context.
    pub namespace: Option<String>,
    /// helm's release name.
    pub name: String,
}

impl fmt::Display for DeclaredId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kube_context, &self.namespace) {
            (Some(context), namespace) => {
                write!(f, "{context}/{}/", namespace.as_deref().unwrap_or(""))?;
            }
            (None, Some(namespace)) => write!(f, "{namespace}/")?,
            (None, None) => {}
        }
        f.write_str(&self.name)
    }
}

/// One resolved entry of `needs`.
#[derive(Clone, Debug)]
pub struct Need {
    /// The release that is needed. It may be in another state, even a later one.
    pub release: ReleaseKey,
    /// Where the entry is written.
    pub position: Position,
}

/// Which chart to use and how to get it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChartRef {
    /// As written: `repo/name`, `oci://...`, a remote address, or a path from the state's folder.
    pub name: String,
    /// The version or range, as written.
    pub version: Option<String>,
    /// The version that the state's lock file pins.
    pub locked_version: Option<String>,
    /// Whether pre-releases count.
    pub devel: bool,
    /// Whether to check the provenance. Includes the repository's setting, as the next three do.
    pub verify: bool,
    /// The keyring for `verify`.
    pub keyring: Option<String>,
    /// Whether to accept any TLS certificate.
    pub insecure_skip_tls_verify: bool,
    /// Whether an OCI registry speaks plain HTTP.
    pub plain_http: bool,
    /// `forceGoGetter`: fail unless `name` is a remote address.
    pub force_remote: bool,
    /// Whether to leave a local chart's dependencies as they are.
    pub skip_deps: bool,
    /// Whether to trust cached repository indexes.
    pub skip_refresh: bool,
}

/// Changes to a chart.
#[derive(Clone, Debug, Default)]
pub struct Chartify {
    /// Extra subcharts.
    pub dependencies: Vec<ChartDependency>,
    /// The namespace to force on every object.
    pub force_namespace: Option<String>,
    /// Whether [`State::patches`](crate::State::patches) has anything.
    pub has_patches: bool,
}

/// An extra subchart.
#[derive(Clone, Debug, Default)]
pub struct ChartDependency {
    /// `repo/name`, `oci://...` or a path from the state's folder.
    pub chart: String,
    /// The version or range.
    pub version: Option<String>,
    /// The name that it gets in the parent.
    pub alias: Option<String>,
}

/// Settings that shape the manifests.
#[derive(Clone, Debug, Default)]
pub struct RenderOptions {
    /// `--api-versions`.
    pub api_versions: Vec<String>,
    /// `--kube-version`.
    pub kube_version: Option<String>,
    /// `--enable-dns`.
    pub enable_dns: bool,
    /// `--skip-schema-validation`.
    pub skip_schema_validation: bool,
    /// `--post-renderer`, as written.
    pub post_renderer: Option<String>,
    /// `--post-renderer-args`.
    pub post_renderer_args: Vec<String>,
}

/// Settings of `helm upgrade`, named after its flags.
#[derive(Clone, Debug, Default)]
pub struct InstallOptions {
    /// `--wait`. Also set by `trackMode: kubedog`, which waits too.
    pub wait: bool,
    /// `trackMode: helm-legacy`: under helm 4, `--wait` becomes `--wait=legacy`.
    pub legacy_wait: bool,
    /// `--wait-for-jobs`.
    pub wait_for_jobs: bool,
    /// `--timeout`, in seconds.
    pub timeout: Option<u64>,
    /// `atomic` or `rollbackOnFailure`.
    pub atomic: bool,
    /// `--cleanup-on-fail`.
    pub cleanup_on_fail: bool,
    /// `--force`, or helm 4's `--force-replace`.
    pub force: bool,
    /// `--force-conflicts`.
    pub force_conflicts: bool,
    /// `--server-side`: `true`, `false` or `auto`.
    pub server_side: Option<String>,
    /// `--recreate-pods`.
    pub recreate_pods: bool,
    /// `--create-namespace`.
    pub create_namespace: bool,
    /// `--history-max`.
    pub history_max: i64,
    /// `--reuse-values` rather than `--reset-values`.
    pub reuse_values: bool,
    /// `--skip-crds`.
    pub skip_crds: bool,
    /// `--disable-openapi-validation`.
    pub disable_openapi_validation: bool,
    /// `--take-ownership`.
    pub take_ownership: bool,
    /// Whether to pass the release's labels as `--labels`.
    pub sync_release_labels: bool,
    /// `--description`.
    pub description: Option<String>,
    /// `updateStrategy: reinstallIfForbidden`: uninstall and install when an update is forbidden.
    pub reinstall_if_forbidden: bool,
}

/// Settings of `helm uninstall`.
#[derive(Clone, Debug, Default)]
pub struct UninstallOptions {
    /// `--wait`.
    pub wait: bool,
    /// `--timeout`, in seconds.
    pub timeout: Option<u64>,
    /// `--cascade`.
    pub cascade: Option<String>,
}

/// Settings of the diff.
#[derive(Clone, Debug, Default)]
pub struct DiffOptions {
    /// `disableValidation`: objects of kinds that the cluster does not know are no error in the diff.
    pub disable_validation: bool,
    /// The same, as long as the release is not installed.
    pub disable_validation_on_install: bool,
    /// Whether to hide the diff of this release.
    pub suppress: bool,
    /// Lines that match one of these are hidden.
    pub suppress_line_regex: Vec<String>,
}

/// A command to run on some events. [`State::render_hook`](crate::State::render_hook) gives its
/// command line.
#[derive(Clone, Debug)]
pub struct Hook {
    /// Its place among the hooks of its release or state.
    pub index: usize,
    /// Its `name`, or else its command as written.
    pub name: String,
    /// `prepare`, `preapply`, `presync`, `preuninstall`, `postuninstall`, `postsync` or `cleanup`.
    pub events: Vec<String>,
    /// Whether to show its output.
    pub show_logs: bool,
    /// Where it is declared.
    pub position: Position,
}

impl Hook {
    /// Whether it runs on this event.
    pub fn runs_on(&self, event: HookEvent) -> bool {
        self.events.iter().any(|name| name == event.name())
    }
}
