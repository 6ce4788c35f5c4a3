//! Both helms, several contexts, `status` and `test`, and taking turns with helmfile.

use serde_json::{Value, json};

use super::bed::{Bed, assert_shows, outcomes, under_both_helms, until};
use crate::support::{Ran, helm3};

#[test]
fn helmfile_and_davit_can_take_turns_on_one_cluster() {
    under_both_helms(["turns-3", "turns-4"], |bed| {
        let helmfile = |command| Ran::of(&mut bed.command("helmfile", &[command])).exits(0);
        let releases = |message: &str| json!([{"name": "web", "set": [{"name": "message", "value": message}], "values": [{"pod": {"delay": 0}}]}]);
        bed.releases(releases("a, b"));
        helmfile("sync");
        bed.davit(&["apply", "--detailed-exitcode"]).exits(0);
        bed.releases(releases("--help, c"))
            .davit(&["apply", "--detailed-exitcode"])
            .exits(2);
        assert_eq!(bed.config_map("web")["data"]["message"], "--help, c");
        helmfile("sync");
        assert_eq!(bed.history("web"), ["superseded", "superseded", "deployed"]);
        helmfile("destroy");
        assert!(
            bed.history("web").is_empty()
                && bed.config_map("web").is_null()
                && bed.leases().is_empty()
        );
    });
}

fn pods(bed: &Bed) -> Vec<Value> {
    bed.get("/api/v1", "pods")["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| pod["metadata"]["uid"].clone())
        .collect()
}

#[test]
fn the_settings_that_helm_4_renamed_or_dropped_work_under_both() {
    under_both_helms(["settings-3", "settings-4"], |bed| {
        bed.folder
            .script("shout", "#!/bin/sh\nsed s/hello/HELLO/\n");
        bed.releases(json!([{
            "name": "web", "values": [{"pod": {"delay": 0}}], "labels": {"team": "shop"},
            "atomic": true, "force": true, "recreatePods": true, "cleanupOnFail": true, "postRenderer": "./shout",
        }]));
        bed.davit(&["apply"]).exits(0);
        assert_eq!(bed.config_map("web")["data"]["message"], "HELLO");
        bed.davit(&["diff", "--detailed-exitcode"]).exits(0);
        let first = pods(bed).remove(0);
        bed.davit(&[
            "sync",
            "--sync-release-labels",
            "--description",
            "--why, not",
        ])
        .exits(0);
        // `atomic` waits, so the new pod is ready when the run ends.
        let listed = bed.get("/api/v1", "pods");
        let is_new_and_ready = |pod: &Value| {
            pod["metadata"]["uid"] != first
                && pod["status"]["containerStatuses"][0]["ready"] == true
        };
        assert!(
            bed.helm != "helm"
                || listed["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(is_new_and_ready),
            "{listed}"
        );
        until("the pod is recreated", || !pods(bed).contains(&first));
        assert_eq!(
            bed.get("/api/v1", "secrets/sh.helm.release.v1.web.v2")["metadata"]["labels"]["team"],
            "shop"
        );
        assert!(
            bed.by_hand("helm", &["history", "web"])
                .contains("--why, not")
        );
    });
}

#[test]
fn a_field_conflict_under_helm_4_names_the_way_out() {
    let bed = Bed::new("conflict");
    let release = |force: bool| json!([{"name": "web", "forceConflicts": force, "values": [{"pod": {"delay": 0}}]}]);
    bed.releases(release(false)).davit(&["sync"]).exits(0);
    bed.by_hand("kubectl", &["scale", "deployment", "web", "--replicas=2"]);
    bed.davit(&["sync", "--preflight"])
        .exits(1)
        .says(".spec.replicas")
        .says("forceConflicts: true");
    assert_eq!(bed.history("web"), ["deployed"]);
    bed.davit(&["sync"]).exits(1).says("forceConflicts: true");
    bed.releases(release(true)).davit(&["sync"]).exits(0);
    bed.davit(&["sync", "--helm-binary", &helm3()])
        .exits(1)
        .says("`forceConflicts` needs helm 4.0");
}

#[test]
fn a_forbidden_update_reinstalls_only_if_the_release_says_so() {
    let bed = Bed::new("reinstall");
    let release = |service: &str, strategy: Option<&str>| {
        let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
            "serviceName": service, "replicas": 0, "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "example.invalid/db:1"}]}},
        }});
        json!([{"name": "db", "updateStrategy": strategy, "values": [{"extra": [set]}]}])
    };
    bed.releases(release("one", None))
        .davit(&["apply"])
        .exits(0);
    bed.releases(release("two", None))
        .davit(&["apply"])
        .exits(1);
    bed.releases(release("two", Some("reinstallIfForbidden")))
        .davit(&["apply"])
        .exits(0);
    assert_eq!(bed.history("db"), ["deployed"]);
}

