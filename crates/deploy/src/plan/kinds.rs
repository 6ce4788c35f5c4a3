//! The kinds that a plan reads, as group and kind.

pub(super) type Kind = (&'static str, &'static str);

pub(super) const CONFIG_MAP: Kind = ("", "ConfigMap");
pub(super) const CRON_JOB: Kind = ("batch", "CronJob");
pub(super) const DAEMON_SET: Kind = ("apps", "DaemonSet");
pub(super) const DEPLOYMENT: Kind = ("apps", "Deployment");
pub(super) const ENI_CONFIG: Kind = ("crd.k8s.amazonaws.com", "ENIConfig");
pub(super) const HPA: Kind = ("autoscaling", "HorizontalPodAutoscaler");
pub(super) const JOB: Kind = ("batch", "Job");
pub(super) const LIMIT_RANGE: Kind = ("", "LimitRange");
pub(super) const MACHINE_POOL: Kind = ("cluster.x-k8s.io", "MachinePool");
pub(super) const MACHINE_POOL_INFRASTRUCTURE: Kind =
    ("infrastructure.cluster.x-k8s.io", "DavitMachinePool");
pub(super) const NAMESPACE: Kind = ("", "Namespace");
pub(super) const NODE: Kind = ("", "Node");
pub(super) const NODE_CLAIM: Kind = ("karpenter.sh", "NodeClaim");
pub(super) const NODE_CLASS: Kind = ("karpenter.k8s.aws", "EC2NodeClass");
pub(super) const NODE_POOL: Kind = ("karpenter.sh", "NodePool");
pub(super) const POD: Kind = ("", "Pod");
pub(super) const PRIORITY_CLASS: Kind = ("scheduling.k8s.io", "PriorityClass");
pub(super) const QUOTA: Kind = ("", "ResourceQuota");
pub(super) const REPLICATION_CONTROLLER: Kind = ("", "ReplicationController");
pub(super) const REPLICA_SET: Kind = ("apps", "ReplicaSet");
pub(super) const RUNTIME_CLASS: Kind = ("node.k8s.io", "RuntimeClass");
pub(super) const SCALED_OBJECT: Kind = ("keda.sh", "ScaledObject");
pub(super) const STATEFUL_SET: Kind = ("apps", "StatefulSet");
pub(super) const STORAGE_CLASS: Kind = ("storage.k8s.io", "StorageClass");
pub(super) const VOLUME: Kind = ("", "PersistentVolume");
pub(super) const VOLUME_CLAIM: Kind = ("", "PersistentVolumeClaim");

/// The kinds that make pods.
pub(super) const WORKLOADS: [Kind; 8] = [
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
pub(super) const CLUSTER_SCOPED: [Kind; 10] = [
    ENI_CONFIG,
    NAMESPACE,
    NODE,
    NODE_CLAIM,
    NODE_CLASS,
    NODE_POOL,
    PRIORITY_CLASS,
    RUNTIME_CLASS,
    STORAGE_CLASS,
    VOLUME,
];
