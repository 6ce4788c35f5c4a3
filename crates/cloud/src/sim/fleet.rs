//! Instant fleets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;

use super::cni::Pool;
use super::gate::happens;
use super::kubelet::volume_limit;
use super::vpc::Owner;
use super::world::{Event, Host, World};
use super::{Defect, Kubelet};
use crate::{
    CapacityType, FleetError, FleetInstance, FleetOverride, FleetReply, FleetRequest, Instance,
    InstanceState, InstanceType, LaunchTemplateSpec,
};

/// An error code and its message.
pub(super) type Refusal = (&'static str, String);

const MAX_TEMPLATES: usize = 50;
const MAX_TOKEN_LENGTH: usize = 64;
const MAX_TAGS: usize = 50;

/// An override whose parts all exist.
struct Choice<'a> {
    asked: &'a FleetOverride,
    template: Arc<LaunchTemplateSpec>,
    hardware: &'a InstanceType,
    subnet: usize,
    price: f64,
}

pub(super) fn invalid(message: impl Into<String>) -> Refusal {
    ("InvalidParameterValue", message.into())
}

pub(super) fn spot_price(hardware: &InstanceType, zone: &str) -> Option<f64> {
    let listed = hardware.spot.get(zone).map(|price| price.dollars());
    listed.or_else(|| Some(hardware.on_demand?.dollars() * 0.4))
}

impl World {
    pub(super) fn create_fleet(&mut self, request: &FleetRequest) -> Result<FleetReply, Refusal> {
        let token = &request.client_token;
        if let Some((first, reply)) = self.fleets.get(token) {
            if first != request {
                let message = format!("the client token {token} was used with other parameters");
                return Err(("IdempotentParameterMismatch", message));
            }
            return Ok(reply.clone());
        }
        let catalogue = Arc::clone(&self.config.catalogue);
        let mut choices = self.resolve(request, &catalogue)?;
        choices.sort_by(|a, b| a.price.total_cmp(&b.price));
        let mut reply = FleetReply::default();
        for choice in &choices {
            while reply.instances.len() < request.count as usize {
                match self.launch(choice, request) {
                    Ok(instance) => reply.instances.push(instance),
                    Err((code, message)) => {
                        let choice = Some(choice.asked.clone());
                        reply.errors.push(FleetError {
                            code: code.into(),
                            message,
                            choice,
                        });
                        break;
                    }
                }
            }
        }
        if !token.is_empty() {
            self.fleets
                .insert(token.clone(), (request.clone(), reply.clone()));
        }
        Ok(reply)
    }

