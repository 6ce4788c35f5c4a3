//! The Kubernetes API as plain JSON, which is all that the simulation needs.

use std::time::Duration;

use davit_kube::{Client, Error, ErrorKind, Patch};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};

/// Each takes a connection, and a burst of pods must not open thousands.
const CONCURRENT_REQUESTS: usize = 16;
const REQUEST_DEADLINE: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
}

/// What a watch tells.
pub(crate) enum Change {
    /// An object as it is now. It may not have changed.
    Seen(DynamicObject),
    Deleted(DynamicObject),
    /// The watch broke, and all objects are about to be seen again.
    Relisting,
    /// What was not seen since the relisting began is gone.
    Relisted,
}

#[derive(Clone, Copy)]
pub(crate) enum Verb {
    Get,
    Create,
    /// A strategic merge patch.
    Patch,
    /// Server-side apply.
    Apply,
    Delete,
}

impl Api {
    pub(crate) fn new(client: Client) -> Self {
        // The server is expected to be silent at first: it is starting.
        let timers = davit_kube::Timers {
            silence: REQUEST_DEADLINE,
            first_silence: REQUEST_DEADLINE,
            ..Default::default()
        };
        Self {
            client: client.with_timers(timers).limited_to(CONCURRENT_REQUESTS),
        }
    }

    /// A reply that is no JSON, such as a health check's, comes back as `null`. Reads are tried
    /// once, since their callers poll.
    pub(crate) async fn send(&self, verb: Verb, path: &str, body: &Value) -> Result<Value, Error> {
        let client = &self.client;
        match verb {
            Verb::Get => {
                let reply = client.once(REQUEST_DEADLINE).text(path).await?;
                Ok(serde_json::from_str(&reply).unwrap_or_default())
            }
            Verb::Create => client.create(path, body).await,
            Verb::Patch => client.patch(path, Patch::Strategic, body).await,
            Verb::Apply => client.patch(path, Patch::Apply, body).await,
            Verb::Delete => {
                let options = if body.is_null() { &json!({}) } else { body };
                client.delete(path, options).await.map(|()| Value::Null)
            }
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value, Error> {
        self.send(Verb::Get, path, &Value::Null).await
    }

    /// Repeats a request until the API server takes or refuses it. `None` is a refusal, which
    /// mostly means that the object has gone or was replaced.
    pub(crate) async fn insist(&self, verb: Verb, path: &str, body: &Value) -> Option<Value> {
        loop {
            match self.send(verb, path, body).await {
                Ok(reply) => return Some(reply),
                Err(error) if error.is_transient() => tracing::debug!("sandbox: {path}: {error}"),
                Err(error) if is_lost_race(&error) => return None,
                Err(error) => {
                    tracing::warn!("sandbox: {path}: {}", error.message());
                    return None;
                }
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Follows the objects of a kind that pass a field selector, for ever.
    pub(crate) fn watch(
        &self,
        group: &str,
        kind: &str,
        fields: &str,
    ) -> BoxStream<'static, Change> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let changes = self
            .client
            .watch(&resource, watcher::Config::default().fields(fields))
            .filter_map(async |event| match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => Some(Change::Seen(object)),
                Ok(Event::Delete(object)) => Some(Change::Deleted(object)),
                Ok(Event::Init) => Some(Change::Relisting),
                Ok(Event::InitDone) => Some(Change::Relisted),
                Err(cause) => {
                    tracing::debug!("sandbox: a watch broke: {cause}");
                    None
                }
            });
        changes.boxed()
    }
}

/// Whether the object, or its namespace, was deleted or replaced meanwhile.
fn is_lost_race(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    let has_other_uid = details.is_some_and(|details| {
        details
            .causes
            .iter()
            .any(|cause| cause.field == "metadata.uid")
    });
    has_other_uid
        || matches!(
            error.kind(),
            ErrorKind::Forbidden | ErrorKind::NotFound | ErrorKind::Conflict
        )
}

/// The path of a namespaced object of the core group.
pub(crate) fn path_of(plural: &str, object: &DynamicObject) -> String {
    let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
    let name = object.metadata.name.as_deref().unwrap_or_default();
    format!("/api/v1/namespaces/{namespace}/{plural}/{name}")
}

/// The items of a list that may be absent.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The present, as Kubernetes writes it.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
