//! From objects to the report. Pure.

use std::collections::BTreeMap;

use davit_capacity::{Commitment, Input, Usd};
use serde_json::Value;

use super::super::caveats::Caveats;
use super::super::decide::PlanInput;
use super::super::demand::Demand;
use super::super::kinds;
use super::super::prices::{PricedNode, Pricing};
use super::cluster::{Cluster, Machine};
use super::consolidate::{Budget, Search, consolidated};
use super::read::Reader;
use super::report::{CommitmentRow, OptionName, OptionRow, PoolRow, SavingsReport};
use super::{blockers, options};
use crate::Error;

pub(super) fn decide(inputs: &PlanInput, min_saving: f64) -> Result<SavingsReport, Error> {
    let (store, mut caveats) = (inputs.store(), Caveats::default());
    if store.live(kinds::NODE).next().is_none() {
        return Err(Error::new("the cluster has no node")
            .with_hint("`davit snapshot` writes a file with all that is needed"));
    }
    inputs.cluster.name_unread_kinds(&mut caveats);
    let pods = &inputs.cluster.pods;
    let demand = Demand::of(&store, pods, &inputs.dry_runs, false, &mut caveats)?;
    let supply = inputs.supply(&store, &mut caveats)?;
    if pods.len() == 0 {
        caveats.not_seen("The pods: none was seen, so every node counts as empty".to_owned());
    }
    if !store.has_all(kinds::POD_BUDGET) {
        caveats.note("Whether a PodDisruptionBudget keeps a node: none was seen".to_owned());
    }
    let buffers = demand.buffers.iter().map(|buffer| buffer.object.id());
    caveats.not_counted("The spare room that CapacityBuffers keep", buffers);
    let mut reader = Reader {
        store: &store,
        supply: &supply,
        storage: &demand.storage,
        caveats: &mut caveats,
        cluster: Cluster {
            input: Input {
                commitments: supply.commitments.clone(),
                daemon_sets: demand.daemon_sets.clone(),
                ..supply.input.clone()
            },
            machines: Vec::new(),
            groups: Vec::new(),
            min_saving,
            drained_at_once: BTreeMap::new(),
            reserved_cost: Usd(0),
        },
    };
    reader.add_nodes();
    let waiting = reader.add_pods(pods)?;
    reader.add_unseen_daemon_sets();
    reader.add_pool_rules(inputs.now);
    let node_groups = reader.add_node_groups()?;
    reader.free_addresses();
    reader.free_reservations();
    let today = reader.cluster;
    drop(demand);

    let (reached, is_at_the_end) = consolidated(&today);
    if !is_at_the_end {
        caveats.note("What more moves would save: the search stopped at its limit of work".into());
    }
    let options = price_options(&reached, &mut caveats);
    let (blockers, unpriced) = blockers::price(&reached);
    caveats.assume(
        "The cost of further blockers, which hold less idle room",
        unpriced,
    );
    for (workload, reason) in reached
        .machines
        .iter()
        .filter_map(|own| own.no_room.as_ref())
    {
        let what = format!("Any saving on the nodes of pods that cannot move ({reason})");
        caveats.not_counted(&what, [workload.clone()]);
    }
    if waiting > 0 {
        caveats.note(format!(
            "The nodes that waiting pods will need ({waiting} in the cluster)"
        ));
    }
    let commitments = commitment_rows(&today, &reached);
    qualify_commitments(&commitments, &mut caveats);
    let machines = today.machines.iter().chain(&reached.machines);
    let priced: Vec<_> = machines.filter_map(Machine::priced).collect();
    let mut warnings = supply.warnings;
    let price_caveat = qualify_prices(&supply.pricing, &priced, &mut warnings, &mut caveats);
    Ok(SavingsReport {
        schema_version: SavingsReport::SCHEMA_VERSION,
        hourly_cost: today.hourly_cost(),
        reachable_hourly_cost: reached.hourly_cost(),
        prepaid_hourly_cost: today.prepaid_cost(),
        disk_hourly_cost: today.prices().map(|price| price.disks).sum(),
        reachable_disk_hourly_cost: reached.prices().map(|price| price.disks).sum(),
        unpriced_nodes: today.machines.len() - today.prices().count(),
        commitments,
        complete: caveats.uncounted.is_empty(),
        price_source: today.input.catalogue.describe_prices(),
        price_caveat,
        nodes: today.machines.len(),
        reachable_nodes: reached.machines.len(),
        addresses: today.total_addresses(),
        reachable_addresses: reached.total_addresses(),
        pools: pool_rows(&today, &reached, &node_groups),
        options,
        blockers,
        node_pools: node_groups.into_values().flatten().collect(),
        assumptions: caveats.assumed.iter().map(ToString::to_string).collect(),
        uncounted: caveats.uncounted,
        warnings,
    })
}

