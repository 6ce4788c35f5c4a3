//! What a plan says, in the order that a reader needs it: the verdict, the caveats, the money.

use davit_capacity::Usd;
use davit_deploy::plan::Report;

use super::outline::{Outline, Status, Table, counted, is_notable, monthly};
use super::tables;

pub(super) fn outline(report: &Report) -> Outline {
    let (gaps, assumptions) = report.gaps_and_assumptions();
    let lists = [
        ("Warnings", report.plan.warnings.clone()),
        ("Not known", assumptions.to_vec()),
    ];
    let filled = |tables: Vec<Table>| {
        tables
            .into_iter()
            .filter(|table| !table.rows.is_empty())
            .collect()
    };
    Outline {
        status: match (report.plan.fits, report.complete) {
            (false, _) => Status::No,
            (true, false) => Status::Incomplete,
            (true, true) => Status::Yes,
        },
        verdict: match &report.price_caveat {
            Some(caveat) => format!("{} {caveat}", verdict(report)),
            None => verdict(report),
        },
        gaps: gaps.to_vec(),
        remarks: remarks(report),
        lists: lists
            .into_iter()
            .filter(|(_, points)| !points.is_empty())
            .collect(),
        tables: filled(vec![
            tables::unplaced(report),
            tables::cost_by_pool(report),
            tables::cost_by_capacity_type(report),
            tables::releases(report),
            tables::cost_by_workload(report),
        ]),
        details: filled(vec![
            tables::new_nodes(report),
            tables::replaced_nodes(report),
            tables::existing_nodes(report),
            tables::subnets(report),
        ]),
    }
}

fn verdict(report: &Report) -> String {
    let plan = &report.plan;
    let nodes = counted(plan.new_nodes.len(), "new node");
    let price = format!(
        "at {} a month ({} an hour)",
        monthly(plan.hourly_cost),
        plan.hourly_cost
    );
    let cost = match plan.unpriced_nodes as usize {
        unpriced if unpriced == plan.new_nodes.len() => "at an unknown price".to_owned(),
        0 => price,
        unpriced => format!(
            "{price} and the unknown price of {}",
            counted(unpriced, "node")
        ),
    };
    let unplaced = counted(
        plan.unplaced.iter().map(|group| group.count as usize).sum(),
        "pod",
    );
    let subject = if report.complete {
        "It"
    } else {
        "The plan is incomplete. What could be counted"
    };
    let incomplete = if report.complete {
        ""
    } else {
        " The plan is also incomplete."
    };
    let risk = if plan.highest_hourly_cost > plan.hourly_cost {
        format!(
            " If kube-scheduler leaves a pod without room, further nodes make that up to {} a month.",
            monthly(plan.highest_hourly_cost)
        )
    } else {
        String::new()
    };
    match (plan.fits, plan.new_nodes.is_empty()) {
        (true, true) => format!("{subject} fits, with no new node.{risk}"),
        (true, false) => format!("{subject} fits on {nodes}, {cost}.{risk}"),
        (false, true) => format!("It does not fit: no place for {unplaced}.{incomplete}"),
        (false, false) => format!(
            "It does not fit: no place for {unplaced}. The rest takes {nodes}, {cost}.{incomplete}"
        ),
    }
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
                "needs {} at {} a month",
                counted(nodes, "new node"),
                monthly(steady.hourly_cost)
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
    if is_notable(plan.allowance_hourly_cost, plan.hourly_cost) {
        remarks.push(format!(
            "{} a month is allowance for kube-scheduler, which packs less tightly.",
            monthly(plan.allowance_hourly_cost)
        ));
    }
    if is_notable(plan.disk_hourly_cost, plan.hourly_cost) {
        remarks.push(format!(
            "{} a month is for the nodes' disks.",
            monthly(plan.disk_hourly_cost)
        ));
    }
    if plan.covered_hourly_cost > Usd(0) {
        remarks.push(format!(
            "Commitments and capacity reservations pay for a further {} a month.",
            monthly(plan.covered_hourly_cost)
        ));
    }
    if plan.lower_bound_hourly_cost > Usd(0) {
        remarks.push(format!(
            "No packing costs less than {} a month.",
            monthly(plan.lower_bound_hourly_cost)
        ));
    }
    remarks.push(format!("Prices: {}.", plan.price_source));
    remarks
}
