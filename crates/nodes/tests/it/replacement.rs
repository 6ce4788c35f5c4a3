//! Replacing nodes that have drifted or expired.

use davit_api::names::{annotation, condition, taint};
use davit_nodes::cluster::Kind;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::world::disruption::{C6A, pool_with};
use crate::world::store::metadata;
use crate::world::{Workload, World, account, class, one_of, pool, with};

fn relabelled(pool: Value) -> Value {
    with(
        pool,
        "/spec/template/metadata/labels",
        json!({"generation": "2"}),
    )
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_drift_replaces_every_node_once_and_the_new_one_first() {
    let changes = [
        (relabelled(pool()), "the template of pool general"),
        (
            with(
                pool(),
                "/spec/template/spec/requirements",
                json!([one_of("topology.kubernetes.io/zone", &["us-east-1b"])]),
            ),
            "now requires",
        ),
        (
            with(class(), "/spec/userData", json!("echo new")),
            "EC2NodeClass default has changed",
        ),
        (
            with(class(), "/spec/amiSelectorTerms", json!([{"id": "ami-2"}])),
            "no longer selects ami-1",
        ),
        (
            with(
                class(),
                "/spec/subnetSelectorTerms",
                json!([{"id": "subnet-b"}]),
            ),
            "no longer selects subnet-a",
        ),
        (
            with(
                class(),
                "/spec/securityGroupSelectorTerms",
                json!([{"id": "sg-2"}]),
            ),
            "other security groups",
        ),
    ];
    for (manifest, words) in changes {
        let mut world = World::started(account(&["c6a.large"], &[("a", 4000), ("b", 3000)]));
        world.deploy(Workload::new("web", 2, 1000, 500));
        world.apply(with(
            class(),
            "/spec/subnetSelectorTerms",
            json!([{"id": "subnet-a"}]),
        ));
        world.until_ready(2).await;
        world.apply(class());
        world.pass_minutes(3).await;
        assert_eq!(
            world.disruption_reasons(),
            [""; 0],
            "more subnets are no drift"
        );
        world.apply(manifest);
        world.pass_minutes(20).await;
        assert_eq!(
            world.disruption_reasons(),
            ["Drifted"; 2],
            "{words}\n{}",
            world.describe()
        );
        assert!(
            world.events("Drifted")[0].contains(words),
            "{:?}",
            world.events("Drifted")
        );
        assert_eq!(
            (world.running(), world.cloud.calls("CreateFleet")),
            (2, 4),
            "{words}"
        );
        for deletion in &world.store.lock().deletions {
            assert_eq!(
                deletion
                    .claims
                    .iter()
                    .filter(|claim| claim.is(condition::READY))
                    .count(),
                3
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_at_its_limit_can_replace_a_node() {
    let mut world = World::one_pod_each(1).await;
    world.apply(with(relabelled(pool()), "/spec/limits", json!({"cpu": 2})));
    world.pass_minutes(5).await;
    assert_eq!(
        (world.disruption_reasons(), world.running()),
        (vec!["Drifted".to_owned()], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_drifted_node_stays_while_its_pods_have_nowhere_to_go() {
    let mut world = World::selling(&C6A, pool());
    world.deploy(Workload::new("web", 1, 3000, 500));
    world.until_running(1).await;
    let small = json!([one_of("node.kubernetes.io/instance-type", &["c6a.large"])]);
    world.apply(with(pool(), "/spec/template/spec/requirements", small));
    world.pass_minutes(5).await;
    assert!(world.claims()[0].is(condition::DRIFTED));
    assert_eq!((world.causes(), world.running()), (vec!["noRoom"], 1));
    assert!(
        world.events("DisruptionBlocked")[0].contains("a pod needs 3 cpu"),
        "{}",
        world.describe()
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_termination_grace_period_takes_a_drifted_node_from_pods_that_refuse() {
    for grace in [Value::Null, json!("10m")] {
        let pool = with(
            pool(),
            "/spec/template/spec/terminationGracePeriod",
            grace.clone(),
        );
        let mut world = World::selling(&C6A, pool.clone());
        world.deploy(Workload::new("web", 1, 1000, 500));
        world.guard("web", 1);
        world.until_running(1).await;
        world.apply(relabelled(pool));
        world.pass_minutes(9).await;
        assert_eq!(world.forced_deletions(), 0);
        world.pass_minutes(5).await;
        let forced = usize::from(!grace.is_null());
        assert_eq!(
            (world.disruption_reasons().len(), world.forced_deletions()),
            (forced, forced)
        );
        assert_eq!((world.running(), world.tainted().len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn expired_nodes_are_replaced_one_by_one_whatever_the_budgets() {
    let mut world = World::one_pod_each(3).await;
    let frozen = pool_with(json!({"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}));
    world.apply(with(frozen, "/spec/template/spec/expireAfter", json!("1h")));
    world.pass_minutes(55).await;
    assert_eq!(world.disruption_reasons().len(), 0);
    world.pass_minutes(20).await;
    assert_eq!(
        (world.disruption_reasons(), world.running()),
        (vec!["Expired".to_owned(); 3], 3)
    );
    for deletion in &world.store.lock().deletions {
        assert!(
            deletion
                .claims
                .iter()
                .all(|claim| claim.metadata.deletion_timestamp.is_none())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_taken_over_from_karpenter_have_not_drifted_and_lose_a_stale_taint() {
    let mut world = World::one_pod_each(2).await;
    world.kill();
    for claim in world.claims() {
        world.edit(Kind::NodeClaim, &claim.name_any(), |claim| {
            let theirs = [
                ("karpenter.sh/nodepool-hash", "6821555240594823858"),
                ("karpenter.sh/nodepool-hash-version", "v3"),
            ];
            metadata(claim).annotations =
                Some(theirs.map(|(key, value)| (key.into(), value.into())).into());
        });
    }
    world.taint(&world.nodes()[0].name_any(), taint::DISRUPTED);
    world.restart();
    world.pass_minutes(10).await;
    assert_eq!(
        (world.disruption_reasons().len(), world.tainted().len()),
        (0, 0)
    );
    assert!(
        world
            .claims()
            .iter()
            .all(|claim| claim.annotation(annotation::POOL_HASH).is_some())
    );

    world.apply(relabelled(pool()));
    world.pass_minutes(10).await;
    assert_eq!(world.disruption_reasons(), ["Drifted"; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_nodes_of_a_machine_pool_are_left_to_it() {
    let mut world = World::one_pod_each(1).await;
    world.kill();
    world.edit(Kind::NodeClaim, &world.claims()[0].name_any(), |claim| {
        metadata(claim)
            .labels
            .as_mut()
            .unwrap()
            .insert("davit.dev/machine-pool".into(), "workers".into());
    });
    world.scale("web", 0);
    world.apply(with(
        relabelled(pool_with(json!({}))),
        "/spec/template/spec/expireAfter",
        json!("1s"),
    ));
    world.restart();
    world.pass_minutes(5).await;
    assert_eq!(
        (world.disruption_reasons().len(), world.causes()),
        (0, vec!["fixedPool"])
    );
}

#[tokio::test(start_paused = true)]
async fn an_empty_node_that_has_drifted_is_kept_by_what_keeps_drifted_nodes() {
    let mut world = World::one_pod_each(1).await;
    let frozen = pool_with(json!({"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}));
    world.apply(relabelled(frozen));
    world.scale("web", 0);
    world.pass_minutes(5).await;
    assert_eq!(world.causes(), ["budget"]);
}
