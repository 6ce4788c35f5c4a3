//! What the controller must not touch, and when it must not act at all.

use davit_api::names::{annotation, label, tag};
use davit_cloud::sim::{Config, Mishap};
use davit_cloud::{
    CapacityType, Cloud, FleetOverride, FleetRequest, FleetTemplate, LaunchTemplateSpec,
};
use davit_nodes::Error;
use davit_nodes::cluster::{Change, Kind, Object, Target};
use serde_json::{Value, json};

use crate::world::store::CLUSTER_UID;
use crate::world::{Workload, World, account, claim, with};

fn config() -> Config {
    account(&["m5.large"], &[("a", 251)])
}

pub(crate) fn karpenter(replicas: u32) -> Value {
    let pod = json!({"containers": [{"name": "controller", "image": "mirror.invalid/karpenter/controller:1.8.0"}]});
    json!({
        "kind": "Deployment",
        "metadata": {"name": "autoscaler", "namespace": "ops"},
        "spec": {"replicas": replicas, "selector": {}, "template": {"spec": pod}},
    })
}

/// Launches an instance behind the controller's back, and returns its provider id.
pub(crate) async fn stray(world: &World, tags: &[(&str, &str)], joins: bool) -> String {
    let user_data = if joins {
        "#!/bin/sh"
    } else {
        "[settings.kubernetes]"
    };
    let name = format!("stray-{}", world.cloud.calls("CreateFleet"));
    let template = LaunchTemplateSpec {
        name: name.clone(),
        image_id: "ami-1".into(),
        user_data: user_data.into(),
        ..LaunchTemplateSpec::default()
    };
    world.cloud.create_launch_template(&template).await.unwrap();
    let overrides = vec![FleetOverride {
        instance_type: "m5.large".into(),
        subnet_id: "subnet-a".into(),
    }];
    let request = FleetRequest {
        client_token: name.clone(),
        capacity_type: CapacityType::OnDemand,
        count: 1,
        templates: vec![FleetTemplate { name, overrides }],
        tags: tags
            .iter()
            .map(|(key, value)| ((*key).into(), (*value).into()))
            .collect(),
    };
    format!(
        "aws:///us-east-1a/{}",
        world.cloud.create_fleet(&request).await.unwrap().instances[0].id
    )
}

