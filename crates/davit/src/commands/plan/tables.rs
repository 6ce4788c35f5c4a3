//! The tables of a plan.

use std::collections::BTreeMap;

use davit_capacity::{CPU, MEMORY, NewNode, PODS, SubnetUse, Usd};
use davit_deploy::plan::{ACCELERATORS, PlannedChange, Report};

use super::outline::{Cell, Row, Table, is_notable, monthly, share};

const MAX_WORKLOADS_IN_A_ROW: usize = 8;
const ALLOWANCE: &str = "allowance for kube-scheduler";

/// What a part of the new nodes costs a month, and its share of them all.
fn cost_cells(report: &Report, cost: Usd) -> [Cell; 2] {
    let used = share(cost.dollars(), report.plan.hourly_cost.dollars());
    if cost == Usd(0) {
        return [Cell::text("-"), Cell::text("")];
    }
    [
        Cell::text(monthly(cost)),
        Cell::Bar {
            used,
            possible: used,
            label: format!("{:.0}%", used * 100.0),
        },
    ]
}

fn cost_row(report: &Report, first: Vec<Cell>, cost: Usd) -> Row {
    Row {
        cells: first.into_iter().chain(cost_cells(report, cost)).collect(),
        detail: Vec::new(),
    }
}

/// One row for each value of `key` among the new nodes, the most expensive first.
fn cost_rows<'a>(
    report: &'a Report,
    key: impl Fn(&'a NewNode) -> &'a str,
) -> impl Iterator<Item = Row> {
    let mut parts = BTreeMap::<&str, (usize, Usd)>::new();
    for node in &report.plan.new_nodes {
        let (nodes, cost) = parts.entry(key(node)).or_default();
        (*nodes, *cost) = (*nodes + 1, *cost + node.hourly_cost.unwrap_or_default());
    }
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|(_, (_, cost))| std::cmp::Reverse(*cost));
    parts.into_iter().map(|(name, (nodes, cost))| {
        cost_row(report, vec![Cell::text(name), Cell::text(nodes)], cost)
    })
}

pub(super) fn cost_by_pool(report: &Report) -> Table {
    Table::capped(
        "Cost by pool",
        &["Pool", "New nodes", "A month", "Share"],
        cost_rows(report, |node| &node.pool),
    )
}

pub(super) fn cost_by_capacity_type(report: &Report) -> Table {
    let rows = cost_rows(report, |node| node.capacity_type.as_str());
    Table::capped(
        "Cost by capacity type",
        &["Capacity type", "New nodes", "A month", "Share"],
        rows,
    )
}

/// The row that makes a split by release or workload add up. `blanks` cells follow its name.
fn allowance_row(report: &Report, blanks: usize) -> Option<Row> {
    let cost = report.plan.allowance_hourly_cost;
    let first = [Cell::text(ALLOWANCE)]
        .into_iter()
        .chain((0..blanks).map(|_| Cell::text("")));
    is_notable(cost, report.plan.hourly_cost).then(|| cost_row(report, first.collect(), cost))
}

/// For plain manifests, which have no releases to split the cost by.
pub(super) fn cost_by_workload(report: &Report) -> Table {
    let mut workloads: Vec<_> = report
        .workloads
        .iter()
        .filter(|row| report.releases.is_empty() && row.hourly_cost > Usd(0))
        .collect();
    workloads.sort_by_key(|row| std::cmp::Reverse(row.hourly_cost));
    let allowance = allowance_row(report, 1).filter(|_| !workloads.is_empty());
    let rows = workloads.into_iter().map(|row| {
        let pods = pod_count(row.pods.unwrap_or(0), row.transient, row.pods.is_none());
        cost_row(
            report,
            vec![Cell::text(&row.workload), Cell::text(pods)],
            row.hourly_cost,
        )
    });
    Table::capped(
        "Cost by workload",
        &["Workload", "Pods", "A month", "Share"],
        rows.chain(allowance),
    )
}

