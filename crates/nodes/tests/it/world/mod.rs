//! A cluster, an account and a controller that can be killed at any `await`.

pub(crate) mod deployments;
pub(crate) mod disruption;
pub(crate) mod kubernetes;
pub(crate) mod prices;
pub(crate) mod store;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use davit_api::inventory::{Published, SubnetRecord, Subnets};
use davit_api::names::tag;
use davit_api::{NodeClaim, decode};
use davit_capacity::{Catalogue, Cni, PODS};
use davit_cloud::sim::{self, Machine, NoAddress, Simulator};
use davit_cloud::{InstanceState, Subnet};
use davit_nodes::cluster::{Key, Kind, Object};
use davit_nodes::{Error, Metrics, Options, control};
use k8s_openapi::api::core::v1::Node;
use kubernetes::Kubernetes;
pub(crate) use kubernetes::Workload;
use serde_json::{Value, json};
use store::{EPOCH, Store, metadata};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const TICK: Duration = Duration::from_secs(1);
/// Far longer than any timeout of the controller's.
const WAIT_LIMIT: Duration = Duration::from_hours(1);

/// `subnet-NAME` is a /24 in the zone that its first letter names, with so many free addresses.
pub(crate) fn subnets(free: &[(&str, u32)]) -> Vec<Subnet> {
    let subnet = |(at, (name, free)): (usize, &(&str, u32))| {
        let cidr = format!("10.0.{}.0/{}", at * 16, if *free > 251 { 20 } else { 24 });
        let zone = format!("us-east-1{}", &name[..1]);
        Subnet {
            available_addresses: *free,
            tags: [(
                "use".into(),
                if name.ends_with("pods") {
                    "pods"
                } else {
                    "nodes"
                }
                .into(),
            )]
            .into(),
            ..sim::subnet(&format!("subnet-{name}"), &zone, cidr.parse().unwrap())
        }
    };
    free.iter().enumerate().map(subnet).collect()
}

/// An account that sells only these types.
pub(crate) fn account(types: &[&str], free: &[(&str, u32)]) -> sim::Config {
    let all = Catalogue::embedded();
    sim::Config {
        epoch: EPOCH,
        catalogue: Arc::new(Catalogue::new(
            types
                .iter()
                .map(|name| all.get(name).unwrap().clone())
                .collect(),
            "test",
        )),
        subnets: subnets(free),
        subnets_match_any_selector: false,
        boot_time: Duration::from_secs(20),
        shutdown_time: Duration::from_secs(3),
        faults: sim::Faults {
            latency: Duration::from_millis(40),
            ..sim::Faults::default()
        },
        ..sim::Config::default()
    }
}

