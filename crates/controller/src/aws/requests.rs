//! Requests in the SDK's types.

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::types as ec2;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_cloud::{
    BlockDevice, CapacityType, Filter, FleetOverride, FleetRequest, FleetTemplate,
    LaunchTemplateSpec, Tags,
};

/// `None` for an empty list, which the SDK would send as an empty parameter.
pub(super) fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

pub(super) fn filters(filters: &[Filter]) -> Option<Vec<ec2::Filter>> {
    unless_empty(filters.iter().map(|filter| {
        ec2::Filter::builder()
            .name(&filter.name)
            .set_values(Some(filter.values.clone()))
            .build()
    }))
}

fn tags(tags: &Tags) -> Option<Vec<ec2::Tag>> {
    unless_empty(
        tags.iter()
            .map(|(key, value)| ec2::Tag::builder().key(key).value(value).build()),
    )
}

pub(super) fn tags_on(
    resources: &[ec2::ResourceType],
    all: &Tags,
) -> Option<Vec<ec2::TagSpecification>> {
    unless_empty(
        resources
            .iter()
            .filter(|_| !all.is_empty())
            .map(|resource| {
                ec2::TagSpecification::builder()
                    .resource_type(resource.clone())
                    .set_tags(tags(all))
                    .build()
            }),
    )
}

/// A number too large for EC2 stays too large, so that EC2 refuses it.
fn signed(number: u32) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

fn choice<T: for<'a> From<&'a str>>(name: Option<&String>) -> Option<T> {
    name.map(|name| name.as_str().into())
}

pub(super) fn template_data(spec: &LaunchTemplateSpec) -> ec2::RequestLaunchTemplateData {
    let metadata = &spec.metadata_options;
    let metadata = ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .set_http_endpoint(choice(metadata.http_endpoint.as_ref()))
        .set_http_protocol_ipv6(choice(metadata.http_protocol_ipv6.as_ref()))
        .set_http_put_response_hop_limit(metadata.http_put_response_hop_limit.map(signed))
        .set_http_tokens(choice(metadata.http_tokens.as_ref()))
        // An account may turn this on by default, and EC2 then refuses tag keys with a slash.
        .instance_metadata_tags(ec2::LaunchTemplateInstanceMetadataTagsState::Disabled);
    let profile = ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder()
        .name(&spec.instance_profile);
    let monitoring =
        ec2::LaunchTemplatesMonitoringRequest::builder().enabled(spec.detailed_monitoring);
    let data = ec2::RequestLaunchTemplateData::builder()
        .image_id(&spec.image_id)
        .iam_instance_profile(profile.build())
        .set_user_data((!spec.user_data.is_empty()).then(|| STANDARD.encode(&spec.user_data)))
        .set_block_device_mappings(unless_empty(spec.block_devices.iter().map(block_device)))
        .metadata_options(metadata.build())
        .monitoring(monitoring.build())
        .set_capacity_reservation_specification(
            spec.capacity_reservation.as_deref().map(reservation),
        )
        .set_tag_specifications(tags_in_template(spec));
    let groups = unless_empty(spec.security_group_ids.clone());
    // EC2 takes the groups on the instance or on an interface, never on both.
    if !describes_interface(spec) {
        return data.set_security_group_ids(groups).build();
    }
    let interface = ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .device_index(0)
        .set_associate_public_ip_address(spec.associate_public_ip_address)
        .set_ipv6_address_count(spec.ipv6.then_some(1))
        .set_primary_ipv6(spec.ipv6.then_some(true))
        .set_groups(groups);
    data.network_interfaces(interface.build()).build()
}

/// The launch fails if the reservation has no room, so that no instance is wrongly taken as prepaid.
fn reservation(id: &str) -> ec2::LaunchTemplateCapacityReservationSpecificationRequest {
    let target = ec2::CapacityReservationTarget::builder().capacity_reservation_id(id);
    ec2::LaunchTemplateCapacityReservationSpecificationRequest::builder()
        .capacity_reservation_preference(
            ec2::CapacityReservationPreference::CapacityReservationsOnly,
        )
        .capacity_reservation_target(target.build())
        .build()
}

fn describes_interface(spec: &LaunchTemplateSpec) -> bool {
    spec.ipv6 || spec.associate_public_ip_address.is_some()
}

