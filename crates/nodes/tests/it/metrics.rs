//! The series that Karpenter's dashboards read.

use serde_json::json;

use crate::safety::karpenter;
use crate::world::disruption::pool_with;
use crate::world::{Workload, World};

/// The sum of the metric's series that have all of these labels, as a dashboard would take it.
fn sum(world: &World, name: &str, labels: &[&str]) -> Option<f64> {
    let page = world.metrics.render();
    assert!(page.ends_with("# EOF\n") && page.matches("# EOF").count() == 1);
    let own = page.lines().filter(|line| {
        line.split(['{', ' ']).next() == Some(name)
            && labels.iter().all(|label| line.contains(label))
    });
    own.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .reduce(|a: f64, b| a + b)
}

#[tokio::test(start_paused = true)]
async fn nodes_and_pods_are_reported_with_their_place_while_the_controller_acts() {
    let mut world = World::selling(&["m5.large"], pool_with(json!({})));
    world.deploy(Workload::daemon("agent", true));
    world.deploy(Workload::new("web", 3, 500, 100));
    world.deploy(Workload::new("huge", 2, 64_000, 100));
    world.until_running(4).await;
    world.run(5).await;
    let place = r#"arch="amd64",capacity_type="on-demand",instance_type="m5.large",nodepool="general",zone="us-east-1a""#;
    let (cpu, pods) = (r#"resource_type="cpu""#, r#"resource_type="pods""#);
    for (name, labels, expected) in [
        ("nodes_allocatable", [place, cpu], 1.93),
        ("nodes_total_pod_requests", [place, cpu], 1.51),
        ("nodes_total_pod_requests", [place, pods], 4.0),
        ("nodes_total_daemon_requests", [place, cpu], 0.01),
        ("pods_state", [place, r#"phase="Running""#], 4.0),
        ("pods_state", [r#"node="""#, r#"phase="Pending""#], 2.0),
    ] {
        let found = sum(&world, &format!("karpenter_{name}"), &labels);
        assert_eq!(found, Some(expected), "{name}\n{}", world.metrics.render());
    }

    world.apply(karpenter(1));
    world.run(5).await;
    assert_eq!(sum(&world, "karpenter_pods_state", &[]), None);
}

#[tokio::test(start_paused = true)]
async fn a_pods_start_and_a_nodes_end_are_timed_and_the_quantiles_age_out() {
    const STARTUP: &str = "karpenter_pods_startup_duration_seconds";
    const TERMINATION: &str = "karpenter_nodes_termination_duration_seconds";
    const ELIGIBLE: &str = "karpenter_voluntary_disruption_eligible_nodes";
    let quantile = |world: &World, name, which: &str| {
        sum(world, name, &[&format!("quantile=\"{which}\"")]).unwrap()
    };
    let with_budget =
        |nodes| pool_with(json!({"consolidateAfter": "0s", "budgets": [{"nodes": nodes}]}));
    let mut world = World::selling(&["m5.large"], with_budget("0"));
    // The first pod waits for a node to boot, which takes 20 s. The others find it there.
    world.deploy(Workload::new("web", 1, 500, 100));
    world.until_ready(1).await;
    world.scale("web", 3);
    world.until_running(3).await;
    world.run(5).await;
    assert_eq!(sum(&world, &format!("{STARTUP}_count"), &[]), Some(3.0));
    assert!(quantile(&world, STARTUP, "0.5") < 5.0);
    assert!((20.0..60.0).contains(&quantile(&world, STARTUP, "0.9")));

    world.scale("web", 0);
    world.pass_minutes(11).await;
    assert!(quantile(&world, STARTUP, "1").is_nan());
    assert_eq!(sum(&world, ELIGIBLE, &[r#"reason="Empty""#]), Some(1.0));

    world.apply(with_budget("1"));
    world.until_ready(0).await;
    world.pass_minutes(2).await;
    assert!((3.0..30.0).contains(&quantile(&world, TERMINATION, "0")));
    assert_eq!(sum(&world, ELIGIBLE, &[]), Some(0.0));
    let decisions = "karpenter_voluntary_disruption_decisions_total";
    let of_empty = [r#"consolidation_type="empty""#];
    assert_eq!(sum(&world, decisions, &of_empty), Some(1.0));
}
