//! How a running rollout keeps its nodes from being disrupted.
//!
//! The rollout renews a Lease, during which the controller starts no move. Its claims carry `karpenter.sh/do-not-disrupt` together with
//! `davit.dev/held-by`. When it ends it takes them off. If it dies, the Lease runs out, and the
//! controller or the next rollout takes them off. An annotation that someone else set is left alone.

use std::time::Duration;

use davit_kube::lease::{self, Attempt, Candidate, Held, Lease, LeaseSpec, Loss, Policy, Terms};
use davit_kube::{Client, Error, Patch, path, unless_not_found};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::NodeClaim;
use crate::names::{CONTROLLER_LEASE, NAMESPACE, annotation, label};
use crate::presence::RUN_IDENTITY_PREFIX;

const TERMS: Terms = Terms {
    duration: Duration::from_mins(2),
    renew_every: Duration::from_secs(20),
    retry_every: Duration::from_secs(5),
    request_deadline: Duration::from_secs(10),
    clock_skew: Duration::from_mins(1),
    is_contended: false,
};

/// A request that failed. Trying again may help.
#[derive(Debug, thiserror::Error)]
pub enum HoldError {
    /// The Lease could not be created.
    #[error("cannot create the Lease that holds this run's nodes")]
    Take(#[source] Error),
    /// The annotations or the Lease could not be removed.
    #[error("cannot end the hold on a run's nodes")]
    Release(#[source] Error),
}

/// The hold of the run of this name.
struct RunHold<'a>(&'a str);

impl Policy for RunHold<'_> {
    fn terms(&self) -> Terms {
        TERMS
    }

    fn claim(&self, _previous: Option<&Lease>) -> Lease {
        let mut claim = Lease::default();
        claim.metadata.labels = Some([(label::HOLD.into(), self.0.into())].into());
        claim.spec = Some(LeaseSpec {
            holder_identity: Some(self.0.into()),
            ..LeaseSpec::default()
        });
        claim
    }
}

/// The name of a run's Lease in [`NAMESPACE`].
pub fn lease_name(run: &str) -> String {
    format!("davit-hold-{run}")
}

/// The merge patch that takes a hold off a NodeClaim or a Node.
pub fn release_patch() -> Value {
    json!({"metadata": {"annotations": {annotation::DO_NOT_DISRUPT: null, annotation::HELD_BY: null}}})
}

/// A hold that is being renewed. Dropping it stops the renewal, so that it runs out.
pub struct Hold {
    client: Client,
    run: String,
    renewal: JoinHandle<()>,
}

impl Hold {
    /// Starts the hold of a run, and ends those of dead runs. `run` is unique, of at most 50
    /// lower-case letters, digits and dashes.
    pub async fn take(client: Client, run: &str) -> Result<Self, HoldError> {
        let mut candidate = Candidate::new(&client, NAMESPACE, &lease_name(run), RunHold(run));
        let renewal = match candidate.try_acquire().await.map_err(HoldError::Take)? {
            Attempt::Won(held) => tokio::spawn(keep_renewing(held)),
            Attempt::HeldBy(other) => {
                let taken = Error::new(davit_kube::ErrorKind::Conflict, format!("{other} has it"));
                return Err(HoldError::Take(taken));
            }
        };
        if let Err(error) = release_expired(&client).await {
            tracing::warn!("cannot end the holds of earlier runs: {error}");
        }
        Ok(Self {
            client,
            run: run.to_owned(),
            renewal,
        })
    }

    /// Like [`take`](Self::take), but only in a cluster where davit's controller is seen to run.
    pub async fn take_if_controlled(client: Client, run: &str) -> Result<Option<Self>, HoldError> {
        let leader = controller_leader(&client).await.ok().flatten();
        if leader.is_none_or(|leader| leader.starts_with(RUN_IDENTITY_PREFIX)) {
            return Ok(None);
        }
        Self::take(client, run).await.map(Some)
    }

    /// Marks a claim, before it is created, as this run's and as held.
    pub fn mark(&self, claim: &mut NodeClaim) {
        claim
            .labels_mut()
            .insert(label::RUN.into(), self.run.clone());
        let annotations = claim.annotations_mut();
        if !annotations.contains_key(annotation::DO_NOT_DISRUPT) {
            annotations.insert(annotation::DO_NOT_DISRUPT.into(), "true".into());
            annotations.insert(annotation::HELD_BY.into(), self.run.clone());
        }
    }

    /// Ends the hold.
    pub async fn release(self) -> Result<(), HoldError> {
        self.renewal.abort();
        release(&self.client, &self.run)
            .await
            .map_err(HoldError::Release)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

/// A hold that has run out is in force again once a renewal gets through, so this goes on trying.
async fn keep_renewing(mut held: Box<Held>) {
    loop {
        let loss = held.keep().await;
        tracing::warn!("this run's nodes may be disrupted: {loss}");
        if !matches!(loss, Loss::Lapsed(_)) {
            return;
        }
        tokio::time::sleep(TERMS.renew_every).await;
    }
}

/// Who holds the controller's Lease, if it has not run out.
pub async fn controller_leader(client: &Client) -> Result<Option<String>, Error> {
    let found: Option<Lease> = client
        .find(&path::named::<Lease>(NAMESPACE, CONTROLLER_LEASE))
        .await?;
    Ok(found.and_then(|found| lease::holder_at(&found, Timestamp::now()).map(str::to_owned)))
}

async fn holds(client: &Client) -> Result<Vec<Lease>, Error> {
    client
        .list(
            &path::all::<Lease>(NAMESPACE),
            &[("labelSelector", label::HOLD)],
        )
        .await
}

/// The runs whose holds have not run out.
pub async fn running(client: &Client) -> Result<Vec<String>, Error> {
    let holds = holds(client).await?;
    let runs = holds
        .iter()
        .filter_map(|hold| lease::holder_at(hold, Timestamp::now()));
    Ok(runs.map(str::to_owned).collect())
}

/// Ends every hold whose Lease has run out.
pub async fn release_expired(client: &Client) -> Result<(), Error> {
    for hold in holds(client).await? {
        if lease::holder_at(&hold, Timestamp::now()).is_none()
            && let Some(run) = hold.labels().get(label::HOLD)
        {
            release(client, run).await?;
        }
    }
    Ok(())
}

/// Claims go first, since a Node copies its claim's annotations when it joins, and the Lease last,
/// so that a release that breaks off is taken up again.
async fn release(client: &Client, run: &str) -> Result<(), Error> {
    let of_run = format!("{}={run}", label::RUN);
    let add_if_held = |names: &mut Vec<String>, object: Value| {
        if object["metadata"]["annotations"][annotation::HELD_BY].is_string() {
            names.extend(object["metadata"]["name"].as_str().map(path::segment));
        }
    };
    for collection in [path::all::<NodeClaim>(""), path::all::<Node>("")] {
        let held = client
            .list_into(&collection, &[("labelSelector", &of_run)], add_if_held)
            .await;
        for name in unless_not_found(held)?.unwrap_or_default() {
            let object = format!("{collection}/{name}");
            unless_not_found(client.patch(&object, Patch::Merge, &release_patch()).await)?;
        }
    }
    let lease = path::named::<Lease>(NAMESPACE, &lease_name(run));
    unless_not_found(client.delete(&lease, &json!({})).await).map(drop)
}
