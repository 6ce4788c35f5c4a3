//! How often EC2 is asked, when there are many nodes or interfaces.

use davit_cloud::sim::{self, Config};
use davit_nodes::cluster::Kind;

use crate::world::store::metadata;
use crate::world::{World, account, claim};

async fn with_nodes(account: Config, nodes: usize) -> World {
    let mut world = World::started(account);
    (0..nodes).for_each(|at| world.apply(claim(&format!("n{at}"))));
    world.until_ready(nodes).await;
    world
}

#[tokio::test(start_paused = true)]
async fn instances_that_are_taken_over_or_ended_together_are_looked_up_together() {
    const NODES: usize = 80;
    let mut slow_to_end = account(&["m5.large"], &[("a", 4000)]);
    slow_to_end.shutdown_time = std::time::Duration::from_mins(1);
    let mut world = with_nodes(slow_to_end, NODES).await;
    let names = || (0..NODES).map(|at| format!("n{at}"));
    let calls = |world: &World| world.cloud.calls("DescribeInstances");

    world.kill();
    for name in names() {
        world.edit(Kind::NodeClaim, &name, |claim| {
            metadata(claim).annotations = None
        });
    }
    let before = calls(&world);
    world.restart();
    world.run(30).await;
    let claims = world.claims();
    assert!((claims.iter()).all(|claim| claim.annotation("davit.dev/launch").is_some()));
    assert!(calls(&world) - before <= 5, "{}", calls(&world) - before);

    // One call for each would make 960 in that minute.
    let before = calls(&world);
    names().for_each(|name| world.delete(Kind::NodeClaim, &name));
    world.until_ready(0).await;
    assert!(world.cloud.machines().is_empty());
    assert!(calls(&world) - before < 120, "{}", calls(&world) - before);
}

/// How often the interfaces are read in a minute in which a node ends every 3 s.
async fn readings_beside(foreign_interfaces: u32) -> usize {
    let mut config = account(&["m5.large"], &[("a", 4000)]);
    let roomy = sim::subnet("subnet-a", "us-east-1a", "10.0.0.0/18".parse().unwrap());
    config.subnets[0].cidr = roomy.cidr;
    config.subnets[0].available_addresses = roomy.available_addresses;
    let mut world = with_nodes(config, 20).await;
    for _ in 0..foreign_interfaces {
        world.cloud.take_addresses("subnet-a", 1);
    }
    world.run(61).await;
    let before = world.cloud.calls("DescribeNetworkInterfaces");
    for at in 0..20 {
        world.delete(Kind::NodeClaim, &format!("n{at}"));
        world.run(3).await;
    }
    world.cloud.calls("DescribeNetworkInterfaces") - before
}

#[tokio::test(start_paused = true)]
async fn thousands_of_interfaces_are_read_less_often_than_a_few() {
    let (few, thousands) = (readings_beside(0).await, readings_beside(4500).await);
    assert!(
        few >= 8 && (2..=3).contains(&thousands),
        "{few} and {thousands}"
    );
}
