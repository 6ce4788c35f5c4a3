//! The one policy of deadlines and retries.
//!
//! - A request is given up when the server has been silent for too long. A long answer that keeps
//!   coming is not cut short.
//! - Broken connections, silence, throttling and 5xx are tried again, after pauses that double,
//!   have jitter and honour `Retry-After`. A POST is repeated only if that cannot create two objects.
//! - A server that has never answered gets less time, since it is more likely misnamed than
//!   restarting. Once it has been given up, further requests fail at once.
//! - After an interruption nothing is tried again, and a request gets only a moment: enough to
//!   clean up on a server that works.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Bytes, Incoming};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::transport::Transport;
use crate::{Config, Discovery, Error, ErrorKind};

/// How long a [`Client`] waits.
#[derive(Clone, Copy, Debug)]
pub struct Timers {
    /// How long the server may be silent on a request.
    pub silence: Duration,
    /// For how long a request is tried again.
    pub retries: Duration,
    /// `silence`, for a server that has never answered.
    pub first_silence: Duration,
    /// `retries`, for a server that has never answered.
    pub first_retries: Duration,
    /// The first pause between tries. Pauses double up to 16 times this, before jitter.
    pub pause: Duration,
    /// How long a request may take once the run is interrupted.
    pub grace: Duration,
}

impl Default for Timers {
    fn default() -> Self {
        Self {
            silence: Duration::from_secs(30),
            retries: Duration::from_secs(45),
            first_silence: Duration::from_secs(15),
            first_retries: Duration::from_secs(8),
            pause: Duration::from_millis(150),
            grace: Duration::from_secs(3),
        }
    }
}

/// A connection to one cluster. Clones share its credentials, its sockets and its discovery.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    timers: Timers,
    /// Set by [`Client::once`].
    is_single_try: bool,
    interruption: CancellationToken,
    slots: Option<Arc<Semaphore>>,
}

pub(crate) struct Shared {
    transport: Transport,
    has_answered: AtomicBool,
    /// When and why the server was given up.
    given_up: Mutex<Option<(Instant, Error)>>,
    pub(crate) discovery: Mutex<Arc<tokio::sync::OnceCell<Arc<Discovery>>>>,
}

/// Marks a POST that may be sent twice, since the second would only conflict with the first.
#[derive(Clone, Copy)]
pub(crate) struct Repeatable;

/// Marks a request whose answer is handed over while it still arrives, as a watch's is.
#[derive(Clone, Copy)]
pub(crate) struct Streaming;

pub(crate) type Body = Either<Full<Bytes>, Incoming>;

/// A try that failed, and the pause that the server asked for.
struct Failure {
    error: Error,
    retry_after: Duration,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            retry_after: Duration::ZERO,
        }
    }
}

impl Client {
    /// Makes no request yet. `program` starts the User-Agent, and so is the default field manager.
    pub fn new(config: Config, program: &'static str) -> Self {
        Self {
            shared: Arc::new(Shared {
                transport: Transport::new(config, program),
                has_answered: AtomicBool::new(false),
                given_up: Mutex::default(),
                discovery: Mutex::default(),
            }),
            timers: Timers::default(),
            is_single_try: false,
            interruption: CancellationToken::new(),
            slots: None,
        }
    }

    /// The same connection with other timers.
    #[must_use]
    pub fn with_timers(&self, timers: Timers) -> Self {
        Self {
            timers,
            ..self.clone()
        }
    }

    /// The same connection, which stops waiting when `interruption` is cancelled.
    #[must_use]
    pub fn interrupted_by(&self, interruption: CancellationToken) -> Self {
        Self {
            interruption,
            ..self.clone()
        }
    }

    /// The same connection, with at most `requests` under way among the result and its clones.
    /// Each request under way takes a socket.
    #[must_use]
    pub fn limited_to(&self, requests: usize) -> Self {
        Self {
            slots: Some(Arc::new(Semaphore::new(requests))),
            ..self.clone()
        }
    }

    /// The same connection, which tries again only for as long as it would at first contact. It is
    /// for requests that may fail for good while the API server is well, as when a webhook is down.
    #[must_use]
    pub fn with_brief_retries(&self) -> Self {
        self.with_timers(Timers {
            retries: self.timers.first_retries,
            ..self.timers
        })
    }

    /// The same connection for a caller with a loop of its own. Each request is tried once, may meet
    /// `silence`, and is made whether or not the run has been interrupted.
    #[must_use]
    pub fn once(&self, silence: Duration) -> Self {
        let mut client = self.clone();
        (client.timers.silence, client.timers.first_silence) = (silence, silence);
        client.is_single_try = true;
        client
    }

    /// The API server's address, which tells two names for one cluster apart from two clusters.
    pub fn server(&self) -> &str {
        self.shared.transport.config.server.as_str()
    }

    /// How errors name the cluster: by its kube context and its address.
    pub fn name(&self) -> &str {
        &self.shared.transport.config.name
    }

    pub(crate) fn named(&self, error: Error) -> Error {
        error.in_cluster(&self.shared.transport.config.name)
    }

