//! Which pods a deploy makes.

use serde_json::{Value, json};

use super::{Plan, apart_from, node, object, run, running, template, web, with, workload};

const RESOURCES: &str = "/spec/template/spec/containers/0/resources";

fn on_a_node(cpu: &str, deployment: &Value) -> Vec<Value> {
    [vec![node("old", "us-east-1a", cpu)], running(deployment)].concat()
}

fn new_image(deployment: &Value) -> Value {
    with(
        deployment.clone(),
        "/spec/template/spec/containers/0/image",
        "app:2".into(),
    )
}

#[test]
fn every_kind_of_workload_counts() {
    let job = json!({"parallelism": 5, "completions": 3, "template": template("job", "100m")});
    let hook = |name, events: &str| {
        with(
            object("batch/v1", "Job", name, job.clone()),
            "/metadata/annotations",
            json!({"helm.sh/hook": events}),
        )
    };
    let plan = Plan::of(
        &[
            workload("Deployment", "web", 4, "100m"),
            workload("StatefulSet", "db", 2, "100m"),
            workload("ReplicaSet", "old", 6, "100m"),
            workload("DaemonSet", "logs", 0, "100m"),
            object(
                "v1",
                "Pod",
                "bare",
                template("bare", "100m")["spec"].clone(),
            ),
            object("batch/v1", "Job", "once", job.clone()),
            object(
                "batch/v1",
                "CronJob",
                "nightly",
                json!({"jobTemplate": {"spec": job}}),
            ),
            object(
                "batch/v1",
                "CronJob",
                "paused",
                json!({"suspend": true, "jobTemplate": {"spec": job}}),
            ),
            hook("migrate", "pre-install,pre-upgrade"),
            hook("check", "test"),
        ],
        &[],
    );
    let expected = [
        ("Deployment/web", 4),
        ("StatefulSet/db", 2),
        ("ReplicaSet/old", 6),
        ("Pod/bare", 1),
        ("Job/once", 3),
        ("CronJob/nightly", 3),
        ("CronJob/paused", 0),
        ("Job/migrate", 3),
        ("Job/check", 0),
    ];
    assert_eq!(expected.map(|(name, _)| (name, plan.pods(name))), expected);
    assert_eq!(
        plan.list("newNodes")[0]["daemonSets"],
        json!(["default/DaemonSet/logs"])
    );
}

#[test]
fn limits_and_plain_numbers_count_as_requests() {
    let web = with(
        workload("Deployment", "web", 1, ""),
        RESOURCES,
        json!({"limits": {"cpu": 2.5, "memory": 1024}}),
    );
    assert_eq!(
        Plan::of(&[web], &[]).list("newNodes")[0]["instanceType"],
        "c6a.xlarge"
    );
}

#[test]
fn a_limit_range_lifts_the_daemons_too() {
    let range = object(
        "v1",
        "LimitRange",
        "defaults",
        json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1630m"}}]}),
    );
    let daemon = with(workload("DaemonSet", "logs", 0, ""), RESOURCES, json!({}));
    let manifests = [daemon, workload("Deployment", "big", 1, "15")];
    assert_eq!(
        Plan::of(&manifests, &[]).list("newNodes")[0]["instanceType"],
        "c6a.4xlarge"
    );
    assert_eq!(
        Plan::of(&manifests, &[range]).list("newNodes")[0]["instanceType"],
        "c6a.8xlarge"
    );
}

#[test]
fn a_limit_range_refuses_a_container_past_its_maximum() {
    let range = object(
        "v1",
        "LimitRange",
        "caps",
        json!({"limits": [{"type": "Container", "max": {"cpu": 1}}]}),
    );
    let plan = Plan::of(&[range, workload("Deployment", "web", 2, "2")], &[]);
    plan.mentions("unplaced", "LimitRange default/caps refuses it: container app may use 2 of cpu, above the maximum of 1");
    assert_eq!(plan.pods("Deployment/web"), 0);
}

#[test]
fn a_quota_counts_the_pods_that_stay_and_refuses_the_rest() {
    let quota = object(
        "v1",
        "ResourceQuota",
        "team",
        json!({"hard": {"requests.cpu": 5}}),
    );
    let cluster = [
        vec![quota],
        on_a_node("8", &workload("Deployment", "other", 2, "1")),
    ]
    .concat();
    let plan = Plan::of(&[workload("Deployment", "web", 5, "1")], &cluster);
    assert_eq!(plan.pods("Deployment/web"), 3);
    assert_eq!(plan.list("unplaced")[0]["count"], 2);
    plan.mentions(
        "unplaced",
        "raise requests.cpu of ResourceQuota default/team to 7",
    );
}

