//! The few kinds of request that a rollout makes, with deadlines and retries.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded;

use crate::retry::Backoff;

/// A server that has never answered is more likely misnamed than restarting.
const FIRST_CONTACT: Duration = Duration::from_secs(8);
const DEADLINE: Duration = Duration::from_secs(60);

/// Why a request failed. Retrying has been tried already, where it makes sense.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server said no.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// The server's words.
        message: String,
    },
    /// No answer came.
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    /// The request could not be made, or the answer not understood.
    #[error("cannot talk to the API server: {0}")]
    Protocol(String),
}

impl ApiError {
    pub(crate) fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.has_code(403)
    }

    fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::Refused {
                    code: 429 | 500 | 502..=504,
                    ..
                }
        )
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let chain: Vec<&dyn Error> =
            std::iter::successors(Some(&error as &dyn Error), |&e| e.source()).collect();
        let root = chain.last().map(ToString::to_string).unwrap_or_default();
        // TLS failures arrive as I/O errors with these kinds, and waiting mends none of them.
        let is_tls = std::iter::successors(error.source(), |&e| e.source())
            .filter_map(|e| e.downcast_ref::<io::Error>())
            .any(|e| {
                e.kind() == io::ErrorKind::InvalidData || e.to_string().contains("certificate")
            });
        match &error {
            kube::Error::Api(status) => Self::Refused {
                code: status.code,
                message: status.message.clone(),
            },
            kube::Error::HyperError(_) | kube::Error::Service(_) if !is_tls => {
                Self::Unreachable(root)
            }
            _ => Self::Protocol(root),
        }
    }
}

/// A connection to one cluster. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    has_answered: Arc<AtomicBool>,
    /// If set, a request is tried once, for at most this long.
    hurry: Option<Duration>,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

impl Api {
    /// Wraps a client.
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            has_answered: Arc::default(),
            hurry: None,
        }
    }

    /// The same connection, without retries and with a short deadline.
    pub(crate) fn hurried(&self, deadline: Duration) -> Self {
        Self {
            hurry: Some(deadline),
            ..self.clone()
        }
    }

    /// The object at `path`, if there is one.
    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.text(path).await {
            Ok(text) => parse(&text).map(Some),
            Err(error) if error.has_code(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn text(&self, path: &str) -> Result<String, ApiError> {
        self.send(Method::GET, path, Vec::new()).await
    }

    /// Hands each page of a list to `take`, so that only one is in memory.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut take: impl FnMut(Vec<T>),
    ) -> Result<(), ApiError> {
        let mut next = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(query)
                .extend_pairs([("limit", "250"), ("continue", &next)])
                .finish();
            let page: Page<T> = parse(&self.text(&format!("{path}?{query}")).await?)?;
            take(page.items.unwrap_or_default());
            next = page.metadata.next;
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    /// Creates, replaces or deletes. A write whose answer was lost is sent again, so callers must
    /// expect to conflict with themselves.
    pub(crate) async fn write(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        parse(
            &self
                .send(method, path, body.to_string().into_bytes())
                .await?,
        )
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<String, ApiError> {
        let mut pauses = Backoff::new(match self.hurry {
            Some(_) => Duration::ZERO,
            None if self.has_answered.load(Ordering::Relaxed) => Backoff::PATIENCE,
            None => FIRST_CONTACT,
        });
        loop {
            let request = http::Request::builder()
                .method(&method)
                .uri(path)
                .header(http::header::CONTENT_TYPE, "application/json")
                .body(body.clone())
                .map_err(|error| ApiError::Protocol(error.to_string()))?;
            let deadline = self.hurry.unwrap_or(DEADLINE);
            let answer = tokio::time::timeout(deadline, self.client.request_text(request)).await;
            let error = match answer {
                Ok(Ok(text)) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(text);
                }
                Ok(Err(error)) => ApiError::from(error),
                Err(_) => {
                    return Err(ApiError::Unreachable(format!(
                        "no answer in {} s",
                        deadline.as_secs()
                    )));
                }
            };
            let Some(pause) = pauses.next().filter(|_| error.is_transient()) else {
                return Err(error);
            };
            tracing::debug!("{method} {path}: {error}; trying again in {pause:?}");
            tokio::time::sleep(pause).await;
        }
    }
}

/// The error leaves out serde's message, which may quote the data.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ApiError> {
    serde_json::from_str(text).map_err(|error| {
        ApiError::Protocol(format!("unexpected JSON at column {}", error.column()))
    })
}

/// Makes a name safe as one segment of a path.
pub(crate) fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}
