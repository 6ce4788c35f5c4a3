//! A MachinePool and its DavitMachinePool, read as the NodePool of a fixed size that they amount to.

use std::time::Duration;

use davit_capacity::Pool;
use kube::core::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::error::FieldError;
use crate::inventory::SubnetRecord;
use crate::names::{annotation, capi, label};
use crate::{
    AmiFamily, ClaimTemplate, ClaimTemplateSpec, DavitMachinePool, EC2NodeClass, Error,
    IntOrPercent, MachinePool, NodeClaim, NodePool, NodePoolSpec, NodeRequirement, NodeTaint,
    Propagation, TemplateMetadata, Unknown, convert,
};

/// The most machines in a pool of a fixed size: Cluster API's limit on `providerIDList`.
pub(crate) const MAX_REPLICAS: u32 = 10_000;
/// A pool's name is the value of a label.
const NAME_CHARACTERS: usize = 63;
const OWN_LABELS: [&str; 6] = [
    label::HOSTNAME,
    label::NODE_POOL,
    label::REGISTERED,
    label::INITIALIZED,
    label::MACHINE_POOL,
    label::MACHINE_POOL_NAMESPACE,
];

/// A MachinePool and its DavitMachinePool, validated and with defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedMachinePool {
    /// The equivalent NodePool, from which its claims are made. It is never written to a cluster.
    pub pool: NodePool,
    /// How many machines it keeps.
    pub replicas: u32,
    /// Its failure domains, sorted. Empty means every zone.
    pub zones: Vec<String>,
    /// How many machines more than `replicas` a roll may have.
    pub max_surge: u32,
    /// How many fewer may be available during one.
    pub max_unavailable: u32,
    /// How long a node must have been up to be available.
    pub min_ready: Duration,
}

impl MachinePool {
    /// The name of its DavitMachinePool. `None` for a pool of another provider.
    pub fn infrastructure(&self) -> Option<&str> {
        let named = &self.spec.template.spec.infrastructure_ref;
        let is_ours = named.api_group == DavitMachinePool::group(&())
            && named.kind == DavitMachinePool::kind(&());
        is_ours.then_some(&named.name)
    }

    /// The name of the Secret that its machines boot from, if they do.
    pub fn bootstrap_secret(&self) -> Option<&str> {
        let name = self
            .spec
            .template
            .spec
            .bootstrap
            .data_secret_name
            .as_deref();
        name.filter(|name| !name.is_empty())
    }

    /// The first field that only Cluster API's own controllers honour.
    pub fn needs_cluster_api(&self) -> Option<Error> {
        let spec = &self.spec.template.spec;
        let deletion = spec.deletion.clone().unwrap_or_default();
        let fields = [
            (spec.bootstrap.config_ref.is_some(), "bootstrap.configRef"),
            (!spec.readiness_gates.is_empty(), "readinessGates"),
            (
                deletion.node_volume_detach_timeout_seconds.is_some(),
                "deletion.nodeVolumeDetachTimeoutSeconds",
            ),
            (
                deletion.node_deletion_timeout_seconds.is_some(),
                "deletion.nodeDeletionTimeoutSeconds",
            ),
        ];
        let (_, field) = fields.into_iter().find(|(is_set, _)| *is_set)?;
        let field = format!("spec.template.spec.{field}");
        Some(FieldError::new(field, "is not supported without Cluster API").of_resource(self))
    }

    fn zones(&self) -> Result<Vec<String>, FieldError> {
        let mut zones = self.spec.failure_domains.clone();
        if let Some(zone) = &self.spec.template.spec.failure_domain {
            if !zones.is_empty() {
                let problem = "cannot be combined with spec.failureDomains";
                return Err(FieldError::new("spec.template.spec.failureDomain", problem));
            }
            zones.push(zone.clone());
        }
        zones.sort();
        zones.dedup();
        Ok(zones)
    }

    fn replicas(&self) -> Result<u32, FieldError> {
        let replicas = u32::try_from(self.spec.replicas).ok();
        replicas
            .filter(|replicas| *replicas <= MAX_REPLICAS)
            .ok_or_else(|| FieldError::new("spec.replicas", format!("must be 0 to {MAX_REPLICAS}")))
    }

