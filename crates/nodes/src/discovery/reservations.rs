//! The capacity reservations that an EC2NodeClass selects.

use std::collections::BTreeMap;

use davit_api::names::condition;
use davit_api::{CapacityReservationStatus, CapacityReservationTerm, ConditionStatus, Conditions};
use davit_cloud::{CapacityReservation, CloudError, Filter};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::context::Context;

/// What a class's terms selected at one moment. Nothing here keeps the class from launching.
#[derive(Debug, Default)]
pub(crate) struct Reservations {
    pub(crate) read_at: Timestamp,
    /// Those that have ended are among them.
    selected: Vec<CapacityReservation>,
    /// Why EC2 did not list them, if it did not.
    failure: Option<String>,
}

impl Reservations {
    /// A failure that may pass is returned, so that the last reading stays in use.
    pub(super) async fn read(
        context: &Context,
        terms: &[CapacityReservationTerm],
    ) -> Result<Self, CloudError> {
        let (read_at, mut found, mut failure) = (context.now(), BTreeMap::new(), None);
        // EC2 has no filter for the id, and refuses a call that names one which it has forgotten.
        let mut ids_by_filters: Vec<(Vec<Filter>, Vec<Option<&String>>)> = Vec::new();
        for term in terms {
            let filters = filters(term);
            match ids_by_filters.iter_mut().find(|(own, _)| *own == filters) {
                Some((_, ids)) => ids.push(term.id.as_ref()),
                None => ids_by_filters.push((filters, vec![term.id.as_ref()])),
            }
        }
        for (filters, ids) in &ids_by_filters {
            let listed = context.aws.call("DescribeCapacityReservations", |cloud| {
                cloud.describe_capacity_reservations(filters)
            });
            match listed.await {
                Ok(listed) => found.extend(
                    (listed.into_iter())
                        .filter(|own| ids.iter().any(|id| id.is_none_or(|id| *id == own.id)))
                        .map(|own| (own.id.clone(), own)),
                ),
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => failure = Some(error.to_string()),
            }
        }
        Ok(Self {
            read_at,
            selected: found.into_values().collect(),
            failure,
        })
    }

    /// What a controller has published, for those who cannot ask AWS.
    pub(crate) fn from_published(published: Vec<davit_capacity::CapacityReservation>) -> Self {
        let selected = published.into_iter().map(|own| CapacityReservation {
            id: own.id,
            instance_type: own.instance_type,
            zone: own.zone,
            active: true,
            total: u32::MAX,
            available: own.available,
            ..CapacityReservation::default()
        });
        Self {
            read_at: Timestamp::MAX,
            selected: selected.collect(),
            failure: Some("those that have ended are not published".to_owned()),
        }
    }

    /// Those that machines can be launched into, while they have room.
    pub(crate) fn usable(&self) -> impl Iterator<Item = &CapacityReservation> {
        let all = self.selected.iter();
        all.filter(|own| own.active && own.special.is_none())
    }

    /// Whether the terms surely do not select the reservation with this id.
    pub(crate) fn exclude(&self, id: &str) -> bool {
        self.failure.is_none() && self.selected.iter().all(|own| own.id != id)
    }

    pub(super) fn status(&self) -> Vec<CapacityReservationStatus> {
        let status = |own: &CapacityReservation| CapacityReservationStatus {
            id: own.id.clone(),
            availability_zone: own.zone.clone(),
            instance_type: own.instance_type.clone(),
            instance_match_criteria: if own.targeted { "targeted" } else { "open" }.to_owned(),
            owner_id: own.owner.clone(),
            end_time: own.end.map(Time),
            reservation_type: "default".to_owned(),
            state: "active".to_owned(),
        };
        self.usable().map(status).collect()
    }

    pub(super) fn set_condition(&self, conditions: &mut Conditions, now: Timestamp) {
        let kind = condition::CAPACITY_RESERVATIONS_READY;
        let special = self.selected.iter().filter(|own| own.active);
        let special: Vec<_> = special
            .filter_map(|own| Some(format!("{} is {}", own.id, own.special.as_ref()?)))
            .collect();
        let (reason, message) = match &self.failure {
            Some(failure) => ("ReadFailed", failure.clone()),
            None if !special.is_empty() => (
                "Unsupported",
                format!("davit does not launch into these: {}", special.join("; ")),
            ),
            None if self.usable().next().is_none() => (
                "NotFound",
                "spec.capacityReservationSelectorTerms match no active reservation".to_owned(),
            ),
            None => return conditions.set_true(kind, now),
        };
        conditions.set(kind, ConditionStatus::False, reason, &message, now);
    }
}

fn filters(term: &CapacityReservationTerm) -> Vec<Filter> {
    let fields = [
        ("owner-id", &term.owner_id),
        ("instance-match-criteria", &term.instance_match_criteria),
    ];
    let fields =
        (fields.into_iter()).filter_map(|(name, value)| Some(Filter::new(name, [value.as_ref()?])));
    let tags = term.tags.iter().map(|(key, value)| Filter::tag(key, value));
    fields.chain(tags).collect()
}
