//! The tables of pools and of nodes, which fit a terminal of 120 columns.

use std::collections::HashMap;

use davit_capacity::{CPU, CapacityType, MEMORY, PODS, Resources, region_of};
use davit_nodes::inspect::{NodeReport, PoolReport};
use unicode_width::UnicodeWidthStr;

use crate::commands::plan::outline::{Cell, Row, Table, share};

const WIDTH: usize = 120;
/// Each column has so many spaces before it.
const GAP: usize = 2;
/// What stands under a row is broken into lines of at most this width.
const DETAIL_WIDTH: usize = 100;
const NODE_COLUMNS: [&str; 10] = [
    "node", "pool", "type", "zone", "per hour", "cpu", "mem", "pods", "IPs", "state",
];
/// The causes that do not say which object to change, so that the message stands under the row.
const NAMED_CAUSES: [&str; 3] = ["budget", "podDisruptionBudget", "surgeFailed"];

pub(super) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn pods(requested: &Resources, allocatable: &Resources) -> String {
    format!("{}/{}", requested.get(PODS), allocatable.get(PODS))
}

pub(super) fn pools(pools: &[PoolReport]) -> Table {
    let row = |pool: &PoolReport| Row {
        cells: vec![
            Cell::text(clipped(pool.name.as_deref().unwrap_or("-"), WIDTH / 3)),
            Cell::text(pool.nodes),
            Cell::text(pool.hourly_cost),
            Cell::usage(CPU, &pool.requested, &pool.allocatable),
            Cell::usage(MEMORY, &pool.requested, &pool.allocatable),
            Cell::text(pods(&pool.requested, &pool.allocatable)),
        ],
        detail: Vec::new(),
    };
    Table {
        title: "Pools",
        columns: vec!["pool", "nodes", "per hour", "cpu", "memory", "pods"],
        rows: pools.iter().map(row).collect(),
        more: 0,
    }
}

/// The nodes by pool. With `names_causes`, what keeps a node is spelt out where its word is not enough.
pub(super) fn nodes(nodes: &[NodeReport], names_causes: bool) -> Table {
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.sort_by_key(|node| &node.pool);
    let mut hosts = HashMap::<_, usize>::new();
    for node in &nodes {
        *hosts.entry(host(&node.name)).or_default() += 1;
    }
    let mut rows: Vec<_> = (nodes.iter())
        .map(|node| cells(node, hosts[host(&node.name)] == 1))
        .collect();
    fit(&mut rows);
    let rows = rows.into_iter().zip(nodes).map(|(cells, node)| Row {
        cells: cells.map(Cell::Text).into(),
        detail: if names_causes && NAMED_CAUSES.contains(&node.cause) {
            lines(&node.message)
        } else {
            Vec::new()
        },
    });
    Table {
        title: "Nodes",
        columns: NODE_COLUMNS.into(),
        rows: rows.collect(),
        more: 0,
    }
}

/// A node's name without its domain, which `davit nodes why` takes too.
pub(super) fn host(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn cells(node: &NodeReport, is_host_unique: bool) -> [String; 10] {
    let usage = |resource| {
        let [used, all] = [&node.requested, &node.allocatable].map(|own| own.get(resource) as f64);
        format!("{:.0}%", share(used, all) * 100.0)
    };
    let mut kind = or_dash(node.instance_type.as_ref());
    if node.capacity_type != CapacityType::OnDemand {
        kind = format!("{kind} {}", node.capacity_type);
    }
    let zone = node.zone.as_deref().map(|zone| {
        let region = region_of(zone).trim_end_matches(|c: char| c.is_ascii_digit());
        zone.strip_prefix(region)
            .filter(|rest| !rest.is_empty())
            .unwrap_or(zone)
    });
    let cause = match node.cause {
        "podDisruptionBudget" => "PDB",
        other => other,
    };
    [
        (if is_host_unique {
            host(&node.name)
        } else {
            &node.name
        })
        .to_owned(),
        or_dash(node.pool.as_ref()),
        kind,
        or_dash(zone),
        or_dash(node.hourly_cost),
        usage(CPU),
        usage(MEMORY),
        pods(&node.requested, &node.allocatable),
        format!("{}/{}", or_dash(node.addresses), or_dash(node.reserved)),
        format!("{:?}", node.outcome).to_lowercase() + ": " + cause,
    ]
}

/// Shortens the names of the pools, and then those of the nodes, until the rows fit.
fn fit(rows: &mut [[String; 10]]) {
    for (column, least) in [(1, 7), (0, 7)] {
        let width = |at: usize| {
            let cells = rows.iter().map(|row| row[at].width());
            cells.fold(NODE_COLUMNS[at].width(), usize::max)
        };
        let total: usize = (0..NODE_COLUMNS.len()).map(|at| width(at) + GAP).sum();
        let room = width(column)
            .saturating_sub(total.saturating_sub(WIDTH))
            .max(least);
        for row in rows.iter_mut() {
            row[column] = clipped(&row[column], room);
        }
    }
}

/// A name without its middle, since names tend to differ at one end or the other.
fn clipped(name: &str, width: usize) -> String {
    let all: Vec<_> = name.chars().collect();
    if all.len() <= width {
        return name.to_owned();
    }
    let (start, end) = (&all[..(width - 1) / 2], &all[all.len() - width / 2..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < DETAIL_WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use davit_capacity::Usd;
    use davit_nodes::inspect::NodeOutcome;

    use super::*;
    use crate::commands::plan::outline::Outline;
    use crate::commands::plan::text::draw;

    #[test]
    fn long_names_fit_120_columns_and_a_budget_is_named_under_its_node() {
        let node = |name: &str, outcome, cause, message: &str| NodeReport {
            name: name.into(),
            claim: None,
            pool: Some("general-purpose-with-local-disks".into()),
            instance_type: Some("c7i-flex.12xlarge".into()),
            zone: Some("ap-southeast-2b".into()),
            capacity_type: CapacityType::Spot,
            hourly_cost: Some(Usd::from_dollars(2.5)),
            requested: Resources::default().with(CPU, 1000).with(PODS, 110),
            allocatable: Resources::default().with(CPU, 1000).with(PODS, 234),
            addresses: Some(120),
            reserved: Some(240),
            drift: None,
            outcome,
            cause,
            message: message.into(),
        };
        let budget = "PodDisruptionBudget observability/prometheus-operator-admission allows no eviction \
            of pod observability/prometheus-operator-admission-5d8f7c9b6-x2k4q";
        let all = [
            node(
                "ip-10-200-123-234.ap-southeast-2.compute.internal",
                NodeOutcome::Kept,
                "podDisruptionBudget",
                budget,
            ),
            node(
                "i-0123456789abcdef0.ap-southeast-2.compute.internal",
                NodeOutcome::Draining,
                "Underutilized",
                "",
            ),
        ];
        let tables = vec![nodes(&all, true)];
        let text = draw(
            &Outline {
                tables,
                ..Outline::default()
            },
            false,
        );
        assert!(text.lines().all(|line| line.width() <= WIDTH), "{text}");
        for words in [
            "  2b  ",
            "12xlarge spot",
            "PodDisruptionBudget observability/prometheus-operator-admission",
        ] {
            assert!(text.contains(words), "{text}");
        }
    }
}
