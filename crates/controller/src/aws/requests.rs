//! Requests in the SDK's types.

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types as ec2;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_cloud::{
    BlockDevice, CapacityType, Filter, FleetRequest, FleetTemplate, LaunchTemplateSpec, Tags,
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
        .set_http_tokens(choice(metadata.http_tokens.as_ref()));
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
        .monitoring(monitoring.build());
    let groups = unless_empty(spec.security_group_ids.clone());
    // EC2 takes the groups on the instance or on an interface, never on both.
    match spec.associate_public_ip_address {
        None => data.set_security_group_ids(groups),
        Some(public) => data.network_interfaces(
            ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
                .device_index(0)
                .associate_public_ip_address(public)
                .set_groups(groups)
                .build(),
        ),
    }
    .build()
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
    use ec2::ResourceType::{Fleet, Instance, NetworkInterface, Volume};

    let target = ec2::TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(signed(request.count))
        .default_target_capacity_type(request.capacity_type.as_str().into());
    let call = call
        .r#type(ec2::FleetType::Instant)
        .client_token(&request.client_token)
        .target_capacity_specification(target.build())
        .set_launch_template_configs(unless_empty(request.templates.iter().map(fleet_template)))
        .set_tag_specifications(tags_on(
            &[Instance, Volume, NetworkInterface, Fleet],
            &request.tags,
        ));
    match request.capacity_type {
        CapacityType::OnDemand => call.on_demand_options(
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
