//! A lock on one release: a Lease named `davit.RELEASE` in the release's namespace.
//!
//! The Lease exists only while it is held. So one that is found and is not being renewed was left by
//! a run that died, and one with no holder by a run whose helm was killed. Either says when that run
//! had it, which tells whether an unfinished revision is that run's.

mod holder;

use std::ops::RangeInclusive;
use std::time::Duration;

pub use davit_kube::lease::Loss;
use davit_kube::lease::{self, Attempt, Candidate, Held, LeaseSpec, MicroTime, Policy, Terms};
use davit_kube::{Client, Error, Patch, path};
use jiff::Timestamp;
use serde_json::json;

use self::holder::Holder;
use crate::ReleaseId;

const TERMS: Terms = Terms {
    duration: Duration::from_secs(45),
    renew_every: Duration::from_secs(3),
    retry_every: Duration::from_secs(1),
    request_deadline: Duration::from_secs(5),
    clock_skew: Duration::from_mins(5),
    is_contended: true,
};
const POLL_EVERY: Duration = Duration::from_millis(300);
/// The annotation by which another davit on the same machine can tell that the holder has died.
const PROCESS: &str = "davit.dev/process";

/// Why a Lease was not taken.
#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    /// The user has no right to Leases there.
    #[error("{0}")]
    Forbidden(Error),
    /// There is nowhere to put it yet.
    #[error("the namespace does not exist")]
    NoNamespace,
    /// A request failed, after retries.
    #[error("cannot lock the release: {0}")]
    Request(Error),
}

impl From<Error> for LeaseError {
    fn from(error: Error) -> Self {
        match error.kind() {
            davit_kube::ErrorKind::Forbidden => Self::Forbidden(error),
            davit_kube::ErrorKind::NotFound => Self::NoNamespace,
            _ => Self::Request(error),
        }
    }
}

/// Proof that we took a Lease, with what was left of its last holder.
pub struct Succession {
    /// When a run that then died held it, by that run's clock.
    pub dead_tenure: Option<RangeInclusive<Timestamp>>,
}

/// A Lease that we hold. Call [`Lease::hold`] while working, and then [`Lease::release`].
pub struct Lease(Box<Held>);

struct ReleaseLock;

impl Policy for ReleaseLock {
    fn terms(&self) -> Terms {
        TERMS
    }

    fn claim(&self, _previous: Option<&lease::Lease>) -> lease::Lease {
        let (holder, mut claim) = (Holder::this(), lease::Lease::default());
        claim.metadata.labels =
            Some([("app.kubernetes.io/managed-by".into(), "davit".into())].into());
        claim.metadata.annotations = holder
            .process
            .clone()
            .map(|process| [(PROCESS.into(), process)].into());
        claim.spec = Some(LeaseSpec {
            holder_identity: Some(holder.name.clone()),
            acquire_time: Some(lease::now()),
            ..LeaseSpec::default()
        });
        claim
    }

    fn is_holder_gone(&self, lease: &lease::Lease) -> bool {
        let process = lease
            .metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(PROCESS));
        lease::holder(lease).is_some_and(|name| name.starts_with("davit@"))
            && process.is_some_and(|process| holder::is_dead(process))
    }
}

impl Lease {
    /// Takes the Lease, waiting for as long as another run keeps it alive. `keep_waiting` is told
    /// that run's name again and again; once it says no, the result is `None`.
    pub async fn acquire(
        client: &Client,
        id: &ReleaseId,
        keep_waiting: impl Fn(&str) -> bool,
    ) -> Result<Option<Self>, LeaseError> {
        let name = format!("davit.{}", id.name);
        let mut candidate = Candidate::new(client, &id.namespace, &name, ReleaseLock);
        loop {
            match candidate.try_acquire().await? {
                Attempt::Won(held) => return Ok(Some(Self(held))),
                Attempt::HeldBy(other) if !keep_waiting(&other) => return Ok(None),
                Attempt::HeldBy(_) => tokio::time::sleep(POLL_EVERY).await,
            }
        }
    }

    /// How the Lease came to us.
    pub fn succession(&self) -> Succession {
        Succession {
            dead_tenure: self.0.previous.as_ref().and_then(tenure),
        }
    }

    /// Keeps renewing, and returns only if the Lease is lost. The future may be dropped.
    ///
    /// It gives up after two thirds of the Lease's duration, which leaves time to stop helm.
    pub async fn hold(&mut self) -> Loss {
        self.0.keep().await
    }

    /// Lets go of the Lease but leaves it in place, so that the next run can tell that an unfinished
    /// revision is ours. If that fails, it expires by itself, to the same effect.
    pub async fn abandon(mut self) {
        let inherited = self
            .succession()
            .dead_tenure
            .map(|tenure| MicroTime(*tenure.start()));
        let vacate = |spec: &mut LeaseSpec| {
            spec.acquire_time = inherited.clone().or(spec.acquire_time.take());
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            spec.renew_time = Some(lease::now());
        };
        if let Err(loss) = self.0.update(vacate).await {
            tracing::debug!("a release's lock is left as it is: {loss}");
        }
    }

    /// Deletes the Lease if it is still ours. If that fails, it expires by itself.
    pub async fn release(self) {
        if let Err(loss) = self.0.delete().await {
            tracing::debug!("a release's lock is left as it is: {loss}");
        }
    }
}

/// Creates the release's namespace as helm's `--create-namespace` would, to put the Lease in.
/// If the release has that Namespace among its objects, it is marked so that helm adopts it.
pub async fn create_namespace(client: &Client, id: &ReleaseId, owned: bool) -> Result<(), Error> {
    let mut metadata = json!({"name": id.namespace, "labels": {"name": id.namespace}});
    if owned {
        metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
        metadata["annotations"] = json!({"meta.helm.sh/release-name": id.name, "meta.helm.sh/release-namespace": id.namespace});
    }
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    // The fields must be helm's own, or a chart that sets the label `name` would conflict with them.
    let path = format!(
        "/api/v1/namespaces/{}?fieldManager=helm",
        path::segment(&id.namespace)
    );
    let created = match client.patch(&path, Patch::Apply, &namespace).await {
        // helm 3 needs only the right to create.
        Err(error) if error.is_forbidden() => {
            client
                .create("/api/v1/namespaces?fieldManager=helm", &namespace)
                .await
        }
        applied => applied,
    };
    match created {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}

/// From when the Lease was taken, in whole seconds as helm counts, to when it ran out.
fn tenure(lease: &lease::Lease) -> Option<RangeInclusive<Timestamp>> {
    let spec = lease.spec.as_ref()?;
    let taken = spec.acquire_time.as_ref().or(spec.renew_time.as_ref())?.0;
    Some(Timestamp::from_second(taken.as_second()).ok()?..=lease::expiry(lease)?)
}
