//! `davit plan`.

mod capacity;
mod cards;
mod cluster_flags;
mod graph;
pub(super) mod html;
pub(super) mod markdown;
mod markup;
pub(super) mod outline;
mod subject;
mod summary;
mod tables;
pub(super) mod text;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use davit_deploy::plan::{CostChange, PlanOptions, Report};
use davit_deploy::review::{self, BaseOptions};

pub(super) use self::capacity::CapacityFlags;
pub(super) use self::cluster_flags::ClusterFlags;
use super::review::cost;
use crate::cli::{Globals, RenderFlags};
use crate::exit::{Exit, Outcome};
use crate::ui;

/// The flags that act on releases, of which plain manifests have none.
const RELEASE_FLAGS: [&str; 13] = [
    "args",
    "concurrency",
    "enforce_needs_are_installed",
    "include_needs",
    "include_transitive_needs",
    "kube_version",
    "post_renderer",
    "post_renderer_args",
    "set",
    "skip_needs",
    "skip_schema_validation",
    "skip_secrets",
    "values",
];

#[derive(Args)]
pub(crate) struct Flags {
    /// Contact no cluster: start from an empty one, or from --cluster
    #[arg(long)]
    offline: bool,

    /// Plan this file or folder of manifests instead of a helmfile; `-` is standard input. Repeatable
    #[arg(long, value_name = "PATH", conflicts_with_all = RELEASE_FLAGS)]
    manifests: Vec<PathBuf>,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// A table that says which pods an operator makes for its resources, on top of the built-in one. Repeatable
    #[arg(long, value_name = "FILE")]
    operators: Vec<PathBuf>,

    /// Exit 4 also if something that needs room could not be counted
    #[arg(long)]
    strict: bool,

    /// Count every autoscaled workload at its maximum
    #[arg(long)]
    at_max: bool,

    /// Decrypt and look up no secret, and say what that leaves uncertain
    #[arg(long)]
    skip_secrets: bool,

    /// The version of Kubernetes that charts see when there is no cluster
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,

    /// Also price the change since the merge base with this git ref
    #[arg(long, value_name = "REF")]
    base: Option<String>,

    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    render: RenderFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Tables for a terminal
    Text,
    /// Everything, as one JSON document
    Json,
    /// A comment for a pull request
    Markdown,
    /// One page with pictures, which loads nothing
    Html,
}

pub(super) fn run(flags: Flags, globals: &Globals) -> Outcome {
    if !flags.manifests.is_empty() {
        globals.refuse_state_flags(&["kube-context", "kubeconfig", "namespace"])?;
    }
    let paths = flags.manifests.iter().chain(&flags.operators);
    globals.refuse_shared_stdin(paths.chain(flags.cluster.paths()))?;
    // To hooks and templates, a plan is a `template`.
    let mut settings = globals.settings("template")?;
    flags.render.apply_to(&mut settings);
    settings.skip_secrets = flags.skip_secrets;
    let cluster = flags.cluster.into_options();
    let options = PlanOptions {
        offline: flags.offline || !cluster.snapshots.is_empty(),
        cluster,
        manifests: flags.manifests,
        operators: flags.operators,
        at_max: flags.at_max,
        kube_version: flags.kube_version,
    };
    let project = globals.open(settings)?;
    let (report, change) = match flags.base {
        Some(base) => {
            let options = BaseOptions {
                base,
                plan: options.clone(),
                ..BaseOptions::default()
            };
            let (report, commit, change) = review::plan_with_base(&project, &options)?;
            (report, Some((commit, change)))
        }
        None => (project.plan(&options)?, None),
    };
    let mut outline = summary::outline(&report);
    if let Some((commit, change)) = &change {
        outline.remarks.insert(
            0,
            format!("Since {commit:.8}: {}.", cost::signed(&change.total)),
        );
        outline
            .lists
            .insert(0, ("The change in cost", cost::lines(change)));
    }
    let outline = outline.masked();
    let subject = || {
        let settings = project.settings();
        let environment = settings
            .load
            .environment
            .as_deref()
            .or(settings.variable("HELMFILE_ENVIRONMENT"));
        let environment = options
            .manifests
            .is_empty()
            .then(|| environment.unwrap_or("default"));
        let input = options.manifests.first().map(PathBuf::as_path).or(settings
            .load
            .file
            .as_deref()
            .map(Path::new));
        let input = settings.load.base_dir.join(input.unwrap_or(Path::new("")));
        let folder = input.ancestors().find(|path| path.is_dir())?;
        subject::describe(environment, folder)
    };
    match flags.output {
        Format::Text => ui::print_styled(text::draw(&outline, ui::options().color_stdout)),
        Format::Json => ui::print(document(&report, change.as_ref())?),
        Format::Markdown => ui::print(markdown::draw(&outline, subject().as_deref())),
        Format::Html => ui::print(html::draw(&report, &outline, subject().as_deref())),
    }?;
    Ok(if report.plan.fits && (report.complete || !flags.strict) {
        Exit::Success
    } else {
        Exit::DoesNotFit
    })
}

/// The report as JSON, with the base's commit and the change in cost if there is a base.
fn document(report: &Report, change: Option<&(String, CostChange)>) -> serde_json::Result<String> {
    #[derive(serde::Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        report: &'a Report,
        #[serde(flatten)]
        since_base: Option<serde_json::Value>,
    }
    let since_base = change.map(|(commit, change)| {
        serde_json::json!({"base": commit, "hourlyCostChange": change.total.hourly_cost_change, "costChange": change})
    });
    Ok(ui::masked_json(&serde_json::to_string_pretty(&Document {
        report,
        since_base,
    })?) + "\n")
}
