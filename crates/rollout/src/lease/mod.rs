//! A lock on one release: a Lease named `davit.RELEASE` in the release's namespace.
//!
//! The Lease exists only while it is held, so one that is found and not renewed marks a dead run.
//! One with no holder was left by a run whose helm was killed, and says when that run had it.
//! A holder that cannot renew gives up well before anyone else may take over. Expiry is measured on
//! the waiter's own clock, so clocks need not agree.

mod holder;

use std::ops::RangeInclusive;
use std::time::Duration;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use self::holder::Holder;
use crate::ReleaseId;
use crate::api::{Api, ApiError, segment};

const DURATION: Duration = Duration::from_secs(45);

const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(300);
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// A Lease this far past its end by our clock has expired, whatever the holder's clock said.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);
const PROCESS: &str = "davit.dev/process";

/// Why a Lease was not taken.
#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    /// The user has no right to Leases there.
    #[error("{0}")]
    Forbidden(ApiError),
    /// There is nowhere to put it yet.
    #[error("the namespace does not exist")]
    NoNamespace,
    /// A request failed, after retries.
    #[error("cannot lock the release: {0}")]
    Request(ApiError),
}

impl From<ApiError> for LeaseError {
    fn from(error: ApiError) -> Self {
        if error.is_forbidden() {
            Self::Forbidden(error)
        } else {
            Self::Request(error)
        }
    }
}

/// How a Lease was lost.
#[derive(Debug, thiserror::Error)]
pub enum Loss {
    /// Someone deleted it, or its namespace.
    #[error("its Lease was deleted")]
    Deleted,
    /// Someone else holds it now.
    #[error("its Lease was taken by {0}")]
    Taken(String),
    /// It could not be renewed in time.
    #[error("its Lease could not be renewed: {0}")]
    Lapsed(ApiError),
}

/// Proof that we took a Lease, with what was left of its last holder.
pub struct Succession {
    /// When a run that then died held it, by that run's clock.
    pub(crate) dead_tenure: Option<RangeInclusive<Timestamp>>,
}

/// A Lease that we hold. Call [`Lease::hold`] while working, and then [`Lease::release`].
pub struct Lease {
    api: Api,
    path: String,
    object: Value,
    renewed: Instant,
    dead_tenure: Option<RangeInclusive<Timestamp>>,
}

impl Lease {
    /// Takes the Lease, waiting for as long as another run keeps it alive. `keep_waiting` is told
    /// that run's name again and again; once it says no, the result is `None`.
    pub async fn acquire(
        api: &Api,
        id: &ReleaseId,
        keep_waiting: impl Fn(&str) -> bool,
    ) -> Result<Option<Self>, LeaseError> {
        let leases = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
            segment(&id.namespace)
        );
        let name = format!("davit.{}", id.name);
        let path = format!("{leases}/{}", segment(&name));
        let mut abandoned: Option<Value> = None;
        loop {
            let (mut claim, renewed) = (claim(&name), Instant::now());
            let written = match &abandoned {
                None => api.write(Method::POST, &leases, &claim).await,
                Some(old) => {
                    claim["metadata"]["resourceVersion"] =
                        old["metadata"]["resourceVersion"].clone();
                    api.write(Method::PUT, &path, &claim).await
                }
            };
            let dead_tenure = abandoned.as_ref().and_then(tenure);
            let held = |object| Self {
                api: api.clone(),
                path: path.clone(),
                object,
                renewed,
                dead_tenure,
            };
            match written {
                Ok(object) => return Ok(Some(held(object))),
                Err(error) if error.has_code(404) && abandoned.is_none() => {
                    return Err(LeaseError::NoNamespace);
                }
                Err(error) if error.has_code(404) || error.has_code(409) => {}
                Err(error) => return Err(error.into()),
            }
            abandoned = match wait_out(api, &path, &claim, &keep_waiting).await? {
                Wait::Released => None,
                Wait::Abandoned(lease) => Some(lease),
                Wait::GaveUp => return Ok(None),
            };
        }
    }

    /// How the Lease came to us.
    pub fn succession(&self) -> Succession {
        Succession {
            dead_tenure: self.dead_tenure.clone(),
        }
    }

    /// Keeps renewing, and returns only if the Lease is lost. The future may be dropped.
    ///
    /// It gives up after two thirds of the Lease's duration, which leaves time to stop helm.
    pub async fn hold(&mut self) -> Loss {
        let api = self.api.hurried(REQUEST_DEADLINE);
        let mut next = self.renewed + RENEW_EVERY;
        let mut cause = ApiError::Unreachable("no answer in time".to_owned());
        loop {
            tokio::time::sleep_until(next).await;
            let started = Instant::now();
            let deadline = self.renewed + duration_of(&self.object) * 2 / 3;
            // Even after a long stall one renewal is tried: it shows whether the Lease is still ours.
            let last_moment = deadline.max(started + RETRY_EVERY);
            match tokio::time::timeout_at(last_moment, self.renew(&api)).await {
                Ok(Ok(())) => (self.renewed, next) = (started, started + RENEW_EVERY),
                Ok(Err(Loss::Lapsed(error))) if Instant::now() < deadline => {
                    (cause, next) = (error, Instant::now() + RETRY_EVERY);
                }
                Ok(Err(loss)) => return loss,
                Err(_) => return Loss::Lapsed(cause),
            }
        }
    }

    async fn renew(&mut self, api: &Api) -> Result<(), Loss> {
        self.refresh(api).await?;
        self.object["spec"]["renewTime"] = now().into();
        self.object = api
            .write(Method::PUT, &self.path, &self.object)
            .await
            .map_err(Loss::Lapsed)?;
        Ok(())
    }

    /// Reads the Lease again, and checks that it is still ours.
    async fn refresh(&mut self, api: &Api) -> Result<(), Loss> {
        let current = api
            .get::<Value>(&self.path)
            .await
            .map_err(Loss::Lapsed)?
            .ok_or(Loss::Deleted)?;
        if !is_same_claim(&current, &self.object) {
            return Err(Loss::Taken(holder_of(&current).to_owned()));
        }
        self.object = current;
        Ok(())
    }

    /// Lets go of the Lease but leaves it in place, so that the next run can tell that an unfinished
    /// revision is ours. If that fails, it expires by itself, to the same effect.
    pub async fn abandon(mut self) {
        let api = self.api.hurried(REQUEST_DEADLINE);
        if self.refresh(&api).await.is_err() {
            return;
        }
        let spec = &mut self.object["spec"];
        if let Some(inherited) = &self.dead_tenure {
            spec["acquireTime"] = format!("{:.6}", inherited.start()).into();
        }
        spec["holderIdentity"] = "".into();
        spec["leaseDurationSeconds"] = 1.into();
        spec["renewTime"] = now().into();
        if let Err(error) = api.write(Method::PUT, &self.path, &self.object).await {
            tracing::debug!("{} is left to expire: {error}", self.path);
        }
    }

    /// Deletes the Lease if it is still ours. If that fails, it expires by itself.
    pub async fn release(mut self) {
        let api = self.api.hurried(REQUEST_DEADLINE);
        for _ in 0..2 {
            let guard = json!({"preconditions": {"resourceVersion": self.object["metadata"]["resourceVersion"]}});
            match api.write(Method::DELETE, &self.path, &guard).await {
                // A renewal that was dropped halfway may have gone through.
                Err(error) if error.has_code(409) && self.refresh(&api).await.is_ok() => {}
                Err(error) => return tracing::debug!("{} is left to expire: {error}", self.path),
                Ok(_) => return,
            }
        }
    }
}

