//! One whole report of the subnets, and of what each instance holds in them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::convert::{Networking, PodNetwork};
use davit_api::inventory::{SubnetRecord, Subnets};
use davit_capacity::{Addresses, Cni, free_prefixes};
use davit_cloud::{Filter, NetworkInterface, Subnet};
use ipnet::Ipv4Net;
use jiff::Timestamp;

use crate::aws::FILTER_VALUES;
use crate::context::Context;
use crate::error::RetryableError;
use crate::state::State;

/// AWS keeps this many addresses of every subnet.
const KEPT_BY_AWS: u64 = 5;
/// EC2 lists at most so many interfaces in one reply.
const INTERFACES_A_PAGE: usize = 1000;

#[derive(Debug)]
pub(crate) struct Network {
    /// When the reading began.
    pub(crate) read_at: Timestamp,
    pub(crate) cni: Cni,
    /// As EC2 reports them: nothing is reserved yet.
    pub(crate) subnets: Vec<SubnetRecord>,
    /// The subnets whose interfaces were read.
    pub(crate) watched: BTreeSet<String>,
    /// By instance and subnet.
    pub(crate) taken: BTreeMap<String, BTreeMap<String, Addresses>>,
    pod_networks: Vec<PodNetwork>,
    interface_count: usize,
}

impl Network {
    /// What a controller has published, for those who cannot ask AWS. Its counts already leave out
    /// the reservations of the claims that it knew, so those appear as taken.
    pub(crate) fn from_published(
        state: &State,
        published: Subnets,
        pod_networks: Vec<PodNetwork>,
    ) -> Self {
        let counted = state.claims.iter().filter(|record| {
            (record.claim.metadata.name.as_ref())
                .is_some_and(|name| published.counted_claims.contains(name))
        });
        let taken = counted.filter_map(|record| {
            let reserved = record.reservation.clone()?.subnets.into_iter();
            let held = reserved.map(|(subnet, reserved)| (subnet, reserved.into()));
            Some((record.instance_id()?.to_owned(), held.collect()))
        });
        let subnets: Vec<_> = (published.subnets.iter())
            .map(|subnet| SubnetRecord {
                free: subnet.usable,
                ..subnet.clone()
            })
            .collect();
        Self {
            read_at: published.observed_at,
            cni: state.networking().0.cni(&pod_networks, &subnets),
            watched: subnets.iter().map(|subnet| subnet.id.clone()).collect(),
            taken: taken.collect(),
            subnets,
            pod_networks,
            interface_count: 0,
        }
    }

    pub(crate) fn subnet(&self, id: &str) -> Option<&SubnetRecord> {
        self.subnets.iter().find(|subnet| subnet.id == id)
    }

    /// How many replies it took to list the interfaces.
    pub(super) fn pages(&self) -> u32 {
        let pages = self.interface_count.div_ceil(INTERFACES_A_PAGE).max(1);
        pages.try_into().unwrap_or(u32::MAX)
    }

    /// Whether it was read under these settings of the CNI.
    pub(super) fn is_for(&self, networking: &Networking) -> bool {
        networking.cni(&self.pod_networks, &self.subnets) == self.cni
    }
}

pub(super) async fn refresh(
    context: &Context,
    watched: BTreeSet<String>,
) -> Result<(), RetryableError> {
    context.state().recount = false;
    let network = read(context, watched)
        .await
        .inspect_err(|_| context.state().recount = true)?;
    let has_new_settings = {
        let mut state = context.state();
        state
            .unavailable
            .trust_counts_until(network.read_at - context.options.read_lag);
        let cni = network.cni.clone();
        state
            .network
            .replace(Arc::new(network))
            .is_none_or(|old| old.cni != cni)
    };
    context.wake_claims(|claim| has_new_settings || claim.provider_id().is_none());
    Ok(())
}