#[test]
fn a_quota_counts_the_pods_of_a_daemon_set_on_the_new_nodes() {
    let unplaced = |pods: u32| {
        let quota = object(
            "v1",
            "ResourceQuota",
            "team",
            json!({"hard": {"pods": pods}}),
        );
        let workloads = [
            workload("Deployment", "web", 1, "1"),
            workload("DaemonSet", "agent", 0, "100m"),
        ];
        Plan::of(&workloads, &[quota]).unplaced()
    };
    assert_eq!([unplaced(1), unplaced(2)], [1, 0]);
}

#[test]
fn a_quota_on_limits_refuses_a_pod_that_states_none() {
    let quota = object(
        "v1",
        "ResourceQuota",
        "team",
        json!({"hard": {"limits.memory": "1Ti"}}),
    );
    Plan::of(&[quota, workload("Deployment", "web", 1, "1")], &[])
        .mentions("unplaced", "refuses a container that states none");
}

#[test]
fn a_runtime_class_adds_its_overhead() {
    let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": {"cpu": 1}}});
    let web = with(
        workload("Deployment", "web", 1, "1500m"),
        "/spec/template/spec/runtimeClassName",
        "vm".into(),
    );
    assert_eq!(
        Plan::of(&[web], &[runtime]).list("newNodes")[0]["instanceType"],
        "c6a.xlarge"
    );
}

#[test]
fn an_autoscaled_workload_counts_at_its_least_its_current_or_its_most() {
    let target = json!({"kind": "Deployment", "name": "web"});
    let scaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 20}),
    );
    let manifests = [
        scaler,
        with(
            workload("Deployment", "web", 0, "100m"),
            "/spec/replicas",
            Value::Null,
        ),
    ];
    assert_eq!(Plan::of(&manifests, &[]).pods("Deployment/web"), 3);
    assert_eq!(
        Plan::of(&manifests, &[workload("Deployment", "web", 7, "100m")]).pods("Deployment/web"),
        7
    );
    assert_eq!(
        Plan::from(run(&manifests, &[], &["--output=json", "--at-max"])).pods("Deployment/web"),
        20
    );
}

#[test]
fn pods_that_run_already_are_not_planned_again() {
    let web = workload("Deployment", "web", 4, "1");
    let cluster = on_a_node("4", &web);
    assert_eq!(Plan::of(&[web], &cluster).pods("Deployment/web"), 0);
    assert_eq!(
        Plan::of(&[workload("Deployment", "web", 6, "1000m")], &cluster).pods("Deployment/web"),
        2
    );
}

#[test]
fn a_rolling_update_needs_room_for_its_surge_but_only_at_the_peak() {
    let web = workload("Deployment", "web", 200, "100m");
    let plan = Plan::of(&[new_image(&web)], &on_a_node("20", &web));
    assert_eq!(plan.pods("Deployment/web"), 50);
    assert!(!plan.list("newNodes").is_empty());
    assert_eq!(
        plan.0["steady"],
        json!({"fits": true, "newNodes": 0, "hourlyCost": 0.0})
    );
    let recreated = with(new_image(&web), "/spec/strategy/type", "Recreate".into());
    assert_eq!(
        Plan::of(&[recreated], &on_a_node("20", &web)).pods("Deployment/web"),
        0
    );
}

#[test]
fn a_surge_without_room_blocks_only_an_update_that_may_remove_no_pod() {
    let web = with(
        workload("Deployment", "web", 2, "1"),
        "/spec/template/spec/nodeSelector",
        json!({"only": "here"}),
    );
    let mut cluster = on_a_node("2", &web);
    cluster[0]["metadata"]["labels"]["only"] = "here".into();
    assert_eq!(Plan::of(&[new_image(&web)], &cluster).0["fits"], false);
    let lenient = with(
        new_image(&web),
        "/spec/strategy/rollingUpdate/maxUnavailable",
        1.into(),
    );
    let plan = Plan::of(&[lenient], &cluster);
    assert_eq!(plan.0["fits"], true);
    plan.mentions("warnings", "the update will only be slower");
}

#[test]
fn what_an_upgrade_frees_goes_to_other_pods() {
    let cluster = on_a_node("4", &workload("Deployment", "web", 4, "1"));
    let plan = Plan::of(
        &[
            workload("Deployment", "web", 1, "1"),
            workload("Deployment", "api", 3, "1"),
        ],
        &cluster,
    );
    assert_eq!(
        (plan.pods("Deployment/api"), plan.list("newNodes").len()),
        (3, 0)
    );
}

