//! The verbs of the Kubernetes API. Each takes a [`path`], with or without a query.
//!
//! A write whose answer was lost may be sent again, so callers must expect to conflict with themselves.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::BoxError;

use crate::client::{Repeatable, Streaming};
use crate::{Client, Error, ErrorKind, path, unless_not_found};

pub(crate) const JSON: &str = "application/json";
const PAGE_SIZE: &str = "500";
/// How often a list starts again after the server has forgotten its first pages.
const LIST_RESTARTS: usize = 3;

/// The kinds of patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch {
    /// A JSON merge patch.
    Merge,
    /// A strategic merge patch, for built-in kinds only.
    Strategic,
    /// Server-side apply. The path's query must name a `fieldManager`.
    Apply,
}

impl Patch {
    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Merge => "application/merge-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

/// What [`Client::list_metadata`] gives of an object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// Its namespace.
    pub namespace: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
}

impl Client {
    /// Any request whose URI is a path. The answer is read whole.
    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Bytes>, Error> {
        // The future is large, and callers keep many of them side by side.
        let (head, body) = Box::pin(self.exchange(request.map(Bytes::from)))
            .await?
            .into_parts();
        let body = body.collect().await.map_err(Error::protocol)?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    /// Any request, and its answer as JSON.
    pub async fn request<T: DeserializeOwned>(
        &self,
        request: Request<Vec<u8>>,
    ) -> Result<T, Error> {
        let response = self.send(request).await?;
        // serde's own message may quote the data.
        serde_json::from_slice(response.body()).map_err(|cause| {
            let problem = format!(
                "the server's answer is not what was expected, at column {}",
                cause.column()
            );
            self.named(Error::protocol(problem))
        })
    }

    /// The object at `path`.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.request(build(Method::GET, path, JSON, None)?).await
    }