fn pod_count(steady: u32, transient: u32, has_daemon_set: bool) -> String {
    let parts = [
        (steady > 0 || (transient == 0 && !has_daemon_set)).then(|| steady.to_string()),
        (transient > 0).then(|| format!("{transient} for a while")),
        has_daemon_set.then(|| "one on every node".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" + ")
}

pub(super) fn releases(report: &Report) -> Table {
    let mut pods: BTreeMap<Option<&str>, (u32, u32, bool)> = BTreeMap::new();
    for row in &report.workloads {
        let (steady, transient, daemon) = pods.entry(row.release.as_deref()).or_default();
        *steady = steady.saturating_add(row.pods.unwrap_or(0));
        *transient = transient.saturating_add(row.transient);
        *daemon |= row.pods.is_none();
    }
    let mut releases: Vec<_> = report.releases.iter().collect();
    releases.sort_by_key(|release| {
        (
            std::cmp::Reverse(release.hourly_cost),
            release.change == PlannedChange::Unchanged,
        )
    });
    let allowance = allowance_row(report, 2).filter(|_| !releases.is_empty());
    let rows = releases.into_iter().map(|release| {
        let (steady, transient, daemon) = pods
            .get(&Some(release.id.as_str()))
            .copied()
            .unwrap_or_default();
        let first = vec![
            Cell::text(&release.id),
            Cell::text(change_name(release.change)),
            Cell::text(pod_count(steady, transient, daemon)),
        ];
        cost_row(report, first, release.hourly_cost)
    });
    Table::capped(
        "Cost by release",
        &["Release", "Change", "Pods", "A month", "Share"],
        rows.chain(allowance),
    )
}

/// The kind of GPU or other accelerator that a node has. Of two, it is the one that its pods ask for.
pub(super) fn accelerator(node: &NewNode) -> Option<&'static str> {
    let present = ACCELERATORS
        .into_iter()
        .filter(|name| node.allocatable.get(name) > 0);
    present.max_by_key(|name| node.requested.get(name))
}

pub(super) fn replaced_nodes(report: &Report) -> Table {
    let rows = report.replaced_nodes.iter().map(|node| Row {
        cells: vec![
            Cell::text(&node.node),
            Cell::text(&node.pool),
            Cell::text(node.instance_type.as_deref().unwrap_or("-")),
            Cell::text(&node.reason),
        ],
        detail: Vec::new(),
    });
    Table::capped(
        "Nodes that will be replaced",
        &["Node", "Pool", "Type", "Why"],
        rows,
    )
}

pub(super) fn change_name(change: PlannedChange) -> &'static str {
    match change {
        PlannedChange::Install => "install",
        PlannedChange::Upgrade => "upgrade",
        PlannedChange::Uninstall => "uninstall",
        PlannedChange::Unchanged => "unchanged",
        PlannedChange::Unknown => "not compared",
    }
}

/// Equal nodes once, with their number, in the plan's order.
pub(super) fn distinct(nodes: &[NewNode]) -> Vec<(&NewNode, usize)> {
    let mut groups: Vec<(&NewNode, usize)> = Vec::new();
    let mut places = BTreeMap::new();
    for node in nodes {
        let machine = (
            &node.pool,
            &node.instance_type,
            &node.zone,
            &node.subnet,
            node.capacity_type,
            (&node.capacity_reservation, node.covered_hourly_cost),
        );
        let key = (machine, node.max_pods, node.allowance, &node.pods);
        let place = *places.entry(key).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, count)) => *count += 1,
            None => groups.push((node, 1)),
        }
    }
    groups
}

fn workload_list(pods: &BTreeMap<String, u32>) -> String {
    let shown = pods.iter().take(MAX_WORKLOADS_IN_A_ROW);
    let mut names: Vec<_> = shown
        .map(|(workload, count)| format!("{count} {workload}"))
        .collect();
    if pods.len() > names.len() {
        names.push(format!("and {} more", pods.len() - names.len()));
    }
    names.join(", ")
}

