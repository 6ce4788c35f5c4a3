use davit_capacity::{Cni, Labels};
use k8s_openapi::api::core::v1::PodTemplateSpec;

use crate::error::FieldError;
use crate::inventory::SubnetRecord;
use crate::{Error, NodePool};

/// DaemonSets of plug-ins that, without `aws-node`, give pods addresses from outside the VPC.
const OVERLAYS: [&str; 4] = ["calico-node", "cilium", "kube-flannel-ds", "weave-net"];

/// Every node gets labels in these domains, whatever its pool states.
const WELL_KNOWN_DOMAINS: [&str; 3] = ["k8s.aws", "karpenter.sh", "kubernetes.io"];

/// An `ENIConfig` of `crd.k8s.amazonaws.com/v1alpha1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodNetwork {
    /// Its name, which by custom is a zone's.
    pub name: String,
    /// Its `spec.subnet`.
    pub subnet: String,
}

/// What a cluster shows of its pod network.
#[derive(Clone, Debug, Default)]
pub struct Networking {
    aws_node: Option<Cni>,
    /// The `nodeSelector` of `aws-node`.
    selector: Labels,
    overlay: bool,
}

impl Networking {
    /// Takes note of a DaemonSet, if it is a network plug-in. A later `aws-node` replaces an earlier.
    pub fn add_daemon_set(
        &mut self,
        namespace: &str,
        name: &str,
        template: &PodTemplateSpec,
    ) -> Result<(), Error> {
        self.overlay |= OVERLAYS.contains(&name);
        let mut containers = template
            .spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .enumerate();
        let found = containers.find(|(_, container)| container.name == "aws-node");
        let Some((at, container)) = found.filter(|_| namespace == "kube-system") else {
            return Ok(());
        };
        let error = |problem: String| {
            FieldError::new(format!("spec.template.spec.containers[{at}].env"), problem)
                .of(format!("DaemonSet {namespace}/{name}"))
        };
        let variables = || container.env.iter().flatten();
        let matters = |name: &str| Cni::from_env([(name, "?")]).is_err();
        if let Some(indirect) = variables().find(|v| v.value_from.is_some() && matters(&v.name)) {
            return Err(error(format!(
                "{} comes from valueFrom; give it as a value",
                indirect.name
            )));
        }
        let values = variables().filter_map(|v| Some((v.name.as_str(), v.value.as_deref()?)));
        self.aws_node = Some(Cni::from_env(values).map_err(|cause| error(cause.to_string()))?);
        let selector = template
            .spec
            .as_ref()
            .and_then(|spec| spec.node_selector.clone());
        self.selector = selector.unwrap_or_default();
        Ok(())
    }

    /// Forgets an `aws-node` that runs nowhere, because it selects a label that no node has and no
    /// pool gives. Cilium's guide for EKS switches it off in that way.
    pub fn ignore_parked_aws_node<'a>(
        &mut self,
        node_labels: impl Iterator<Item = &'a Labels> + Clone,
        pools: impl Iterator<Item = &'a NodePool> + Clone,
    ) {
        let is_given = |(key, value): (&String, &String)| {
            let by_pool = |pool: &NodePool| {
                let template = &pool.spec.template;
                template.metadata.labels.get(key) == Some(value)
                    || template
                        .spec
                        .requirements
                        .iter()
                        .any(|rule| rule.key == *key)
            };
            let domain = key.split_once('/').map_or("", |(domain, _)| domain);
            WELL_KNOWN_DOMAINS
                .iter()
                .any(|known| domain.ends_with(known))
                || pools.clone().any(by_pool)
                || node_labels
                    .clone()
                    .any(|labels| labels.get(key) == Some(value))
        };
        if !self.selector.iter().all(is_given) {
            self.aws_node = None;
        }
    }

    /// Whether [`cni`](Self::cni) needs the cluster's ENIConfigs.
    pub fn is_custom(&self) -> bool {
        matches!(&self.aws_node, Some(Cni::Vpc(vpc)) if vpc.custom_networking)
    }

    /// How pods get their addresses. With no sign of any plug-in, that is the VPC CNI's default.
    pub fn cni(&self, configs: &[PodNetwork], subnets: &[SubnetRecord]) -> Cni {
        match self.aws_node.clone() {
            Some(Cni::Vpc(mut vpc)) if vpc.custom_networking => {
                for config in configs {
                    let subnet = subnets.iter().find(|subnet| subnet.id == config.subnet);
                    let zone = subnet.map_or(&config.name, |subnet| &subnet.zone);
                    if *zone == config.name || !vpc.pod_subnets.contains_key(zone) {
                        vpc.pod_subnets.insert(zone.clone(), config.subnet.clone());
                    }
                }
                Cni::Vpc(vpc)
            }
            Some(cni) => cni,
            None if self.overlay => Cni::Overlay,
            None => Cni::default(),
        }
    }
}
