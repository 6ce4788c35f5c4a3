use std::sync::Arc;
use std::time::Duration;

use davit_capacity::{CPU, MEMORY, PODS};
use davit_cloud::sim::{Config, Kubelet};
use tokio::time::Instant;

use crate::{account, config, launch};

const AL2023: &str = r#"MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"

--//
Content-Type: text/x-shellscript

#!/bin/bash
echo node.eks.aws/v1alpha1
--//
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config: {maxPods: 99, systemReserved: {cpu: 100m}}
    flags: ["--node-labels=own=yes"]
--//
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: sandbox, apiServerEndpoint: "https://sandbox.invalid", certificateAuthority: eA==, cidr: 172.20.0.0/16}
  kubelet:
    config:
      maxPods: 12
      registerWithTaints: [{key: gpu, value: "true", effect: NoSchedule}]
    flags: ['--node-labels="team=shop,tier=web"']
--//--
"#;

const BOTTLEROCKET: &str = r#"
[settings.kubernetes]
cluster-name = "sandbox"
api-server = "https://sandbox.invalid"
cluster-certificate = "eA=="
max-pods = 12
node-labels = { team = "shop" }
node-taints = { gpu = ["true:NoSchedule"] }
"#;

async fn boot(kind: &str, user_data: &str) -> Result<Arc<Kubelet>, String> {
    let cloud = account(config("10.0.0.0/24"), user_data).await;
    launch(&cloud, kind).await;
    let machine = cloud.machines().remove(0);
    assert_eq!(machine.joined, machine.kubelet.is_ok());
    machine.kubelet
}

#[tokio::test(start_paused = true)]
async fn a_machine_learns_labels_taints_and_max_pods_from_its_user_data() {
    let script = "#!/bin/sh\n/etc/eks/bootstrap.sh sandbox --kubelet-extra-args \
                  '--node-labels=team=shop --register-with-taints=gpu=true:NoSchedule --max-pods=12'";
    for user_data in [AL2023, &AL2023.replace('\n', "\r\n"), BOTTLEROCKET, script] {
        let kubelet = boot("m5.large", user_data).await.unwrap();
        assert_eq!(kubelet.labels["team"], "shop");
        assert_eq!(kubelet.taints[0].to_string(), "gpu=true:NoSchedule");
        assert_eq!(kubelet.allocatable.get(PODS), 12);
    }
}

#[tokio::test(start_paused = true)]
async fn node_configs_are_merged() {
    let kubelet = boot("m5.large", AL2023).await.unwrap();
    assert_eq!(kubelet.labels["own"], "yes");
    assert_eq!(kubelet.allocatable.get(CPU), 1830);
}

#[tokio::test(start_paused = true)]
async fn a_node_leaves_for_pods_what_the_eks_image_does() {
    for (kind, cpu, mebibytes, pods) in [
        ("t3.small", 1930, 1464, 11),
        ("m6g.large", 1930, 7218, 29),
        ("c6a.4xlarge", 15890, 28771, 234),
    ] {
        let left = &boot(kind, "").await.unwrap().allocatable;
        assert_eq!(
            [CPU, MEMORY, PODS].map(|name| left.get(name)),
            [cpu, mebibytes << 20, pods],
            "{kind}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn user_data_that_would_fail_on_aws_keeps_the_node_out() {
    for (user_data, cause) in [
        (AL2023.replace(", cidr: 172.20.0.0/16", ""), "cidr"),
        (
            AL2023.replace("name: sandbox", "name: other"),
            "another cluster",
        ),
        (
            AL2023.replace("tier=web", "node-role.kubernetes.io/web=true"),
            "may not give itself",
        ),
        (
            BOTTLEROCKET.replace("true:NoSchedule", "true"),
            "no valid effect",
        ),
    ] {
        let refusal = boot("m5.large", &user_data).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_wakes_when_the_boot_time_is_over() {
    let boot_time = Duration::from_secs(40);
    let cloud = account(
        Config {
            boot_time,
            ..config("10.0.0.0/24")
        },
        "",
    )
    .await;
    let began = Instant::now();
    tokio::join!(cloud.machines_changed(0), launch(&cloud, "m5.large"));
    assert_eq!(began.elapsed(), boot_time);
    assert!(cloud.machines()[0].joined);
}
