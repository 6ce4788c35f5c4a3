//! Beside Cluster API, whose side of the contract the test plays.

use davit_nodes::MachinePoolMode;
use davit_nodes::cluster::Key;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{Pool, patch, strings};
use crate::controller::{
    NODES, SANDBOX, class, condition, delete, eventually, get, list, name, request, run_alone,
};

const MACHINES: &str = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines";
const OWN_MACHINES: &str =
    "/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/default/davitmachines";
const OF_POOL: &str =
    "labelSelector=cluster.x-k8s.io/pool-name%3Dprovided,cluster.x-k8s.io/cluster-name%3Dhome";

fn items(collection: &str) -> Vec<Value> {
    let list = get(&format!("{collection}?{OF_POOL}"));
    list["items"].as_array().unwrap().clone()
}

fn as_controller(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true})
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// One pass of Cluster API's MachinePool and Machine controllers, as its contract describes them.
fn play_cluster_api(pool: &Pool) {
    let own = get(&pool.own_path());
    if own["status"]["ready"] == true {
        assert_eq!(own["status"]["initialization"]["provisioned"], true);
        assert_eq!(own["status"]["infrastructureMachineKind"], "DavitMachine");
        let listed = &own["spec"]["providerIDList"];
        // It deletes the Node of a machine that leaves the list, without a drain.
        let (before, live) = (get(&pool.path()), pool.provider_ids());
        for id in strings(&before["spec"]["providerIDList"]) {
            let is_retired = !strings(listed).contains(&id);
            assert!(
                !is_retired || !live.iter().any(|own| own == id),
                "{id} still runs"
            );
        }
        patch(&pool.path(), &json!({"spec": {"providerIDList": listed}}));
    }
    for machine in items(OWN_MACHINES).iter().filter(|one| !is_deleting(one)) {
        let (name, metadata) = (name(machine), &machine["metadata"]);
        let mut owners = metadata["ownerReferences"].as_array().unwrap().clone();
        if owners.iter().all(|owner| owner["controller"] != true) {
            let named = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DavitMachine", "name": name});
            let made = json!({
                "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine",
                "metadata": {"name": name, "labels": metadata["labels"], "finalizers": ["machine.cluster.x-k8s.io"]},
                "spec": {"infrastructureRef": named},
            });
            owners.push(as_controller(&request("POST", MACHINES, &made).unwrap()));
            let owned = json!({"metadata": {"ownerReferences": owners}});
            patch(&format!("{OWN_MACHINES}/{name}"), &owned);
        }
    }
    for machine in items(MACHINES).iter().filter(|one| is_deleting(one)) {
        if request(
            "DELETE",
            &format!("{OWN_MACHINES}/{}", name(machine)),
            &Value::Null,
        )
        .is_err()
        {
            let released = json!({"metadata": {"finalizers": []}});
            patch(&format!("{MACHINES}/{}", name(machine)), &released);
        }
    }
}

/// Plays on until each of so many instances has its DavitMachine and its Machine. Returns their names.
#[track_caller]
fn settle(pool: &Pool, replicas: usize) -> Vec<String> {
    eventually(&format!("there are {replicas} Machines"), || {
        play_cluster_api(pool);
        let (own, machines, ids) = (items(OWN_MACHINES), items(MACHINES), pool.provider_ids());
        let is_announced = |id: &String| {
            own.iter().any(|machine| {
                machine["spec"]["providerID"] == **id
                    && machine["status"]["initialization"]["provisioned"] == true
            })
        };
        let agrees = pool.infrastructure_agrees(replicas)
            && strings(&get(&pool.path())["spec"]["providerIDList"]) == ids
            && ids.iter().all(is_announced)
            && own.len() == replicas
            && own.iter().map(name).eq(machines.iter().map(name))
            && !machines.iter().any(is_deleting);
        agrees.then(|| own.iter().map(|machine| name(machine).to_owned()).collect())
    })
}