fn qualify_commitments(commitments: &[CommitmentRow], caveats: &mut Caveats) {
    let without_fee = commitments.iter().filter(|row| row.hourly_cost.is_none());
    caveats.not_counted(
        "The price of Reserved Instances that state no hourlyPrice",
        without_fee.map(|row| format!("Commitment/{}", row.name)),
    );
    caveats.note("Traffic and persistent volumes".to_owned());
    if commitments.is_empty() {
        caveats.note("Savings Plans and Reserved Instances: no Commitment declares any".to_owned());
    }
}

fn qualify_prices(
    pricing: &Pricing,
    nodes: &[PricedNode<'_>],
    warnings: &mut Vec<String>,
    caveats: &mut Caveats,
) -> Option<String> {
    warnings.extend(pricing.warnings(nodes));
    caveats.not_counted(
        "The discount on spot nodes, which count at the on-demand price without --prices for",
        pricing.without_spot_price(nodes),
    );
    pricing.region_caveat(nodes)
}

fn price_options(reached: &Cluster, caveats: &mut Caveats) -> Vec<OptionRow> {
    let mut names = vec![
        OptionName::Arm,
        OptionName::NewerFamilies,
        OptionName::MostAllocated,
    ];
    let mut types = reached.input.catalogue.types().iter();
    if types.any(|instance| !instance.spot.is_empty()) {
        names.insert(0, OptionName::Spot);
    } else {
        caveats.note("What spot would save: `davit-controller --print-prices` writes its prices for --prices".to_owned());
    }
    let as_it_is = tightest_packing(&mut reached.clone());
    let price = |name| {
        let hourly_cost = options::with(name, reached).map_or(reached.hourly_cost(), |changed| {
            cost_with_option(
                changed,
                as_it_is.filter(|_| name != OptionName::MostAllocated),
            )
        });
        OptionRow {
            name,
            hourly_cost,
            hourly_saving: reached.hourly_cost().less(hourly_cost),
        }
    };
    let mut rows: Vec<_> = names.into_iter().map(price).collect();
    rows.sort_by_key(|row| row.hourly_cost);
    rows
}

fn tightest_packing(cluster: &mut Cluster) -> Option<(Usd, Usd)> {
    Search::new(cluster, &mut Budget::for_option()).tightest_packing()
}

/// Cheaper types replace nodes one by one, which takes no new allowance. So the nodes' cost falls by
/// as much as that of the tightest packing does, which was `before`. Without that figure, this
/// makes one move.
fn cost_with_option(mut cluster: Cluster, before: Option<(Usd, Usd)>) -> Usd {
    let share = |(today, packed): (Usd, Usd)| packed.dollars() / today.dollars();
    let Some((before, after)) = before.and_then(|own| Some((own, tightest_packing(&mut cluster)?)))
    else {
        Search::new(&mut cluster, &mut Budget::for_option()).run_once(|_| true);
        return cluster.hourly_cost();
    };
    let fall = 1.0 - share(after) / share(before);
    // This is also false if the pods fit on nodes that stay, and there is nothing to divide by.
    if fall >= cluster.min_saving {
        Usd::from_dollars(cluster.hourly_cost().dollars() - fall * after.0.dollars())
    } else {
        cluster.hourly_cost()
    }
}

fn commitment_rows(today: &Cluster, reached: &Cluster) -> Vec<CommitmentRow> {
    let [today, reached] = [today, reached].map(|cluster| cluster.unused_commitments(&[]));
    let both = today.utilization().zip(reached.utilization());
    let row = |((own, utilization), (_, reachable_utilization)): ((&Commitment, _), (_, _))| {
        CommitmentRow {
            name: own.name.clone(),
            hourly_cost: own.fee,
            utilization,
            reachable_utilization,
        }
    };
    both.map(row).collect()
}

fn pool_rows(
    today: &Cluster,
    reached: &Cluster,
    node_groups: &BTreeMap<String, [Value; 2]>,
) -> Vec<PoolRow> {
    let mut rows = BTreeMap::<_, PoolRow>::new();
    let mut unused = today.input.commitments.clone();
    for machine in &today.machines {
        let row = rows.entry(&machine.pool).or_default();
        row.nodes += 1;
        row.hourly_cost = row.hourly_cost + unused.charge(machine.price.as_deref());
    }
    let mut unused = reached.input.commitments.clone();
    for machine in &reached.machines {
        let row = rows.entry(&machine.pool).or_default();
        row.reachable_nodes += 1;
        row.reachable_hourly_cost =
            row.reachable_hourly_cost + unused.charge(machine.price.as_deref());
    }
    let named = rows.into_iter().map(|(name, row)| PoolRow {
        name: name.clone(),
        node_group: node_groups.contains_key(name),
        ..row
    });
    let mut rows: Vec<_> = named.collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.hourly_cost));
    rows
}
