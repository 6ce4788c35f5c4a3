//! The user data that makes a machine join. Values are only ever written by a serialiser, so no
//! label or name can turn into a setting or a command.

mod al2023;
mod bottlerocket;
mod secret;
#[cfg(test)]
mod tests;

use davit_api::names::{label, taint};
use davit_api::{AmiFamily, EC2NodeClassSpec, NodeTaint};
use davit_capacity::Labels;
use davit_cloud::Cluster;
pub(super) use secret::bootstrap_data;

/// EC2's limit.
const MAX_BYTES: usize = 16 * 1024;

/// What one machine is told.
pub(super) struct BootConfig<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) labels: &'a Labels,
    pub(super) taints: Vec<&'a NodeTaint>,
    pub(super) max_pods: u32,
}

impl BootConfig<'_> {
    /// The labels that a kubelet may give itself. It would not start with any other, so the Node
    /// gets those when it joins.
    fn own_labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().filter(|(key, _)| {
            let domain = key.split_once('/').map_or("", |(domain, _)| domain);
            let under = |parent: &str| {
                domain
                    .strip_suffix(parent)
                    .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            };
            !(under("kubernetes.io") || under("k8s.io"))
                || under("node.kubernetes.io")
                || under("kubelet.kubernetes.io")
                || [label::ARCH, label::OS].contains(&key.as_str())
        })
    }

    /// Key, value and effect, with the taint that keeps pods off until the Node is registered.
    fn all_taints(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let stated = self
            .taints
            .iter()
            .filter(|stated| stated.key != taint::UNREGISTERED);
        let stated = stated.map(|taint| {
            (
                taint.key.as_str(),
                taint.value.as_deref().unwrap_or_default(),
                taint.effect.as_str(),
            )
        });
        stated.chain([(taint::UNREGISTERED, "", "NoExecute")])
    }
}

/// The error names the field of the class that is at fault.
pub(super) fn render(
    class: &EC2NodeClassSpec,
    family: AmiFamily,
    boot: &BootConfig<'_>,
) -> Result<String, String> {
    if family != AmiFamily::Custom && boot.cluster.endpoint.is_empty() {
        return Err("spec.amiFamily: must be Custom, since this is no EKS cluster".into());
    }
    let text = match family {
        AmiFamily::AL2023 => al2023::render(class, boot)?,
        AmiFamily::Bottlerocket => bottlerocket::render(class, boot)?,
        _ => class.user_data.clone().unwrap_or_default(),
    };
    if text.len() > MAX_BYTES {
        return Err(format!(
            "spec.userData: with what is generated it has {} bytes, and EC2 takes {MAX_BYTES}",
            text.len()
        ));
    }
    Ok(text)
}

/// Whether user data can be made from the class.
pub(crate) fn check_user_data(
    class: &EC2NodeClassSpec,
    family: AmiFamily,
    cluster: &Cluster,
) -> Result<(), String> {
    render(
        class,
        family,
        &BootConfig {
            cluster,
            labels: &Labels::new(),
            taints: Vec::new(),
            max_pods: 110,
        },
    )
    .map(drop)
}
