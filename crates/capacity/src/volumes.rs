//! How many persistent volumes a node can attach.

use std::collections::BTreeMap;

use crate::{Input, InstanceType, Node, PODS, Pool, keys};

/// The CSI driver of EBS volumes.
pub const EBS_DRIVER: &str = "ebs.csi.aws.com";
/// The name of that driver under EKS Auto Mode.
const AUTO_MODE_EBS_DRIVER: &str = "ebs.csi.eks.amazonaws.com";
/// What the EBS driver assumes of a type that it does not know, shared with network interfaces.
const USUAL_EBS_ATTACHMENTS: u32 = 27;

fn is_ebs(driver: &str) -> bool {
    driver == EBS_DRIVER || driver == AUTO_MODE_EBS_DRIVER
}

/// The attachment limits of existing and new nodes. `None` is no limit.
pub(crate) struct VolumeLimits<'a> {
    input: &'a Input,
    /// The lowest limit that a CSINode reports, by driver and then by instance type.
    reported: BTreeMap<&'a str, BTreeMap<&'a str, u32>>,
}

impl<'a> VolumeLimits<'a> {
    pub(crate) fn of(input: &'a Input) -> Self {
        let mut reported: BTreeMap<_, BTreeMap<_, u32>> = BTreeMap::new();
        for node in &input.nodes {
            let instance_type = node
                .labels
                .get(keys::INSTANCE_TYPE)
                .map_or("", String::as_str);
            for (driver, limit) in &node.volume_limits {
                let by_type = reported.entry(driver.as_str()).or_default();
                let lowest = by_type.entry(instance_type).or_insert(*limit);
                *lowest = (*lowest).min(*limit);
            }
        }
        Self { input, reported }
    }

    /// Whether any node has a limit for this driver.
    pub(crate) fn applies_to(&self, driver: &str) -> bool {
        is_ebs(driver) || self.reported.contains_key(driver)
    }

    /// The limit of a node of the input. One that is still booting has no CSINode yet, and gets at
    /// least the limit that it was planned with.
    pub(crate) fn of_node(&self, node: &Node, driver: &str) -> Option<u32> {
        if let Some(limit) = node.volume_limits.get(driver) {
            return Some(*limit);
        }
        let instance = self
            .input
            .catalogue
            .get(node.labels.get(keys::INSTANCE_TYPE)?)?;
        let estimate =
            is_ebs(driver).then(|| self.ebs(instance, node.allocatable.get(PODS) as u32, 0));
        let is_booting = node.labels.contains_key(keys::NODE_POOL)
            && !node.labels.contains_key(keys::INITIALIZED);
        let reported = self.like(instance, driver).filter(|_| is_booting);
        estimate.into_iter().chain(reported).min()
    }

    /// The limit of a new node whose kubelet allows `max_pods`.
    pub(crate) fn of_new_node(
        &self,
        pool: &Pool,
        instance: &InstanceType,
        max_pods: u32,
        driver: &str,
    ) -> Option<u32> {
        let estimate = is_ebs(driver).then(|| self.ebs(instance, max_pods, pool.extra_volumes));
        estimate
            .into_iter()
            .chain(self.like(instance, driver))
            .min()
    }

    /// What nodes of the same type report. The limits of drivers other than EBS's mostly come from
    /// a setting, so any type will do for those.
    fn like(&self, instance: &InstanceType, driver: &str) -> Option<u32> {
        let by_type = self.reported.get(driver)?;
        let any = || by_type.values().min().filter(|_| !is_ebs(driver));
        by_type.get(instance.name.as_str()).or_else(any).copied()
    }

    /// The attachments that are left after the node's own disks, and after the network interfaces
    /// that it has when it is full of pods.
    fn ebs(&self, instance: &InstanceType, max_pods: u32, extra_volumes: u32) -> u32 {
        let (all, shared) = match instance.ebs_attachments {
            0 => (USUAL_EBS_ATTACHMENTS, true),
            all => (all, instance.ebs_attachments_shared),
        };
        let interfaces = self.input.cni.reservation(instance, max_pods, 0).interfaces;
        let further_interfaces = if shared {
            interfaces.saturating_sub(1)
        } else {
            0
        };
        // The driver never reports less than one.
        all.saturating_sub(1 + further_interfaces)
            .saturating_sub(extra_volumes)
            .max(1)
    }
}
