//! The NodePool and EC2NodeClass that would replace a node group.
//!
//! The pool stays close to the group: the same architecture, capacity type, zones, labels and
//! taints, and every size of its families and of their compute, general and memory siblings.

use std::collections::BTreeSet;

use davit_capacity::{Catalogue, Cni, Disk, Labels, PODS, Taint, keys};
use serde_json::{Value, json};

use super::cluster::Machine;

/// The labels that name a node's group, the most telling first.
const GROUP_LABELS: [&str; 3] = [
    keys::NODE_POOL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
];
/// Labels and taints in these domains are set by Kubernetes, AWS or an autoscaler, and not by the user.
const SYSTEM_DOMAINS: [&str; 6] = [
    "amazonaws.com",
    "aws.com",
    "eksctl.io",
    "k8s.aws",
    "k8s.io",
    "kubernetes.io",
];
const AUTOSCALER_TAINTS: [&str; 2] = [
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
];
/// What a user must fill in, since no Kubernetes object tells it.
const CLUSTER_NAME: &str = "CLUSTER_NAME";
const NODE_ROLE: &str = "NODE_ROLE";

fn domain(key: &str) -> &str {
    key.split_once('/').map_or("", |(domain, _)| domain)
}

fn is_users(key: &str) -> bool {
    let domain = domain(key);
    !SYSTEM_DOMAINS.iter().any(|own| domain.ends_with(own))
        && !["karpenter.sh", "davit.dev"].contains(&domain)
}

/// Whether a pool's nodes get this label by themselves.
fn is_well_known(key: &str) -> bool {
    matches!(
        domain(keys::canonical(key)),
        "karpenter.k8s.aws"
            | "karpenter.sh"
            | "kubernetes.io"
            | "topology.k8s.aws"
            | "topology.kubernetes.io"
    ) || keys::canonical(key) == keys::INSTANCE_TYPE
}

fn lasting(taints: &[Taint]) -> impl Iterator<Item = &Taint> {
    taints.iter().filter(|taint| {
        !["node.kubernetes.io", "karpenter.sh", "davit.dev"].contains(&domain(&taint.key))
            && !AUTOSCALER_TAINTS.contains(&taint.key.as_str())
    })
}

/// Gives each node its group's name. Nodes that no label assigns are one group if they have the same
/// labels and taints of the user's.
#[derive(Default)]
pub(super) struct GroupNames(Vec<(Labels, Vec<Taint>)>);

impl GroupNames {
    pub(super) fn of(&mut self, labels: &Labels, taints: &[Taint]) -> String {
        if let Some(name) = GROUP_LABELS.iter().find_map(|key| labels.get(*key)) {
            return name.to_lowercase().replace('_', "-");
        }
        let mut own = labels.clone();
        own.retain(|key, _| is_users(key));
        let kind = (own, lasting(taints).cloned().collect());
        let known = self.0.iter().position(|other| *other == kind);
        let at = known.unwrap_or_else(|| {
            self.0.push(kind);
            self.0.len() - 1
        });
        format!("self-managed-{}", at + 1)
    }
}

/// One node group. It has at least one machine.
pub(super) struct NodeGroup<'a> {
    pub(super) name: &'a str,
    pub(super) machines: &'a [&'a Machine],
}

impl NodeGroup<'_> {
    fn values(&self, key: &str) -> BTreeSet<&str> {
        let values = self.machines.iter().map(|machine| machine.label(key));
        values.filter(|value| !value.is_empty()).collect()
    }

    /// `selected` are the label keys that some pod selects nodes by.
    pub(super) fn pool(&self, catalogue: &Catalogue, selected: &BTreeSet<&str>) -> Value {
        let first = &self.machines[0].node;
        let mut labels = first.labels.clone();
        labels.retain(|key, value| {
            (is_users(key) || (selected.contains(key.as_str()) && !is_well_known(key)))
                && (self.machines.iter()).all(|machine| machine.node.labels.get(key) == Some(value))
        });
        let taints = lasting(&first.taints)
            .filter(|taint| (self.machines.iter()).all(|own| own.node.taints.contains(taint)));
        let taints: Vec<_> = taints
            .map(|taint| json!({"key": taint.key, "value": taint.value, "effect": format!("{:?}", taint.effect)}))
            .collect();
        let one_of = |key, values| json!({"key": key, "operator": "In", "values": values});
        let mut requirements = [keys::ARCH, keys::CAPACITY_TYPE, keys::ZONE]
            .map(|key| one_of(key, self.values(key)))
            .to_vec();
        requirements.push(one_of(keys::INSTANCE_FAMILY, self.families(catalogue)));
        let class =
            json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": self.name});
        let mut template = json!({"spec": {"nodeClassRef": class, "requirements": requirements}});
        if !labels.is_empty() {
            template["metadata"] = json!({"labels": labels});
        }
        if !taints.is_empty() {
            template["spec"]["taints"] = taints.into();
        }
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": self.name}, "spec": {"template": template}})
    }

    fn families<'c>(&self, catalogue: &'c Catalogue) -> BTreeSet<&'c str> {
        let own = self.values(keys::INSTANCE_FAMILY);
        let stem = |family: &'_ str| {
            let stem = family.strip_prefix(['c', 'm', 'r'])?;
            (stem.starts_with(|c: char| c.is_ascii_digit())).then(|| stem.to_owned())
        };
        let stems: BTreeSet<_> = own.iter().filter_map(|family| stem(family)).collect();
        let all = catalogue.types().iter().map(|instance| instance.family());
        all.filter(|family| {
            own.contains(family) || stem(family).is_some_and(|own| stems.contains(&own))
        })
        .collect()
    }

    pub(super) fn class(&self, catalogue: &Catalogue, cni: &Cni) -> Value {
        let tagged = json!([{"tags": {"karpenter.sh/discovery": CLUSTER_NAME}}]);
        let mut spec = json!({
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "role": NODE_ROLE,
            "securityGroupSelectorTerms": tagged,
            "subnetSelectorTerms": tagged,
        });
        let subnets = self.machines.iter();
        let subnets: BTreeSet<_> = subnets.filter_map(|own| own.subnet.as_ref()).collect();
        if !subnets.is_empty() {
            spec["subnetSelectorTerms"] = subnets.iter().map(|id| json!({"id": id})).collect();
        }
        // Nodes that run more pods than their interfaces have addresses had their limit raised.
        let raised = self.machines.iter().filter_map(|machine| {
            let instance = catalogue.get(machine.label(keys::INSTANCE_TYPE))?;
            let usual = instance.max_enis * instance.ipv4_per_eni;
            let pods = machine.node.allocatable.get(PODS);
            (pods > i64::from(usual) && cni.pod_addresses(instance) > usual).then_some(pods)
        });
        if let Some(pods) = raised.min() {
            spec["kubelet"] = json!({"maxPods": pods});
        }
        let disks = self.machines.iter().filter_map(|machine| {
            let instance = catalogue.get(machine.label(keys::INSTANCE_TYPE))?;
            Some(Disk::of_node(instance, &machine.node.allocatable).gib)
        });
        if let Some(gib) = disks.max().filter(|gib| *gib > Disk::DEFAULT_GIB) {
            let ebs =
                json!({"volumeSize": format!("{gib}Gi"), "volumeType": "gp3", "encrypted": true});
            spec["blockDeviceMappings"] = json!([{"deviceName": "/dev/xvda", "ebs": ebs}]);
        }
        json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": self.name}, "spec": spec})
    }
}
