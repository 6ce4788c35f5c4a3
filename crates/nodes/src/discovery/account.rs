//! The account and the EKS cluster, and whether they are the ones to act in.

use std::sync::Arc;
use std::time::Duration;

use davit_api::inventory::{Prices, Published};
use davit_api::names::tag;
use davit_cloud::{self as cloud, CloudError, ErrorKind, Identity, Tags};

use super::catalogue;
use crate::Error;
use crate::cluster::ClusterError;
use crate::context::Context;
use crate::error::RetryableError;
use crate::state::{State, instance_id};

const START_ATTEMPTS: u32 = 10;
const SPOT_REFRESH: Duration = Duration::from_mins(10);
/// Types, offerings and on-demand prices are read again at every so many refreshes of spot prices.
const FULL_REFRESH_EVERY: u32 = 36;
/// This many Nodes are enough to tell whose instances they are.
const SAMPLED_NODES: usize = 100;

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) region: String,
    pub(crate) cluster: cloud::Cluster,
    /// The UID of `kube-system`.
    pub(crate) cluster_uid: String,
}

impl Account {
    /// The tags of everything that is made for a class.
    pub(crate) fn tags(&self, class: &str) -> Tags {
        let name = &self.cluster.name;
        Tags::from([
            (format!("{}{name}", tag::CLUSTER_PREFIX), "owned".into()),
            (tag::CLUSTER_NAME.into(), name.clone()),
            (tag::CLUSTER_UID.into(), self.cluster_uid.clone()),
            (tag::NODE_CLASS.into(), class.into()),
        ])
    }
}

impl Context {
    pub(crate) fn account(&self) -> Result<Arc<Account>, RetryableError> {
        self.state()
            .account
            .clone()
            .ok_or_else(|| RetryableError::Unknown("the account".into()))
    }
}

/// Learns what the controller cannot act without, or refuses.
pub(crate) async fn start(context: &Context) -> Result<(), Error> {
    let uid = retry(context, || context.cluster.uid(), |_| true)
        .await
        .map_err(Error::ReadCluster)?;
    let identity = retry(
        context,
        || {
            context
                .aws
                .call("GetCallerIdentity", |cloud| cloud.identity())
        },
        CloudError::is_retryable,
    );
    let identity = identity.await.map_err(Error::ReadAccount)?;
    let cluster = match retry(context, || describe(context), CloudError::is_retryable).await {
        Err(error) if error.kind == ErrorKind::NotFound && may_be_self_managed(context) => {
            tracing::info!("there is no EKS cluster of this name; only Custom classes can be used");
            self_managed(context, &identity)
        }
        Err(error) if error.kind == ErrorKind::NotFound => {
            return Err(wrong_account(
                &identity,
                format!(
                    "it has no EKS cluster named {}",
                    context.options.cluster_name
                ),
            ));
        }
        cluster => cluster.map_err(Error::ReadAccount)?,
    };
    check_cluster(context, &identity, &cluster)?;
    check_nodes(context, &identity).await?;
    let account = Account {
        region: identity.region,
        cluster,
        cluster_uid: uid,
    };
    context.state().account = Some(Arc::new(account));
    retry(
        context,
        || catalogue::refresh(context, true),
        CloudError::is_retryable,
    )
    .await
    .map_err(Error::ReadAccount)?;

    match retry(
        context,
        || context.cluster.published(Prices::NAME),
        |error| *error != ClusterError::NotFound,
    )
    .await
    {
        Ok(map) => match Prices::from_config_map(&map) {
            Ok(prices) => context.state().learned = prices.learned,
            Err(error) => tracing::warn!("{error}; what earlier nodes showed is learned anew"),
        },
        Err(ClusterError::NotFound) => {}
        Err(error) => return Err(Error::ReadCluster(error)),
    }
    Ok(())
}

