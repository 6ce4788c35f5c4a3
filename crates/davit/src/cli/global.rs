//! The flags that every command takes, and the environment.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use davit_deploy::{Project, RenderMode, Settings};
use davit_gocompat::parse_bool;
use davit_helmfile::LoadOptions;
use tracing::level_filters::LevelFilter;

use crate::exit::Failure;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Globals {
    /// The state file or folder; `-` is standard input [default: helmfile.yaml, helmfile.yaml.gotmpl or helmfile.d]
    #[arg(short, long, global = true, value_name = "PATH")]
    file: Option<String>,

    /// The state file's environment to use [default: default]
    #[arg(short, long, global = true, value_name = "NAME")]
    environment: Option<String>,

    /// Act only on releases with these labels: `a=b,c!=d` must all hold; repeat the flag for alternatives
    #[arg(short = 'l', long, global = true, value_name = "LABELS")]
    selector: Vec<String>,

    /// Put every release in this namespace
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,

    /// Use this chart for every release
    #[arg(short, long, global = true, value_name = "CHART")]
    chart: Option<String>,

    /// The kube context of releases that name none [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    kube_context: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Set state values, which templates see as `.Values`: `a=1,b.c=2`. Repeatable
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    state_values_set: Vec<String>,

    /// Set state values, each as a string. Repeatable
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    state_values_set_string: Vec<String>,

    /// Read state values from a YAML file. Repeatable
    #[arg(long, global = true, value_name = "FILE")]
    state_values_file: Vec<String>,

    /// Exit 0 when no release matches
    #[arg(long, global = true)]
    pub(crate) allow_no_matching_release: bool,

    /// Deploy the files of helmfile.d one after another
    #[arg(long, global = true)]
    sequential_helmfiles: bool,

    /// Leave the dependencies of local charts as they are
    #[arg(long, global = true)]
    skip_deps: bool,

    /// Trust cached repository indexes, git branches and remote files
    #[arg(long, global = true)]
    skip_refresh: bool,

    /// How often to try a failed download again [default: $HELMFILE_REPO_RETRIES, or 3]
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    repo_retries: Option<i64>,

    /// Speak plain HTTP to OCI registries
    #[arg(long, global = true)]
    oci_plain_http: bool,

    /// What renders the charts
    #[arg(
        long,
        global = true,
        value_name = "RENDERER",
        env = "DAVIT_RENDERER",
        default_value = "auto"
    )]
    renderer: RendererChoice,

    /// The helm to run [default: helm]
    #[arg(short = 'b', long, global = true, value_name = "PATH")]
    helm_binary: Option<String>,

    /// The kustomize to run [default: kustomize]
    #[arg(short, long, global = true, value_name = "PATH")]
    kustomize_binary: Option<String>,

    /// Show the diff, and ask before changing the cluster
    #[arg(short, long, global = true)]
    interactive: bool,

    /// Show the output of helm's upgrades and uninstalls as it comes
    #[arg(long, global = true)]
    enable_live_output: bool,

    /// Show only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,

    /// Show what davit does, step by step
    #[arg(long, global = true)]
    debug: bool,

    /// How much to say on standard error: debug, info, warn or error [default: info]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<String>,

    /// Use colour, also when not on a terminal
    #[arg(long, global = true)]
    color: bool,

    /// Use no colour
    #[arg(long, global = true)]
    no_color: bool,

    #[arg(long, global = true, hide = true)]
    pub(crate) disable_force_update: bool,

    #[arg(long, global = true, hide = true)]
    enforce_plugin_verification: bool,

    #[arg(long, global = true, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    strip_args_values_on_exit_error: Option<bool>,

    /// The name of the command.
    #[arg(skip)]
    pub(super) command: String,

    /// The flags about state files and clusters that the command line gave.
    #[arg(skip)]
    pub(super) state_flags: Vec<String>,

    /// The environment variables, read once.
    #[arg(skip = environment_variables())]
    env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum RendererChoice {
    /// davit itself, and `helm template` for what davit cannot render
    Auto,
    /// davit itself, or an error
    Native,
    /// `helm template`
    Helm,
}

fn environment_variables() -> BTreeMap<String, String> {
    let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
    std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .collect()
}

