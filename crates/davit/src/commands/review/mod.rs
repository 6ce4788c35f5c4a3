//! Reviews: `diff --base`, and the short forms of any diff.

pub(super) mod cost;
mod json;
mod markdown;
mod outline;
mod text;

use std::path::PathBuf;

use clap::Args;
use davit_deploy::Settings;
use davit_deploy::apply::View;
use davit_deploy::plan::{ClusterOptions, PlanOptions};
use davit_deploy::review::{self, BaseOptions, Comparison};

use self::outline::Outline;
use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui::{self, StdoutError};

/// The flags of `diff` that need a cluster.
const CLUSTER_FLAGS: [&str; 9] = [
    "crds",
    "diff_args",
    "live",
    "no_preflight",
    "prune",
    "reuse_values",
    "show_secrets",
    "take_ownership",
    "validate",
];

#[derive(Args)]
#[command(next_help_heading = "Review options")]
pub(super) struct Flags {
    /// Compare the working tree with its merge base with this git ref. Needs no cluster, no keys and no helm
    #[arg(long, value_name = "REF", conflicts_with_all = CLUSTER_FLAGS)]
    pub(super) base: Option<String>,

    /// With --base: compare every environment that either side declares
    #[arg(long, requires = "base")]
    all_environments: bool,

    /// With --base: run no program, and read no environment variable and no file outside the repository
    #[arg(long, requires = "base")]
    untrusted: bool,

    /// With --base: the version of Kubernetes that charts see
    #[arg(long, value_name = "VERSION", requires = "base")]
    kube_version: Option<String>,

    /// With --base: a file or folder of NodePools and EC2NodeClasses to price the change on. Repeatable
    #[arg(long, value_name = "PATH", requires = "base")]
    capacity: Vec<PathBuf>,

    /// With --base: a price list, as for `plan`
    #[arg(long, value_name = "FILE", requires = "base")]
    prices: Option<PathBuf>,
}

/// How a review is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Review,
    Markdown,
    /// Each object under helm-diff's heading, with its lines or without.
    Objects {
        has_lines: bool,
    },
    Json,
}

impl Flags {
    pub(super) fn run(
        &self,
        globals: &Globals,
        settings: Settings,
        view: View,
        form: Form,
        detailed_exitcode: bool,
    ) -> Outcome {
        if self.all_environments && settings.load.environment.is_some() {
            return Err("--all-environments and --environment exclude each other".into());
        }
        let options = BaseOptions {
            base: self.base.clone().unwrap_or_default(),
            all_environments: self.all_environments,
            untrusted: self.untrusted,
            view,
            plan: PlanOptions {
                kube_version: self.kube_version.clone(),
                cluster: ClusterOptions {
                    capacity: self.capacity.clone(),
                    prices: self.prices.clone(),
                    ..ClusterOptions::default()
                },
                ..PlanOptions::default()
            },
        };
        let comparison = review::compare(settings, &options)?;
        print(&comparison, form, is_github_actions(globals))?;
        let differs = comparison.has_changes();
        match comparison.failure {
            Some(failure) => Err(failure.into()),
            None if differs && detailed_exitcode => Ok(Exit::Changes),
            None => Ok(Exit::Success),
        }
    }
}

pub(super) fn is_github_actions(globals: &Globals) -> bool {
    globals.variable("GITHUB_ACTIONS") == Some("true")
}

/// With `log_groups`, the text folds its sections in the log of GitHub Actions.
pub(super) fn print(
    comparison: &Comparison,
    form: Form,
    log_groups: bool,
) -> Result<(), StdoutError> {
    match form {
        Form::Review => ui::print_styled(text::draw(&Outline::of(comparison), log_groups)),
        Form::Markdown => ui::print(markdown::draw(&Outline::of(comparison))),
        Form::Objects { has_lines } => ui::print_styled(text::objects(
            comparison,
            &Outline::of(comparison),
            has_lines,
        )),
        Form::Json => ui::print(json::document(comparison)),
    }
}
