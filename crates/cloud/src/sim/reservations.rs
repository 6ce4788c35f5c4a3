//! Capacity reservations.

use super::fleet::Refusal;
use super::matching::{check, passes};
use super::world::World;
use crate::{CapacityReservation, CapacityType, Filter};

impl World {
    /// The reservation as it is now. What it lacked of its total at the start is used by others.
    fn present(&self, stated: &CapacityReservation) -> CapacityReservation {
        let live = self.hosts.iter().filter(|host| host.is_live());
        let inside = live.filter(|host| host.reservation.as_ref() == Some(&stated.id));
        CapacityReservation {
            available: stated.available.saturating_sub(inside.count() as u32),
            ..stated.clone()
        }
    }

    pub(super) fn describe_reservations(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<CapacityReservation>, Refusal> {
        check(filters, &["owner-id", "instance-match-criteria"])?;
        let found = self.reservations.values().filter(|own| {
            let criteria = if own.targeted { "targeted" } else { "open" };
            let fields = [
                ("owner-id", &*own.owner),
                ("instance-match-criteria", criteria),
            ];
            passes(filters, &own.tags, &fields)
        });
        Ok(found.map(|own| self.present(own)).collect())
    }

    /// Whether the reservation takes one more instance of this type in this zone.
    pub(super) fn check_reservation(
        &self,
        id: &str,
        kind: &str,
        zone: &str,
    ) -> Result<(), Refusal> {
        let Some(own) = self.reservations.get(id).filter(|own| own.active) else {
            let message = format!("{id} is not an active reservation");
            return Err(("InvalidCapacityReservationId.NotFound", message));
        };
        if (&*own.instance_type, &*own.zone) != (kind, zone) {
            let message = format!("{id} is not for {kind} in {zone}");
            return Err(("InvalidParameterCombination", message));
        }
        if self.present(own).available == 0 {
            return Err(("ReservationCapacityExceeded", format!("{id} is used up")));
        }
        Ok(())
    }

    pub(super) fn end_reservation(&mut self, id: &str) {
        if let Some(own) = self.reservations.get_mut(id) {
            (own.active, own.available) = (false, 0);
        }
        for host in &mut self.hosts {
            if host.reservation.take_if(|own| own == id).is_some() {
                host.instance.capacity_type = CapacityType::OnDemand;
            }
        }
    }
}
