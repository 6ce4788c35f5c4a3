//! Beside Cluster API, and in the wrong mode. The whole contract is played on a real API server, in
//! the sandbox's tests.

use davit_nodes::MachinePoolMode;
use davit_nodes::cluster::{Kind, Object};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::fixture::{ROOMY, in_mode, infrastructure, key, machine_pool, standalone};
use crate::world::{World, account, class, with};

const FINALIZER: &str = "machinepool.cluster.x-k8s.io";

fn provider() -> World {
    let mode = MachinePoolMode::Provider {
        cluster: key("home"),
    };
    in_mode(account(&["m5.large"], &ROOMY), mode)
}

fn booting_from(secret: &str, replicas: usize) -> Value {
    let at = "/spec/template/spec/bootstrap/dataSecretName";
    let pool = with(machine_pool(replicas), at, json!(secret));
    with(pool, "/metadata/finalizers", json!([FINALIZER]))
}

impl World {
    /// With a pool that Cluster API has taken up, and the Secret `boot`.
    fn with_owned_pool(mut self, pool: Value) -> Self {
        self.apply(with(class(), "/spec/amiFamily", json!("Custom")));
        self.apply(pool);
        let owner = json!([self.pool().controller_owner_ref(&())]);
        self.apply(with(infrastructure(), "/metadata/ownerReferences", owner));
        self.set_secret("boot", b"#!/bin/sh\nkubelet --node-labels=boot=first");
        self
    }

    fn set_secret(&self, name: &str, value: &[u8]) {
        self.store.lock().secrets.insert(key(name), value.to_vec());
    }

    fn machine_names(&self) -> Vec<String> {
        let objects = self.store.lock();
        let machines = objects.of(Kind::DavitMachine);
        machines.map(|machine| machine.target().key.name).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn each_mode_refuses_the_others_cluster() {
    let deployment = json!({
        "kind": "Deployment",
        "metadata": {"name": "core", "namespace": "capi-system", "labels": {"cluster.x-k8s.io/provider": "cluster-api"}},
        "spec": {"selector": {}, "template": {}},
    });
    let elsewhere = with(booting_from("boot", 1), "/spec/clusterName", json!("far"));
    for (mut world, objects, words) in [
        (
            standalone(&ROOMY),
            vec![deployment, machine_pool(1)],
            "WrongMode: Cluster API manages the pools here (Deployment capi-system/core)",
        ),
        (
            standalone(&ROOMY),
            vec![booting_from("", 1)],
            "WrongMode: Cluster API manages the pools here (finalizer",
        ),
        (
            provider(),
            vec![machine_pool(1)],
            "WrongMode: no controller of Cluster API",
        ),
        (
            provider(),
            vec![elsewhere],
            "ForeignCluster: the pool is of Cluster infra/far",
        ),
        (provider(), vec![booting_from("boot", 1)], "WaitingForOwner"),
    ] {
        objects.into_iter().for_each(|object| world.apply(object));
        world.apply(infrastructure());
        let before = world.pool();
        world.until_it_says("Ready", words).await;
        world.run(120).await;
        assert_eq!((world.pool(), world.claims().len()), (before, 0));
        assert_eq!(world.infrastructure().finalizers().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn new_data_in_the_secret_is_for_new_machines_and_a_new_secret_rolls_the_pool() {
    let mut world = provider().with_owned_pool(booting_from("boot", 1));
    let booted = |world: &World| {
        let nodes = world.nodes().into_iter();
        let mut labels: Vec<_> = nodes.map(|node| node.labels()["boot"].clone()).collect();
        labels.sort();
        labels
    };
    world.until_ready(1).await;
    world.set_secret("boot", b"#!/bin/sh\nkubelet --node-labels=boot=second");
    world.apply(booting_from("boot", 2));
    world.until_ready(2).await;
    world.run(300).await;
    assert_eq!(booted(&world), ["first", "second"]);
    world.set_secret("other", b"#!/bin/sh\nkubelet --node-labels=boot=third");
    world.apply(booting_from("other", 2));
    assert_eq!(world.watch_roll(2).await, (3, 2));
    world.run(10).await;
    assert_eq!(booted(&world), ["third", "third"]);
    assert_eq!(world.machine_names().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_cannot_be_user_data_is_named_and_never_shown() {
    let large = "hunter2 ".repeat(3000);
    for (value, words) in [
        (None, "Secret infra/bad does not exist"),
        (Some(&b""[..]), "has no key `value`"),
        (Some(b"hunter2 \xff"), "is not text"),
        (Some(large.as_bytes()), "24000 bytes"),
    ] {
        let mut world = provider().with_owned_pool(booting_from("bad", 1));
        value.inspect(|value| world.set_secret("bad", value));
        world.until_it_says("ScalingUp", words).await;
        assert_eq!(world.provider_ids().len(), 0);
        let objects = world.store.lock();
        assert!(!format!("{:?}{:?}", objects.all, objects.events).contains("hunter2"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_node_of_an_ended_machine_is_left_to_cluster_api() {
    let mut world = provider().with_owned_pool(booting_from("boot", 1));
    world.kubernetes.keeps_dead_nodes = true;
    world.until_ready(1).await;
    world.apply(booting_from("boot", 0));
    world.until_ready(0).await;
    world.run(300).await;
    let node = world.nodes().remove(0).metadata;
    assert_eq!(node.deletion_timestamp, None);
    assert_eq!(node.finalizers.unwrap_or_default().len(), 0);
    assert_eq!(node.owner_references.unwrap_or_default().len(), 0);
    assert_eq!(
        (world.machine_names().len(), world.provider_ids().len()),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_paused_cluster_pauses_its_pools() {
    let mut world = provider().with_owned_pool(booting_from("boot", 1));
    world.until_ready(1).await;
    let mut pool = world.pool();
    pool.spec.replicas = 3;
    let conditions = &mut pool.status.get_or_insert_default().conditions;
    conditions.set_true("Paused", crate::world::store::EPOCH);
    world.store.lock().put(Object::MachinePool(Box::new(pool)));
    world.run(300).await;
    assert_eq!(
        (world.claims().len(), &world.says("Paused")[..4]),
        (1, "True")
    );
}

#[tokio::test(start_paused = true)]
async fn it_serves_a_cluster_that_is_not_eks_if_its_nodes_are_in_the_account() {
    let mut world = provider();
    world.options.cluster_name = "kubeadm".into();
    world.restart();
    let refusal = world.ending().await.unwrap().unwrap_err().to_string();
    assert!(
        refusal.contains("no EKS cluster named kubeadm"),
        "{refusal}"
    );

    let mut world = provider().with_owned_pool(booting_from("boot", 1));
    world.until_ready(1).await;
    world.options.cluster_name = "kubeadm".into();
    world.restart();
    world.apply(booting_from("boot", 2));
    world.run(1800).await;
    assert_eq!((world.available(), world.is_down()), (2, false));
}
