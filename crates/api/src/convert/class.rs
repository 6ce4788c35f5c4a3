use std::collections::{BTreeMap, BTreeSet};

use davit_capacity::{
    Disk, Kubelet, MEMORY, Operator, Pool, Requirement, Resources, Threshold, keys, parse_quantity,
};
use kube::ResourceExt;
use serde_json::Value;

use super::requests::parse_amounts;
use crate::error::FieldError;
use crate::names::label;
use crate::{
    AmiFamily, CapacityReservationTerm, EC2NodeClass, EC2NodeClassSpec, Ebs, Error, ImageStatus,
    OpenObject, RequirementOperator, SelectorTerm,
};

const GIB: i64 = 1 << 30;
/// The tag of the sandbox's default subnets.
const MATCHES_ANY_SELECTOR: &str = "sandbox.davit.dev/matches-any-selector";

impl EC2NodeClass {
    /// The family that is stated, or that the alias implies.
    pub fn family(&self) -> Result<AmiFamily, Error> {
        family(&self.spec).map_err(|error| error.under("spec").of_resource(self))
    }

    /// The image alias as its family and its version, if the class has a valid one.
    pub fn alias(&self) -> Option<(AmiFamily, &str)> {
        let terms = &self.spec.ami_selector_terms;
        parse_alias(terms.iter().find_map(|term| term.alias.as_deref())?)
    }

    /// Whether it selects a subnet: by what a controller found for this generation, or else by
    /// its terms.
    pub fn selects_subnet(&self, id: &str, tags: &BTreeMap<String, String>) -> bool {
        if let Some(status) = &self.status
            && let Some(found) = status
                .conditions
                .get(crate::names::condition::SUBNETS_READY)
            && found.observed_generation == self.metadata.generation
            && !status.subnets.is_empty()
        {
            return status.subnets.iter().any(|subnet| subnet.id == id);
        }
        let terms = &self.spec.subnet_selector_terms;
        tags.contains_key(MATCHES_ANY_SELECTOR) || terms.iter().any(|term| term.matches(id, tags))
    }

    /// A digest of the settings that a running machine cannot change, as `v1:HEX`.
    pub fn hash(&self) -> String {
        let terms = self.spec.capacity_reservation_selector_terms.clone();
        // An empty list has been part of the digest since the first release.
        self.hash_with(terms.filter(Vec::is_empty))
    }

    /// The digest that releases without capacity reservations gave the nodes that they took over.
    pub fn hash_with_reservation_terms(&self) -> String {
        self.hash_with(self.spec.capacity_reservation_selector_terms.clone())
    }

    /// The terms that select its capacity reservations.
    pub fn reservation_terms(&self) -> &[CapacityReservationTerm] {
        let terms = self.spec.capacity_reservation_selector_terms.as_deref();
        terms.unwrap_or_default()
    }

    /// The EBS volumes of its nodes: those that it lists, and those that their image brings.
    pub fn disks(&self) -> Vec<Disk> {
        let mappings = &self.spec.block_device_mappings;
        let of_image: &[_] = match self.family() {
            Ok(AmiFamily::Bottlerocket) => &[("/dev/xvda", 4), ("/dev/xvdb", Disk::DEFAULT_GIB)],
            Ok(AmiFamily::Custom) if !mappings.is_empty() => &[],
            _ => &[("/dev/xvda", Disk::DEFAULT_GIB)],
        };
        let mut disks: BTreeMap<_, _> = (of_image.iter())
            .map(|(device, gib)| (*device, Disk::gp3(*gib)))
            .collect();
        for mapping in mappings {
            let Some((device, ebs)) = mapping.device_name.as_deref().zip(mapping.ebs.as_ref())
            else {
                continue;
            };
            let disk = disks.entry(device).or_insert_with(|| Disk {
                volume_type: "gp2".to_owned(),
                ..Disk::default()
            });
            let unsigned = |number: Option<i32>| number.unwrap_or(0).max(0).unsigned_abs();
            *disk = Disk {
                volume_type: ebs
                    .volume_type
                    .as_ref()
                    .unwrap_or(&disk.volume_type)
                    .clone(),
                gib: ebs_size_gib(ebs).unwrap_or(disk.gib),
                iops: unsigned(ebs.iops),
                throughput: unsigned(ebs.throughput),
            };
        }
        disks.into_values().collect()
    }

    fn hash_with(&self, reservation_terms: Option<Vec<CapacityReservationTerm>>) -> String {
        let fixed = EC2NodeClassSpec {
            capacity_reservation_selector_terms: reservation_terms,
            ami_selector_terms: Vec::new(),
            subnet_selector_terms: Vec::new(),
            security_group_selector_terms: Vec::new(),
            ami_family: self.family().ok(),
            ..self.spec.clone()
        };
        format!("v1:{}", crate::digest(&fixed))
    }
}

