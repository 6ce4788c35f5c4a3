//! What the command line says, as plain data.

use std::path::PathBuf;

use davit_helmfile::LoadOptions;

/// The variables that choose what is loaded. Under `--untrusted`, templates see these alone.
pub(crate) const LOADING_VARIABLES: [&str; 7] = [
    "HELMFILE_ENVIRONMENT",
    "HELMFILE_EXPERIMENTAL",
    "HELMFILE_FILE_PATH",
    "HELMFILE_GO_YAML_V3",
    "HELMFILE_KUBE_CONTEXT",
    "HELMFILE_NAMESPACE",
    "HELMFILE_RENDER_YAML",
];

/// The options of one run.
#[derive(Clone, Default)]
pub struct Settings {
    /// The command's name, which hooks see as `.HelmfileCommand`.
    pub command: &'static str,
    /// Which releases there are. It also holds the environment variables.
    pub load: LoadOptions,
    /// `--kubeconfig`, absolute.
    pub kubeconfig: Option<PathBuf>,
    /// `--renderer`.
    pub renderer: RenderMode,
    /// `--skip-deps`.
    pub skip_deps: bool,
    /// `--skip-refresh`.
    pub skip_refresh: bool,
    /// `--oci-plain-http`.
    pub oci_plain_http: bool,
    /// `--enable-live-output`.
    pub live_output: bool,
    /// `--skip-secrets`: nothing is decrypted or looked up.
    pub skip_secrets: bool,
    /// `--untrusted`: whatever would run a program or read a secret is skipped, and noted.
    pub untrusted: bool,
    /// Whether no cached download is trusted, as in `deps`. `skip_refresh` wins over it.
    pub refresh_all: bool,
    /// `--repo-retries`.
    pub repo_retries: Option<usize>,
    /// `--template-args`.
    pub template_args: Option<String>,
    /// Each `--values`.
    pub values: Vec<PathBuf>,
    /// Each `--set`.
    pub set: Vec<String>,
    /// `--args`.
    pub helm_args: Option<String>,
    /// `--skip-schema-validation`.
    pub skip_schema_validation: bool,
    /// `--concurrency`; 0 leaves it to davit.
    pub concurrency: usize,
}

impl Settings {
    /// An environment variable that is set and not empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let value = self.load.env.get(name)?;
        (!value.is_empty()).then_some(value.as_str())
    }

    /// What decides which cluster is meant.
    pub(crate) fn kube_environment(
        &self,
        in_helm_args: Option<&PathBuf>,
    ) -> davit_kube::Environment {
        davit_kube::Environment {
            kubeconfig: in_helm_args.or(self.kubeconfig.as_ref()).cloned(),
            variables: self.load.env.clone(),
            working_dir: self.load.base_dir.clone(),
            ..davit_kube::Environment::default()
        }
    }
}

/// What turns charts into manifests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RenderMode {
    /// davit, and `helm template` for what davit cannot render.
    #[default]
    Auto,
    /// davit, or an error.
    Native,
    /// `helm template`.
    Helm,
}
