//! Fields that davit's controller cannot honour. An object that has one is not Ready.

use davit_capacity::keys;

use crate::error::FieldError;
use crate::names::tag;
use crate::resolved_machine_pool::MAX_REPLICAS;
use crate::{
    AmiFamily, DavitMachinePool, EC2NodeClass, Error, NodeClaim, NodeClassRef, NodePool,
    NodeRequirement, NodeTaint, RequirementOperator, SelectorTerm, Unknown,
};

/// Labels of Karpenter's that davit's nodes do not carry, or prefixes of them.
const UNKNOWN_LABELS: [&str; 2] = [
    "karpenter.k8s.aws/nitro-sandbox",
    "karpenter.k8s.aws/placement-group-",
];

const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";

/// Whether it is letters and digits, with only `separators` between them.
fn is_word(text: &str, most: usize, separators: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= most
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || separators.contains(c))
}

#[derive(Default)]
struct UnsupportedFields(Vec<FieldError>);

impl UnsupportedFields {
    fn add(&mut self, found: bool, field: impl std::fmt::Display, problem: &str) {
        if found {
            self.0.push(FieldError::new(field.to_string(), problem));
        }
    }

    fn unknown(&mut self, parent: impl std::fmt::Display, fields: &Unknown) {
        for field in fields.keys() {
            self.add(
                true,
                format_args!("{parent}.{field}"),
                "is not a known field",
            );
        }
    }

    /// Labels and taints end up among the kubelet's arguments, where a comma or a quote would mean more.
    fn label(&mut self, field: impl std::fmt::Display, key: &str, value: &str) {
        let (prefix, name) = key
            .split_once('/')
            .map_or((None, key), |(prefix, name)| (Some(prefix), name));
        let is_key = is_word(name, 63, "-_.")
            && prefix.is_none_or(|prefix| {
                is_word(prefix, 253, "-.") && !prefix.contains(char::is_uppercase)
            });
        self.add(
            !is_key,
            &field,
            &format!("{key:?} is not a key such as example.com/team"),
        );
        self.label_value(field, value);
    }

    fn label_value(&mut self, field: impl std::fmt::Display, value: &str) {
        let problem = format!(
            "{value:?} is not a value of up to 63 letters and digits, with only - _ . between them"
        );
        self.add(
            !value.is_empty() && !is_word(value, 63, "-_."),
            field,
            &problem,
        );
    }

    fn taints(&mut self, parent: &str, lasting: &[NodeTaint], startup: &[NodeTaint]) {
        for (list, taints) in [("taints", lasting), ("startupTaints", startup)] {
            for (at, taint) in taints.iter().enumerate() {
                let value = taint.value.as_deref().unwrap_or_default();
                self.label(format_args!("{parent}.{list}[{at}]"), &taint.key, value);
            }
        }
    }

    fn node_rules(&mut self, parent: &str, class: &NodeClassRef, requirements: &[NodeRequirement]) {
        self.add(
            !class.is_ec2(),
            format_args!("{parent}.nodeClassRef"),
            "only an EC2NodeClass of karpenter.k8s.aws is supported",
        );
        for (at, requirement) in requirements.iter().enumerate() {
            let field = format!("{parent}.requirements[{at}]");
            self.unknown(&field, &requirement.unknown);
            self.label(&field, &requirement.key, "");
            if requirement.operator == RequirementOperator::In {
                for value in &requirement.values {
                    self.label_value(format_args!("{field}.values"), value);
                }
            }
            let needed = !matches!(
                requirement.operator,
                RequirementOperator::NotIn | RequirementOperator::DoesNotExist
            );
            let unknown = UNKNOWN_LABELS
                .iter()
                .any(|prefix| requirement.key.starts_with(prefix));
            self.add(
                needed && unknown,
                format_args!("{field}.key"),
                "this label is not supported",
            );
            let names_default = requirement.values.iter().any(|value| value == "default");
            let excludes_default = match requirement.operator {
                RequirementOperator::In => !names_default,
                RequirementOperator::NotIn => names_default,
                _ => false,
            };
            self.add(
                requirement.key == TENANCY && excludes_default,
                format_args!("{field}.values"),
                "only the default tenancy is supported",
            );
            let only = |value: &str| needed && requirement.values == [value];
            self.add(
                (requirement.key == keys::RESERVATION_TYPE && only("capacity-block"))
                    || (requirement.key == keys::RESERVATION_INTERRUPTIBLE && only("true")),
                format_args!("{field}.values"),
                "Capacity Blocks and interruptible reservations are not supported",
            );
        }
    }