/// Follows prices and the cluster's version. Returns only when the controller must stop.
pub(crate) async fn follow_account(context: &Context) -> Error {
    let mut round = 0;
    loop {
        tokio::time::sleep(SPOT_REFRESH).await;
        round = (round + 1) % FULL_REFRESH_EVERY;
        match (describe(context).await, context.account()) {
            (Ok(cluster), _) if cluster.auto_mode => return Error::AutoMode(cluster.name),
            (Ok(cluster), Ok(known)) => {
                let account = Account {
                    cluster,
                    region: known.region.clone(),
                    cluster_uid: known.cluster_uid.clone(),
                };
                context.state().account = Some(Arc::new(account));
            }
            (Err(_), Ok(known)) if known.cluster.endpoint.is_empty() => {}
            (Err(error), _) => tracing::warn!("{error}"),
            (_, Err(error)) => tracing::warn!("{error}"),
        }
        if let Err(error) = catalogue::refresh(context, round == 0).await {
            tracing::warn!("{error}; the last instance types and prices stay in use");
        }
    }
}

async fn retry<T, E: std::fmt::Display, F: Future<Output = Result<T, E>>>(
    context: &Context,
    attempt: impl Fn() -> F,
    is_retryable: fn(&E) -> bool,
) -> Result<T, E> {
    for failures in 1..START_ATTEMPTS {
        match attempt().await {
            Err(error) if is_retryable(&error) => tracing::warn!("{error}; trying again"),
            result => return result,
        }
        tokio::time::sleep(context.backoff(failures)).await;
    }
    attempt().await
}

async fn describe(context: &Context) -> Result<cloud::Cluster, CloudError> {
    let name = &context.options.cluster_name;
    context
        .aws
        .call("DescribeCluster", |cloud| cloud.describe_cluster(name))
        .await
}

/// Cluster API makes clusters that EKS does not know. Their Nodes must then prove the account.
fn may_be_self_managed(context: &Context) -> bool {
    context.options.is_provider() && !ready_instances(&context.state()).is_empty()
}

fn self_managed(context: &Context, identity: &Identity) -> cloud::Cluster {
    cloud::Cluster {
        name: context.options.cluster_name.clone(),
        account: identity.account.clone(),
        ..cloud::Cluster::default()
    }
}

fn ready_instances(state: &State) -> Vec<String> {
    let ready = state.nodes.iter().filter(|node| node.facts.ready);
    let ids = ready.filter_map(|node| instance_id(node.facts.provider_id.as_deref()?));
    ids.take(SAMPLED_NODES).map(str::to_owned).collect()
}

fn wrong_account(identity: &Identity, evidence: String) -> Error {
    Error::WrongAccount {
        account: identity.account.clone(),
        region: identity.region.clone(),
        evidence,
    }
}

fn host(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split([':', '/'])
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase()
}

fn check_cluster(
    context: &Context,
    identity: &Identity,
    cluster: &cloud::Cluster,
) -> Result<(), Error> {
    let name = &cluster.name;
    if cluster.account != identity.account {
        return Err(wrong_account(
            identity,
            format!("cluster {name} belongs to account {}", cluster.account),
        ));
    }
    let in_use = context
        .options
        .api_server
        .as_deref()
        .map(host)
        .unwrap_or_default();
    let is_eks = [".eks.amazonaws.com", ".api.aws", ".amazonaws.com.cn"]
        .iter()
        .any(|suffix| in_use.ends_with(suffix));
    if is_eks && in_use != host(&cluster.endpoint) {
        let evidence = format!(
            "its cluster {name} is at {}, but the API server in use is {in_use}",
            host(&cluster.endpoint)
        );
        return Err(wrong_account(identity, evidence));
    }
    if cluster.auto_mode {
        return Err(Error::AutoMode(name.clone()));
    }
    Ok(())
}

/// Another account can have a cluster of the same name, but not this cluster's instances.
async fn check_nodes(context: &Context, identity: &Identity) -> Result<(), Error> {
    let (ids, may_be_new) = {
        let state = context.state();
        (
            ready_instances(&state),
            state.claims.iter().any(|claim| claim.launch.is_some()),
        )
    };
    let Some(id) = ids.first() else {
        return Ok(());
    };
    // An instance that was launched just before this start may not be listed yet.
    let second_look = may_be_new.then_some(context.options.read_lag);
    for pause in [Duration::ZERO].into_iter().chain(second_look) {
        tokio::time::sleep(pause).await;
        let found = retry(
            context,
            || context.aws.instances_by_id(&ids),
            CloudError::is_retryable,
        );
        if !found.await.map_err(Error::ReadAccount)?.is_empty() {
            return Ok(());
        }
    }
    let evidence =
        format!("it has none of the instances of the cluster's Ready Nodes, such as {id}");
    Err(wrong_account(identity, evidence))
}
