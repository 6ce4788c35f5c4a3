//! What follows from the subnet and the capacity type of an instance. Pure.

use davit_api::inventory::SubnetRecord;
use davit_api::names::label;
use davit_capacity::{CapacityReservation, CapacityType, Labels};

/// The labels that follow from where and how a machine is bought.
pub(super) fn place_labels(
    subnet: &SubnetRecord,
    region: &str,
    capacity_type: CapacityType,
    capacity_reservation: Option<&str>,
) -> Labels {
    let known = [
        (label::ZONE, subnet.zone.as_str()),
        (label::REGION, region),
        (label::CAPACITY_TYPE, capacity_type.as_str()),
    ];
    let zone_id = subnet.zone_id.as_deref().map(|id| (label::ZONE_ID, id));
    known
        .into_iter()
        .chain(zone_id)
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .chain(
            capacity_reservation
                .into_iter()
                .flat_map(CapacityReservation::labels),
        )
        .collect()
}
