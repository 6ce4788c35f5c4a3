//! A plan as sentences and tables, which each format then draws in its own way.

use std::collections::BTreeMap;

use davit_capacity::{CPU, MEMORY, NewNode, PODS, Resources, SubnetUse, Usd};
use davit_deploy::plan::{PlannedChange, Report};

/// Rows past this are left to the JSON.
pub(super) const MAX_ROWS: usize = 60;
const MAX_WORKLOADS_IN_A_ROW: usize = 8;
const HOURS_A_MONTH: f64 = 730.0;

pub(crate) struct Outline {
    pub(crate) fits: bool,
    /// The answer, in one sentence.
    pub(crate) verdict: String,
    /// What qualifies the answer.
    pub(crate) remarks: Vec<String>,
    pub(crate) tables: Vec<Table>,
    /// Headings, each with its points.
    pub(crate) lists: Vec<(&'static str, Vec<String>)>,
}

pub(crate) struct Table {
    pub(crate) title: &'static str,
    pub(crate) columns: &'static [&'static str],
    pub(crate) rows: Vec<Row>,
    /// How many rows were left out.
    pub(crate) more: usize,
}

pub(crate) struct Row {
    pub(crate) cells: Vec<Cell>,
    /// What stands under the row.
    pub(crate) detail: Vec<String>,
}

pub(crate) enum Cell {
    Text(String),
    /// A gauge. `used` is what is planned and `possible` what is reserved, both from 0 to 1.
    Bar {
        used: f64,
        possible: f64,
        label: String,
    },
}

impl Cell {
    pub(crate) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(crate) fn usage(resource: &str, requested: &Resources, allocatable: &Resources) -> Self {
        let used = share(
            requested.get(resource) as f64,
            allocatable.get(resource) as f64,
        );
        let label = format!("{:.0}%", used * 100.0);
        Self::Bar {
            used,
            possible: used,
            label,
        }
    }
}

pub(super) fn share(part: f64, whole: f64) -> f64 {
    if part <= 0.0 {
        0.0
    } else {
        (part / whole).min(1.0)
    }
}

