//! What a plan does not know, and pools that it cannot use.

use serde_json::{Value, json};

use super::{Plan, capacity, node, object, run, running, web, with, workload, yaml};
use crate::support::{Folder, repository};

/// A pool and a class of this name, with one field of the class set.
fn pool_with(name: &str, pointer: &str, field: Value) -> Vec<Value> {
    let [pool, class] = capacity("m6a").try_into().unwrap();
    let pool = with(pool, "/spec/template/spec/nodeClassRef/name", name.into());
    [pool, with(class, pointer, field)]
        .map(|object| with(object, "/metadata/name", name.into()))
        .into()
}

fn refused_pools() -> [(Vec<Value>, &'static str); 4] {
    let auto_mode = json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
    let [pool, _] = pool_with("odd", "/spec/role", "node".into())
        .try_into()
        .unwrap();
    [
        (
            pool_with(
                "odd",
                "/spec/placementGroupSelector",
                json!({"name": "close"}),
            ),
            "placementGroupSelector",
        ),
        (
            pool_with(
                "odd",
                "/spec/amiSelectorTerms",
                json!([{"alias": "al2@latest"}]),
            ),
            "AL2 is not supported",
        ),
        (
            pool_with(
                "odd",
                "/spec/amiSelectorTerms",
                json!([{"alias": "windows2022@latest"}]),
            ),
            "Windows nodes",
        ),
        (
            vec![with(pool, "/spec/template/spec/nodeClassRef", auto_mode)],
            "only an EC2NodeClass",
        ),
    ]
}

fn on_odd_pool() -> Value {
    web(1, json!({"nodeSelector": {"karpenter.sh/nodepool": "odd"}}))
}

#[test]
fn any_resource_that_describes_pods_and_is_not_counted_makes_the_plan_incomplete() {
    let pod = json!({"spec": {"containers": [{"name": "c"}]}});
    for (version, kind, spec, is_named) in [
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            json!({"a": {"b": {"c": [{"template": pod}]}}}),
            true,
        ),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            json!({"replicatedJobs": [{"replicas": 2}]}),
            true,
        ),
        (
            "example.com/v1",
            "Store",
            json!({"a": {"b": {"c": {"resources": {"limits": {"memory": "1Gi"}}}}}}),
            true,
        ),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", json!({}), true),
        (
            "argoproj.io/v1alpha1",
            "Rollout",
            json!({"workloadRef": {"kind": "Deployment", "name": "unseen"}}),
            true,
        ),
        (
            "karpenter.sh/v1alpha1",
            "NodeOverlay",
            json!({"priceAdjustment": "-40%", "requirements": [{"key": "team", "operator": "Exists"}]}),
            false,
        ),
        (
            "monitoring.coreos.com/v1",
            "ServiceMonitor",
            json!({"endpoints": [{"port": "web"}]}),
            false,
        ),
        (
            "kyverno.io/v1",
            "ClusterPolicy",
            json!({"rules": [{"validate": {"pattern": pod}}]}),
            false,
        ),
        (
            "keda.sh/v1alpha1",
            "ScaledObject",
            json!({"fallback": {"replicas": 2}}),
            false,
        ),
        (
            "example.com/v1",
            "Backup",
            json!({"resources": {"requests": {"storage": "1Gi"}}}),
            false,
        ),
    ] {
        let plan = Plan::of(
            &[object(version, kind, "thing", spec), web(1, json!({}))],
            &[],
        );
        let named = plan.0["uncounted"].to_string().contains("thing");
        assert_eq!(
            (named, &plan.0["complete"]),
            (is_named, &json!(!is_named)),
            "{kind}"
        );
    }
}

#[test]
fn an_incomplete_plan_says_so_first_and_fails_only_under_strict() {
    let manifests = [
        object("example.com/v1", "Cache", "a", json!({"replicas": 3})),
        web(1, json!({})),
    ];
    let text = run(&manifests, &[], &[]).exits(0).stdout;
    assert!(
        text.starts_with("The plan is incomplete.")
            && text.find("default/Cache/a") < text.find("Cost by"),
        "{text}"
    );
    assert!(
        run(&manifests, &[], &["-o=markdown"])
            .stdout
            .starts_with("### ⚠️")
    );
    assert!(
        run(&manifests, &[], &["-o=html"])
            .stdout
            .contains("<header class=\"incomplete\">")
    );
    run(&manifests, &[], &["--strict"]).exits(4);
    run(&manifests[1..], &[], &["--strict"]).exits(0);
}

#[test]
fn pods_that_kube_scheduler_does_not_place_by_known_rules_are_named() {
    for (fields, words, planned) in [
        (
            json!({"schedulingGates": [{"name": "wait"}]}),
            "schedulingGates",
            2,
        ),
        (json!({"schedulerName": "volcano"}), "volcano", 2),
        (
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
            "resourceClaims",
            0,
        ),
    ] {
        let plan = Plan::of(&[web(2, fields)], &[]);
        plan.mentions("uncounted", words);
        assert_eq!(plan.pods("Deployment/web"), planned);
    }
    assert_eq!(
        Plan::of(
            &[web(1, json!({"schedulerName": "default-scheduler"}))],
            &[]
        )
        .0["complete"],
        true
    );
}

