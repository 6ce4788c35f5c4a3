//! All that the controller asks of Kubernetes.

mod api_server;

use std::collections::BTreeMap;
use std::fmt;

pub use api_server::ApiServer;
use async_trait::async_trait;
use davit_api::convert::{BufferSource, PodNetwork};
use davit_api::{
    CapacityBuffer, Commitment, DavitMachine, DavitMachinePool, EC2NodeClass, Machine, MachinePool,
    NodeClaim, NodeOverlay, NodePool,
};
use futures::stream::BoxStream;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1 as apps, core::v1 as core, policy::v1 as policy, storage::v1 as storage,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ApiResource;
use kube::core::ObjectMeta;

macro_rules! watched {
    ($($kind:ident($type:ty),)+) => {
        /// The kinds of object that are watched.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs, reason = "the kinds are those of Kubernetes")]
        pub enum Kind {
            $($kind,)+
        }

        /// An object of one of those kinds.
        #[derive(Clone, Debug)]
        #[allow(missing_docs, reason = "the kinds are those of Kubernetes")]
        pub enum Object {
            $($kind(Box<$type>),)+
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind,)+];

            fn resource(self) -> ApiResource {
                match self {
                    $(Self::$kind => ApiResource::erase::<$type>(&()),)+
                }
            }

            fn decode(self, object: serde_json::Value) -> serde_json::Result<Object> {
                match self {
                    $(Self::$kind => serde_json::from_value(object).map(Object::$kind),)+
                }
            }
        }

        impl Object {
            fn to_json(&self) -> (&ObjectMeta, serde_json::Value) {
                match self {
                    $(Self::$kind(object) => (&object.metadata, serde_json::json!(object)),)+
                }
            }

            /// What it is, and which one.
            pub fn target(&self) -> Target {
                match self {
                    $(Self::$kind(object) => Target::of(Kind::$kind, &object.metadata),)+
                }
            }
        }
    };
}

watched! {
    Pod(core::Pod),
    Node(core::Node),
    NodeClaim(NodeClaim),
    NodePool(NodePool),
    EC2NodeClass(EC2NodeClass),
    NodeOverlay(NodeOverlay),
    Commitment(Commitment),
    DaemonSet(apps::DaemonSet),
    Deployment(apps::Deployment),
    Namespace(core::Namespace),
    LimitRange(core::LimitRange),
    PersistentVolume(core::PersistentVolume),
    PersistentVolumeClaim(core::PersistentVolumeClaim),
    StorageClass(storage::StorageClass),
    CSINode(storage::CSINode),
    VolumeAttachment(storage::VolumeAttachment),
    PodDisruptionBudget(policy::PodDisruptionBudget),
    MachinePool(MachinePool),
    DavitMachinePool(DavitMachinePool),
    DavitMachine(DavitMachine),
    Machine(Machine),
}

impl Kind {
    /// These only correct prices and sizes, so the controller works without them if it must.
    pub(crate) fn is_of_prices(self) -> bool {
        matches!(self, Self::NodeOverlay | Self::Commitment)
    }

    /// A cluster that has no machine pools need not define these.
    pub(crate) fn is_of_machine_pools(self) -> bool {
        matches!(
            self,
            Self::MachinePool | Self::DavitMachinePool | Self::DavitMachine | Self::Machine
        )
    }
}

/// An object's name within its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty for an object of the whole cluster.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Key {
    /// The object of this name, in this namespace or with `""` in none.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

/// One object, and no later one of the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// Its kind.
    pub kind: Kind,
    /// Its name.
    pub key: Key,
    /// Its UID.
    pub uid: String,
}

impl Target {
    /// The object of this kind with this metadata.
    pub fn of(kind: Kind, metadata: &ObjectMeta) -> Self {
        Self {
            kind,
            key: Key::of(metadata),
            uid: metadata.uid.clone().unwrap_or_default(),
        }
    }
}

/// What a watch reports.
#[derive(Clone, Debug)]
pub enum Change {
    /// Every object of the kind follows, and then [`Change::Listed`]. It happens at the start, and
    /// whenever a watch has fallen too far behind.
    Listing(Kind),
    /// What was not applied since [`Change::Listing`] is gone.
    Listed(Kind),
    /// An object is new, or has changed.
    Applied(Object),
    /// An object exists, but does not have the expected form.
    Unreadable(Target, String),
    /// An object is gone.
    Deleted(Target),
}

/// A change to a Node. Labels and annotations are added, and `removed_labels` are taken off. The
/// other lists replace the Node's own.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the fields are those of a Node")]
pub struct NodeEdit {
    pub labels: BTreeMap<String, String>,
    pub removed_labels: Vec<String>,
    pub annotations: BTreeMap<String, String>,
    pub taints: Vec<core::Taint>,
    pub finalizers: Vec<String>,
    pub owners: Vec<OwnerReference>,
}