#[test]
fn a_pod_of_a_stateful_set_follows_its_volume() {
    let zone = json!({"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-east-1c"]}]});
    let cluster = [
        node("roomy", "us-east-1a", "64"),
        object(
            "v1",
            "PersistentVolumeClaim",
            "data-db-1",
            json!({"volumeName": "disk"}),
        ),
        object(
            "v1",
            "PersistentVolume",
            "disk",
            json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}}}),
        ),
    ];
    let db = with(
        workload("StatefulSet", "db", 3, "1"),
        "/spec/volumeClaimTemplates",
        json!([{"metadata": {"name": "data"}}]),
    );
    let plan = Plan::of(&[db], &cluster);
    assert_eq!(plan.pods("StatefulSet/db"), 3);
    assert_eq!(
        plan.list("newNodes")
            .iter()
            .map(|node| &node["zone"])
            .collect::<Vec<_>>(),
        ["us-east-1c"]
    );
}

#[test]
fn the_settings_of_aws_node_decide_the_addresses() {
    let container = json!({"name": "aws-node", "env": [{"name": "WARM_IP_TARGET", "value": "2"}]});
    let aws_node = with(
        workload("DaemonSet", "aws-node", 0, ""),
        "/spec/template/spec",
        json!({"hostNetwork": true, "containers": [container]}),
    );
    let aws_node = with(aws_node, "/metadata/namespace", "kube-system".into());
    let web = [workload("Deployment", "web", 3, "100m")];
    assert_eq!(Plan::of(&web, &[]).list("newNodes")[0]["addresses"], 20);
    assert_eq!(
        Plan::of(&web, &[aws_node]).list("newNodes")[0]["addresses"],
        6
    );
}

#[test]
fn a_new_revision_is_told_from_the_old_by_its_template_hash() {
    let affinity = with(
        apart_from(json!({"app": "web"})),
        "/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0/matchLabelKeys",
        json!(["pod-template-hash"]),
    );
    let one = web(1, json!({"affinity": affinity}));
    let cluster = on_a_node("4", &one);
    let rolled = Plan::of(&[new_image(&one)], &cluster);
    assert_eq!(
        (rolled.pods("Deployment/web"), rolled.list("newNodes").len()),
        (1, 0)
    );
    // More pods of the same revision must still keep away from the first.
    let scaled = Plan::of(&[with(one, "/spec/replicas", 2.into())], &cluster);
    assert_eq!(
        (scaled.pods("Deployment/web"), scaled.list("newNodes").len()),
        (1, 1)
    );
}

#[test]
fn the_pods_of_a_job_carry_its_name() {
    for key in ["job-name", "batch.kubernetes.io/job-name"] {
        let pod = with(
            template("j", "100m"),
            "/spec/affinity",
            apart_from(json!({key: "j"})),
        );
        let job = object(
            "batch/v1",
            "Job",
            "j",
            json!({"parallelism": 5, "template": pod}),
        );
        assert_eq!(Plan::of(&[job], &[]).list("newNodes").len(), 5);
    }
}

#[test]
fn a_pod_that_names_its_node_minds_only_no_execute_taints() {
    for (effect, fits) in [("NoSchedule", true), ("NoExecute", false)] {
        let tainted = with(
            node("old", "us-east-1a", "4"),
            "/spec/taints",
            json!([{"key": "k", "effect": effect}]),
        );
        assert_eq!(
            Plan::of(&[web(1, json!({"nodeName": "old"}))], &[tainted]).0["fits"],
            fits
        );
    }
}

#[test]
fn an_aws_node_that_selects_no_node_is_not_the_cni() {
    let daemon = |name: &str, selector: Value| {
        let spec =
            json!({"hostNetwork": true, "nodeSelector": selector, "containers": [{"name": name}]});
        with(
            with(
                workload("DaemonSet", name, 0, ""),
                "/spec/template/spec",
                spec,
            ),
            "/metadata/namespace",
            "kube-system".into(),
        )
    };
    let reserved = |selector: Value, flags: &[&str]| {
        let cluster = [daemon("aws-node", selector), daemon("cilium", json!({}))];
        let plan = Plan::from(run(
            &[web(3, json!({}))],
            &cluster,
            &[&["--output=json"], flags].concat(),
        ));
        plan.list("newNodes")[0]["reserved"].as_u64().unwrap()
    };
    assert_eq!(
        reserved(json!({"io.cilium/aws-node-enabled": "true"}), &[]),
        1
    );
    assert_eq!(reserved(json!({"kubernetes.io/os": "linux"}), &[]), 30);
    assert_eq!(reserved(json!({}), &["--overlay-network"]), 1);
}
