//! What pods can run on: nodes, pools, subnets and instance types.

use std::collections::{BTreeMap, HashMap};

use davit_api::convert::{self, Networking, NodeFacts, PodNetwork};
use davit_api::inventory::{Prices, SubnetRecord};
use davit_api::{EC2NodeClass, NodeClaim, NodePool};
use davit_capacity::{Cni, Input, Labels, PodGroup, Pool};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::network::{Account, published};
use super::object::{Object, Origin};
use super::world::World;
use super::{kinds, template};
use crate::Error;

/// A running controller publishes far more often.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Supply {
    /// All but the pods and the nodes.
    pub(super) input: Input,
    /// For each pool, the indices of the releases that declare it or its class.
    pub(super) declared_by: BTreeMap<String, Vec<usize>>,
    pub(super) warnings: Vec<String>,
    facts: Vec<NodeFacts>,
    claims: Vec<NodeClaim>,
    subnets: Vec<SubnetRecord>,
}

impl Supply {
    pub(super) fn of(world: &World<'_>, account: &Account, now: Timestamp) -> Result<Self, Error> {
        let claims = Error::collect(
            world
                .live(kinds::NODE_CLAIM)
                .map(Object::decode::<NodeClaim>),
        )?;
        let facts = world
            .live(kinds::NODE)
            .map(|node| NodeFacts::of(&node.decode()?).map_err(|error| node.error(error)));
        let subnets = account.subnets(world)?.unwrap_or_default();
        let prices = published::<Prices>(world)?;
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
        let input = Input {
            catalogue: account.catalogue(prices.as_ref(), &mut warnings),
            subnets: subnets
                .for_planner(uncounted)
                .map_err(|error| Error::new(error.to_string()))?,
            cni: cni(world, &subnets.subnets)?,
            namespaces: world
                .after(kinds::NAMESPACE)
                .map(|space| (space.name.clone(), labels(space)))
                .collect(),
            ..Input::default()
        };
        let mut supply = Self {
            input,
            declared_by: BTreeMap::new(),
            warnings,
            facts: Error::collect(facts)?,
            claims,
            subnets: subnets.subnets,
        };
        for object in world.after(kinds::NODE_POOL) {
            match supply.add_pool(world, object, prices.as_ref()) {
                // A fault in the cluster is not the deploy's, and other pools may do.
                Err(error) if matches!(object.origin, Origin::Cluster) => {
                    supply
                        .warnings
                        .push(format!("NodePool {} is left out: {error}", object.name));
                }
                other => other?,
            }
        }
        Ok(supply)
    }

    fn add_pool(
        &mut self,
        world: &World<'_>,
        object: &Object,
        prices: Option<&Prices>,
    ) -> Result<(), Error> {
        if object.get("/metadata/deletionTimestamp").is_some() {
            return Ok(());
        }
        if object.name.is_empty() {
            return Err(object.invalid("/metadata/name", "is missing"));
        }
        let node_pool: NodePool = object.decode()?;
        if matches!(object.origin, Origin::Cluster) {
            let conditions = object.body["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            let mut failed = conditions
                .filter(|condition| condition["type"] == "Ready" && condition["status"] == "False");
            // A class that the deploy changes may mend it.
            let is_settled = world
                .desired
                .iter()
                .all(|object| !object.is(kinds::NODE_CLASS));
            if let Some(ready) = failed.next().filter(|_| is_settled) {
                return Err(Error::new(format!(
                    "it is not Ready: {}",
                    ready["message"].as_str().unwrap_or_default()
                )));
            }
        }
        let class_name = &node_pool.spec.template.spec.node_class_ref.name;
        let Some(class_object) = world
            .after(kinds::NODE_CLASS)
            .find(|class| class.name == *class_name)
        else {
            let problem = format!("there is no EC2NodeClass named {class_name:?}");
            return Err(object.invalid("/spec/template/spec/nodeClassRef/name", &problem));
        };
        let class: EC2NodeClass = class_object.decode()?;
        convert::class_pool(&class).map_err(|error| class_object.error(error))?;
        let mut pool: Pool = convert::pool(&node_pool, &class, &self.subnets)
            .map_err(|error| object.error(error))?;
        if pool.subnets.is_empty() && !self.subnets.is_empty() {
            let problem = format!("selects none of the {} known subnets", self.subnets.len());
            return Err(class_object.invalid("/spec/subnetSelectorTerms", &problem));
        }
        for problem in node_pool
            .unsupported()
            .into_iter()
            .chain(class.unsupported())
        {
            let warning = format!("davit-controller would not use {problem}");
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        pool.in_use = convert::pool_usage(&pool.name, &self.claims);
        if let Some(learned) = prices.and_then(|prices| prices.learned.get(class_name)) {
            learned.teach(&mut pool, &class);
        }
        let declared_by = [object, class_object]
            .into_iter()
            .filter_map(Object::release)
            .collect();
        self.declared_by.insert(node_pool.name_any(), declared_by);
        self.input.pools.push(pool);
        Ok(())
    }

    /// The nodes that exist or boot, with these pods on them.
    pub(super) fn nodes(
        &self,
        mut pods: HashMap<String, Vec<PodGroup>>,
    ) -> Vec<davit_capacity::Node> {
        let pods_on = |node: &str| convert::group(pods.remove(node).unwrap_or_default());
        convert::planner_nodes(
            &self.facts,
            &self.claims,
            pods_on,
            &self.input.catalogue,
            &self.subnets,
        )
    }
}

fn labels(object: &Object) -> Labels {
    let stated = object.body["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    stated
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

fn cni(world: &World<'_>, subnets: &[SubnetRecord]) -> Result<Cni, Error> {
    let mut networking = Networking::default();
    for set in world.after(kinds::DAEMON_SET) {
        let added = networking.add_daemon_set(&set.namespace, &set.name, &template::read(set)?);
        added.map_err(|error| set.error(error))?;
    }
    let network = |config: &Object| {
        let subnet = config.text("/spec/subnet")?.to_owned();
        Some(PodNetwork {
            name: config.name.clone(),
            subnet,
        })
    };
    let configs: Vec<_> = world.after(kinds::ENI_CONFIG).filter_map(network).collect();
    Ok(networking.cni(&configs, subnets))
}
