//! One card for each kind of new node: its price, and who fills it.

use std::collections::BTreeMap;

use davit_capacity::{CPU, MEMORY, NewNode, Resources};
use davit_deploy::plan::{Report, WorkloadRow};
use maud::{Markup, html};

use super::markup::{color, plain, segment};
use super::outline::{MAX_ROWS, counted, monthly, share};
use super::tables::{accelerator, distinct};

const OTHER_COLOR: &str = "var(--other)";

/// The pods of one release on a node, or of one workload where there are no releases.
struct Occupant<'a> {
    name: &'a str,
    color: String,
    pods: u32,
    requests: Resources,
}

/// Returns empty markup if there is no new node.
pub(super) fn draw(report: &Report) -> Markup {
    let releases: BTreeMap<_, _> = report
        .releases
        .iter()
        .zip(0..)
        .map(|(row, at)| (&row.id, at))
        .collect();
    // A release has the colour that it has in the graph of needs.
    let with_color = |(at, row): (usize, _)| {
        let row: &WorkloadRow = row;
        let place = row.release.as_ref().and_then(|id| releases.get(id));
        (row.workload.as_str(), (row, place.copied().unwrap_or(at)))
    };
    let workloads = report
        .workloads
        .iter()
        .enumerate()
        .map(with_color)
        .collect();
    let nodes = distinct(&report.plan.new_nodes);
    html! {
        @if !nodes.is_empty() {
            div.nodes {
                @for (node, count) in nodes.into_iter().take(MAX_ROWS) { (card(node, count, &occupants(node, &workloads))) }
            }
        }
    }
}

/// Ends with the DaemonSets that are not of the deploy, if the node has any.
fn occupants<'a>(
    node: &NewNode,
    workloads: &BTreeMap<&str, (&'a WorkloadRow, usize)>,
) -> Vec<Occupant<'a>> {
    let mut by_color = BTreeMap::new();
    let mut others = Occupant {
        name: "the cluster's DaemonSets",
        color: OTHER_COLOR.to_owned(),
        pods: 0,
        requests: node.requested.clone(),
    };
    for (workload, &count) in node
        .pods
        .iter()
        .chain(node.daemon_sets.iter().map(|workload| (workload, &1)))
    {
        let Some(&(row, index)) = workloads.get(workload.as_str()) else {
            others.pods += count;
            continue;
        };
        let occupant = by_color.entry(index).or_insert_with(|| Occupant {
            name: row.release.as_ref().unwrap_or(&row.workload),
            color: color(index),
            pods: 0,
            requests: Resources::default(),
        });
        occupant.pods += count;
        occupant.requests.add(&row.requests, count.into());
        others.requests.add(&row.requests, -i64::from(count));
    }
    by_color
        .into_values()
        .chain(Some(others).filter(|others| others.pods > 0))
        .collect()
}

fn card(node: &NewNode, count: usize, occupants: &[Occupant<'_>]) -> Markup {
    let bar = |label: &str, resource: &str| {
        let of_node = |amounts: &Resources| {
            share(
                amounts.get(resource) as f64,
                node.allocatable.get(resource) as f64,
            )
        };
        html! {
            div.line {
                span { (label) }
                span.bar { @for occupant in occupants { (segment(of_node(&occupant.requests), &occupant.color, occupant.name)) } }
                span { (format!("{:.0}%", of_node(&node.requested) * 100.0)) }
            }
        }
    };
    let price = node.hourly_cost.map_or_else(
        || "price unknown".to_owned(),
        |cost| {
            format!(
                "{} a month{}",
                monthly(cost),
                if count > 1 { " each" } else { "" }
            )
        },
    );
    html! {
        div.node {
            h3 { span { (count) " × " (plain(&node.instance_type)) } span { (price) } }
            p { (plain(&node.pool)) ", " (node.capacity_type) ", " (plain(&node.zone)) @if node.allowance { ", allowance for kube-scheduler" } }
            (bar("CPU", CPU))
            (bar("Memory", MEMORY))
            @if let Some(resource) = accelerator(node) { (bar("GPUs", resource)) }
            ul.legend {
                @for occupant in occupants {
                    li { i style={ "background:" (occupant.color) } {} (plain(occupant.name)) " " small { (counted(occupant.pods as usize, "pod")) } }
                }
            }
        }
    }
}
