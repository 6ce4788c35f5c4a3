//! How a running rollout keeps its nodes from being disrupted.
//!
//! The rollout renews a Lease, during which the controller starts no move. Its claims carry `karpenter.sh/do-not-disrupt` together with
//! `davit.dev/held-by`. When it ends it takes them off. If it dies, the Lease runs out, and the
//! controller or the next rollout takes them off. An annotation that someone else set is left alone.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams,
};
use kube::core::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::NodeClaim;
use crate::names::{CONTROLLER_LEASE, NAMESPACE, annotation, label};
use crate::presence::{RUN_IDENTITY_PREFIX, lease_holder};

/// How long a hold outlasts its last renewal.
const LIFETIME_SECONDS: i32 = 120;
const RENEWAL: Duration = Duration::from_secs(20);

/// A request that failed. Trying again may help.
#[derive(Debug, thiserror::Error)]
pub enum HoldError {
    /// The Lease could not be created.
    #[error("cannot create the Lease that holds this run's nodes")]
    Take(#[source] Box<kube::Error>),
    /// The annotations or the Lease could not be removed.
    #[error("cannot end the hold on a run's nodes")]
    Release(#[source] Box<kube::Error>),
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
        let leases = leases(&client);
        let name = lease_name(run);
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some([(label::HOLD.into(), run.into())].into()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(run.into()),
                lease_duration_seconds: Some(LIFETIME_SECONDS),
                renew_time: Some(MicroTime(Timestamp::now())),
                ..LeaseSpec::default()
            }),
        };
        leases
            .create(&PostParams::default(), &lease)
            .await
            .map_err(|error| HoldError::Take(error.into()))?;
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                let patch =
                    Patch::Merge(json!({"spec": {"renewTime": MicroTime(Timestamp::now())}}));
                if let Err(error) = leases.patch(&name, &PatchParams::default(), &patch).await {
                    tracing::warn!("cannot renew the hold on this run's nodes: {error}");
                }
            }
        });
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
        let lease = leases(&client).get(CONTROLLER_LEASE).await.ok();
        let leader = lease
            .as_ref()
            .and_then(|lease| lease_holder(lease, Timestamp::now()));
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
            .map_err(|error| HoldError::Release(error.into()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

fn leases(client: &Client) -> Api<Lease> {
    Api::namespaced(client.clone(), NAMESPACE)
}

/// The runs whose holds have not run out.
pub async fn running(client: &Client) -> Result<Vec<String>, kube::Error> {
    let holds = leases(client)
        .list(&ListParams::default().labels(label::HOLD))
        .await?;
    let runs = holds
        .iter()
        .filter_map(|lease| lease_holder(lease, Timestamp::now()));
    Ok(runs.map(str::to_owned).collect())
}

/// Ends every hold whose Lease has run out.
pub async fn release_expired(client: &Client) -> Result<(), kube::Error> {
    let holds = leases(client)
        .list(&ListParams::default().labels(label::HOLD))
        .await?;
    for lease in holds
        .iter()
        .filter(|lease| lease_holder(lease, Timestamp::now()).is_none())
    {
        if let Some(run) = lease.labels().get(label::HOLD) {
            release(client, run).await?;
        }
    }
    Ok(())
}

/// Claims go first, since a Node copies its claim's annotations when it joins, and the Lease last,
/// so that a release that breaks off is taken up again.
async fn release(client: &Client, run: &str) -> Result<(), kube::Error> {
    let of_run = ListParams::default().labels(&format!("{}={run}", label::RUN));
    let patch = Patch::Merge(release_patch());
    for kind in [
        ApiResource::erase::<NodeClaim>(&()),
        ApiResource::erase::<Node>(&()),
    ] {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
        let Some(objects) = unless_gone(api.list_metadata(&of_run).await)? else {
            continue;
        };
        for object in objects
            .iter()
            .filter(|object| object.annotations().contains_key(annotation::HELD_BY))
        {
            unless_gone(
                api.patch_metadata(&object.name_any(), &PatchParams::default(), &patch)
                    .await,
            )?;
        }
    }
    unless_gone(
        leases(client)
            .delete(&lease_name(run), &DeleteParams::default())
            .await,
    )
    .map(drop)
}

fn unless_gone<T>(result: Result<T, kube::Error>) -> Result<Option<T>, kube::Error> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}
