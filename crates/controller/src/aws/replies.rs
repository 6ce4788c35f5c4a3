//! Replies in the types of [`davit_cloud`]. `None` means that a needed part is missing.

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types as ec2;
use davit_cloud::{
    CapacityReservation, CapacityType, CidrReservation, Cluster, FleetError, FleetInstance,
    FleetOverride, FleetReply, Image, Instance, InstanceProfile, InstanceState, LaunchTemplate,
    NetworkInterface, Offering, SecurityGroup, Subnet, Tags,
};
use jiff::Timestamp;

fn tags(tags: Option<Vec<ec2::Tag>>) -> Tags {
    let pair = |tag: ec2::Tag| Some((tag.key?, tag.value.unwrap_or_default()));
    tags.into_iter().flatten().filter_map(pair).collect()
}

fn date(time: DateTime) -> Option<Timestamp> {
    Timestamp::from_second(time.secs()).ok()
}

/// The name that Kubernetes has for an architecture, if Linux nodes run on it.
pub(super) fn architecture(name: &str) -> Option<&'static str> {
    match name {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

pub(super) fn cluster(cluster: aws_sdk_eks::types::Cluster) -> Option<Cluster> {
    let network = cluster.kubernetes_network_config?;
    Some(Cluster {
        account: cluster.arn?.split(':').nth(4)?.into(),
        name: cluster.name?,
        endpoint: cluster.endpoint?,
        certificate_authority: cluster.certificate_authority?.data?,
        service_cidr: network.service_ipv6_cidr.or(network.service_ipv4_cidr)?,
        version: cluster.version?,
        auto_mode: cluster.compute_config.and_then(|compute| compute.enabled) == Some(true),
    })
}

pub(super) fn offering(offering: ec2::InstanceTypeOffering) -> Option<Offering> {
    Some(Offering {
        instance_type: offering.instance_type?.as_str().into(),
        zone: offering.location?,
    })
}

pub(super) fn subnet(subnet: ec2::Subnet) -> Option<Subnet> {
    Some(Subnet {
        id: subnet.subnet_id?,
        vpc_id: subnet.vpc_id?,
        zone: subnet.availability_zone?,
        zone_id: subnet.availability_zone_id.unwrap_or_default(),
        cidr: subnet.cidr_block?.parse().ok()?,
        available_addresses: subnet.available_ip_address_count?.try_into().unwrap_or(0),
        tags: tags(subnet.tags),
    })
}

pub(super) fn interface(interface: ec2::NetworkInterface) -> Option<NetworkInterface> {
    let primary = interface.private_ip_address();
    let listed = interface
        .private_ip_addresses()
        .iter()
        .filter_map(|entry| entry.private_ip_address());
    let addresses = primary
        .into_iter()
        .chain(listed.filter(|address| Some(*address) != primary));
    let prefixes = interface
        .ipv4_prefixes()
        .iter()
        .filter_map(|entry| entry.ipv4_prefix());
    Some(NetworkInterface {
        addresses: addresses
            .map(|text| text.parse().ok())
            .collect::<Option<_>>()?,
        prefixes: prefixes
            .map(|text| text.parse().ok())
            .collect::<Option<_>>()?,
        id: interface.network_interface_id?,
        subnet_id: interface.subnet_id?,
        instance_id: interface
            .attachment
            .and_then(|attachment| attachment.instance_id),
    })
}

pub(super) fn reservation(reservation: ec2::SubnetCidrReservation) -> Option<CidrReservation> {
    Some(CidrReservation {
        cidr: reservation.cidr?.parse().ok()?,
        for_prefixes: reservation.reservation_type? == ec2::SubnetCidrReservationType::Prefix,
    })
}

pub(super) fn security_group(group: ec2::SecurityGroup) -> Option<SecurityGroup> {
    Some(SecurityGroup {
        id: group.group_id?,
        name: group.group_name?,
        vpc_id: group.vpc_id.unwrap_or_default(),
        tags: tags(group.tags),
    })
}

/// `None` also for an image that no node can boot.
pub(super) fn image(image: ec2::Image) -> Option<Image> {
    image
        .state
        .filter(|state| *state == ec2::ImageState::Available)?;
    Some(Image {
        id: image.image_id?,
        name: image.name.unwrap_or_default(),
        architecture: architecture(image.architecture?.as_str())?.into(),
        created: image
            .creation_date
            .and_then(|text| text.parse().ok())
            .unwrap_or_default(),
        deprecated_at: image.deprecation_time.and_then(|text| text.parse().ok()),
        tags: tags(image.tags),
    })
}

pub(super) fn instance_profile(profile: aws_sdk_iam::types::InstanceProfile) -> InstanceProfile {
    InstanceProfile {
        name: profile.instance_profile_name,
        role: profile.roles.into_iter().next().map(|role| role.role_name),
        tags: profile
            .tags
            .into_iter()
            .flatten()
            .map(|tag| (tag.key, tag.value))
            .collect(),
    }
}

pub(super) fn launch_template(template: ec2::LaunchTemplate) -> Option<LaunchTemplate> {
    Some(LaunchTemplate {
        name: template.launch_template_name?,
        created: date(template.create_time?)?,
        tags: tags(template.tags),
    })
}

pub(super) fn fleet(reply: &CreateFleetOutput) -> Option<FleetReply> {
    let mut instances = Vec::new();
    for group in reply.instances() {
        // Older replies name the subnet only in the override that was used.
        let used = group
            .launch_template_and_overrides()
            .and_then(|used| used.overrides());
        for id in group.instance_ids() {
            instances.push(FleetInstance {
                id: id.clone(),
                instance_type: group
                    .instance_type()
                    .or_else(|| used?.instance_type())?
                    .as_str()
                    .into(),
                subnet_id: group.subnet_id().or_else(|| used?.subnet_id())?.into(),
            });
        }
    }
    let choice = |error: &ec2::CreateFleetError| {
        let tried = error.launch_template_and_overrides()?.overrides()?;
        Some(FleetOverride {
            instance_type: tried.instance_type()?.as_str().into(),
            subnet_id: tried.subnet_id()?.into(),
        })
    };
    let errors = reply.errors().iter().map(|error| FleetError {
        code: error.error_code().unwrap_or_default().into(),
        message: error.error_message().unwrap_or_default().into(),
        choice: choice(error),
    });
    Some(FleetReply {
        instances,
        errors: errors.collect(),
    })
}

pub(super) fn capacity_reservation(found: ec2::CapacityReservation) -> Option<CapacityReservation> {
    let is_linux =
        found.instance_platform == Some(ec2::CapacityReservationInstancePlatform::LinuxUnix);
    let special = [
        (
            found.reservation_type == Some(ec2::CapacityReservationType::CapacityBlock),
            "a Capacity Block",
        ),
        (found.interruptible == Some(true), "interruptible"),
        (!is_linux, "not for Linux/UNIX"),
        (
            found.tenancy == Some(ec2::CapacityReservationTenancy::Dedicated),
            "for dedicated hardware",
        ),
        (found.placement_group_arn.is_some(), "in a placement group"),
        (found.outpost_arn.is_some(), "on an Outpost"),
    ];
    let count = |number: Option<i32>| number.unwrap_or(0).max(0).unsigned_abs();
    Some(CapacityReservation {
        id: found.capacity_reservation_id?,
        owner: found.owner_id?,
        instance_type: found.instance_type?,
        zone: found.availability_zone?,
        targeted: found.instance_match_criteria == Some(ec2::InstanceMatchCriteria::Targeted),
        active: found.state == Some(ec2::CapacityReservationState::Active),
        total: count(found.total_instance_count),
        available: count(found.available_instance_count),
        end: found.end_date.and_then(date),
        special: special
            .into_iter()
            .find_map(|(holds, what)| holds.then(|| what.to_owned())),
        tags: tags(found.tags),
    })
}

/// An on-demand instance may drift into an open reservation, and out again. It does not count.
fn is_reserved(instance: &ec2::Instance) -> bool {
    let only = ec2::CapacityReservationPreference::CapacityReservationsOnly;
    instance.capacity_reservation_id.is_some()
        && instance
            .capacity_reservation_specification()
            .is_some_and(|asked| {
                asked.capacity_reservation_target.is_some()
                    || asked.capacity_reservation_preference == Some(only)
            })
}

pub(super) fn instance(instance: ec2::Instance) -> Option<Instance> {
    let is_reserved = is_reserved(&instance);
    Some(Instance {
        id: instance.instance_id?,
        instance_type: instance.instance_type?.as_str().into(),
        zone: instance.placement?.availability_zone?,
        subnet_id: instance.subnet_id,
        image_id: instance.image_id.unwrap_or_default(),
        capacity_type: match instance.instance_lifecycle {
            Some(ec2::InstanceLifecycleType::Spot) => CapacityType::Spot,
            _ if is_reserved => CapacityType::Reserved,
            _ => CapacityType::OnDemand,
        },
        state: match instance.state?.name? {
            ec2::InstanceStateName::Pending => InstanceState::Pending,
            ec2::InstanceStateName::Stopping => InstanceState::Stopping,
            ec2::InstanceStateName::Stopped => InstanceState::Stopped,
            ec2::InstanceStateName::ShuttingDown => InstanceState::ShuttingDown,
            ec2::InstanceStateName::Terminated => InstanceState::Terminated,
            // A state that EC2 adds later is safest taken as one that costs money.
            _ => InstanceState::Running,
        },
        state_reason: (instance.state_reason.and_then(|reason| reason.message))
            .filter(|message| !message.is_empty()),
        launched: date(instance.launch_time?)?,
        tags: tags(instance.tags),
    })
}
