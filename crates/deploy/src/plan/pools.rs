//! NodePools and MachinePools, as the planner needs them.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::inventory::{Prices, SubnetRecord};
use davit_api::names::label;
use davit_api::presence::is_running_karpenter;
use davit_api::{
    AmiFamily, DavitMachinePool, EC2NodeClass, MachinePool, NodeClaim, NodePool,
    ResolvedMachinePool, convert,
};
use davit_capacity::{CapacityReservation, NODES, Pool, Requirement, keys};

use super::object::{Origin, SourcedObject};
use super::replacements::Replacements;
use super::report::ReplacedNode;
use super::store::ObjectStore;
use super::{kinds, reduce};
use crate::Error;

/// A pool from which no node will come.
pub(super) struct LeftOutPool {
    /// `Kind/name`.
    pub(super) id: String,
    pub(super) reason: String,
    /// How many nodes it is meant to keep, if the deploy states a fixed number.
    pub(super) replicas: u32,
    /// Set if the cause is in the user's files, and more likely a slip than a limit of davit.
    pub(super) mistake: Option<Error>,
}

/// Why a pool was not added.
enum Rejection {
    /// It is malformed.
    Invalid(Error),
    /// Its class selects no subnet.
    NoSubnet(Error),
    /// The controller would not use it, for these fields.
    Unsupported(Vec<davit_api::Error>),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

fn has_karpenter(store: &ObjectStore<'_>) -> bool {
    let named = store
        .after(kinds::DEPLOYMENT)
        .filter(|object| object.name.contains("karpenter"));
    named
        .filter_map(|object| object.decode().ok())
        .any(|deployment| is_running_karpenter(&deployment))
}

pub(super) struct Pools<'a> {
    pub(super) converted: Vec<Pool>,
    /// For each pool, the indices of the releases that declare it or its class.
    pub(super) declared_by: BTreeMap<String, Vec<usize>>,
    pub(super) warnings: Vec<String>,
    /// The pools that launch nothing, and so are not among `converted`.
    pub(super) left_out: Vec<LeftOutPool>,
    /// The nodes that have drifted from their pool or class, or will with this deploy.
    pub(super) replaced: Vec<ReplacedNode>,
    /// The classes that select capacity reservations of which nothing is published.
    pub(super) unknown_reservations: BTreeSet<String>,
    /// Whether Karpenter launches the nodes. It takes fields that davit's controller refuses.
    has_karpenter: bool,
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
            left_out: Vec::new(),
            replaced: Vec::new(),
            unknown_reservations: BTreeSet::new(),
            has_karpenter: has_karpenter(store),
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
                Err(object.invalid("/metadata/name", "is missing").into())
            } else if object.is(kinds::NODE_POOL) {
                self.add_node_pool(object)
            } else {
                self.add_machine_pool(object)
            };
            let is_live = matches!(object.origin, Origin::Cluster);
            let (reason, mistake) = match added {
                Ok(()) => continue,
                // The deploy did not cause a fault in the cluster's own pool, and may fit on others.
                Err(Rejection::Invalid(error) | Rejection::NoSubnet(error)) if is_live => {
                    (error.to_string(), None)
                }
                Err(Rejection::Invalid(error)) => return Err(error),
                Err(Rejection::NoSubnet(error)) => (error.to_string(), Some(error)),
                Err(Rejection::Unsupported(problems)) => {
                    let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
                    (
                        format!("davit-controller would not use {}", problems.join("; ")),
                        None,
                    )
                }
            };
            self.warn(format!(
                "{} {} is left out: {reason}",
                object.kind, object.name
            ));
            self.left_out.push(LeftOutPool {
                id: format!("{}/{}", object.kind, object.name),
                reason,
                replicas: object
                    .count("/spec/replicas")
                    .ok()
                    .flatten()
                    .filter(|_| !is_live)
                    .unwrap_or(0),
                mistake,
            });
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Fails if davit's controller would refuse a pool. Beside Karpenter that is only a warning.
    fn check_support(&mut self, problems: Vec<davit_api::Error>) -> Result<(), Rejection> {
        if !self.has_karpenter && !problems.is_empty() {
            return Err(Rejection::Unsupported(problems));
        }
        for problem in problems {
            self.warn(format!("davit-controller would not use {problem}. The plan leaves that to Karpenter, and ignores the field"));
        }
        Ok(())
    }

    /// The claims that are not being deleted.
    fn live_claims(&self) -> impl Iterator<Item = &'a NodeClaim> + Clone + use<'a> {
        let claims = self.claims.iter();
        claims.filter(|claim| claim.metadata.deletion_timestamp.is_none())
    }

    fn add_replacements(
        &mut self,
        replacements: &Replacements,
        own: impl Iterator<Item = &'a NodeClaim>,
    ) {
        let replaced: Vec<_> = own.filter_map(|claim| replacements.of(claim)).collect();
        if let Some(first) = replaced.first() {
            let (count, cause) = (replaced.len(), &first.reason);
            let nodes = if count == 1 { "node" } else { "nodes" };
            self.warn(format!("{count} {nodes} will be replaced, since {cause}. The plan counts on the present ones"));
        }
        self.replaced.extend(replaced);
    }

    fn add_node_pool(&mut self, object: &'a SourcedObject) -> Result<(), Rejection> {
        let stated: NodePool = object.decode()?;
        self.check_ready(object)?;
        if !stated.spec.template.spec.node_class_ref.is_ec2() {
            return Err(Rejection::Unsupported(stated.unsupported()));
        }
        let (class_object, class) = self.class(object, "/spec/template/spec/nodeClassRef/name")?;
        let pool = convert::pool(&stated, &class, self.subnets);
        let mut pool = pool.map_err(|error| object.error(error))?;
        self.check_support([stated.unsupported(), class.unsupported()].concat())?;
        pool.in_use = convert::pool_usage(&pool.name, self.claims);
        let own = self
            .live_claims()
            .filter(|claim| claim.label(label::NODE_POOL) == Some(&pool.name));
        let live_pool = self
            .store
            .live_version(object)
            .and_then(|live| live.decode().ok());
        self.add_replacements(
            &Replacements::new(
                self.store,
                &stated,
                live_pool.as_ref(),
                (class_object, &class),
                self.subnets,
            ),
            own,
        );
        self.add(pool, object, class_object, &class)
    }

    fn add_machine_pool(&mut self, object: &SourcedObject) -> Result<(), Rejection> {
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
            return Err(object
                .invalid("/apiVersion", "must be cluster.x-k8s.io/v1beta2")
                .into());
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
        self.check_support(class.unsupported())?;
        self.add_replacements(
            &Replacements::new(
                self.store,
                &resolved.pool,
                None,
                (class_object, &class),
                self.subnets,
            ),
            present.clone(),
        );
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
    ) -> Result<(&'a SourcedObject, EC2NodeClass), Rejection> {
        let name = object.text(pointer).unwrap_or_default();
        let found = (self.store.after(kinds::NODE_CLASS)).find(|class| class.name == name);
        let found = found.ok_or_else(|| {
            object.invalid(pointer, &format!("there is no EC2NodeClass named {name:?}"))
        })?;
        let class: EC2NodeClass = found.decode()?;
        let is_windows = matches!(
            class.family(),
            Ok(AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025)
        );
        match convert::class_pool(&class) {
            Ok(_) => Ok((found, class)),
            Err(error) if is_windows => Err(Rejection::Unsupported(vec![error])),
            Err(error) => Err(found.error(error).into()),
        }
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

    /// The capacity reservations that a controller has found for a class, if it still selects the same.
    fn published_reservations(
        &self,
        class: &'a SourcedObject,
    ) -> Option<&'a [CapacityReservation]> {
        const SELECTOR: &str = "/spec/capacityReservationSelectorTerms";
        let live = self.store.live_version(class)?;
        let published = self.prices?.capacity_reservations.get(&class.name)?;
        (live.get(SELECTOR) == class.get(SELECTOR)).then_some(published)
    }

    fn add(
        &mut self,
        mut pool: Pool,
        object: &SourcedObject,
        class_object: &'a SourcedObject,
        class: &EC2NodeClass,
    ) -> Result<(), Rejection> {
        if pool.subnets.is_empty() && !self.subnets.is_empty() {
            let problem = format!("selects none of the {} known subnets", self.subnets.len());
            return Err(Rejection::NoSubnet(
                class_object.invalid("/spec/subnetSelectorTerms", &problem),
            ));
        }
        if self.subnets.is_empty() {
            pool.requirements.extend(self.known_zones(class_object));
        }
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
            learned.apply_to(&mut pool, &reduce::class_hash(class_object, class));
        }
        if !class.reservation_terms().is_empty() {
            match self.published_reservations(class_object) {
                Some(published) => pool.reservations = published.to_vec(),
                None => drop(self.unknown_reservations.insert(class_object.id())),
            }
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
