//! The kinds that a plan reads, as group and kind.

pub(super) type GroupKind = (&'static str, &'static str);

pub(super) const COMMITMENT: GroupKind = ("davit.dev", "Commitment");
pub(super) const CAPACITY_BUFFER: GroupKind = ("autoscaling.x-k8s.io", "CapacityBuffer");
pub(super) const CONFIG_MAP: GroupKind = ("", "ConfigMap");
pub(super) const CRON_JOB: GroupKind = ("batch", "CronJob");
pub(super) const CSI_NODE: GroupKind = ("storage.k8s.io", "CSINode");
pub(super) const DAEMON_SET: GroupKind = ("apps", "DaemonSet");
pub(super) const DEPLOYMENT: GroupKind = ("apps", "Deployment");
pub(super) const ENI_CONFIG: GroupKind = ("crd.k8s.amazonaws.com", "ENIConfig");
pub(super) const HPA: GroupKind = ("autoscaling", "HorizontalPodAutoscaler");
pub(super) const JOB: GroupKind = ("batch", "Job");
pub(super) const LIMIT_RANGE: GroupKind = ("", "LimitRange");
pub(super) const MACHINE_POOL: GroupKind = ("cluster.x-k8s.io", "MachinePool");
pub(super) const MACHINE_POOL_INFRASTRUCTURE: GroupKind =
    ("infrastructure.cluster.x-k8s.io", "DavitMachinePool");
pub(super) const NAMESPACE: GroupKind = ("", "Namespace");
pub(super) const NODE: GroupKind = ("", "Node");
pub(super) const NODE_CLAIM: GroupKind = ("karpenter.sh", "NodeClaim");
pub(super) const NODE_CLASS: GroupKind = ("karpenter.k8s.aws", "EC2NodeClass");
pub(super) const NODE_OVERLAY: GroupKind = ("karpenter.sh", "NodeOverlay");
pub(super) const NODE_POOL: GroupKind = ("karpenter.sh", "NodePool");
pub(super) const POD: GroupKind = ("", "Pod");
pub(super) const POD_BUDGET: GroupKind = ("policy", "PodDisruptionBudget");
pub(super) const POD_TEMPLATE: GroupKind = ("", "PodTemplate");
pub(super) const PRIORITY_CLASS: GroupKind = ("scheduling.k8s.io", "PriorityClass");
pub(super) const QUOTA: GroupKind = ("", "ResourceQuota");
pub(super) const REPLICATION_CONTROLLER: GroupKind = ("", "ReplicationController");
pub(super) const REPLICA_SET: GroupKind = ("apps", "ReplicaSet");
pub(super) const RUNTIME_CLASS: GroupKind = ("node.k8s.io", "RuntimeClass");
pub(super) const SCALED_OBJECT: GroupKind = ("keda.sh", "ScaledObject");
pub(super) const SECURITY_GROUP_POLICY: GroupKind = ("vpcresources.k8s.aws", "SecurityGroupPolicy");
pub(super) const SERVICE_ACCOUNT: GroupKind = ("", "ServiceAccount");
pub(super) const STATEFUL_SET: GroupKind = ("apps", "StatefulSet");
pub(super) const STORAGE_CLASS: GroupKind = ("storage.k8s.io", "StorageClass");
pub(super) const VPA: GroupKind = ("autoscaling.k8s.io", "VerticalPodAutoscaler");
pub(super) const VOLUME: GroupKind = ("", "PersistentVolume");
pub(super) const VOLUME_CLAIM: GroupKind = ("", "PersistentVolumeClaim");

/// The kinds that make pods.
pub(super) const WORKLOADS: [GroupKind; 8] = [
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICATION_CONTROLLER,
    REPLICA_SET,
    STATEFUL_SET,
];

/// The kinds whose name alone identifies an object.
pub(super) const CLUSTER_SCOPED: [GroupKind; 13] = [
    COMMITMENT,
    CSI_NODE,
    ENI_CONFIG,
    NAMESPACE,
    NODE,
    NODE_CLAIM,
    NODE_CLASS,
    NODE_OVERLAY,
    NODE_POOL,
    PRIORITY_CLASS,
    RUNTIME_CLASS,
    STORAGE_CLASS,
    VOLUME,
];
