//! `davit apply --provision` in a cluster where no controller runs, so that it starts its own.

use std::path::Path;

use davit_api::inventory::{Published, SubnetRecord, Subnets};
use serde_json::{Value, json};

use crate::cluster::{CLAIMS, CONTROLLER, Cluster, Replica, cluster, live_instances};
use crate::moto::{CLUSTER, DISCOVERY};
use crate::{REGION, eventually};

/// Deploys two pods that want a zone each. The account has a subnet in only one.
fn apply(cluster: &Cluster, flags: &[&str]) -> Replica {
    let davit = Path::new(CONTROLLER).with_file_name("davit");
    assert!(davit.is_file(), "run `cargo build -p davit` first");
    let labels = json!({"app": "spread"});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "spread"},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {
                "nodeSelector": {"karpenter.sh/nodepool": "general"},
                "containers": [{"name": "app", "image": "app:1"}],
                "topologySpreadConstraints": [{
                    "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone",
                    "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": labels},
                }],
            },
        }},
    });
    let folder = cluster.scratch.dir("project").unwrap();
    std::fs::create_dir_all(folder.join("spread/templates")).unwrap();
    for (name, content) in [
        (
            "helmfile.yaml",
            json!({"releases": [{"name": "spread", "namespace": "default", "chart": "./spread"}]}),
        ),
        (
            "spread/Chart.yaml",
            json!({"apiVersion": "v2", "name": "spread", "version": "1.0.0"}),
        ),
        ("spread/templates/all.yaml", deployment),
    ] {
        std::fs::write(folder.join(name), format!("{content:#}")).unwrap();
    }
    let command = cluster
        .command(davit)
        .args(["apply", "--provision", "--file"])
        .arg(folder.join("helmfile.yaml"))
        .args(flags)
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("KUBECONFIG", cluster.sandbox.kubeconfig())
        .env("DAVIT_CLUSTER_NAME", CLUSTER)
        .env("AWS_REGION", REGION);
    cluster.spawn(command)
}

#[track_caller]
fn exit_code(run: &mut Replica) -> Option<i32> {
    eventually("its end", || run.process.exited().unwrap()).code()
}

/// What a controller would have published long ago, of a subnet that is gone by now.
fn publish_outdated(cluster: &Cluster, usable: u32) {
    let gone = SubnetRecord {
        id: "subnet-gone".into(),
        zone: "us-east-1f".into(),
        tags: [(DISCOVERY.into(), CLUSTER.into())].into(),
        free: usable,
        usable,
        ..SubnetRecord::default()
    };
    let subnets = Subnets {
        observed_at: "2020-01-01T00:00:00Z".parse().unwrap(),
        subnets: vec![gone],
        ..Subnets::default()
    };
    let map = json!(subnets.to_config_map());
    cluster.tool(
        "kubectl",
        &[
            "delete",
            "--ignore-not-found",
            "-n",
            "kube-system",
            "configmap",
            Subnets::NAME,
        ],
    );
    cluster.sandbox.apply(&[map]).unwrap();
}

#[test]
fn a_run_plans_with_the_subnets_that_its_own_controller_has_just_read() {
    let cluster = cluster();

    // By the old counts nothing fits. By the new ones it does, but is too dear.
    publish_outdated(&cluster, 0);
    let mut refused = apply(&cluster, &["--max-hourly-cost=0.0001"]);
    assert_eq!(exit_code(&mut refused), Some(4));
    assert!(refused.log().contains("--max-hourly-cost"));
    assert_eq!(cluster.get(CLAIMS)["items"], json!([]));
    assert_eq!(cluster.leader(), Value::Null);

    publish_outdated(&cluster, 1000);
    let mut run = apply(&cluster, &[]);
    let (claim, instance) = cluster.await_launch(&mut run);
    assert_eq!(instance.zone, "us-east-1a");
    cluster.join("provided", &instance);
    assert_eq!(exit_code(&mut run), Some(0));
    assert_eq!(cluster.leader(), Value::Null);
    assert_eq!(live_instances(), [instance]);
    let pods = "/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName%3Dprovided";
    eventually("both pods to be bound", || {
        (cluster.get(pods)["items"].as_array()?.len() == 2).then_some(())
    });

    cluster.tool(
        "helm",
        &["uninstall", "spread", "--wait", "--cascade=foreground"],
    );
    let replica = cluster.replica("sweeper", CLUSTER, &[]);
    cluster.finish(replica, &[&format!("nodeclaim/{claim}")]);
}
