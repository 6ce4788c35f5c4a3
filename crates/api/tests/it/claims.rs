use davit_api::convert::{self, NodeFacts};
use davit_api::inventory::{KEY, Published, SubnetRecord, Subnets};
use davit_api::{ClaimPlan, NodeClaim, NodeClaimStatus, Reservation, Stored, decode, node_claim};
use davit_capacity::{Input, Pod, PodGroup, Resources, plan};
use serde_json::{Value, json};

use crate::pools::{class, pool};

/// The input for six pods, its claims, and what is asked of the pool's nodes besides.
fn planned(rule: Value) -> (Input, Vec<NodeClaim>) {
    let families = json!({"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["c5", "c6a", "m5", "m6a"]});
    let spec = json!({"requirements": [families, rule], "startupTaints": [{"key": "agent", "effect": "NoSchedule"}]});
    let pool = pool(json!({"template": {"metadata": {"labels": {"team": "shop"}}, "spec": spec}}));
    let subnet = SubnetRecord {
        id: "subnet-a".into(),
        zone: "us-east-1a".into(),
        usable: 500,
        ..SubnetRecord::default()
    };
    let pod = Pod {
        requests: Resources::default().with("cpu", 900),
        node_selector: [
            ("team".into(), "shop".into()),
            ("kubernetes.io/arch".into(), "amd64".into()),
        ]
        .into(),
        ..Pod::default()
    };
    let input = Input {
        pods: vec![PodGroup::new("shop/Deployment/web", 6, pod)],
        subnets: vec![subnet.for_planner()],
        pools: vec![convert::pool(&pool, &class(json!({})), &[subnet]).unwrap()],
        ..Input::default()
    };
    let nodes = plan(&input).unwrap().new_nodes;
    let named = nodes.iter().enumerate().map(|(at, node)| {
        let mut claim = node_claim(node, &pool, &input);
        assert_eq!(
            Reservation::of(&claim).unwrap().unwrap().subnets["subnet-a"].addresses,
            node.reserved
        );
        claim.metadata.name = Some(format!("general-{at}"));
        claim
    });
    let claims = named.collect();
    (input, claims)
}

fn bought(how: &str) -> Value {
    json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": [how]})
}

#[test]
fn an_on_demand_claim_allows_one_type_and_others_allow_alternatives() {
    let several =
        json!({"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 3});
    for (rule, least, most) in [
        (bought("on-demand"), 1, 1),
        (bought("spot"), 2, 20),
        (several, 3, 60),
    ] {
        let claim = &planned(rule).1[0];
        let types = &claim.spec.requirements[0].values;
        assert!((least..=most).contains(&types.len()), "{types:?}");
        assert!(
            ClaimPlan::of(claim)
                .unwrap()
                .unwrap()
                .max_pods
                .keys()
                .eq(types)
        );
        assert!(
            claim
                .spec
                .requirements
                .iter()
                .all(|rule| rule.min_values.is_none())
        );
        let labels: Vec<_> = claim
            .metadata
            .labels
            .iter()
            .flatten()
            .map(|(key, _)| key)
            .collect();
        assert_eq!(
            labels,
            [
                "karpenter.k8s.aws/ec2nodeclass",
                "karpenter.sh/nodepool",
                "team"
            ]
        );
    }
}

#[test]
fn a_plans_claims_hold_its_pods_at_every_stage_of_their_start() {
    let (input, mut claims) = planned(bought("on-demand"));
    let assert_enough = |nodes: &[NodeFacts], claims: &[NodeClaim]| {
        let nodes = convert::planner_nodes(nodes, claims, |_| Vec::new(), &input.catalogue, &[]);
        assert_eq!(nodes.len(), claims.len());
        let again = plan(&Input {
            nodes,
            ..input.clone()
        })
        .unwrap();
        assert!(again.fits && again.new_nodes.is_empty(), "{again:?}");
    };
    assert_enough(&[], &claims);
    assert!(convert::pool_usage("general", &claims).get("cpu") >= 6000);

    claims[0].status = Some(NodeClaimStatus {
        provider_id: Some("aws:///us-east-1a/i-1".into()),
        ..NodeClaimStatus::default()
    });
    assert_enough(&[], &claims);
    let taints = [
        "agent",
        "karpenter.sh/unregistered",
        "readiness.k8s.io/network",
        "node.kubernetes.io/not-ready",
    ]
    .map(|key| json!({"key": key, "effect": "NoSchedule"}));
    let node = decode(json!({"metadata": {"name": "n"}, "spec": {"providerID": "aws:///us-east-1a/i-1", "taints": taints}})).unwrap();
    assert_enough(&[NodeFacts::of(&node).unwrap()], &claims);
}

#[test]
fn stored_forms_take_new_fields_and_refuse_a_new_version() {
    let read = |text: &str| {
        let map = decode(json!({"metadata": {"name": "davit-subnets", "namespace": "kube-system"}, "data": {KEY: text}})).unwrap();
        Subnets::from_config_map(&map).map_err(|error| error.to_string())
    };
    let first = r#"{"version":1,"observedAt":"2026-01-01T00:00:00Z","later":1,"countedClaims":["a"],
        "subnets":[{"id":"s","zone":"z","zoneId":"z1","cidr":"10.0.0.0/24","tags":{},"free":9,"usable":4,"usablePrefixes":null}]}"#;
    let subnets = read(first).unwrap();
    assert_eq!(
        (subnets.subnets[0].usable, subnets.counted_claims.len()),
        (4, 1)
    );
    assert_eq!(
        Subnets::from_config_map(&subnets.to_config_map()).unwrap(),
        subnets
    );
    assert_eq!(
        read(r#"{"version":2}"#).unwrap_err(),
        "ConfigMap kube-system/davit-subnets: data[inventory.json]: it has version 2 and this davit reads version 1; upgrade davit"
    );
}
