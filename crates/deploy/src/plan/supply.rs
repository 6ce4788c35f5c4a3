//! What pods can run on: nodes, pools, subnets and instance types.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use davit_api::convert::{self, Networking, NodeFacts, PodNetwork, Storage};
use davit_api::inventory::{Prices, SubnetRecord};
use davit_api::{NodeClaim, NodePool};
use davit_capacity::{Cni, Commitments, Input, NodePrice, PodGroup};
use jiff::{SignedDuration, Timestamp};

use super::aws_files::{AwsFiles, published};
use super::caveats::Caveats;
use super::object::SourcedObject;
use super::pools::{LeftOutPool, Pools};
use super::prices::Pricing;
use super::report::ReplacedNode;
use super::store::ObjectStore;
use super::{kinds, template};
use crate::Error;

/// The age at which published subnets get a warning. A running controller renews them every minute.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Supply {
    /// The planner's input, with its pods and nodes left empty.
    pub(super) input: Input,
    /// For each pool, the indices of the releases that declare it or its class.
    pub(super) declared_by: BTreeMap<String, Vec<usize>>,
    pub(super) warnings: Vec<String>,
    pub(super) left_out: Vec<LeftOutPool>,
    pub(super) replaced: Vec<ReplacedNode>,
    pub(super) pricing: Pricing,
    /// Wholly unused. The input has what the nodes leave of them.
    pub(super) commitments: Commitments,
    pub(super) facts: Vec<NodeFacts>,
    pub(super) claims: Vec<NodeClaim>,
    pub(super) subnets: Vec<SubnetRecord>,
}

impl Supply {
    pub(super) fn of(
        store: &ObjectStore<'_>,
        aws_files: &AwsFiles,
        now: Timestamp,
        caveats: &mut Caveats,
    ) -> Result<Self, Error> {
        let claims = Error::collect(
            store
                .live(kinds::NODE_CLAIM)
                .map(SourcedObject::decode::<NodeClaim>),
        )?;
        let facts = store
            .live(kinds::NODE)
            .map(|node| NodeFacts::of(&node.decode()?).map_err(|error| node.error(error)));
        let facts = Error::collect(facts)?;
        let subnets = aws_files.subnets(store)?.unwrap_or_default();
        let prices = published::<Prices>(store)?;
        let mut warnings = Vec::new();
        let from_file = subnets.observed_at == Timestamp::default();
        if !from_file && now.duration_since(subnets.observed_at) > STALE_AFTER {
            warnings.push(format!(
                "The subnets' free addresses are those of {:.0}",
                subnets.observed_at
            ));
        }
        // EC2's count in a file already shows what running nodes have taken.
        let uncounted = claims
            .iter()
            .filter(|claim| !from_file || !claim.is(davit_api::names::condition::INITIALIZED));
        let mut pricing = Pricing::new(prices.as_ref(), aws_files.prices.as_ref(), &mut warnings);
        pricing.add_overlays(store, &mut warnings, caveats)?;
        let commitments = pricing.commitments(store, now, &mut warnings)?;
        let input = Input {
            catalogue: Arc::clone(&pricing.catalogue),
            subnets: subnets
                .for_planner(uncounted)
                .map_err(|error| Error::new(error.to_string()))?,
            cni: cni(store, &facts, &subnets.subnets)?,
            namespaces: store
                .after(kinds::NAMESPACE)
                .map(|space| (space.name.clone(), space.strings("/metadata/labels")))
                .collect(),
            ..Input::default()
        };
        let mut supply = Self {
            input,
            declared_by: BTreeMap::new(),
            warnings,
            left_out: Vec::new(),
            replaced: Vec::new(),
            pricing,
            commitments,
            facts,
            claims,
            subnets: subnets.subnets,
        };
        let mut pools = Pools::new(store, &supply.subnets, &supply.claims, prices.as_ref());
        pools.add_all()?;
        (supply.input.pools, supply.declared_by) = (pools.converted, pools.declared_by);
        (supply.left_out, supply.replaced) = (pools.left_out, pools.replaced);
        supply.warnings.extend(pools.warnings);
        caveats.not_counted(
            "Room in capacity reservations, which only a running davit-controller knows",
            pools.unknown_reservations,
        );
        for pool in &mut supply.input.pools {
            pool.overlays = supply.pricing.catalogue.overlays().clone();
        }
        supply.input.commitments = supply.unused_commitments();
        Ok(supply)
    }

    fn unused_commitments(&self) -> Commitments {
        let mut unused = self.commitments.clone();
        if !unused.is_empty() {
            let staying = self.facts.iter().filter(|node| !node.deleting);
            let catalogue = &self.input.catalogue;
            for node in
                convert::planner_nodes(staying, &self.claims, |_| Vec::new(), catalogue, &[])
            {
                unused.charge(&NodePrice::of(catalogue, &node.labels, |_| Vec::new()));
            }
        }
        unused
    }

    /// The nodes that exist or boot, with these pods on them.
    pub(super) fn nodes(
        &self,
        mut pods: HashMap<String, Vec<PodGroup>>,
        storage: &Storage,
    ) -> Vec<davit_capacity::Node> {
        let pods_on = |node: &str| convert::group(pods.remove(node).unwrap_or_default());
        let mut nodes = convert::planner_nodes(
            &self.facts,
            &self.claims,
            pods_on,
            &self.input.catalogue,
            &self.subnets,
        );
        for node in &mut nodes {
            node.volume_limits = storage.volume_limits(&node.name);
        }
        nodes
    }
}

fn cni(
    store: &ObjectStore<'_>,
    nodes: &[NodeFacts],
    subnets: &[SubnetRecord],
) -> Result<Cni, Error> {
    let mut networking = Networking::default();
    for set in store.after(kinds::DAEMON_SET) {
        let added = networking.add_daemon_set(&set.namespace, &set.name, &template::read(set)?);
        added.map_err(|error| set.error(error))?;
    }
    let pools: Vec<NodePool> = store
        .after(kinds::NODE_POOL)
        .filter_map(|pool| pool.decode().ok())
        .collect();
    let machine_pools = store.after(kinds::MACHINE_POOL_INFRASTRUCTURE);
    let of_machines: Vec<_> = machine_pools
        .map(|pool| pool.strings("/spec/labels"))
        .collect();
    networking.ignore_parked_aws_node(
        nodes.iter().map(|node| &node.labels).chain(&of_machines),
        pools.iter(),
    );
    let network = |config: &SourcedObject| {
        let subnet = config.text("/spec/subnet")?.to_owned();
        Some(PodNetwork {
            name: config.name.clone(),
            subnet,
        })
    };
    let configs: Vec<_> = store.after(kinds::ENI_CONFIG).filter_map(network).collect();
    Ok(networking.cni(&configs, subnets))
}
