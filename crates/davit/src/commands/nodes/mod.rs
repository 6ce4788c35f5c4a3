//! `davit nodes`.

mod tables;

use clap::{Args, Subcommand, ValueEnum};
use davit_nodes::Options;
use davit_nodes::inspect::{
    DisruptionReport, Explanation, Inspector, NodeOutcome, NodeReport, NodesReport,
};
use jiff::Timestamp;

use self::tables::{host, or_dash};
use super::plan::outline::{Cell, Outline, Row, Table, counted, per_hour_and_month};
use super::plan::text;
use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

/// A move of more nodes gives only their number. The table shows which they are.
const NAMED_NODES: usize = 2;

#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    question: Option<Question>,
    /// The share of the moved nodes' price that a consolidation must save, as the controller has it
    #[arg(long, global = true, value_name = "PERCENT", default_value = "4", value_parser = Options::parse_min_saving)]
    min_saving: f64,
    /// The format
    #[arg(short, long, global = true, default_value = "text")]
    output: Format,
}

#[derive(Subcommand)]
enum Question {
    /// Say where each pod of a node would go, or what keeps the node
    Why {
        /// The name of a Node or of a NodeClaim
        name: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(flags: &Flags, globals: &Globals) -> Outcome {
    globals.refuse_state_flags(&["kube-context", "kubeconfig"])?;
    let project = globals.open(globals.settings("nodes")?)?;
    let cluster = project
        .clusters()
        .connect(project.settings().load.kube_context.as_deref())?;
    let inspector = cluster
        .runtime
        .block_on(Inspector::read(cluster.client.clone()))?;
    let (outline, json) = match &flags.question {
        None => {
            let report = inspector.report(flags.min_saving, Timestamp::now())?;
            (listing(&report), serde_json::to_string_pretty(&report)?)
        }
        Some(Question::Why { name }) => {
            let explanation = inspector.explain(name, flags.min_saving, Timestamp::now())?;
            (
                answer(&explanation),
                serde_json::to_string_pretty(&explanation)?,
            )
        }
    };
    match flags.output {
        Format::Text => ui::print_styled(text::draw(&outline, ui::options().color_stdout))?,
        Format::Json => ui::print(json + "\n")?,
    }
    Ok(Exit::Success)
}

fn listing(report: &NodesReport) -> Outline {
    let unpriced = report
        .nodes
        .iter()
        .filter(|node| node.hourly_cost.is_none())
        .count();
    let mut remarks = vec![match report.hourly_saving.0 {
        0 => "Consolidation would save nothing.".to_owned(),
        _ => format!(
            "Consolidation would save {}.",
            per_hour_and_month(report.hourly_saving)
        ),
    }];
    remarks.extend((unpriced > 0).then(|| {
        format!(
            "The sum leaves out {} of unknown price.",
            counted(unpriced, "node")
        )
    }));
    remarks.push(format!("Prices: {}.", report.price_source));
    let lists = [
        (
            "Next moves",
            report.disruptions.iter().map(summary).collect(),
        ),
        ("Warnings", report.warnings.clone()),
    ];
    Outline {
        verdict: format!(
            "{}, at {}.",
            counted(report.nodes.len(), "node"),
            per_hour_and_month(report.hourly_cost)
        ),
        remarks,
        tables: if report.nodes.is_empty() {
            Vec::new()
        } else {
            vec![
                tables::pools(&report.pools),
                tables::nodes(&report.nodes, true),
            ]
        },
        lists: with_points(lists),
        ..Outline::default()
    }
}

fn answer(
    Explanation {
        node,
        disruption,
        surges,
        warnings,
        ..
    }: &Explanation,
) -> Outline {
    let outcome = match node.outcome {
        NodeOutcome::Kept => "is kept",
        NodeOutcome::Due => "is due to go",
        NodeOutcome::Leaving => "is leaving",
        NodeOutcome::Draining => "is being drained",
    };
    let mut tables = vec![tables::nodes(std::slice::from_ref(node), false)];
    tables.extend(
        disruption
            .iter()
            .filter(|found| !found.pods.is_empty())
            .map(|found| pods(node, found)),
    );
    let drift = node
        .drift
        .iter()
        .map(|why| format!("It has drifted: {why}."));
    let decided = disruption
        .iter()
        .filter(|_| node.outcome == NodeOutcome::Due);
    let surges = surges
        .iter()
        .map(|own| format!("{}: {}", own.pod, own.message));
    let lists = [
        ("Successors", surges.collect()),
        ("Warnings", warnings.clone()),
    ];
    Outline {
        verdict: ui::one_line(&format!("{} {outcome}: {}.", node.name, node.message)),
        remarks: drift
            .chain(decided.map(|found| summary(found) + "."))
            .collect(),
        tables,
        lists: with_points(lists),
        ..Outline::default()
    }
}

type List = (&'static str, Vec<String>);

fn with_points(lists: impl IntoIterator<Item = List>) -> Vec<List> {
    let lists = lists.into_iter();
    lists.filter(|(_, points)| !points.is_empty()).collect()
}

fn pods(node: &NodeReport, disruption: &DisruptionReport) -> Table {
    let own = disruption.pods.iter().filter(|pod| pod.from == node.name);
    let rows = own.map(|pod| {
        let new = pod.to_new_node.map(|at| {
            let new = &disruption.new_nodes[at];
            let price = or_dash(new.hourly_cost);
            format!(
                "new node {}: {} {} in {}, {price} an hour",
                at + 1,
                new.capacity_type,
                new.instance_type,
                new.zone
            )
        });
        let place = pod
            .to_node
            .clone()
            .or(new)
            .unwrap_or_else(|| "nowhere".into());
        Row {
            cells: vec![Cell::text(&pod.pod), Cell::text(place)],
            detail: Vec::new(),
        }
    });
    Table {
        title: if node.outcome == NodeOutcome::Kept {
            "If it went"
        } else {
            "Its pods"
        },
        columns: vec!["pod", "would go to"],
        rows: rows.collect(),
        more: 0,
    }
}

fn summary(found: &DisruptionReport) -> String {
    let types: Vec<_> = found
        .new_nodes
        .iter()
        .map(|node| node.instance_type.as_str())
        .collect();
    let replacement = if types.is_empty() {
        "no new node".into()
    } else {
        types.join(" + ")
    };
    format!(
        "{}: {replacement} for {}, at {} an hour in place of {}",
        found.reason.as_str(),
        match &found.nodes[..] {
            few if few.len() <= NAMED_NODES => few
                .iter()
                .map(|name| host(name))
                .collect::<Vec<_>>()
                .join(", "),
            many => counted(many.len(), "node"),
        },
        found.hourly_cost_after,
        found.hourly_cost_before
    )
}
