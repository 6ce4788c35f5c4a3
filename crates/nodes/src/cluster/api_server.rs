//! [`Cluster`] on a real API server.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::convert::{BufferSource, PodNetwork};
use davit_api::names::NAMESPACE;
use davit_api::{CapacityBuffer, DavitMachine, NodeClaim};
use davit_kube::{Client, ErrorKind, path};
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::Resource;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, GroupVersionKind, ListParams, Patch,
    PatchParams, PostParams, Preconditions,
};
use kube::core::Request;
use kube::runtime::watcher;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Change, Cluster, ClusterError, Event, Key, Kind, Object, Target, Write};
use crate::{Error, MachinePoolMode, Options};

const COMPONENT: &str = "davit-controller";
/// Objects are whole only while their page is read, so this bounds the memory of a list.
const PAGE_SIZE: u32 = 100;
const CONCURRENT_REQUESTS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server refuses a longer message in an event.
const EVENT_MESSAGE_CHARACTERS: usize = 1000;
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// A cluster behind a [`Client`].
pub struct ApiServer {
    client: Client,
    /// The kinds that the chosen mode does not need. They are reported as empty.
    unwatched: Vec<Kind>,
}

impl From<davit_kube::Error> for ClusterError {
    fn from(error: davit_kube::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::Conflict => Self::Conflict,
            ErrorKind::Throttled => Self::Later(error.message().to_owned()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

fn failed(cause: impl ToString) -> ClusterError {
    ClusterError::Failed(cause.to_string())
}

fn collection(resource: &ApiResource, namespace: &str) -> Request {
    Request::new(DynamicObject::url_path(
        resource,
        Some(namespace).filter(|name| !name.is_empty()),
    ))
}

fn core(kind: &str, namespace: &str) -> Request {
    collection(
        &ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind)),
        namespace,
    )
}

fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("Kubernetes objects have string keys")
}

/// The JSON merge patch that turns `old` into `new`.
fn difference(old: &Value, new: Value) -> Value {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let dropped = old.keys().filter(|key| !new.contains_key(*key));
            let mut patch: Map<_, _> = dropped.map(|key| (key.clone(), Value::Null)).collect();
            for (key, value) in new {
                let before = old.get(&key).unwrap_or(&Value::Null);
                if *before != value {
                    patch.insert(key, difference(before, value));
                }
            }
            Value::Object(patch)
        }
        (_, new) => new,
    }
}

/// The object, the version that it must still have, and the patch.
fn edit<K: Resource + Serialize>(kind: Kind, old: &K, new: &K) -> (Target, String, Value) {
    let version = old.meta().resource_version.clone().unwrap_or_default();
    (
        Target::of(kind, old.meta()),
        version,
        difference(&to_json(old), to_json(new)),
    )
}

fn report(kind: Kind, error: &davit_kube::Error) {
    match error.kind() {
        ErrorKind::Expired => {
            tracing::debug!("the watch of {kind:?} objects fell behind; listing them again");
        }
        _ => tracing::warn!("cannot watch {kind:?} objects: {error}"),
    }
}

fn change(kind: Kind, event: watcher::Event<DynamicObject>) -> Change {
    match event {
        watcher::Event::Init => Change::Listing(kind),
        watcher::Event::InitDone => Change::Listed(kind),
        watcher::Event::Delete(object) => Change::Deleted(Target::of(kind, &object.metadata)),
        watcher::Event::Apply(mut object) | watcher::Event::InitApply(mut object) => {
            let target = Target::of(kind, &object.metadata);
            object.metadata.managed_fields = None;
            let mut whole = object.data;
            whole["metadata"] = to_json(&object.metadata);
            match kind.decode(whole) {
                Ok(object) => Change::Applied(object),
                Err(cause) => Change::Unreadable(target, cause.to_string()),
            }
        }
    }
}

/// Follows a kind that need not be defined or readable. It counts as empty until it can be listed.
fn watch_optional(
    kind: Kind,
    events: BoxStream<'static, Result<watcher::Event<DynamicObject>, davit_kube::Error>>,
) -> BoxStream<'static, Change> {
    let (mut is_listed, mut was_reported) = (false, false);
    let changes = events.filter_map(move |event| {
        let found = match event {
            Ok(event) => Some(change(kind, event)),
            Err(error) => {
                let is_lasting = error.is_not_found() || error.is_forbidden();
                if error.is_not_found() && !was_reported {
                    tracing::info!(
                        "the cluster does not define {kind:?} objects; `davit crds` does"
                    );
                } else if !(is_lasting && was_reported) {
                    report(kind, &error);
                }
                was_reported |= is_lasting;
                (!is_listed).then_some(Change::Listed(kind))
            }
        };
        is_listed |= matches!(found, Some(Change::Listed(_)));
        std::future::ready(found)
    });
    changes.boxed()
}

