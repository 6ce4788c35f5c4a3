//! What an EC2NodeClass selects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::names::condition;
use davit_api::{
    AmiFamily, ConditionStatus, EC2NodeClass, EC2NodeClassStatus, SecurityGroupStatus,
    SelectorTerm, SubnetStatus, convert,
};
use davit_capacity::{Labels, Pool, Requirement};
use davit_cloud::{CloudError, Filter};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{Account, Reservations, images, profile};
use crate::context::Context;
use crate::error::RetryableError;
use crate::launch::check_user_data;

const CONDITIONS: [&str; 5] = [
    condition::VALIDATION_SUCCEEDED,
    condition::SUBNETS_READY,
    condition::SECURITY_GROUPS_READY,
    condition::AMIS_READY,
    condition::INSTANCE_PROFILE_READY,
];

/// A class that machines can be launched from.
#[derive(Debug)]
pub(crate) struct Launchable {
    pub(crate) name: String,
    pub(crate) hash: String,
    /// With what was found as its status.
    pub(crate) object: EC2NodeClass,
    pub(crate) family: AmiFamily,
    pub(crate) sizing: Pool,
    pub(crate) subnets: Vec<String>,
    pub(crate) security_groups: Vec<String>,
    pub(crate) security_groups_hash: String,
    pub(crate) instance_profile: String,
    /// Ids, most preferred first, each with the machines that it suits.
    images: Vec<(String, Vec<Requirement>)>,
}

impl Launchable {
    pub(crate) fn image_for(&self, labels: &Labels) -> Option<&str> {
        let suits = |(_, rules): &&(String, Vec<Requirement>)| {
            rules.iter().all(|rule| rule.matches(labels))
        };
        self.images.iter().find(suits).map(|(id, _)| id.as_str())
    }

    pub(crate) fn has_image(&self, id: &str) -> bool {
        self.images.iter().any(|(own, _)| own == id)
    }

    fn of(class: &EC2NodeClass, status: &EC2NodeClassStatus) -> Result<Self, davit_api::Error> {
        let object = EC2NodeClass {
            status: Some(status.clone()),
            ..class.clone()
        };
        let images = status.amis.iter().map(|image| {
            Ok((
                image.id.clone(),
                convert::requirements(&image.id, "requirements", &image.requirements)?,
            ))
        });
        let groups: BTreeSet<_> = status
            .security_groups
            .iter()
            .map(|group| &group.id)
            .collect();
        Ok(Self {
            name: class.name_any(),
            hash: class.hash(),
            family: class.family()?,
            sizing: convert::class_pool(&object)?,
            subnets: status
                .subnets
                .iter()
                .map(|subnet| subnet.id.clone())
                .collect(),
            security_groups: status
                .security_groups
                .iter()
                .map(|group| group.id.clone())
                .collect(),
            security_groups_hash: format!("v1:{}", davit_api::digest(&groups)),
            instance_profile: status.instance_profile.clone().unwrap_or_default(),
            images: images.collect::<Result<_, davit_api::Error>>()?,
            object,
        })
    }
}

/// What was found for one generation of a class.
#[derive(Debug)]
pub(crate) struct Resolved {
    uid: Option<String>,
    generation: Option<i64>,
    /// Without conditions.
    pub(super) status: EC2NodeClassStatus,
    /// The reason and the message of each condition that is false.
    faults: BTreeMap<&'static str, (&'static str, String)>,
    pub(crate) launchable: Result<Arc<Launchable>, String>,
    pub(crate) reservations: Reservations,
}

impl Resolved {
    /// What a controller has written into a class's status, for those who cannot ask AWS.
    pub(crate) fn from_status(class: &EC2NodeClass, reservations: Reservations) -> Self {
        let status = class.status.clone().unwrap_or_default();
        let launchable = if status.conditions.is_true(condition::READY) {
            Launchable::of(class, &status)
                .map(Arc::new)
                .map_err(|error| error.to_string())
        } else {
            Err("its status says so".into())
        };
        Self {
            uid: class.uid(),
            generation: class.metadata.generation,
            status,
            faults: BTreeMap::new(),
            launchable,
            reservations,
        }
    }

    pub(crate) fn describes(&self, class: &EC2NodeClass) -> bool {
        self.uid == class.metadata.uid && self.generation == class.metadata.generation
    }

    pub(super) fn fail(&mut self, condition: &'static str, reason: &'static str, message: String) {
        self.faults.insert(condition, (reason, message));
        let messages: Vec<_> = self
            .faults
            .values()
            .map(|(_, message)| message.as_str())
            .collect();
        self.launchable = Err(messages.join("; "));
    }

    /// A failure that may pass says nothing about the class, and is returned instead.
    fn keep<T>(
        &mut self,
        condition: &'static str,
        found: Result<Vec<T>, CloudError>,
        if_none: &str,
    ) -> Result<Vec<T>, CloudError> {
        match found {
            Ok(found) if !found.is_empty() => return Ok(found),
            Ok(_) => self.fail(condition, "NotFound", if_none.to_owned()),
            Err(error) if error.is_retryable() => return Err(error),
            Err(error) => self.fail(condition, "ReadFailed", error.to_string()),
        }
        Ok(Vec::new())
    }

