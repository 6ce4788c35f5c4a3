//! Moving a single replica on the real control plane, as a watch of its endpoints sees it.

use std::collections::BTreeMap;
use std::process::Child;
use std::time::{Duration, Instant};

use davit_sandbox::{Options, Sandbox};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::support::{DAVIT, Folder, Ran, repository};

/// Each service has one replica, and all but `plain` are opted in. The budgets can never allow an
/// eviction by themselves. `plain` has none, and shows that the watch sees an outage.
const SERVICES: &str = r#"
{{- range $name, $budget := dict "web" "minAvailable: 1" "api" "maxUnavailable: 0" "plain" "" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: 1
  minReadySeconds: 1
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations: {davit.dev/surge: "{{ ne $name "plain" }}", sandbox.davit.dev/ready-after: "1"}
    spec:
      containers: [{name: main, image: "app:{{ $.Values.tag | default 1 }}", resources: {requests: {cpu: 100m}}}]
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {selector: {app: {{ $name }}}, ports: [{port: 80}]}
{{- with $budget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ $name }}}
spec: {selector: {matchLabels: {app: {{ $name }}}}, {{ . }}}
{{- end }}
{{- end }}
"#;

const CAPACITY: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidateAfter: 0s}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c6a.2xlarge]}]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {team: shop}}]
  securityGroupSelectorTerms: [{tags: {team: shop}}]
";

const BUFFER: &str = "\
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: spare}
spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: web}, percentage: 200}
";

struct Bed {
    sandbox: Sandbox,
    folder: Folder,
}

