//! Launch templates, fleets and instances.
//!
//! Requests are stored before they are sent, so their serialised form must stay readable.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{CapacityType, ErrorKind, Tags};

/// A launch template to create.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LaunchTemplateSpec {
    /// Its name, unique in the region.
    pub name: String,
    /// `ami-...`
    pub image_id: String,
    /// The instance profile's name.
    pub instance_profile: String,
    /// The groups of the primary interface.
    pub security_group_ids: Vec<String>,
    /// Plain text, not base64; at most 16 KB.
    pub user_data: String,
    /// The disks. Empty keeps the image's.
    pub block_devices: Vec<BlockDevice>,
    /// Settings of the metadata service.
    pub metadata_options: MetadataOptions,
    /// Overrides the subnet's setting.
    pub associate_public_ip_address: Option<bool>,
    /// One-minute CloudWatch metrics.
    pub detailed_monitoring: bool,
    /// Whether the primary interface gets an IPv6 address, as a node of an IPv6 cluster needs.
    pub ipv6: bool,
    /// Whether it is for spot fleets, whose requests it then tags too.
    pub spot: bool,
    /// The capacity reservation that its instances must run in. It is part of the template's
    /// digest only when it is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_reservation: Option<String>,
    /// Tags of the template and of the interfaces. Instances get [`FleetRequest::tags`].
    pub tags: Tags,
}

/// An EBS volume. What is `None` takes EC2's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[allow(missing_docs, reason = "the fields are those of EC2")]
pub struct BlockDevice {
    pub device_name: String,
    pub size_gib: Option<u32>,
    pub volume_type: Option<String>,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
    pub encrypted: Option<bool>,
    pub kms_key_id: Option<String>,
    pub snapshot_id: Option<String>,
    pub delete_on_termination: Option<bool>,
    pub volume_initialization_rate: Option<u32>,
}

/// Settings of the instance metadata service. What is `None` takes EC2's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MetadataOptions {
    /// `enabled` or `disabled`.
    pub http_endpoint: Option<String>,
    /// `enabled` or `disabled`.
    pub http_protocol_ipv6: Option<String>,
    /// How many network hops a token may travel.
    pub http_put_response_hop_limit: Option<u32>,
    /// `required` or `optional`.
    pub http_tokens: Option<String>,
}

/// A launch template that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchTemplate {
    /// Its name.
    pub name: String,
    /// When it was made.
    pub created: Timestamp,
    /// Its tags.
    pub tags: Tags,
}

/// An instant fleet: on demand at the `lowest-price`, spot `price-capacity-optimized`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetRequest {
    /// Up to 64 ASCII characters. A repeat with the same request returns the first reply.
    pub client_token: String,
    /// How the instances are bought. For reserved ones, each template names a reservation.
    #[serde(deserialize_with = "capacity_type")]
    pub capacity_type: CapacityType,
    /// How many instances.
    pub count: u32,
    /// What may be launched; at most 50.
    pub templates: Vec<FleetTemplate>,
    /// Put at launch on the fleet, the instances and their volumes.
    pub tags: Tags,
}

fn capacity_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CapacityType, D::Error> {
    let name = String::deserialize(deserializer)?;
    CapacityType::from_label(&name)
        .ok_or_else(|| serde::de::Error::unknown_variant(&name, &["on-demand", "spot", "reserved"]))
}

/// The latest version of a launch template, and where it may be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetTemplate {
    /// The template's name.
    pub name: String,
    /// The choices. A request may name one subnet in each zone.
    pub overrides: Vec<FleetOverride>,
}

/// One instance type in one subnet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetOverride {
    /// The type's name.
    pub instance_type: String,
    /// `subnet-...`
    pub subnet_id: String,
}

/// What a fleet did. Both lists may be filled, even when the count was met.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetReply {
    /// What was launched.
    pub instances: Vec<FleetInstance>,
    /// The choices that failed.
    pub errors: Vec<FleetError>,
}

/// An instance that a fleet launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetInstance {
    /// `i-...`
    pub id: String,
    /// The type that the fleet chose.
    pub instance_type: String,
    /// The subnet that it chose.
    pub subnet_id: String,
}

/// Why a fleet could not use a choice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetError {
    /// AWS's error code.
    pub code: String,
    /// AWS's message.
    pub message: String,
    /// The choice concerned, if the reply names one.
    pub choice: Option<FleetOverride>,
}

impl FleetError {
    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        // A fleet answers so for a type that has no spot market in a zone that offers it.
        if self.code == "InvalidFleetConfiguration" && self.choice.is_some() {
            return ErrorKind::Unsupported;
        }
        ErrorKind::of(&self.code, &self.message)
    }
}

/// An instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// `i-...`
    pub id: String,
    /// The type's name.
    pub instance_type: String,
    /// The zone's name.
    pub zone: String,
    /// The subnet of its primary interface. EC2 leaves it out once the instance is terminated.
    pub subnet_id: Option<String>,
    /// `ami-...`
    pub image_id: String,
    /// How it was bought. It is reserved only while it runs in a reservation that it names.
    pub capacity_type: CapacityType,
    /// Where it is in its life.
    pub state: InstanceState,
    /// Why it has stopped or ended, if EC2 says.
    pub state_reason: Option<String>,
    /// When it was launched.
    pub launched: Timestamp,
    /// Its tags.
    pub tags: Tags,
}

impl Instance {
    /// The `spec.providerID` of its Node.
    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }
}

/// EC2's instance states. Every one but `Terminated` holds addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the states are those of EC2")]
pub enum InstanceState {
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

impl InstanceState {
    /// The spelling of the `instance-state-name` filter.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::ShuttingDown => "shutting-down",
            Self::Terminated => "terminated",
        }
    }
}