    /// An answer of success, under the policy.
    pub(crate) async fn exchange(
        &self,
        mut request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        let is_streaming = request.extensions().get::<Streaming>().is_some();
        if self.shared.transport.config.compresses && !is_streaming {
            request
                .headers_mut()
                .insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let _slot = match &self.slots {
            Some(slots) => slots.acquire().await.ok(),
            None => None,
        };
        let result = if self.is_single_try {
            self.try_once(&request)
                .await
                .map_err(|failure| failure.error)
        } else {
            let grace = async {
                self.interruption.cancelled().await;
                sleep(self.timers.grace).await;
                Error::new(
                    ErrorKind::Interrupted,
                    "interrupted while waiting for the API server",
                )
            };
            tokio::select! {
                result = self.keep_trying(&request) => result,
                error = grace => {
                    tracing::debug!("{} {}: {error}", request.method(), request.uri().path());
                    Err(self.give_up(error))
                }
            }
        };
        result.map_err(|error| self.named(error))
    }

    async fn keep_trying(&self, request: &Request<Bytes>) -> Result<Response<Body>, Error> {
        if let Some((at, error)) = &*self.shared.given_up.lock()
            && at.elapsed() < self.timers.retries
        {
            return Err(error.clone());
        }
        // A login may wait for a person, which is no fault of the server.
        self.shared.transport.session(None).await?;
        let started = Instant::now();
        let is_repeatable =
            request.method() != Method::POST || request.extensions().get::<Repeatable>().is_some();
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(self.timers.pause)
            .with_max_delay(self.timers.pause * 16)
            .with_jitter()
            .without_max_times()
            .build();
        loop {
            let Failure { error, retry_after } = match self.try_once(request).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            if !error.is_transient() || !(is_repeatable || error.had_no_effect) {
                return Err(error);
            }
            let pause = pauses.next().unwrap_or_default().max(retry_after);
            let waited = started.elapsed().saturating_add(pause);
            match self.has_answered() {
                true if waited > self.timers.retries => return Err(error),
                false if waited > self.timers.first_retries => return Err(self.give_up(error)),
                _ => {}
            }
            let (method, path) = (request.method(), request.uri().path());
            tracing::debug!("{method} {path}: {error}; trying again in {pause:?}");
            if self
                .interruption
                .run_until_cancelled(sleep(pause))
                .await
                .is_none()
            {
                return Err(error);
            }
        }
    }

    fn has_answered(&self) -> bool {
        self.shared.has_answered.load(Ordering::Relaxed)
    }

    fn give_up(&self, error: Error) -> Error {
        *self.shared.given_up.lock() = Some((Instant::now(), error.clone()));
        error
    }

    async fn try_once(&self, request: &Request<Bytes>) -> Result<Response<Body>, Failure> {
        let transport = &self.shared.transport;
        let session = self.logging_in(transport.session(None)).await?;
        let mut response = self
            .unless_silent(transport.send(&session, request))
            .await??;
        if response.status() == StatusCode::UNAUTHORIZED {
            let fresh = self.logging_in(transport.session(Some(&session))).await?;
            if !fresh.has_same_credentials(&session) {
                response = self
                    .unless_silent(transport.send(&fresh, request))
                    .await??;
            }
        }
        // A proxy answers with these for a server that it cannot reach.
        if !matches!(response.status().as_u16(), 502 | 504) {
            self.shared.has_answered.store(true, Ordering::Relaxed);
        }
        let (head, body) = response.into_parts();
        if head.status.is_success() && request.extensions().get::<Streaming>().is_some() {
            return Ok(Response::from_parts(head, Either::Right(body)));
        }
        let mut bytes = self.read_whole(body).await?;
        if head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|value| value == "gzip")
        {
            let mut plain = Vec::new();
            let read = flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain);
            read.map_err(Error::protocol)?;
            bytes = plain;
        }
        if head.status.is_success() {
            return Ok(Response::from_parts(head, Either::Left(bytes.into())));
        }
        let seconds = head
            .headers
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure {
            error: Error::from_response(head.status, &bytes),
            retry_after: Duration::from_secs(seconds.unwrap_or_default()),
        })
    }

    async fn read_whole(&self, mut body: Incoming) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while let Some(frame) = self.unless_silent(body.frame()).await? {
            let frame = frame.map_err(|cause| Error::of_connection(&cause))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok(bytes)
    }

    /// Nothing interrupts a single try, so there a login must have an end too.
    async fn logging_in<T>(
        &self,
        login: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if !self.is_single_try {
            return login.await;
        }
        let late = |_| Error::new(ErrorKind::Unauthorized, "no credentials came in time");
        timeout(Timers::default().silence, login)
            .await
            .map_err(late)?
    }

    async fn unless_silent<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let limit = match self.has_answered() {
            true => self.timers.silence,
            false => self.timers.first_silence,
        };
        let silent = |_| {
            Error::new(
                ErrorKind::Unreachable,
                format!("no answer in {} s", limit.as_secs_f32()),
            )
        };
        timeout(limit, work).await.map_err(silent)
    }
}