    fn check(&self) -> Result<(), FieldError> {
        let template = &self.spec.template;
        if self.name_any().len() > NAME_CHARACTERS {
            let problem =
                format!("may have {NAME_CHARACTERS} characters, since it is put in a label");
            return Err(FieldError::new("metadata.name", problem));
        }
        if template.spec.cluster_name != self.spec.cluster_name {
            let problem = "differs from spec.clusterName";
            return Err(FieldError::new("spec.template.spec.clusterName", problem));
        }
        refuse_unknown("spec", &self.spec.unknown)?;
        refuse_unknown("spec.template.metadata", &template.metadata.unknown)?;
        // Cluster API's schema has `providerID` here, though it means nothing in a template.
        let mut unknown = template.spec.unknown.clone();
        unknown.remove("providerID");
        refuse_unknown("spec.template.spec", &unknown)?;
        refuse_own_labels("spec.template.metadata.labels", &template.metadata.labels)
    }
}

fn refuse_unknown(parent: &str, fields: &Unknown) -> Result<(), FieldError> {
    fields.keys().next().map_or(Ok(()), |field| {
        Err(FieldError::new(field, "is not a known field").under(parent))
    })
}

fn refuse_own_labels(field: &str, labels: &davit_capacity::Labels) -> Result<(), FieldError> {
    let own = OWN_LABELS.iter().find(|key| labels.contains_key(**key));
    own.map_or(Ok(()), |key| {
        let problem = "this label is set for each node and cannot be chosen";
        Err(FieldError::new(format!("{field}[{key}]"), problem))
    })
}

impl IntOrPercent {
    /// The number in hundredths of a machine, so that the caller may round.
    fn in_hundredths(&self, replicas: u32) -> Option<u32> {
        let (number, unit) = match self {
            Self::Count(count) => (u32::try_from(*count).ok()?, 100),
            Self::Text(text) => match text.strip_suffix('%') {
                Some(percent) => (percent.parse().ok().filter(|p| *p <= 100)?, replicas),
                None => (text.parse().ok()?, 100),
            },
        };
        Some(number.saturating_mul(unit))
    }
}

impl DavitMachinePool {
    /// `maxSurge` and `maxUnavailable`, as numbers of machines.
    fn limits(&self, replicas: u32) -> Result<(u32, u32), FieldError> {
        let strategy = self.spec.strategy.clone().unwrap_or_default();
        refuse_unknown("spec.strategy", &strategy.unknown)?;
        let read = |field: &str, stated: Option<IntOrPercent>, default| {
            let portion = stated.unwrap_or(IntOrPercent::Count(default));
            let amounts = portion
                .in_hundredths(replicas)
                .zip(portion.in_hundredths(1));
            let problem = "expected a number of machines, or a percentage up to 100%";
            amounts.ok_or_else(|| FieldError::new(field, problem).under("spec.strategy"))
        };
        let (surge, stated_surge) = read("maxSurge", strategy.max_surge, 1)?;
        let (unavailable, stated) = read("maxUnavailable", strategy.max_unavailable, 0)?;
        if stated_surge == 0 && stated == 0 {
            let problem = "with maxSurge and maxUnavailable both 0, no machine could be replaced";
            return Err(FieldError::new("spec.strategy", problem));
        }
        // A percentage of a small pool may come to nothing, and a roll must still move.
        let least = u32::from(stated_surge == 0);
        Ok((surge.div_ceil(100), (unavailable / 100).max(least)))
    }

    fn check(&self) -> Result<(), Error> {
        let object = crate::error::describe("DavitMachinePool", &self.metadata);
        convert::requirements(&object, "spec.requirements", &self.spec.requirements)?;
        refuse_own_labels("spec.labels", &self.spec.labels).map_err(|error| error.of(object))?;
        self.unsupported().into_iter().next().map_or(Ok(()), Err)
    }
}

impl ResolvedMachinePool {
    /// Reads a pool and the infrastructure that it names.
    pub fn of(pool: &MachinePool, infrastructure: &DavitMachinePool) -> Result<Self, Error> {
        let own = |error: FieldError| error.of_resource(pool);
        pool.check().map_err(own)?;
        infrastructure.check()?;
        let (replicas, zones) = (pool.replicas().map_err(own)?, pool.zones().map_err(own)?);
        let limits = infrastructure.limits(replicas);
        let (max_surge, max_unavailable) = limits.map_err(|e| e.of_resource(infrastructure))?;
        let min_ready = pool.spec.template.spec.min_ready_seconds.unwrap_or(0);
        let spec = NodePoolSpec {
            template: ClaimTemplate {
                metadata: node_metadata(pool, infrastructure),
                spec: node_rules(pool, infrastructure, &zones),
                ..ClaimTemplate::default()
            },
            replicas: Some(replicas.into()),
            ..NodePoolSpec::default()
        };
        let pool = NodePool::new(&pool.name_any(), spec);
        if pool.read_expire_after().is_err() {
            let problem = "expected a duration such as 720h, or Never";
            return Err(FieldError::new("spec.expireAfter", problem).of_resource(infrastructure));
        }
        Ok(Self {
            pool,
            replicas,
            zones,
            max_surge,
            max_unavailable,
            min_ready: Duration::from_secs(min_ready.try_into().unwrap_or(0)),
        })
    }