/// Creates the release's namespace as helm's `--create-namespace` would, to put the Lease in.
/// If the release has that Namespace among its objects, it is marked so that helm adopts it.
pub async fn create_namespace(api: &Api, id: &ReleaseId, owned: bool) -> Result<(), ApiError> {
    let mut metadata = json!({"name": id.namespace, "labels": {"name": id.namespace}});
    if owned {
        metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
        metadata["annotations"] = json!({"meta.helm.sh/release-name": id.name, "meta.helm.sh/release-namespace": id.namespace});
    }
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    match api
        .write(Method::POST, "/api/v1/namespaces", &namespace)
        .await
    {
        Err(error) if !error.has_code(409) => Err(error),
        _ => Ok(()),
    }
}

enum Wait {
    Released,
    /// It may be taken over.
    Abandoned(Value),
    GaveUp,
}

async fn wait_out(
    api: &Api,
    path: &str,
    ours: &Value,
    keep_waiting: &impl Fn(&str) -> bool,
) -> Result<Wait, ApiError> {
    let mut unchanged = (Value::Null, Instant::now());
    while let Some(lease) = api.get::<Value>(path).await? {
        let version = &lease["metadata"]["resourceVersion"];
        if unchanged.0 != *version {
            unchanged = (version.clone(), Instant::now());
        }
        let process = lease["metadata"]["annotations"][PROCESS].as_str();
        let signed_by_davit = holder_of(&lease).starts_with("davit@");
        if is_same_claim(&lease, ours)
            || holder_of(&lease).is_empty()
            || unchanged.1.elapsed() >= duration_of(&lease)
            || tenure(&lease)
                .is_some_and(|tenure| Timestamp::now().duration_since(*tenure.end()) > CLOCK_SKEW)
            || (signed_by_davit && process.is_some_and(holder::is_dead))
        {
            return Ok(Wait::Abandoned(lease));
        }
        if !keep_waiting(holder_of(&lease)) {
            return Ok(Wait::GaveUp);
        }
        sleep(POLL_EVERY).await;
    }
    Ok(Wait::Released)
}

fn claim(name: &str) -> Value {
    let (holder, now) = (Holder::this(), now());
    let mut lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "davit"}},
        "spec": {
            "holderIdentity": holder.name,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": now,
            "renewTime": now,
        },
    });
    if let Some(process) = &holder.process {
        lease["metadata"]["annotations"] = json!({PROCESS: process});
    }
    lease
}

fn is_same_claim(one: &Value, other: &Value) -> bool {
    ["holderIdentity", "acquireTime"]
        .iter()
        .all(|field| one["spec"][field] == other["spec"][field])
}

fn holder_of(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

fn duration_of(lease: &Value) -> Duration {
    lease["spec"]["leaseDurationSeconds"]
        .as_u64()
        .map_or(DURATION, Duration::from_secs)
}

/// From when the Lease was taken, in whole seconds as helm counts, to when it ran out.
fn tenure(lease: &Value) -> Option<RangeInclusive<Timestamp>> {
    let time = |field: &str| lease["spec"][field].as_str()?.parse::<Timestamp>().ok();
    let renewed = time("renewTime")?;
    let start = Timestamp::from_second(time("acquireTime").unwrap_or(renewed).as_second()).ok()?;
    Some(start..=renewed.checked_add(duration_of(lease)).ok()?)
}

/// The time with exactly six decimals, as Leases want it.
fn now() -> String {
    format!("{:.6}", Timestamp::now())
}
