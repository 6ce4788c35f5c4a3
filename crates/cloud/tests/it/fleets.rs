use std::time::Duration;

use davit_cloud::sim::{Config, Faults, Mishap, Simulator};
use davit_cloud::{
    CapacityType, Cloud, ErrorKind, Filter, FleetReply, FleetRequest, InstanceState,
};
use tokio::time::sleep;

use crate::{account, config, fleet, launch};

fn kinds(reply: &FleetReply) -> Vec<ErrorKind> {
    reply.errors.iter().map(|error| error.kind()).collect()
}

#[test]
fn a_stored_request_stays_readable() {
    let stored = r#"{"clientToken":"t","capacityType":"on-demand","count":1,"templates":[{"name":"nodes","overrides":[{"instanceType":"m5.large","subnetId":"a"}]}],"tags":{"claim":"t"}}"#;
    let request = fleet("t", &[("m5.large", "a")]);
    assert_eq!(serde_json::to_string(&request).unwrap(), stored);
    assert_eq!(
        serde_json::from_str::<FleetRequest>(stored).unwrap(),
        request
    );
}

#[tokio::test(start_paused = true)]
async fn repeating_a_request_whose_reply_was_lost_launches_nothing_more() {
    let cloud = account(config("10.0.0.0/24"), "").await;
    let request = fleet("one", &[("m5.large", "a")]);
    cloud.fail_next("CreateFleet", Mishap::ReplyLost);
    assert!(
        cloud
            .create_fleet(&request)
            .await
            .unwrap_err()
            .is_retryable()
    );
    let launched = cloud.machines()[0].instance.id.clone();
    assert_eq!(
        cloud.create_fleet(&request).await.unwrap().instances[0].id,
        launched
    );
    let changed = cloud
        .create_fleet(&fleet("one", &[("m5.large", "b")]))
        .await;
    assert_eq!(changed.unwrap_err().kind, ErrorKind::TokenMismatch);
    assert_eq!(cloud.machines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fleet_takes_the_cheapest_choice_that_works_and_reports_the_others() {
    let cloud = account(config("10.0.0.0/28"), "").await;
    cloud.take_addresses("a", 11);
    cloud.set_stock("m5.xlarge", "us-east-1b", CapacityType::OnDemand, Some(0));
    let choices = [
        ("m5.4xlarge", "b"),
        ("m5.2xlarge", "b"),
        ("m5.xlarge", "b"),
        ("m5.large", "a"),
    ];
    let reply = cloud.create_fleet(&fleet("one", &choices)).await.unwrap();
    assert_eq!(reply.instances[0].instance_type, "m5.2xlarge");
    assert_eq!(
        kinds(&reply),
        [ErrorKind::SubnetFull, ErrorKind::InsufficientCapacity]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fleet_comes_out_partial_at_the_quota() {
    let cloud = account(config("10.0.0.0/24"), "").await;
    cloud.set_vcpu_limit(Some(7));
    let request = FleetRequest {
        count: 5,
        ..fleet("five", &[("m5.large", "a")])
    };
    let reply = cloud.create_fleet(&request).await.unwrap();
    assert_eq!(
        (reply.instances.len(), kinds(&reply)),
        (3, vec![ErrorKind::QuotaExceeded])
    );
}

#[tokio::test(start_paused = true)]
async fn reads_show_the_past_and_a_new_instance_cannot_be_ended_yet() {
    let lag = Duration::from_secs(10);
    let mut config = config("10.0.0.0/24");
    config.faults.read_lag = lag;
    let cloud = account(config, "").await;
    let early = cloud
        .create_fleet(&fleet("early", &[("m5.large", "a")]))
        .await;
    assert_eq!(early.unwrap_err().kind, ErrorKind::LaunchTemplateNotFound);
    sleep(lag).await;
    let ids = [launch(&cloud, "m5.large").await];
    let seen = async || {
        let instances = cloud.describe_instances(&[]).await.unwrap();
        let subnets = cloud
            .describe_subnets(&[Filter::new("subnet-id", ["a"])])
            .await
            .unwrap();
        (
            instances.first().map(|instance| instance.state),
            subnets[0].available_addresses,
        )
    };
    assert_eq!(seen().await, (None, 251));
    assert_eq!(
        cloud.terminate_instances(&ids).await.unwrap_err().kind,
        ErrorKind::NotFound
    );
    sleep(lag).await;
    cloud.terminate_instances(&ids).await.unwrap();
    assert_eq!(seen().await, (Some(InstanceState::Running), 241));
    sleep(lag).await;
    assert_eq!(seen().await, (Some(InstanceState::Terminated), 251));
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(seen().await, (None, 251));
}

#[tokio::test(start_paused = true)]
async fn one_unknown_id_fails_a_whole_termination() {
    let cloud = account(config("10.0.0.0/24"), "").await;
    let ids = [launch(&cloud, "m5.large").await, "i-0unknown".into()];
    assert!(cloud.terminate_instances(&ids).await.is_err());
    assert_eq!(cloud.machines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn fleets_are_throttled_after_a_burst_of_fifty_to_five_a_second() {
    let cloud = account(config("10.0.0.0/20"), "").await;
    let burst = async || {
        let mut passed = 0;
        while cloud
            .create_fleet(&fleet("", &[("m5.large", "a")]))
            .await
            .is_ok()
        {
            passed += 1;
        }
        passed
    };
    assert_eq!(burst().await, 50);
    sleep(Duration::from_secs(2)).await;
    assert_eq!(burst().await, 10);
}

#[tokio::test(start_paused = true)]
async fn a_seed_replays_a_run_with_all_its_faults() {
    let run = async |seed| {
        let cloud = account(
            Config {
                seed,
                ..config("10.0.0.0/20")
            },
            "",
        )
        .await;
        cloud.set_faults(Faults {
            throttled: 0.1,
            internal_error: 0.1,
            lost_reply: 0.1,
            sold_out: 0.2,
            never_joins: 0.2,
            latency: Duration::from_secs(1),
            ..Faults::default()
        });
        let mut story = String::new();
        for _ in 0..100 {
            let request = fleet("", &[("m5.large", "a"), ("m5.large", "b")]);
            story += &format!("{:?}", cloud.create_fleet(&request).await);
        }
        assert!(cloud.machines().iter().any(|machine| !machine.joined));
        story
    };
    let story = run(7).await;
    for fault in [
        "RequestLimitExceeded",
        "InternalError",
        "NoReply",
        "InsufficientInstanceCapacity",
    ] {
        assert!(story.contains(fault), "{fault}");
    }
    assert_eq!(story, run(7).await);
    assert_ne!(story, run(8).await);
}

#[tokio::test(start_paused = true)]
async fn only_the_default_subnets_match_any_selector() {
    let selectors = [
        Filter::tag("team", "shop-*"),
        Filter::new("subnet-id", ["subnet-123"]),
    ];
    let (any, given) = (
        Simulator::new(Config::default()),
        Simulator::new(config("10.0.0.0/24")),
    );
    for selector in selectors.chunks(1) {
        assert_eq!(any.describe_subnets(selector).await.unwrap().len(), 3);
        assert_eq!(given.describe_subnets(selector).await.unwrap(), []);
    }
    let misspelt = any.describe_subnets(&[Filter::new("subnet", ["a"])]).await;
    assert_eq!(misspelt.unwrap_err().kind, ErrorKind::Rejected);
}
