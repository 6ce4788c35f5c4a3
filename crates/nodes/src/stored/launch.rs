//! The launch as it is stored on its claim.

use davit_api::Stored;
use davit_api::names::annotation;
use davit_capacity::CapacityType;
use davit_cloud::FleetRequest;
use serde::{Deserialize, Serialize};

/// First a request that may or may not have been sent, then the machine that came of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Launch {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<FleetRequest>,
    /// How often the request has been taken up again.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) repeats: u32,
    /// One for each of the request's launch templates, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) setups: Vec<TemplateVariant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) machine: Option<LaunchedInstance>,
    pub(crate) host_network_pods: u32,
    /// Whether Karpenter launched it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) adopted: bool,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Stored for Launch {
    const ANNOTATION: &'static str = annotation::LAUNCH;
}

/// What sets one launch template of a claim apart from its others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateVariant {
    pub(crate) image: String,
    pub(crate) max_pods: u32,
    /// The id of the capacity reservation that it launches into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) capacity_reservation: Option<String>,
}

/// The instance that a request launched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LaunchedInstance {
    pub(crate) id: String,
    pub(crate) instance_type: String,
    #[serde(deserialize_with = "capacity_type")]
    pub(crate) capacity_type: CapacityType,
    pub(crate) zone: String,
    pub(crate) subnet: String,
    #[serde(flatten)]
    pub(crate) setup: TemplateVariant,
}

fn capacity_type<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<CapacityType, D::Error> {
    let name = String::deserialize(deserializer)?;
    CapacityType::from_label(&name)
        .ok_or_else(|| serde::de::Error::custom(format!("{name:?} is no capacity type")))
}

impl LaunchedInstance {
    pub(crate) fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }
}

impl Launch {
    /// How the request has this type set up in this subnet.
    pub(crate) fn setup_of(&self, instance_type: &str, subnet: &str) -> Option<&TemplateVariant> {
        let mut templates = self.request.iter().flat_map(|request| &request.templates);
        let at = templates.position(|template| {
            template
                .overrides
                .iter()
                .any(|choice| choice.instance_type == instance_type && choice.subnet_id == subnet)
        });
        self.setups.get(at?)
    }
}