/// A fleet's own tags are not known to reach these resources in every partition.
fn tags_in_template(
    spec: &LaunchTemplateSpec,
) -> Option<Vec<ec2::LaunchTemplateTagSpecificationRequest>> {
    let all = tags(&spec.tags)?;
    let spot_request = spec.spot.then_some(ec2::ResourceType::SpotInstancesRequest);
    let resources = [ec2::ResourceType::NetworkInterface]
        .into_iter()
        .chain(spot_request);
    unless_empty(resources.map(|resource| {
        ec2::LaunchTemplateTagSpecificationRequest::builder()
            .resource_type(resource)
            .set_tags(Some(all.clone()))
            .build()
    }))
}

/// The call that a fleet makes for one of its choices, as a dry run.
pub(super) fn dry_run_instance(
    call: RunInstancesFluentBuilder,
    spec: &LaunchTemplateSpec,
    choice: &FleetOverride,
    tags: &Tags,
) -> RunInstancesFluentBuilder {
    use ec2::ResourceType::{Instance, NetworkInterface, Volume};

    let template = ec2::LaunchTemplateSpecification::builder()
        .launch_template_name(&spec.name)
        .version("$Latest");
    let call = call
        .dry_run(true)
        .min_count(1)
        .max_count(1)
        .launch_template(template.build())
        .instance_type(choice.instance_type.as_str().into())
        .set_tag_specifications(tags_on(&[Instance, Volume, NetworkInterface], tags));
    if !describes_interface(spec) {
        return call.subnet_id(&choice.subnet_id);
    }
    let interface = ec2::InstanceNetworkInterfaceSpecification::builder()
        .device_index(0)
        .subnet_id(&choice.subnet_id)
        .set_associate_public_ip_address(spec.associate_public_ip_address)
        .set_groups(unless_empty(spec.security_group_ids.clone()));
    call.network_interfaces(interface.build())
}

fn block_device(device: &BlockDevice) -> ec2::LaunchTemplateBlockDeviceMappingRequest {
    let volume = ec2::LaunchTemplateEbsBlockDeviceRequest::builder()
        .set_volume_size(device.size_gib.map(signed))
        .set_volume_type(choice(device.volume_type.as_ref()))
        .set_iops(device.iops.map(signed))
        .set_throughput(device.throughput.map(signed))
        .set_encrypted(device.encrypted)
        .set_kms_key_id(device.kms_key_id.clone())
        .set_snapshot_id(device.snapshot_id.clone())
        .set_delete_on_termination(device.delete_on_termination)
        .set_volume_initialization_rate(device.volume_initialization_rate.map(signed));
    ec2::LaunchTemplateBlockDeviceMappingRequest::builder()
        .device_name(&device.device_name)
        .ebs(volume.build())
        .build()
}

pub(super) fn fleet(
    call: CreateFleetFluentBuilder,
    request: &FleetRequest,
) -> CreateFleetFluentBuilder {
    use ec2::ResourceType::{Fleet, Instance, Volume};

    let target = ec2::TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(signed(request.count))
        .default_target_capacity_type(match request.capacity_type {
            CapacityType::OnDemand | CapacityType::Reserved => {
                ec2::DefaultTargetCapacityType::OnDemand
            }
            CapacityType::Spot => ec2::DefaultTargetCapacityType::Spot,
        });
    let call = call
        .r#type(ec2::FleetType::Instant)
        .client_token(&request.client_token)
        .target_capacity_specification(target.build())
        .set_launch_template_configs(unless_empty(request.templates.iter().map(fleet_template)))
        .set_tag_specifications(tags_on(&[Instance, Volume, Fleet], &request.tags));
    match request.capacity_type {
        CapacityType::OnDemand | CapacityType::Reserved => call.on_demand_options(
            ec2::OnDemandOptionsRequest::builder()
                .allocation_strategy(ec2::FleetOnDemandAllocationStrategy::LowestPrice)
                .build(),
        ),
        CapacityType::Spot => call.spot_options(
            ec2::SpotOptionsRequest::builder()
                .allocation_strategy(ec2::SpotAllocationStrategy::PriceCapacityOptimized)
                .build(),
        ),
    }
}

fn fleet_template(template: &FleetTemplate) -> ec2::FleetLaunchTemplateConfigRequest {
    let latest = ec2::FleetLaunchTemplateSpecificationRequest::builder()
        .launch_template_name(&template.name)
        .version("$Latest");
    let overrides = template.overrides.iter().map(|choice| {
        ec2::FleetLaunchTemplateOverridesRequest::builder()
            .instance_type(choice.instance_type.as_str().into())
            .subnet_id(&choice.subnet_id)
            .build()
    });
    ec2::FleetLaunchTemplateConfigRequest::builder()
        .launch_template_specification(latest.build())
        .set_overrides(unless_empty(overrides))
        .build()
}
