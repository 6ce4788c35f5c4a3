//! `davit plan`.

mod capacity;
mod graph;
mod html;
mod markdown;
mod markup;
pub(super) mod outline;
pub(super) mod text;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use davit_deploy::plan::PlanOptions;

pub(super) use self::capacity::CapacityFlags;
use self::outline::Outline;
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

    /// The cluster's objects, as `kubectl get -o yaml` or `-o json` lists them; `-` is standard input. Implies --offline. Repeatable
    #[arg(long, value_name = "FILE")]
    cluster: Vec<PathBuf>,

    /// Plan this file or folder of manifests instead of a helmfile; `-` is standard input. Repeatable
    #[arg(long, value_name = "PATH", conflicts_with_all = RELEASE_FLAGS)]
    manifests: Vec<PathBuf>,

    /// A file or folder of NodePools, machine pools and EC2NodeClasses, on top of those in the cluster and the releases; `-` is standard input. Repeatable
    #[arg(long, value_name = "PATH")]
    capacity: Vec<PathBuf>,

    /// The JSON output of `aws ec2 describe-subnets`; `-` is standard input
    #[arg(long, value_name = "FILE")]
    subnets: Option<PathBuf>,

    /// The JSON output of `aws ec2 describe-network-interfaces`, which shows the free /28 prefixes; `-` is standard input
    #[arg(long, value_name = "FILE", requires = "subnets")]
    network_interfaces: Option<PathBuf>,

    /// A CSV of `instance_type,usd_per_hour`, over the built-in estimate; `-` is standard input
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,

    /// Count every autoscaled workload at its maximum
    #[arg(long)]
    at_max: bool,

    /// Decrypt and look up no secret, and say what that leaves uncertain
    #[arg(long)]
    skip_secrets: bool,

    /// The version of Kubernetes that charts see when there is no cluster
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,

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
    let lists = [&flags.manifests, &flags.cluster, &flags.capacity];
    let single = [&flags.subnets, &flags.network_interfaces, &flags.prices];
    globals.refuse_shared_stdin(
        lists
            .into_iter()
            .flatten()
            .chain(single.into_iter().flatten()),
    )?;
    // To hooks and templates, a plan is a `template`.
    let mut settings = globals.settings("template")?;
    flags.render.apply_to(&mut settings);
    settings.skip_secrets = flags.skip_secrets;
    let options = PlanOptions {
        offline: flags.offline || !flags.cluster.is_empty(),
        cluster: flags.cluster,
        manifests: flags.manifests,
        capacity: flags.capacity,
        subnets: flags.subnets,
        network_interfaces: flags.network_interfaces,
        prices: flags.prices,
        at_max: flags.at_max,
        kube_version: flags.kube_version,
    };
    let report = globals.open(settings)?.plan(&options)?;
    let outline = Outline::of(&report);
    match flags.output {
        Format::Text => ui::print_styled(text::draw(&outline, ui::options().color_stdout)),
        Format::Json => ui::print(serde_json::to_string_pretty(&report)? + "\n"),
        Format::Markdown => ui::print(markdown::draw(&outline)),
        Format::Html => ui::print(html::draw(&report, &outline)),
    }?;
    Ok(if report.plan.fits {
        Exit::Success
    } else {
        Exit::DoesNotFit
    })
}
