//! Which nodes are bought.

use davit_capacity::{Catalogue, Disk, MEMORY, Resources, Usd};

use crate::support::{
    MIB, checked, daemon_set, families, group, input, instance_types, pod, types, with_subnets,
};

#[test]
fn two_smaller_nodes_win_over_a_more_expensive_large_one() {
    let mut input = input(
        families(&["c6a"]),
        vec![group(1, pod("web", 1000, 0)), group(1, pod("db", 3000, 0))],
    );
    input.options.allowance = true;
    let plan = checked(&input);
    assert_eq!(instance_types(&plan), ["c6a.large", "c6a.xlarge"]);
    assert_eq!(plan.hourly_cost, Usd::from_dollars(0.2295));
}

#[test]
fn two_pods_too_many_do_not_double_the_node() {
    let plan = checked(&input(
        families(&["c6a"]),
        vec![group(17, pod("web", 1000, 1024))],
    ));
    assert_eq!(instance_types(&plan), ["c6a.4xlarge", "c6a.xlarge"]);
    assert_eq!(plan.hourly_cost, Usd::from_dollars(0.765));
}

#[test]
fn large_disks_make_one_large_node_cheaper_than_two_small_ones() {
    let pods = vec![group(1, pod("web", 1000, 0)), group(1, pod("db", 3000, 0))];
    let mut input = input(families(&["c6a"]), pods);
    // 1,000 GiB cost $80 a month.
    input.pools[0].disks = vec![Disk::gp3(1000)];
    let plan = checked(&input);
    assert_eq!(instance_types(&plan), ["c6a.2xlarge"]);
    assert_eq!(
        (plan.hourly_cost, plan.disk_hourly_cost),
        (Usd(415_589), Usd(109_589))
    );
}

#[test]
fn a_disk_costs_its_size_and_its_speed_at_the_rates_of_its_region() {
    let disk = |volume_type: &str, gib, iops, throughput| Disk {
        volume_type: volume_type.to_owned(),
        gib,
        iops,
        throughput,
    };
    let virginia = Catalogue::new(Vec::new(), "test");
    let sao_paulo =
        (virginia.clone()).with_disk_rates([("gp3".to_owned(), Disk::hourly_rate(0.152))].into());
    for (catalogue, disk, dollars_a_month) in [
        (&virginia, disk("gp3", 100, 3000, 125), 8.0),
        (&virginia, disk("gp3", 100, 5000, 250), 8.0 + 10.0 + 5.0),
        (&virginia, disk("gp2", 100, 0, 0), 10.0),
        (
            &virginia,
            disk("io2", 100, 40_000, 0),
            12.5 + 2080.0 + 364.0,
        ),
        (&sao_paulo, disk("gp3", 100, 0, 0), 15.2),
    ] {
        let found = catalogue.disk_price(std::slice::from_ref(&disk)).dollars() * 730.0;
        assert!((found - dollars_a_month).abs() < 0.01, "{disk:?}: {found}");
    }
}

#[test]
fn a_type_seen_to_be_smaller_is_not_launched_again() {
    let mut input = input(families(&["c5"]), vec![group(1, pod("web", 100, 3100))]);
    assert_eq!(instance_types(&checked(&input)), ["c5.large"]);
    input.pools[0].learned.insert(
        "c5.large".to_owned(),
        Resources::default().with(MEMORY, 3034 * MIB),
    );
    assert_eq!(instance_types(&checked(&input)), ["c5.xlarge"]);
}

#[test]
fn daemon_sets_take_their_share_of_each_node() {
    let mut input = input(families(&["c6a"]), vec![group(1, pod("web", 15_000, 1024))]);
    assert_eq!(instance_types(&checked(&input)), ["c6a.4xlarge"]);
    input.daemon_sets.push(daemon_set(pod("agent", 1630, 0)));
    assert_eq!(instance_types(&checked(&input)), ["c6a.8xlarge"]);
}

#[test]
fn the_json_has_the_promised_fields() {
    let plan = checked(&with_subnets(
        input(
            types(&["c6a.4xlarge"]),
            vec![group(17, pod("web", 1000, 1024))],
        ),
        &[32],
    ));
    let json = serde_json::to_value(plan).unwrap();
    let promised = serde_json::json!({
        "/fits": false, "/hourlyCost": 0.612,
        "/newNodes/0/pool": "general", "/newNodes/0/instanceType": "c6a.4xlarge", "/newNodes/0/zone": "us-east-1a",
        "/newNodes/0/subnet": "subnet-a", "/newNodes/0/capacityType": "on-demand", "/newNodes/0/hourlyCost": 0.612,
        "/newNodes/0/maxPods": 29, "/newNodes/0/addresses": 30, "/newNodes/0/reserved": 30, "/newNodes/0/pods": {"web": 15},
        "/subnets/0/id": "subnet-a", "/subnets/0/zone": "us-east-1a", "/subnets/0/free": 32, "/subnets/0/needed": 30,
        "/subnets/0/reserved": 30, "/unplaced/0/workload": "web", "/unplaced/0/count": 2,
        "/unplaced/0/reason": "subnet-a: a c6a.4xlarge needs at least 30 addresses, 2 are left",
    });
    for (pointer, value) in promised.as_object().unwrap() {
        assert_eq!(json.pointer(pointer), Some(value), "{pointer}");
    }
}

#[test]
fn the_allowance_comes_on_top_of_the_tight_plan_and_is_shown_apart() {
    let pods = vec![
        group(40, pod("web", 350, 64)),
        group(20, pod("db", 7000, 64)),
    ];
    let mut input = input(types(&["c6a.2xlarge"]), pods);
    input.pods.insert(0, group(6, pod("api", 3000, 64)));
    let tight = checked(&input);
    input.options.allowance = true;
    let padded = checked(&input);
    assert!(
        tight.allowance_hourly_cost == Usd(0) && padded.new_nodes.iter().any(|node| node.allowance)
    );
    assert_eq!(
        padded.hourly_cost,
        tight.hourly_cost + padded.allowance_hourly_cost
    );
}