pub(super) fn new_nodes(report: &Report) -> Table {
    let has_gpus = report
        .plan
        .new_nodes
        .iter()
        .any(|node| accelerator(node).is_some());
    let rows = distinct(&report.plan.new_nodes)
        .into_iter()
        .map(|(node, count)| {
            let mut detail = Vec::new();
            if node.allowance {
                detail.push(ALLOWANCE.to_owned());
            } else if !node.pods.is_empty() {
                detail.push(workload_list(&node.pods));
            }
            if !node.allowance
                && is_notable(
                    node.allowance_hourly_cost,
                    node.hourly_cost.unwrap_or_default(),
                )
            {
                detail.push(format!(
                    "{} a month of its price is {ALLOWANCE}",
                    monthly(node.allowance_hourly_cost)
                ));
            }
            if node.covered_hourly_cost > Usd(0) {
                let payer = node
                    .capacity_reservation
                    .as_deref()
                    .unwrap_or("a commitment");
                detail.push(format!(
                    "{payer} pays {} a month of its price",
                    monthly(node.covered_hourly_cost)
                ));
            }
            if node.capped {
                detail.push(format!(
                    "maxPods is lowered to {}: the subnet cannot spare a full node",
                    node.max_pods
                ));
            }
            let price = node
                .hourly_cost
                .map_or_else(|| "unknown".to_owned(), monthly);
            let used = |name| {
                format!(
                    "{}/{}",
                    node.requested.get(name),
                    node.allocatable.get(name)
                )
            };
            let cells = [
                Cell::text(format!("{count} × {}", node.instance_type)),
                Cell::text(format!("{}, {}", node.pool, node.capacity_type)),
                Cell::text(&node.zone),
                Cell::text(price),
                Cell::usage(CPU, &node.requested, &node.allocatable),
                Cell::usage(MEMORY, &node.requested, &node.allocatable),
                Cell::text(accelerator(node).map_or_else(|| "-".to_owned(), used)),
                Cell::text(format!("{}/{}", node.requested.get(PODS), node.max_pods)),
                Cell::text(format!("{}/{}", node.addresses, node.reserved)),
            ];
            Row {
                cells: cells.into(),
                detail,
            }
        });
    let columns = &[
        "Nodes",
        "Pool",
        "Zone",
        "Each a month",
        "CPU",
        "Memory",
        "GPUs",
        "Pods",
        "Addresses",
    ];
    let table = Table::capped("New nodes", columns, rows);
    if has_gpus {
        table
    } else {
        table.without("GPUs")
    }
}

pub(super) fn existing_nodes(report: &Report) -> Table {
    let rows = report.plan.existing_nodes.iter().map(|node| Row {
        cells: vec![
            Cell::text(&node.node),
            Cell::usage(CPU, &node.requested, &node.allocatable),
            Cell::usage(MEMORY, &node.requested, &node.allocatable),
            Cell::text(format!(
                "{}/{}",
                node.requested.get(PODS),
                node.allocatable.get(PODS)
            )),
        ],
        detail: vec![workload_list(&node.pods)],
    });
    Table::capped(
        "Existing nodes that get pods",
        &["Node", "CPU", "Memory", "Pods"],
        rows,
    )
}

pub(super) fn subnets(report: &Report) -> Table {
    let row = |subnet: &SubnetUse| {
        let of_free = |count: u32| share(count.into(), subnet.free.into());
        let prefixes = subnet
            .free_prefixes
            .filter(|_| subnet.reserved_prefixes > 0);
        let prefixes = prefixes
            .map(|free| format!("{} of {free} free /28 prefixes", subnet.reserved_prefixes));
        Row {
            cells: vec![
                Cell::text(&subnet.id),
                Cell::text(&subnet.zone),
                Cell::text(subnet.free),
                Cell::Bar {
                    used: of_free(subnet.needed),
                    possible: of_free(subnet.reserved),
                    label: format!("{}/{}", subnet.needed, subnet.reserved),
                },
                Cell::text(subnet.free.saturating_sub(subnet.reserved)),
            ],
            detail: prefixes.into_iter().collect(),
        }
    };
    let columns = &["Subnet", "Zone", "Free", "Planned/reserved", "Left"];
    Table::capped("Subnets", columns, report.plan.subnets.iter().map(row))
}

/// The pods that have no node, with the reasons.
pub(super) fn unplaced(report: &Report) -> Table {
    let rows = report.plan.unplaced.iter().map(|group| Row {
        cells: vec![Cell::text(&group.workload), Cell::text(group.count)],
        detail: vec![group.reason.clone(), format!("fix: {}", group.fix)],
    });
    Table::capped("No place", &["Workload", "Pods"], rows)
}
