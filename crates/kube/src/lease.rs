//! Taking, renewing and giving up a Lease.
//!
//! A release's lock, the controller's leader election and a rollout's hold on its nodes are each a
//! [`Policy`] on top of this. What is guaranteed:
//!
//! - Every write to a contended Lease names the version that was read, so of two candidates one wins.
//! - A candidate measures expiry on its own clock, from when it last saw the Lease change. It goes by
//!   the times in the Lease only when they are older than clocks can differ.
//! - A holder that cannot renew learns so after two thirds of the Lease's duration, which leaves it
//!   the last third to stop before anyone may take over.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
pub use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{Client, Error, ErrorKind, Patch, path, unless_not_found};

/// The times that go with one kind of Lease.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How long it lasts without a renewal, in whole seconds.
    pub duration: Duration,
    /// The pause after a renewal.
    pub renew_every: Duration,
    /// The pause after a renewal that failed.
    pub retry_every: Duration,
    /// How long the server may be silent on a renewal.
    pub request_deadline: Duration,
    /// How far the clocks of two holders may differ.
    pub clock_skew: Duration,
    /// Whether others may want it too. If not, a renewal is one patch.
    pub is_contended: bool,
}

/// What sets one use of Leases apart from the others.
pub trait Policy {
    /// Its times.
    fn terms(&self) -> Terms;

    /// The Lease to write, with its holder. The name, the duration and `renewTime` are filled in.
    fn claim(&self, previous: Option<&Lease>) -> Lease;

    /// Whether a Lease that has not run out may be taken anyway, since its holder is known to be gone.
    fn is_holder_gone(&self, _lease: &Lease) -> bool {
        false
    }
}

/// Someone who wants a Lease.
pub struct Candidate<P> {
    client: Client,
    namespace: String,
    name: String,
    policy: P,
    /// The version of another's Lease, and when it was first seen.
    seen: Option<(Option<String>, Instant)>,
}

/// The result of one try.
pub enum Attempt {
    /// The Lease is ours.
    Won(Box<Held>),
    /// Another, of this name, has it.
    HeldBy(String),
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
    Lapsed(Error),
}

/// A Lease that we hold, for as long as [`Held::keep`] runs.
pub struct Held {
    client: Client,
    path: String,
    terms: Terms,
    lease: Lease,
    renewed: Instant,
    /// The Lease as it was found, if it was taken over.
    pub previous: Option<Lease>,
}

impl<P: Policy> Candidate<P> {
    /// A candidate for the Lease of this name.
    pub fn new(client: &Client, namespace: &str, name: &str, policy: P) -> Self {
        Self {
            client: client.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            policy,
            seen: None,
        }
    }

    /// Takes the Lease if it is free or has run out. Call it again and again to wait: that is how
    /// expiry is measured. "Not found" means that the namespace does not exist.
    pub async fn try_acquire(&mut self) -> Result<Attempt, Error> {
        let path = path::named::<Lease>(&self.namespace, &self.name);
        // The first try expects no Lease, which saves a request.
        let mut found: Option<Lease> = match self.seen {
            Some(_) => self.client.find(&path).await?,
            None => None,
        };
        loop {
            if let Some(lease) = &found
                && !self.may_take(lease)
            {
                return Ok(Attempt::HeldBy(
                    holder(lease).unwrap_or_default().to_owned(),
                ));
            }
            let (claim, started) = (self.claim(found.as_ref()), Instant::now());
            let written = match &found {
                None => {
                    self.client
                        .create(&path::all::<Lease>(&self.namespace), &claim)
                        .await
                }
                Some(_) => self.client.replace(&path, &claim).await,
            };
            let current = match written {
                Ok(lease) => Some(lease),
                Err(error) if error.is_conflict() => self.client.find(&path).await?,
                Err(error) if error.is_not_found() && found.is_some() => None,
                Err(error) => return Err(error),
            };
            match current {
                // This includes a conflict with our own write, whose answer was lost.
                Some(lease) if is_same_tenure(&lease, &claim) => {
                    let terms = self.policy.terms();
                    return Ok(Attempt::Won(Box::new(Held {
                        client: self.client.once(terms.request_deadline),
                        path,
                        terms,
                        lease,
                        renewed: started,
                        previous: found,
                    })));
                }
                other => found = other,
            }
        }
    }

    fn claim(&self, previous: Option<&Lease>) -> Lease {
        let mut claim = self.policy.claim(previous);
        claim.metadata.name = Some(self.name.clone());
        claim.metadata.resource_version =
            previous.and_then(|old| old.metadata.resource_version.clone());
        let spec = claim.spec.get_or_insert_default();
        spec.lease_duration_seconds = self.policy.terms().duration.as_secs().try_into().ok();
        spec.renew_time = Some(now());
        claim
    }

