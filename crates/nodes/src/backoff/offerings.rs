//! Instance types that a class could not launch or boot. Each is set aside for a growing time.

use std::collections::BTreeSet;
use std::time::Duration;

use davit_capacity::{Blocked, CapacityType};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const FIRST_PAUSE: Duration = Duration::from_mins(3);
const GROWTH: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// A failure that is this old no longer lengthens the next pause.
const MEMORY: Duration = Duration::from_hours(6);

/// One type in one zone, as one class launches it. A wrong image or role is the fault of its class,
/// so other classes keep the type.
#[derive(Clone, Copy)]
pub(crate) struct Offering<'a> {
    pub(crate) class: &'a str,
    pub(crate) instance_type: &'a str,
    pub(crate) zone: &'a str,
    pub(crate) capacity_type: CapacityType,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Failures {
    class: String,
    instance_type: String,
    spot: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reserved: bool,
    zones: BTreeSet<String>,
    count: u32,
    latest: Timestamp,
    /// The end of the pause, while there is one.
    until: Option<Timestamp>,
    cause: String,
}

impl Failures {
    fn is_of(&self, offering: Offering<'_>) -> bool {
        self.class == offering.class
            && self.instance_type == offering.instance_type
            && self.capacity_type() == offering.capacity_type
    }

    fn capacity_type(&self) -> CapacityType {
        match (self.spot, self.reserved) {
            (true, _) => CapacityType::Spot,
            (_, true) => CapacityType::Reserved,
            _ => CapacityType::OnDemand,
        }
    }

    /// The zone that is set aside. A type that has failed in several is set aside in all.
    fn only_zone(&self) -> Option<&String> {
        self.zones.first().filter(|_| self.zones.len() == 1)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FailingOfferings(Vec<Failures>);

impl FailingOfferings {
    /// Failures during a pause come from launches that began before it, and do not lengthen it.
    pub(crate) fn failed(&mut self, offering: Offering<'_>, cause: &str, now: Timestamp) {
        self.expire(now);
        let known = self.0.iter().position(|known| known.is_of(offering));
        let at = known.unwrap_or_else(|| {
            self.0.push(Failures {
                class: offering.class.to_owned(),
                instance_type: offering.instance_type.to_owned(),
                spot: offering.capacity_type == CapacityType::Spot,
                reserved: offering.capacity_type == CapacityType::Reserved,
                ..Failures::default()
            });
            self.0.len() - 1
        });
        let failures = &mut self.0[at];
        failures.zones.insert(offering.zone.to_owned());
        failures.latest = now;
        failures.cause = format!(
            "{} {} is set aside after a failure in {}: {cause}",
            offering.capacity_type, offering.instance_type, offering.zone
        );
        if failures.until.is_none() {
            let pause = FIRST_PAUSE.saturating_mul(GROWTH.saturating_pow(failures.count));
            failures.until = Some(now + pause.min(LONGEST_PAUSE));
            failures.count = failures.count.saturating_add(1);
        }
    }

    /// A node of this offering has become Ready.
    pub(crate) fn worked(&mut self, offering: Offering<'_>) {
        self.0.retain_mut(|failures| {
            if failures.is_of(offering) {
                failures.zones.remove(offering.zone);
            }
            !failures.zones.is_empty()
        });
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        self.0.retain_mut(|failures| {
            failures.until.take_if(|until| *until <= now);
            now < failures.latest + MEMORY
        });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn paused(&self) -> impl Iterator<Item = &Failures> {
        self.0.iter().filter(|failures| failures.until.is_some())
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|failures| failures.until).min()
    }

    /// What the pools of a class may not launch now.
    pub(crate) fn blocked(&self, class: &str) -> Vec<Blocked> {
        let own = self.paused().filter(|failures| failures.class == class);
        own.map(|failures| Blocked {
            instance_type: Some(failures.instance_type.clone()),
            zone: failures.only_zone().cloned(),
            capacity_type: Some(failures.capacity_type()),
        })
        .collect()
    }

    /// Why this offering is set aside, if it is.
    pub(crate) fn cause(&self, offering: Offering<'_>) -> Option<&str> {
        let covers = |failures: &&Failures| {
            failures.is_of(offering)
                && failures
                    .only_zone()
                    .is_none_or(|zone| zone == offering.zone)
        };
        Some(&self.paused().find(covers)?.cause)
    }

    pub(crate) fn latest_cause(&self) -> Option<&str> {
        Some(&self.paused().max_by_key(|failures| failures.latest)?.cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn offering<'a>(class: &'a str, zone: &'a str) -> Offering<'a> {
        Offering {
            class,
            instance_type: "a1.large",
            zone,
            capacity_type: CapacityType::OnDemand,
        }
    }

    #[test]
    fn the_pause_grows_once_for_failures_that_come_together_and_ends_with_a_success() {
        let (mut failing, mut now) = (FailingOfferings::default(), NOW);
        let mut next_pause = |failing: &mut FailingOfferings| {
            failing.failed(offering("default", "a"), "", now);
            failing.failed(offering("default", "a"), "", now);
            let began = std::mem::replace(&mut now, failing.next_expiry().unwrap());
            now.duration_since(began).as_mins()
        };
        assert_eq!(
            [(); 5].map(|()| next_pause(&mut failing)),
            [3, 12, 48, 60, 60]
        );
        failing.worked(offering("default", "a"));
        assert_eq!(next_pause(&mut failing), 3);
    }

    #[test]
    fn a_second_zone_sets_the_type_aside_everywhere_but_only_for_its_class() {
        let mut failing = FailingOfferings::default();
        failing.failed(offering("default", "a"), "", NOW);
        assert!(failing.cause(offering("default", "c")).is_none());
        failing.failed(offering("default", "b"), "", NOW);
        assert!(failing.cause(offering("default", "c")).is_some());
        assert!(failing.cause(offering("other", "a")).is_none());
        assert_eq!(failing.blocked("other"), []);
    }
}