impl Globals {
    /// The settings for the command of this name, which hooks see as `.HelmfileCommand`.
    pub(crate) fn settings(&self, command: &'static str) -> Result<Settings, Failure> {
        let base_dir = std::env::current_dir()
            .map_err(|cause| format!("cannot tell the working directory: {cause}"))?;
        let stdin = self.reads_stdin().then(read_stdin).transpose()?;
        Ok(Settings {
            command,
            kubeconfig: self.kubeconfig.as_ref().map(|path| base_dir.join(path)),
            renderer: match self.renderer {
                RendererChoice::Auto => RenderMode::Auto,
                RendererChoice::Native => RenderMode::Native,
                RendererChoice::Helm => RenderMode::Helm,
            },
            skip_deps: self.skip_deps,
            skip_refresh: self.skip_refresh,
            // A negative count is how helmfile spells "not given".
            repo_retries: self.repo_retries.and_then(|count| count.try_into().ok()),
            oci_plain_http: self.oci_plain_http,
            live_output: self.enable_live_output,
            load: LoadOptions {
                base_dir,
                file: self.file.clone(),
                stdin,
                environment: self.environment.clone(),
                selectors: self.selector.clone(),
                namespace: self.namespace.clone(),
                kube_context: self.kube_context.clone(),
                chart: self.chart.clone(),
                helm_binary: self.helm_binary.clone(),
                kustomize_binary: self.kustomize_binary.clone(),
                state_values_files: self.state_values_file.clone(),
                state_values_set: self.state_values_set.clone(),
                state_values_set_string: self.state_values_set_string.clone(),
                sequential_helmfiles: self.sequential_helmfiles,
                env: self.env.clone(),
                ..LoadOptions::default()
            },
            ..Settings::default()
        })
    }

    /// Opens the project.
    pub(crate) fn open(&self, settings: Settings) -> Result<Project, Failure> {
        Ok(Project::open(settings)?)
    }

    /// Whether to ask before changing the cluster.
    pub(crate) fn interactive(&self) -> bool {
        self.interactive || self.switch("HELMFILE_INTERACTIVE")
    }

    pub(crate) fn log_level(&self) -> Result<LevelFilter, Failure> {
        if self.debug || self.switch("HELMFILE_DEBUG") {
            return Ok(LevelFilter::DEBUG);
        }
        if self.quiet || self.switch("HELMFILE_QUIET") {
            return Ok(LevelFilter::WARN);
        }
        let level = self
            .log_level
            .as_deref()
            .or(self.variable("HELMFILE_LOG_LEVEL"));
        match level.unwrap_or("info").to_lowercase().as_str() {
            "debug" => Ok(LevelFilter::DEBUG),
            "info" => Ok(LevelFilter::INFO),
            "warn" => Ok(LevelFilter::WARN),
            "error" | "dpanic" | "panic" | "fatal" => Ok(LevelFilter::ERROR),
            other => {
                Err(format!("unknown log level {other:?}: use debug, info, warn or error").into())
            }
        }
    }

    /// Whether to use colour on `stream`.
    pub(crate) fn colors(&self, stream: &impl IsTerminal) -> bool {
        let refused = self.switch("HELMFILE_NO_COLOR") || self.variable("NO_COLOR").is_some();
        let capable = stream.is_terminal() && self.variable("TERM") != Some("dumb");
        !self.no_color && (self.color || (capable && !refused))
    }

    /// helmfile's flags that have nothing to act on here.
    pub(crate) fn warn_of_idle_flags(&self) {
        if self.disable_force_update && self.command != "repos" {
            tracing::warn!(
                "--disable-force-update has no effect: davit runs no `helm repo add` before a deploy"
            );
        }
        if self.enforce_plugin_verification {
            tracing::warn!(
                "--enforce-plugin-verification has no effect: davit installs no helm plugin"
            );
        }
        if self.strip_args_values_on_exit_error == Some(false) {
            tracing::warn!(
                "--strip-args-values-on-exit-error=false has no effect: errors never repeat helm's arguments"
            );
        }
    }

    /// For a command that reads no state file: fails on a flag that it would have to ignore.
    pub(crate) fn refuse_state_flags(&self, allowed: &[&str]) -> Result<(), Failure> {
        match self
            .state_flags
            .iter()
            .find(|flag| !allowed.contains(&flag.as_str()))
        {
            Some(flag) => Err(format!(
                "--{flag} has no meaning here: this `davit {}` reads no state file",
                self.command
            )
            .into()),
            None => Ok(()),
        }
    }

    /// Fails if standard input is named twice, among `inputs` and the state file.
    pub(crate) fn refuse_shared_stdin<'a>(
        &self,
        inputs: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<(), Failure> {
        let named = inputs.filter(|path| path.as_os_str() == "-").count();
        if named + usize::from(self.reads_stdin()) > 1 {
            return Err(
                "`-` is given more than once, but standard input holds only one file".into(),
            );
        }
        Ok(())
    }

    fn reads_stdin(&self) -> bool {
        self.file.as_deref().or(self.variable("HELMFILE_FILE_PATH")) == Some("-")
    }

    /// An environment variable that is set and not empty.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    fn switch(&self, name: &str) -> bool {
        self.variable(name).and_then(parse_bool) == Some(true)
    }
}

/// Reads one byte past the size limit at most, so that the decoder can refuse an endless input.
fn read_stdin() -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let mut input = std::io::stdin().take(davit_gocompat::text::MAX_FILE_SIZE + 1);
    input
        .read_to_end(&mut bytes)
        .map_err(|cause| format!("cannot read standard input: {cause}"))?;
    Ok(bytes)
}