impl SelectorTerm {
    fn matches(&self, id: &str, tags: &BTreeMap<String, String>) -> bool {
        let has = |(key, pattern): (&String, &String)| {
            tags.get(key)
                .is_some_and(|value| matches_wildcards(pattern, value))
        };
        (self.id.is_some() || !self.tags.is_empty())
            && self.id.as_deref().is_none_or(|own| own == id)
            && self.tags.iter().all(has)
    }
}

/// EC2's wildcards: `*` for any text, `?` for any character, and a backslash to escape them.
fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let text: Vec<char> = text.chars().collect();
    // Entry n: whether the pattern so far matches the first n characters.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    let mut symbols = pattern.chars();
    while let Some(symbol) = symbols.next() {
        if symbol == '*' {
            (1..reached.len()).for_each(|at| reached[at] |= reached[at - 1]);
            continue;
        }
        let literal = if symbol == '\\' {
            symbols.next().unwrap_or(symbol)
        } else {
            symbol
        };
        for at in (1..reached.len()).rev() {
            reached[at] = reached[at - 1] && (symbol == '?' || text[at - 1] == literal);
        }
        reached[0] = false;
    }
    reached[text.len()]
}

fn parse_alias(alias: &str) -> Option<(AmiFamily, &str)> {
    let (name, version) = alias
        .split_once('@')
        .filter(|(_, version)| !version.is_empty())?;
    let family = match name {
        "al2" => AmiFamily::AL2,
        "al2023" => AmiFamily::AL2023,
        "bottlerocket" => AmiFamily::Bottlerocket,
        "windows2019" => AmiFamily::Windows2019,
        "windows2022" => AmiFamily::Windows2022,
        "windows2025" => AmiFamily::Windows2025,
        _ => return None,
    };
    Some((family, version))
}

fn family(spec: &EC2NodeClassSpec) -> Result<AmiFamily, FieldError> {
    let mut terms = spec.ami_selector_terms.iter().enumerate();
    let Some((at, alias)) = terms.find_map(|(at, term)| Some((at, term.alias.as_deref()?))) else {
        return spec.ami_family.ok_or_else(|| {
            FieldError::new("amiFamily", "is needed unless an image is chosen by alias")
        });
    };
    let (implied, _) = parse_alias(alias).ok_or_else(|| {
        let problem =
            format!("{alias:?} is not an alias such as al2023@latest or bottlerocket@v1.50.0");
        FieldError::new(format!("amiSelectorTerms[{at}].alias"), problem)
    })?;
    match spec.ami_family {
        Some(stated) if stated != implied && stated != AmiFamily::Custom => Err(FieldError::new(
            "amiFamily",
            format!("is {stated:?}, but the alias is for {implied:?}"),
        )),
        stated => Ok(stated.unwrap_or(implied)),
    }
}

/// A nameless pool with the class's settings, which is enough to size a node.
///
/// If the class's status lists images, the pool is narrowed to the machines that they suit.
pub fn class_pool(class: &EC2NodeClass) -> Result<Pool, Error> {
    let spec = &class.spec;
    let named = |error: FieldError| error.under("spec").of_resource(class);
    let family = class.family()?;
    if matches!(
        family,
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025
    ) {
        return Err(named(FieldError::new(
            "amiFamily",
            "Windows nodes are not supported",
        )));
    }
    let kubelet = spec.kubelet.as_ref().map(kubelet).transpose();
    Ok(Pool {
        labels: [(label::NODE_CLASS.to_owned(), class.name_any())].into(),
        requirements: (class.status.iter())
            .flat_map(|status| image_requirements(&status.amis))
            .chain(unsupported_families(family))
            .collect(),
        kubelet: kubelet
            .map_err(|error| named(error.under("kubelet")))?
            .unwrap_or_default(),
        disk: disk(spec, family).map_err(named)?,
        disks: class.disks(),
        extra_volumes: extra_volumes(spec, family),
        instance_store: spec.instance_store_policy.is_some(),
        bottlerocket: family == AmiFamily::Bottlerocket,
        fixed_max_pods: family == AmiFamily::Custom,
        ..Pool::default()
    })
}

/// AL2023 needs ARMv8.2, which the first Graviton lacks.
fn unsupported_families(family: AmiFamily) -> Option<Requirement> {
    let rule = Requirement::new(
        "karpenter.k8s.aws/instance-family",
        "NotIn",
        &["a1".to_owned()],
    );
    rule.ok().filter(|_| family == AmiFamily::AL2023)
}

