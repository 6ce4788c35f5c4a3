//! What stands in for kubelets, the CNI, storage and load balancers.

mod egress;
mod load_balancers;
mod nodes;
mod pod_status;
mod pods;
mod script;
mod volumes;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use davit_cloud::sim::Simulator;
use parking_lot::Mutex;
use tokio::net::UnixListener;

pub use nodes::NodeSpec;
pub(crate) use nodes::Region;
pub(crate) use volumes::default_class;

use crate::api::Api;
use crate::control_plane::Authority;

/// What the simulated parts share.
pub(crate) struct Simulation {
    api: Api,
    cloud: Arc<Simulator>,
    /// By node name. Nodes that others created are missing, and their pods run all the same.
    hosts: Mutex<HashMap<String, Host>>,
    /// What the containers of each started pod print, by namespace and name.
    logs: Mutex<HashMap<(String, String), Arc<str>>>,
    /// How many addresses were given out beside those of the cloud's subnets.
    addresses: AtomicU32,
}

#[derive(Clone)]
struct Host {
    /// `None` for a node that is no instance of the simulated cloud.
    instance_id: Option<String>,
    address: Ipv4Addr,
}

impl Simulation {
    pub(crate) fn new(api: Api, cloud: Arc<Simulator>) -> Arc<Self> {
        Arc::new(Self {
            api,
            cloud,
            hosts: Mutex::default(),
            logs: Mutex::default(),
            addresses: AtomicU32::new(0),
        })
    }

    /// Starts every part. They run until the runtime ends.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        region: Region,
        egress: UnixListener,
        authority: Arc<Authority>,
    ) {
        tokio::spawn(nodes::follow_machines(Arc::clone(self), region));
        tokio::spawn(nodes::follow_cni_settings(Arc::clone(self)));
        tokio::spawn(pods::run(Arc::clone(self)));
        tokio::spawn(volumes::provision(self.api.clone()));
        tokio::spawn(volumes::reclaim(self.api.clone()));
        tokio::spawn(load_balancers::run(self.api.clone()));
        tokio::spawn(egress::serve(Arc::clone(self), egress, authority));
    }

    /// An address outside any VPC, from a range that is never routed.
    fn spare_address(&self) -> Ipv4Addr {
        let serial = self.addresses.fetch_add(1, Ordering::Relaxed);
        Ipv4Addr::from_bits(Ipv4Addr::new(248, 0, 0, 1).to_bits() + serial % (1 << 24))
    }
}
