//! A cluster as a release left it: no release is upgraded, no node drifts, and the JSON keeps its fields.

use std::path::Path;
use std::time::{Duration, Instant};

use davit_sandbox::{Options, Sandbox};
use serde_json::{Value, json};

use super::{assert_keeps, fields, project, read, releases};
use crate::support::{DAVIT, Folder, Ran};

struct Cluster {
    sandbox: Sandbox,
    folder: Folder,
}

impl Cluster {
    fn start() -> Self {
        let mut options = Options {
            controller: true,
            ..Options::default()
        };
        options.cloud.boot_time = Duration::from_secs(1);
        Self {
            sandbox: Sandbox::start(options).unwrap(),
            folder: project(),
        }
    }

    /// Runs a program that must succeed, and returns its output.
    #[track_caller]
    fn run(&self, program: &str, arguments: &str) -> String {
        let arguments: Vec<_> = arguments.split(' ').collect();
        let mut command = self.folder.command(program, &arguments);
        let ran = Ran::of(command.env("KUBECONFIG", self.sandbox.kubeconfig()));
        ran.exits(0).stdout
    }

    fn get(&self, arguments: &str) -> Vec<Value> {
        items(&self.run("kubectl", &format!("get {arguments} --output=json")))
    }

    /// Waits until the NodeClaims are as `holds` wants them, and returns them.
    fn until_claims(&self, what: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let deadline = Instant::now() + Duration::from_mins(5);
        loop {
            let claims = self.get("nodeclaims");
            if holds(&claims) {
                return claims;
            }
            assert!(Instant::now() < deadline, "never {what}: {claims:#?}");
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    /// Gives a running claim the `davit.dev/` annotations of a recorded one, and no others of that prefix.
    fn restore_annotations(
        &self,
        claim: &Value,
        recorded: &Value,
        edit: impl Fn(String) -> String,
    ) {
        let own = |claim: &Value| {
            let all = claim["metadata"]["annotations"]
                .as_object()
                .unwrap()
                .clone();
            all.into_iter()
                .filter(|(key, _)| key.starts_with("davit.dev/"))
        };
        let mut annotations: serde_json::Map<_, _> =
            own(claim).map(|(key, _)| (key, Value::Null)).collect();
        annotations.extend(own(recorded));
        let patch = json!({"metadata": {"annotations": annotations}}).to_string();
        let patch = patch.replace(instance_id(recorded), instance_id(claim));
        self.folder.write("patch.json", edit(patch));
        let arguments = format!(
            "patch nodeclaim {} --type=merge --patch-file=patch.json",
            name(claim)
        );
        self.run("kubectl", &arguments);
    }
}

fn items(list: &str) -> Vec<Value> {
    let list: Value = serde_json::from_str(list).unwrap();
    list["items"].as_array().unwrap().clone()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn instance_id(claim: &Value) -> &str {
    let provider_id = claim["status"]["providerID"].as_str().unwrap();
    provider_id.rsplit('/').next().unwrap()
}

fn has_condition(claim: &Value, kind: &str) -> bool {
    let mut conditions = claim["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == kind && condition["status"] == "True")
}

fn is_of_machine_pool(claim: &Value) -> bool {
    claim["metadata"]["labels"]["davit.dev/machine-pool"].is_string()
}

fn no_release_is_upgraded(cluster: &Cluster, release: &Path) {
    let mut records = items(&read(&release.join("helm-records.json")));
    for record in &mut records {
        let metadata = record["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| ["name", "namespace", "labels"].contains(&key.as_str()));
    }
    cluster.sandbox.apply(&records).unwrap();
    cluster.run(DAVIT, "diff --detailed-exitcode");
    cluster.run(DAVIT, "apply --detailed-exitcode");
    let after = cluster.get("secrets --namespace=released --selector=owner=helm");
    let contents = |records: &[Value]| -> Vec<Value> {
        records
            .iter()
            .map(|record| record["data"].clone())
            .collect()
    };
    assert_eq!(contents(&after), contents(&records));
}

/// The simulated account starts empty, so today's controller launches the machines. Their claims are
/// then given what the release stored.
fn no_node_drifts(cluster: &Cluster, release: &Path) {
    let recorded = items(&read(&release.join("nodeclaims.json")));
    let recorded_like = |claim: &Value| {
        let mut all = recorded.iter();
        all.find(|other| is_of_machine_pool(other) == is_of_machine_pool(claim))
            .unwrap()
    };
    cluster.run("kubectl", "apply --filename=capacity.yaml");
    cluster.run(DAVIT, "sync --provision --set=replicas=2");
    let claims = cluster.until_claims("are all Ready", |claims| {
        claims.len() == 3 && claims.iter().all(|claim| has_condition(claim, "Ready"))
    });
    let control = claims
        .iter()
        .find(|claim| !is_of_machine_pool(claim))
        .unwrap();
    for claim in claims.iter().filter(|claim| *claim != control) {
        cluster.restore_annotations(claim, recorded_like(claim), |patch| patch);
    }

    // The last claim names another image in its launch record. Once it has drifted, the controller
    // has read that record, and has judged the claims that were changed before it.
    let image = recorded_like(control)["status"]["imageID"]
        .as_str()
        .unwrap();
    cluster.restore_annotations(control, recorded_like(control), |patch| {
        patch.replace(image, "ami-00000000000000000")
    });
    let after = cluster.until_claims("does the control drift", |claims| {
        claims
            .iter()
            .any(|claim| name(claim) == name(control) && has_condition(claim, "Drifted"))
    });
    assert!(
        after.iter().map(name).eq(claims.iter().map(name)),
        "{after:#?}"
    );
    for claim in after.iter().filter(|claim| name(claim) != name(control)) {
        assert!(!has_condition(claim, "Drifted"), "{claim:#}");
        assert!(
            claim["metadata"]["deletionTimestamp"].is_null(),
            "{claim:#}"
        );
    }
}

fn the_json_keeps_its_fields(cluster: &Cluster, release: &Path) {
    // The documents were recorded with the replicas of the files, which leave room on a node.
    cluster.run(DAVIT, "sync --wait");
    for line in cluster.folder.read("documents.txt").lines() {
        let (document, arguments) = line.split_once(' ').unwrap();
        let parse = |text: String| fields(&serde_json::from_str(&text).unwrap());
        let released = parse(read(&release.join(format!("json/{document}.json"))));
        assert_keeps(arguments, &released, &parse(cluster.run(DAVIT, arguments)));
    }
}

/// The three parts are one test, since each needs the cluster that the one before has left.
#[test]
fn an_upgrade_of_davit_upgrades_no_release_drifts_no_node_and_keeps_the_json() {
    for release in releases() {
        let cluster = Cluster::start();
        no_release_is_upgraded(&cluster, &release);
        no_node_drifts(&cluster, &release);
        the_json_keeps_its_fields(&cluster, &release);
    }
}
