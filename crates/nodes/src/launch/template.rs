//! Launch templates, named by their content so that making one twice is harmless.

use davit_api::convert::ebs_size_gib;
use davit_api::names::{label, tag};
use davit_api::{AmiFamily, BlockDeviceMapping, NodeClaim};
use davit_capacity::{CapacityType, Labels};
use davit_cloud::{BlockDevice, CloudError, ErrorKind, LaunchTemplateSpec, MetadataOptions, Tags};

use super::user_data::{self, BootConfig};
use crate::context::Context;
use crate::discovery::{Account, Launchable};
use crate::state::pool_of;
use crate::stored::TemplateVariant;

/// The error says what is wrong with the class.
pub(super) fn template(
    class: &Launchable,
    account: &Account,
    claim: &NodeClaim,
    labels: &Labels,
    setup: &TemplateVariant,
    bootstrap: Option<&str>,
) -> Result<LaunchTemplateSpec, String> {
    let spec = &class.object.spec;
    let mut labels = labels.clone();
    // It would make every rollout's templates differ. The Node gets it when it joins.
    labels.remove(label::RUN);
    let boot = BootConfig {
        cluster: &account.cluster,
        labels: &labels,
        taints: claim
            .spec
            .taints
            .iter()
            .chain(&claim.spec.startup_taints)
            .collect(),
        max_pods: setup.max_pods,
    };
    let stated = spec.metadata_options.clone().unwrap_or_default();
    let or =
        |stated: Option<String>, default: &str| Some(stated.unwrap_or_else(|| default.to_owned()));
    let mut template = LaunchTemplateSpec {
        name: String::new(),
        image_id: setup.image.clone(),
        instance_profile: class.instance_profile.clone(),
        security_group_ids: class.security_groups.clone(),
        user_data: match bootstrap {
            Some(data) => data.to_owned(),
            None => user_data::render(spec, class.family, &boot)?,
        },
        block_devices: match spec.block_device_mappings.as_slice() {
            [] => default_disks(class.family),
            stated => stated.iter().map(disk).collect(),
        },
        metadata_options: MetadataOptions {
            http_endpoint: or(stated.http_endpoint, "enabled"),
            http_protocol_ipv6: or(stated.http_protocol_ipv6, "disabled"),
            http_put_response_hop_limit: unsigned(stated.http_put_response_hop_limit).or(Some(1)),
            http_tokens: or(stated.http_tokens, "required"),
        },
        associate_public_ip_address: spec.associate_public_ip_address,
        detailed_monitoring: spec.detailed_monitoring.unwrap_or(false),
        ipv6: account.cluster.service_cidr.contains(':'),
        spot: (labels.get(label::CAPACITY_TYPE))
            .is_some_and(|own| own == CapacityType::Spot.as_str()),
        capacity_reservation: setup.capacity_reservation.clone(),
        tags: pool_tags(claim, class, account),
    };
    template.name = format!("davit.dev/{}", davit_api::digest(&template));
    Ok(template)
}

/// The tags of all that is made for the claims of one pool.
pub(super) fn pool_tags(claim: &NodeClaim, class: &Launchable, account: &Account) -> Tags {
    let mut tags = class.object.spec.tags.clone();
    tags.extend(account.tags(&class.name));
    let pool = pool_of(claim).map(|pool| pool.to_string());
    tags.insert(tag::NODE_POOL.into(), pool.unwrap_or_default());
    // Karpenter ends every instance that has this tag and none of its own claims.
    if claim.spec.node_class_ref.is_davit_only() {
        tags.remove(tag::NODE_CLASS);
    }
    tags
}

fn unsigned(number: Option<i32>) -> Option<u32> {
    number?.try_into().ok()
}

fn disk(mapping: &BlockDeviceMapping) -> BlockDevice {
    let ebs = mapping.ebs.clone().unwrap_or_default();
    BlockDevice {
        device_name: mapping.device_name.clone().unwrap_or_default(),
        size_gib: ebs_size_gib(&ebs),
        volume_type: ebs.volume_type,
        iops: unsigned(ebs.iops),
        throughput: unsigned(ebs.throughput),
        encrypted: ebs.encrypted,
        kms_key_id: ebs.kms_key_id,
        snapshot_id: ebs.snapshot_id,
        delete_on_termination: ebs.delete_on_termination,
        volume_initialization_rate: unsigned(ebs.volume_initialization_rate),
    }
}

fn default_disks(family: AmiFamily) -> Vec<BlockDevice> {
    let sizes: &[_] = match family {
        AmiFamily::Custom => &[],
        AmiFamily::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
        _ => &[("/dev/xvda", 20)],
    };
    let disk = |(name, size): &(&str, u32)| BlockDevice {
        device_name: (*name).to_owned(),
        size_gib: Some(*size),
        volume_type: Some("gp3".into()),
        encrypted: Some(true),
        delete_on_termination: Some(true),
        ..BlockDevice::default()
    };
    sizes.iter().map(disk).collect()
}

/// Makes those of the templates that are not known to exist.
pub(super) async fn ensure(
    context: &Context,
    templates: &[LaunchTemplateSpec],
) -> Result<(), CloudError> {
    let is_known = |name: &str| {
        context
            .state()
            .templates
            .get_mut(name)
            .map(|used| *used = context.now())
            .is_some()
    };
    for template in templates
        .iter()
        .filter(|template| !is_known(&template.name))
    {
        // A hundred claims of one plan need the same template at the same moment.
        let _turn = context.template_maker.lock().await;
        if is_known(&template.name) {
            continue;
        }
        match context
            .aws
            .call("CreateLaunchTemplate", |cloud| {
                cloud.create_launch_template(template)
            })
            .await
        {
            Err(error) if error.kind != ErrorKind::AlreadyExists => return Err(error),
            _ => drop(
                context
                    .state()
                    .templates
                    .insert(template.name.clone(), context.now()),
            ),
        }
    }
    Ok(())
}