fn provider_ids(world: &World) -> Vec<String> {
    world
        .cloud
        .machines()
        .iter()
        .map(|machine| machine.instance.provider_id())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn the_sweep_ends_only_this_clusters_instances_and_none_that_is_ready() {
    let mut world = World::started(config());
    let same_name = [
        ("kubernetes.io/cluster/sandbox", "owned"),
        (tag::CLUSTER_NAME, "sandbox"),
        (tag::NODE_POOL, "general"),
    ];
    let kept = [
        stray(&world, &same_name, false).await,
        stray(
            &world,
            &[
                same_name[0],
                same_name[1],
                (tag::CLUSTER_UID, "an-earlier-cluster"),
            ],
            false,
        )
        .await,
        stray(&world, &[(tag::CLUSTER_UID, CLUSTER_UID)], true).await,
    ];
    stray(
        &world,
        &[(tag::CLUSTER_UID, CLUSTER_UID), (tag::CLAIM_UID, "gone")],
        false,
    )
    .await;
    world.run(600).await;
    assert_eq!(provider_ids(&world), kept);
}

#[tokio::test(start_paused = true)]
async fn the_sweep_does_nothing_on_a_partial_read() {
    let unreadable = Target::of(Kind::NodeClaim, &kube::core::ObjectMeta::default());
    for change in [
        Change::Listing(Kind::NodeClaim),
        Change::Listing(Kind::Node),
        Change::Unreadable(unreadable, "from the future".into()),
    ] {
        let mut world = World::started(config());
        world.run(1).await;
        let kind = if matches!(change, Change::Listing(Kind::Node)) {
            Kind::Node
        } else {
            Kind::NodeClaim
        };
        world.store.lock().tell(kind, &change);
        stray(&world, &[(tag::CLUSTER_UID, CLUSTER_UID)], false).await;
        world.run(600).await;
        assert_eq!(world.instances().len(), 1);
        for change in [Change::Listing(kind), Change::Listed(kind)] {
            world.store.lock().tell(kind, &change);
        }
        world.run(130).await;
        assert_eq!(world.instances().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_of_instances_is_not_taken_for_their_end() {
    let mut world = World::started(Config {
        boot_time: std::time::Duration::from_mins(10),
        ..config()
    });
    world.apply(claim("one"));
    world.run(5).await;
    (0..20).for_each(|_| {
        world
            .cloud
            .fail_next("DescribeInstances", Mishap::Refused("Unavailable".into()))
    });
    world.until_ready(1).await;
    assert_eq!(world.cloud.calls("TerminateInstances"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_removed_by_force_leaves_no_instance_and_no_stuck_node() {
    let mut world = World::started(config());
    world.apply(claim("one"));
    world.until_ready(1).await;
    let (claim, node) = (
        world.get(Kind::NodeClaim, "one").unwrap(),
        Object::Node(Box::new(world.nodes().remove(0))),
    );
    world.store.lock().remove(&claim.target());
    // As the garbage collector does.
    world.store.lock().delete(&node.target()).unwrap();
    world.run(300).await;
    assert_eq!((world.nodes().len(), world.instances().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn unused_launch_templates_go_and_other_peoples_stay() {
    let mut world = World::started(config());
    stray(&world, &[], false).await;
    world.apply(claim("one"));
    world.run(4000).await;
    let left = world.cloud.describe_launch_templates(&[]).await.unwrap();
    assert_eq!(
        (
            left.len(),
            &*left[0].name,
            world.cloud.calls("CreateLaunchTemplate")
        ),
        (1, "stray-0", 2)
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_done_while_karpenter_has_replicas() {
    let mut world = World::new(config());
    world.apply(karpenter(2));
    world.deploy(Workload::new("big", 1, 1500, 100));
    world.restart();
    world.run(300).await;
    assert_eq!(
        (
            world.store.lock().writes,
            world.cloud.calls("DescribeSubnets")
        ),
        (0, 0)
    );
    world.apply(karpenter(0));
    world.until_running(1).await;

    world.run(5).await;
    world.apply(karpenter(1));
    world.deploy(Workload::new("big", 2, 1500, 100));
    world.run(300).await;
    assert_eq!(world.claims().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn karpenters_machines_are_adopted_with_their_growth_and_can_be_ended() {
    for (reserve, usable) in [(true, 221), (false, 241)] {
        let mut world = World::new(config());
        world.options.reserve_for_adopted_nodes = reserve;
        let provider_id = stray(&world, &[], true).await;
        let launched = json!({"type": "Launched", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let theirs = with(
            claim("theirs"),
            "/status",
            json!({"providerID": provider_id, "capacity": {"pods": "29"}, "conditions": [launched]}),
        );
        let theirs = with(
            theirs,
            "/metadata/finalizers",
            json!(["karpenter.sh/termination"]),
        );
        world.apply(with(
            theirs,
            "/metadata/labels",
            json!({label::NODE_POOL: "general"}),
        ));
        world.run(30).await;
        world.restart();
        world.run(600).await;
        assert!(
            world.claims()[0].is("Ready")
                && world.claims()[0]
                    .annotation(annotation::POOL_HASH)
                    .is_some()
        );
        assert_eq!(world.ledger("a").usable, usable);
        world.delete(Kind::NodeClaim, "theirs");
        world.until_ready(0).await;
        assert_eq!(world.instances().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn it_refuses_auto_mode_and_an_account_that_is_not_the_clusters() {
    type Mistake = fn(&mut Config, &mut davit_nodes::Options) -> Option<Value>;
    let cases: [(Mistake, &str); 5] = [
        (
            |config, _| {
                config.cluster.auto_mode = true;
                None
            },
            "EKS Auto Mode",
        ),
        (
            |config, _| {
                config.cluster.account = "999999999999".into();
                None
            },
            "belongs to account 999999999999",
        ),
        (
            |_, options| {
                options.cluster_name = "other".into();
                None
            },
            "no EKS cluster named other",
        ),
        (
            |_, options| {
                options.api_server = Some("https://example.eks.amazonaws.com:443/".into());
                None
            },
            "the API server in use is example.eks",
        ),
        (
            |_, _| {
                let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
                Some(
                    json!({"kind": "Node", "metadata": {"name": "n"}, "spec": {"providerID": "aws:///us-east-1a/i-elsewhere"}, "status": status}),
                )
            },
            "none of the instances of the cluster's Ready Nodes, such as i-elsewhere",
        ),
    ];
    for (mistake, expected) in cases {
        let (mut config, mut options) = (config(), davit_nodes::Options::new("sandbox"));
        let object = mistake(&mut config, &mut options);
        let mut world = World::new(config);
        world.options = options;
        object
            .into_iter()
            .chain([claim("one")])
            .for_each(|object| world.apply(object));
        world.restart();
        let error = world.ending().await.unwrap().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(
            (world.store.lock().writes, world.cloud.calls("CreateFleet")),
            (0, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn for_one_run_it_launches_that_runs_claims_and_does_nothing_else() {
    let mut world = World::new(config());
    world.options.only_run = Some("mine".into());
    let leaked = stray(&world, &[(tag::CLUSTER_UID, CLUSTER_UID)], false).await;
    for run in ["mine", "theirs"] {
        world.apply(with(
            claim(run),
            "/metadata/labels",
            json!({label::RUN: run}),
        ));
    }
    world.deploy(Workload::new("big", 5, 1500, 100));
    world.restart();
    world.run(600).await;
    let claims = world.claims();
    assert_eq!(
        (claims.len(), claims[0].is("Ready"), &claims[1].status),
        (2, true, &None)
    );
    assert_eq!(
        (
            world.running(),
            provider_ids(&world).len(),
            &provider_ids(&world)[0]
        ),
        (1, 2, &leaked)
    );
    let Some(Object::EC2NodeClass(class)) = world.get(Kind::EC2NodeClass, "default") else {
        panic!()
    };
    assert_eq!(class.metadata.finalizers, None);

    world.apply(karpenter(1));
    assert!(matches!(
        world.ending().await,
        Some(Err(Error::KarpenterRunning(_)))
    ));
}