#[test]
fn system_daemon_sets_are_missed_only_if_they_are_missing() {
    let app = web(1, json!({}));
    Plan::of(std::slice::from_ref(&app), &[]).mentions("unknown", "System DaemonSets");
    let plan = Plan::of(&[workload("DaemonSet", "kube-proxy", 0, "100m"), app], &[]);
    assert!(!plan.0["unknown"].to_string().contains("System DaemonSets"));
}

#[test]
fn a_snapshot_without_its_daemon_sets_cannot_size_new_nodes() {
    let pod = with(
        running(&web(1, json!({}))).remove(0),
        "/metadata/ownerReferences/0/kind",
        "DaemonSet".into(),
    );
    let cluster = [node("old", "us-east-1a", "2"), pod];
    let complete =
        |cpu| Plan::of(&[workload("Deployment", "api", 1, cpu)], &cluster).0["complete"].clone();
    assert_eq!([complete("1"), complete("3")], [true, false]);
}

#[test]
fn a_pool_that_the_controller_would_refuse_places_nothing_and_stops_nothing() {
    for (pool, cause) in refused_pools() {
        let needed = Plan::of(&[pool.clone(), vec![on_odd_pool()]].concat(), &[]);
        needed.mentions("unplaced", cause);
        assert!(needed.list("newNodes").is_empty());
        let unused = Plan::of(&[pool, vec![web(1, json!({}))]].concat(), &[]);
        unused.mentions("warnings", cause);
        assert_eq!(unused.of_new_nodes("pool"), ["general"]);
    }
}

#[test]
fn a_refused_pool_of_a_fixed_size_lacks_its_nodes() {
    let [(mut pool, _), ..] = refused_pools();
    pool[0]["spec"]["replicas"] = 2.into();
    assert_eq!(Plan::of(&pool, &[]).unplaced(), 2);
}

#[test]
fn karpenter_launches_what_davits_controller_would_refuse() {
    let [(pool, cause), ..] = refused_pools();
    let plan = Plan::of(
        &[pool, vec![on_odd_pool()]].concat(),
        &[workload("Deployment", "karpenter", 2, "1")],
    );
    plan.mentions("warnings", cause);
    assert_eq!(plan.of_new_nodes("pool"), ["odd"]);
}

#[test]
fn an_unused_class_that_selects_no_subnet_stops_nothing() {
    let manifests = [
        pool_with("odd", "/spec/subnetSelectorTerms", json!([{"id": "none"}])),
        vec![web(1, json!({}))],
    ]
    .concat();
    let subnets = repository("examples/shop/subnets.json");
    let plan = Plan::from(run(
        &manifests,
        &[],
        &["-o=json", "--subnets", subnets.to_str().unwrap()],
    ));
    plan.mentions("warnings", "selects none of the 3 known subnets");
    assert_eq!(plan.of_new_nodes("pool"), ["general"]);
}

#[test]
fn a_changed_class_or_template_shows_the_nodes_that_it_replaces() {
    let [pool, class] = capacity("c6a").try_into().unwrap();
    let claim = yaml("
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-x, labels: {karpenter.sh/nodepool: general, karpenter.k8s.aws/instance-family: c6a}}
spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: []}
status: {providerID: 'aws:///us-east-1a/i-1', nodeName: old}
").remove(0);
    let defaults = json!({"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": 1, "httpTokens": "required"});
    let live = [
        pool.clone(),
        with(class.clone(), "/spec/metadataOptions", defaults),
        claim,
    ];
    let replaced = |changed: Value| {
        let folder = Folder::new();
        folder
            .write("live.json", json!(live).to_string())
            .write("new.json", changed.to_string());
        Plan::from(folder.davit(&[
            "plan",
            "--cluster=live.json",
            "--manifests=new.json",
            "-o=json",
        ]))
    };
    for (object, pointer, value, reason) in [
        (
            &class,
            "/spec/amiSelectorTerms/0/alias",
            json!("bottlerocket@latest"),
            "EC2NodeClass default has changed",
        ),
        (
            &class,
            "/spec/amiSelectorTerms/0/alias",
            json!("al2023@v20260101"),
            "its images by other terms",
        ),
        (
            &class,
            "/spec/userData",
            json!("echo"),
            "EC2NodeClass default has changed",
        ),
        (
            &class,
            "/spec/securityGroupSelectorTerms",
            json!([{"id": "sg-1"}]),
            "its security groups",
        ),
        (
            &class,
            "/spec/subnetSelectorTerms",
            json!([{"id": "subnet-1"}]),
            "its subnets",
        ),
        (
            &pool,
            "/spec/template/metadata/labels/team",
            json!("a"),
            "the template of pool general",
        ),
    ] {
        let plan = replaced(with(object.clone(), pointer, value));
        plan.mentions("replacedNodes", reason);
        plan.mentions("warnings", "1 node will be replaced");
        assert_eq!(plan.list("replacedNodes")[0]["node"], "old");
    }
    assert!(replaced(class).list("replacedNodes").is_empty());
}
