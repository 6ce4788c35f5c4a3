//! Keeping the spare room of CapacityBuffers.

use serde_json::{Value, json};

use crate::world::disruption::{C6A, pool_with};
use crate::world::{Workload, World, class, with};

fn set_buffer(world: &World, spec: &Value) {
    let buffer = json!({"metadata": {"name": "spare", "namespace": "shop"}, "spec": spec});
    world.store.lock().buffers = vec![serde_json::from_value(buffer).unwrap()];
}

fn of_web(replicas: u32) -> Value {
    json!({"scalableRef": {"kind": "Deployment", "name": "web"}, "replicas": replicas})
}

/// The reason and the message of one of the buffer's conditions.
fn condition(world: &World, kind: &str) -> String {
    let status = world.store.lock().buffers[0].status.clone().unwrap();
    let found = status.conditions.get(kind).unwrap();
    format!("{} {}", found.reason, found.message)
}

#[tokio::test(start_paused = true)]
async fn pods_start_at_once_in_a_buffers_room_and_the_room_is_made_again_every_time() {
    let mut world = World::selling(&["c6a.large"], pool_with(json!({})));
    let web = Workload::plain_service("web", 0, 1000);
    world.deploy(web.clone().with_spec("/template", json!(web.template)));
    set_buffer(&world, &of_web(2));
    world.pass_minutes(10).await;
    for replicas in [2, 4, 6, 8, 10] {
        assert_eq!((world.nodes().len(), world.deleted_claims()), (replicas, 0));
        assert_eq!(condition(&world, "Provisioning"), "FitsExistingCapacity ");
        world.scale("web", replicas);
        world.run(3).await;
        assert_eq!(world.running(), replicas);
        world.pass_minutes(1).await;
        world.restart();
        world.pass_minutes(1).await;
    }
    world.store.lock().buffers.clear();
    world.pass_minutes(10).await;
    assert_eq!((world.nodes().len(), world.evictions()), (10, 0));
}

#[tokio::test(start_paused = true)]
async fn consolidation_and_drift_keep_the_room_and_then_nothing_moves() {
    let mut world = World::selling(&C6A, pool_with(json!({})));
    let template = json!({"template": Workload::new("job", 0, 1000, 200).template});
    world
        .store
        .lock()
        .pod_templates
        .insert("job".into(), template);
    set_buffer(
        &world,
        &json!({"podTemplateRef": {"name": "job"}, "limits": {"cpu": "6"}}),
    );
    world.deploy(Workload::new("web", 30, 1000, 200));
    world.pass_minutes(5).await;
    world.scale("web", 1);
    world.pass_minutes(30).await;
    assert_eq!(world.instances(), ["c6a.2xlarge subnet-a"]);

    let launches = world.cloud.calls("CreateFleet");
    world.apply(with(
        class(),
        "/spec/amiSelectorTerms",
        json!([{"id": "ami-2"}]),
    ));
    world.pass_minutes(60).await;
    assert_eq!(world.instances(), ["c6a.2xlarge subnet-a"]);
    assert_eq!(world.cloud.calls("CreateFleet"), launches + 1);
}

#[tokio::test(start_paused = true)]
async fn a_buffer_that_keeps_no_room_says_why_and_holds_up_nothing() {
    let mut world = World::selling(&["c6a.large"], pool_with(json!({})));
    set_buffer(&world, &of_web(1));
    world.deploy(Workload::new("batch", 1, 500, 200));
    world.pass_minutes(2).await;
    assert_eq!(
        condition(&world, "ReadyForProvisioning"),
        "ResolutionFailed there is no Deployment web"
    );

    let huge = Workload::new("web", 0, 64_000, 200).template;
    world.deploy(Workload::plain_service("web", 0, 1).with_spec("/template", json!(huge)));
    world.scale("batch", 0);
    world.pass_minutes(5).await;
    assert!(condition(&world, "Provisioning").starts_with("NoCapacity no node for 1 of its pods"));
    assert_eq!(world.claims().len(), 0);
}
