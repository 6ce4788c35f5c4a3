//! What templates may know about the cluster.

use std::ops::RangeInclusive;
use std::sync::Arc;

use davit_gocompat::Text;

use crate::Helm;

/// The cluster's version and APIs: `.Capabilities`. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The version of Kubernetes.
    pub kube_version: KubeVersion,
    /// Each `group/version`. A cluster's list also has each `group/version/Kind`.
    pub api_versions: Arc<[Text]>,
}

/// A version of Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeVersion {
    pub(crate) version: String,
    /// What a chart's `kubeVersion` is held against.
    pub(crate) compared: String,
    pub(crate) major: String,
    pub(crate) minor: String,
}

/// A `--kube-version` that is not a version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid kube version {0:?}: expected a version such as 1.34 or v1.34.3")]
pub struct InvalidKubeVersion(String);

impl Capabilities {
    /// What `helm template` assumes without a cluster, given its `--kube-version` and `--api-versions`.
    pub fn offline(
        helm: &Helm,
        kube_version: Option<&str>,
        api_versions: &[String],
    ) -> Result<Self, InvalidKubeVersion> {
        let minor = helm.kubernetes_minor();
        let default = format!("v1.{minor}.0");
        let kube_version = kube_version
            .filter(|text| !text.is_empty())
            .unwrap_or(&default);
        let known = BUILT_IN
            .iter()
            .filter(|(_, minors)| minors.contains(&minor))
            .map(|(name, _)| *name);
        let extra = api_versions.iter().flat_map(|list| list.split(','));
        Ok(Self {
            kube_version: KubeVersion::parse(kube_version, helm)?,
            api_versions: known.chain(extra).map(Text::from).collect(),
        })
    }
}

impl KubeVersion {
    /// From `gitVersion`, `major` and `minor` as the API server's `/version` gives them.
    pub fn from_server(git_version: &str, major: &str, minor: &str) -> Self {
        Self {
            version: git_version.into(),
            compared: git_version.into(),
            major: major.into(),
            minor: minor.into(),
        }
    }

    fn parse(text: &str, helm: &Helm) -> Result<Self, InvalidKubeVersion> {
        let bare = text.trim().strip_prefix('v').unwrap_or(text.trim());
        let mut numbers = leading_numbers(bare);
        if numbers.len() < 2 {
            return Err(InvalidKubeVersion(text.to_owned()));
        }
        let suffix = bare.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        if helm.keeps_kube_version_suffix() && !helm.is_4() {
            numbers.resize(3, "0");
        }
        let suffix = if helm.keeps_kube_version_suffix() {
            suffix
        } else {
            ""
        };
        let version = format!("v{}{suffix}", numbers.join("."));
        let mut parsed = Self::from_server(&version, numbers[0], numbers[1]);
        if helm.is_4() {
            parsed.compared.truncate(version.len() - suffix.len());
        }
        Ok(parsed)
    }
}

fn leading_numbers(text: &str) -> Vec<&str> {
    let end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    text[..end]
        .split('.')
        .take_while(|number| !number.is_empty())
        .collect()
}

const ALWAYS: RangeInclusive<u64> = 0..=u64::MAX;

const fn from(minor: u64) -> RangeInclusive<u64> {
    minor..=u64::MAX
}

/// The APIs compiled into helm, in its order, with the minor versions of Kubernetes whose client has them.
const BUILT_IN: &[(&str, RangeInclusive<u64>)] = &[
    ("v1", ALWAYS),
    ("admissionregistration.k8s.io/v1", ALWAYS),
    ("admissionregistration.k8s.io/v1alpha1", from(26)),
    ("admissionregistration.k8s.io/v1beta1", ALWAYS),
    ("internal.apiserver.k8s.io/v1alpha1", ALWAYS),
    ("apps/v1", ALWAYS),
    ("apps/v1beta1", ALWAYS),
    ("apps/v1beta2", ALWAYS),
    ("authentication.k8s.io/v1", ALWAYS),
    ("authentication.k8s.io/v1alpha1", from(26)),
    ("authentication.k8s.io/v1beta1", ALWAYS),
    ("authorization.k8s.io/v1", ALWAYS),
    ("authorization.k8s.io/v1beta1", ALWAYS),
    ("autoscaling/v1", ALWAYS),
    ("autoscaling/v2", from(23)),
    ("autoscaling/v2beta1", 0..=35),
    ("autoscaling/v2beta2", 0..=35),
    ("batch/v1", ALWAYS),
    ("batch/v1beta1", ALWAYS),
    ("certificates.k8s.io/v1", ALWAYS),
    ("certificates.k8s.io/v1beta1", ALWAYS),
    ("certificates.k8s.io/v1alpha1", from(27)),
    ("coordination.k8s.io/v1alpha1", 31..=31),
    ("coordination.k8s.io/v1alpha2", from(32)),
    ("coordination.k8s.io/v1beta1", ALWAYS),
    ("coordination.k8s.io/v1", ALWAYS),
    ("discovery.k8s.io/v1", from(21)),
    ("discovery.k8s.io/v1beta1", ALWAYS),
    ("events.k8s.io/v1", ALWAYS),
    ("events.k8s.io/v1beta1", ALWAYS),
    ("extensions/v1beta1", ALWAYS),
    ("flowcontrol.apiserver.k8s.io/v1", from(29)),
    ("flowcontrol.apiserver.k8s.io/v1alpha1", 0..=28),
    ("flowcontrol.apiserver.k8s.io/v1beta1", ALWAYS),
    ("flowcontrol.apiserver.k8s.io/v1beta2", from(23)),
    ("flowcontrol.apiserver.k8s.io/v1beta3", from(26)),
    ("networking.k8s.io/v1", ALWAYS),
    ("networking.k8s.io/v1alpha1", 25..=33),
    ("networking.k8s.io/v1beta1", ALWAYS),
    ("node.k8s.io/v1", ALWAYS),
    ("node.k8s.io/v1alpha1", ALWAYS),
    ("node.k8s.io/v1beta1", ALWAYS),
    ("policy/v1", from(21)),
    ("policy/v1beta1", ALWAYS),
    ("rbac.authorization.k8s.io/v1", ALWAYS),
    ("rbac.authorization.k8s.io/v1beta1", ALWAYS),
    ("rbac.authorization.k8s.io/v1alpha1", ALWAYS),
    ("resource.k8s.io/v1", from(34)),
    ("resource.k8s.io/v1beta2", from(33)),
    ("resource.k8s.io/v1beta1", from(32)),
    ("resource.k8s.io/v1alpha3", from(31)),
    ("resource.k8s.io/v1alpha2", 27..=30),
    ("scheduling.k8s.io/v1alpha1", 0..=35),
    ("scheduling.k8s.io/v1alpha2", from(36)),
    ("scheduling.k8s.io/v1beta1", ALWAYS),
    ("scheduling.k8s.io/v1", ALWAYS),
    ("storage.k8s.io/v1beta1", ALWAYS),
    ("storage.k8s.io/v1", ALWAYS),
    ("storage.k8s.io/v1alpha1", ALWAYS),
    ("storagemigration.k8s.io/v1alpha1", 30..=34),
    ("storagemigration.k8s.io/v1beta1", from(35)),
    ("apiextensions.k8s.io/v1beta1", ALWAYS),
    ("apiextensions.k8s.io/v1", ALWAYS),
];
