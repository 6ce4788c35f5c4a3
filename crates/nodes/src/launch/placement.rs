//! What follows from the subnet and the capacity type of an instance. Pure.

use davit_api::Reservation;
use davit_api::inventory::SubnetRecord;
use davit_api::names::label;
use davit_capacity::{CapacityType, Cni, InstanceType, Labels};

/// The most that a node can come to take. `None` if its pods would have no subnet.
pub(super) fn reservation(
    cni: &Cni,
    instance: &InstanceType,
    subnet: &SubnetRecord,
    max_pods: u32,
    host_network_pods: u32,
) -> Option<Reservation> {
    let most = cni.reservation(instance, max_pods, host_network_pods);
    let mut reservation = Reservation::default();
    reservation.add(&subnet.id, most.node_subnet.into());
    if let Cni::Vpc(vpc) = cni
        && vpc.custom_networking
    {
        reservation.add(vpc.pod_subnets.get(&subnet.zone)?, most.pod_subnet.into());
    }
    Some(reservation)
}

/// The labels that follow from where and how a machine is bought.
pub(super) fn place_labels(
    subnet: &SubnetRecord,
    region: &str,
    capacity_type: CapacityType,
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
        .collect()
}