    fn terms(&mut self, field: &str, terms: &[SelectorTerm], by_name: bool) {
        self.add(terms.is_empty(), field, "at least one term is needed");
        for (at, term) in terms.iter().enumerate() {
            let field = format!("{field}[{at}]");
            self.unknown(&field, &term.unknown);
            self.add(
                !by_name && term.name.is_some(),
                format_args!("{field}.name"),
                "subnets have no name; select by the Name tag",
            );
            self.add(
                term.id.is_none() && term.name.is_none() && term.tags.is_empty(),
                &field,
                "is empty, and would select everything",
            );
        }
    }

    fn of<K: kube::Resource<DynamicType = ()>>(self, object: &K) -> Vec<Error> {
        self.0
            .into_iter()
            .map(|error| error.of_resource(object))
            .collect()
    }
}

impl NodePool {
    /// The fields that davit's controller does not know or cannot honour.
    pub fn unsupported(&self) -> Vec<Error> {
        let (spec, mut found) = (&self.spec, UnsupportedFields::default());
        let template = &spec.template;
        found.unknown("spec", &spec.unknown);
        found.unknown("spec.template", &template.unknown);
        found.unknown("spec.template.metadata", &template.metadata.unknown);
        found.unknown("spec.template.spec", &template.spec.unknown);
        if let Some(disruption) = &spec.disruption {
            found.unknown("spec.disruption", &disruption.unknown);
        }
        for (key, value) in &template.metadata.labels {
            found.label("spec.template.metadata.labels", key, value);
        }
        found.taints(
            "spec.template.spec",
            &template.spec.taints,
            &template.spec.startup_taints,
        );
        found.0.extend(self.read_disruption_rules().err());
        found.0.extend(self.read_expire_after().err());
        found.node_rules(
            "spec.template.spec",
            &template.spec.node_class_ref,
            &template.spec.requirements,
        );
        if let Some(replicas) = spec.replicas {
            let is_in_range = (0..=MAX_REPLICAS.into()).contains(&replicas);
            found.add(
                !is_in_range,
                "spec.replicas",
                &format!("must be 0 to {MAX_REPLICAS}"),
            );
            let idle = "has no meaning for a pool with replicas";
            found.add(spec.weight.is_some(), "spec.weight", idle);
            for resource in spec
                .limits
                .keys()
                .filter(|name| *name != davit_capacity::NODES)
            {
                found.add(true, format_args!("spec.limits.{resource}"), idle);
            }
        }
        found.of(self)
    }
}

impl DavitMachinePool {
    /// The fields that davit's controller does not know or cannot honour.
    pub(crate) fn unsupported(&self) -> Vec<Error> {
        let mut found = UnsupportedFields::default();
        found.unknown("spec", &self.spec.unknown);
        found.node_rules("spec", &self.spec.node_class_ref, &self.spec.requirements);
        found.of(self)
    }
}

impl NodeClaim {
    /// The fields that davit's controller does not know or cannot honour.
    pub fn unsupported(&self) -> Vec<Error> {
        let mut found = UnsupportedFields::default();
        found.unknown("spec", &self.spec.unknown);
        found.node_rules("spec", &self.spec.node_class_ref, &self.spec.requirements);
        found.taints("spec", &self.spec.taints, &self.spec.startup_taints);
        found.of(self)
    }
}

