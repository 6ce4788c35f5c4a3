//! The Kubernetes API as plain JSON, which is all that the simulation needs.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::Method;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tokio::sync::Semaphore;

/// Each takes a connection, and a burst of pods must not open thousands.
const CONCURRENT_REQUESTS: usize = 16;
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    slots: Arc<Semaphore>,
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
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            slots: Arc::new(Semaphore::new(CONCURRENT_REQUESTS)),
        }
    }

    /// A reply that is no JSON, such as a health check's, comes back as `null`.
    pub(crate) async fn send(&self, verb: Verb, path: &str, body: &Value) -> kube::Result<Value> {
        let (method, content_type) = match verb {
            Verb::Get => (Method::GET, "application/json"),
            Verb::Create => (Method::POST, "application/json"),
            Verb::Patch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::Delete => (Method::DELETE, "application/json"),
        };
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(http::header::CONTENT_TYPE, content_type)
            .header(http::header::USER_AGENT, "davit-sandbox")
            .body(body.into_bytes())
            .map_err(kube::Error::HttpError)?;
        let _slot = self.slots.acquire().await;
        let reply = self.client.request_text(request).await?;
        Ok(serde_json::from_str(&reply).unwrap_or_default())
    }

    pub(crate) async fn get(&self, path: &str) -> kube::Result<Value> {
        self.send(Verb::Get, path, &Value::Null).await
    }

    /// Repeats a request until the API server takes or refuses it. `None` is a refusal, which
    /// mostly means that the object has gone or was replaced.
    pub(crate) async fn insist(&self, verb: Verb, path: &str, body: &Value) -> Option<Value> {
        loop {
            match self.send(verb, path, body).await {
                Ok(reply) => return Some(reply),
                Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => {
                    let raced = matches!(status.code, 403 | 404 | 409)
                        || status.message.contains("metadata.uid");
                    if !raced {
                        tracing::warn!("sandbox: {path}: {}", status.message);
                    }
                    return None;
                }
                Err(cause) => tracing::debug!("sandbox: {path}: {cause}"),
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
        let api = kube::Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let events = watcher::watcher(api, watcher::Config::default().fields(fields));
        let changes = events
            .default_backoff()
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
