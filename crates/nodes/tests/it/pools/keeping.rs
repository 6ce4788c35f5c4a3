//! A pool keeps its replicas.

use davit_capacity::CapacityType;
use davit_nodes::cluster::Kind;
use kube::ResourceExt;
use serde_json::json;

use super::fixture::{ROOMY, infrastructure, machine_pool, shown, standalone};
use crate::world::{Workload, World, account, one_of, pool, with};

#[tokio::test(start_paused = true)]
async fn machines_are_spread_over_the_zones_on_the_way_up_and_down() {
    let mut world = standalone(&ROOMY).with_pool(0).await;
    for (replicas, zones) in [(1, "a"), (7, "aaabbcc"), (3, "abc"), (0, "")] {
        world.apply(machine_pool(replicas));
        world.until_agreed(replicas).await;
        assert_eq!(world.zones(), zones);
    }
}

#[tokio::test(start_paused = true)]
async fn a_zone_without_addresses_gets_fewer_and_what_is_missing_is_explained() {
    let mut world = standalone(&[("a", 31), ("b", 95), ("c", 4000)]);
    let in_two = |n| {
        with(
            machine_pool(n),
            "/spec/failureDomains",
            json!(["us-east-1a", "us-east-1b"]),
        )
    };
    world.apply(infrastructure());
    world.apply(in_two(4));
    world.until_agreed(4).await;
    assert_eq!(world.zones(), "abbb");
    world.apply(in_two(5));
    world
        .until_it_says("ScalingUp", "4 of 5 machines: no subnet")
        .await;
    assert_eq!(world.status().phase.unwrap(), "ScalingUp");
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn a_sold_out_zone_is_passed_over() {
    let world = standalone(&ROOMY);
    (world.cloud).set_stock("m5.large", "us-east-1a", CapacityType::OnDemand, Some(0));
    assert_eq!(world.with_pool(4).await.zones(), "bbcc");
}

#[tokio::test(start_paused = true)]
async fn a_lost_instance_a_deleted_claim_and_a_deleted_node_are_each_replaced() {
    let mut world = standalone(&ROOMY).with_pool(3).await;
    let losses: [fn(&World); 3] = [
        |world| {
            world
                .cloud
                .interrupt(&world.cloud.machines()[0].instance.id)
        },
        |world| world.delete(Kind::NodeClaim, &world.claims()[0].name_any()),
        |world| world.delete(Kind::Node, &world.nodes()[0].name_any()),
    ];
    for lose in losses {
        let before = world.provider_ids();
        lose(&world);
        let is_mended = |world: &World| world.is_agreed(3) && world.provider_ids() != before;
        world.until("it is replaced", is_mended).await;
        assert_eq!(world.zones(), "abc");
    }
    assert_eq!(world.cloud.calls("CreateFleet"), 6);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_pool_drains_first_and_lists_its_machine_until_the_end() {
    let mut world = standalone(&ROOMY).with_pool(1).await;
    world.deploy(Workload::new("db", 1, 100, 100));
    world.until_running(1).await;
    world.store.lock().budgeted.insert("db-1".into());
    world.remove(Kind::MachinePool, "system");
    world.run(600).await;
    let status = world.status();
    assert_eq!(
        (world.running(), status.phase.unwrap().as_str()),
        (1, "Deleting")
    );
    assert_eq!((status.replicas, status.ready_replicas), (Some(1), Some(0)));
    assert_eq!(world.pool().spec.provider_id_list, world.provider_ids());

    world.store.lock().budgeted.clear();
    let is_gone = |world: &World| world.find(Kind::MachinePool, "system").is_none();
    world.until("the pool is gone", is_gone).await;
    assert_eq!(world.store.lock().evicted, ["db-1"]);
    assert!(world.find(Kind::DavitMachinePool, "system").is_none());
    assert_eq!((world.provider_ids().len(), world.nodes().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_paused_pool_is_neither_scaled_nor_deleted() {
    for kind in [Kind::MachinePool, Kind::DavitMachinePool] {
        let mut world = standalone(&ROOMY).with_pool(2).await;
        let before = world.provider_ids();
        world.edit_metadata(world.find(kind, "system").unwrap(), |meta| {
            meta.annotations = Some([("cluster.x-k8s.io/paused".into(), String::new())].into());
        });
        world.until_it_says("Paused", "True").await;
        for replicas in [5, 0] {
            world.apply(machine_pool(replicas));
            world.run(120).await;
        }
        world.remove(Kind::MachinePool, "system");
        world.run(120).await;
        assert_eq!(world.provider_ids(), before);

        let paused = world.find(kind, "system").unwrap();
        world.edit_metadata(paused, |meta| meta.annotations = None);
        let is_gone = |world: &World| world.find(Kind::MachinePool, "system").is_none();
        world.until("the pool is gone", is_gone).await;
    }
}

#[tokio::test(start_paused = true)]
async fn empty_machines_are_kept_beside_a_pool_that_consolidates_and_no_request_is_made() {
    let mut world = standalone(&ROOMY).with_pool(3).await;
    world.apply(with(
        pool(),
        "/spec/disruption",
        json!({"consolidateAfter": "0s"}),
    ));
    world.run(120).await;
    let (before, writes) = (world.provider_ids(), world.store.lock().writes);
    world.run(3600).await;
    world.restart();
    world.run(600).await;
    assert_eq!(
        (world.provider_ids(), world.store.lock().writes),
        (before, writes)
    );
}

#[tokio::test(start_paused = true)]
async fn machines_whose_pool_was_taken_away_by_force_stay_and_are_adopted_again() {
    let mut world = standalone(&ROOMY).with_pool(2).await;
    let before = world.provider_ids();
    for kind in [Kind::MachinePool, Kind::DavitMachinePool] {
        let target = world.find(kind, "system").unwrap().target();
        world.store.lock().remove(&target);
    }
    world.run(300).await;
    assert_eq!(world.events("PoolGone").len(), 2);
    assert_eq!(world.with_pool(2).await.provider_ids(), before);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_honoured_is_named_and_launches_nothing() {
    let (own, pool) = (
        |at, value| with(infrastructure(), at, value),
        || machine_pool(1),
    );
    let config =
        json!({"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": "x"});
    let of_pool = |at, value| (infrastructure(), with(pool(), at, value));
    for ((infrastructure, pool), words) in [
        (
            (own("/spec/nodeClassRef/name", json!("typo")), pool()),
            "there is no EC2NodeClass typo",
        ),
        (
            (own("/spec/strategy", json!({"maxSurge": "0%"})), pool()),
            "spec.strategy: with maxSurge",
        ),
        (
            (own("/spec/strategy", json!({"maxSurge": "lots"})), pool()),
            "spec.strategy.maxSurge",
        ),
        (
            (
                own("/spec/labels", json!({"karpenter.sh/nodepool": "x"})),
                pool(),
            ),
            "spec.labels[karpenter.sh/nodepool]",
        ),
        (
            (own("/spec/expireAfter", json!("soon")), pool()),
            "infra/system: spec.expireAfter",
        ),
        (
            of_pool("/spec/replicas", json!(10_001)),
            "spec.replicas: must be 0 to 10000",
        ),
        (
            of_pool("/spec/template/spec/bootstrap/configRef", config),
            "configRef: is not supported",
        ),
        (
            of_pool("/spec/template/spec/bootstrap/dataSecretName", json!("x")),
            "amiFamily: must be Custom",
        ),
        (
            of_pool("/spec/template/spec/providerId", json!("x")),
            "providerId: is not a known field",
        ),
    ] {
        let mut world = standalone(&ROOMY);
        world.apply(infrastructure);
        world.apply(pool);
        world.until_it_says("Ready", words).await;
        world.run(30).await;
        assert!(shown(&world.status().conditions, "Ready").contains(words));
        assert_eq!(
            (world.claims().len(), world.status().phase.unwrap().as_str()),
            (0, "Provisioning")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn requirements_that_no_type_meets_are_explained() {
    let mut world = standalone(&ROOMY);
    let arm = json!([one_of("kubernetes.io/arch", &["arm64"])]);
    world.apply(with(infrastructure(), "/spec/requirements", arm));
    world.apply(machine_pool(1));
    world
        .until_it_says("ScalingUp", "no instance type meets")
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_second_pool_cannot_share_the_infrastructure() {
    let mut world = standalone(&ROOMY).with_pool(1).await;
    world.apply(with(machine_pool(3), "/metadata/name", json!("another")));
    world.run(120).await;
    assert!(world.is_agreed(1));
    assert!(world.events("NoInfrastructure")[0].contains("another pool has it"));
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_another_provider_is_not_touched() {
    let mut world = standalone(&ROOMY);
    let at = "/spec/template/spec/infrastructureRef/kind";
    world.apply(with(machine_pool(2), at, json!("AWSMachinePool")));
    let before = world.pool();
    world.run(120).await;
    assert_eq!((world.pool(), world.claims().len()), (before, 0));
}

#[tokio::test(start_paused = true)]
async fn without_a_mode_the_pool_is_told_to_choose_one() {
    let mut world = World::started(account(&["m5.large"], &ROOMY));
    world.apply(infrastructure());
    world.apply(machine_pool(1));
    world.until_it_says("Ready", "False ModeNotChosen").await;
    assert_eq!((world.pool().status, world.claims().len()), (None, 0));
}

#[tokio::test(start_paused = true)]
async fn a_provider_id_in_the_template_is_ignored_as_cluster_api_does() {
    let mut world = standalone(&ROOMY);
    world.apply(infrastructure());
    world.apply(with(
        machine_pool(1),
        "/spec/template/spec/providerID",
        json!("x"),
    ));
    world.until_ready(1).await;
}
