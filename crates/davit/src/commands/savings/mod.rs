//! `davit savings` and `davit snapshot`.

mod summary;

use clap::{Args, ValueEnum};
use davit_deploy::plan::savings::{SavingsOptions, SavingsReport};
use davit_gocompat::Data;
use davit_gocompat::yaml::{self, Dialect};
use davit_nodes::Options;

use super::plan::{ClusterFlags, html, markdown, text};
use crate::cli::Globals;
use crate::exit::{Exit, Failure, Outcome};
use crate::ui;

const NODE_POOLS_HEADER: &str = "\
# These would replace the node groups. Before you apply them, fill in NODE_ROLE and CLUSTER_NAME,
# and carry over the groups' image and user data, which Kubernetes does not show.
";

#[derive(Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    cluster: ClusterFlags,

    /// The share of the moved nodes' price that a consolidation must save, as the controller has it
    #[arg(long, value_name = "PERCENT", default_value = "4", value_parser = Options::parse_min_saving)]
    min_saving: f64,

    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Tables for a terminal
    Text,
    /// Everything, as one JSON document
    Json,
    /// For a ticket or a wiki
    Markdown,
    /// One page, which loads nothing
    Html,
    /// The NodePools and EC2NodeClasses that would replace the node groups, as YAML
    NodePools,
}

pub(super) fn run(flags: Flags, globals: &Globals) -> Outcome {
    globals.refuse_state_flags(&["kube-context", "kubeconfig"])?;
    globals.refuse_shared_stdin(flags.cluster.paths())?;
    let project = globals.open(globals.settings("savings")?)?;
    let report = project.savings(&SavingsOptions {
        cluster: flags.cluster.into_options(),
        min_saving: flags.min_saving,
    })?;
    let outline = summary::outline(&report);
    match flags.output {
        Format::Text => ui::print_styled(text::draw(&outline, ui::options().color_stdout)),
        Format::Json => ui::print(serde_json::to_string_pretty(&report)? + "\n"),
        Format::Markdown => ui::print(markdown::draw(&outline, None)),
        Format::Html => ui::print(html::draw_outline(
            "davit savings",
            &outline,
            &summary::figures(&report),
        )),
        Format::NodePools => ui::print(node_pools(&report)?),
    }?;
    Ok(Exit::Success)
}

fn node_pools(report: &SavingsReport) -> Result<String, Failure> {
    if report.node_pools.is_empty() {
        tracing::warn!("the cluster has no node group to replace");
        return Ok(String::new());
    }
    let mut text = NODE_POOLS_HEADER.to_owned();
    for object in &report.node_pools {
        text += "---\n";
        text += &yaml::to_string(&Data::from(object), Dialect::Kubernetes)?;
    }
    Ok(text)
}

pub(super) fn snapshot(globals: &Globals) -> Outcome {
    globals.refuse_state_flags(&["kube-context", "kubeconfig"])?;
    let project = globals.open(globals.settings("snapshot")?)?;
    ui::print(project.snapshot()?)?;
    Ok(Exit::Success)
}
