//! Commands that compare releases with the cluster, or change them.

mod console;
mod deploy;
pub(super) mod diff;
mod flags;
mod inspect;
pub(super) mod json;
mod losses;
mod progress;
mod rollback;
mod status;
mod summary;

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use davit_deploy::apply::{self, Inspection, Mode, NoCapacity, Options, Preflight};
use davit_deploy::review::Comparison;

use self::flags::{
    DestroyFlags, DiffFlags, Format, HelmFlags, OrderFlags, OwnerFlags, ProjectFlags, UpgradeFlags,
};
use self::rollback::RollbackFlags;
use self::status::Listing;
use super::review::{self, Form};
use crate::cli::{Globals, RenderFlags};
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what would change, then upgrade or delete only the releases that differ
    Apply(Box<Apply>),
    /// Upgrade every release, whether or not it differs
    Sync(Box<SyncFlags>),
    /// Show what `apply` would change
    Diff(Box<Diff>),
    /// Uninstall the releases, in reverse order
    Destroy(DestroyFlags),
    /// Undo a run of `apply` or `sync`, the last by default
    Rollback(Box<RollbackFlags>),
    /// List the runs that have written the releases
    History(History),
    /// Show how each release is: as `helm status` does, or with --output in one row each
    Status(Status),
    /// Run `helm test` for each release
    Test(Test),
}

#[derive(Args)]
pub(crate) struct Apply {
    /// Write nothing, and exit 5, unless the changes are those of the `diff` that printed this digest
    #[arg(long, value_name = "DIGEST", value_parser = parse_digest)]
    expect: Option<String>,

    /// Also undo what was edited, added or deleted in the cluster by hand
    #[arg(long)]
    live: bool,

    /// Also delete the project's releases that the files no longer declare
    #[arg(long)]
    prune: bool,

    #[command(flatten)]
    deploy: Deploy,
}

#[derive(Args)]
pub(crate) struct SyncFlags {
    /// First send the changed objects to the API server as dry runs, as `apply` does
    #[arg(long, conflicts_with = "no_preflight")]
    preflight: bool,

    #[command(flatten)]
    deploy: Deploy,
}

/// An empty variable in a script must not turn the check off.
fn parse_digest(text: &str) -> Result<String, &'static str> {
    let digest = text.trim();
    if digest.is_empty() {
        return Err("it is empty: give the digest that `davit diff` printed");
    }
    Ok(digest.to_ascii_lowercase())
}

#[derive(Args)]
pub(crate) struct Deploy {
    /// If a release fails, roll back all that the run has upgraded
    #[arg(long)]
    rollback_on_failure: bool,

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
    #[command(flatten)]
    owner: OwnerFlags,
}

#[derive(Args)]
pub(crate) struct Diff {
    #[command(flatten)]
    render: RenderFlags,

    /// Also show what was edited or deleted in the cluster by hand
    #[arg(long)]
    live: bool,

    /// Also show the deletion of the project's releases that the files no longer declare
    #[arg(long)]
    prune: bool,

    #[command(flatten)]
    diff: DiffFlags,

    #[command(flatten)]
    owner: OwnerFlags,

    #[command(flatten)]
    review: review::Flags,
}

#[derive(Args)]
pub(crate) struct Status {
    /// Print one row for each release, and exit 1 if one is failed, pending or not ready
    #[arg(long, value_name = "FORMAT")]
    output: Option<Listing>,

    #[command(flatten)]
    helm: HelmFlags,
}

#[derive(Args)]
pub(crate) struct History {
    /// How to print the runs
    #[arg(long, value_name = "FORMAT", default_value = "table")]
    output: Listing,

