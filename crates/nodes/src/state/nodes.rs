//! The node index. A machine is known by its provider id, never by its Node's name, which a later
//! machine may take.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use davit_api::convert::NodeFacts;
use davit_api::names::{annotation, condition};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::cluster::{Key, Kind, NodeEdit, Target};

#[derive(Clone, Debug)]
pub(crate) struct NodeRecord {
    pub(crate) facts: NodeFacts,
    pub(crate) version: String,
    /// Whether it asks not to be disrupted.
    pub(crate) protected: bool,
    /// Since when it has not been Ready.
    pub(crate) unready_since: Option<Timestamp>,
    taints: Vec<Taint>,
    finalizers: Vec<String>,
    owners: Vec<OwnerReference>,
}

impl NodeRecord {
    pub(crate) fn of(node: Node) -> Result<Self, davit_api::Error> {
        let conditions = node.status.iter().flat_map(|status| &status.conditions);
        let unready = conditions
            .flatten()
            .find(|c| c.type_ == condition::READY && c.status != "True");
        let protection = node.annotations().get(annotation::DO_NOT_DISRUPT);
        Ok(Self {
            facts: NodeFacts::of(&node)?,
            protected: protection.is_some_and(|value| value == "true"),
            unready_since: unready.and_then(|c| Some(c.last_transition_time.as_ref()?.0)),
            version: node.metadata.resource_version.unwrap_or_default(),
            taints: node.spec.and_then(|spec| spec.taints).unwrap_or_default(),
            finalizers: node.metadata.finalizers.unwrap_or_default(),
            owners: node.metadata.owner_references.unwrap_or_default(),
        })
    }

    pub(crate) fn target(&self) -> Target {
        let key = Key {
            namespace: String::new(),
            name: self.facts.name.clone(),
        };
        Target {
            kind: Kind::Node,
            key,
            uid: self.facts.uid.clone(),
        }
    }

    /// The edit that changes nothing.
    pub(crate) fn edit(&self) -> NodeEdit {
        NodeEdit {
            taints: self.taints.clone(),
            finalizers: self.finalizers.clone(),
            owners: self.owners.clone(),
            ..NodeEdit::default()
        }
    }

    pub(crate) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|own| own == finalizer)
    }
}

#[derive(Default)]
pub(crate) struct Nodes {
    records: BTreeMap<String, Arc<NodeRecord>>,
    /// By [`machine_key`], in the order of their names.
    by_machine: HashMap<String, Vec<Arc<NodeRecord>>>,
}

impl Nodes {
    /// Returns the record of the same name that this one replaces.
    pub(crate) fn insert(&mut self, record: NodeRecord) -> Option<Arc<NodeRecord>> {
        let (name, record) = (record.facts.name.clone(), Arc::new(record));
        let replaced = self.remove(&name);
        if let Some(id) = &record.facts.provider_id {
            let nodes = self.by_machine.entry(machine_key(id).into()).or_default();
            let at = nodes.partition_point(|node| node.facts.name < name);
            nodes.insert(at, Arc::clone(&record));
        }
        self.records.insert(name, record);
        replaced
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Arc<NodeRecord>> {
        let record = self.records.remove(name)?;
        if let Some(key) = record.facts.provider_id.as_deref().map(machine_key)
            && let Some(nodes) = self.by_machine.get_mut(key)
        {
            nodes.retain(|node| node.facts.name != name);
            if nodes.is_empty() {
                self.by_machine.remove(key);
            }
        }
        Some(record)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&NodeRecord> {
        self.records.get(name).map(|record| &**record)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &NodeRecord> + Clone {
        self.records.values().map(|record| &**record)
    }

    /// The Nodes of a machine. More than one is a fault, which callers must not settle by choosing.
    pub(crate) fn of_machine<'a>(
        &'a self,
        provider_id: &str,
    ) -> impl Iterator<Item = &'a NodeRecord> + use<'a> {
        self.shared(provider_id).iter().map(|record| &**record)
    }

    /// The Nodes of a machine, as shared records that may outlive the lock on the state.
    pub(crate) fn shared(&self, provider_id: &str) -> &[Arc<NodeRecord>] {
        let nodes = self.by_machine.get(machine_key(provider_id));
        nodes.map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_ready(&self, provider_id: &str) -> bool {
        self.of_machine(provider_id).any(|node| node.facts.ready)
    }
}

/// The instance that a provider id names, if it names one of EC2.
pub(crate) fn instance_id(provider_id: &str) -> Option<&str> {
    let last = provider_id.strip_prefix("aws://")?.rsplit('/').next();
    last.filter(|id| id.starts_with("i-"))
}

/// An EC2 instance is written with its zone or without. Any other id is compared as it is.
pub(super) fn machine_key(provider_id: &str) -> &str {
    instance_id(provider_id).unwrap_or(provider_id)
}
