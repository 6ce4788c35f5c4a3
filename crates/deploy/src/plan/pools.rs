//! NodePools and MachinePools, as the planner needs them.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::inventory::{Prices, SubnetRecord};
use davit_api::names::label;
use davit_api::{
    DavitMachinePool, DriftCheck, EC2NodeClass, MachinePool, NodeClaim, NodePool,
    ResolvedMachinePool, convert,
};
use davit_capacity::{NODES, Pool, Requirement, keys};

use super::kinds;
use super::object::{Origin, SourcedObject};
use super::store::ObjectStore;
use crate::Error;

pub(super) struct Pools<'a> {
    pub(super) converted: Vec<Pool>,
    /// For each pool, the indices of the releases that declare it or its class.
    pub(super) declared_by: BTreeMap<String, Vec<usize>>,
    pub(super) warnings: Vec<String>,
    store: &'a ObjectStore<'a>,
    subnets: &'a [SubnetRecord],
    claims: &'a [NodeClaim],
    prices: Option<&'a Prices>,
}

impl<'a> Pools<'a> {
    pub(super) fn new(
        store: &'a ObjectStore<'a>,
        subnets: &'a [SubnetRecord],
        claims: &'a [NodeClaim],
        prices: Option<&'a Prices>,
    ) -> Self {
        Self {
            converted: Vec::new(),
            declared_by: BTreeMap::new(),
            warnings: Vec::new(),
            store,
            subnets,
            claims,
            prices,
        }
    }

