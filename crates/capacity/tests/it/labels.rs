//! Karpenter's well-known labels, with no data from EC2.

use davit_capacity::{CapacityType, Catalogue, InstanceType, Pod, Pool, Requirement, Spread, keys};

use crate::support::{app, by_zone, checked, families, group, input, labels, pod};

fn label(instance_type: &str, suffix: &str) -> Option<String> {
    Catalogue::embedded()
        .get(instance_type)
        .unwrap()
        .labels()
        .remove(&format!("karpenter.k8s.aws/instance-{suffix}"))
}

#[test]
fn the_embedded_types_have_the_labels_that_karpenter_gives_them() {
    for (instance_type, suffix, value) in [
        ("m5.large", "network-bandwidth", Some("750")),
        ("p5.48xlarge", "network-bandwidth", Some("3200000")),
        ("m5.large", "ebs-bandwidth", Some("4750")),
        ("t2.micro", "ebs-bandwidth", None),
        ("m5.large", "cpu-sustained-clock-speed-mhz", Some("3100")),
        ("m5.large", "encryption-in-transit-supported", Some("false")),
        ("m6i.large", "encryption-in-transit-supported", Some("true")),
        ("m5.large", "tenancy", Some("default")),
        ("m5.large", "gpu-count", None),
        ("g6f.large", "gpu-count", Some("0")),
        ("inf2.xlarge", "accelerator-name", Some("inferentia2")),
        ("dl2q.24xlarge", "accelerator-name", Some("qualcomm-ai100")),
        (
            "dl2q.24xlarge",
            "accelerator-manufacturer",
            Some("qualcomm"),
        ),
        ("dl2q.24xlarge", "accelerator-count", Some("8")),
    ] {
        assert_eq!(
            label(instance_type, suffix).as_deref(),
            value,
            "{suffix} of {instance_type}"
        );
    }
}

#[test]
fn a_pool_can_select_by_each_of_them() {
    for (suffix, operator, value) in [
        ("network-bandwidth", "Gt", "20000"),
        ("ebs-bandwidth", "Gt", "15000"),
        ("cpu-sustained-clock-speed-mhz", "Gt", "3500"),
        ("encryption-in-transit-supported", "In", "true"),
        ("tenancy", "In", "default"),
    ] {
        let requirement = Requirement::new(
            format!("karpenter.k8s.aws/instance-{suffix}"),
            operator,
            [value],
        )
        .unwrap();
        let pool = Pool {
            requirements: vec![requirement.clone()],
            ..Pool::new("general")
        };
        let plan = checked(&input(pool, vec![group(1, pod("web", 1000, 1024))]));
        assert!(requirement.matches(&plan.new_nodes[0].labels), "{suffix}");
    }
}

#[test]
fn zone_ids_are_assumed_without_subnets_and_a_warning_says_so() {
    let pinned = Pod {
        node_selector: labels(&[(keys::ZONE_ID, "use1-az4")]),
        ..pod("db", 100, 64)
    };
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE_ID, app("web"))],
        ..pod("web", 100, 64)
    };
    let plan = checked(&input(
        families(&["c6a"]),
        vec![group(1, pinned), group(3, spread)],
    ));
    assert!(plan.fits && by_zone(&plan, "web").len() == 3);
    assert!(plan.warnings[0].starts_with("without subnets the zones' ids are unknown"));
}

#[test]
fn a_type_that_is_not_sold_on_demand_is_offered_as_spot_only() {
    let instance = InstanceType {
        on_demand_unsupported: true,
        spot_supported: true,
        ..InstanceType::default()
    };
    assert_eq!(
        [CapacityType::OnDemand, CapacityType::Spot]
            .map(|capacity_type| instance.is_offered("us-east-1a", capacity_type)),
        [false, true]
    );
}
