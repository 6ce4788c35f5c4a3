//! A [`Inspector`] from a cluster, without its controller's knowledge of AWS.

use std::sync::Arc;

use davit_api::convert::PodNetwork;
use davit_api::inventory::{Prices, Published, Subnets};
use davit_capacity::Catalogue;
use jiff::Timestamp;

use super::{InspectError, Inspector};
use crate::cluster::{ApiServer, Change, Cluster, ClusterError, Kind};
use crate::discovery::{Network, Reservations, Resolved};

impl Inspector {
    /// Reads a cluster. It needs the right to list what the controller watches, and no AWS credentials.
    pub async fn read(client: davit_kube::Client) -> Result<Self, InspectError> {
        let (cluster, mut inspector) = (ApiServer::with_retries(client), Self::default());
        for kind in Kind::ALL.iter().filter(|kind| !kind.is_of_machine_pools()) {
            match cluster.list(*kind, |change| inspector.apply(change)).await {
                Ok(()) | Err(ClusterError::NotFound) => {}
                Err(cause) if *kind == Kind::CSINode => inspector.warnings.push(format!(
                    "Volume limits are estimated from instance types: {cause}"
                )),
                Err(cause) if kind.is_of_prices() => inspector.warnings.push(format!(
                    "{kind:?} objects are not taken into account: {cause}"
                )),
                Err(cause) => return Err(InspectError::Read(format!("{kind:?} objects"), cause)),
            }
        }
        match cluster.holds().await {
            Ok(holds) => inspector.holds = holds,
            Err(cause) => inspector.warnings.push(format!(
                "Running rollouts are not taken into account: {cause}"
            )),
        }
        match crate::buffers::read(&cluster).await {
            Ok(Some(buffers)) => inspector.state.buffers = crate::buffers::pods(&buffers),
            Ok(None) => inspector.warnings.push(
                "CapacityBuffers are not taken into account, since you may not list them".into(),
            ),
            Err(cause) => inspector.warnings.push(format!(
                "CapacityBuffers are not taken into account: {cause}"
            )),
        }
        let mut pod_networks = Vec::new();
        if inspector.state.networking().0.is_custom() {
            let listed = cluster.pod_networks().await;
            pod_networks =
                listed.map_err(|cause| InspectError::Read("ENIConfigs".into(), cause))?;
        }
        inspector.complete(
            published(&cluster).await?,
            published(&cluster).await?,
            pod_networks,
        );
        Ok(inspector)
    }

    /// A cluster of these objects, with what its controller has published.
    pub fn of(
        objects: impl IntoIterator<Item = crate::cluster::Object>,
        subnets: Option<Subnets>,
        prices: Option<Prices>,
    ) -> Self {
        let mut inspector = Self::default();
        objects
            .into_iter()
            .for_each(|object| inspector.apply(Change::Applied(object)));
        inspector.complete(subnets, prices, Vec::new());
        inspector
    }

    fn apply(&mut self, change: Change) {
        self.state.apply(change, Timestamp::UNIX_EPOCH);
    }

    /// Fills in from statuses and the inventory what the controller learns from AWS.
    fn complete(
        &mut self,
        subnets: Option<Subnets>,
        prices: Option<Prices>,
        pod_networks: Vec<PodNetwork>,
    ) {
        Kind::ALL
            .iter()
            .for_each(|kind| self.apply(Change::Listed(*kind)));
        let state = &mut self.state;
        if subnets.is_none() && state.claims.iter().next().is_some() {
            self.warnings.push(
                "davit's controller has published nothing here, so subnets are not taken into account, and it will make none of these moves".into(),
            );
        }
        let embedded = Catalogue::embedded();
        state.set_catalogue(prices.as_ref().map_or(embedded.clone(), |prices| {
            Arc::new(prices.catalogue(&embedded))
        }));
        let mut prices = prices.unwrap_or_default();
        state.learned = prices.learned;
        state.resolved = (state.classes.iter())
            .map(|(name, class)| {
                let published = prices
                    .capacity_reservations
                    .remove(name)
                    .unwrap_or_default();
                let resolved =
                    Resolved::from_status(class, Reservations::from_published(published));
                (name.clone(), Arc::new(resolved))
            })
            .collect();
        state.network = Some(Arc::new(Network::from_published(
            state,
            subnets.unwrap_or_default(),
            pod_networks,
        )));
        let claims: Vec<_> = state
            .claims
            .iter()
            .map(|record| Arc::clone(&record.claim))
            .collect();
        for claim in claims {
            if let Some(local) = state.claims.local_mut(&claim) {
                local.looked_up = true;
            }
        }
    }
}

async fn published<T: Published>(cluster: &ApiServer) -> Result<Option<T>, InspectError> {
    match cluster.published(T::NAME).await {
        Ok(map) => Ok(Some(T::from_config_map(&map)?)),
        Err(ClusterError::NotFound) => Ok(None),
        Err(cause) => Err(InspectError::Read(format!("ConfigMap {}", T::NAME), cause)),
    }
}