    fn resolve<'a>(
        &mut self,
        request: &'a FleetRequest,
        catalogue: &'a davit_capacity::Catalogue,
    ) -> Result<Vec<Choice<'a>>, Refusal> {
        if request.client_token.len() > MAX_TOKEN_LENGTH || !request.client_token.is_ascii() {
            return Err(invalid("a client token has at most 64 ASCII characters"));
        }
        if !(1..=MAX_TEMPLATES).contains(&request.templates.len()) {
            return Err(invalid("a fleet takes 1 to 50 launch templates"));
        }
        if request.tags.len() > MAX_TAGS {
            return Err(("TagLimitExceeded", "a resource has at most 50 tags".into()));
        }
        let mut choices = Vec::new();
        let mut subnet_by_zone = BTreeMap::new();
        for wanted in &request.templates {
            let template = self.visible_template(&wanted.name)?;
            for asked in &wanted.overrides {
                let (kind, subnet_id) = (&asked.instance_type, &asked.subnet_id);
                let hardware = catalogue
                    .get(kind)
                    .ok_or_else(|| invalid(format!("no type {kind}")))?;
                let missing = || ("InvalidSubnetID.NotFound", format!("no subnet {subnet_id}"));
                let subnet = self.vpc.find(subnet_id).ok_or_else(missing)?;
                let zone = &self.vpc.subnets[subnet].subnet.zone;
                if *subnet_by_zone.entry(zone).or_insert(subnet) != subnet {
                    return Err(("InvalidFleetConfig", format!("two subnets in {zone}")));
                }
                // Spot fleets weigh spare capacity too, so their choice cannot be foreseen.
                let price = match request.capacity_type {
                    CapacityType::OnDemand | CapacityType::Reserved => {
                        hardware.on_demand.map(|price| price.dollars())
                    }
                    CapacityType::Spot => spot_price(hardware, zone)
                        .map(|price| price * self.rng.random_range(1.0..1.5)),
                };
                let tie_break = self.rng.random::<f64>() * 1e-9;
                choices.push(Choice {
                    asked,
                    template: Arc::clone(&template),
                    hardware,
                    subnet,
                    price: price.unwrap_or(f64::MAX) + tie_break,
                });
            }
        }
        Ok(choices)
    }

    fn check(&mut self, choice: &Choice<'_>, bought: CapacityType) -> Result<(), Refusal> {
        let (hardware, template) = (choice.hardware, &choice.template);
        let space = &self.vpc.subnets[choice.subnet];
        let (kind, zone) = (&hardware.name, &space.subnet.zone);
        self.authorize(template, kind)?;
        if self
            .images
            .get(&template.image_id)
            .is_some_and(|image| image.architecture != hardware.arch)
        {
            return Err(invalid(format!(
                "the architecture of {} is not that of {kind}",
                template.image_id
            )));
        }
        let defect = self.defects.get(kind).copied();
        if !hardware.is_offered(zone, bought) {
            return Err(("Unsupported", format!("{kind} is not offered in {zone}")));
        }
        if let Some(limit) = self.vcpu_limit {
            let live = self.hosts.iter().filter(|host| host.is_live());
            if live.map(|host| host.hardware.vcpus).sum::<u32>() + hardware.vcpus > limit {
                let code = match bought {
                    CapacityType::OnDemand | CapacityType::Reserved => "VcpuLimitExceeded",
                    CapacityType::Spot => "MaxSpotInstanceCountExceeded",
                };
                return Err((code, format!("the account may run {limit} vCPUs")));
            }
        }
        if space.room(1) == 0 {
            return Err(subnet_full(&space.subnet.id));
        }
        // A reservation holds its instances, whatever the zone has left to sell.
        match (&template.capacity_reservation, bought) {
            (Some(id), CapacityType::Reserved) => return self.check_reservation(id, kind, zone),
            (None, CapacityType::OnDemand | CapacityType::Spot) => {}
            _ => {
                return Err(invalid(
                    "only the templates of reserved instances name a reservation",
                ));
            }
        }
        let stock = self.stock.get_mut(&(kind.clone(), zone.clone(), bought));
        if defect == Some(Defect::SoldOut)
            || stock.as_deref() == Some(&0)
            || happens(&mut self.rng, self.config.faults.sold_out)
        {
            return Err((
                "InsufficientInstanceCapacity",
                format!("{kind} is sold out in {zone}"),
            ));
        }
        if let Some(left) = stock {
            *left -= 1;
        }
        Ok(())
    }

    pub(super) fn visible_template(&self, name: &str) -> Result<Arc<LaunchTemplateSpec>, Refusal> {
        let known = self
            .templates
            .get(name)
            .filter(|known| self.is_visible(known));
        Ok(Arc::clone(&known.ok_or_else(|| no_template(name))?.item))
    }

    /// What a dry run finds too.
    pub(super) fn authorize(
        &self,
        template: &LaunchTemplateSpec,
        kind: &str,
    ) -> Result<(), Refusal> {
        let profile = &template.instance_profile;
        if !self.knows_profile(profile) {
            return Err(invalid(format!(
                "iamInstanceProfile.name ({profile}) is invalid"
            )));
        }
        if self.defects.get(kind) == Some(&Defect::Forbidden) {
            return Err((
                "UnauthorizedOperation",
                format!("a service control policy denies {kind}"),
            ));
        }
        Ok(())
    }

    /// A profile that was not made here is taken to exist, as users bring their own.
    fn knows_profile(&self, name: &str) -> bool {
        self.profiles
            .get(name)
            .is_none_or(|profile| self.is_visible(profile))
    }

    fn launch(
        &mut self,
        choice: &Choice<'_>,
        request: &FleetRequest,
    ) -> Result<FleetInstance, Refusal> {
        self.check(choice, request.capacity_type)?;
        let index = self.hosts.len();
        let id = format!("i-0{:08x}{index:08x}", self.rng.random::<u32>());
        let interface = self
            .vpc
            .add_interface(choice.subnet, Owner::Instance(id.clone()));
        let subnet_id = &choice.asked.subnet_id;
        let address = self
            .grant(interface, 1)
            .ok_or_else(|| subnet_full(subnet_id))?;
        let profile = self.profiles.get(&choice.template.instance_profile);
        let defect = self.defects.get(&choice.hardware.name).copied();
        let ends_at_once = defect == Some(Defect::EndsAtOnce);
        let kubelet = if profile.is_some_and(|profile| profile.item.role.is_none()) {
            Err("its instance profile has no role".to_owned())
        } else if defect == Some(Defect::NeverJoins)
            || happens(&mut self.rng, self.config.faults.never_joins)
        {
            Err("a simulated fault".to_owned())
        } else {
            Kubelet::boot(&choice.template, choice.hardware, &self.config.cluster).map(Arc::new)
        };
        self.hosts.push(Host {
            instance: Instance {
                id: id.clone(),
                instance_type: choice.hardware.name.clone(),
                zone: self.vpc.subnets[choice.subnet].subnet.zone.clone(),
                subnet_id: Some(subnet_id.clone()),
                image_id: choice.template.image_id.clone(),
                capacity_type: request.capacity_type,
                state: InstanceState::Pending,
                state_reason: ends_at_once
                    .then(|| "Client.InvalidKMSKey.InvalidState (simulated)".to_owned()),
                launched: self.date(self.now),
                tags: request.tags.clone(),
            },
            hardware: choice.hardware.clone(),
            address,
            user_data: choice.template.user_data.as_str().into(),
            kubelet,
            volume_limit: volume_limit(&choice.template, choice.hardware),
            reservation: choice.template.capacity_reservation.clone(),
            pool: Pool::new(interface),
            joined: false,
            history: vec![(self.now, InstanceState::Pending)],
        });
        self.host_by_id.insert(id.clone(), index);
        let boot_time = self.config.boot_time;
        self.schedule(boot_time.min(Duration::from_secs(5)), index, Event::Run);
        self.schedule(boot_time, index, Event::Join);
        if ends_at_once {
            self.terminate(index);
        }
        Ok(FleetInstance {
            id,
            instance_type: choice.hardware.name.clone(),
            subnet_id: subnet_id.clone(),
        })
    }
}

pub(super) fn no_template(name: &str) -> Refusal {
    (
        "InvalidLaunchTemplateName.NotFoundException",
        format!("no launch template {name}"),
    )
}

fn subnet_full(id: &str) -> Refusal {
    (
        "InsufficientFreeAddressesInSubnet",
        format!("{id} has no free address"),
    )
}
