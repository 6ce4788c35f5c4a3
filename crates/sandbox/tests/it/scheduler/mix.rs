//! Seeded sets of workloads, as Kubernetes objects and as the planner's input.

use davit_api::convert::{self, Storage};
use davit_capacity::{Effect, Input, Labels, PodGroup, Pool, Requirement, Taint, keys};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

/// Each replay's nodes have this taint with a value of their own, which keeps replays apart.
pub(crate) const REPLAY: &str = "replay";

pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) replicas: u32,
    /// A pod spec without tolerations.
    spec: Value,
}

pub(crate) struct Mix {
    pub(crate) workloads: Vec<Workload>,
    pub(crate) daemon: Workload,
    pool: Pool,
}

impl Workload {
    fn new(name: String, replicas: u32, cpu: &str, memory: &str) -> Self {
        let requests = json!({"cpu": cpu, "memory": memory});
        Self {
            name,
            replicas,
            spec: json!({"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]}),
        }
    }

    pub(crate) fn labels(&self) -> Labels {
        [("app".to_owned(), self.name.clone())].into()
    }

    pub(crate) fn spec(&self, replay: &str) -> Value {
        let mut spec = self.spec.clone();
        spec["tolerations"] = json!([{"key": REPLAY, "value": replay}]);
        spec
    }

    /// Gives it one kind of constraint, or none.
    fn constrain(&mut self, earlier: Option<&str>, random: &mut ChaCha8Rng) {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let term = |app: &str, key: &str| json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
        let spread = |key: &str, skew: u32, otherwise: &str| {
            let mut spread = term(&self.name, key);
            spread["maxSkew"] = json!(skew);
            spread["whenUnsatisfiable"] = json!(otherwise);
            // With the default policy, pinning a pod to its node would switch its spread off.
            spread["nodeAffinityPolicy"] = json!("Ignore");
            spread["nodeTaintsPolicy"] = json!("Honor");
            spread
        };
        let spec = &mut self.spec;
        let mut most = u32::MAX;
        match (random.random_range(0..20), earlier) {
            (0..=2, _) => {
                spec["topologySpreadConstraints"] = json!([spread(keys::ZONE, 1, "DoNotSchedule")])
            }
            (3, _) => {
                spec["topologySpreadConstraints"] = json!([spread(keys::ZONE, 1, "ScheduleAnyway")])
            }
            (4, _) => {
                let both = [
                    spread(keys::ZONE, 2, "DoNotSchedule"),
                    spread(keys::HOSTNAME, 3, "DoNotSchedule"),
                ];
                spec["topologySpreadConstraints"] = json!(both);
            }
            (5 | 6, _) => {
                (spec["affinity"], most) = (
                    json!({"podAntiAffinity": {REQUIRED: [term(&self.name, keys::HOSTNAME)]}}),
                    6,
                )
            }
            (7, _) => {
                (spec["affinity"], most) = (
                    json!({"podAntiAffinity": {REQUIRED: [term(&self.name, keys::ZONE)]}}),
                    3,
                )
            }
            (8, _) => {
                let preferred =
                    json!([{"weight": 100, "podAffinityTerm": term(&self.name, keys::HOSTNAME)}]);
                (spec["affinity"], most) = (
                    json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}),
                    4,
                );
            }
            (9, _) => {
                spec["nodeSelector"] =
                    json!({keys::ZONE: (["us-east-1a", "us-east-1b"].choose(random))})
            }
            (10, _) => {
                (spec["containers"][0]["ports"], most) =
                    (json!([{"containerPort": 80, "hostPort": 8080}]), 4)
            }
            (11, Some(earlier)) => {
                (spec["affinity"], most) = (
                    json!({"podAffinity": {REQUIRED: [term(earlier, keys::ZONE)]}}),
                    6,
                )
            }
            (12, _) => {
                spec["initContainers"] = json!([{"name": "first", "image": "pause", "resources": {"requests": {"cpu": "600m"}}}])
            }
            _ => {}
        }
        self.replicas = self.replicas.min(most);
    }
}

impl Mix {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut workloads: Vec<Workload> = Vec::new();
        let pods = random.random_range(100..180);
        while workloads
            .iter()
            .map(|workload| workload.replicas)
            .sum::<u32>()
            < pods
        {
            let cpu = [
                "50m", "100m", "250m", "500m", "750m", "1", "1500m", "2", "3",
            ][random.random_range(0..9)];
            let memory = ["128Mi", "256Mi", "512Mi", "1Gi", "2Gi", "3Gi", "4Gi", "8Gi"]
                [random.random_range(0..8)];
            let mut workload = Workload::new(
                format!("app-{}", workloads.len()),
                random.random_range(1..24),
                cpu,
                memory,
            );
            workload.constrain(
                workloads.last().map(|earlier| earlier.name.as_str()),
                &mut random,
            );
            workloads.push(workload);
        }
        let mut daemon = Workload::new("agent".to_owned(), 1, "150m", "200Mi");
        daemon.spec["hostNetwork"] = json!(seed.is_multiple_of(2));
        let sizes = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge"];
        let requirements = vec![
            Requirement::one_of(keys::INSTANCE_FAMILY, ["c6a", "m6a", "r6a"]),
            Requirement::one_of(
                "karpenter.k8s.aws/instance-size",
                sizes.into_iter().take(3 + seed as usize % 3),
            ),
        ];
        let taints = vec![Taint {
            key: REPLAY.to_owned(),
            value: "planned".to_owned(),
            effect: Effect::NoSchedule,
        }];
        Self {
            workloads,
            daemon,
            pool: Pool {
                requirements,
                taints,
                ..Pool::new("general")
            },
        }
    }

    /// The same pod specs that the cluster gets, through the conversions that the controller uses.
    pub(crate) fn input(&self) -> Result<Input, Box<dyn std::error::Error>> {
        let mut input = Input {
            pools: vec![self.pool.clone()],
            ..Input::default()
        };
        for workload in &self.workloads {
            let spec = serde_json::from_value(workload.spec("planned"))?;
            let mut pod = convert::pod_shape(
                &workload.name,
                "spec",
                "planned",
                &workload.labels(),
                &spec,
                &Storage::default(),
            )?;
            pod.spread_by_default = true;
            input
                .pods
                .push(PodGroup::new(&workload.name, workload.replicas, pod));
        }
        let template = json!({"metadata": {"labels": self.daemon.labels()}, "spec": self.daemon.spec("planned")});
        input.daemon_sets.push(convert::daemon_set(
            "planned",
            &self.daemon.name,
            &serde_json::from_value(template)?,
        )?);
        Ok(input)
    }
}
