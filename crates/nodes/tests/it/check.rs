//! `--check`.

use std::time::Duration;

use davit_api::names::tag;
use davit_cloud::Cloud;
use davit_cloud::sim::{Config, Defect, Faults, Mishap};
use davit_nodes::check::{Outcome, Report, check};
use kube::ResourceExt;
use serde_json::json;

use crate::beside_karpenter::as_karpenter_keeps_it;
use crate::safety::stray;
use crate::world::disruption::pool_with;
use crate::world::{World, account, class, one_of, pool, with};

type Setup = fn(&mut World);

async fn report(world: &World) -> Report {
    Box::pin(check(
        world.store.clone(),
        world.cloud.clone(),
        world.options.clone(),
    ))
    .await
}

fn named(report: &Report, outcome: Outcome) -> Vec<&str> {
    let found = report
        .checks
        .iter()
        .filter(|found| found.outcome == outcome);
    found.map(|found| found.name.as_str()).collect()
}

fn deny(world: &World, action: &str) {
    for _ in 0..20 {
        world
            .cloud
            .fail_next(action, Mishap::Refused("UnauthorizedOperation".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sound_account_passes_though_it_lags_and_is_left_as_it_was() {
    let mut world = World::new(Config {
        faults: Faults {
            read_lag: Duration::from_secs(8),
            ..Faults::default()
        },
        ..account(&["m5.large"], &[("a", 251)])
    });
    world.options.interruption_queue = Some("notices".into());
    let report = report(&world).await;
    assert_eq!(named(&report, Outcome::Fail), [""; 0], "{report:#?}");
    assert_eq!(
        named(&report, Outcome::Unchecked),
        [
            "ec2:DescribeCapacityReservations",
            "ssm:GetParameter",
            "ec2:TerminateInstances",
            "sqs:ReceiveMessage",
            "sqs:DeleteMessage"
        ]
    );
    world.run(10).await;
    let cloud = &world.cloud;
    assert_eq!(cloud.describe_launch_templates(&[]).await.unwrap(), []);
    assert_eq!(
        [
            "CreateInstanceProfile",
            "DeleteInstanceProfile",
            "CreateFleet"
        ]
        .map(|action| cloud.calls(action)),
        [1, 1, 0]
    );
    let objects = world.store.lock();
    assert_eq!((objects.writes, objects.published.len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn each_fault_fails_its_own_checks_while_karpenter_runs() {
    let cases: [(Setup, &[&str]); 8] = [
        (|_| (), &[]),
        (|world| deny(world, "GetCallerIdentity"), &["AWS account"]),
        (
            |world| deny(world, "DryRunTerminateInstances"),
            &["ec2:TerminateInstances"],
        ),
        (
            |world| deny(world, "CreateLaunchTemplate"),
            &["EC2NodeClass default", "ec2:CreateLaunchTemplate"],
        ),
        (
            |world| world.cloud.set_defect("m5.large", Some(Defect::Forbidden)),
            &["EC2NodeClass default", "ec2:RunInstances"],
        ),
        (
            |world| assert_eq!(world.cloud.take_addresses("subnet-a", 225), 225),
            &["subnet-a"],
        ),
        (
            |world| world.apply(with(class(), "/spec/context", json!("x"))),
            &[
                "EC2NodeClass default",
                "NodePool general",
                "shop/ReplicaSet/web",
            ],
        ),
        (
            |world| {
                let rules = json!([one_of("kubernetes.io/arch", &["arm64"])]);
                world.apply(with(pool(), "/spec/template/spec/requirements", rules));
            },
            &["shop/ReplicaSet/web"],
        ),
    ];
    for (setup, failing) in cases {
        let mut world = as_karpenter_keeps_it(251).await;
        setup(&mut world);
        let report = report(&world).await;
        assert_eq!(named(&report, Outcome::Fail), failing, "{report:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_says_what_a_takeover_would_change() {
    let mut world = as_karpenter_keeps_it(251).await;
    let node = world.nodes()[0].name_any();
    world.scale("web", 0);
    world.apply(pool_with(json!({})));
    world.run(120).await;
    let changes = report(&world).await.changes.join("\n");
    assert!(changes.contains("where Karpenter chose spot"), "{changes}");
    assert!(
        changes.contains(&format!("{node} would be removed")),
        "{changes}"
    );
    world.set_ready(&node, false);
    assert!(
        report(&world)
            .await
            .changes
            .join("\n")
            .contains("--no-repair")
    );
}

#[tokio::test(start_paused = true)]
async fn it_names_an_instance_that_karpenter_has_launched_and_not_recorded() {
    let world = as_karpenter_keeps_it(251).await;
    let of_cluster = |name| [(tag::CLUSTER_NAME, name), (tag::NODE_POOL, "general")];
    let unrecorded = stray(&world, &of_cluster("sandbox"), false).await;
    stray(&world, &of_cluster("another"), false).await;
    stray(&world, &of_cluster("sandbox")[..1], false).await;
    let mut changes = report(&world).await.changes;
    changes.retain(|change| change.starts_with("No NodeClaim names"));
    let [change] = &changes[..] else {
        panic!("{changes:#?}")
    };
    assert!(change.contains(unrecorded.rsplit('/').next().unwrap()));
}
