//! Plans of drawn clusters, held against what the real control plane then does with them.
//!
//! `DAVIT_SOAK=1` runs 200, and `DAVIT_TEST_FORECASTS=17..18` those seeds.

#![expect(
    clippy::print_stderr,
    reason = "a long run shows how each seed has ended"
)]

mod cluster;
mod draw;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::cluster::{CLAIMS, Cluster, NODES, eventually};
use self::draw::{Case, ZONE, draw};
use crate::support::{DAVIT, Folder, Ran};

const QUICK: u64 = 6;
const SOAK: u64 = 200;

fn seeds() -> std::ops::Range<u64> {
    let is_soak = std::env::var("DAVIT_SOAK").is_ok_and(|value| value == "1");
    let usual = 0..if is_soak { SOAK } else { QUICK };
    std::env::var("DAVIT_TEST_FORECASTS").map_or(usual, |stated| {
        let (first, end) = stated.split_once("..").expect("a range such as 0..200");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// kube-scheduler spreads only over the zones that have a node, so where pods go would depend on
/// which node joins first. The hook holds the release back until all have.
fn project(case: &Case) -> Folder {
    let wait = "kubectl wait nodeclaims --all --for=condition=Ready --timeout=3m || true";
    let release = json!({
        "name": case.name, "namespace": case.name, "chart": "./app",
        "hooks": [{"events": ["presync"], "command": "sh", "args": ["-c", wait]}],
    });
    let objects = case
        .objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"));
    let folder = Folder::new();
    folder.chart("app", &objects.collect::<String>());
    folder.write(
        "helmfile.yaml",
        format!("{:#}", json!({"releases": [release]})),
    );
    folder
}

struct Deployed<'a> {
    cluster: &'a Cluster,
    case: &'a Case,
}

fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

impl Deployed<'_> {
    fn list(&self, api: &str, plural: &str) -> Vec<Value> {
        self.cluster
            .list(&format!("{api}/namespaces/{}/{plural}", self.case.name))
    }

    /// The pods once all run, and else which do not.
    fn running_pods(&self) -> Result<Vec<Value>, String> {
        let daemon_sets = self.list("/apis/apps/v1", "daemonsets");
        let pods = self.list("/api/v1", "pods");
        if let Some(pod) = pods.iter().find(|pod| !is_running(pod)) {
            return Err(format!(
                "{} waits: {}",
                pod["metadata"]["name"], pod["status"]
            ));
        }
        for workload in &self.case.workloads {
            let own = pods
                .iter()
                .filter(|pod| pod["metadata"]["labels"]["app"] == *workload.name);
            if own.count() < workload.replicas {
                return Err(format!("{} lacks pods", workload.name));
            }
        }
        let is_short = |set: &&Value| {
            let status = &set["status"];
            status["observedGeneration"].is_null()
                || status["numberReady"] != status["desiredNumberScheduled"]
        };
        match daemon_sets.iter().find(is_short) {
            Some(set) => Err(format!(
                "{} lacks pods: {}",
                set["metadata"]["name"], set["status"]
            )),
            None => Ok(pods),
        }
    }

    fn keeps(&self, plan: &Value) -> Result<(), String> {
        let pods = eventually(|| self.running_pods())?;
        let nodes = self.cluster.list(NODES);
        let zone_of = |pod: &Value| {
            let node = nodes
                .iter()
                .find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]);
            node.unwrap()["metadata"]["labels"][ZONE].to_string()
        };
        for workload in &self.case.workloads {
            let own = pods
                .iter()
                .filter(|pod| pod["metadata"]["labels"]["app"] == *workload.name);
            let zones: BTreeSet<_> = own.map(zone_of).collect();
            let warnings = plan["warnings"].to_string();
            if workload.zones.is_some_and(|due| zones.len() < due)
                && !warnings.contains(&workload.name)
            {
                return Err(format!("{} runs only in {zones:?}", workload.name));
            }
        }
        let [planned, highest] =
            ["hourlyCost", "highestHourlyCost"].map(|field| plan[field].as_f64().unwrap());
        let real = self.cluster.hourly_cost();
        eprintln!("planned {planned:.4}, at most {highest:.4}, real {real:.4}");
        if real > highest + 1e-4 {
            return Err(format!("its {} nodes cost {real:.4} an hour", nodes.len()));
        }
        Ok(())
    }

    /// Waits until the controller or the API server has refused a pod that is still missing.
    fn leaves_pods_waiting(&self) -> Result<(), String> {
        let all_run = eventually(|| {
            let Err(waiting) = self.running_pods() else {
                return Ok(true);
            };
            let is_refusal = |event: &Value| {
                event["reason"] == "FailedProvisioning"
                    || event["message"]
                        .as_str()
                        .is_some_and(|text| text.contains("exceeded quota"))
            };
            let is_starting = |claim: &Value| {
                let mut conditions = claim["status"]["conditions"]
                    .as_array()
                    .into_iter()
                    .flatten();
                !conditions.any(|own| own["type"] == "Ready" && own["status"] == "True")
            };
            let is_final = self.list("/api/v1", "events").iter().any(is_refusal)
                && !self.cluster.list(CLAIMS).iter().any(is_starting);
            is_final.then_some(false).ok_or(waiting)
        })?;
        if all_run {
            return Err("every pod runs".into());
        }
        Ok(())
    }
}

/// Returns whether the plan said that everything fits.
fn hold_plan_against_cluster(cluster: &Cluster, case: &Case) -> Result<bool, String> {
    cluster.sandbox.apply(&case.capacity).unwrap();
    assert_eq!(cluster.sandbox.unready_pools().unwrap(), [""; 0]);
    let folder = project(case);
    let davit = |args: &[&str]| {
        Ran::of(
            folder
                .command(DAVIT, args)
                .env("KUBECONFIG", cluster.sandbox.kubeconfig()),
        )
    };
    let planned = davit(&["plan", "--output=json"]);
    let plan: Value = serde_json::from_str(&planned.stdout).map_err(|_| planned.stderr.clone())?;
    let (fits, deployed) = (plan["fits"] == true, Deployed { cluster, case });
    let applied = davit(if fits {
        &["apply", "--provision"]
    } else {
        &["sync"]
    });
    let outcome = match applied.code {
        _ if plan["complete"] == false => Err("the plan is not complete".to_owned()),
        Some(0) if fits => deployed.keeps(&plan),
        Some(0) => deployed.leaves_pods_waiting(),
        _ => Err(applied.stderr),
    };
    outcome.map(|()| fits).map_err(|fault| {
        let (capacity, objects) = (json!(case.capacity), json!(case.objects));
        format!("{fault}\nplan: {plan}\ncapacity: {capacity}\nobjects: {objects}")
    })
}

#[test]
fn a_plan_that_fits_is_kept_and_one_that_does_not_leaves_pods_waiting() {
    let cluster = Cluster::start();
    let mut broken = Vec::new();
    for seed in seeds() {
        let case = draw(seed);
        match hold_plan_against_cluster(&cluster, &case) {
            Ok(true) => eprintln!("seed {seed}: fits"),
            Ok(false) => eprintln!("seed {seed}: does not fit"),
            Err(fault) => {
                eprintln!("seed {seed}: BROKEN: {fault}");
                broken.push(seed);
            }
        }
        cluster.empty(&case.name);
    }
    assert_eq!(broken, [0; 0], "the plans of these seeds were not kept");
}
