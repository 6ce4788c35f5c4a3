//! Removing empty nodes and moving pods to cheaper ones.

use davit_api::names::{annotation, condition};
use davit_cloud::CapacityType;
use davit_nodes::Options;
use davit_nodes::cluster::Kind;
use davit_nodes::inspect::NodeOutcome;
use kube::ResourceExt;
use serde_json::json;

use crate::world::disruption::{C6A, disruption_state, pool_with};
use crate::world::{Workload, World, account, one_of, pool, with};

type Setup = fn(&mut World);

fn thrifty() -> serde_json::Value {
    pool_with(json!({}))
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_shrinks_ends_near_a_fresh_plan_and_at_zero_leaves_nothing() {
    let mut world = World::selling(&C6A, thrifty());
    world.deploy(Workload::daemon("agent", false));
    world.deploy(Workload::new("web", 200, 500, 500));
    world.pass_minutes(5).await;
    world.scale("web", 20);
    world.pass_minutes(30).await;
    assert!(
        world.cost() <= world.fresh_cost(&C6A) * 1.05,
        "{}",
        world.describe()
    );
    assert_eq!(world.running(), 20 + world.nodes().len());

    world.scale("web", 0);
    world.pass_minutes(10).await;
    assert_eq!(
        (
            world.claims().len(),
            world.nodes().len(),
            world.cloud.machines().len()
        ),
        (0, 0, 0)
    );
    assert_eq!(
        (
            world.cloud.free_addresses("subnet-a"),
            world.ledger("a").usable
        ),
        (4000, 4000)
    );
    assert!(world.kubernetes.fatal.is_empty());
}

#[tokio::test(start_paused = true)]
async fn nodes_are_merged_though_the_budget_lets_only_one_go_at_a_time() {
    let mut world = World::one_pod_each(7).await;
    world.apply(pool_with(json!({"budgets": [{"nodes": "1"}]})));
    world.pass_minutes(20).await;
    assert_eq!(world.instances(), ["c6a.2xlarge subnet-a"]);
    for deletion in &world.store.lock().deletions {
        let claims = deletion.claims.iter();
        assert!(
            claims
                .filter(|claim| !claim.is(condition::INSTANCE_TERMINATING))
                .all(|claim| claim.is(condition::READY)
                    && claim.metadata.deletion_timestamp.is_none())
        );
    }
    assert_eq!(world.evictions(), 7, "no pod is moved twice");
}

#[tokio::test(start_paused = true)]
async fn a_large_node_is_split_into_cheaper_ones() {
    let only = |types| {
        with(
            thrifty(),
            "/spec/template/spec/requirements",
            json!([one_of("node.kubernetes.io/instance-type", types)]),
        )
    };
    let mut world = World::selling(&C6A, only(&["c6a.4xlarge"]));
    world.deploy(Workload::new("web", 8, 1000, 500));
    world.pass_minutes(3).await;
    // A search that found nothing does not outlast a change to the pool.
    world.apply(only(&C6A));
    world.pass_minutes(3).await;
    assert_eq!(
        world.instances(),
        ["c6a.2xlarge subnet-a", "c6a.large subnet-a"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_disruption_that_saves_less_than_the_minimum_is_not_made() {
    // A c6a costs a tenth less than a c5.
    let mut world = World::selling(&["c5.large", "c6a.large"], thrifty());
    world.options.min_saving = 0.15;
    world.restart();
    world
        .cloud
        .set_stock("c6a.large", "us-east-1a", CapacityType::OnDemand, Some(0));
    world.deploy(Workload::new("web", 1, 1000, 500));
    world.until_running(1).await;
    world
        .cloud
        .set_stock("c6a.large", "us-east-1a", CapacityType::OnDemand, None);
    world.pass_minutes(30).await;
    assert_eq!(world.instances(), ["c5.large subnet-a"]);

    world.options.min_saving = Options::MIN_SAVING;
    world.restart();
    world.pass_minutes(5).await;
    assert_eq!(world.instances(), ["c6a.large subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_took_evicted_pods_has_a_cooldown_even_across_a_restart() {
    let mut world = World::one_pod_each(3).await;
    (world.options).fix_move_cooldown(std::time::Duration::from_hours(1));
    world.restart();
    world.apply(thrifty());
    world.pass_minutes(5).await;
    assert_eq!(world.instances(), ["c6a.xlarge subnet-a"]);
    world.scale("web", 1);
    world.restart();
    world.pass_minutes(45).await;
    assert_eq!(world.causes(), ["resting"]);
    world.pass_minutes(20).await;
    assert_eq!(world.instances(), ["c6a.large subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_scale_down_by_a_quarter_ends_the_default_cooldown() {
    let mut world = World::one_pod_each(7).await;
    world.apply(thrifty());
    world.pass_minutes(3).await;
    assert_eq!(world.instances(), ["c6a.2xlarge subnet-a"]);
    world.scale("web", 6);
    world.run(20).await;
    let report = world.inspector().report(Options::MIN_SAVING, world.now());
    assert_eq!(report.unwrap().nodes[0].cause, "resting");
    world.scale("web", 1);
    world.pass_minutes(2).await;
    assert_eq!(world.instances(), ["c6a.large subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_move_that_was_decided_before_a_scale_down_does_not_hold_up_the_next() {
    let mut world = World::one_pod_each(7).await;
    world.apply(thrifty());
    world.run(30).await;
    assert_eq!((world.claims().len(), world.evictions()), (8, 0));
    world.scale("web", 1);
    world.pass_minutes(3).await;
    assert_eq!(world.instances(), ["c6a.large subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_young_node_is_not_replaced_for_a_small_saving_until_it_has_lasted() {
    // A c6a costs a tenth less than a c5.
    let only = |types| {
        let requirement = one_of("node.kubernetes.io/instance-type", types);
        with(
            thrifty(),
            "/spec/template/spec/requirements",
            json!([requirement]),
        )
    };
    let types = ["c5.large", "c6a.large"];
    let mut world = World::selling(&types, only(&types[..1]));
    world.deploy(Workload::new("web", 1, 1000, 500));
    world.until_running(1).await;
    world.pass_minutes(7).await;
    world.apply(only(&types));
    world.pass_minutes(1).await;
    assert_eq!(world.instances(), ["c5.large subnet-a"]);
    let why = world.why(&world.nodes()[0].name_any());
    assert!(why.node.message.contains("launched lately"), "{why:?}");
    assert!(why.disruption.is_some());
    world.pass_minutes(7).await;
    assert_eq!(world.instances(), ["c6a.large subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_drained_node_whose_instance_is_ending_takes_nothing_from_the_budget() {
    let mut slow_to_end = account(&["c6a.large"], &[("a", 100)]);
    slow_to_end.shutdown_time = std::time::Duration::from_mins(10);
    let mut world = World::new(slow_to_end);
    world.apply(pool_with(json!({"budgets": [{"nodes": "1"}]})));
    world.restart();
    world.deploy(Workload::new("web", 3, 1000, 500));
    world.until_running(3).await;
    world.scale("web", 0);
    world.pass_minutes(5).await;
    assert_eq!(world.deleted_claims(), 3);
}

#[tokio::test(start_paused = true)]
async fn consolidate_after_counts_from_the_last_pod_even_across_a_restart() {
    let mut world = World::one_pod_each(1).await;
    world.apply(pool_with(json!({"consolidateAfter": "20m"})));
    world.pass_minutes(30).await;
    world.scale("web", 0);
    world.pass_minutes(10).await;
    world.restart();
    world.pass_minutes(9).await;
    assert_eq!(world.causes(), ["consolidateAfter"]);
    world.pass_minutes(3).await;
    assert_eq!(
        (world.disruption_reasons(), world.claims().len()),
        (vec!["Empty".to_owned()], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn each_thing_that_should_keep_nodes_does_and_is_named() {
    fn all_pods(world: &mut World, pointer: &str, value: serde_json::Value) {
        world.scale("web", 0);
        world.deploy(Workload::new("web", 3, 1000, 500).with(pointer, value));
    }
    let cases: [(&str, Setup); 11] = [
        ("policy", |world| world.apply(pool())),
        ("policy", |world| {
            world.apply(pool_with(json!({"consolidationPolicy": "WhenEmpty"})))
        }),
        ("noSaving", |world| {
            world.apply(pool_with(json!({"consolidationPolicy": "Balanced"})))
        }),
        ("budget", |world| {
            world.apply(pool_with(
                json!({"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}),
            ))
        }),
        ("podDisruptionBudget", |world| world.guard("web", 3)),
        ("podDisruptionBudget", |world| {
            world.guard("web", 1);
            all_pods(world, "/spec/tolerations", json!([{"operator": "Exists"}]));
        }),
        ("doNotDisrupt", |world| {
            all_pods(
                world,
                "/metadata/annotations",
                json!({annotation::DO_NOT_DISRUPT: "true"}),
            )
        }),
        ("doNotDisrupt", |world| {
            for node in world.nodes() {
                world.annotate(
                    Kind::Node,
                    &node.name_any(),
                    annotation::DO_NOT_DISRUPT,
                    "true",
                );
            }
        }),
        ("barePod", |world| {
            all_pods(world, "/metadata/ownerReferences", json!([]))
        }),
        ("rollout", |world| {
            let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web", "controller": true}]);
            all_pods(world, "/metadata/ownerReferences", owner);
            world.apply(json!({
                "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"selector": {}, "template": {}},
                "status": {"replicas": 4, "updatedReplicas": 1, "conditions": [{"type": "Progressing", "status": "True"}]},
            }));
        }),
        ("noSaving", |world| {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
            let wish = json!([{"weight": 1, "podAffinityTerm": term}]);
            all_pods(
                world,
                "/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution",
                wish,
            );
        }),
    ];
    for (at, (cause, setup)) in cases.into_iter().enumerate() {
        let mut world = World::one_pod_each(3).await;
        world.kill();
        world.apply(thrifty());
        setup(&mut world);
        world.run(3).await;
        world.restart();
        world.pass_minutes(5).await;
        assert_eq!(world.causes(), [cause; 3], "case {at}");
        assert_eq!(
            (world.cloud.calls("CreateFleet"), world.tainted().len()),
            (3, 0),
            "case {at}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_with_a_schedule_holds_only_in_its_window() {
    // The world starts on a Friday at 08:00.
    let mut world = World::one_pod_each(3).await;
    let closed = |schedule: &str| json!({"nodes": "0", "schedule": schedule, "duration": "1h30m"});
    world.apply(pool_with(
        json!({"budgets": [closed("0 7 * * mon-fri"), closed("0 8 * * sat,sun")]}),
    ));
    world.pass_minutes(25).await;
    assert_eq!(world.causes(), ["budget"; 3]);
    world.pass_minutes(10).await;
    assert_eq!(world.instances(), ["c6a.xlarge subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_disrupted_while_a_rollout_runs() {
    let mut world = World::one_pod_each(4).await;
    world.store.lock().holds.push("run-1".into());
    world.apply(thrifty());
    world.scale("web", 3);
    world.pass_minutes(10).await;
    assert_eq!((world.claims().len(), world.tainted().len()), (4, 0));
    world.store.lock().holds.clear();
    world.pass_minutes(10).await;
    assert_eq!(world.instances(), ["c6a.xlarge subnet-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_disruption_is_cancelled_when_its_grounds_change_while_the_replacement_boots() {
    let changes: [(&str, Setup); 4] = [
        ("no longer fit", |world| world.scale("web", 5)),
        ("do-not-disrupt", |world| {
            world.annotate(
                Kind::Node,
                &world.tainted()[0],
                annotation::DO_NOT_DISRUPT,
                "true",
            )
        }),
        ("allow no disruption", |world| {
            world.apply(pool_with(json!({"budgets": [{"nodes": "0"}]})))
        }),
        ("rollout run-1", |world| {
            world.store.lock().holds.push("run-1".into())
        }),
    ];
    for (words, change) in changes {
        let mut world = World::one_pod_each(3).await;
        world.apply(thrifty());
        world
            .until("the move starts", |world| world.tainted().len() == 3)
            .await;
        change(&mut world);
        world
            .until("it is called off", |world| {
                !world.events("DisruptionCalledOff").is_empty()
            })
            .await;
        world.run(5).await;
        assert!(
            world.events("DisruptionCalledOff")[0].contains(words),
            "{}",
            world.describe()
        );
        assert_eq!(
            (world.evictions(), world.tainted().len()),
            (0, 0),
            "{words}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_never_comes_is_tried_ever_more_rarely() {
    let mut world = World::one_pod_each(3).await;
    world
        .cloud
        .set_stock("c6a.xlarge", "us-east-1a", CapacityType::OnDemand, Some(0));
    world.apply(thrifty());
    world.pass_minutes(240).await;
    assert_eq!((world.running(), world.evictions()), (3, 0));
    let failures = disruption_state(&world.claims()[0])["failures"]
        .as_u64()
        .unwrap();
    assert!((4..=6).contains(&failures), "{failures}");
}

#[tokio::test(start_paused = true)]
async fn a_disruption_that_left_a_pod_pending_is_recorded_as_mispredicted() {
    let mut world = World::one_pod_each(3).await;
    world.store.lock().budgeted = world.kubernetes.running.keys().cloned().collect();
    world.apply(thrifty());
    world
        .until("the first drain", |world| world.deleted_claims() == 1)
        .await;
    let replacement = world
        .claims()
        .into_iter()
        .find(|claim| disruption_state(claim)["launchedFor"].is_string());
    let replacement = replacement.unwrap().status.unwrap().node_name.unwrap();
    world.taint(&replacement, "closed");
    world.store.lock().budgeted.clear();
    world
        .until("it is called off", |world| {
            !world.events("DisruptionCalledOff").is_empty()
        })
        .await;
    world.until_running(3).await;
    world.run(5).await;
    assert_eq!(
        (world.running(), world.evictions(), world.tainted()),
        (3, 1, vec![replacement])
    );
    let wary = world
        .claims()
        .iter()
        .filter(|claim| disruption_state(claim)["waryAtLoad"].is_number())
        .count();
    assert_eq!((wary, world.claims().len()), (4, 4), "{}", world.describe());
}

#[tokio::test(start_paused = true)]
async fn a_mispredicted_node_is_in_no_uncertain_disruption_until_the_load_falls() {
    let mut world = World::one_pod_each(2).await;
    world.deploy(Workload::new("small", 2, 300, 100));
    world.until_running(4).await;
    world.scale("web", 0);
    world.deploy(Workload::new("tiny", 2, 100, 100));
    world.run(5).await;
    for (load, is_moved) in [(900, false), (1000, true)] {
        let disruption_state = json!({"version": 1, "waryAtLoad": load}).to_string();
        for claim in world.claims() {
            world.annotate(
                Kind::NodeClaim,
                &claim.name_any(),
                annotation::DISRUPTION,
                &disruption_state,
            );
        }
        world.kill();
        world.apply(thrifty());
        let report = world
            .inspector()
            .report(Options::MIN_SAVING, world.now())
            .unwrap();
        let is_direct = report
            .disruptions
            .iter()
            .any(|found| found.new_nodes.is_empty());
        assert_eq!(is_direct, is_moved, "{report:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_node_is_given_more_volumes_than_it_can_attach() {
    for (volumes_each, nodes) in [(6, 1), (15, 3)] {
        let mut world = World::selling(&C6A, pool());
        world.apply(json!({"kind": "StorageClass", "metadata": {"name": "gp3"}, "provisioner": "ebs.csi.aws.com"}));
        let claim = json!({"volumeClaimTemplate": {"spec": {"storageClassName": "gp3"}}});
        let volumes =
            (0..volumes_each).map(|at| json!({"name": format!("v{at}"), "ephemeral": claim}));
        world.deploy(Workload::new("db", 0, 1000, 500).with("/spec/volumes", volumes.collect()));
        for replicas in 1..=3 {
            world.scale("db", replicas);
            world.until_running(replicas).await;
        }
        world.apply(thrifty());
        world.pass_minutes(15).await;
        assert_eq!(
            world.instances().len(),
            nodes,
            "with {volumes_each} volumes each"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_disruption_starts_without_addresses_for_old_and_new_nodes_together() {
    let mut world = World::new(account(&C6A, &[("a", 95)]));
    world.deploy(Workload::new("web", 0, 1000, 500));
    world.restart();
    for replicas in 1..=3 {
        world.scale("web", replicas);
        world.until_running(replicas).await;
    }
    world.apply(thrifty());
    world.pass_minutes(10).await;
    assert_eq!(
        (world.causes(), world.cloud.calls("CreateFleet")),
        (vec!["noRoom"; 3], 3)
    );
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn a_spot_replacement_may_only_be_of_types_that_save_enough() {
    let mut world = World::one_pod_each(3).await;
    let any = json!([one_of("karpenter.sh/capacity-type", &["spot", "on-demand"])]);
    world.apply(with(thrifty(), "/spec/template/spec/requirements", any));
    world
        .until("a replacement", |world| world.claims().len() > 3)
        .await;
    let replacement = world
        .claims()
        .into_iter()
        .find(|claim| disruption_state(claim)["launchedFor"].is_string())
        .unwrap();
    let types = &replacement.spec.requirements[0].values;
    assert!(
        types.contains(&"c6a.xlarge".into()) && !types.contains(&"c6a.4xlarge".into()),
        "{types:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_report_tells_the_disruption_that_the_controller_then_makes() {
    let mut world = World::one_pod_each(3).await;
    world.kill();
    world.apply(thrifty());
    let report = world
        .inspector()
        .report(Options::MIN_SAVING, world.now())
        .unwrap();
    assert!(
        report
            .nodes
            .iter()
            .all(|node| node.outcome == NodeOutcome::Due
                && node.reserved == Some(30)
                && node.addresses == Some(20)),
        "{report:#?}"
    );
    let disruption = world.why(&world.claims()[0].name_any()).disruption.unwrap();
    assert_eq!(
        disruption
            .pods
            .iter()
            .map(|pod| pod.to_new_node)
            .collect::<Vec<_>>(),
        [Some(0); 3]
    );

    world.restart();
    world.pass_minutes(5).await;
    assert_eq!(
        world.instances(),
        [format!(
            "{} subnet-a",
            disruption.new_nodes[0].instance_type
        )]
    );
    let (after, disk) = (
        report.hourly_cost.less(report.hourly_saving),
        20.0 * 0.08 / 730.0,
    );
    assert!((after.dollars() - world.cost() - disk).abs() < 1e-6);
}

/// Killed at the first step of a disruption, then at a later one, and so on.
#[tokio::test(start_paused = true)]
async fn a_kill_at_any_stage_of_a_disruption_loses_no_pod_and_leaves_no_taint() {
    for steps in (1..).step_by(41) {
        let mut world = World::one_pod_each(3).await;
        world.label = format!("killed after {steps} steps");
        world.options.move_cooldown = std::time::Duration::from_secs(30);
        world.guard("web", 2);
        world.apply(thrifty());
        world.start_for(steps);
        let is_done = |world: &World| {
            world.instances() == ["c6a.xlarge subnet-a"] && world.claims().len() == 1
        };
        world
            .until("it is killed or done", |world| {
                world.is_down() || is_done(world)
            })
            .await;
        let was_killed = world.is_down();
        world.restart();
        world.until("it is done", is_done).await;
        world.run(5).await;
        assert_eq!(
            (
                world.running(),
                world.tainted().len(),
                world.kubernetes.fatal.len()
            ),
            (3, 0, 0),
            "{}",
            world.label
        );
        if !was_killed {
            assert!(steps > 100, "a move has only {steps} steps");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_spread_keeps_every_zone_though_one_node_would_be_cheaper() {
    for when in ["DoNotSchedule", "ScheduleAnyway"] {
        let mut world = World::started(account(&C6A, &[("a", 4000), ("b", 4000), ("c", 4000)]));
        let spread = json!([{
            "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": when,
            "labelSelector": {"matchLabels": {"app": "db"}},
        }]);
        // The scheduler of this world knows no spreads, and takes the emptiest node.
        world.kubernetes.spreads = true;
        for zone in ["a", "b", "c"] {
            world.deploy(Workload::new(&format!("first-{zone}"), 1, 100, 100).in_zone(zone));
        }
        world.until_running(3).await;
        world.deploy(
            Workload::new("db", 3, 300, 500).with("/spec/topologySpreadConstraints", spread),
        );
        world.until_running(6).await;
        for zone in ["a", "b", "c"] {
            world.scale(&format!("first-{zone}"), 0);
        }
        world.apply(thrifty());
        world.pass_minutes(30).await;
        assert_eq!(
            (world.instances().len(), world.evictions()),
            (3, 0),
            "{when}"
        );

        world.scale("db", 1);
        world.pass_minutes(30).await;
        assert_eq!(world.instances().len(), 1, "{when}");
    }
}
