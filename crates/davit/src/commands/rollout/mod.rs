//! Commands that compare releases with the cluster, or change them.

mod console;
mod deploy;
mod diff;
mod flags;
mod inspect;
mod json;
mod progress;
mod summary;

use clap::{Args, Subcommand};
use davit_deploy::apply::{self, Inspection, Mode, NoCapacity, Options};

use self::flags::{DestroyFlags, DiffFlags, Format, HelmFlags, OrderFlags, UpgradeFlags};
use crate::cli::{Globals, RenderFlags};
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what would change, then upgrade or delete only the releases that differ
    Apply(Box<Deploy>),
    /// Upgrade every release, whether or not it differs
    Sync(Box<Deploy>),
    /// Show what `apply` would change
    Diff(Box<Diff>),
    /// Uninstall the releases, in reverse order
    Destroy(DestroyFlags),
    /// Run `helm status` for each release
    Status(HelmFlags),
    /// Run `helm test` for each release
    Test(Test),
}

#[derive(Args)]
pub(crate) struct Deploy {
    #[command(flatten)]
    render: RenderFlags,
    #[command(flatten)]
    diff: DiffFlags,
    #[command(flatten)]
    upgrade: UpgradeFlags,
    #[command(flatten)]
    order: OrderFlags,
    #[command(flatten)]
    capacity: super::plan::CapacityFlags,
}

#[derive(Args)]
pub(crate) struct Diff {
    #[command(flatten)]
    render: RenderFlags,

    /// Also show what was edited or deleted in the cluster by hand
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    diff: DiffFlags,
}

#[derive(Args)]
pub(crate) struct Test {
    #[command(flatten)]
    helm: HelmFlags,

    /// Show the logs of the test pods
    #[arg(long)]
    logs: bool,

    /// How long a release's tests may take [default: its timeout, or else 300]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,

    #[arg(long, hide = true)]
    cleanup: bool,
}

impl Command {
    pub(crate) fn run(self, globals: &Globals) -> Outcome {
        match self {
            Self::Apply(flags) => flags.run(globals, "apply", Mode::Apply),
            Self::Sync(flags) => flags.run(globals, "sync", Mode::Sync),
            Self::Diff(flags) => flags.run(globals),
            Self::Destroy(flags) => destroy(&flags, globals),
            Self::Status(flags) => inspect::run(globals, "status", &flags, Inspection::Status),
            Self::Test(Test {
                helm,
                logs,
                timeout,
                cleanup,
            }) => {
                if cleanup {
                    tracing::warn!(
                        "--cleanup has no effect, as under helmfile: give the test a helm.sh/hook-delete-policy"
                    );
                }
                inspect::run(globals, "test", &helm, Inspection::Test { logs, timeout })
            }
        }
    }
}

impl Deploy {
    fn run(&self, globals: &Globals, name: &'static str, mode: Mode) -> Outcome {
        let mut settings = globals.settings(name)?;
        let mut options = Options {
            mode,
            preview: globals.interactive(),
            ..Options::default()
        };
        self.render.apply_to(&mut settings);
        let format = self.diff.apply_to(globals, &mut settings, &mut options)?;
        self.upgrade.apply_to(&mut settings, &mut options);
        self.order.apply_to(&mut options);
        let project = globals.open(settings)?;
        deploy::run(
            globals,
            &project,
            &options,
            &self.capacity.provisioner(&project),
            format,
            self.diff.detailed_exitcode,
        )
    }
}

impl Diff {
    fn run(&self, globals: &Globals) -> Outcome {
        let (mut settings, mut options) = (globals.settings("diff")?, Options::default());
        self.render.apply_to(&mut settings);
        let format = self.diff.apply_to(globals, &mut settings, &mut options)?;
        options.view.live = self.live;
        let forecast = apply::forecast(&globals.open(settings)?, &options)?;
        if format == Format::Json {
            let mut document = json::Document::default();
            forecast
                .changes
                .iter()
                .for_each(|change| document.add(change));
            ui::print(document.finish(&forecast.unseen, &forecast.obstacle))?;
        } else {
            forecast
                .changes
                .iter()
                .try_for_each(|change| ui::print_styled(diff::text(change, format)))?;
        }
        if let Some(obstacle) = forecast.obstacle {
            tracing::warn!(
                "the diff is incomplete: a later state file failed, perhaps for want of the changes above"
            );
            return Err(obstacle.into());
        }
        let differs = forecast.writes()
            || forecast
                .changes
                .iter()
                .any(|change| change.drift.is_significant());
        Ok(if differs && self.diff.detailed_exitcode {
            Exit::Changes
        } else {
            Exit::Success
        })
    }
}

fn destroy(flags: &DestroyFlags, globals: &Globals) -> Outcome {
    let mut settings = globals.settings("destroy")?;
    let mut options = Options {
        mode: Mode::Destroy,
        ..Options::default()
    };
    flags.apply_to(&mut settings, &mut options);
    deploy::run(
        globals,
        &globals.open(settings)?,
        &options,
        &NoCapacity,
        Format::Simple,
        false,
    )
}