/// `kubectl get --watch` of the EndpointSlices, which prints every version of each.
struct Watch(Child);

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Bed {
    fn command(&self, program: &str, args: &str) -> std::process::Command {
        let mut command = self
            .folder
            .command(program, &args.split(' ').collect::<Vec<_>>());
        command.env("KUBECONFIG", self.sandbox.kubeconfig());
        command
    }

    #[track_caller]
    fn run(&self, program: &str, args: &str) -> String {
        Ran::of(&mut self.command(program, args)).exits(0).stdout
    }

    fn items(&self, what: &str) -> Vec<Value> {
        let listed = self.run("kubectl", &format!("get {what} -o json"));
        serde_json::from_value(serde_json::from_str::<Value>(&listed).unwrap()["items"].take())
            .unwrap()
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_mins(4);
        while !holds() {
            assert!(
                Instant::now() < deadline,
                "waited in vain until {what}\n{}",
                self.run("kubectl", "get nodes,pods,pdb,events -o wide")
            );
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Waits until each service has exactly one pod, which is Ready and its ReplicaSet's alone.
    #[track_caller]
    fn until_settled(&self, is_placed: impl Fn(&str) -> bool) {
        self.until("each service has one pod again", || {
            let pods = self.items("pods");
            let is_plain = |pod: &Value| {
                pod["metadata"]["ownerReferences"].as_array().unwrap().len() == 1
                    && pod["metadata"]["annotations"]["davit.dev/surge-state"].is_null()
                    && pod["status"]["containerStatuses"][0]["ready"] == true
                    && is_placed(pod["spec"]["nodeName"].as_str().unwrap())
            };
            pods.len() == 3 && pods.iter().all(is_plain)
        });
    }

    fn has_event(&self, reason: &str) -> bool {
        !self
            .items(&format!("events --field-selector reason={reason}"))
            .is_empty()
    }

    /// Runs `work` beside a controller that has only the chart's rights, and then kills the controller.
    fn with_controller(&self, account: &str, work: impl FnOnce()) {
        let user = format!("system:serviceaccount:kube-system:{account}");
        let config = davit_kube::Config::from_file(&self.sandbox.kubeconfig_for(&user).unwrap());
        let client = davit_kube::Client::new(config.unwrap(), "davit-controller");
        let mut options = davit_nodes::Options::new("sandbox");
        // Under one identity, a controller need not wait for the Lease of the one killed before it.
        options.identity = "test".into();
        options.batch_idle = Duration::from_millis(200);
        options.max_poll_interval = Duration::from_millis(250);
        options.settle_time = Duration::from_millis(500);
        options.move_cooldown = Duration::ZERO;
        options.refresh_interval = Duration::from_secs(12);
        let (kill, never) = (CancellationToken::new(), CancellationToken::new());
        let running = async {
            match account {
                "surge" => davit_nodes::run_surge_only(client, options, never).await,
                _ => davit_nodes::run(client, self.sandbox.cloud().clone(), options, never).await,
            }
        };
        std::thread::scope(|scope| {
            let _kills = kill.clone().drop_guard();
            scope.spawn(|| {
                let ended = self
                    .sandbox
                    .block_on(kill.run_until_cancelled(Box::pin(running)));
                assert!(ended.is_none(), "{ended:?}");
            });
            work();
        });
    }

    fn install_rights(&self, account: &str, values: &str) {
        let values =
            format!("replicas=0,image.repository=none,serviceAccount.name={account},{values}");
        let mut helm = self.command(
            "helm",
            &format!("install -n kube-system --set {values} {account}"),
        );
        Ran::of(helm.arg(repository("charts/davit-controller"))).exits(0);
    }

    fn watch_endpoints(&self) -> Watch {
        let log = std::fs::File::create(self.folder.path("endpoints.json")).unwrap();
        let mut kubectl = self.command(
            "kubectl",
            "get endpointslices --watch --output-watch-events -o json",
        );
        Watch(kubectl.stdout(log).spawn().unwrap())
    }

    /// For each service, the pods that were its ready endpoints after each change.
    fn endpoints(&self) -> BTreeMap<String, Vec<Vec<String>>> {
        let log = self.folder.read("endpoints.json");
        let (mut slices, mut history) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for event in serde_json::Deserializer::from_str(&log)
            .into_iter::<Value>()
            .map_while(Result::ok)
        {
            let (slice, is_there) = (&event["object"], event["type"] != "DELETED");
            let service = text(&slice["metadata"]["labels"]["kubernetes.io/service-name"]);
            let ready = (slice["endpoints"].as_array().into_iter().flatten())
                .filter(|endpoint| is_there && endpoint["conditions"]["ready"] == true)
                .map(|endpoint| text(&endpoint["targetRef"]["name"]));
            let own: &mut BTreeMap<_, Vec<_>> = slices.entry(service.clone()).or_default();
            own.insert(text(&slice["metadata"]["name"]), ready.collect());
            history
                .entry(service)
                .or_default()
                .push(own.values().flatten().cloned().collect());
        }
        history
    }

    /// Waits until the watch has caught up with the pods, and judges all that it has seen.
    #[track_caller]
    fn assert_no_outage(&self, during: &str) {
        for service in ["web", "api"] {
            let pod = self.items(&format!("pods -l app={service}")).remove(0);
            self.until("the watch shows the present pod", || {
                let history = self.endpoints().remove(service).unwrap_or_default();
                history
                    .last()
                    .is_some_and(|pods| *pods == [pod["metadata"]["name"].clone()])
            });
            let history = self.endpoints().remove(service).unwrap();
            assert!(
                history.iter().all(|pods| !pods.is_empty()),
                "{service} was down during {during}: {history:?}"
            );
        }
    }

    fn node_of_web(&self) -> String {
        let pod = self.items("pods -l app=web").remove(0);
        pod["spec"]["nodeName"].as_str().unwrap().to_owned()
    }

    fn patch_pool(&self, template: &str) {
        self.run(
            "kubectl",
            &format!(
                r#"patch nodepool general --type merge -p {{"spec":{{"template":{template}}}}}"#
            ),
        );
    }
}

/// Drains by kubectl, in a cluster that has none of davit's CRDs.
fn drains_by_others(bed: &Bed) {
    bed.install_rights("surge", "surgeOnly=true");
    // With every node cordoned, the successors wait, and the controller is killed meanwhile.
    bed.with_controller("surge", || {
        bed.run("kubectl", "cordon -l kubernetes.io/os=linux");
        bed.until("two successors wait", || bed.items("pods").len() == 5);
    });
    bed.run("kubectl", "uncordon -l kubernetes.io/os=linux");
    bed.with_controller("surge", || {
        bed.until_settled(|_| true);
        bed.assert_no_outage("a drain that was called off");

        // The pod is detached before kubectl looks at it, and a rollout begins while it is.
        let node = bed.node_of_web();
        bed.run("kubectl", &format!("cordon {node}"));
        bed.until("a successor is started", || {
            bed.node_of_web() != node || bed.items("pods -l app=web").len() > 1
        });
        std::thread::scope(|scope| {
            scope.spawn(|| bed.run(DAVIT, "apply --set tag=2"));
            bed.run("kubectl", &format!("drain {node} --timeout 4m"));
        });
        bed.until_settled(|own| own != node);
        bed.assert_no_outage("a drain and a rollout");

        let last = bed.node_of_web();
        bed.run("kubectl", &format!("uncordon {node}"));
        bed.run("kubectl", &format!("drain {last} --timeout 4m"));
        bed.until_settled(|own| own == node);
        bed.assert_no_outage("a drain");
    });
}

fn moves_of_the_controller(bed: &Bed) {
    bed.folder.write("crds.yaml", bed.run(DAVIT, "crds"));
    bed.run("kubectl", "apply --server-side -f crds.yaml");
    bed.run(
        "kubectl",
        "wait --for condition=Established crd --all --timeout 4m",
    );
    bed.run("kubectl", "apply -f capacity.yaml");
    bed.install_rights("nodes", "clusterName=sandbox,region=us-east-1");
    bed.with_controller("nodes", || {
        let fixed = bed.node_of_web();
        bed.run("kubectl", &format!("drain {fixed} --timeout 4m"));
        bed.until_settled(|own| own != fixed);

        let smaller = r#"{"spec":{"requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["c6a"]}]}}"#;
        for (reason, change) in [
            ("Underutilized", smaller),
            ("Drifted", r#"{"metadata":{"labels":{"generation":"2"}}}"#),
            ("Expired", r#"{"spec":{"expireAfter":"1s"}}"#),
        ] {
            let node = bed.node_of_web();
            bed.patch_pool(change);
            bed.until(&format!("a node goes as {reason}"), || bed.has_event(reason));
            bed.patch_pool(r#"{"spec":{"expireAfter":"Never"}}"#);
            bed.until_settled(|own| own != node);
            bed.assert_no_outage(reason);
        }

        bed.run("kubectl", "apply -f buffer.yaml");
        bed.run("kubectl", "wait capacitybuffer/spare --for condition=Provisioning --timeout 4m");
        assert_eq!(bed.items("capacitybuffers")[0]["status"]["replicas"], 2);
        let why = bed.run(DAVIT, &format!("nodes why {}", bed.node_of_web()));
        assert!(why.contains("its successor is started first"), "{why}");
    });
}

#[test]
fn a_single_replica_has_a_ready_endpoint_at_every_moment_and_helm_finds_nothing_changed() {
    let mut options = Options {
        nodes: 2,
        ..Options::default()
    };
    (options.cloud.boot_time, options.cloud.shutdown_time) = (Duration::ZERO, Duration::ZERO);
    let bed = Bed {
        sandbox: Sandbox::start(options).unwrap(),
        folder: Folder::new(),
    };
    let helmfile =
        "helmDefaults: {wait: true}\nreleases: [{name: shop, namespace: default, chart: ./shop}]";
    bed.folder
        .chart("shop", SERVICES)
        .write("helmfile.yaml", helmfile);
    bed.folder
        .write("capacity.yaml", CAPACITY)
        .write("buffer.yaml", BUFFER);
    bed.run(DAVIT, "apply");
    bed.until("every service has its endpoint", || {
        let slices = bed.items("endpointslices -l kubernetes.io/service-name!=kubernetes");
        slices
            .iter()
            .filter(|slice| slice["endpoints"][0]["conditions"]["ready"] == true)
            .count()
            == 3
    });
    let _watch = bed.watch_endpoints();
    bed.assert_no_outage("the start");

    drains_by_others(&bed);
    moves_of_the_controller(&bed);
    assert!(bed.endpoints()["plain"].iter().any(Vec::is_empty));

    let written = bed.run(
        "kubectl",
        "get deployments,replicasets,services,pdb -o json --show-managed-fields",
    );
    assert!(!written.contains("davit-controller"), "{written}");
    assert_eq!(
        bed.items("replicasets").len(),
        6,
        "one for each of two images"
    );
    assert_eq!(
        bed.run(DAVIT, "diff --live --detailed-exitcode --set tag=2"),
        "default/shop: unchanged\n"
    );
    bed.run(
        "helm",
        "upgrade shop ./shop --set tag=3 --server-side=true --wait",
    );
}
