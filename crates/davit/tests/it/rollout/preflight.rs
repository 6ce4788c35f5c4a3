//! The check before the first write: what it refuses, and what it must not.

use base64::Engine;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::bed::{
    Bed, SANDBOX, assert_shows, claim, config_map, definition, holding, objects, outcomes,
    under_both_helms, until, workload,
};

/// Asserts that a release with these objects is refused for `cause`, with nothing written for any release.
#[track_caller]
fn assert_refused(bed: &Bed, extra: &[Value], cause: &str) {
    let mut release = holding("web", extra);
    release["needs"] = json!(["first"]);
    bed.releases(json!([{"name": "first"}, release]));
    let before = bed.requests().len();
    bed.davit(&["apply"]).exits(1).says(cause);
    let requests = bed.requests().split_off(before);
    assert!(
        requests.iter().all(super::bed::writes_nothing),
        "{requests:?}"
    );
}

/// Waits until admission has learnt of a new rule, by which it refuses the release `web` with these objects.
fn until_refused(bed: &Bed, extra: &[Value]) {
    bed.releases(json!([holding("web", extra)]));
    until("the rule holds", || {
        bed.davit(&["diff", "--validate"]).code == Some(1)
    });
}

#[test]
fn an_immutable_field_is_named_before_anything_is_written() {
    under_both_helms(["immutable-3", "immutable-4"], |bed| {
        let (deployment, mut set) = (
            workload("Deployment", "one"),
            workload("StatefulSet", "one"),
        );
        bed.releases(json!([holding("web", &[deployment.clone(), set.clone()])]))
            .davit(&["apply"])
            .exits(0);
        let cause = format!(
            "Deployment {}/app: spec.selector: field is immutable. Keep the old value",
            bed.namespace
        );
        assert_refused(bed, &[workload("Deployment", "two"), set.clone()], &cause);
        assert_shows(&bed.davit(&["diff"]).exits(0), "! refused: spec.selector");
        bed.davit(&["diff", "--validate"]).exits(1);
        bed.davit(&["sync", "--preflight"])
            .exits(1)
            .says("field is immutable");
        set["spec"]["serviceName"] = "other".into();
        assert_refused(bed, &[deployment, set], "spec.serviceName: Forbidden");
    });
}

#[test]
fn a_change_that_needs_a_strategic_merge_is_accepted() {
    under_both_helms(["merged-3", "merged-4"], |bed| {
        let version = |port: u16, source: Value, volume: Value| {
            let mut deployment = workload("Deployment", "one");
            let pod = &mut deployment["spec"]["template"]["spec"];
            pod["volumes"] = json!([volume]);
            pod["containers"][0]["env"] = json!([source]);
            pod["containers"][0]["ports"] = json!([{"name": "web", "containerPort": port}]);
            let ports = json!([{"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}]);
            let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dns"}, "spec": {"ports": ports, "selector": {"port": port.to_string()}}});
            json!([holding("web", &[deployment, service])])
        };
        bed.releases(version(
            80,
            json!({"name": "A", "value": "a"}),
            json!({"name": "v", "emptyDir": {}}),
        ))
        .davit(&["apply"])
        .exits(0);
        let from_field =
            json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        bed.releases(version(
            81,
            from_field,
            json!({"name": "v", "configMap": {"name": "web"}}),
        ));
        until("all is accepted", || {
            objects(&bed.json(&["diff", "--validate"], 0), "check")
                == ["app accepted", "dns accepted"]
        });
        bed.davit(&["apply"]).exits(0);
    });
}

#[test]
fn what_helm_would_stumble_over_is_refused() {
    let bed = Bed::new("stumble");
    let mut misspelt = config_map("typo");
    misspelt["dta"] = json!({});
    // These two need no namespace to be found out.
    assert_refused(&bed, &[misspelt], ".dta: field not declared");
    assert_refused(&bed, &[config_map("Not_Valid")], "metadata.name: ");

    let old = json!({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "old"}});
    assert_refused(
        &bed,
        &[old],
        "does not serve PodDisruptionBudget in policy/v1beta1, but in policy/v1",
    );
    let custom =
        json!({"apiVersion": "nowhere.test/v1", "kind": "Widget", "metadata": {"name": "one"}});
    assert_refused(&bed, &[custom], "does not serve Widget");
    bed.davit(&["diff", "--validate", "--skip-diff-validation-on-install"])
        .exits(0);
    bed.put(config_map("by-hand"));
    assert_refused(&bed, &[config_map("by-hand")], "lacks helm's ownership");
    bed.davit(&["diff", "--validate", "--take-ownership"])
        .exits(0);
    assert_refused(
        &bed,
        &[config_map("first")],
        "release stumble/first creates it too",
    );

    let mut noise = vec![0; 900 << 10];
    rand_chacha::ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut noise);
    bed.folder.write(
        "app/large.txt",
        base64::engine::general_purpose::STANDARD.encode(noise),
    );
    assert_refused(&bed, &[], "largest file is large.txt");
}

#[test]
fn new_objects_that_exceed_a_quota_only_together_are_refused() {
    let bed = Bed::new("quota-sum");
    let hard = json!({"requests.storage": "2Gi", "count/deployments.apps": "1"});
    bed.put(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}));
    let claims = ["a", "b", "c"].map(claim);
    until_refused(&bed, &claims);
    assert_refused(&bed, &claims, "q has too little requests.storage");
    let mut deployments = [workload("Deployment", "one"), workload("Deployment", "two")];
    deployments[1]["metadata"]["name"] = "second".into();
    assert_refused(&bed, &deployments, "too little count/deployments.apps");
    let fitting = [claim("a"), claim("b"), workload("Deployment", "one")];
    bed.releases(json!([holding("web", &fitting)]))
        .davit(&["apply"])
        .exits(0);
}