    /// The pool as the planner needs it, with `in_use` left empty.
    pub fn planner_pool(
        &self,
        class: &EC2NodeClass,
        subnets: &[SubnetRecord],
    ) -> Result<Pool, Error> {
        self.check_class(class)?;
        let converted = convert::pool(&self.pool, class, subnets)?;
        Ok(Pool {
            anonymous: true,
            ..converted
        })
    }

    /// Whether the class suits the way that the machines boot.
    fn check_class(&self, class: &EC2NodeClass) -> Result<(), Error> {
        let annotations = &self.pool.spec.template.metadata.annotations;
        if !annotations.contains_key(annotation::BOOTSTRAP_SECRET) {
            return Ok(());
        }
        let (field, problem) = if class.family()? != AmiFamily::Custom {
            ("spec.amiFamily", "must be Custom")
        } else if class.spec.user_data.is_some() {
            ("spec.userData", "must be left out")
        } else {
            return Ok(());
        };
        let problem = format!("{problem}, since the pool's machines boot from a Secret");
        Err(FieldError::new(field, problem).of_resource(class))
    }
}

fn node_metadata(pool: &MachinePool, infrastructure: &DavitMachinePool) -> TemplateMetadata {
    let (name, namespace) = (pool.name_any(), pool.namespace().unwrap_or_default());
    let template = &pool.spec.template;
    let mut metadata = template.metadata.clone();
    metadata.labels.extend(infrastructure.spec.labels.clone());
    let secret = pool.bootstrap_secret().map(str::to_owned);
    let annotations = [
        (annotation::BOOTSTRAP_SECRET, secret),
        (annotation::VERSION, template.spec.version.clone()),
    ];
    let stated = |(key, value): (&str, Option<String>)| Some((key.to_owned(), value?));
    metadata.annotations.remove(annotation::BOOTSTRAP_SECRET);
    metadata
        .annotations
        .extend(annotations.into_iter().filter_map(stated));
    metadata.labels.extend([
        (label::MACHINE_POOL.into(), name),
        (label::MACHINE_POOL_NAMESPACE.into(), namespace),
    ]);
    metadata
}

fn node_rules(
    pool: &MachinePool,
    infrastructure: &DavitMachinePool,
    zones: &[String],
) -> ClaimTemplateSpec {
    let (machine, spec) = (&pool.spec.template.spec, &infrastructure.spec);
    let taints = |stated: &[NodeTaint], propagation| {
        let own = machine.taints.iter();
        let own = own.filter(|taint| taint.propagation == propagation);
        let converted = own.map(|taint| NodeTaint {
            key: taint.key.clone(),
            value: taint.value.clone(),
            effect: taint.effect,
            time_added: None,
        });
        stated.iter().cloned().chain(converted).collect()
    };
    let in_zones = (!zones.is_empty()).then(|| NodeRequirement::one_of(label::ZONE, zones));
    let drain = (machine.deletion.as_ref()).and_then(|limits| limits.node_drain_timeout_seconds);
    ClaimTemplateSpec {
        node_class_ref: spec.node_class_ref.clone(),
        requirements: spec.requirements.iter().cloned().chain(in_zones).collect(),
        taints: taints(&spec.taints, Propagation::Always),
        startup_taints: taints(&spec.startup_taints, Propagation::OnInitialization),
        expire_after: Some(spec.expire_after.as_deref().unwrap_or("Never").to_owned()),
        termination_grace_period: drain
            .filter(|seconds| *seconds > 0)
            .map(|seconds| format!("{seconds}s")),
        ..ClaimTemplateSpec::default()
    }
}

impl NodeClaim {
    /// The namespace and the name of the MachinePool that it belongs to.
    pub fn machine_pool(&self) -> Option<(&str, &str)> {
        self.label(label::MACHINE_POOL_NAMESPACE)
            .zip(self.label(label::MACHINE_POOL))
    }
}

/// Whether an object has Cluster API's annotation that stops its controllers.
pub fn is_paused(metadata: &ObjectMeta) -> bool {
    (metadata.annotations.as_ref()).is_some_and(|all| all.contains_key(capi::PAUSED))
}
