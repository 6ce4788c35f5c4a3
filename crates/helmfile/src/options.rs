//! What the command line and the environment say about loading.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Everything that decides which releases a set of state files resolves to.
///
/// `file`, `environment`, `namespace`, `kube_context` and the two binaries fall back to their
/// `HELMFILE_*` variables in `env`.
#[derive(Clone, Default)]
pub struct LoadOptions {
    /// The absolute folder that relative paths on the command line start from.
    pub base_dir: PathBuf,
    /// `--file`: a file, a folder, a remote address, or `-` for `stdin`.
    pub file: Option<String>,
    /// Standard input, when `file` is `-`.
    pub stdin: Option<Vec<u8>>,
    /// `--environment`.
    pub environment: Option<String>,
    /// Each `--selector`.
    pub selectors: Vec<String>,
    /// `--namespace`.
    pub namespace: Option<String>,
    /// `--kube-context`.
    pub kube_context: Option<String>,
    /// `--args`. A kubeconfig or a context among them decides where releases go.
    pub helm_args: Option<String>,
    /// `--chart`.
    pub chart: Option<String>,
    /// `--helm-binary`.
    pub helm_binary: Option<String>,
    /// `--kustomize-binary`.
    pub kustomize_binary: Option<String>,
    /// Each `--state-values-file`.
    pub state_values_files: Vec<String>,
    /// Each `--state-values-set`, unparsed.
    pub state_values_set: Vec<String>,
    /// Each `--state-values-set-string`, unparsed.
    pub state_values_set_string: Vec<String>,
    /// What to do about needs that the selectors leave out.
    pub needs: NeedsPolicy,
    /// `--enforce-needs-are-installed`.
    pub enforce_needs_are_installed: bool,
    /// `--sequential-helmfiles`.
    pub sequential_helmfiles: bool,
    /// Whether to leave lock files unread, as the command that writes them must.
    pub ignore_lock_files: bool,
    /// Whether the clock and the random functions give the same each time, so that two loads can be compared.
    pub repeatable: bool,
    /// Whether to remember where each state value is set.
    pub track_origins: bool,
    /// Flags that beat `helmDefaults` but lose to a release's own setting.
    pub defaults: CommandDefaults,
    /// The environment variables of the process.
    pub env: BTreeMap<String, String>,
}

/// What to do when a selected release needs one that is not selected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NeedsPolicy {
    /// Go on without it (`--skip-needs`).
    #[default]
    Skip,
    /// Fail (`--skip-needs=false`).
    Require,
    /// Select it too, and all that it needs (`--include-needs`).
    Include,
    /// The same, and [`Release::matched`](crate::Release::matched) holds for them
    /// (`--include-transitive-needs`).
    IncludeTransitive,
    /// For commands that only show the state: unknown needs, cycles and duplicates do not stop
    /// the loading.
    Unchecked,
}

/// Flags that beat `helmDefaults` but lose to a release's own setting.
#[derive(Clone, Debug, Default)]
pub struct CommandDefaults {
    /// `--post-renderer`.
    pub post_renderer: Option<String>,
    /// Each `--post-renderer-args`.
    pub post_renderer_args: Vec<String>,
    /// `--skip-diff-validation-on-install`.
    pub disable_validation_on_install: bool,
    /// `--cascade`.
    pub cascade: Option<String>,
    /// Each `--suppress-output-line-regex`.
    pub suppress_output_line_regex: Vec<String>,
}
