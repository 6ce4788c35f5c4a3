//! `rollback`: the flags, for the same pipeline as `apply`.

use clap::Args;
use davit_deploy::apply::{NoCapacity, Options, Preflight, Rollback};
use davit_helmfile::NeedsPolicy;

use super::deploy;
use super::flags::{Format, HelmFlags, OwnerFlags};
use crate::cli::Globals;
use crate::exit::Outcome;

#[derive(Args)]
pub(crate) struct RollbackFlags {
    /// The id of the run, as `history` lists it [default: the last that is no rollback]
    run: Option<String>,

    /// Also uninstall the releases that the run installed
    #[arg(long)]
    uninstall: bool,

    /// Show the diff, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// How to print the diff
    #[arg(long, value_name = "FORMAT", default_value = "diff")]
    output: Format,

    /// Unchanged lines to show around each change [default: the whole object]
    #[arg(long, value_name = "LINES")]
    context: Option<usize>,

    /// Do not send the changed objects to the API server as dry runs first
    #[arg(long)]
    no_preflight: bool,

    /// Wait until each release is ready
    #[arg(long)]
    wait: bool,

    /// How long to wait for each release [default: its own timeout]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,

    /// Also recover releases that another tool left pending. Be sure that nothing is at work on them
    #[arg(long)]
    recover: bool,

    #[command(flatten)]
    helm: HelmFlags,

    #[command(flatten)]
    owner: OwnerFlags,
}

impl RollbackFlags {
    pub(super) fn run(&self, globals: &Globals) -> Outcome {
        let mut settings = globals.settings("rollback")?;
        settings.load.needs = NeedsPolicy::Unchecked;
        self.helm.apply_to(&mut settings);
        let mut options = Options {
            rollback: Some(Rollback {
                run: self.run.clone(),
                uninstalls: self.uninstall,
                is_dry_run: self.dry_run,
            }),
            preflight: match (self.no_preflight, self.dry_run) {
                (true, _) => Preflight::Off,
                (false, true) => Preflight::AsReader,
                (false, false) => Preflight::AsWriter,
            },
            interactive: globals.interactive(),
            recover: self.recover,
            wants_digest: self.output == Format::Json,
            ..Options::default()
        };
        options.view.style.context = self.context.filter(|&lines| lines > 0);
        (options.overrides.wait, options.overrides.timeout) = (self.wait, self.timeout);
        self.owner.apply_to(&mut options);
        deploy::run(
            globals,
            &globals.open(settings)?,
            &options,
            &NoCapacity,
            self.output,
            false,
        )
    }
}
