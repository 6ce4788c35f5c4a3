//! Well-known node labels.

/// The node's own name, as a topology domain.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Not a label: a [`Requirement`](crate::Requirement) with this key tests the node's name, as
/// `matchFields` and `spec.nodeName` do.
pub const NODE_NAME: &str = "metadata.name";
/// The availability zone's name.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The availability zone's id.
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// The region.
pub const REGION: &str = "topology.kubernetes.io/region";
/// The EC2 instance type.
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// `amd64` or `arm64`.
pub const ARCH: &str = "kubernetes.io/arch";
/// The operating system.
pub const OS: &str = "kubernetes.io/os";
/// The pool that a node belongs to.
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
/// `on-demand` or `spot`.
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// `true` once a node has joined the cluster.
pub const REGISTERED: &str = "karpenter.sh/registered";
/// `true` once a node is Ready, has its devices and has lost its startup taints.
pub const INITIALIZED: &str = "karpenter.sh/initialized";
/// The instance family, such as `m6a`.
pub const INSTANCE_FAMILY: &str = "karpenter.k8s.aws/instance-family";
/// The id of the capacity reservation that a node runs in.
pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
/// The kind of that reservation: `default`, or `capacity-block`.
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
/// Whether EC2 may take that reservation back.
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";

/// The labels that say where and how a node is bought.
pub const PLACE: [&str; 7] = [
    ZONE,
    ZONE_ID,
    REGION,
    CAPACITY_TYPE,
    RESERVATION_ID,
    RESERVATION_TYPE,
    RESERVATION_INTERRUPTIBLE,
];

/// The present spelling of a label key. Old beta spellings, and the EBS driver's zone key, carry
/// the same value as a standard label.
pub fn canonical(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        other => other,
    }
}
