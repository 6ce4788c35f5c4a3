use std::time::Duration;

use davit_capacity::{Catalogue, Cni, VpcCni};
use davit_cloud::sim::{self, Config, NoAddress, Simulator};
use davit_cloud::{Cloud, Filter};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::{account, config, launch};

async fn node(config: Config, cni: VpcCni, kind: &str, max_pods: u32) -> (Simulator, String) {
    let config = Config {
        cni: Cni::Vpc(cni),
        ..config
    };
    let cloud = account(config, &format!("--max-pods={max_pods}")).await;
    let id = launch(&cloud, kind).await;
    (cloud, id)
}

fn fill(cloud: &Simulator, id: &str, pods: u32) {
    for pod in 0..pods {
        cloud.assign_address(id, &pod.to_string()).unwrap();
    }
}

fn held(cloud: &Simulator) -> u32 {
    cloud.machines()[0].addresses_held
}

/// The rows are the worked examples in the docs of aws/amazon-vpc-cni-k8s (Apache-2.0).
#[tokio::test(start_paused = true)]
async fn the_pool_grows_as_in_the_published_examples() {
    let rows: Vec<_> = include_str!("cni-vectors.csv").lines().skip(1).collect();
    assert_eq!(rows.len(), 32);
    for row in rows {
        let cells: Vec<_> = row.split(',').collect();
        let number = |column: usize| cells[column].parse::<u32>().unwrap();
        let cni = VpcCni {
            prefix_delegation: cells[1] == "prefix",
            warm_enis: number(3),
            warm_prefixes: number(3),
            warm_ips: number(4),
            minimum_ips: number(5),
            ..VpcCni::default()
        };
        let (cloud, id) = node(config("10.0.0.0/22"), cni, cells[2], 250).await;
        fill(&cloud, &id, number(6));
        let own = [Filter::new("attachment.instance-id", [id])];
        let interfaces = cloud.describe_network_interfaces(&own).await.unwrap();
        let total: u32 = interfaces.iter().map(|i| i.addresses_held()).sum();
        assert_eq!(
            (interfaces.len() as u32, total),
            (number(7), number(9)),
            "{row}"
        );
        assert_eq!(cloud.free_addresses("a"), 1019 - total, "{row}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_node_takes_more_than_the_planner_reserves_or_serves_fewer_pods() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let catalogue = Catalogue::embedded();
    for _ in 0..400 {
        let kinds = [
            "t3.small",
            "m5.large",
            "c6a.4xlarge",
            "m4.xlarge",
            "m5.24xlarge",
        ];
        let kind = catalogue.get(kinds.choose(&mut rng).unwrap()).unwrap();
        let settings = VpcCni {
            warm_enis: rng.random_range(0..3),
            warm_prefixes: rng.random_range(0..3),
            warm_ips: *[0, 0, 1, 5, 20].choose(&mut rng).unwrap(),
            minimum_ips: *[0, 0, 0, 10, 40].choose(&mut rng).unwrap(),
            prefix_delegation: rng.random_bool(0.4),
            max_enis: *[None, None, Some(2)].choose(&mut rng).unwrap(),
            trunk: rng.random_bool(0.2),
            custom_networking: rng.random_bool(0.2),
            pod_subnets: [("us-east-1a".into(), "b".into())].into(),
        };
        let cni = Cni::Vpc(settings.clone());
        let max_pods = rng.random_range(1..120);
        let (cloud, id) = node(config("10.0.0.0/20"), settings, &kind.name, max_pods).await;
        let case = format!("{} with {max_pods} pods, {cni:?}", kind.name);
        for pod in 0..max_pods.min(cni.pod_addresses(kind)) {
            assert!(
                cloud.assign_address(&id, &pod.to_string()).is_ok(),
                "pod {pod} on {case}"
            );
        }
        let reserved = cni.reservation(kind, max_pods, 0).total();
        assert!(
            held(&cloud) <= reserved,
            "{} > {reserved} on {case}",
            held(&cloud)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn addresses_are_taken_one_step_at_a_time() {
    let slow = Config {
        cni_step_time: Duration::from_secs(5),
        ..config("10.0.0.0/24")
    };
    let (cloud, id) = node(slow, VpcCni::default(), "m5.large", 29).await;
    assert_eq!(cloud.assign_address(&id, "pod"), Err(NoAddress::Growing));
    assert_eq!(held(&cloud), 1);
    sleep(Duration::from_secs(5)).await;
    cloud.assign_address(&id, "pod").unwrap();
    assert_eq!(held(&cloud), 10);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(held(&cloud), 20);
}

#[tokio::test(start_paused = true)]
async fn a_pod_in_a_full_subnet_waits_until_others_make_room() {
    let cloud = account(config("10.0.0.0/27"), "").await;
    assert_eq!(cloud.take_addresses("a", 24), 24);
    let id = launch(&cloud, "m5.large").await;
    fill(&cloud, &id, 2);
    assert_eq!(
        cloud.assign_address(&id, "third"),
        Err(NoAddress::SubnetFull("a".into()))
    );
    assert_eq!(cloud.shortfalls().len(), 1);
    cloud.return_addresses("a");
    cloud.assign_address(&id, "third").unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_node_serves_no_more_pods_than_its_interfaces_hold() {
    let (cloud, id) = node(config("10.0.0.0/24"), VpcCni::default(), "m5.large", 29).await;
    fill(&cloud, &id, 27);
    assert_eq!(
        cloud.assign_address(&id, "more"),
        Err(NoAddress::NodeFull(27))
    );
    assert_eq!(cloud.shortfalls(), []);
}

#[tokio::test(start_paused = true)]
async fn a_fragmented_subnet_has_free_addresses_and_no_prefix() {
    let mut config = config("10.0.0.0/24");
    config.subnets[0].available_addresses = 130;
    config.faults.scattered_addresses = true;
    let cni = VpcCni {
        prefix_delegation: true,
        ..VpcCni::default()
    };
    let (cloud, id) = node(config, cni, "m5.large", 110).await;
    assert_eq!(
        cloud.assign_address(&id, "pod"),
        Err(NoAddress::SubnetFull("a".into()))
    );
    assert_eq!(cloud.free_addresses("a"), 129);
}

#[tokio::test(start_paused = true)]
async fn further_interfaces_go_to_the_freest_subnet_tagged_for_the_cni() {
    let mut config = config("10.0.0.0/24");
    let mut pods = sim::subnet("pods", "us-east-1a", "10.2.0.0/22".parse().unwrap());
    pods.tags
        .insert("kubernetes.io/role/cni".into(), "1".into());
    config.subnets.push(pods);
    let (cloud, id) = node(config, VpcCni::default(), "m5.large", 29).await;
    fill(&cloud, &id, 20);
    assert_eq!(
        (cloud.free_addresses("a"), cloud.free_addresses("pods")),
        (241, 999)
    );
}

#[tokio::test(start_paused = true)]
async fn a_freed_address_cools_down_and_empty_interfaces_go_back() {
    let cooling = Config {
        address_cooldown: Duration::from_secs(30),
        ..config("10.0.0.0/24")
    };
    let (cloud, id) = node(cooling, VpcCni::default(), "m5.large", 29).await;
    fill(&cloud, &id, 27);
    (0..27).for_each(|pod| cloud.release_address(&id, &pod.to_string()));
    assert_eq!(cloud.assign_address(&id, "next"), Err(NoAddress::Growing));
    sleep(Duration::from_secs(60)).await;
    assert_eq!(held(&cloud), 10);
    cloud.assign_address(&id, "next").unwrap();
}

#[tokio::test(start_paused = true)]
async fn pods_take_nothing_from_the_subnet_without_the_vpc_cni_over_ipv4() {
    for cni in [Cni::Overlay, Cni::Ipv6] {
        let cloud = account(
            Config {
                cni,
                ..config("10.0.0.0/28")
            },
            "",
        )
        .await;
        let id = launch(&cloud, "m5.large").await;
        fill(&cloud, &id, 100);
        assert_eq!(cloud.free_addresses("a"), 10);
    }
}