#[track_caller]
fn await_reason(pool: &Pool, reason: &str) {
    eventually(reason, || {
        (condition(&get(&pool.own_path()), "Ready")["reason"] == reason).then_some(())
    });
    assert_eq!(pool.provider_ids(), [""; 0]);
}

/// Takes the pool up step by step, and nothing is launched before the last.
fn take_up(pool: &Pool) {
    await_reason(pool, "WrongMode");
    let finalizers = json!(["machinepool.cluster.x-k8s.io"]);
    let foreign = json!({"metadata": {"finalizers": finalizers}, "spec": {"clusterName": "far"}});
    patch(&pool.path(), &foreign);
    await_reason(pool, "ForeignCluster");
    patch(&pool.path(), &json!({"spec": {"clusterName": "home"}}));
    await_reason(pool, "WaitingForOwner");
    let owners = [as_controller(&get(&pool.path()))];
    patch(
        &pool.own_path(),
        &json!({"metadata": {"ownerReferences": owners}}),
    );
    await_reason(pool, "WaitingForBootstrapData");
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "boot"},
        "stringData": {"value": "#!/bin/sh\nkubelet --node-labels=booted-from=secret"},
    });
    SANDBOX.apply(&[secret]).unwrap();
    let bootstrap = json!({"spec": {"bootstrap": {"dataSecretName": "boot"}}});
    patch(&pool.path(), &json!({"spec": {"template": bootstrap}}));
}

#[test]
fn the_provider_keeps_the_contract_and_writes_nothing_that_cluster_api_owns() {
    let _alone = run_alone();
    let definition = get(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/davitmachinepools.infrastructure.cluster.x-k8s.io",
    );
    assert_eq!(
        definition["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"],
        "v1beta2"
    );
    let pool = Pool::new(
        "provided",
        MachinePoolMode::Provider {
            cluster: Key::new("default", "home"),
        },
    );
    let refusal = pool.controller().ending().unwrap_err().to_string();
    assert!(refusal.contains("needs Cluster API"), "{refusal}");

    let mut custom = class(pool.name, &["roomy"]);
    custom["spec"]["amiFamily"] = "Custom".into();
    SANDBOX
        .apply(&[json!(davit_api::Machine::crd()), custom])
        .unwrap();
    SANDBOX.apply(&pool.objects(3)).unwrap();
    let controller = pool.controller();
    take_up(&pool);
    let first = settle(&pool, 3);
    let nodes = list(NODES, pool.name);
    let booted = nodes
        .iter()
        .filter(|node| node["metadata"]["labels"]["booted-from"] == "secret");
    assert_eq!(booted.count(), 3);

    delete(MACHINES, &first[0]);
    drop(controller);
    let _controller = pool.controller();
    let second = settle(&pool, 3);
    assert_eq!(
        first
            .iter()
            .map(|one| second.contains(one))
            .collect::<Vec<_>>(),
        [false, true, true]
    );

    // As the cluster autoscaler does.
    let annotated =
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": "yes"}}});
    for name in &first[1..] {
        patch(&format!("{MACHINES}/{name}"), &annotated);
    }
    drop(settle(&pool, 3));
    pool.scale(1);
    assert!(!first.contains(&settle(&pool, 1)[0]));

    request("DELETE", &pool.own_path(), &Value::Null).unwrap();
    eventually("the infrastructure and its machines are gone", || {
        play_cluster_api(&pool);
        (get(&pool.own_path()).is_null() && items(MACHINES).is_empty()).then_some(())
    });
    assert_eq!(
        (pool.provider_ids().len(), items(OWN_MACHINES).len()),
        (0, 0)
    );

    // The chart grants no right to write a MachinePool, or to change a Machine.
    pool.assert_had_every_right();
    assert_eq!(get(&pool.path())["status"], Value::Null);
    let requests = pool.requests();
    assert!(
        !requests
            .iter()
            .any(|r| r.verb == "delete" && r.uri.contains("/nodes/"))
    );
    patch(&pool.path(), &json!({"metadata": {"finalizers": []}}));
    request("DELETE", &pool.path(), &Value::Null).unwrap();
}
