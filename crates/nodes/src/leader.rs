//! Leader election through a Lease.
//!
//! A leader that cannot renew stops acting before anyone else may take over, by its own clock alone.

use std::time::Duration;

use davit_api::names::NAMESPACE;
use davit_kube::Client;
use davit_kube::lease::{self, Attempt, Candidate, Held, Lease, LeaseSpec, Loss, Policy, Terms};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const TERMS: Terms = Terms {
    duration: Duration::from_secs(30),
    renew_every: Duration::from_secs(4),
    retry_every: Duration::from_secs(1),
    request_deadline: Duration::from_secs(8),
    clock_skew: Duration::from_mins(1),
    is_contended: true,
};
const CANDIDATE_PAUSE: Duration = Duration::from_secs(1);

/// One replica's part in the election.
pub(crate) struct Election {
    candidate: Candidate<Replica>,
    lease: &'static str,
}

/// A time as the leader. Dropping it ends the renewals.
pub(crate) struct Term {
    resignation: oneshot::Sender<()>,
    /// A task of its own, so that a long plan cannot delay a renewal. It ends with the reason why.
    renewals: JoinSet<String>,
}

struct Replica {
    identity: String,
}

impl Policy for Replica {
    fn terms(&self) -> Terms {
        TERMS
    }

    fn claim(&self, previous: Option<&Lease>) -> Lease {
        let is_new_leader = !previous.is_some_and(|previous| self.is_holder_gone(previous));
        let transitions = previous.and_then(|previous| previous.spec.as_ref()?.lease_transitions);
        Lease {
            metadata: previous
                .map(|previous| previous.metadata.clone())
                .unwrap_or_default(),
            spec: Some(LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                acquire_time: Some(lease::now()),
                lease_transitions: Some(
                    transitions.map_or(0, |n| n.saturating_add(is_new_leader.into())),
                ),
                ..LeaseSpec::default()
            }),
        }
    }

    /// A Lease in our own name was left by this replica before it was restarted.
    fn is_holder_gone(&self, lease: &Lease) -> bool {
        lease::holder(lease) == Some(&self.identity)
    }
}

impl Election {
    pub(crate) fn new(client: Client, lease: &'static str, identity: String) -> Self {
        let client = client.once(TERMS.request_deadline);
        Self {
            candidate: Candidate::new(&client, NAMESPACE, lease, Replica { identity }),
            lease,
        }
    }

    pub(crate) async fn win(mut self) -> Term {
        let mut reported = None;
        loop {
            let obstacle = match self.candidate.try_acquire().await {
                Ok(Attempt::Won(held)) => {
                    let ((resignation, resigned), mut renewals) =
                        (oneshot::channel(), JoinSet::new());
                    renewals.spawn(self.lead(held, resigned));
                    return Term {
                        resignation,
                        renewals,
                    };
                }
                Ok(Attempt::HeldBy(leader)) => Ok(leader),
                Err(error) => Err(error.to_string()),
            };
            match &obstacle {
                _ if reported.as_ref() == Some(&obstacle) => {}
                Ok(leader) => tracing::info!("standing by: {leader} leads"),
                Err(error) => {
                    tracing::warn!("cannot take the Lease {NAMESPACE}/{}: {error}", self.lease)
                }
            }
            reported = Some(obstacle);
            sleep(CANDIDATE_PAUSE).await;
        }
    }

    /// Renews until the Lease is lost or the leader resigns, and returns which.
    async fn lead(mut self, mut held: Box<Held>, mut resigned: oneshot::Receiver<()>) -> String {
        loop {
            let loss = tokio::select! {
                loss = held.keep() => loss,
                _ = &mut resigned => break,
            };
            // A Lease that someone has deleted is made again, unless another replica is quicker.
            held = match loss {
                Loss::Deleted => {
                    match timeout(TERMS.request_deadline, self.candidate.try_acquire()).await {
                        Ok(Ok(Attempt::Won(held))) => held,
                        _ => return "it was deleted".to_owned(),
                    }
                }
                Loss::Taken(leader) => return format!("{leader} holds it"),
                Loss::Lapsed(cause) => return cause.to_string(),
            };
        }
        if let Err(Loss::Lapsed(cause)) = held.update(|spec| spec.holder_identity = None).await {
            tracing::warn!(
                "cannot hand over the Lease, which runs out in {:?}: {cause}",
                TERMS.duration
            );
        }
        "it was handed over".to_owned()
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
        if self.resignation.send(()).is_ok() {
            self.renewals.join_next().await;
        }
    }
}
