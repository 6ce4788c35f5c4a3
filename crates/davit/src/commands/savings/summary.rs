//! What the report says, in the order that a reader needs it: the money, the caveats, what to change.

use davit_capacity::Usd;
use davit_deploy::plan::savings::{BlockerCause, OptionName, SavingsReport};

use crate::commands::plan::outline::{Cell, Outline, Row, Status, Table, counted, monthly, share};

fn saving(report: &SavingsReport) -> Usd {
    report.hourly_cost.less(report.reachable_hourly_cost)
}

fn has_prices(report: &SavingsReport) -> bool {
    report.unpriced_nodes < report.nodes
}

fn percent(part: Usd, whole: Usd) -> String {
    format!("{:.0}%", 100.0 * share(part.dollars(), whole.dollars()))
}

pub(super) fn outline(report: &SavingsReport) -> Outline {
    let lists = [
        ("Warnings", report.warnings.clone()),
        ("Not known", report.assumptions.clone()),
    ];
    let tables = [
        pools(report),
        commitments(report),
        options(report),
        blockers(report),
    ];
    let is_shown = |table: &Table| !table.rows.is_empty() && has_prices(report);
    Outline {
        status: match report.complete && report.price_caveat.is_none() {
            true => Status::Yes,
            false => Status::Incomplete,
        },
        verdict: verdict(report),
        gaps: report.uncounted.iter().map(ToString::to_string).collect(),
        remarks: remarks(report),
        lists: (lists.into_iter().filter(|(_, points)| !points.is_empty())).collect(),
        tables: (tables.into_iter().filter(is_shown)).collect(),
        details: Vec::new(),
    }
}

fn verdict(report: &SavingsReport) -> String {
    if !has_prices(report) {
        return "The cost is not known, since no node has a known price.".to_owned();
    }
    let which = match report.unpriced_nodes {
        0 => "The nodes",
        _ => "The nodes with a known price",
    };
    let today = format!("{which} cost {} a month.", monthly(report.hourly_cost));
    let after = match saving(report) {
        Usd(0) => "Consolidation would save nothing.".to_owned(),
        saved => format!(
            "Under davit they would cost {}, which is {} ({}) less.",
            monthly(report.reachable_hourly_cost),
            monthly(saved),
            percent(saved, report.hourly_cost)
        ),
    };
    let incomplete = (!report.complete).then(|| "Not everything could be counted.".to_owned());
    let sentences = [today, after]
        .into_iter()
        .chain(report.price_caveat.clone());
    sentences.chain(incomplete).collect::<Vec<_>>().join(" ")
}

fn remarks(report: &SavingsReport) -> Vec<String> {
    let mut remarks = Vec::new();
    if saving(report) > Usd(0) {
        remarks.push(format!(
            "{} would become {}, with the same capacity types, architectures and constraints, and room for kube-scheduler.",
            counted(report.nodes, "node"),
            report.reachable_nodes
        ));
        remarks.push(format!(
            "They would take {} of the subnets' addresses, where they take {} today.",
            report.reachable_addresses, report.addresses
        ));
    }
    if has_prices(report) {
        remarks.push(format!(
            "The cost includes {} a month for the nodes' disks.",
            monthly(report.disk_hourly_cost)
        ));
    }
    if report.prepaid_hourly_cost > Usd(0) {
        remarks.push(format!(
            "Commitments and capacity reservations cost {} a month either way. The pools' costs are what those do not cover.",
            monthly(report.prepaid_hourly_cost)
        ));
    }
    if !report.node_pools.is_empty() {
        remarks.push(
            "--output node-pools writes the NodePools that replace the node groups.".to_owned(),
        );
    }
    remarks.push(format!("Prices: {}.", report.price_source));
    remarks
}

/// The few numbers that a page shows first, each with its meaning.
pub(super) fn figures(report: &SavingsReport) -> Vec<(String, &'static str)> {
    if !has_prices(report) {
        return Vec::new();
    }
    let freed = report.addresses.saturating_sub(report.reachable_addresses);
    vec![
        (monthly(report.hourly_cost), "a month today"),
        (monthly(report.reachable_hourly_cost), "a month under davit"),
        (percent(saving(report), report.hourly_cost), "saved"),
        (freed.to_string(), "addresses freed"),
    ]
}

fn row(cells: Vec<Cell>) -> Row {
    Row {
        cells,
        detail: Vec::new(),
    }
}

/// A cost as a bar against the cluster's cost today.
fn bar(report: &SavingsReport, cost: Usd) -> Cell {
    let used = share(cost.dollars(), report.hourly_cost.dollars());
    Cell::Bar {
        used,
        possible: used,
        label: monthly(cost),
    }
}

fn pools(report: &SavingsReport) -> Table {
    let rows = report.pools.iter().map(|pool| {
        let kind = if pool.node_group { " (node group)" } else { "" };
        row(vec![
            Cell::text(format!("{}{kind}", pool.name)),
            Cell::text(format!("{} → {}", pool.nodes, pool.reachable_nodes)),
            bar(report, pool.hourly_cost),
            bar(report, pool.reachable_hourly_cost),
        ])
    });
    let columns = &["Pool", "Nodes", "A month today", "Under davit"];
    Table::capped("Cost by pool", columns, rows)
}

fn commitments(report: &SavingsReport) -> Table {
    let used = |share: f64| Cell::Bar {
        used: share,
        possible: share,
        label: format!("{:.0}%", 100.0 * share),
    };
    let rows = report.commitments.iter().map(|own| {
        row(vec![
            Cell::text(&own.name),
            Cell::text(
                own.hourly_cost
                    .map_or_else(|| "unknown".to_owned(), monthly),
            ),
            used(own.utilization),
            used(own.reachable_utilization),
        ])
    });
    let columns = &["Commitment", "A month", "Used today", "Under davit"];
    Table::capped("Commitments", columns, rows)
}

fn options(report: &SavingsReport) -> Table {
    let rows = report.options.iter().map(|option| {
        let (name, condition) = match option.name {
            OptionName::Spot => ("Spot", "pods without volumes bear interruptions"),
            OptionName::Arm => ("Arm", "every image is built for arm64"),
            OptionName::NewerFamilies => ("Newer families", "pools allow later generations"),
            OptionName::MostAllocated => ("MostAllocated", "kube-scheduler fills nodes in turn"),
        };
        row(vec![
            Cell::text(name),
            Cell::text(condition),
            Cell::text(monthly(option.hourly_saving)),
            bar(report, option.hourly_cost),
        ])
    });
    let columns = &["Option", "If", "Saves a further", "A month then"];
    Table::capped("Further options, each alone", columns, rows)
}

fn blockers(report: &SavingsReport) -> Table {
    let rows = report.blockers.iter().map(|blocker| {
        let cause = match blocker.cause {
            BlockerCause::PodDisruptionBudget => "allows no eviction",
            BlockerCause::DoNotDisrupt => "is annotated not to be disrupted",
            BlockerCause::BarePod => "has no controller",
            BlockerCause::Budget => "has a budget of no nodes",
            BlockerCause::Policy => "does not allow consolidation",
            BlockerCause::FixedPool => "keeps a fixed number of nodes",
            BlockerCause::Spread => "keeps its pods apart",
        };
        row(vec![
            Cell::text(&blocker.object),
            Cell::text(cause),
            Cell::text(blocker.nodes),
            Cell::text(monthly(blocker.hourly_cost)),
        ])
    });
    let columns = &["Object", "Why", "Nodes", "Costs a month"];
    Table::capped("What stands in the way", columns, rows)
}
