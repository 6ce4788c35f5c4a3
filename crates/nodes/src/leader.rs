//! Leader election through a Lease.
//!
//! A leader that cannot renew stops acting before anyone else may take over, by its own clock alone.

use std::time::Duration;

use davit_api::names::{CONTROLLER_LEASE, NAMESPACE};
use davit_api::presence::lease_expiry;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::ClusterError;

const LEASE_SECONDS: u16 = 30;
/// The leader stops once it has not renewed for this long.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(20);
const RENEWAL_PAUSE: Duration = Duration::from_secs(4);
const CANDIDATE_PAUSE: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
/// A Lease that ran out this long ago is free, however far the clocks differ.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub(crate) struct Election {
    leases: Api<Lease>,
    identity: String,
    /// The version of another's Lease, and when it was first seen.
    seen: Option<(Option<String>, Instant)>,
}

/// A time as the leader. Dropping it ends the renewals.
pub(crate) struct Term {
    election: Election,
    /// A task of its own, so that a long plan cannot delay a renewal.
    renewals: JoinSet<String>,
}

impl Election {
    pub(crate) fn new(client: Client, identity: String) -> Self {
        Self {
            leases: Api::namespaced(client, NAMESPACE),
            identity,
            seen: None,
        }
    }

    pub(crate) async fn win(mut self) -> Term {
        let mut said = None;
        loop {
            let started = Instant::now();
            let obstacle = match self.attempt().await {
                Ok(None) => {
                    let mut renewals = JoinSet::new();
                    renewals.spawn(self.clone().renew(started));
                    return Term {
                        election: self,
                        renewals,
                    };
                }
                Ok(Some(leader)) => Ok(leader),
                Err(ClusterError::Conflict) => Ok("another replica".to_owned()),
                Err(error) => Err(error),
            };
            match &obstacle {
                _ if said.as_ref() == Some(&obstacle) => {}
                Ok(leader) => tracing::info!("standing by: {leader} leads"),
                Err(error) => {
                    tracing::warn!("cannot take the Lease {NAMESPACE}/{CONTROLLER_LEASE}: {error}")
                }
            }
            said = Some(obstacle);
            sleep(CANDIDATE_PAUSE).await;
        }
    }

    /// Returns why the Lease is lost.
    async fn renew(mut self, mut renewed: Instant) -> String {
        let mut cause = "no renewal was answered in time".to_owned();
        loop {
            sleep(RENEWAL_PAUSE).await;
            let started = Instant::now();
            match timeout_at(renewed + RENEWAL_DEADLINE, self.attempt()).await {
                Ok(Ok(None)) => renewed = started,
                Ok(Ok(Some(leader))) => return format!("{leader} holds it"),
                Ok(Err(error)) if renewed.elapsed() < RENEWAL_DEADLINE => cause = error.to_string(),
                _ => return cause,
            }
        }
    }

    /// Takes or renews the Lease, or else returns who holds it.
    async fn attempt(&mut self) -> Result<Option<String>, ClusterError> {
        let unanswered = |_| ClusterError::Failed("the API server did not answer in time".into());
        timeout(REQUEST_TIMEOUT, self.take())
            .await
            .map_err(unanswered)?
    }

    async fn take(&mut self) -> Result<Option<String>, ClusterError> {
        let found = self.leases.get_opt(CONTROLLER_LEASE).await?;
        let mut lease = found.clone().unwrap_or_default();
        let holder = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.holder_identity.clone());
        let is_own = holder.as_ref() == Some(&self.identity);
        if !is_own && !self.has_run_out(&lease) {
            return Ok(holder);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let before = lease.spec.take().unwrap_or_default();
        lease.metadata.name = Some(CONTROLLER_LEASE.into());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: if is_own {
                before.acquire_time
            } else {
                now.clone()
            },
            lease_transitions: Some(
                before
                    .lease_transitions
                    .map_or(0, |n| n.saturating_add((!is_own).into())),
            ),
            renew_time: now,
            ..LeaseSpec::default()
        });
        match found {
            Some(_) => {
                self.leases
                    .replace(CONTROLLER_LEASE, &PostParams::default(), &lease)
                    .await?
            }
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        Ok(None)
    }

    fn has_run_out(&mut self, lease: &Lease) -> bool {
        let version = &lease.metadata.resource_version;
        if self.seen.as_ref().is_none_or(|(seen, _)| seen != version) {
            self.seen = Some((version.clone(), Instant::now()));
        }
        let unrenewed = self
            .seen
            .as_ref()
            .is_some_and(|(_, since)| since.elapsed().as_secs() >= LEASE_SECONDS.into());
        unrenewed || lease_expiry(lease).is_none_or(|expiry| expiry < Timestamp::now() - CLOCK_SKEW)
    }

    async fn free(&self) -> Result<(), ClusterError> {
        loop {
            let mut lease = self.leases.get(CONTROLLER_LEASE).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take_if(|holder| *holder == self.identity).is_none() {
                return Ok(());
            }
            let written = self
                .leases
                .replace(CONTROLLER_LEASE, &PostParams::default(), &lease)
                .await;
            match written.map_err(ClusterError::from) {
                // The last renewal was still on its way.
                Err(ClusterError::Conflict) => {}
                result => return result.map(drop),
            }
        }
    }
}

impl Term {
    /// Waits until the Lease is lost, and says why.
    pub(crate) async fn lost(&mut self) -> String {
        match self.renewals.join_next().await {
            Some(Ok(cause)) => cause,
            _ => "its renewal ended".to_owned(),
        }
    }

    /// Frees the Lease, so that another replica need not wait for it to run out.
    pub(crate) async fn resign(mut self) {
        self.renewals.shutdown().await;
        if !matches!(
            timeout(REQUEST_TIMEOUT, self.election.free()).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("cannot hand over the Lease; it runs out in {LEASE_SECONDS} seconds");
        }
    }
}
