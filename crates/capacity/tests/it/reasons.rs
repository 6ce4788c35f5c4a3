//! An unplaced pod is told of the pool that came nearest, with a fix that can be followed.

use davit_capacity::{Input, POD_ENI, Pod, Pool, Requirement, keys};

use crate::support::{checked, group, input, labels, no_schedule, pod, tier, with_subnets};

/// A small pool for everything, a larger one, and a tainted one with GPUs.
fn three_pools(pod: Pod) -> Input {
    let mut input = input(tier("general", &["t3"]), vec![group(1, pod)]);
    input.pools.push(tier("large", &["m5"]));
    input.pools.push(Pool {
        taints: vec![no_schedule("nvidia.com/gpu")],
        ..tier("gpu", &["g5"])
    });
    input
}

fn requesting(resource: &str, amount: i64) -> Pod {
    let mut pod = pod("app", 100, 64);
    pod.requests.set(resource, amount);
    pod
}

#[track_caller]
fn assert_told(input: &Input, reason: &str, fix: &str) {
    let plan = checked(input);
    let told = &plan.unplaced[0];
    assert!(
        told.reason.contains(reason) && told.fix.contains(fix),
        "{told:?}"
    );
}

#[test]
fn a_gpu_pod_without_a_toleration_hears_of_the_gpu_pool() {
    assert_told(
        &three_pools(requesting("nvidia.com/gpu", 1)),
        "the taint nvidia.com/gpu:NoSchedule of pool gpu",
        "add a toleration",
    );
}

#[test]
fn a_pod_too_large_hears_of_the_largest_pool_and_of_larger_types_only_if_there_are_any() {
    assert_told(
        &three_pools(pod("app", 100_000, 64)),
        "the most in pool large",
        "allow larger types in pool large",
    );
    assert_told(
        &three_pools(pod("app", 9_000_000, 64)),
        "the most in pool large",
        "no instance type has 9000",
    );
}

#[test]
fn a_pod_hears_of_the_pool_that_it_selects_even_if_that_can_launch_nothing() {
    let selecting = Pod {
        node_selector: labels(&[("tier", "large")]),
        ..pod("app", 100, 64)
    };
    let mut input = with_subnets(three_pools(selecting), &[100]);
    let subnets = std::mem::take(&mut input.pools[1].subnets);
    assert_told(
        &input,
        "pool large can launch nothing",
        "subnetSelectorTerms",
    );

    input.pools[1].subnets = subnets;
    input.pools[1]
        .requirements
        .push(Requirement::one_of(keys::ARCH, ["arm64"]));
    assert_told(
        &input,
        "pool large can launch nothing",
        "the requirement on kubernetes.io/arch of pool large",
    );
}

#[test]
fn a_pod_hears_of_the_pool_that_meets_most_of_its_selector() {
    let selecting = Pod {
        node_selector: labels(&[("tier", "large"), (keys::ARCH, "arm64")]),
        ..pod("app", 100, 64)
    };
    assert_told(
        &three_pools(selecting),
        "kubernetes.io/arch=arm64, and pool large has amd64",
        "kubernetes.io/arch=arm64",
    );
}

#[test]
fn the_fix_for_a_missing_resource_says_where_it_comes_from() {
    for (resource, fix) in [
        (
            "aws.amazon.com/neuroncore",
            "add a pool for one: inf1, inf2, trn1",
        ),
        (POD_ENI, "set ENABLE_POD_ENI=true"),
        (
            "hugepages-2Mi",
            "start nodes that have hugepages-2Mi beforehand",
        ),
        ("nvidia.com/mig-1g.5gb", "davit launches no node for it"),
    ] {
        assert_told(&three_pools(requesting(resource, 1)), resource, fix);
    }
}
