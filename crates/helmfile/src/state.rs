//! One loaded state file, and the work on it that waits until it is asked for.

use std::path::{Path, PathBuf};

use davit_gocompat::Text;

use crate::{Error, Hook, Position, Release};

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
}

impl State {
    /// The releases that the command acts on, in helmfile's order: by level, then as declared.
    pub fn selected(&self) -> Vec<&Release> {
        let mut selected: Vec<_> = self.releases.iter().filter(|r| r.selected).collect();
        selected.sort_by_key(|release| release.level);
        selected
    }

    /// Reads, renders and decrypts a release's values. Call it after the `prepare` hooks.
    ///
    /// Each call reads the files and runs their commands again. It blocks, and may be called from
    /// many threads.
    pub fn values(&self, _release: &Release) -> Result<Values, Error> {
        todo!()
    }

    /// Reads and renders a release's patches and transformers.
    pub fn patches(&self, _release: &Release) -> Result<Patches, Error> {
        todo!()
    }

    /// Renders a `.gotmpl` file with the data that a release's values files see.
    pub fn render_file(&self, _release: &Release, _path: &Path) -> Result<Text, Error> {
        todo!()
    }

    /// Renders the command line of a hook of this state, or of `release`.
    pub fn render_hook(
        &self,
        _hook: &Hook,
        _release: Option<&Release>,
        _event: HookEvent<'_>,
    ) -> Result<HookCommand, Error> {
        todo!()
    }

    /// Renders an output path for a release. A relative result starts from [`State::folder`].
    pub fn output_path(&self, _release: &Release, _path: OutputPath<'_>) -> Result<PathBuf, Error> {
        todo!()
    }
}

/// Extra arguments from `helmDefaults`, as written: one entry may hold several words.
#[derive(Clone, Debug, Default)]
pub struct HelmArgs {
    /// `args`, for every helm command.
    pub all: Vec<String>,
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

/// The values of a release, from low to high.
#[derive(Clone, Default)]
pub struct Values {
    /// One for each `--values`: the release's `values`, then its `secrets`.
    pub layers: Vec<Layer>,
    /// Its `set`, `setString` and `env` entries, in the order of helm's command line.
    pub set: Vec<SetEntry>,
}

/// The text of one file, as helmfile would hand it to helm or kustomize.
#[derive(Clone)]
pub struct Layer {
    /// The YAML.
    pub text: Text,
    /// The file that it was made from, or the line of an inline map.
    pub origin: Position,
    /// Whether the lines of `text` are those of `origin.file`.
    pub verbatim: bool,
    /// Whether it holds decrypted or looked-up values, and so must never be shown.
    pub secret: bool,
}

/// One `--set`, `--set-string` or `--set-file`.
#[derive(Clone)]
pub struct SetEntry {
    /// Which flag.
    pub kind: SetKind,
    /// The flag's argument, escaped for helm: `name=value`. A file's path is absolute.
    pub argument: String,
    /// Whether it holds decrypted or looked-up values.
    pub secret: bool,
}

/// The flags that set one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    /// `--set`.
    Value,
    /// `--set-string`.
    String,
    /// `--set-file`.
    File,
}

/// What kustomize applies to a release's manifests.
#[derive(Clone, Default)]
pub struct Patches {
    /// `jsonPatches`.
    pub json: Vec<Layer>,
    /// `strategicMergePatches`.
    pub strategic_merge: Vec<Layer>,
    /// `transformers`.
    pub transformers: Vec<Layer>,
}

/// What a hook is told about why it runs.
#[derive(Clone, Copy, Debug)]
pub struct HookEvent<'a> {
    /// `.Event.Name`, such as `presync`.
    pub name: &'a str,
    /// `.Event.Error`.
    pub error: Option<&'a str>,
    /// `.HelmfileCommand`, such as `apply`.
    pub command: &'a str,
}

/// A hook's command line, to be run in [`State::folder`]. It may hold secrets.
#[derive(Clone)]
pub struct HookCommand {
    /// The program.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
}

/// A path that a command writes to. A missing template means helmfile's default.
#[derive(Clone, Copy, Debug)]
pub enum OutputPath<'a> {
    /// The folder for `template`.
    Manifests {
        /// `--output-dir`.
        dir: &'a str,
        /// `--output-dir-template`.
        template: Option<&'a str>,
    },
    /// The folder for `fetch`.
    Chart {
        /// `--output-dir`.
        dir: &'a str,
        /// `--output-dir-template`.
        template: Option<&'a str>,
    },
    /// The file for `write-values`.
    Values {
        /// `--output-file-template`.
        template: Option<&'a str>,
    },
}