impl EC2NodeClass {
    /// The fields that davit's controller does not know or cannot honour.
    pub fn unsupported(&self) -> Vec<Error> {
        let (spec, mut found) = (&self.spec, UnsupportedFields::default());
        found.unknown("spec", &spec.unknown);
        let listed = |list: &Option<Vec<_>>| list.as_ref().is_some_and(|list| !list.is_empty());
        for (is_set, field) in [
            (spec.connection_tracking.is_some(), "connectionTracking"),
            (spec.context.is_some(), "context"),
            (spec.cpu_options.is_some(), "cpuOptions"),
            (
                spec.ip_prefix_count.is_some_and(|count| count != 0),
                "ipPrefixCount",
            ),
            (listed(&spec.network_interfaces), "networkInterfaces"),
            (
                spec.placement_group_selector.is_some(),
                "placementGroupSelector",
            ),
        ] {
            found.add(is_set, format_args!("spec.{field}"), "is not supported");
        }
        let al2 = self.family() == Ok(AmiFamily::AL2)
            || matches!(self.alias(), Some((AmiFamily::AL2, _)));
        found.add(
            al2,
            "spec.amiFamily",
            "AL2 is not supported; use AL2023, Bottlerocket or Custom",
        );
        found.add(
            spec.role.is_some() == spec.instance_profile.is_some(),
            "spec.role",
            "set either role or instanceProfile",
        );
        found.terms(
            "spec.subnetSelectorTerms",
            &spec.subnet_selector_terms,
            false,
        );
        found.terms(
            "spec.securityGroupSelectorTerms",
            &spec.security_group_selector_terms,
            true,
        );
        self.check_images(&mut found);
        self.check_reservations(&mut found);
        for (at, mapping) in spec.block_device_mappings.iter().enumerate() {
            let field = format!("spec.blockDeviceMappings[{at}]");
            found.unknown(&field, &mapping.unknown);
            found.add(
                mapping.device_name.is_none(),
                format_args!("{field}.deviceName"),
                "is missing",
            );
            if let Some(ebs) = &mapping.ebs {
                found.unknown(format_args!("{field}.ebs"), &ebs.unknown);
            }
        }
        if let Some(options) = &spec.metadata_options {
            found.unknown("spec.metadataOptions", &options.unknown);
        }
        for key in spec.tags.keys() {
            let own = [
                tag::CLUSTER_NAME,
                tag::NODE_POOL,
                tag::NODE_CLAIM,
                tag::NODE_CLASS,
            ]
            .contains(&key.as_str())
                || [tag::CLUSTER_PREFIX, "davit.dev/"]
                    .iter()
                    .any(|prefix| key.starts_with(prefix));
            found.add(
                own,
                format_args!("spec.tags[{key}]"),
                "this tag is the controller's own",
            );
        }
        found.of(self)
    }

    fn check_reservations(&self, found: &mut UnsupportedFields) {
        for (at, term) in self.reservation_terms().iter().enumerate() {
            let field = format!("spec.capacityReservationSelectorTerms[{at}]");
            found.unknown(&field, &term.unknown);
            let criteria = term.instance_match_criteria.as_deref();
            found.add(
                term.id.is_none() && term.tags.is_empty() && criteria.is_none(),
                &field,
                "needs an id, tags or instanceMatchCriteria",
            );
            found.add(
                criteria.is_some_and(|own| !["open", "targeted"].contains(&own)),
                format_args!("{field}.instanceMatchCriteria"),
                "is neither open nor targeted",
            );
        }
    }

    fn check_images(&self, found: &mut UnsupportedFields) {
        let terms = &self.spec.ami_selector_terms;
        found.add(
            terms.is_empty(),
            "spec.amiSelectorTerms",
            "at least one term is needed",
        );
        for (at, term) in terms.iter().enumerate() {
            let field = format!("spec.amiSelectorTerms[{at}]");
            found.unknown(&field, &term.unknown);
            let described = term.id.is_some() || term.name.is_some() || !term.tags.is_empty();
            let ways = [
                described,
                term.alias.is_some(),
                term.ssm_parameter.is_some(),
            ];
            found.add(
                ways.iter().filter(|way| **way).count() != 1,
                &field,
                "needs exactly one of alias, ssmParameter, or id, name and tags",
            );
            found.add(
                term.alias.is_some() && terms.len() > 1,
                format_args!("{field}.alias"),
                "cannot be combined with other terms",
            );
        }
    }
}
