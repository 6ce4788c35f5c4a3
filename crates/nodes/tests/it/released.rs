//! Dashboards and alerts that were written against a release keep working.

use std::collections::BTreeSet;

use davit_capacity::CapacityType;
use davit_cloud::sim::Mishap;
use serde_json::json;

use crate::pools::fixture::{ROOMY, standalone};
use crate::world::disruption::{instance_id, pool_with, spot_warning};
use crate::world::{Workload, World, with};

const RELEASED: &str = include_str!("../../../../testdata/released/metrics.txt");

/// The labels whose values are davit's own words, which a query may spell out.
const ENUMERATED: [&str; 6] = [
    "decision",
    "error",
    "message_type",
    "reason",
    "resource_type",
    "state",
];

/// Each metric's name, alone and with each of its labels.
fn series(page: &str) -> impl Iterator<Item = String> {
    let samples = page.lines().filter(|line| !line.starts_with('#'));
    samples.flat_map(|line| {
        let (sample, _value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = sample.split_once('{').unwrap_or((sample, ""));
        let pairs = labels.trim_end_matches('}').split(',');
        let labelled = pairs.filter_map(move |pair| {
            let (label, _) = pair.split_once('=')?;
            let kept = if ENUMERATED.contains(&label) {
                pair
            } else {
                label
            };
            Some(format!("{name} {kept}"))
        });
        labelled.chain([name.to_owned()])
    })
}

#[tokio::test(start_paused = true)]
async fn every_released_metric_is_still_exported_with_its_labels() {
    let eager = pool_with(json!({"consolidateAfter": "0s"}));
    let mut world = World::selling(
        &["c6a.large", "m5.large"],
        with(eager, "/spec/limits/cpu", json!(100)),
    );
    let cloud = &world.cloud;
    cloud.set_stock("c6a.large", "us-east-1a", CapacityType::OnDemand, Some(0));
    cloud.fail_next(
        "DescribeSubnets",
        Mishap::Refused("UnauthorizedOperation".into()),
    );
    world.deploy(Workload::new("web", 1, 1000, 500));
    world.until_ready(1).await;
    let warning = spot_warning(instance_id(&world.claims()[0]));
    world.cloud.send_message(warning);
    world.pass_minutes(5).await;
    let mut today: BTreeSet<_> = series(&world.metrics.render()).collect();
    world.scale("web", 0);
    world.pass_minutes(30).await;
    today.extend(series(&world.metrics.render()));

    let mut world = standalone(&ROOMY).with_pool(1).await;
    world.run(60).await;
    today.extend(series(&world.metrics.render()));

    let lost: Vec<_> = RELEASED
        .lines()
        .filter(|line| !today.contains(*line))
        .collect();
    let today = Vec::from_iter(today).join("\n");
    assert!(lost.is_empty(), "lost: {lost:#?}\nexported:\n{today}");
}