    pub(super) fn status_of(
        &self,
        class: &EC2NodeClass,
        dry_run_refusal: Option<&str>,
        now: Timestamp,
    ) -> EC2NodeClassStatus {
        let mut conditions = class
            .status
            .as_ref()
            .map(|status| status.conditions.clone())
            .unwrap_or_default();
        let is_invalid = self.faults.contains_key(condition::VALIDATION_SUCCEEDED);
        let has_reservations = !is_invalid && !class.reservation_terms().is_empty();
        conditions.0.retain(|old| match old.kind.as_str() {
            condition::CAPACITY_RESERVATIONS_READY => has_reservations,
            kind => kind == condition::READY || CONDITIONS.contains(&kind),
        });
        if has_reservations {
            self.reservations.set_condition(&mut conditions, now);
        }
        for kind in CONDITIONS {
            match self.faults.get(kind) {
                Some((reason, message)) => {
                    conditions.set(kind, ConditionStatus::False, reason, message, now)
                }
                None if kind == condition::VALIDATION_SUCCEEDED
                    && let Some(why) = dry_run_refusal =>
                {
                    conditions.set(kind, ConditionStatus::False, "DryRunFailed", why, now)
                }
                None if is_invalid => conditions.set(
                    kind,
                    ConditionStatus::Unknown,
                    "NotChecked",
                    "the class is not valid",
                    now,
                ),
                None => conditions.set_true(kind, now),
            }
        }
        let problem = self.launchable.as_ref().err().map(String::as_str);
        match problem.or(dry_run_refusal) {
            None => conditions.set_true(condition::READY, now),
            Some(message) => conditions.set(
                condition::READY,
                ConditionStatus::False,
                "UnhealthyDependents",
                message,
                now,
            ),
        }
        conditions.observe(self.generation);
        EC2NodeClassStatus {
            conditions,
            ..self.status.clone()
        }
    }
}

fn validate(class: &EC2NodeClass, account: &Account) -> Vec<String> {
    let errors = class
        .unsupported()
        .into_iter()
        .chain(convert::class_pool(class).err());
    let mut problems: Vec<_> = errors
        .map(|error| format!("{}: {}", error.field, error.problem))
        .collect();
    if problems.is_empty()
        && let Ok(family) = class.family()
    {
        problems.extend(check_user_data(&class.spec, family, &account.cluster).err());
    }
    problems
}

pub(super) async fn resolve(
    context: &Context,
    class: &EC2NodeClass,
) -> Result<Resolved, RetryableError> {
    let account = context.account()?;
    let mut resolved = Resolved {
        uid: class.uid(),
        generation: class.metadata.generation,
        status: EC2NodeClassStatus::default(),
        faults: BTreeMap::new(),
        launchable: Err(String::new()),
        reservations: Reservations::default(),
    };
    let problems = validate(class, &account);
    if !problems.is_empty() {
        resolved.fail(
            condition::VALIDATION_SUCCEEDED,
            "Unsupported",
            problems.join("; "),
        );
        return Ok(resolved);
    }
    let (subnets, groups, images, profile, reservations) = tokio::join!(
        subnets(context, &class.spec.subnet_selector_terms),
        security_groups(context, &class.spec.security_group_selector_terms),
        images::resolve(context, class, &account.cluster.version),
        profile::ensure(context, class, &account),
        Reservations::read(context, class.reservation_terms()),
    );
    resolved.reservations = reservations?;
    let profile = profile.map(|name| name.into_iter().collect());
    resolved.status = EC2NodeClassStatus {
        subnets: resolved.keep(
            condition::SUBNETS_READY,
            subnets,
            "spec.subnetSelectorTerms match no subnet",
        )?,
        security_groups: resolved.keep(
            condition::SECURITY_GROUPS_READY,
            groups,
            "spec.securityGroupSelectorTerms match no security group",
        )?,
        amis: resolved.keep(
            condition::AMIS_READY,
            images,
            "spec.amiSelectorTerms match no image",
        )?,
        instance_profile: resolved
            .keep(
                condition::INSTANCE_PROFILE_READY,
                profile,
                "spec.instanceProfile names no instance profile",
            )?
            .pop(),
        capacity_reservations: resolved.reservations.status(),
        ..EC2NodeClassStatus::default()
    };
    if resolved.faults.is_empty() {
        resolved.launchable = Ok(Arc::new(Launchable::of(class, &resolved.status)?));
    }
    Ok(resolved)
}

fn filters(term: &SelectorTerm, id_filter: &str) -> Vec<Filter> {
    let id = term.id.iter().map(|id| Filter::new(id_filter, [id]));
    let name = term
        .name
        .iter()
        .map(|name| Filter::new("group-name", [name]));
    id.chain(name)
        .chain(term.tags.iter().map(|(key, value)| Filter::tag(key, value)))
        .collect()
}

async fn subnets(
    context: &Context,
    terms: &[SelectorTerm],
) -> Result<Vec<SubnetStatus>, CloudError> {
    let mut found = BTreeMap::new();
    for term in terms {
        let filters = filters(term, "subnet-id");
        for subnet in context
            .aws
            .call("DescribeSubnets", |cloud| cloud.describe_subnets(&filters))
            .await?
        {
            let zone_id = Some(subnet.zone_id).filter(|id| !id.is_empty());
            found.insert(
                subnet.id.clone(),
                SubnetStatus {
                    id: subnet.id,
                    zone: subnet.zone,
                    zone_id,
                },
            );
        }
    }
    Ok(found.into_values().collect())
}

async fn security_groups(
    context: &Context,
    terms: &[SelectorTerm],
) -> Result<Vec<SecurityGroupStatus>, CloudError> {
    let mut found = BTreeMap::new();
    for term in terms {
        let filters = filters(term, "group-id");
        for group in context
            .aws
            .call("DescribeSecurityGroups", |cloud| {
                cloud.describe_security_groups(&filters)
            })
            .await?
        {
            found.insert(
                group.id.clone(),
                SecurityGroupStatus {
                    id: group.id,
                    name: Some(group.name),
                },
            );
        }
    }
    Ok(found.into_values().collect())
}