/// A change to one object, given as what it was and what it shall be. It is refused with
/// [`ClusterError::Conflict`] if the object has changed since.
#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    /// A claim's metadata.
    Claim(&'a NodeClaim, &'a NodeClaim),
    /// A claim's status.
    ClaimStatus(&'a NodeClaim, &'a NodeClaim),
    /// A pool's status.
    PoolStatus(&'a NodePool, &'a NodePool),
    /// A class's metadata.
    Class(&'a EC2NodeClass, &'a EC2NodeClass),
    /// A class's status.
    ClassStatus(&'a EC2NodeClass, &'a EC2NodeClass),
    /// The metadata and the spec of a pod, or of one of a machine pool's objects.
    Body(&'a Object, &'a Object),
    /// The status of one of a machine pool's objects, of an overlay or of a commitment.
    Status(&'a Object, &'a Object),
    /// A Node at this resource version.
    Node(&'a Target, &'a str, &'a NodeEdit),
}

/// A Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    /// What it is about.
    pub target: Target,
    /// Whether it is a warning.
    pub warning: bool,
    /// One CamelCase word.
    pub reason: &'static str,
    /// For people.
    pub message: String,
}

/// A request that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// The object has changed, or one of that name exists. Look again.
    #[error("the object has changed meanwhile")]
    Conflict,
    /// The object is gone.
    #[error("the object is gone")]
    NotFound,
    /// An eviction that a PodDisruptionBudget forbids for now, or too many requests.
    #[error("{0}")]
    Later(String),
    /// Anything else. A write may have taken effect.
    #[error("{0}")]
    Failed(String),
}

/// A Kubernetes cluster.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// The time of day. It must advance with tokio's clock.
    fn now(&self) -> Timestamp;

    /// Lists every [`Kind`], and then follows it for ever.
    fn watch(&self) -> BoxStream<'static, Change>;

    /// The UID of the `kube-system` namespace.
    async fn uid(&self) -> Result<String, ClusterError>;

    /// Creates a claim, and returns it as stored.
    async fn create_claim(&self, claim: &NodeClaim) -> Result<Object, ClusterError>;

    /// Creates a DavitMachine.
    async fn create_machine(&self, machine: &DavitMachine) -> Result<(), ClusterError>;

    /// The `value` of a bootstrap Secret; empty if it has none.
    async fn bootstrap_data(&self, secret: &Key) -> Result<Vec<u8>, ClusterError>;

    /// Changes an object, and returns it as stored.
    async fn write(&self, write: Write<'_>) -> Result<Object, ClusterError>;

    /// Deletes an object by its UID.
    async fn delete(&self, target: &Target) -> Result<(), ClusterError>;

    /// Evicts a pod by its UID, if its PodDisruptionBudgets allow.
    async fn evict(&self, pod: &Target) -> Result<(), ClusterError>;

    /// The unfinished pods of a Node at this very moment, whatever the watch has shown.
    async fn pods_on(&self, node: &str) -> Result<Vec<core::Pod>, ClusterError>;

    /// The unfinished pods of a namespace that have these labels, at this very moment.
    async fn pods_labelled(
        &self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Result<Vec<core::Pod>, ClusterError>;

    /// The CapacityBuffers, or `None` without the right to list them.
    async fn capacity_buffers(&self) -> Result<Option<Vec<CapacityBuffer>>, ClusterError>;

    /// The object whose pods a CapacityBuffer keeps room for.
    async fn buffer_source(&self, source: &BufferSource)
    -> Result<serde_json::Value, ClusterError>;

    /// Changes a CapacityBuffer's status, unless the buffer has changed since it was `old`.
    async fn write_buffer_status(
        &self,
        old: &CapacityBuffer,
        new: &CapacityBuffer,
    ) -> Result<(), ClusterError>;

    /// The ENIConfigs.
    async fn pod_networks(&self) -> Result<Vec<PodNetwork>, ClusterError>;

    /// A ConfigMap of the inventory.
    async fn published(&self, name: &str) -> Result<core::ConfigMap, ClusterError>;

    /// Creates or replaces a ConfigMap of the inventory.
    async fn publish(&self, map: &core::ConfigMap) -> Result<(), ClusterError>;

    /// Records an event.
    async fn record(&self, event: &Event) -> Result<(), ClusterError>;

    /// The rollouts that are running.
    async fn holds(&self) -> Result<Vec<String>, ClusterError>;

    /// Ends the holds of rollouts that have died.
    async fn release_expired_holds(&self) -> Result<(), ClusterError>;
}
