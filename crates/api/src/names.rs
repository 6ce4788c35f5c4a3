//! Well-known labels, annotations, taints, finalizers and tags. All of them are stable.

macro_rules! names {
    ($($(#[$doc:meta])+ $name:ident = $value:literal;)+) => {
        $($(#[$doc])+ pub const $name: &str = $value;)+
    };
}

/// Labels of Nodes and NodeClaims.
pub mod label {
    names! {
        /// The availability zone.
        ZONE = "topology.kubernetes.io/zone";
        /// The zone's id, which is the same in every account.
        ZONE_ID = "topology.k8s.aws/zone-id";
        /// The region.
        REGION = "topology.kubernetes.io/region";
        /// The EC2 instance type.
        INSTANCE_TYPE = "node.kubernetes.io/instance-type";
        /// `amd64` or `arm64`.
        ARCH = "kubernetes.io/arch";
        /// The operating system.
        OS = "kubernetes.io/os";
        /// The node's own name.
        HOSTNAME = "kubernetes.io/hostname";
        /// The NodePool that a node belongs to.
        NODE_POOL = "karpenter.sh/nodepool";
        /// The EC2NodeClass that a node was launched from.
        NODE_CLASS = "karpenter.k8s.aws/ec2nodeclass";
        /// `on-demand`, `spot` or `reserved`.
        CAPACITY_TYPE = "karpenter.sh/capacity-type";
        /// `true` once a Node has its claim's labels and taints.
        REGISTERED = "karpenter.sh/registered";
        /// `true` once a Node is Ready and rid of its startup taints.
        INITIALIZED = "karpenter.sh/initialized";
        /// `true` on a Node whose taints are not to be copied from its claim.
        DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints";
        /// Takes a draining Node out of load balancers.
        EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers";
        /// On a NodeClaim: the id of the rollout that asked for it.
        RUN = "davit.dev/run";
        /// On a NodeClaim: the machine pool that keeps it.
        MACHINE_POOL = "davit.dev/machine-pool";
        /// Beside [`MACHINE_POOL`]: that pool's namespace.
        MACHINE_POOL_NAMESPACE = "davit.dev/machine-pool-namespace";
        /// On a Lease: marks it as the hold of a running rollout.
        HOLD = "davit.dev/hold";
    }
}

/// Annotations. Those of davit that hold JSON carry a `version` field.
pub mod annotation {
    names! {
        /// Keeps a node, or the node of a pod, from being disrupted: `true`, or a duration.
        DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";
        /// On a NodeClaim: what the planner chose, as JSON.
        PLAN = "davit.dev/plan";
        /// On a NodeClaim: the addresses that it holds in each subnet, as JSON.
        RESERVATION = "davit.dev/reservation";
        /// On a NodeClaim: the fleet request that is under way, with its client token, as JSON.
        LAUNCH = "davit.dev/launch";
        /// On a NodeClaim: a digest of its pool's template when it was made, as `v1:HEX`.
        POOL_HASH = "davit.dev/nodepool-hash";
        /// On a NodeClaim: a digest of its class when it was launched, as `v1:HEX`.
        CLASS_HASH = "davit.dev/ec2nodeclass-hash";
        /// On a NodeClaim: a digest of the security groups that it was launched with, as `v1:HEX`.
        SECURITY_GROUPS_HASH = "davit.dev/security-groups-hash";
        /// On a NodeClaim: its part in moves and interruptions, as JSON.
        DISRUPTION = "davit.dev/disruption";
        /// On a machine pool's NodeClaim: the Secret, in the pool's namespace, that is its user data.
        BOOTSTRAP_SECRET = "davit.dev/bootstrap-secret";
        /// On a machine pool's NodeClaim: the version of Kubernetes that the pool stated.
        VERSION = "davit.dev/kubernetes-version";
        /// On a machine pool's NodeClaim: the zones that it was placed among, sorted, with commas.
        FAILURE_DOMAINS = "davit.dev/failure-domains";
        /// On a NodeClaim: the rollout on whose behalf it has [`DO_NOT_DISRUPT`].
        HELD_BY = "davit.dev/held-by";
        /// On a pod, a Namespace or a NodePool: `true` has a pod's successor started before the pod
        /// is evicted. It also counts as a label, of these and of a Node.
        SURGE = "davit.dev/surge";
        /// On a pod: its wait for a successor, as JSON.
        SURGE_STATE = "davit.dev/surge-state";
    }
}

/// Keys of taints.
pub mod taint {
    names! {
        /// `NoExecute`, from boot until the Node has its claim's labels and taints.
        UNREGISTERED = "karpenter.sh/unregistered";
        /// `NoSchedule`, on a Node that is being drained.
        DISRUPTED = "karpenter.sh/disrupted";
        /// `PreferNoSchedule`, on a Node that a move will drain once all is ready.
        LEAVING = "davit.dev/leaving";
    }
}

/// Finalizers.
pub mod finalizer {
    names! {
        /// Keeps a NodeClaim and its Node until the instance has ended.
        TERMINATION = "karpenter.sh/termination";
        /// Keeps a MachinePool, a DavitMachinePool or a DavitMachine until its instances have ended.
        MACHINE_POOL = "davit.dev/machine-pool";
        /// Keeps an EC2NodeClass until its last NodeClaim is gone.
        NODE_CLASS = "karpenter.k8s.aws/termination";
    }
}

/// Tags of EC2 resources.
pub mod tag {
    names! {
        /// Followed by the cluster's name; the value is `owned`.
        CLUSTER_PREFIX = "kubernetes.io/cluster/";
        /// The cluster's name.
        CLUSTER_NAME = "eks:eks-cluster-name";
        /// The NodePool's name.
        NODE_POOL = "karpenter.sh/nodepool";
        /// The NodeClaim's name.
        NODE_CLAIM = "karpenter.sh/nodeclaim";
        /// The EC2NodeClass's name.
        NODE_CLASS = "karpenter.k8s.aws/ec2nodeclass";
        /// On an instance profile: the region of its cluster.
        REGION = "topology.kubernetes.io/region";
        /// The UID of the cluster's `kube-system` namespace. Names can be reused; this cannot.
        CLUSTER_UID = "davit.dev/cluster-uid";
        /// The UID of the NodeClaim that an instance was launched for.
        CLAIM_UID = "davit.dev/nodeclaim-uid";
    }
}

/// Types of conditions.
pub mod condition {
    names! {
        /// Every other condition that the object needs is true.
        READY = "Ready";
        /// NodeClaim: EC2 has started an instance.
        LAUNCHED = "Launched";
        /// NodeClaim: the instance has joined as a Node.
        REGISTERED = "Registered";
        /// NodeClaim: the Node can take pods.
        INITIALIZED = "Initialized";
        /// NodeClaim: it is not what its pool or class would launch now.
        DRIFTED = "Drifted";
        /// NodeClaim: its pods have been evicted.
        DRAINED = "Drained";
        /// NodeClaim: no volume of an evicted pod is still attached.
        VOLUMES_DETACHED = "VolumesDetached";
        /// NodeClaim: EC2 has been told to end the instance.
        INSTANCE_TERMINATING = "InstanceTerminating";
        /// NodeClaim: false while several Nodes have its provider id.
        CONSISTENT = "ConsistentStateFound";
        /// NodePool and EC2NodeClass: every field is valid and supported.
        VALIDATION_SUCCEEDED = "ValidationSucceeded";
        /// NodePool: its EC2NodeClass is Ready.
        NODE_CLASS_READY = "NodeClassReady";
        /// NodePool: whether its latest node joined the cluster.
        NODE_REGISTRATION_HEALTHY = "NodeRegistrationHealthy";
        /// MachinePool: no more machines are unavailable than a roll may make so.
        AVAILABLE = "Available";
        /// MachinePool: its DavitMachinePool can launch machines.
        INFRASTRUCTURE_READY = "InfrastructureReady";
        /// Machine pools: no machine starts or ends.
        PAUSED = "Paused";
        /// Machine pools: it has too few instances.
        SCALING_UP = "ScalingUp";
        /// Machine pools: it has too many.
        SCALING_DOWN = "ScalingDown";
        /// Machine pools: some are outdated.
        ROLLING_OUT = "RollingOut";
        /// Machine pools: it is being deleted.
        DELETING = "Deleting";
        /// Machine pools: false while several Nodes have the provider id of one of its instances.
        NODE_REFERENCES_UNIQUE = "NodeReferencesUnique";
        /// EC2NodeClass: its selectors match subnets.
        SUBNETS_READY = "SubnetsReady";
        /// EC2NodeClass: its selectors match security groups.
        SECURITY_GROUPS_READY = "SecurityGroupsReady";
        /// EC2NodeClass: its selectors match images.
        AMIS_READY = "AMIsReady";
        /// EC2NodeClass: its capacity reservations could be read. Machines are launched either way.
        CAPACITY_RESERVATIONS_READY = "CapacityReservationsReady";
        /// EC2NodeClass: its instance profile exists.
        INSTANCE_PROFILE_READY = "InstanceProfileReady";
    }
}

/// Cluster API's own names.
pub mod capi {
    names! {
        /// A label and an annotation: the Cluster's name.
        CLUSTER_NAME = "cluster.x-k8s.io/cluster-name";
        /// An annotation of a Node: the Cluster's namespace.
        CLUSTER_NAMESPACE = "cluster.x-k8s.io/cluster-namespace";
        /// An annotation of a Node: the kind of what made it.
        OWNER_KIND = "cluster.x-k8s.io/owner-kind";
        /// An annotation of a Node: the name of what made it.
        OWNER_NAME = "cluster.x-k8s.io/owner-name";
        /// A label: the MachinePool's name.
        POOL_NAME = "cluster.x-k8s.io/pool-name";
        /// A label of a provider's Deployment: which provider it is.
        PROVIDER = "cluster.x-k8s.io/provider";
        /// An annotation that stops an object's controllers, whatever its value.
        PAUSED = "cluster.x-k8s.io/paused";
        /// An annotation that picks a machine for the next scale-down.
        DELETE_MACHINE = "cluster.x-k8s.io/delete-machine";
        /// An annotation of a MachinePool: who sets its replicas.
        REPLICAS_MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by";
        /// The taint that its bootstrap providers give a Node until it has its labels.
        UNINITIALIZED = "node.cluster.x-k8s.io/uninitialized";
        /// The finalizer of its MachinePool controller.
        FINALIZER = "machinepool.cluster.x-k8s.io";
    }
}

/// The namespace of the controller's Lease, of holds and of the published inventory.
pub const NAMESPACE: &str = "kube-system";

/// The Lease that the leading controller renews.
pub const CONTROLLER_LEASE: &str = "davit-controller";

/// The Lease that the leader renews among controllers that only start successors.
pub const SURGE_LEASE: &str = "davit-surge";