/// The seeds that a variable states, as `17..18`. Without it, the first `quick` ones, or with
/// `DAVIT_SOAK=1` the first `soak`.
pub(crate) fn seeds(variable: &str, quick: u64, soak: u64) -> std::ops::Range<u64> {
    let is_soak = std::env::var("DAVIT_SOAK").is_ok_and(|value| value == "1");
    let usual = 0..if is_soak { soak } else { quick };
    std::env::var(variable).map_or(usual, |stated| {
        let (first, end) = stated.split_once("..").expect("a range such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// The manifest with one field set, and the objects on the way to it made.
pub(crate) fn with(mut manifest: Value, pointer: &str, value: Value) -> Value {
    *pointer
        .split('/')
        .skip(1)
        .fold(&mut manifest, |parent, key| &mut parent[key]) = value;
    manifest
}

pub(crate) fn class() -> Value {
    json!({
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": {
            "role": "node",
            "amiSelectorTerms": [{"id": "ami-1"}],
            "amiFamily": "AL2023",
            "subnetSelectorTerms": [{"tags": {"use": "nodes"}}],
            "securityGroupSelectorTerms": [{"name": "nodes"}],
        },
    })
}

fn node_rules() -> Value {
    json!({"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}, "requirements": []})
}

/// It keeps its nodes, however empty.
pub(crate) fn pool() -> Value {
    let spec =
        json!({"template": {"spec": node_rules()}, "disruption": {"consolidateAfter": "Never"}});
    json!({"kind": "NodePool", "metadata": {"name": "general"}, "spec": spec})
}

pub(crate) fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// A claim as a person would write it: any type, in any zone.
pub(crate) fn claim(name: &str) -> Value {
    json!({"kind": "NodeClaim", "metadata": {"name": name}, "spec": node_rules()})
}

pub(crate) struct World {
    pub(crate) store: Arc<Store>,
    pub(crate) cloud: Arc<Simulator>,
    pub(crate) kubernetes: Kubernetes,
    pub(crate) options: Options,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) stop: CancellationToken,
    /// Names the run in the message of a failure.
    pub(crate) label: String,
    controller: Option<JoinHandle<Option<Result<(), Error>>>>,
    /// The store's version and the number of running kubelets when Kubernetes last had nothing to do.
    at_rest: Option<(u64, Vec<String>)>,
}

impl World {
    /// With the default class and pool. The controller is not started yet.
    pub(crate) fn new(account: sim::Config) -> Self {
        let mut options = Options::new("sandbox");
        options.identity = "test".into();
        // Most tests count or script the calls for launch templates.
        options.dry_runs = false;
        let mut world = Self {
            store: Arc::new(Store::new(account.seed)),
            label: format!("seed {}", account.seed),
            cloud: Arc::new(Simulator::new(account)),
            kubernetes: Kubernetes::default(),
            options,
            metrics: Arc::default(),
            stop: CancellationToken::new(),
            controller: None,
            at_rest: None,
        };
        world.apply(class());
        world.apply(pool());
        world
    }

    pub(crate) fn started(account: sim::Config) -> Self {
        let mut world = Self::new(account);
        world.restart();
        world
    }

    /// Kills the controller, if one runs, and starts another.
    pub(crate) fn restart(&mut self) {
        self.start_for(usize::MAX);
    }

    /// Starts a controller that dies when it has been woken so many times.
    pub(crate) fn start_for(&mut self, mut steps: usize) {
        self.kill();
        let (cluster, cloud) = (Arc::clone(&self.store), Arc::clone(&self.cloud));
        let mut controller = Box::pin(control(
            cluster,
            cloud,
            self.options.clone(),
            Arc::clone(&self.metrics),
            self.stop.clone(),
        ));
        self.controller = Some(tokio::spawn(std::future::poll_fn(
            move |context| match steps.checked_sub(1) {
                Some(left) => {
                    steps = left;
                    controller.as_mut().poll(context).map(Some)
                }
                None => Poll::Ready(None),
            },
        )));
    }

    pub(crate) fn kill(&mut self) {
        self.controller
            .take()
            .inspect(|controller| controller.abort());
    }

    pub(crate) fn is_down(&self) -> bool {
        self.controller.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// How the controller ended; `None` if it was killed. A panic in it fails the test here.
    pub(crate) async fn ending(&mut self) -> Option<Result<(), Error>> {
        self.until("the controller ends", Self::is_down).await;
        self.controller.take()?.await.unwrap()
    }

    /// Creates an object, or replaces the spec of the one of that name.
    pub(crate) fn apply(&mut self, manifest: Value) {
        let mut object = match manifest["kind"].as_str().unwrap() {
            "NodePool" => Object::NodePool(decode(manifest).unwrap()),
            "EC2NodeClass" => Object::EC2NodeClass(decode(manifest).unwrap()),
            "NodeOverlay" => Object::NodeOverlay(decode(manifest).unwrap()),
            "Commitment" => Object::Commitment(decode(manifest).unwrap()),
            "NodeClaim" => Object::NodeClaim(decode(manifest).unwrap()),
            "MachinePool" => Object::MachinePool(decode(manifest).unwrap()),
            "DavitMachinePool" => Object::DavitMachinePool(decode(manifest).unwrap()),
            "Node" => Object::Node(decode(manifest).unwrap()),
            "DaemonSet" => Object::DaemonSet(decode(manifest).unwrap()),
            "Deployment" => Object::Deployment(decode(manifest).unwrap()),
            "Namespace" => Object::Namespace(decode(manifest).unwrap()),
            "LimitRange" => Object::LimitRange(decode(manifest).unwrap()),
            "PersistentVolume" => Object::PersistentVolume(decode(manifest).unwrap()),
            "PersistentVolumeClaim" => Object::PersistentVolumeClaim(decode(manifest).unwrap()),
            "StorageClass" => Object::StorageClass(decode(manifest).unwrap()),
            "CSINode" => Object::CSINode(decode(manifest).unwrap()),
            "VolumeAttachment" => Object::VolumeAttachment(decode(manifest).unwrap()),
            other => panic!("no {other} is needed yet"),
        };
        let (mut objects, target) = (self.store.lock(), object.target());
        if let Some(old) = objects
            .all
            .get_mut(&(target.kind, target.key))
            .map(metadata)
        {
            *metadata(&mut object) = kube::core::ObjectMeta {
                generation: old.generation.map(|n| n + 1),
                ..old.clone()
            };
        }
        objects.put(object);
    }

    pub(crate) fn deploy(&mut self, workload: Workload) {
        if let Some(deployment) = workload.deployment() {
            self.apply(deployment);
        }
        if let Some(daemon_set) = workload.daemon_set() {
            self.apply(daemon_set);
        }
        self.kubernetes
            .workloads
            .insert(workload.name().to_owned(), workload);
        self.at_rest = None;
    }

    /// Gives the real CNI these settings, and shows them to the controller.
    pub(crate) fn set_cni(&mut self, settings: &[(&str, &str)]) {
        self.cloud
            .set_cni(Cni::from_env(settings.iter().copied()).unwrap());
        let env: Vec<_> = settings
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        // Only its settings matter, so it selects no node.
        let pod = json!({"nodeSelector": {"kubernetes.io/os": "none"}, "containers": [{"name": "aws-node", "env": env}]});
        self.apply(json!({
            "kind": "DaemonSet",
            "metadata": {"name": "aws-node", "namespace": "kube-system"},
            "spec": {"selector": {}, "template": {"spec": pod}},
        }));
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<Object> {
        let key = Key {
            namespace: String::new(),
            name: name.into(),
        };
        self.store.lock().all.get(&(kind, key)).cloned()
    }

    pub(crate) fn delete(&self, kind: Kind, name: &str) {
        let target = self.get(kind, name).unwrap().target();
        self.store.lock().delete(&target).unwrap();
    }

    pub(crate) async fn tick(&mut self) {
        tokio::time::sleep(TICK).await;
        self.play();
    }

    /// Has the rest of Kubernetes act, without any time passing.
    pub(crate) fn play(&mut self) {
        let machines = self.cloud.machines();
        let mut claims = BTreeSet::new();
        for uid in machines
            .iter()
            .filter_map(|machine| machine.instance.tags.get(tag::CLAIM_UID))
        {
            assert!(
                claims.insert(uid),
                "{}: the claim {uid} has two instances",
                self.label
            );
        }
        let objects = &mut *self.store.lock();
        let up = machines
            .iter()
            .filter(|machine| machine.joined)
            .map(|machine| machine.instance.id.clone());
        let before = (objects.version, up.collect());
        if self.at_rest.as_ref() != Some(&before) {
            self.kubernetes.play(objects, &self.cloud, &machines);
            let bound = kubernetes::pods(objects)
                .filter(|pod| pod.spec.as_ref().unwrap().node_name.is_some());
            let is_still = bound.count() == self.kubernetes.running.len()
                && self.kubernetes.starting.is_empty();
            self.at_rest = is_still.then_some(before);
        }
    }

    pub(crate) async fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.tick().await;
        }
    }

    pub(crate) async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + WAIT_LIMIT;
        while !holds(self) {
            assert!(
                Instant::now() < deadline,
                "{}: waited in vain until {what}\n{}",
                self.label,
                self.describe()
            );
            self.tick().await;
        }
    }

    pub(crate) async fn until_running(&mut self, pods: usize) {
        self.until(&format!("{pods} pods run"), |world| world.running() == pods)
            .await;
    }

    pub(crate) async fn until_ready(&mut self, claims: usize) {
        let are_ready = |world: &Self| {
            world
                .claims()
                .iter()
                .map(|claim| claim.is("Ready"))
                .eq(vec![true; claims])
        };
        self.until(&format!("there are {claims} claims, all Ready"), are_ready)
            .await;
    }

    pub(crate) fn running(&self) -> usize {
        self.kubernetes.running.len()
    }

    pub(crate) fn claims(&self) -> Vec<NodeClaim> {
        self.store.lock().claims()
    }

    pub(crate) fn nodes(&self) -> Vec<Node> {
        kubernetes::nodes(&self.store.lock()).cloned().collect()
    }

    /// The type and the subnet of each instance that is not ending, sorted.
    pub(crate) fn instances(&self) -> Vec<String> {
        let is_live = |machine: &Machine| machine.instance.state != InstanceState::ShuttingDown;
        let live = self
            .cloud
            .machines()
            .into_iter()
            .filter(is_live)
            .map(|machine| machine.instance);
        let mut all: Vec<_> = live
            .map(|instance| format!("{} {}", instance.instance_type, instance.subnet_id.unwrap()))
            .collect();
        all.sort();
        all
    }

    /// The messages of the events with this reason.
    pub(crate) fn events(&self, reason: &str) -> Vec<String> {
        self.store
            .lock()
            .events
            .iter()
            .filter(|event| event.reason == reason)
            .map(|event| event.message.clone())
            .collect()
    }

    pub(crate) fn published<T: Published>(&self) -> Option<T> {
        self.store
            .lock()
            .published
            .get(T::NAME)
            .map(|map| T::from_config_map(map).unwrap())
    }

    /// A subnet as the controller last published it.
    pub(crate) fn ledger(&self, name: &str) -> SubnetRecord {
        let subnets = self.published::<Subnets>().unwrap().subnets;
        subnets
            .into_iter()
            .find(|subnet| subnet.id == format!("subnet-{name}"))
            .unwrap()
    }

    /// Fills every node to its `maxPods`, as a scheduler may, and checks that no subnet runs short.
    pub(crate) async fn assert_no_overdraft_when_full(&mut self) {
        self.kill();
        for machine in self
            .cloud
            .machines()
            .iter()
            .filter(|machine| machine.joined)
        {
            let id = &machine.instance.id;
            let present = self
                .kubernetes
                .running
                .values()
                .filter(|instance| *instance == id)
                .count();
            let max_pods =
                usize::try_from(machine.kubelet.as_ref().unwrap().capacity.get(PODS)).unwrap();
            for filler in present..max_pods {
                while self.cloud.assign_address(id, &format!("filler-{filler}"))
                    == Err(NoAddress::Growing)
                    && self.cloud.shortfalls().is_empty()
                {
                    tokio::time::sleep(TICK).await;
                }
            }
        }
        tokio::time::sleep(Duration::from_mins(1)).await;
        assert_eq!(
            self.cloud.shortfalls(),
            [],
            "{}: a subnet is overdrawn\n{}",
            self.label,
            self.describe()
        );
    }

    pub(crate) fn describe(&self) -> String {
        let claims = self.claims().into_iter().map(|claim| {
            let conditions = claim.status.iter().flat_map(|status| &status.conditions.0);
            let conditions: Vec<_> = conditions
                .map(|c| format!("{}={:?} {}", c.kind, c.status, c.message))
                .collect();
            let meta = &claim.metadata;
            format!(
                "{:?} deleted {:?} {conditions:?} {:?}",
                meta.name,
                meta.deletion_timestamp,
                claim.annotation("davit.dev/reservation")
            )
        });
        let events: Vec<_> = self
            .store
            .lock()
            .events
            .iter()
            .rev()
            .take(8)
            .map(|event| format!("{}: {}", event.target.key, event.message))
            .collect();
        let totals = format!(
            "{} pods run on {} Nodes; instances: {:?}",
            self.running(),
            self.nodes().len(),
            self.instances()
        );
        claims
            .chain(events)
            .chain([totals])
            .collect::<Vec<_>>()
            .join("\n")
    }
}
