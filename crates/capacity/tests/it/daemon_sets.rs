//! DaemonSets that come to a node late.

use davit_capacity::{HostPort, Input, Node, Pod, PodGroup, keys, preempt_for_daemon_sets};

use crate::support::{
    booting, checked, daemon_set, families, group, input, instance_types, labels, node, pod, types,
};

fn selecting(key: &str, pod: Pod) -> Pod {
    Pod {
        node_selector: labels(&[(key, "true")]),
        ..pod
    }
}

fn with_agent_on(key: &str) -> Input {
    let mut input = input(families(&["c6g"]), vec![group(1, pod("app", 1500, 1024))]);
    input
        .daemon_sets
        .push(daemon_set(selecting(key, pod("agent", 1500, 256))));
    input
}

/// A full node of the pool, which runs the agent.
fn running(instance_type: &str, more: &[(&str, &str)]) -> Node {
    let mut node = node(instance_type, 'a', 0);
    node.labels.extend(labels(&[
        (keys::NODE_POOL, "general"),
        (keys::INITIALIZED, "true"),
        (keys::INSTANCE_TYPE, instance_type),
    ]));
    node.labels.extend(labels(more));
    node.pods.push(group(1, pod("agent", 0, 0)));
    node
}

#[test]
fn a_daemon_set_that_waits_for_the_node_to_start_has_room_on_new_and_booting_nodes() {
    for key in [keys::INITIALIZED, keys::REGISTERED] {
        let mut input = with_agent_on(key);
        let plan = checked(&input);
        assert_eq!(instance_types(&plan), ["c6g.xlarge"]);
        assert!(!plan.new_nodes[0].labels.contains_key(key));
        input.nodes = booting(&plan);
        input.pods[0].count = 2;
        assert_eq!(checked(&input).existing_nodes[0].pods["app"], 1);
    }
}

#[test]
fn a_pod_may_select_initialized_nodes() {
    let pods = vec![group(1, selecting(keys::INITIALIZED, pod("app", 100, 64)))];
    assert!(checked(&input(families(&["c6g"]), pods)).fits);
}

#[test]
fn a_label_that_the_pools_nodes_have_got_is_expected_of_new_ones_for_daemon_sets_alone() {
    let mut input = with_agent_on("probed");
    assert_eq!(instance_types(&checked(&input)), ["c6g.large"]);
    input
        .nodes
        .push(running("c6g.2xlarge", &[("probed", "true")]));
    assert_eq!(instance_types(&checked(&input)), ["c6g.xlarge"]);
    // The label turns out to depend on the type.
    input.nodes.push(running("c6g.large", &[]));
    assert_eq!(instance_types(&checked(&input)), ["c6g.large"]);

    input.pods = vec![group(1, selecting("probed", pod("app", 100, 64)))];
    assert!(!checked(&input).fits);
}

#[test]
fn the_daemon_sets_of_nvidias_operator_run_on_gpu_nodes_only() {
    let daemon_sets = |name| {
        let input = Input {
            pools: vec![types(&[name])],
            ..with_agent_on("nvidia.com/gpu.deploy.device-plugin")
        };
        checked(&input).new_nodes[0].daemon_sets.len()
    };
    assert_eq!(
        (daemon_sets("g5.xlarge"), daemon_sets("c6g.xlarge")),
        (1, 0)
    );
}

/// A node that four pods fill, and a new DaemonSet that needs the room of two.
fn full_node_and(agent: Pod) -> Input {
    let mut input = input(families(&["c6a"]), Vec::new());
    input.nodes.push(node("full", 'a', 4));
    input.nodes[0].pods = vec![
        PodGroup::new("shop/Deployment/batch", 3, pod("batch", 1000, 64)),
        PodGroup::new(
            "shop/Deployment/web",
            1,
            Pod {
                priority: 10,
                host_ports: vec![HostPort::tcp(80)],
                ..pod("web", 1000, 64)
            },
        ),
    ];
    input.daemon_sets.push(daemon_set(agent));
    input
}

fn pending(input: &Input) -> Vec<(&str, u32)> {
    input
        .pods
        .iter()
        .map(|group| (group.workload.as_str(), group.count))
        .collect()
}

#[test]
fn the_pods_that_a_new_daemon_set_evicts_get_a_node() {
    let agent = Pod {
        priority: 1000,
        ..pod("agent", 1500, 64)
    };
    let mut input = full_node_and(agent.clone());
    assert_eq!(
        preempt_for_daemon_sets(&mut input),
        ["agent finds no room on 1 node, and evicts 2 pods of a lower priority there"]
    );
    assert_eq!(pending(&input), [("shop/Deployment/batch", 2)]);
    let plan = checked(&input);
    assert!(plan.fits && plan.new_nodes[0].pods["shop/Deployment/batch"] == 2);

    let mut input = full_node_and(Pod {
        host_ports: vec![HostPort::tcp(80)],
        ..agent
    });
    preempt_for_daemon_sets(&mut input);
    assert_eq!(
        pending(&input),
        [("shop/Deployment/batch", 1), ("shop/Deployment/web", 1)]
    );
}

#[test]
fn a_daemon_set_that_cannot_make_room_evicts_nothing_and_is_unplaced() {
    let agent = |priority, never_preempts, millicores| Pod {
        priority,
        never_preempts,
        ..pod("agent", millicores, 64)
    };
    for agent in [
        agent(0, false, 1500),
        agent(1000, true, 1500),
        agent(5, false, 3500),
    ] {
        let mut input = full_node_and(agent);
        assert!(preempt_for_daemon_sets(&mut input).is_empty() && input.pods.is_empty());
        assert_eq!(checked(&input).unplaced[0].workload, "agent");
    }
}
