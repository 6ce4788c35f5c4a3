//! What is attached to a node: volumes, pods' own network interfaces, EFA and Neuron cores.

use davit_capacity::{Cause, Cni, EBS_DRIVER, EFA, Input, POD_ENI, Plan, Pod, VpcCni, keys};

use crate::support::{
    booting, checked, families, group, input, instance_types, labels, node, pod, types,
    with_subnets,
};

fn with_volumes(driver: &str, count: u32) -> Pod {
    Pod {
        volumes: [(driver.to_owned(), count)].into(),
        ..pod("db", 10, 16)
    }
}

fn requesting(resource: &str, amount: i64) -> Pod {
    let mut pod = pod("app", 10, 16);
    pod.requests.set(resource, amount);
    pod
}

fn most_on_a_node(plan: &Plan) -> u32 {
    let counts = plan.new_nodes.iter().map(|node| node.pods.values().sum());
    counts.max().unwrap()
}

#[test]
fn a_new_node_attaches_what_its_type_leaves_after_its_disks_and_interfaces() {
    // The first three share their attachments with 3, 8 and 3 interfaces. An m5d has a local disk.
    for (name, extra_volumes, limit) in [
        ("m5.large", 0, 24),
        ("m5.4xlarge", 0, 19),
        ("m5d.large", 1, 22),
        ("m7i.2xlarge", 0, 31),
        ("m4.2xlarge", 0, 38),
    ] {
        let mut input = input(
            types(&[name]),
            vec![group(limit, with_volumes(EBS_DRIVER, 1))],
        );
        input.pools[0].extra_volumes = extra_volumes;
        assert_eq!(checked(&input).new_nodes.len(), 1, "{name}");
        input.pods[0].count += 1;
        assert_eq!(checked(&input).new_nodes.len(), 2, "{name}");
    }
}

#[test]
fn many_volumes_get_enough_nodes_and_no_more_while_those_boot() {
    let mut input = input(
        families(&["m6g", "m7g"]),
        vec![group(60, with_volumes(EBS_DRIVER, 2))],
    );
    let plan = checked(&input);
    assert!(plan.fits && most_on_a_node(&plan) <= 15, "{plan:?}");
    input.nodes = booting(&plan);
    assert_eq!(checked(&input).new_nodes, []);
}

#[test]
fn a_csi_node_limits_its_own_node_and_the_new_ones_like_it() {
    let mut input = input(
        types(&["m6a.xlarge"]),
        vec![group(4, with_volumes("disks.example", 1))],
    );
    input.nodes.push(node("old", 'a', 4));
    input.nodes[0]
        .pods
        .push(group(1, with_volumes("disks.example", 1)));
    assert_eq!(checked(&input).new_nodes, []);

    input.nodes[0]
        .volume_limits
        .insert("disks.example".to_owned(), 2);
    let plan = checked(&input);
    assert_eq!(
        (plan.existing_nodes[0].pods["db"], plan.new_nodes.len()),
        (1, 2)
    );
    input.nodes.extend(booting(&plan));
    let placed: Vec<_> = checked(&input)
        .existing_nodes
        .iter()
        .map(|node| node.pods["db"])
        .collect();
    assert_eq!(placed, [1, 2, 1]);

    input.nodes.truncate(1);
    input.pools.clear();
    assert!(
        checked(&input).unplaced[0]
            .reason
            .contains("1 node at the limit of disks.example volumes")
    );
}

#[test]
fn a_pod_with_more_volumes_than_any_node_attaches_is_told_the_most() {
    let plan = checked(&input(
        types(&["m5.large"]),
        vec![group(1, with_volumes(EBS_DRIVER, 30))],
    ));
    assert_eq!(
        plan.unplaced[0].reason,
        "a pod has 30 volumes of ebs.csi.aws.com; the most that a node of pool general can attach is 24, on a m5.large"
    );
}

fn trunking(mut input: Input) -> Input {
    input.cni = Cni::Vpc(VpcCni {
        trunk: true,
        ..VpcCni::default()
    });
    with_subnets(input, &[4000])
}

#[test]
fn pods_with_security_groups_get_a_trunking_type_and_an_address_each() {
    let secured = |count| {
        trunking(input(
            types(&["t3.medium", "m5.large"]),
            vec![group(count, requesting(POD_ENI, 1))],
        ))
    };
    // An m5.large has nine branch interfaces, and a t3 none.
    let plan = checked(&secured(9));
    assert_eq!(instance_types(&plan), ["m5.large"]);
    assert_eq!(instance_types(&checked(&secured(10))), ["m5.large"; 2]);
    // It needs the primary interface's 10 addresses, the trunk's and the pods'. Full, it has a second interface.
    assert_eq!(
        (plan.new_nodes[0].addresses, plan.new_nodes[0].reserved),
        (10 + 1 + 9, 20 + 1 + 9)
    );
}

#[test]
fn pods_with_security_groups_draw_on_the_subnet_of_an_existing_node() {
    let mut input = trunking(input(
        types(&["m5.large"]),
        vec![group(5, requesting(POD_ENI, 1))],
    ));
    let mut old = node("old", 'a', 2);
    old.labels
        .extend(labels(&[(keys::INSTANCE_TYPE, "m5.large")]));
    old.allocatable.set(POD_ENI, 9);
    old.unreserved_subnet = Some("subnet-a".to_owned());
    input.nodes.push(old);
    assert_eq!(checked(&input).subnets[0].needed, 5);
    input.subnets[0].free = 3;
    let plan = checked(&input);
    assert_eq!(
        (plan.unplaced[0].count, plan.unplaced[0].cause),
        (2, Cause::Addresses)
    );
}

#[test]
fn only_a_node_whose_pods_request_efa_promises_it() {
    let plan = checked(&input(
        families(&["c5n"]),
        vec![group(1, requesting(EFA, 1))],
    ));
    assert_eq!(
        (
            instance_types(&plan),
            plan.new_nodes[0].allocatable.get(EFA)
        ),
        (vec!["c5n.9xlarge"], 1)
    );
    let plan = checked(&input(
        types(&["c5n.9xlarge"]),
        vec![group(1, pod("web", 10, 16))],
    ));
    assert_eq!(plan.new_nodes[0].allocatable.stated(EFA), None);
}

#[test]
fn each_further_efa_interface_takes_an_address() {
    let addresses = |pod| {
        checked(&input(types(&["trn1.32xlarge"]), vec![group(1, pod)])).new_nodes[0].addresses
    };
    assert_eq!(
        addresses(requesting(EFA, 8)),
        addresses(pod("web", 10, 16)) + 7
    );
}

#[test]
fn neuron_cores_are_counted() {
    let cores = |count| {
        checked(&input(
            families(&["inf2"]),
            vec![group(1, requesting("aws.amazon.com/neuroncore", count))],
        ))
    };
    assert_eq!(instance_types(&cores(2)), ["inf2.xlarge"]);
    assert_eq!(instance_types(&cores(3)), ["inf2.24xlarge"]);
}
