use std::net::SocketAddr;

use davit_cloud::CloudError;

use crate::cluster::{ClusterError, Kind};

/// Why the controller refused to start, or stopped. Only after [`Error::LeadershipLost`] does
/// starting it again help by itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server does not serve one of the custom resources.
    #[error(
        "the cluster has no definition of {0:?}; install it with `davit crds | kubectl apply --server-side -f -`"
    )]
    MissingDefinition(Kind),
    /// It is to be a provider of Cluster API, whose kinds the API server does not serve.
    #[error(
        "--machine-pools provider needs Cluster API with v1beta2 MachinePools and Machines; without it, use --machine-pools standalone"
    )]
    NoClusterApi,
    /// The first requests to the API server failed.
    #[error("cannot read the cluster: {0}")]
    ReadCluster(ClusterError),
    /// AWS refused a call that the controller cannot start without.
    #[error("cannot read the AWS account: {0}")]
    ReadAccount(CloudError),
    /// The credentials are not for the account and region that the cluster runs in.
    #[error("AWS account {account} in {region} does not match this cluster: {evidence}")]
    WrongAccount {
        /// The account of the credentials.
        account: String,
        /// The region in use.
        region: String,
        /// What does not match.
        evidence: String,
    },
    /// EKS launches this cluster's nodes itself.
    #[error(
        "EKS Auto Mode manages the nodes of cluster {0}; turn it off before davit launches any"
    )]
    AutoMode(String),
    /// Karpenter would launch the same claims.
    #[error("Karpenter is running (Deployment {0}) and launches the claims itself")]
    KarpenterRunning(String),
    /// The port for metrics or health is not free.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// Why not.
        cause: std::io::Error,
    },
    /// The Lease could not be renewed in time, so another replica may be acting.
    #[error("lost the leader's Lease: {0}")]
    LeadershipLost(String),
}

/// A step that failed, and is tried again later.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RetryableError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Object(#[from] davit_api::Error),
    #[error("{0} is not known yet")]
    Unknown(String),
}
