//! A change in cost, in words.

use davit_capacity::Usd;
use davit_deploy::plan::{CostChange, Costs, WholeNodes};

use crate::commands::plan::outline::{counted, monthly};

fn per_month(hourly: f64) -> String {
    monthly(Usd::from_dollars(hourly.abs()))
}

/// As in `+$85 a month`.
pub(in crate::commands) fn signed(costs: &Costs) -> String {
    match costs.hourly_cost_change {
        0.0 => "no change".to_owned(),
        change => {
            let (amount, is_more) = (per_month(change), change > 0.0);
            match amount.starts_with('$') {
                true => format!("{}{amount} a month", if is_more { '+' } else { '-' }),
                false => format!("{amount} a month {}", if is_more { "more" } else { "less" }),
            }
        }
    }
}

fn before_and_after(costs: &Costs) -> String {
    let [before, after] = [costs.hourly_cost_before, costs.hourly_cost_after].map(per_month);
    format!("{} ({before} → {after})", signed(costs))
}

fn nodes(nodes: &WholeNodes) -> String {
    let fit = if nodes.fits {
        ""
    } else {
        ", which do not hold every pod"
    };
    format!(
        "{} for {}{fit}",
        counted(nodes.count, "node"),
        monthly(nodes.hourly_cost)
    )
}

/// The total, each release, the whole nodes, and what the figures rest on.
pub(in crate::commands) fn lines(change: &CostChange) -> Vec<String> {
    let mut lines = vec![format!(
        "The pods' requests: {}",
        before_and_after(&change.total)
    )];
    lines.extend(
        change
            .releases
            .iter()
            .map(|(id, costs)| format!("{id}: {}", before_and_after(costs))),
    );
    lines.push(format!(
        "In whole nodes, from an empty cluster: {} → {}",
        nodes(&change.nodes_before),
        nodes(&change.nodes_after)
    ));
    lines.extend(change.default_pool.map(|pool| format!("Priced on {pool}")));
    lines.push(format!("Prices: {}", change.price_source));
    lines.extend(
        change
            .unknown
            .iter()
            .map(|gap| format!("Not counted: {gap}")),
    );
    lines
}