    /// The object at `path`, if there is one.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        unless_not_found(self.get(path).await)
    }

    /// What is served as plain text, such as a pod's log.
    pub async fn text(&self, path: &str) -> Result<String, Error> {
        let response = self.send(build(Method::GET, path, JSON, None)?).await?;
        Ok(String::from_utf8_lossy(response.body()).into_owned())
    }

    /// Every object of a collection that passes `query`.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        self.list_into(path, query, Vec::push).await
    }

    /// The metadata of the objects that match a label selector. It is small, so it comes in one answer.
    pub async fn list_metadata(&self, path: &str, selector: &str) -> Result<Vec<Metadata>, Error> {
        #[derive(Deserialize)]
        struct Partial {
            metadata: Metadata,
        }
        let request = Request::get(path::with_query(path, &[("labelSelector", selector)])).header(
            ACCEPT,
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        );
        let page: Page<Partial> = self
            .request(request.body(Vec::new()).map_err(Error::protocol)?)
            .await?;
        Ok(page
            .items
            .into_iter()
            .flatten()
            .map(|item| item.metadata)
            .collect())
    }

    /// Hands each object to `add`, so that only one page is in memory. If the list expires half
    /// way, it starts again with an empty result. A `limit` in `query` sets the size of a page.
    pub async fn list_into<T: DeserializeOwned, R: Default>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut add: impl FnMut(&mut R, T),
    ) -> Result<R, Error> {
        let (mut result, mut next, mut restarts) = (R::default(), String::new(), 0);
        loop {
            let mut query = query.to_vec();
            if query.iter().all(|(name, _)| *name != "limit") {
                query.push(("limit", PAGE_SIZE));
            }
            if !next.is_empty() {
                query.push(("continue", &next));
            }
            match self.get::<Page<T>>(&path::with_query(path, &query)).await {
                Ok(page) => {
                    page.items
                        .into_iter()
                        .flatten()
                        .for_each(|item| add(&mut result, item));
                    if page.metadata.next.is_empty() {
                        return Ok(result);
                    }
                    next = page.metadata.next;
                }
                Err(error) if error.kind() == ErrorKind::Expired && restarts < LIST_RESTARTS => {
                    (result, next, restarts) = (R::default(), String::new(), restarts + 1);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Creates an object in the collection at `path`. One with only a `generateName` is never sent
    /// again once the server may have seen it.
    pub async fn create<T: Serialize + DeserializeOwned>(
        &self,
        path: &str,
        object: &T,
    ) -> Result<T, Error> {
        let object = serde_json::to_value(object).map_err(Error::protocol)?;
        let mut request = build(Method::POST, path, JSON, Some(&object))?;
        if object["metadata"]["name"].is_string() || object["metadata"]["generateName"].is_null() {
            request.extensions_mut().insert(Repeatable);
        }
        self.request(request).await
    }

    /// Replaces the object at `path`.
    pub async fn replace<T: Serialize + DeserializeOwned>(
        &self,
        path: &str,
        object: &T,
    ) -> Result<T, Error> {
        let object = serde_json::to_value(object).map_err(Error::protocol)?;
        self.request(build(Method::PUT, path, JSON, Some(&object))?)
            .await
    }

    /// Patches the object at `path`, and returns it.
    pub async fn patch(&self, path: &str, kind: Patch, patch: &Value) -> Result<Value, Error> {
        self.request(build(
            Method::PATCH,
            path,
            kind.content_type(),
            Some(patch),
        )?)
        .await
    }

    /// Deletes the object at `path`, with these `DeleteOptions`.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<(), Error> {
        self.send(build(Method::DELETE, path, JSON, Some(options))?)
            .await
            .map(drop)
    }

    /// Lists a resource in all namespaces and then follows it for ever. After an error it goes on by
    /// itself, with growing pauses. Call it within a tokio runtime.
    pub fn watch(
        &self,
        resource: &ApiResource,
        config: watcher::Config,
    ) -> BoxStream<'static, Result<watcher::Event<DynamicObject>, Error>> {
        let api = kube::Api::<DynamicObject>::all_with(self.to_kube(), resource);
        let client = self.clone();
        let events = watcher(api, config).default_backoff();
        events
            .map(move |event| event.map_err(|error| client.named(of_watch(error))))
            .boxed()
    }

    /// This connection as a client of the `kube` crate. Call it within a tokio runtime.
    pub fn to_kube(&self) -> kube::Client {
        let client = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let client = client.clone();
            async move {
                let (mut head, body) = request.into_parts();
                let mut pairs = head.uri.query().unwrap_or_default().split('&');
                if pairs.any(|pair| matches!(pair, "watch=true" | "follow=true")) {
                    head.extensions.insert(Streaming);
                }
                let request = Request::from_parts(head, body.collect_bytes().await?);
                client
                    .exchange(request)
                    .await
                    .map_err(|error| match error.status() {
                        Some(status) => kube::Error::Api(Box::new(status.clone())).into(),
                        None => BoxError::from(error),
                    })
            }
        });
        kube::Client::new(service, "default")
    }
}

pub(crate) fn build(
    method: Method,
    path: &str,
    content_type: &str,
    body: Option<&Value>,
) -> Result<Request<Vec<u8>>, Error> {
    let request = Request::builder().method(method).uri(path);
    let request = match body {
        Some(body) => request
            .header(CONTENT_TYPE, content_type)
            .body(body.to_string().into_bytes()),
        None => request.body(Vec::new()),
    };
    request.map_err(Error::protocol)
}

fn of_watch(error: watcher::Error) -> Error {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let cause = match error {
        WatchError(status) => return Error::from_status(*status),
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => cause,
        other => return Error::protocol(other),
    };
    match cause {
        kube::Error::Api(status) => Error::from_status(*status),
        kube::Error::Service(cause) => match cause.downcast::<Error>() {
            Ok(own) => *own,
            Err(other) => Error::of_connection(&*other),
        },
        kube::Error::ReadEvents(cause) => Error::of_connection(&cause),
        other => Error::protocol(other),
    }
}
