//! Seeded inputs that mix everything the planner knows.

use std::sync::Arc;

use davit_capacity::{
    Blocked, CapacityType, Cni, EBS_DRIVER, Effect, HostPort, Input, NODES, Node, Options, POD_ENI,
    Pod, PodTerm, Pool, Requirement, Resources, Scoring, Selector, Spread, Taint, Toleration,
    VpcCni, Weighted, keys,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::workload::other_apps;
use super::{app, daemon_set, families, group, labels, node, pod, term, tier, with_subnets, zone};

const APPS: [&str; 5] = ["web", "api", "db", "cache", "batch"];
const TOPOLOGIES: [&str; 7] = [
    keys::ZONE,
    keys::ZONE,
    keys::HOSTNAME,
    keys::HOSTNAME,
    keys::HOSTNAME,
    keys::CAPACITY_TYPE,
    "team",
];

/// Draws pods, pools, nodes and whole inputs from a seed.
pub(crate) struct Generator(ChaCha8Rng);

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    pub(crate) fn between(&mut self, low: u32, high: u32) -> u32 {
        self.0.random_range(low..=high)
    }

    pub(crate) fn one_in(&mut self, odds: u32) -> bool {
        self.between(1, odds) == 1
    }

    /// A pod with requests and nothing else.
    pub(crate) fn plain_pod(&mut self, name: &str) -> Pod {
        let cpu = self.pick(&[50, 100, 250, 500, 750, 1000, 1500, 2000, 3000]);
        pod(
            name,
            cpu,
            self.pick(&[64, 256, 512, 1024, 2048, 3072, 4096, 8192]),
        )
    }

    /// A pod with at most one of the common constraints.
    pub(crate) fn constrained_pod(&mut self, name: &str) -> Pod {
        let mut pod = self.plain_pod(name);
        match self.between(0, 9) {
            0 | 1 => pod.spread.push(Spread::new(keys::ZONE, app(name))),
            2 => pod.spread.push(Spread {
                max_skew: self.between(1, 3),
                ..Spread::new(keys::HOSTNAME, app(name))
            }),
            3 => pod.anti_affinity.push(term(name, keys::HOSTNAME)),
            4 => pod.affinity.push(term(name, keys::ZONE)),
            5 => pod.node_selector = labels(&[(keys::ZONE, &zone(self.pick(&['a', 'b', 'c'])))]),
            _ => {}
        }
        pod
    }

    /// Any input at all. Most do not fit entirely.
    pub(crate) fn anything(&mut self) -> Input {
        let mut input = Input {
            options: Options {
                allowance: self.one_in(3),
                tries_scheduler: true,
                ..Options::default()
            },
            cni: self.cni(),
            ..Input::default()
        };
        input
            .namespaces
            .insert("shop".to_owned(), labels(&[("tier", "prod")]));
        for index in 0..self.between(1, 7) {
            let most = self.pick(&[2, 5, 12, 60]);
            let mut group = group(self.between(0, most), self.pod());
            group.workload = format!("{}-{index}", group.workload);
            input.pods.push(group);
        }
        input.pools = (0..self.pick(&[0, 1, 1, 1, 1, 2, 2, 3]))
            .map(|index| self.pool(index))
            .collect();
        input.nodes = (0..self.pick(&[0, 0, 1, 3, 6]))
            .map(|index| self.node(index))
            .collect();
        for name in ["agent", "proxy"].into_iter().take(self.pick(&[0, 1, 2])) {
            let mut daemon = Pod {
                host_network: self.one_in(2),
                ..pod(name, 100, 128)
            };
            daemon
                .tolerations
                .extend(self.one_in(2).then(Toleration::default));
            daemon
                .host_ports
                .extend((name == "proxy" && self.one_in(4)).then(|| HostPort::tcp(80)));
            if self.one_in(5) {
                daemon.node_selector = labels(&[(keys::ARCH, "amd64")]);
            }
            input.daemon_sets.push(daemon_set(daemon));
        }
        if self.one_in(5) {
            input.blocked.push(Blocked {
                zone: Some(zone('b')),
                capacity_type: Some(CapacityType::Spot),
                ..Blocked::default()
            });
            input.blocked.push(Blocked {
                instance_type: Some("c6a.large".to_owned()),
                ..Blocked::default()
            });
        }
        if self.one_in(3) {
            return input;
        }
        let free: Vec<u32> = (0..3)
            .map(|_| self.pick(&[0, 12, 40, 90, 251, 251, 4000, 4000]))
            .collect();
        let mut input = with_subnets(input, &free);
        input.subnets[0].free_prefixes = self.pick(&[None, Some(0), Some(3)]);
        input
    }

    /// As [`anything`](Self::anything), with volumes, devices, late labels, exclusive workloads or many pools on top.
    pub(crate) fn anything_larger(&mut self) -> Input {
        let mut input = self.anything();
        input.options.scoring = self.pick(&[Scoring::LeastAllocated, Scoring::MostAllocated]);
        if self.one_in(3) {
            let subnets: Vec<_> = input
                .subnets
                .iter()
                .map(|subnet| subnet.id.clone())
                .collect();
            for index in 10..20 {
                let name = format!("team-{index}");
                let mut pod = self.constrained_pod(&name);
                pod.node_selector.extend(labels(&[("tier", &name)]));
                input.pods.push(group(self.between(1, 4), pod));
                input.pools.push(Pool {
                    subnets: subnets.clone(),
                    ..tier(&name, &["c6a"])
                });
            }
        }
        if self.one_in(3) {
            let key = self.pick(&[keys::HOSTNAME, keys::HOSTNAME, keys::ZONE]);
            for index in 0..9 {
                let name = format!("tenant-{index}");
                let mut pod = self.plain_pod(&name);
                pod.anti_affinity.push(other_apps(&name, key));
                input.pods.push(group(self.between(1, 3), pod));
            }
        }
        for group in &mut input.pods {
            let pod = Arc::make_mut(&mut group.pod);
            match self.between(0, 15) {
                0..=2 => {
                    pod.volumes = [(
                        self.pick(&[EBS_DRIVER, "other.example"]).to_owned(),
                        self.between(1, 9),
                    )]
                    .into()
                }
                3 if matches!(&input.cni, Cni::Vpc(vpc) if vpc.trunk) => {
                    pod.requests.set(POD_ENI, 1)
                }
                4 => pod
                    .node_selector
                    .extend(labels(&[(keys::INITIALIZED, "true")])),
                5 | 6 => pod
                    .spread
                    .push(Spread::new(keys::ZONE, app(&pod.labels["app"]))),
                _ => {}
            }
        }
        for node in &mut input.nodes {
            let driver = self.pick(&[EBS_DRIVER, "other.example"]);
            node.volume_limits
                .insert(driver.to_owned(), self.between(0, 12));
            let more = [
                (keys::NODE_POOL, "pool-0"),
                (keys::INITIALIZED, "true"),
                ("probed", "true"),
            ];
            node.labels
                .extend(labels(&more[..self.pick(&[0, 1, 2, 3, 3])]));
        }
        let late = labels(&[(
            self.pick(&[keys::REGISTERED, "probed", "nvidia.com/gpu.present"]),
            "true",
        )]);
        input.daemon_sets.push(daemon_set(Pod {
            node_selector: late,
            ..pod("late", 200, 64)
        }));
        input
    }

    fn cni(&mut self) -> Cni {
        let default = VpcCni::default();
        let pod_subnets = [('a', "subnet-a"), ('b', "subnet-c")]
            .map(|(letter, id)| (zone(letter), id.to_owned()))
            .into();
        Cni::Vpc(match self.between(0, 11) {
            0 => return Cni::Overlay,
            1 => VpcCni {
                prefix_delegation: true,
                ..default
            },
            2 => VpcCni {
                warm_ips: 2,
                minimum_ips: 5,
                ..default
            },
            3 => VpcCni {
                custom_networking: true,
                pod_subnets,
                ..default
            },
            4 => VpcCni {
                warm_enis: 0,
                trunk: true,
                ..default
            },
            5 => VpcCni {
                minimum_ips: 8,
                ..default
            },
            _ => default,
        })
    }

    fn pool(&mut self, index: u32) -> Pool {
        let mut pool = families(self.pick(&[
            &["c6a"][..],
            &["m5", "t3"],
            &["c6a", "m6a", "r6a"],
            &["m6g", "m6a", "g5"],
        ]));
        pool.name = format!("pool-{index}");
        pool.weight = self.pick(&[0, 0, 10]);
        if self.one_in(3) {
            pool.requirements.push(Requirement::one_of(
                keys::CAPACITY_TYPE,
                ["spot", "on-demand"],
            ));
        }
        if self.one_in(2) {
            pool.requirements
                .push(Requirement::one_of("team", ["red", "blue"]));
        }
        if self.one_in(6) {
            pool.requirements
                .push(Requirement::one_of(keys::ZONE, [zone('a'), zone('b')]));
        }
        if self.one_in(5) {
            pool.taints.push(self.taint());
        }
        if self.one_in(4) {
            let (name, amount) = self.pick(&[
                ("cpu", 8000),
                ("cpu", 40_000),
                (NODES, 3),
                ("memory", 64 << 30),
            ]);
            pool.limits = Resources::default().with(name, amount);
        }
        if self.one_in(6) {
            pool.min_values.insert(keys::INSTANCE_FAMILY.to_owned(), 2);
        }
        pool.replicas = self.one_in(8).then(|| self.between(0, 4));
        pool.kubelet.max_pods = self.pick(&[None, None, None, Some(12), Some(110)]);
        pool.fixed_max_pods = self.one_in(8);
        pool
    }

    fn taint(&mut self) -> Taint {
        let effect = self.pick(&[
            Effect::NoSchedule,
            Effect::NoExecute,
            Effect::PreferNoSchedule,
        ]);
        Taint {
            key: "dedicated".to_owned(),
            value: "yes".to_owned(),
            effect,
        }
    }

    fn node(&mut self, index: u32) -> Node {
        let letter = self.pick(&['a', 'b', 'c']);
        let mut node = node(&format!("node-{index}"), letter, self.pick(&[2, 4, 16]));
        node.labels.extend(labels(&[
            (keys::ARCH, "amd64"),
            (keys::CAPACITY_TYPE, "on-demand"),
        ]));
        if self.one_in(2) {
            node.labels.extend(labels(&[
                (keys::INSTANCE_TYPE, "m5.xlarge"),
                ("team", "red"),
            ]));
            node.unreserved_subnet = Some(format!("subnet-{letter}"));
        }
        node.taints.extend(self.one_in(6).then(|| self.taint()));
        node.unschedulable = self.one_in(8);
        node.pods = (0..self.between(0, 2))
            .map(|_| group(self.between(1, 2), self.pod()))
            .collect();
        node
    }

    fn term(&mut self, own: &str) -> PodTerm {
        let target = if self.one_in(3) {
            self.pick(&["web", "api", "db", "agent"])
        } else {
            own
        };
        let mut term = term(target, self.pick(&TOPOLOGIES));
        if self.one_in(6) {
            term.namespace_selector = Some(Selector::from_labels(&labels(
                self.pick(&[&[][..], &[("tier", "prod")]]),
            )));
        }
        term
    }

    fn node_term(&mut self) -> Selector {
        let (key, operator, value) = self.pick(&[
            (keys::ZONE, "In", "us-east-1a"),
            (keys::ZONE, "NotIn", "us-east-1c"),
            ("topology.ebs.csi.aws.com/zone", "In", "us-east-1b"),
            (keys::ARCH, "In", "arm64"),
            (keys::CAPACITY_TYPE, "In", "on-demand"),
            (keys::HOSTNAME, "NotIn", "node-0"),
            ("team", "In", "blue"),
            ("karpenter.k8s.aws/instance-cpu", "Gt", "4"),
        ]);
        Selector(
            Requirement::new(key, operator, [value])
                .into_iter()
                .collect(),
        )
    }

    fn pod(&mut self) -> Pod {
        let name = self.pick(&APPS);
        let mut pod = self.plain_pod(name);
        pod.namespace = self.pick(&["shop", "shop", "shop", "tools"]).to_owned();
        pod.spread_by_default = self.one_in(2);
        for _ in 0..self.pick(&[0, 1, 1, 2, 3]) {
            let weight = self.pick(&[1, 50, 100]);
            match self.between(0, 15) {
                0..=3 => {
                    let selector = app(if self.one_in(4) {
                        self.pick(&APPS)
                    } else {
                        name
                    });
                    pod.spread.push(Spread {
                        max_skew: self.pick(&[1, 1, 2, 5]),
                        required: !self.one_in(4),
                        min_domains: self.pick(&[1, 1, 1, 3]),
                        honor_node_affinity: !self.one_in(4),
                        honor_taints: self.one_in(4),
                        ..Spread::new(self.pick(&TOPOLOGIES), selector)
                    });
                }
                4 | 5 => pod.anti_affinity.push(self.term(name)),
                6 | 7 => pod.affinity.push(self.term(name)),
                8 => pod.preferred_anti_affinity.push(Weighted {
                    weight,
                    term: self.term(name),
                }),
                9 => pod.preferred_affinity.push(Weighted {
                    weight,
                    term: self.term(name),
                }),
                10 => pod.node_affinity.push(self.node_term()),
                11 => pod.preferred_nodes.push(Weighted {
                    weight,
                    term: self.node_term(),
                }),
                12 => pod.volume_affinity.push(vec![self.node_term()]),
                13 => pod.host_ports.push(HostPort {
                    ip: self
                        .pick(&["", "0.0.0.0", "10.0.0.1", "10.0.0.2"])
                        .parse()
                        .ok(),
                    ..HostPort::tcp(80)
                }),
                14 => pod.requests.set("nvidia.com/gpu", 1),
                _ => (pod.host_network, pod.priority) = (self.one_in(2), weight),
            }
        }
        pod.tolerations
            .extend(self.one_in(3).then(Toleration::default));
        pod
    }
}
