//! What a pod asks of a node.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::{Labels, POD_ENI, Resources, Selector};

/// A number of equal pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodGroup {
    /// The name in reports, as `namespace/Kind/name`. Several groups may share one.
    pub workload: String,
    /// How many pods.
    pub count: u32,
    /// What each of them asks.
    pub pod: Arc<Pod>,
}

impl PodGroup {
    /// `count` pods like `pod`.
    pub fn new(workload: impl Into<String>, count: u32, pod: impl Into<Arc<Pod>>) -> Self {
        Self {
            workload: workload.into(),
            count,
            pod: pod.into(),
        }
    }

    /// Whether each of the pods is made again under its own name, and so only once it has ended.
    pub fn is_of_stateful_set(&self) -> bool {
        self.workload.contains("/StatefulSet/")
    }
}

/// A pod for every node that its selectors and tolerations allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonSet {
    /// The name in reports. A node whose pods include this workload already runs it.
    pub workload: String,
    /// What each pod asks, with the tolerations that the DaemonSet controller adds.
    pub pod: Arc<Pod>,
}

/// Everything about a pod that bears on where it can run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its labels.
    pub labels: Labels,
    /// Its effective requests: containers, init containers, sidecars and overhead together.
    pub requests: Resources,
    /// When not all pods fit, those of higher priority go first.
    pub priority: i32,
    /// `preemptionPolicy: Never`: it waits for room rather than evict pods of a lower priority.
    pub never_preempts: bool,
    /// `spec.nodeSelector`.
    pub node_selector: Labels,
    /// Required node affinity: one of the terms must match. Empty means no constraint.
    pub node_affinity: Vec<NodeTerm>,
    /// Preferred node affinity.
    pub preferred_nodes: Vec<Weighted<NodeTerm>>,
    /// For each volume, the terms of which one must match: a PersistentVolume's node affinity, or
    /// a StorageClass's allowed topologies.
    pub volume_affinity: Vec<Vec<NodeTerm>>,
    /// How many persistent volumes it attaches, by CSI driver.
    pub volumes: BTreeMap<String, u32>,
    /// The taints that it tolerates.
    pub tolerations: Vec<Toleration>,
    /// Topology spread constraints.
    pub spread: Vec<Spread>,
    /// Whether a ReplicaSet, StatefulSet or Service selects it. kube-scheduler then prefers to
    /// spread it even with no constraint of its own, which bears on the allowance.
    pub spread_by_default: bool,
    /// Required pod affinity.
    pub affinity: Vec<PodTerm>,
    /// Required pod anti-affinity.
    pub anti_affinity: Vec<PodTerm>,
    /// Preferred pod affinity.
    pub preferred_affinity: Vec<Weighted<PodTerm>>,
    /// Preferred pod anti-affinity.
    pub preferred_anti_affinity: Vec<Weighted<PodTerm>>,
    /// Whether it shares the node's address and so needs none of its own.
    pub host_network: bool,
    /// The node's ports that it binds. With `host_network`, that is every container port.
    pub host_ports: Vec<HostPort>,
}

impl Pod {
    /// The pod with its preferred anti-affinity and spreads made required, or `None` if it has
    /// neither. Consolidation plans with this, so that it does not gather all replicas on one node.
    pub fn with_spread_required(&self) -> Option<Self> {
        if self.preferred_anti_affinity.is_empty() && self.spread.iter().all(|own| own.required) {
            return None;
        }
        let mut pod = self.clone();
        let preferred = std::mem::take(&mut pod.preferred_anti_affinity);
        pod.anti_affinity
            .extend(preferred.into_iter().map(|preference| preference.term));
        for spread in &mut pod.spread {
            spread.required = true;
        }
        Some(pod)
    }

    /// Whether it takes one of the addresses on its node's network interfaces. A pod on the host
    /// network needs none, and one with security groups has an interface of its own.
    pub(crate) fn uses_node_address(&self) -> bool {
        !self.host_network && self.requests.get(POD_ENI) == 0
    }
}

/// Requirements on a node's labels, and through [`NODE_NAME`](crate::keys::NODE_NAME) on its name.
pub type NodeTerm = Selector;

/// A preference and its strength.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weighted<T> {
    /// From 1 to 100.
    pub weight: i32,
    /// What is preferred.
    pub term: T,
}

/// The pods that an affinity or anti-affinity is about, and how near counts as together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTerm {
    /// Selects pods, with `matchLabelKeys` and `mismatchLabelKeys` already merged in.
    pub selector: Selector,
    /// Their namespaces. With none here and no `namespace_selector`, the pod's own.
    pub namespaces: Vec<String>,
    /// Selects further namespaces by [`Input::namespaces`](crate::Input::namespaces).
    pub namespace_selector: Option<Selector>,
    /// Nodes with the same value of this label are together.
    pub topology_key: String,
}

impl PodTerm {
    /// The namespaces that it names, or the one of the pod that has it.
    pub(crate) fn namespaces_for<'a>(&'a self, owner: &'a Pod) -> &'a [String] {
        if self.namespaces.is_empty() && self.namespace_selector.is_none() {
            std::slice::from_ref(&owner.namespace)
        } else {
            &self.namespaces
        }
    }
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// The label whose values are the domains.
    pub topology_key: String,
    /// The pods to count, in the pod's own namespace, with `matchLabelKeys` already merged in.
    pub selector: Selector,
    /// How far a domain may be ahead of the emptiest.
    pub max_skew: u32,
    /// `DoNotSchedule` rather than `ScheduleAnyway`.
    pub required: bool,
    /// With fewer domains than this, the emptiest counts as holding none.
    pub min_domains: u32,
    /// `nodeAffinityPolicy: Honor`: only nodes that the pod's node affinity allows are counted.
    pub honor_node_affinity: bool,
    /// `nodeTaintsPolicy: Honor`: only nodes whose taints the pod tolerates are counted.
    pub honor_taints: bool,
}

impl Spread {
    /// A required constraint with a skew of one and Kubernetes' defaults.
    pub fn new(topology_key: impl Into<String>, selector: Selector) -> Self {
        Self {
            topology_key: topology_key.into(),
            selector,
            max_skew: 1,
            required: true,
            min_domains: 1,
            honor_node_affinity: true,
            honor_taints: false,
        }
    }
}

/// A port of the node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// The number.
    pub port: u16,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: String,
    /// The address that it binds; `None` for all.
    pub ip: Option<IpAddr>,
}

impl HostPort {
    /// A TCP port on every address.
    pub fn tcp(port: u16) -> Self {
        Self {
            port,
            protocol: "TCP".to_owned(),
            ip: None,
        }
    }

    /// Whether two pods on one node cannot bind both ports.
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        let everywhere = |port: &Self| port.ip.is_none_or(|ip| ip.is_unspecified());
        self.port == other.port
            && self.protocol == other.protocol
            && (everywhere(self) || everywhere(other) || self.ip == other.ip)
    }
}

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Keeps them off.
    NoSchedule,
    /// Keeps them off where another node will do.
    PreferNoSchedule,
    /// Keeps them off, and evicts them.
    NoExecute,
}

/// A node's taint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value, often empty.
    pub value: String,
    /// Its effect.
    pub effect: Effect,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// A pod's toleration. The default tolerates every taint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// The taint's key; `None` for any.
    pub key: Option<String>,
    /// The taint's value (`Equal`); `None` for any (`Exists`).
    pub value: Option<String>,
    /// The taint's effect; `None` for any.
    pub effect: Option<Effect>,
}

impl Toleration {
    /// Whether it covers this taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self
                .value
                .as_ref()
                .is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