    #[command(flatten)]
    project: ProjectFlags,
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
            Self::Apply(flags) => {
                let mut options = Options {
                    expect: flags.expect,
                    prune: flags.prune,
                    preflight: Preflight::AsWriter,
                    ..Options::default()
                };
                (options.view.live, options.view.mend_drift) = (flags.live, flags.live);
                flags.deploy.run(globals, "apply", options)
            }
            Self::Sync(flags) => {
                let checks = flags.preflight || flags.deploy.diff.validate;
                let options = Options {
                    mode: Mode::Sync,
                    preflight: if checks {
                        Preflight::AsWriter
                    } else {
                        Preflight::Off
                    },
                    ..Options::default()
                };
                flags.deploy.run(globals, "sync", options)
            }
            Self::Diff(flags) => flags.run(globals),
            Self::Destroy(flags) => destroy(&flags, globals),
            Self::Rollback(flags) => flags.run(globals),
            Self::History(flags) => {
                let mut options = Options::default();
                flags.project.apply_to(&mut options);
                status::history(
                    &globals.open(unordered(globals, "history")?)?,
                    &options,
                    flags.output,
                )
            }
            Self::Status(Status { output: None, helm }) => {
                inspect::run(globals, "status", &helm, Inspection::Status)
            }
            Self::Status(Status {
                output: Some(listing),
                helm,
            }) => {
                let mut settings = unordered(globals, "status")?;
                helm.apply_to(&mut settings);
                status::status(&globals.open(settings)?, listing)
            }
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

/// The settings of a command that acts on exactly the releases that match, whatever they need.
fn unordered(
    globals: &Globals,
    name: &'static str,
) -> Result<davit_deploy::Settings, crate::exit::Failure> {
    let mut settings = globals.settings(name)?;
    settings.load.needs = davit_helmfile::NeedsPolicy::Unchecked;
    Ok(settings)
}

impl Deploy {
    fn run(&self, globals: &Globals, name: &'static str, mut options: Options) -> Outcome {
        let mut settings = globals.settings(name)?;
        options.interactive = globals.interactive();
        self.render.apply_to(&mut settings);
        let format = self.diff.apply_to(globals, &mut settings, &mut options)?;
        options.wants_digest = format == Format::Json;
        self.upgrade.apply_to(&mut settings, &mut options);
        self.order.apply_to(&mut options);
        self.owner.apply_to(&mut options);
        options.rollback_on_failure = self.rollback_on_failure;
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
        (options.preflight, options.prune) = (Preflight::AsReader, self.prune);
        self.owner.apply_to(&mut options);
        self.render.apply_to(&mut settings);
        let mut format = self.diff.apply_to(globals, &mut settings, &mut options)?;
        if !self.diff.names_a_format(globals)
            && (self.review.base.is_some() || std::io::stdout().is_terminal())
        {
            format = Format::Review;
        }
        if self.review.base.is_some() {
            let form = format.short_form().unwrap_or(match format {
                Format::Json => Form::Json,
                _ => Form::Objects {
                    has_lines: format == Format::Diff,
                },
            });
            return self.review.run(
                globals,
                settings,
                options.view,
                form,
                self.diff.detailed_exitcode,
            );
        }
        (options.view.live, options.wants_digest) = (self.live, true);
        let forecast = apply::forecast(&globals.open(settings)?, &options)?;
        let differs = forecast.changes.iter().any(apply::ReleaseChange::has_work);
        if format == Format::Json {
            let mut document = json::Document::default();
            document.add(&forecast);
            ui::print(document.finish(&forecast.unseen, &forecast.obstacle))?;
        } else {
            if let Some(form) = format.short_form() {
                review::print(
                    &Comparison::of_changes(&forecast.changes),
                    form,
                    review::is_github_actions(globals),
                )?;
                ui::print(format!("\n{}", diff::orphans(&forecast)))?;
            } else {
                forecast
                    .changes
                    .iter()
                    .try_for_each(|change| ui::print_styled(diff::text(change, format)))?;
                ui::print(diff::orphans(&forecast) + &losses::warning(&forecast.changes))?;
            }
            if differs && forecast.obstacle.is_none() {
                ui::print(format!("digest: {}\n", forecast.digest()))?;
            }
        }
        if let Some(obstacle) = forecast.obstacle {
            tracing::warn!(
                "the diff is incomplete: a later state file failed, perhaps for want of the changes above"
            );
            return Err(obstacle.into());
        }
        let refused = forecast
            .changes
            .iter()
            .filter(|change| !change.refusals().is_empty());
        let refused: Vec<_> = refused.map(|change| change.id().to_string()).collect();
        if !refused.is_empty() {
            let message = format!("`apply` would refuse {}", davit_deploy::some_of(refused));
            if self.diff.validate {
                return Err(message.into());
            }
            tracing::warn!("{message}");
        }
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
        interactive: globals.interactive(),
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