/// Interfaces are read before counts, so that an address taken in between is counted twice rather
/// than missed.
async fn read(context: &Context, mut watched: BTreeSet<String>) -> Result<Network, RetryableError> {
    let (aws, read_at) = (&context.aws, context.now());
    let (networking, errors) = context.state().networking();
    for error in errors {
        tracing::warn!("{error}; assuming the VPC CNI's defaults");
    }
    let pod_networks = if networking.is_custom() {
        context.cluster.pod_networks().await?
    } else {
        Vec::new()
    };
    watched.extend(pod_networks.iter().map(|network| network.subnet.clone()));
    watched.extend(
        context
            .state()
            .claims
            .iter()
            .flat_map(|claim| &claim.reservation)
            .flat_map(|reservation| reservation.subnets.keys().cloned()),
    );

    let mut interfaces = Vec::new();
    for ids in watched
        .iter()
        .cloned()
        .collect::<Vec<_>>()
        .chunks(FILTER_VALUES)
    {
        let filters = [Filter::new("subnet-id", ids)];
        interfaces.extend(
            aws.call("DescribeNetworkInterfaces", |cloud| {
                cloud.describe_network_interfaces(&filters)
            })
            .await?,
        );
    }
    let mut subnets = aws
        .call("DescribeSubnets", |cloud| cloud.describe_subnets(&[]))
        .await?;
    let vpcs: BTreeSet<_> = subnets
        .iter()
        .filter(|subnet| watched.contains(&subnet.id))
        .map(|subnet| subnet.vpc_id.clone())
        .collect();
    subnets.retain(|subnet| vpcs.is_empty() || vpcs.contains(&subnet.vpc_id));
    subnets.sort_by(|a, b| a.id.cmp(&b.id));

    let uses_prefixes = matches!(networking.cni(&[], &[]), Cni::Vpc(vpc) if vpc.prefix_delegation);
    let mut records = Vec::new();
    for subnet in subnets {
        let mut set_aside = None;
        if uses_prefixes && watched.contains(&subnet.id) {
            let ranges = aws
                .call("GetSubnetCidrReservations", |cloud| {
                    cloud.subnet_cidr_reservations(&subnet.id)
                })
                .await;
            // The owner of a shared subnet may not let others read its reservations.
            let ranges = match ranges {
                Err(error) if !error.is_retryable() => {
                    tracing::warn!("{error}; {} is taken to have no reserved range", subnet.id);
                    Vec::new()
                }
                ranges => ranges?,
            };
            set_aside = Some(
                ranges
                    .iter()
                    .filter(|range| !range.for_prefixes)
                    .map(|range| range.cidr)
                    .collect(),
            );
        }
        records.push(record(subnet, &interfaces, set_aside));
    }
    Ok(Network {
        read_at,
        cni: networking.cni(&pod_networks, &records),
        subnets: records,
        watched,
        taken: taken(&interfaces),
        interface_count: interfaces.len(),
        pod_networks,
    })
}

/// Prefixes are counted only if the ranges that are `set_aside` are known.
fn record(
    subnet: Subnet,
    interfaces: &[NetworkInterface],
    set_aside: Option<Vec<Ipv4Net>>,
) -> SubnetRecord {
    let own = || {
        interfaces
            .iter()
            .filter(|interface| interface.subnet_id == subnet.id)
    };
    // EC2's count can lag behind its list of interfaces, and what those hold is no longer reserved.
    let held: u64 = own()
        .map(|interface| u64::from(interface.addresses_held()))
        .sum();
    let unheld = (1_u64 << (32 - subnet.cidr.prefix_len())).saturating_sub(KEPT_BY_AWS + held);
    let free = subnet
        .available_addresses
        .min(unheld.try_into().unwrap_or(u32::MAX));
    let usable_prefixes = set_aside.map(|set_aside| {
        let singles = own()
            .flat_map(|interface| &interface.addresses)
            .map(|address| Ipv4Net::from(*address));
        let prefixes = own().flat_map(|interface| interface.prefixes.iter().copied());
        free_prefixes(subnet.cidr, singles.chain(prefixes).chain(set_aside))
    });
    SubnetRecord {
        id: subnet.id,
        zone: subnet.zone,
        zone_id: Some(subnet.zone_id).filter(|id| !id.is_empty()),
        cidr: subnet.cidr,
        tags: subnet.tags,
        free,
        usable: free,
        usable_prefixes,
    }
}

fn taken(interfaces: &[NetworkInterface]) -> BTreeMap<String, BTreeMap<String, Addresses>> {
    let mut taken: BTreeMap<String, BTreeMap<String, Addresses>> = BTreeMap::new();
    for interface in interfaces {
        if let Some(instance) = &interface.instance_id {
            let held = taken
                .entry(instance.clone())
                .or_default()
                .entry(interface.subnet_id.clone())
                .or_default();
            held.total += interface.addresses_held();
            held.prefixes += u32::try_from(interface.prefixes.len()).unwrap_or(0);
        }
    }
    taken
}