    fn may_take(&mut self, lease: &Lease) -> bool {
        let (terms, version) = (self.policy.terms(), &lease.metadata.resource_version);
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self
            .seen
            .get_or_insert_with(|| (version.clone(), Instant::now()));
        let long_ago = Timestamp::now() - terms.clock_skew;
        holder(lease).is_none()
            || since.elapsed() >= duration(lease).unwrap_or(terms.duration)
            || expiry(lease).is_some_and(|expiry| expiry < long_ago)
            || self.policy.is_holder_gone(lease)
    }
}

impl Held {
    /// Keeps renewing, and returns only if the Lease is lost. The future may be dropped.
    pub async fn keep(&mut self) -> Loss {
        let terms = self.terms;
        let mut next = self.renewed + terms.renew_every;
        let mut cause = self
            .client
            .named(Error::new(ErrorKind::Unreachable, "no answer in time"));
        loop {
            sleep_until(next).await;
            let started = Instant::now();
            let deadline = self.renewed + duration(&self.lease).unwrap_or(terms.duration) * 2 / 3;
            // Even after a long stall one renewal is tried: it shows whether the Lease is still ours.
            match timeout_at(deadline.max(started + terms.retry_every), self.renew()).await {
                Ok(Ok(())) => (self.renewed, next) = (started, started + terms.renew_every),
                Ok(Err(Loss::Lapsed(error))) if Instant::now() < deadline => {
                    (cause, next) = (error, deadline.min(Instant::now() + terms.retry_every));
                }
                Ok(Err(loss)) => return loss,
                Err(_) => return Loss::Lapsed(cause),
            }
        }
    }

    async fn renew(&mut self) -> Result<(), Loss> {
        if self.terms.is_contended {
            return self.update(|spec| spec.renew_time = Some(now())).await;
        }
        let patch = json!({"spec": {"renewTime": now()}});
        let patched = unless_not_found(self.client.patch(&self.path, Patch::Merge, &patch).await);
        patched
            .map_err(Loss::Lapsed)?
            .map(drop)
            .ok_or(Loss::Deleted)
    }

    /// Changes the Lease if it is still ours. Taking the holder out lets go of it.
    pub async fn update(&mut self, change: impl Fn(&mut LeaseSpec)) -> Result<(), Loss> {
        let mut is_last_try = false;
        loop {
            self.read_again().await?;
            let mut lease = self.lease.clone();
            change(lease.spec.get_or_insert_default());
            match self.client.replace(&self.path, &lease).await {
                // A renewal that was dropped half way may have gone through since.
                Err(error) if error.is_conflict() && !is_last_try => is_last_try = true,
                written => {
                    self.lease = written.map_err(Loss::Lapsed)?;
                    return Ok(());
                }
            }
        }
    }

    /// Deletes the Lease if it is still ours.
    pub async fn delete(mut self) -> Result<(), Loss> {
        let mut is_last_try = false;
        loop {
            let options =
                json!({"preconditions": {"resourceVersion": self.lease.metadata.resource_version}});
            match self.client.delete(&self.path, &options).await {
                Err(error) if error.is_conflict() && !is_last_try => self.read_again().await?,
                deleted => return deleted.map_err(Loss::Lapsed),
            }
            is_last_try = true;
        }
    }

    async fn read_again(&mut self) -> Result<(), Loss> {
        let current: Option<Lease> = self.client.find(&self.path).await.map_err(Loss::Lapsed)?;
        let current = current.ok_or(Loss::Deleted)?;
        if !is_same_tenure(&current, &self.lease) {
            return Err(Loss::Taken(holder(&current).unwrap_or("nobody").to_owned()));
        }
        self.lease = current;
        Ok(())
    }
}

/// The present, to the microsecond that a Lease keeps.
pub fn now() -> MicroTime {
    let now = Timestamp::now();
    MicroTime(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now))
}

/// Who is named as the holder, whether or not the Lease has run out.
pub fn holder(lease: &Lease) -> Option<&str> {
    let name = lease.spec.as_ref()?.holder_identity.as_deref();
    name.filter(|name| !name.is_empty())
}

/// Who holds a Lease that has not run out at `now`.
pub fn holder_at(lease: &Lease, now: Timestamp) -> Option<&str> {
    holder(lease).filter(|_| expiry(lease).is_some_and(|expiry| expiry > now))
}

/// When a Lease runs out, by its holder's clock.
pub fn expiry(lease: &Lease) -> Option<Timestamp> {
    let renewed = lease.spec.as_ref()?.renew_time.as_ref()?.0;
    renewed
        .checked_add(SignedDuration::try_from(duration(lease)?).ok()?)
        .ok()
}

fn duration(lease: &Lease) -> Option<Duration> {
    let seconds = lease.spec.as_ref()?.lease_duration_seconds?;
    Some(Duration::from_secs(seconds.try_into().ok()?))
}

fn is_same_tenure(one: &Lease, other: &Lease) -> bool {
    let acquired = |lease: &Lease| Some(lease.spec.as_ref()?.acquire_time.as_ref()?.0);
    holder(one) == holder(other) && acquired(one) == acquired(other)
}
