//! `--provision` and the check before a rollout, in the sandbox.

use std::time::{Duration, Instant};

use davit_sandbox::{Options, Sandbox};
use serde_json::{Value, json};

use super::{Plan, capacity, object, stream, with, workload};
use crate::support::{DAVIT, Folder, Ran, repository};

struct Bed {
    sandbox: Sandbox,
    folder: Folder,
}

impl Bed {
    fn start(controller: bool) -> Self {
        let mut options = Options {
            controller,
            ..Options::default()
        };
        options.cloud.subnets =
            davit_deploy::plan::read_subnets(&repository("examples/shop/subnets.json")).unwrap();
        options.cloud.subnets_match_any_selector = false;
        options.cloud.boot_time = Duration::from_secs(1);
        Self {
            sandbox: Sandbox::start(options).unwrap(),
            folder: Folder::new(),
        }
    }

    fn command(&self, program: &str, args: &[&str]) -> std::process::Command {
        let mut command = self.folder.command(program, args);
        command.env("KUBECONFIG", self.sandbox.kubeconfig());
        command
    }

    fn run(&self, program: &str, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(program, args))
    }

    fn list(&self, resource: &str) -> Vec<Value> {
        let listed = self
            .run(
                "kubectl",
                &["get", resource, "--all-namespaces", "--output=json"],
            )
            .exits(0);
        serde_json::from_value(
            serde_json::from_str::<Value>(&listed.stdout).unwrap()["items"].take(),
        )
        .unwrap()
    }

    fn revisions(&self) -> Vec<Value> {
        self.list("secrets")
            .into_iter()
            .filter(|secret| secret["type"] == "helm.sh/release.v1")
            .collect()
    }

    fn declare(&self, releases: &[(&str, &[Value])], defaults: &str) {
        let mut state = format!("helmDefaults: {{{defaults}}}\nreleases:\n");
        for (name, objects) in releases {
            self.folder.chart(name, &stream(objects));
            state += &format!("  - {{name: {name}, namespace: default, chart: ./{name}}}\n");
        }
        self.folder.write("helmfile.yaml", state);
    }
}

fn zone(node: &Value) -> &Value {
    &node["metadata"]["labels"]["topology.kubernetes.io/zone"]
}

