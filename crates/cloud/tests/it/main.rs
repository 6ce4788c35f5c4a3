//! The simulator through the `Cloud` trait, and the reader of the AWS CLI's output.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod cli_output;
mod cni;
mod fleets;
mod joining;

use davit_cloud::sim::{self, Config, Simulator};
use davit_cloud::{
    CapacityType, Cloud, FleetOverride, FleetRequest, FleetTemplate, LaunchTemplateSpec,
};

/// Subnet `a` has this range, and `b`, in another zone, is roomy.
fn config(cidr: &str) -> Config {
    Config {
        subnets: vec![
            sim::subnet("a", "us-east-1a", cidr.parse().unwrap()),
            sim::subnet("b", "us-east-1b", "10.1.0.0/20".parse().unwrap()),
        ],
        subnets_match_any_selector: false,
        ..Config::default()
    }
}

/// An account with one launch template.
async fn account(config: Config, user_data: &str) -> Simulator {
    let cloud = Simulator::new(config);
    let template = LaunchTemplateSpec {
        name: "nodes".into(),
        user_data: user_data.into(),
        ..Default::default()
    };
    cloud.create_launch_template(&template).await.unwrap();
    cloud
}

/// One instance, from these pairs of type and subnet.
fn fleet(token: &str, choices: &[(&str, &str)]) -> FleetRequest {
    let choice = |(kind, subnet): &(&str, &str)| FleetOverride {
        instance_type: (*kind).into(),
        subnet_id: (*subnet).into(),
    };
    FleetRequest {
        client_token: token.into(),
        capacity_type: CapacityType::OnDemand,
        count: 1,
        templates: vec![FleetTemplate {
            name: "nodes".into(),
            overrides: choices.iter().map(choice).collect(),
        }],
        tags: [("claim".into(), token.into())].into(),
    }
}

/// Launches into subnet `a`, and returns the instance's id.
async fn launch(cloud: &Simulator, kind: &str) -> String {
    let reply = cloud.create_fleet(&fleet("", &[(kind, "a")])).await;
    reply.unwrap().instances.remove(0).id
}
