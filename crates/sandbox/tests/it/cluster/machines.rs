use davit_cloud::{
    CapacityType, Cloud, FleetOverride, FleetRequest, FleetTemplate, LaunchTemplateSpec,
};
use serde_json::{Value, json};

use crate::cluster::{
    SANDBOX, SMALL_SUBNET, condition, events_path, get, kubectl, pod, pod_path, wait_for,
};

fn launch(user_data: &str) -> String {
    let template = LaunchTemplateSpec {
        name: "small".into(),
        user_data: user_data.into(),
        ..Default::default()
    };
    let choice = FleetOverride {
        instance_type: "m5.large".into(),
        subnet_id: SMALL_SUBNET.into(),
    };
    let request = FleetRequest {
        client_token: "small".into(),
        capacity_type: CapacityType::OnDemand,
        count: 1,
        templates: vec![FleetTemplate {
            name: template.name.clone(),
            overrides: vec![choice],
        }],
        tags: Default::default(),
    };
    SANDBOX.block_on(async {
        SANDBOX
            .cloud()
            .create_launch_template(&template)
            .await
            .unwrap();
        SANDBOX
            .cloud()
            .create_fleet(&request)
            .await
            .unwrap()
            .instances
            .remove(0)
            .id
    })
}

#[test]
fn an_instance_joins_runs_as_many_pods_as_its_subnet_allows_and_leaves() {
    let id = launch(
        "#!/bin/sh\nkubelet --node-labels=pool=small --register-with-taints=small=yes:NoSchedule --max-pods=20",
    );
    let path = format!("/api/v1/nodes/{id}.ec2.internal");
    let node = wait_for(&path, |node| condition(node, "Ready"));
    assert_eq!(
        node["spec"]["providerID"],
        format!("aws:///us-east-1a/{id}")
    );
    assert_eq!(node["status"]["allocatable"]["pods"], "20");

    // Of the subnet's 11 addresses the first interface takes 10, which serve 9 pods.
    let spec = json!({"nodeSelector": {"pool": "small"}, "tolerations": [{"key": "small", "operator": "Exists"}]});
    let names: Vec<_> = (0..10).map(|index| format!("crowd-{index}")).collect();
    let pods: Vec<_> = names
        .iter()
        .map(|name| pod(name, &[], spec.clone()))
        .collect();
    SANDBOX.apply(&pods).unwrap();
    let events = wait_for(&events_path("FailedCreatePodSandBox"), |list| {
        list["items"][0].is_object()
    });
    let event = &events["items"][0];
    assert!(
        event["message"]
            .as_str()
            .unwrap()
            .contains("failed to assign an IP address")
    );
    let stuck = event["involvedObject"]["name"].as_str().unwrap();
    let others: Vec<_> = names.iter().filter(|name| *name != stuck).collect();
    for name in &others {
        let running = wait_for(&pod_path(name), |pod| condition(pod, "Ready"));
        assert!(
            running["status"]["podIP"]
                .as_str()
                .unwrap()
                .starts_with("10.9.0.")
        );
    }
    assert_eq!(get(&pod_path(stuck))["status"]["phase"], "Pending");

    kubectl(&format!("delete pod {} --wait=false", others[0]));
    wait_for(&pod_path(stuck), |pod| condition(pod, "Ready"));

    SANDBOX.cloud().interrupt(&id);
    wait_for(&path, Value::is_null);
    assert_eq!(SANDBOX.cloud().free_addresses(SMALL_SUBNET), 11);
}
