//! Draws small clusters: pools, and the objects of one release.

use std::collections::BTreeSet;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub(super) const FAMILIES: [&str; 5] = ["c6a", "m5", "m6g", "m7i", "r6a"];
pub(super) const SIZES: [&str; 4] = ["large", "xlarge", "2xlarge", "4xlarge"];

struct Pool {
    name: String,
    zones: Vec<&'static str>,
    is_tainted: bool,
}

pub(super) struct Workload {
    pub(super) name: String,
    pub(super) replicas: usize,
    /// In how many zones its pods must end up, if it spreads.
    pub(super) zones: Option<usize>,
}

pub(super) struct Case {
    /// Of the namespace, the class and the release.
    pub(super) name: String,
    pub(super) capacity: Vec<Value>,
    pub(super) objects: Vec<Value>,
    pub(super) workloads: Vec<Workload>,
}

fn object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn one_of(key: &str, values: &[impl AsRef<str>]) -> Value {
    let values: Vec<_> = values.iter().map(AsRef::as_ref).collect();
    json!({"key": key, "operator": "In", "values": values})
}

fn template(name: &str, requests: &Value) -> Value {
    let container = json!({"name": "app", "image": "app:1", "resources": {"requests": requests}});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

struct Drawing {
    rng: ChaCha8Rng,
    pools: Vec<Pool>,
    has_runtime_class: bool,
    case: Case,
}

pub(super) fn draw(seed: u64) -> Case {
    let mut drawing = Drawing {
        rng: ChaCha8Rng::seed_from_u64(seed),
        pools: Vec::new(),
        has_runtime_class: false,
        case: Case {
            name: format!("seed-{seed}"),
            capacity: Vec::new(),
            objects: Vec::new(),
            workloads: Vec::new(),
        },
    };
    drawing.class();
    for at in 0..drawing.rng.random_range(1..=3) {
        drawing.pool(at);
    }
    drawing.admission_rules();
    for at in 0..drawing.rng.random_range(0..=2) {
        drawing.daemon_set(at);
    }
    for at in 0..drawing.rng.random_range(1..=4) {
        drawing.workload(at);
    }
    drawing.case
}

impl Drawing {
    fn happens(&mut self, chance: f64) -> bool {
        self.rng.random_bool(chance)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    fn class(&mut self) {
        let alias = self.pick(&["al2023@latest", "al2023@latest", "bottlerocket@latest"]);
        let tagged = json!([{"tags": {"use": "nodes"}}]);
        let mut spec = json!({
            "role": "node", "amiSelectorTerms": [{"alias": alias}],
            "subnetSelectorTerms": tagged, "securityGroupSelectorTerms": tagged,
        });
        if self.happens(0.2) {
            spec["kubelet"] =
                json!({"maxPods": 8, "systemReserved": {"cpu": "200m", "memory": "500Mi"}});
        }
        let class = object(
            "karpenter.k8s.aws/v1",
            "EC2NodeClass",
            &self.case.name,
            &spec,
        );
        self.case.capacity.push(class);
    }

    /// The first pool has no taint.
    fn pool(&mut self, at: usize) {
        let pool = Pool {
            name: format!("{}-{at}", self.case.name),
            zones: self
                .pick(&[&ZONES[..], &ZONES[..], &ZONES[..2], &ZONES[1..]])
                .to_vec(),
            is_tainted: at > 0 && self.happens(0.6),
        };
        let families = [self.pick(&FAMILIES), self.pick(&FAMILIES)];
        let mut requirements = vec![one_of(ZONE, &pool.zones)];
        if self.happens(0.15) {
            // Among several types, EC2 may take a dearer one for its spare capacity.
            let only = format!("{}.xlarge", families[0]);
            requirements.push(one_of("karpenter.sh/capacity-type", &["spot"]));
            requirements.push(one_of("node.kubernetes.io/instance-type", &[only]));
        } else {
            requirements.push(one_of("karpenter.k8s.aws/instance-family", &families));
        }
        let class =
            json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": self.case.name});
        let mut spec = json!({
            "template": {
                "metadata": {"labels": {"team": pool.name}},
                "spec": {"nodeClassRef": class, "requirements": requirements},
            },
            "disruption": {"consolidateAfter": "Never"},
            "weight": self.pick(&[1, 1, 50]),
        });
        if pool.is_tainted {
            let taint = json!({"key": "team", "value": pool.name, "effect": "NoSchedule"});
            spec["template"]["spec"]["taints"] = json!([taint]);
        }
        if self.happens(0.06) {
            spec["limits"] = json!({"cpu": 1});
        }
        self.case
            .capacity
            .push(object("karpenter.sh/v1", "NodePool", &pool.name, &spec));
        self.pools.push(pool);
    }

    fn admission_rules(&mut self) {
        if self.happens(0.4) {
            let defaults = json!({"cpu": self.pick(&["200m", "900m"]), "memory": self.pick(&["256Mi", "2Gi"])});
            let spec = json!({"limits": [{"type": "Container", "defaultRequest": defaults}]});
            self.case
                .objects
                .push(object("v1", "LimitRange", "defaults", &spec));
        }
        if self.happens(0.1) {
            let spec = json!({"hard": {"pods": self.pick(&[2, 200])}});
            self.case
                .objects
                .push(object("v1", "ResourceQuota", "pods", &spec));
        }
        self.has_runtime_class = self.happens(0.25);
        if self.has_runtime_class {
            self.case.objects.push(json!({
                "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": self.case.name},
                "handler": "kata", "overhead": {"podFixed": {"cpu": "400m", "memory": "700Mi"}},
            }));
        }
    }

    fn requests(&mut self, cpu: &[&str], memory: &[&str]) -> Value {
        if self.happens(0.2) {
            return json!({});
        }
        json!({"cpu": self.pick(cpu), "memory": self.pick(memory)})
    }

    fn daemon_set(&mut self, at: usize) {
        let name = format!("agent-{at}");
        let mut pod = template(&name, &self.requests(&["50m", "400m"], &["64Mi", "1Gi"]));
        pod["spec"]["hostNetwork"] = self.happens(0.3).into();
        if self.happens(0.6) {
            pod["spec"]["tolerations"] = json!([{"key": "team", "operator": "Exists"}]);
        }
        pod["spec"]["nodeSelector"] = match self.rng.random_range(0..5) {
            0 => json!({"team": self.pools[0].name}),
            1 => json!({"karpenter.sh/initialized": "true"}),
            2 => json!({"kubernetes.io/arch": "amd64"}),
            _ => json!({}),
        };
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": pod});
        self.case
            .objects
            .push(object("apps/v1", "DaemonSet", &name, &spec));
    }

    /// Gives a pod its pools, and returns the zones that they offer.
    fn choose_pools(&mut self, pod: &mut Value) -> BTreeSet<&'static str> {
        if self.happens(0.5) {
            let open = self.pools.iter().filter(|pool| !pool.is_tainted);
            return open.flat_map(|pool| pool.zones.clone()).collect();
        }
        let (at, tolerates) = (
            self.rng.random_range(0..self.pools.len()),
            self.happens(0.93),
        );
        let pool = &self.pools[at];
        pod["spec"]["nodeSelector"] = json!({"team": pool.name});
        if tolerates {
            pod["spec"]["tolerations"] = json!([{"key": "team", "value": pool.name}]);
        }
        pool.zones.iter().copied().collect()
    }

    fn workload(&mut self, at: usize) {
        let name = format!("app-{at}");
        let selector = json!({"matchLabels": {"app": name}});
        let replicas = self.rng.random_range(1..=5_usize);
        let requests = if self.happens(0.02) {
            json!({"cpu": "64"})
        } else {
            self.requests(
                &["50m", "300m", "900m", "1700m"],
                &["128Mi", "1Gi", "3Gi", "6500Mi"],
            )
        };
        let mut pod = template(&name, &requests);
        let zones = self.choose_pools(&mut pod);
        let spreads = self.happens(0.4);
        if spreads {
            pod["spec"]["topologySpreadConstraints"] = json!([{
                "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": selector, "nodeTaintsPolicy": self.pick(&["Ignore", "Honor"]),
            }]);
        }
        if replicas <= 3 && self.happens(0.25) {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
            pod["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        if self.has_runtime_class && self.happens(0.5) {
            pod["spec"]["runtimeClassName"] = self.case.name.clone().into();
        }
        let mut spec = json!({"replicas": replicas, "selector": selector, "template": pod});
        let kind = if self.happens(0.25) {
            spec["podManagementPolicy"] =
                self.pick(&["Parallel", "Parallel", "OrderedReady"]).into();
            spec["volumeClaimTemplates"] = self.volume_claims();
            "StatefulSet"
        } else {
            "Deployment"
        };
        self.case
            .objects
            .push(object("apps/v1", kind, &name, &spec));
        self.case.workloads.push(Workload {
            name,
            replicas,
            zones: spreads.then(|| zones.len().min(replicas)),
        });
    }

    /// Four pods with seven volumes each are more than most types can attach.
    fn volume_claims(&mut self) -> Value {
        let class = if self.happens(0.05) { "missing" } else { "gp3" };
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "storageClassName": class,
            "resources": {"requests": {"storage": "1Gi"}},
        });
        let claim = |at| json!({"metadata": {"name": format!("data-{at}")}, "spec": spec});
        (0..self.pick(&[1, 1, 7])).map(claim).collect()
    }
}