#[test]
fn the_example_goes_from_no_nodes_to_running_pods_and_then_rests() {
    let bed = Bed::start(true);
    // A pool that comes before its class may be judged without it.
    let class_first: Vec<_> = capacity("m6a").into_iter().rev().collect();
    bed.sandbox.apply(&class_first).unwrap();
    assert_eq!(bed.sandbox.unready_pools().unwrap(), [""; 0]);
    let file = repository("examples/shop/helmfile.yaml.gotmpl");
    let davit =
        |args: &[&str]| bed.run(DAVIT, &[args, &["--file", file.to_str().unwrap()]].concat());

    let planned = Plan::from(davit(&["plan", "--output=json"]));
    assert_eq!(planned.list("subnets").len(), 3);
    planned.mentions("priceSource", "simulated prices");
    davit(&["apply", "--provision", "--max-hourly-cost=0.01"])
        .exits(4)
        .says("--max-hourly-cost is $0.0100");
    assert_eq!(
        (bed.list("nodeclaims").len(), bed.revisions().len()),
        (0, 0)
    );

    davit(&["apply", "--provision"]).exits(0);
    let (claims, revisions) = (bed.list("nodeclaims"), bed.revisions());
    let of_run = claims
        .iter()
        .filter(|claim| claim["metadata"]["labels"]["davit.dev/run"].is_string());
    assert_eq!(of_run.clone().count(), planned.list("newNodes").len());
    let created = |object: &Value| {
        object["metadata"]["creationTimestamp"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(of_run.map(created).max() <= revisions.iter().map(created).min());
    assert_eq!(revisions.len(), 7);
    let nodes = bed.list("nodes");
    assert!(nodes.iter().all(|node| zone(node) != "us-east-1a"));
    assert!(
        nodes
            .iter()
            .chain(&claims)
            .all(|held| held["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].is_null())
    );
    let pods = bed.list("pods");
    let of_shop: Vec<_> = pods
        .iter()
        .filter(|pod| {
            pod["metadata"]["namespace"] == "shop" && pod["status"]["phase"] != "Succeeded"
        })
        .collect();
    assert_eq!(
        of_shop
            .iter()
            .map(|pod| &pod["status"]["phase"])
            .collect::<Vec<_>>(),
        ["Running"; 7]
    );

    davit(&["apply", "--provision", "--detailed-exitcode"]).exits(0);
    assert_eq!(
        (bed.list("nodeclaims").len(), bed.revisions().len()),
        (claims.len(), 7)
    );
    let settled = Plan::from(davit(&["plan", "--output=json"]));
    assert!(
        settled
            .list("releases")
            .iter()
            .all(|release| release["change"] == "unchanged")
    );
    assert_eq!(settled.list("newNodes").len(), 0);
}

#[test]
fn a_pool_that_a_release_declares_is_used_once_it_is_ready() {
    let bed = Bed::start(true);
    bed.declare(
        &[
            ("pools", &capacity("c6a")),
            ("web", &[workload("Deployment", "web", 3, "1")]),
        ],
        "wait: true, timeout: 300",
    );
    // Without this, the controller could serve the waiting pods before the run does.
    bed.folder.write(
        "helmfile.yaml",
        bed.folder
            .read("helmfile.yaml")
            .replace("./web", "./web, needs: [pools]"),
    );
    bed.run(DAVIT, &["sync", "--provision"])
        .exits(0)
        .says("for release default/pools");
    let claims = bed.list("nodeclaims");
    assert!(
        claims
            .iter()
            .any(|claim| claim["metadata"]["labels"]["davit.dev/run"].is_string()),
        "{claims:#?}"
    );
}

/// davit in a folder of its own, so that no `davit-controller` lies beside it.
fn davit_alone(folder: &Folder) -> String {
    let copy = folder.write("bin/.keep", "").path("bin/davit");
    // A copy made by another process cannot be held open for writing by a fork of this one.
    Ran::of(folder.command("cp", &[DAVIT]).arg(&copy)).exits(0);
    copy.to_str().unwrap().to_owned()
}

#[test]
fn without_davits_controller_nothing_is_launched_unless_someone_can_launch_it() {
    let bed = Bed::start(false);
    let web = [workload("Deployment", "web", 3, "1")];
    bed.declare(&[("web", &web)], "");
    let davit = davit_alone(&bed.folder);
    for flag in ["--require-fit", "--provision"] {
        bed.run(&davit, &["apply", flag])
            .exits(4)
            .says("3 of default/Deployment/web");
    }

    let definitions = davit_api::crds()
        .into_iter()
        .map(|crd| serde_json::to_value(crd).unwrap());
    bed.sandbox
        .apply(&definitions.chain(capacity("c6a")).collect::<Vec<_>>())
        .unwrap();
    bed.run(&davit, &["apply", "--provision"])
        .exits(1)
        .says("davit-controller is neither beside davit nor on PATH");
    let failing = "#!/bin/sh\necho \"error: no credentials for ${1%%=*}\" >&2\nexit 1\n";
    bed.folder.script("bin/davit-controller", failing);
    bed.run(&davit, &["apply", "--provision"])
        .exits(1)
        .says("davit-controller stopped: no credentials for --only-run");
    assert_eq!(
        (bed.list("nodeclaims").len(), bed.revisions().len()),
        (0, 0)
    );

    let karpenter = with(
        workload("Deployment", "karpenter", 1, "1m"),
        "/metadata/namespace",
        "karpenter".into(),
    );
    bed.sandbox.apply(&[karpenter]).unwrap();
    let provision_beside = |karpenter: fn(&Bed)| {
        std::thread::scope(|scope| {
            let applying = scope.spawn(|| bed.run(&davit, &["apply", "--provision"]));
            let deadline = Instant::now() + Duration::from_mins(5);
            while !applying.is_finished() && Instant::now() < deadline {
                karpenter(&bed);
                std::thread::sleep(Duration::from_millis(500));
            }
            applying.join().unwrap()
        })
    };
    // Karpenter deletes a claim that it finds no machine for.
    provision_beside(|bed| {
        drop(bed.run(
            "kubectl",
            &["delete", "nodeclaims", "--all", "--wait=false"],
        ))
    })
    .exits(1)
    .says("default/web: installed")
    .says("not every planned node became Ready");
    provision_beside(play_karpenter).exits(0);
    let claims = bed.list("nodeclaims");
    assert!(
        !claims.is_empty()
            && claims.iter().all(|claim| {
                claim["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].is_null()
            })
    );

    let limited = object("v1", "ResourceQuota", "none", json!({"hard": {"pods": 0}}));
    bed.declare(
        &[("api", &[limited, workload("Deployment", "api", 1, "1")])],
        "",
    );
    bed.run(&davit, &["apply", "--require-fit"])
        .exits(4)
        .says("ResourceQuota default/none");
}

/// Marks each new claim as Initialized, and checks that it was held until then.
fn play_karpenter(bed: &Bed) {
    for claim in bed
        .list("nodeclaims")
        .iter()
        .filter(|claim| claim["status"]["conditions"].is_null())
    {
        assert_eq!(
            claim["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"],
            "true"
        );
        let condition = json!({"type": "Initialized", "status": "True", "reason": "Initialized", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let patch = format!("--patch={}", json!({"status": {"conditions": [condition]}}));
        let name = claim["metadata"]["name"].as_str().unwrap();
        bed.run(
            "kubectl",
            &[
                "patch",
                "nodeclaim",
                name,
                "--subresource=status",
                "--type=merge",
                &patch,
            ],
        )
        .exits(0);
    }
}