fn stored(kind: Kind, mut reply: Value) -> Result<Object, ClusterError> {
    if let Some(metadata) = reply["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    kind.decode(reply).map_err(failed)
}

impl ApiServer {
    /// The cluster that `client` talks to, for a controller. Each request is tried once: the
    /// controller has loops of its own, and a PodDisruptionBudget refuses an eviction with a 429.
    pub fn new(client: Client) -> Self {
        Self::with_retries(client.once(REQUEST_TIMEOUT))
    }

    /// The same for a single reading, under the client's own policy.
    pub(crate) fn with_retries(client: Client) -> Self {
        Self {
            client: client.limited_to(CONCURRENT_REQUESTS),
            unwatched: vec![
                Kind::MachinePool,
                Kind::DavitMachinePool,
                Kind::DavitMachine,
                Kind::Machine,
            ],
        }
    }

    /// Chooses the kinds to watch, and fails at once where a watch would go on failing.
    pub(crate) async fn prepare(&mut self, options: &Options) -> Result<(), Error> {
        let pools = [Kind::MachinePool, Kind::DavitMachinePool];
        let mode = options.machine_pools.as_ref();
        match mode {
            _ if options.only_run.is_some() => {}
            Some(MachinePoolMode::Provider { .. }) => self.unwatched.clear(),
            // Without a mode, pools are still told why nothing happens, where that is possible.
            None if self.check_definitions(&pools).await.is_err() => {}
            None | Some(MachinePoolMode::Standalone) => {
                self.unwatched = vec![Kind::DavitMachine, Kind::Machine];
            }
        }
        let optional = Kind::ALL.iter().copied();
        let optional =
            optional.filter(|kind| kind.is_of_machine_pools() && !self.unwatched.contains(kind));
        let own = [Kind::NodePool, Kind::NodeClaim, Kind::EC2NodeClass];
        match self
            .check_definitions(&own.into_iter().chain(optional).collect::<Vec<_>>())
            .await
        {
            Err(Error::MissingDefinition(Kind::Machine)) => Err(Error::NoClusterApi),
            Err(Error::MissingDefinition(Kind::MachinePool)) if options.is_provider() => {
                Err(Error::NoClusterApi)
            }
            checked => checked,
        }
    }

    /// The same for a controller that only starts successors. NodePools are read where there are any.
    pub(crate) async fn prepare_for_surges(&mut self) -> Result<(), Error> {
        let mut needed = vec![
            Kind::Pod,
            Kind::Node,
            Kind::Deployment,
            Kind::Namespace,
            Kind::PersistentVolumeClaim,
            Kind::PodDisruptionBudget,
        ];
        self.check_definitions(&needed).await?;
        match self.check_definitions(&[Kind::NodePool]).await {
            Ok(()) => needed.push(Kind::NodePool),
            Err(Error::MissingDefinition(_)) => {}
            Err(error) => return Err(error),
        }
        self.unwatched = Kind::ALL.to_vec();
        self.unwatched.retain(|kind| !needed.contains(kind));
        Ok(())
    }

    async fn check_definitions(&self, kinds: &[Kind]) -> Result<(), Error> {
        for &kind in kinds {
            let first = collection(&kind.resource(), "").list(&ListParams::default().limit(1));
            match self.send(first).await {
                Ok(_) => {}
                Err(ClusterError::NotFound) => return Err(Error::MissingDefinition(kind)),
                Err(error) => return Err(Error::ReadCluster(error)),
            }
        }
        Ok(())
    }

    /// Lists a kind once, page by page.
    pub(crate) async fn list(
        &self,
        kind: Kind,
        take: impl FnMut(Change),
    ) -> Result<(), ClusterError> {
        let objects = collection(&kind.resource(), "").url_path;
        let add = |changes: &mut Vec<Change>, object| {
            changes.push(change(kind, watcher::Event::InitApply(object)))
        };
        let changes = self.client.list_into(&objects, &[], add).await?;
        changes.into_iter().for_each(take);
        Ok(())
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Value, ClusterError> {
        Ok(self.client.request(request.map_err(failed)?).await?)
    }

    async fn create(&self, collection: Request, object: &Value) -> Result<Value, ClusterError> {
        let params = PostParams {
            field_manager: Some(COMPONENT.into()),
            ..PostParams::default()
        };
        self.send(collection.create(&params, object.to_string().into_bytes()))
            .await
    }
}

#[async_trait]
impl Cluster for ApiServer {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn watch(&self) -> BoxStream<'static, Change> {
        let watches = Kind::ALL.iter().map(|&kind| {
            if self.unwatched.contains(&kind) {
                return stream::iter([Change::Listing(kind), Change::Listed(kind)]).boxed();
            }
            let events = self.client.watch(
                &kind.resource(),
                watcher::Config::default().page_size(PAGE_SIZE),
            );
            if kind.is_of_prices() {
                return watch_optional(kind, events);
            }
            let changes = events.filter_map(move |event| {
                let event = event.inspect_err(|error| report(kind, error));
                std::future::ready(event.ok().map(|event| change(kind, event)))
            });
            changes.boxed()
        });
        stream::select_all(watches).boxed()
    }

    async fn uid(&self) -> Result<String, ClusterError> {
        let namespace = self
            .send(core("Namespace", "").get(NAMESPACE, &GetParams::default()))
            .await?;
        let uid = namespace["metadata"]["uid"].as_str();
        uid.map(str::to_owned)
            .ok_or_else(|| failed("kube-system has no UID"))
    }

    async fn create_claim(&self, claim: &NodeClaim) -> Result<Object, ClusterError> {
        let kind = Kind::NodeClaim;
        stored(
            kind,
            self.create(collection(&kind.resource(), ""), &to_json(claim))
                .await?,
        )
    }

    async fn create_machine(&self, machine: &DavitMachine) -> Result<(), ClusterError> {
        let namespace = machine.metadata.namespace.as_deref().unwrap_or_default();
        let machines = collection(&Kind::DavitMachine.resource(), namespace);
        self.create(machines, &to_json(machine)).await.map(drop)
    }

    async fn bootstrap_data(&self, secret: &Key) -> Result<Vec<u8>, ClusterError> {
        let request = core("Secret", &secret.namespace).get(&secret.name, &GetParams::default());
        // The decoder's own message may quote the data.
        let secret: Secret = serde_json::from_value(self.send(request).await?)
            .map_err(|_| failed("the reply is no Secret"))?;
        let value = secret.data.unwrap_or_default().remove("value");
        Ok(value.unwrap_or_default().0)
    }

    async fn write(&self, write: Write<'_>) -> Result<Object, ClusterError> {
        let (target, version, mut patch) = match write {
            Write::Claim(old, new) | Write::ClaimStatus(old, new) => {
                edit(Kind::NodeClaim, old, new)
            }
            Write::PoolStatus(old, new) => edit(Kind::NodePool, old, new),
            Write::Class(old, new) | Write::ClassStatus(old, new) => {
                edit(Kind::EC2NodeClass, old, new)
            }
            Write::Body(old, new) | Write::Status(old, new) => {
                let (metadata, before) = old.to_json();
                let version = metadata.resource_version.clone().unwrap_or_default();
                (old.target(), version, difference(&before, new.to_json().1))
            }
            Write::Node(target, version, edit) => {
                let mut labels = json!(edit.labels);
                for key in &edit.removed_labels {
                    labels[key] = Value::Null;
                }
                let metadata = json!({
                    "labels": labels,
                    "annotations": edit.annotations,
                    "finalizers": edit.finalizers,
                    "ownerReferences": edit.owners,
                });
                (
                    target.clone(),
                    version.to_owned(),
                    json!({"metadata": metadata, "spec": {"taints": edit.taints}}),
                )
            }
        };
        // No two objects ever share a version, so this also guards against a namesake.
        patch["metadata"]["resourceVersion"] = version.into();
        let params = PatchParams {
            field_manager: Some(COMPONENT.into()),
            ..PatchParams::default()
        };
        let (objects, name, patch) = (
            collection(&target.kind.resource(), &target.key.namespace),
            &target.key.name,
            Patch::Merge(patch),
        );
        let request = match write {
            Write::ClaimStatus(..)
            | Write::PoolStatus(..)
            | Write::ClassStatus(..)
            | Write::Status(..) => objects.patch_subresource("status", name, &params, &patch),
            Write::Claim(..) | Write::Class(..) | Write::Body(..) | Write::Node(..) => {
                objects.patch(name, &params, &patch)
            }
        };
        stored(target.kind, self.send(request).await?)
    }

    async fn delete(&self, target: &Target) -> Result<(), ClusterError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: Some(target.uid.clone()),
            resource_version: None,
        });
        let objects = collection(&target.kind.resource(), &target.key.namespace);
        self.send(objects.delete(&target.key.name, &params))
            .await
            .map(drop)
    }

    async fn evict(&self, pod: &Target) -> Result<(), ClusterError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.key.name, "namespace": pod.key.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        let pods = core("Pod", &pod.key.namespace);
        let body = eviction.to_string().into_bytes();
        self.send(pods.create_subresource("eviction", &pod.key.name, &PostParams::default(), body))
            .await
            .map(drop)
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ClusterError> {
        let fields = format!("spec.nodeName={node},{UNFINISHED}");
        Ok(self
            .client
            .list(&path::all::<Pod>(""), &[("fieldSelector", &fields)])
            .await?)
    }

    async fn pods_labelled(
        &self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Result<Vec<Pod>, ClusterError> {
        let pairs: Vec<_> = (labels.iter().map(|(key, value)| format!("{key}={value}"))).collect();
        let selector = pairs.join(",");
        let query = [("labelSelector", &*selector), ("fieldSelector", UNFINISHED)];
        Ok(self
            .client
            .list(&path::all::<Pod>(namespace), &query)
            .await?)
    }

    async fn capacity_buffers(&self) -> Result<Option<Vec<CapacityBuffer>>, ClusterError> {
        let buffers = CapacityBuffer::url_path(&(), None);
        match davit_kube::unless_not_found(self.client.list(&buffers, &[]).await) {
            Err(error) if error.is_forbidden() => Ok(None),
            listed => Ok(Some(listed?.unwrap_or_default())),
        }
    }

    async fn buffer_source(&self, source: &BufferSource) -> Result<Value, ClusterError> {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(source.group, "v1", source.kind));
        let objects = collection(&resource, &source.namespace);
        self.send(objects.get(&source.name, &GetParams::default()))
            .await
    }

    async fn write_buffer_status(
        &self,
        old: &CapacityBuffer,
        new: &CapacityBuffer,
    ) -> Result<(), ClusterError> {
        let mut patch = difference(&to_json(old), to_json(new));
        patch["metadata"]["resourceVersion"] = to_json(&old.metadata.resource_version);
        let params = PatchParams {
            field_manager: Some(COMPONENT.into()),
            ..PatchParams::default()
        };
        let key = Key::of(&old.metadata);
        let buffers = Request::new(CapacityBuffer::url_path(&(), Some(&key.namespace)));
        let request = buffers.patch_subresource("status", &key.name, &params, &Patch::Merge(patch));
        self.send(request).await.map(drop)
    }

    async fn pod_networks(&self) -> Result<Vec<PodNetwork>, ClusterError> {
        let path = "/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs";
        let configs: Option<Vec<Value>> =
            davit_kube::unless_not_found(self.client.list(path, &[]).await)?;
        let networks = configs.into_iter().flatten().filter_map(|config| {
            Some(PodNetwork {
                name: config["metadata"]["name"].as_str()?.to_owned(),
                subnet: config["spec"]["subnet"].as_str()?.to_owned(),
            })
        });
        Ok(networks.collect())
    }

    async fn published(&self, name: &str) -> Result<ConfigMap, ClusterError> {
        let map = self
            .send(core("ConfigMap", NAMESPACE).get(name, &GetParams::default()))
            .await?;
        serde_json::from_value(map).map_err(failed)
    }

    async fn publish(&self, map: &ConfigMap) -> Result<(), ClusterError> {
        let (maps, object) = (core("ConfigMap", NAMESPACE), to_json(map));
        let name = map.metadata.name.as_deref().unwrap_or_default();
        match self
            .send(maps.patch(name, &PatchParams::default(), &Patch::Merge(&object)))
            .await
        {
            Err(ClusterError::NotFound) => self.create(maps, &object).await.map(drop),
            result => result.map(drop),
        }
    }

    async fn record(&self, event: &Event) -> Result<(), ClusterError> {
        let Target { kind, key, uid } = &event.target;
        let resource = kind.resource();
        let now = self.now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let object = json!({
            "metadata": {"generateName": format!("{}-", key.name)},
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message.chars().take(EVENT_MESSAGE_CHARACTERS).collect::<String>(),
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let namespace = if key.namespace.is_empty() {
            "default"
        } else {
            &key.namespace
        };
        self.create(core("Event", namespace), &object)
            .await
            .map(drop)
    }

    async fn holds(&self) -> Result<Vec<String>, ClusterError> {
        Ok(davit_api::hold::running(&self.client).await?)
    }

    async fn release_expired_holds(&self) -> Result<(), ClusterError> {
        Ok(davit_api::hold::release_expired(&self.client).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_changed_and_nulls_what_went() {
        let old = json!({"metadata": {"labels": {"kept": "1", "gone": "2"}, "finalizers": ["a"]}, "spec": {"x": 1}});
        let new = json!({"metadata": {"labels": {"kept": "1", "new": "3"}, "finalizers": []}, "spec": {"x": 1}});
        let expected =
            json!({"metadata": {"labels": {"gone": null, "new": "3"}, "finalizers": []}});
        assert_eq!(difference(&old, new), expected);
    }
}