    pub(super) fn add_all(&mut self) -> Result<(), Error> {
        let all = [kinds::NODE_POOL, kinds::MACHINE_POOL].map(|kind| self.store.after(kind));
        let all = all.into_iter().flatten();
        for object in all.filter(|object| object.get("/metadata/deletionTimestamp").is_none()) {
            let added = if object.name.is_empty() {
                Err(object.invalid("/metadata/name", "is missing"))
            } else if object.is(kinds::NODE_POOL) {
                self.add_node_pool(object)
            } else {
                self.add_machine_pool(object)
            };
            match added {
                // The deploy did not cause a fault in the cluster's own pool, and may fit on others.
                Err(error) if matches!(object.origin, Origin::Cluster) => {
                    self.warn(format!(
                        "{} {} is left out: {error}",
                        object.kind, object.name
                    ));
                }
                other => other?,
            }
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn warn_of_unsupported(&mut self, problems: impl IntoIterator<Item = davit_api::Error>) {
        for problem in problems {
            self.warn(format!("davit-controller would not use {problem}"));
        }
    }

    /// The claims that are not being deleted.
    fn live_claims(&self) -> impl Iterator<Item = &'a NodeClaim> + Clone + use<'a> {
        let claims = self.claims.iter();
        claims.filter(|claim| claim.metadata.deletion_timestamp.is_none())
    }

    fn warn_of_replacements(&mut self, pool: &NodePool, own: impl Iterator<Item = &'a NodeClaim>) {
        let check = DriftCheck::of(pool);
        let mut causes = own.filter_map(|claim| check.difference(claim));
        if let Some(cause) = causes.next() {
            let count = causes.count() + 1;
            let nodes = if count == 1 { "node" } else { "nodes" };
            self.warn(format!(
                "{count} {nodes} will be replaced, since {cause}. The plan counts on the present ones"
            ));
        }
    }

    fn add_node_pool(&mut self, object: &SourcedObject) -> Result<(), Error> {
        let stated: NodePool = object.decode()?;
        self.check_ready(object)?;
        let (class_object, class) = self.class(object, "/spec/template/spec/nodeClassRef/name")?;
        let pool = convert::pool(&stated, &class, self.subnets);
        let mut pool = pool.map_err(|error| object.error(error))?;
        self.warn_of_unsupported(stated.unsupported());
        pool.in_use = convert::pool_usage(&pool.name, self.claims);
        let own = self
            .live_claims()
            .filter(|claim| claim.label(label::NODE_POOL) == Some(&pool.name));
        self.warn_of_replacements(&stated, own);
        self.add(pool, object, class_object, &class)
    }

    fn add_machine_pool(&mut self, object: &SourcedObject) -> Result<(), Error> {
        let named = |field| object.text(&format!("/spec/template/spec/infrastructureRef/{field}"));
        if let Some(kind) =
            named("kind").filter(|kind| *kind != kinds::MACHINE_POOL_INFRASTRUCTURE.1)
        {
            if !matches!(object.origin, Origin::Cluster) {
                let name = &object.name;
                self.warn(format!(
                    "MachinePool {name} is left out: davit cannot size a {kind}"
                ));
            }
            return Ok(());
        }
        if object.text("/apiVersion") != Some("cluster.x-k8s.io/v1beta2") {
            return Err(object.invalid("/apiVersion", "must be cluster.x-k8s.io/v1beta2"));
        }
        let mut stated: MachinePool = object.decode()?;
        stated.metadata.namespace = Some(object.namespace.clone());
        let mut candidates = self.store.after(kinds::MACHINE_POOL_INFRASTRUCTURE);
        let found = candidates.find(|found| {
            found.namespace == object.namespace && Some(&*found.name) == stated.infrastructure()
        });
        let own_object = found.ok_or_else(|| {
            let problem = format!(
                "names no DavitMachinePool in namespace {}",
                object.namespace
            );
            object.invalid("/spec/template/spec/infrastructureRef", &problem)
        })?;
        if matches!(object.origin, Origin::Cluster) {
            self.check_ready(own_object)?;
        }
        let own: DavitMachinePool = own_object.decode()?;
        let resolved = ResolvedMachinePool::of(&stated, &own).map_err(|error| {
            let is_own = error.object.starts_with(&own_object.kind);
            if is_own { own_object } else { object }.error(error)
        })?;
        let (class_object, class) = self.class(own_object, "/spec/nodeClassRef/name")?;
        let pool = resolved.planner_pool(&class, self.subnets);
        let mut pool = pool.map_err(|error| class_object.error(error))?;
        let present = (self.live_claims())
            .filter(|claim| claim.machine_pool() == Some((&object.namespace, &object.name)));
        self.warn_of_replacements(&resolved.pool, present.clone());
        (pool.in_use).set(NODES, present.count().try_into().unwrap_or(i64::MAX));
        if self.declared_by.contains_key(&pool.name) {
            pool.name = format!("{}/{}", object.namespace, object.name);
        }
        self.add(pool, object, class_object, &class)
    }

    fn check_ready(&self, object: &SourcedObject) -> Result<(), Error> {
        let conditions = object.body["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let mut failed = conditions
            .filter(|condition| condition["type"] == "Ready" && condition["status"] == "False");
        // The condition may be out of date once the deploy has changed a class.
        let is_settled = matches!(object.origin, Origin::Cluster)
            && (self.store.desired.iter()).all(|object| !object.is(kinds::NODE_CLASS));
        match failed.next().filter(|_| is_settled) {
            Some(ready) => {
                let message = ready["message"].as_str().unwrap_or_default();
                Err(Error::new(format!("it is not Ready: {message}")))
            }
            None => Ok(()),
        }
    }

    /// The class that an object names at `pointer`.
    fn class(
        &self,
        object: &SourcedObject,
        pointer: &str,
    ) -> Result<(&'a SourcedObject, EC2NodeClass), Error> {
        let name = object.text(pointer).unwrap_or_default();
        let found = (self.store.after(kinds::NODE_CLASS)).find(|class| class.name == name);
        let found = found.ok_or_else(|| {
            object.invalid(pointer, &format!("there is no EC2NodeClass named {name:?}"))
        })?;
        let class = found.decode()?;
        convert::class_pool(&class).map_err(|error| found.error(error))?;
        Ok((found, class))
    }

    /// The zones in which a controller has found subnets for a class, if it still selects the same.
    fn known_zones(&self, class: &'a SourcedObject) -> Option<Requirement> {
        const SELECTOR: &str = "/spec/subnetSelectorTerms";
        let live = self.store.live_version(class);
        let resolved = live.filter(|live| live.get(SELECTOR) == class.get(SELECTOR));
        let subnets = resolved
            .unwrap_or(class)
            .get("/status/subnets")?
            .as_array()?;
        let zones: BTreeSet<_> = (subnets.iter())
            .filter_map(|subnet| subnet["zone"].as_str())
            .collect();
        (!zones.is_empty()).then(|| Requirement::one_of(keys::ZONE, zones))
    }

    fn add(
        &mut self,
        mut pool: Pool,
        object: &SourcedObject,
        class_object: &'a SourcedObject,
        class: &EC2NodeClass,
    ) -> Result<(), Error> {
        if pool.subnets.is_empty() && !self.subnets.is_empty() {
            let problem = format!("selects none of the {} known subnets", self.subnets.len());
            return Err(class_object.invalid("/spec/subnetSelectorTerms", &problem));
        }
        if self.subnets.is_empty() {
            pool.requirements.extend(self.known_zones(class_object));
        }
        self.warn_of_unsupported(class.unsupported());
        let present = pool.in_use.get(NODES);
        if let Some(replicas) = pool
            .replicas
            .filter(|replicas| i64::from(*replicas) < present)
        {
            self.warn(format!(
                "Pool {} shrinks from {present} nodes to {replicas}, but the plan counts on them all",
                pool.name
            ));
        }
        if let Some(learned) = self
            .prices
            .and_then(|prices| prices.learned.get(&class_object.name))
        {
            learned.apply_to(&mut pool, class);
        }
        let declared_by = [object, class_object]
            .into_iter()
            .filter_map(SourcedObject::release);
        self.declared_by
            .insert(pool.name.clone(), declared_by.collect());
        self.converted.push(pool);
        Ok(())
    }
}