/// A bar of `width` characters. Anything above nothing shows.
pub(super) fn bar(used: f64, possible: f64, width: usize) -> String {
    let cells =
        |share: f64| ((share * width as f64).round() as usize).max(usize::from(share > 0.0));
    let (used, possible) = (cells(used), cells(possible.max(used)));
    [
        "█".repeat(used),
        "▒".repeat(possible - used),
        "░".repeat(width - possible),
    ]
    .concat()
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Outline {
    pub(super) fn of(report: &Report) -> Self {
        let tables = placement(report).into_iter().chain([unplaced(report)]);
        let lists = [
            ("Not counted", &report.unknown),
            ("Warnings", &report.plan.warnings),
        ];
        let lists = lists.into_iter().filter(|(_, points)| !points.is_empty());
        Self {
            fits: report.plan.fits,
            verdict: verdict(report),
            remarks: remarks(report),
            tables: tables.filter(|table| !table.rows.is_empty()).collect(),
            lists: lists
                .map(|(title, points)| (title, points.clone()))
                .collect(),
        }
    }
}

/// The tables that say where the pods go.
pub(super) fn placement(report: &Report) -> [Table; 4] {
    [
        releases(report),
        new_nodes(report),
        existing_nodes(report),
        subnets(report),
    ]
}

fn verdict(report: &Report) -> String {
    let plan = &report.plan;
    let nodes = counted(plan.new_nodes.len(), "new node");
    let cost = match plan.unpriced_nodes as usize {
        unpriced if unpriced == plan.new_nodes.len() => "at an unknown price".to_owned(),
        0 => format!("at {}", per_hour_and_month(plan.hourly_cost)),
        unpriced => format!(
            "at {} and the unknown price of {}",
            per_hour_and_month(plan.hourly_cost),
            counted(unpriced, "node")
        ),
    };
    let unplaced = plan.unplaced.iter().map(|group| group.count as usize).sum();
    match (plan.fits, plan.new_nodes.is_empty()) {
        (true, true) => "It fits, with no new node.".to_owned(),
        (true, false) => format!("It fits on {nodes}, {cost}."),
        (false, true) => format!(
            "It does not fit: no place for {}.",
            counted(unplaced, "pod")
        ),
        (false, false) => format!(
            "It does not fit: no place for {}. The rest takes {nodes}, {cost}.",
            counted(unplaced, "pod")
        ),
    }
}

pub(crate) fn per_hour_and_month(hourly: Usd) -> String {
    format!(
        "{hourly} an hour (${:.0} a month)",
        hourly.dollars() * HOURS_A_MONTH
    )
}

fn remarks(report: &Report) -> Vec<String> {
    let (plan, steady) = (&report.plan, report.steady);
    let mut remarks = Vec::new();
    let transient: usize = report
        .workloads
        .iter()
        .map(|row| row.transient as usize)
        .sum();
    if transient > 0 {
        let after = match (steady.fits, steady.new_nodes) {
            (false, _) => "does not fit either".to_owned(),
            (true, 0) => "needs no new node".to_owned(),
            (true, nodes) => format!(
                "needs {} at {} an hour",
                counted(nodes, "new node"),
                steady.hourly_cost
            ),
        };
        let pods = counted(transient, "pod");
        remarks.push(format!(
            "That is the peak, with {pods} of surges, hooks and jobs. The steady state {after}."
        ));
    }
    if plan.new_nodes.is_empty() {
        return remarks;
    }
    if plan.allowance_hourly_cost > Usd(0) {
        remarks.push(format!(
            "{} of it is allowance for kube-scheduler, which packs less tightly.",
            plan.allowance_hourly_cost
        ));
    }
    if plan.lower_bound_hourly_cost > Usd(0) {
        remarks.push(format!(
            "No packing costs less than {}.",
            plan.lower_bound_hourly_cost
        ));
    }
    remarks.push(format!("Prices: {}.", plan.price_source));
    remarks
}

fn table(
    title: &'static str,
    columns: &'static [&'static str],
    mut rows: impl Iterator<Item = Row>,
) -> Table {
    Table {
        title,
        columns,
        rows: rows.by_ref().take(MAX_ROWS).collect(),
        more: rows.count(),
    }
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

fn releases(report: &Report) -> Table {
    let mut pods: BTreeMap<Option<&str>, (u32, u32, bool)> = BTreeMap::new();
    for row in &report.workloads {
        let (steady, transient, daemon) = pods.entry(row.release.as_deref()).or_default();
        *steady += row.pods.unwrap_or(0);
        *transient += row.transient;
        *daemon |= row.pods.is_none();
    }
    let mut releases: Vec<_> = report.releases.iter().collect();
    releases.sort_by_key(|release| release.change == PlannedChange::Unchanged);
    let rows = releases.into_iter().map(|release| {
        let (steady, transient, daemon) = pods
            .get(&Some(release.id.as_str()))
            .copied()
            .unwrap_or_default();
        let parts = [
            (steady > 0 || (transient == 0 && !daemon)).then(|| steady.to_string()),
            (transient > 0).then(|| format!("{transient} for a while")),
            daemon.then(|| "on every node".to_owned()),
        ];
        let cost = Some(release.hourly_cost).filter(|cost| *cost > Usd(0));
        Row {
            cells: vec![
                Cell::text(&release.id),
                Cell::text(change_name(release.change)),
                Cell::text(parts.into_iter().flatten().collect::<Vec<_>>().join(" + ")),
                Cell::text(cost.map_or_else(|| "-".to_owned(), |cost| cost.to_string())),
            ],
            detail: Vec::new(),
        }
    });
    table(
        "Releases",
        &["Release", "Change", "Pods", "New cost/h"],
        rows,
    )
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

fn new_nodes(report: &Report) -> Table {
    let rows = distinct(&report.plan.new_nodes)
        .into_iter()
        .map(|(node, count)| {
            let mut detail = Vec::new();
            if node.allowance {
                detail.push("allowance for kube-scheduler".to_owned());
            } else if !node.pods.is_empty() {
                detail.push(workload_list(&node.pods));
            }
            if !node.allowance && node.allowance_hourly_cost > Usd(0) {
                detail.push(format!(
                    "{} of its price is allowance for kube-scheduler",
                    node.allowance_hourly_cost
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
                .map_or_else(|| "unknown".to_owned(), |cost| cost.to_string());
            let cells = vec![
                Cell::text(format!("{count} × {}", node.instance_type)),
                Cell::text(format!("{}, {}", node.pool, node.capacity_type)),
                Cell::text(&node.zone),
                Cell::text(price),
                Cell::usage(CPU, &node.requested, &node.allocatable),
                Cell::usage(MEMORY, &node.requested, &node.allocatable),
                Cell::text(format!("{}/{}", node.requested.get(PODS), node.max_pods)),
                Cell::text(format!("{}/{}", node.addresses, node.reserved)),
            ];
            Row { cells, detail }
        });
    let columns = &[
        "Nodes",
        "Pool",
        "Zone",
        "Each/h",
        "CPU",
        "Memory",
        "Pods",
        "Addresses",
    ];
    table("New nodes", columns, rows)
}

fn existing_nodes(report: &Report) -> Table {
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
    table(
        "Existing nodes that get pods",
        &["Node", "CPU", "Memory", "Pods"],
        rows,
    )
}

fn subnets(report: &Report) -> Table {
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
    table("Subnets", columns, report.plan.subnets.iter().map(row))
}

/// The pods that have no node, with the reasons.
pub(super) fn unplaced(report: &Report) -> Table {
    let rows = report.plan.unplaced.iter().map(|group| Row {
        cells: vec![Cell::text(&group.workload), Cell::text(group.count)],
        detail: vec![group.reason.clone(), format!("fix: {}", group.fix)],
    });
    table("No place", &["Workload", "Pods"], rows)
}
