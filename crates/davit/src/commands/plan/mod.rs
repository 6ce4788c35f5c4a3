//! `davit plan`.

mod capacity;
mod graph;
mod html;
mod markdown;
mod outline;
mod text;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use davit_deploy::plan::{Manifests, PlanOptions};

pub(super) use self::capacity::CapacityFlags;
use self::outline::Outline;
use crate::cli::{Globals, RenderFlags, read_stdin};
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Flags {
    /// Contact no cluster: start from an empty one, or from --cluster
    #[arg(long)]
    offline: bool,

    /// The cluster's objects, as `kubectl get -o yaml` or `-o json` lists them. Implies --offline
    #[arg(long, value_name = "FILE")]
    cluster: Vec<PathBuf>,

    /// Plan this file or folder of manifests instead of a helmfile; `-` is standard input
    #[arg(long, value_name = "PATH", conflicts_with_all = ["values", "set", "args", "post_renderer", "skip_secrets", "kube_version"])]
    manifests: Vec<PathBuf>,

    /// A file or folder of NodePools and EC2NodeClasses, on top of those in the cluster and the releases
    #[arg(long, value_name = "PATH")]
    capacity: Vec<PathBuf>,

    /// The output of `aws ec2 describe-subnets`
    #[arg(long, value_name = "FILE")]
    subnets: Option<PathBuf>,

    /// The output of `aws ec2 describe-network-interfaces`, which shows the free /28 prefixes
    #[arg(long, value_name = "FILE", requires = "subnets")]
    network_interfaces: Option<PathBuf>,

    /// A CSV of instance_type,usd_per_hour, over the built-in estimate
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

    /// The format
    #[arg(short, long, default_value = "text")]
    output: Format,

    #[command(flatten)]
    render: RenderFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

pub(super) fn run(flags: Flags, globals: &Globals) -> Outcome {
    if !flags.manifests.is_empty() {
        globals.refuse_state_flags(&["kube-context", "kubeconfig", "namespace"])?;
    }
    // To hooks and templates, a plan is a `template`.
    let mut settings = globals.settings("template")?;
    flags.render.apply_to(&mut settings);
    settings.skip_secrets = flags.skip_secrets;
    let source = |path: PathBuf| match path.to_str() {
        Some("-") => read_stdin().map(Manifests::Stdin),
        _ => Ok(Manifests::Path(path)),
    };
    let options = PlanOptions {
        offline: flags.offline || !flags.cluster.is_empty(),
        cluster: flags.cluster,
        manifests: flags
            .manifests
            .into_iter()
            .map(source)
            .collect::<Result<_, _>>()?,
        capacity: flags.capacity,
        subnets: flags.subnets,
        network_interfaces: flags.network_interfaces,
        prices: flags.prices,
        at_max: flags.at_max,
        kube_version: flags.kube_version,
    };
    let report = globals.open(settings)?.plan(&options)?;
    ui::print(match flags.output {
        Format::Text => text::draw(&Outline::of(&report), ui::options().color_stdout),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Markdown => markdown::draw(&Outline::of(&report)),
        Format::Html => html::draw(&report, &Outline::of(&report)),
    })?;
    Ok(if report.plan.fits {
        Exit::Success
    } else {
        Exit::DoesNotFit
    })
}