#[test]
fn pod_security_quotas_and_policies_judge_a_pod_of_each_template() {
    let bed = Bed::new("admission");
    let mut deployment = workload("Deployment", "one");
    deployment["spec"]["template"]["spec"]["serviceAccountName"] = "own".into();
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}});
    let extra = [deployment, account];
    let level = |level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        SANDBOX.apply(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": bed.namespace, "labels": labels}})]).unwrap();
    };
    level("restricted");
    until_refused(&bed, &extra);
    assert_refused(&bed, &extra, "violates PodSecurity");
    level("privileged");

    let hard = json!({"requests.cpu": "1", "persistentvolumeclaims": "0"});
    bed.put(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}));
    until_refused(&bed, &[claim("data")]);
    assert_refused(&bed, &[claim("data")], "exceeded quota");
    assert_refused(&bed, &extra, "must specify requests.cpu");

    let (api, metadata) = (
        "admissionregistration.k8s.io/v1",
        json!({"name": "admission"}),
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}}});
    SANDBOX.apply(&[
        json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "object.metadata.name != 'banned'", "message": "that name is banned"}],
        }}),
        json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": {
            "policyName": "admission", "validationActions": ["Deny"], "matchResources": here,
        }}),
    ]).unwrap();
    until_refused(&bed, &[config_map("banned")]);
    assert_refused(&bed, &[config_map("banned")], "that name is banned");
}

#[test]
fn what_the_run_itself_provides_is_unchecked_and_then_checked_at_its_turn() {
    let bed = Bed::new("provided");
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let releases = |size: Value| {
        let widget = json!({"apiVersion": "provided.test/v1", "kind": "Widget", "metadata": {"name": "one"}, "size": size});
        let mut definer = holding("definer", &[definition("provided.test", schema.clone())]);
        definer["wait"] = true.into();
        json!([definer, holding("user", &[widget])])
    };
    let diff = bed
        .releases(releases("large".into()))
        .json(&["diff", "--validate"], 0);
    assert_eq!(
        objects(&diff, "check"),
        [
            "definer unchecked",
            "widgets.provided.test accepted",
            "one unchecked",
            "user unchecked"
        ]
    );
    assert_shows(
        &bed.davit(&["diff"]).exits(0),
        "? 1 unchecked: namespace provided does not exist yet",
    );
    assert_eq!(
        outcomes(&bed.davit(&["apply"]).exits(1)),
        ["definer installed", "user failed"]
    );
    assert!(bed.config_map("user").is_null());
    bed.releases(releases(1.into())).davit(&["apply"]).exits(0);
}

#[test]
fn a_hook_that_clears_the_way_is_no_reason_to_refuse() {
    let bed = Bed::new("cleared");
    bed.releases(json!([holding("web", &[workload("Deployment", "one")])]))
        .davit(&["apply"])
        .exits(0);
    let mut release = holding("web", &[workload("Deployment", "two")]);
    release["hooks"] = json!([{"events": ["presync"], "command": "kubectl", "args": ["delete", "deployment", "app", "-n", bed.namespace]}]);
    assert_eq!(
        objects(&bed.releases(json!([release])).json(&["diff"], 0), "check"),
        ["app unchecked"]
    );
    bed.davit(&["apply"]).exits(0);
}

#[test]
fn a_missing_right_is_unchecked_in_a_diff_and_refuses_an_apply() {
    let mut bed = Bed::new("rights");
    bed.restrict(&[bed.namespace], &["secrets", "configmaps"]);
    let diff = bed
        .releases(json!([holding("web", &[claim("data")])]))
        .json(&["diff", "--validate"], 0);
    assert_eq!(objects(&diff, "check"), ["data unchecked", "web accepted"]);
    assert_refused(
        &bed,
        &[claim("data")],
        "cannot get resource \"persistentvolumeclaims\"",
    );
}

#[test]
fn keep_going_deploys_to_the_clusters_that_answer() {
    let mut bed = Bed::new("one-down");
    // The port stays ours, and whatever connects to it is cut off.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let mut kubeconfig: Value =
        serde_json::from_slice(&fs_err::read(&bed.kubeconfig).unwrap()).unwrap();
    let user = kubeconfig["contexts"][0]["context"]["user"].clone();
    kubeconfig["clusters"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "down", "cluster": {"server": server}}));
    kubeconfig["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "down", "context": {"cluster": "down", "user": user}}));
    bed.kubeconfig = bed
        .folder
        .write("kubeconfig", kubeconfig.to_string())
        .path("kubeconfig");
    bed.releases(json!([{"name": "far", "kubeContext": "down"}, {"name": "near"}]));
    let (stopped, went_on) = (bed.start(&["apply"]), bed.start(&["apply", "--keep-going"]));
    assert!(outcomes(&stopped.wait().exits(1).says("--keep-going")).is_empty());
    assert_eq!(
        outcomes(&went_on.wait().exits(1).says("`down`")),
        ["far failed", "near installed"]
    );
}