/// The requirements that all images share, and their architectures.
fn image_requirements(images: &[ImageStatus]) -> Vec<Requirement> {
    let Some(first) = images.first() else {
        return Vec::new();
    };
    let shared = first.requirements.iter().filter(|requirement| {
        requirement.operator == RequirementOperator::DoesNotExist
            && images
                .iter()
                .all(|image| image.requirements.contains(requirement))
    });
    let mut all: Vec<_> = shared
        .map(|r| Requirement {
            key: r.key.clone(),
            operator: Operator::DoesNotExist,
            values: Vec::new(),
        })
        .collect();
    let stated = images.iter().flat_map(|image| &image.requirements);
    let architectures: BTreeSet<_> = stated
        .filter(|r| r.key == keys::ARCH)
        .flat_map(|r| &r.values)
        .collect();
    if !architectures.is_empty() {
        all.push(Requirement::one_of(keys::ARCH, architectures));
    }
    all
}

/// The size that EC2 is asked for, if the volume states a valid one.
pub fn ebs_size_gib(ebs: &Ebs) -> Option<u32> {
    let bytes = parse_quantity(MEMORY, ebs.volume_size.as_deref()?).ok()?;
    u32::try_from(bytes.unsigned_abs().div_ceil(GIB.unsigned_abs()))
        .ok()
        .filter(|size| *size > 0)
}

/// The EBS volumes that a node is launched with besides its root volume.
fn extra_volumes(spec: &EC2NodeClassSpec, family: AmiFamily) -> u32 {
    let mapped = spec
        .block_device_mappings
        .iter()
        .filter(|mapping| mapping.ebs.is_some());
    let mut devices: BTreeSet<_> = mapped
        .filter_map(|mapping| mapping.device_name.as_deref())
        .collect();
    // The images bring these themselves, whether the class lists them or not.
    match family {
        AmiFamily::Bottlerocket => devices.extend(["/dev/xvda", "/dev/xvdb"]),
        AmiFamily::AL2 | AmiFamily::AL2023 => devices.extend(["/dev/xvda"]),
        _ => {}
    }
    devices.len().saturating_sub(1) as u32
}

fn disk(spec: &EC2NodeClassSpec, family: AmiFamily) -> Result<Option<i64>, FieldError> {
    let mappings = &spec.block_device_mappings;
    for (at, ebs) in mappings
        .iter()
        .enumerate()
        .filter_map(|(at, m)| Some((at, m.ebs.as_ref()?)))
    {
        if let (Some(size), None) = (&ebs.volume_size, ebs_size_gib(ebs)) {
            let field = format!("blockDeviceMappings[{at}].ebs.volumeSize");
            return Err(FieldError::new(
                field,
                format!("{size:?} is not a size such as 100Gi"),
            ));
        }
    }
    let device = |name| {
        mappings
            .iter()
            .find(|m| m.device_name.as_deref() == Some(name))
    };
    let usual = match family {
        AmiFamily::Bottlerocket => device("/dev/xvdb"),
        AmiFamily::Custom => mappings.last(),
        _ => device("/dev/xvda"),
    };
    let mapping = mappings
        .iter()
        .find(|m| m.root_volume == Some(true))
        .or(usual);
    Ok(mapping
        .and_then(|m| ebs_size_gib(m.ebs.as_ref()?))
        .map(|gib| i64::from(gib) * GIB))
}

fn kubelet(settings: &OpenObject) -> Result<Kubelet, FieldError> {
    let count = |key: &str| {
        let number = |value: &Value| u32::try_from(value.as_u64()?).ok();
        let read = settings.0.get(key).map(|value| {
            number(value)
                .ok_or_else(|| FieldError::new(key, format!("{value} is not a whole number")))
        });
        read.transpose()
    };
    let reserved = |key: &str| match settings.0.get(key) {
        None => Ok(Resources::default()),
        Some(value) => {
            let amounts = davit_json::from_value(value)
                .map_err(|error| FieldError::new(key, error.cause()))?;
            parse_amounts(key, &amounts)
        }
    };
    let threshold = |signal: &str| {
        let value = settings
            .0
            .get("evictionHard")
            .and_then(|all| all.get(signal));
        let text = value.map(|value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        });
        let parsed = text.as_deref().map(Threshold::parse).transpose();
        parsed.map_err(|error| FieldError::new(format!("evictionHard.{signal}"), error))
    };
    Ok(Kubelet {
        // The kubelet reads zero as "not set".
        max_pods: count("maxPods")?.filter(|pods| *pods > 0),
        pods_per_core: count("podsPerCore")?,
        kube_reserved: reserved("kubeReserved")?,
        system_reserved: reserved("systemReserved")?,
        eviction_memory: threshold("memory.available")?,
        eviction_disk: threshold("nodefs.available")?,
    })
}