#[test]
fn a_chart_may_own_the_namespace_that_its_lease_needs() {
    let bed = Bed::new("own-namespace");
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": bed.namespace}});
    bed.releases(json!([{"name": "web", "values": [{"extra": [namespace]}]}]))
        .davit(&["apply"])
        .exits(0);
    assert_eq!(outcomes(&bed.davit(&["destroy"]).exits(0)), ["web deleted"]);
}

#[test]
fn a_dry_run_among_the_arguments_writes_nothing_at_all() {
    let bed = Bed::new("rehearsal");
    let ran = bed
        .releases(json!([{"name": "web"}]))
        .davit(&["sync", "--args", "--dry-run=server"])
        .exits(0);
    assert_eq!(outcomes(&ran), ["web dry run"]);
    assert!(
        bed.get("/api/v1", "status").is_null(),
        "the namespace was created"
    );
    bed.davit(&["sync"]).exits(0);
    bed.releases(json!([{"name": "web", "installed": false}]));
    for flag in ["--sync-args=--dry-run", "--args=--dry-run=server"] {
        assert_eq!(
            outcomes(&bed.davit(&["apply", flag]).exits(0)),
            ["web dry run"]
        );
        assert_eq!(bed.history("web"), ["deployed"]);
    }
}

#[test]
fn each_release_goes_to_its_own_kube_context() {
    let mut bed = Bed::new("contexts");
    let mut kubeconfig: Value =
        serde_json::from_slice(&fs_err::read(&bed.kubeconfig).unwrap()).unwrap();
    let home = kubeconfig["contexts"][0]["context"].clone();
    kubeconfig["contexts"] = ["east", "west"]
        .map(|name| json!({"name": name, "context": {"cluster": home["cluster"], "user": home["user"], "namespace": format!("contexts-{name}")}}))
        .into();
    kubeconfig["current-context"] = "east".into();
    bed.kubeconfig = bed
        .folder
        .write("kubeconfig", kubeconfig.to_string())
        .path("kubeconfig");
    let state = |message: &str| {
        format!(
            "releases:\n- {{name: web, chart: ./app}}\n- {{name: web, chart: ./app, kubeContext: west, values: [message: {message}]}}\n"
        )
    };
    bed.folder.write("helmfile.yaml", state("one"));
    bed.davit(&["apply"])
        .exits(0)
        .says("\ncontexts-east/web ")
        .says("\nwest/contexts-west/web ");
    bed.folder.write("helmfile.yaml", state("two"));
    assert_eq!(
        outcomes(&bed.davit(&["apply"]).exits(0)),
        ["web unchanged", "web upgraded"]
    );
    bed.namespace = "contexts-west";
    assert_eq!(bed.config_map("web")["data"]["message"], "two");
    bed.davit(&["apply", "--kube-context", "north"])
        .exits(1)
        .says("north");
}

#[test]
fn status_and_test_report_on_every_release() {
    let bed = Bed::new("inspect");
    let tested = |name: &str, outcome: &str| {
        let annotations = json!({"helm.sh/hook": "test", "sandbox.davit.dev/outcome": outcome, "sandbox.davit.dev/log": "3 checks passed"});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("{name}-test"), "annotations": annotations},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "test", "image": "example.invalid/test:1"}]},
        });
        json!({"name": name, "values": [{"extra": [pod]}]})
    };
    bed.folder
        .write("app/templates/NOTES.txt", "Visit {{ .Release.Name }}.");
    bed.releases(
        json!([tested("bad", "fail"), tested("good", "succeed"), {"name": "off", "installed": false}]),
    );
    bed.davit(&["status"])
        .exits(1)
        .says("inspect/bad: ")
        .says("not found");
    assert_shows(
        &bed.davit(&["sync"]).exits(0),
        "Notes of inspect/good:\nVisit good.\n",
    );
    assert_eq!(
        bed.davit(&["status"])
            .exits(0)
            .stdout
            .matches("STATUS: deployed")
            .count(),
        2
    );
    let ran = bed
        .davit(&["test", "--logs"])
        .exits(1)
        .says("error: inspect/bad: ");
    assert!(!ran.stderr.contains("inspect/good"), "{}", ran.stderr);
    assert_shows(&ran, "POD LOGS: good-test");
}
