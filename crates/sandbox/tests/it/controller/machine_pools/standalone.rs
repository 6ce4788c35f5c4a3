//! Without Cluster API.

use std::collections::BTreeSet;
use std::time::Duration;

use davit_nodes::MachinePoolMode;
use davit_sandbox::AuditedRequest;
use serde_json::{Value, json};

use super::{Pool, patch, run, strings};
use crate::controller::{
    CLAIMS, NODES, SANDBOX, class, condition, delete, event, eventually, get, list, name, request,
    run_alone,
};

/// Names a file with another definition of MachinePool, such as Cluster API's own, to test against.
const OTHER_DEFINITION: &str = "DAVIT_TEST_MACHINEPOOL_CRD";

impl Pool {
    fn standalone(name: &'static str, replicas: u32) -> Self {
        if let Ok(file) = std::env::var(OTHER_DEFINITION) {
            run(
                "kubectl",
                &["apply", "--server-side", "--force-conflicts", "-f", &file],
            );
        }
        let pool = Self::new(name, MachinePoolMode::Standalone);
        SANDBOX.apply(&[class(name, &["roomy"])]).unwrap();
        SANDBOX.apply(&pool.objects(replicas)).unwrap();
        pool
    }

    /// Waits until references, counts, claims and instances agree.
    #[track_caller]
    fn agrees(&self, replicas: usize) {
        eventually(&format!("the pool agrees on {replicas}"), || {
            let (pool, nodes) = (get(&self.path()), list(NODES, self.name));
            let status = &pool["status"];
            let identity = |object: &Value| format!("{} {}", object["name"], object["uid"]);
            let refs = status["nodeRefs"].as_array().into_iter().flatten();
            let refs: BTreeSet<_> = refs.map(identity).collect();
            let counts = [
                "replicas",
                "readyReplicas",
                "availableReplicas",
                "upToDateReplicas",
            ];
            let agrees = self.infrastructure_agrees(replicas)
                && strings(&pool["spec"]["providerIDList"]) == self.provider_ids()
                && refs
                    == nodes
                        .iter()
                        .map(|node| identity(&node["metadata"]))
                        .collect()
                && [refs.len(), list(CLAIMS, self.name).len()] == [replicas; 2]
                && counts.iter().all(|count| status[count] == replicas)
                && status["observedGeneration"] == pool["metadata"]["generation"]
                && status["phase"] == "Running"
                && condition(&pool, "Ready")["status"] == "True";
            agrees.then_some(())
        });
    }

    fn await_end(&self) {
        eventually("the pool is gone", || {
            get(&self.path()).is_null().then_some(())
        });
        assert_eq!(get(&self.own_path()), Value::Null);
        assert_eq!(self.provider_ids(), [""; 0]);
        assert_eq!(
            [CLAIMS, NODES].map(|kind| list(kind, self.name).len()),
            [0, 0]
        );
        self.assert_had_every_right();
    }
}

#[test]
fn a_pool_scales_rolls_and_is_deleted_with_a_restart_in_each_stage() {
    let _alone = run_alone();
    let pool = Pool::standalone("staged", 0);
    let mut controller = pool.controller();
    pool.agrees(0);
    // The kill comes once the controller has begun on the change.
    let mut stage = |change: &dyn Fn()| {
        let before = list(CLAIMS, pool.name);
        change();
        eventually("the claims change", || {
            (list(CLAIMS, pool.name) != before).then_some(())
        });
        controller.task.abort();
        controller = pool.controller();
    };
    for replicas in [1, 20, 5] {
        stage(&|| pool.scale(replicas));
        pool.agrees(replicas);
    }

    let old = pool.provider_ids();
    stage(&|| {
        patch(
            &pool.own_path(),
            &json!({"spec": {"labels": {"revision": "2"}}}),
        )
    });
    eventually("every machine is new", || {
        let claims = list(CLAIMS, pool.name);
        let is_up = |claim: &&Value| {
            condition(claim, "Ready")["status"] == "True"
                && claim["metadata"]["deletionTimestamp"].is_null()
        };
        let available = claims.iter().filter(is_up).count();
        assert!(
            claims.len() <= 8 && available >= 4,
            "{available} of {}",
            claims.len()
        );
        (pool.provider_ids().iter().all(|id| !old.contains(id))).then_some(())
    });
    pool.agrees(5);

    stage(&|| drop(request("DELETE", &pool.path(), &Value::Null).unwrap()));
    pool.await_end();
}

#[test]
fn references_follow_a_node_that_is_created_again_or_doubled_and_then_cause_no_request() {
    let _alone = run_alone();
    let pool = Pool::standalone("followed", 2);
    let controller = pool.controller();
    pool.agrees(2);
    let (ids, node) = (pool.provider_ids(), list(NODES, pool.name).remove(0));
    let copy = |name: &str| {
        let metadata = json!({"name": name, "labels": node["metadata"]["labels"]});
        let copy = json!({"metadata": metadata, "spec": node["spec"], "status": node["status"]});
        request("POST", NODES, &copy).unwrap()
    };

    delete(NODES, name(&node));
    assert_ne!(
        copy(name(&node))["metadata"]["uid"],
        node["metadata"]["uid"]
    );
    pool.agrees(2);

    copy("twin");
    event("MultipleNodesFound", "twin");
    eventually("neither twin is referred to", || {
        let pool = get(&pool.path());
        let is_told = condition(&pool, "NodeReferencesUnique")["status"] == "False";
        (is_told && pool["status"]["nodeRefs"].as_array()?.len() == 1).then_some(())
    });
    delete(NODES, "twin");
    pool.agrees(2);
    assert_eq!(pool.provider_ids(), ids);

    eventually("no condition tells of the duplicate", || {
        let holds = |object: &Value, kind| condition(object, kind)["status"] == "True";
        let pools = [get(&pool.path()), get(&pool.own_path())];
        let claims = list(CLAIMS, pool.name);
        (pools.iter().all(|pool| holds(pool, "NodeReferencesUnique"))
            && claims
                .iter()
                .all(|claim| holds(claim, "ConsistentStateFound")))
        .then_some(())
    });
    controller.stop();

    // Each refresh has every pool reconciled, and shows as a write of the subnets.
    let start = pool.requests().len();
    let _controller =
        pool.controller_with(|options| options.refresh_interval = Duration::from_millis(200));
    let requests = eventually("the controller has refreshed five times", || {
        let requests = pool.requests().split_off(start);
        let refreshes = requests
            .iter()
            .filter(|request| request.uri.contains("davit-subnets"));
        (refreshes.count() > 5).then_some(requests)
    });
    let nodes = list(NODES, pool.name);
    let own: Vec<_> = nodes.iter().map(name).chain([pool.name]).collect();
    let is_about_the_pool =
        |request: &&AuditedRequest| own.iter().any(|name| request.uri.contains(name));
    assert_eq!(requests.iter().find(is_about_the_pool), None);
    let of_nodes = requests.iter().filter(|one| one.uri.contains("/nodes"));
    let lists = of_nodes.clone().filter(|one| one.verb == "list");
    assert_eq!(lists.count(), 1, "{:#?}", Vec::from_iter(of_nodes));
    request("DELETE", &pool.path(), &Value::Null).unwrap();
    pool.await_end();
}
