use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// Fields that this version does not know: typos, or those of a newer API. They are kept so that
/// they can be reported.
pub type Unknown = BTreeMap<String, Value>;

/// Amounts by resource name.
pub type Amounts = BTreeMap<String, Amount>;

/// A Kubernetes quantity, written as a string or as a number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Amount(pub String);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(de::Error::custom("expected a quantity, such as 4 or 16Gi")),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        })
    }
}

/// An object whose fields the API server stores without checking them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenObject(pub serde_json::Map<String, Value>);

impl JsonSchema for OpenObject {
    fn schema_name() -> Cow<'static, str> {
        "OpenObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// Names the class that says how machines are set up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    /// The class's API group: `karpenter.k8s.aws`.
    #[schemars(length(min = 1))]
    pub group: String,
    /// The class's kind: `EC2NodeClass`.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The class's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

impl NodeClassRef {
    /// A reference to the EC2NodeClass of this name.
    pub fn ec2(name: impl Into<String>) -> Self {
        Self {
            group: "karpenter.k8s.aws".into(),
            kind: "EC2NodeClass".into(),
            name: name.into(),
        }
    }

    /// Whether this refers to an EC2NodeClass, and not to another provider's class.
    pub fn is_ec2(&self) -> bool {
        (self.group == "karpenter.k8s.aws" || self.is_davit_only()) && self.kind == "EC2NodeClass"
    }

    /// Whether it names its EC2NodeClass under the group `davit.dev`. Karpenter does not know that
    /// group, so it leaves the pool and its claims alone.
    pub fn is_davit_only(&self) -> bool {
        self.group == "davit.dev"
    }
}

/// A rule that one label of a node must meet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRequirement {
    /// The label.
    #[schemars(length(min = 1, max = 316))]
    pub key: String,
    /// How the label is compared with the values.
    pub operator: RequirementOperator,
    /// One or more for In and NotIn, one whole number for a comparison, none otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// How many different values of the label a launch must be able to choose from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 50))]
    pub min_values: Option<i32>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

impl NodeRequirement {
    /// The label must have one of these values.
    pub fn one_of<V: Into<String>>(key: &str, values: impl IntoIterator<Item = V>) -> Self {
        Self {
            key: key.to_owned(),
            operator: RequirementOperator::In,
            values: values.into_iter().map(Into::into).collect(),
            min_values: None,
            unknown: Unknown::new(),
        }
    }
}

/// How a label is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants make the schema a `oneOf`")]
pub enum RequirementOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

/// Keeps pods that do not tolerate it off a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeTaint {
    /// The taint's key.
    #[schemars(length(min = 1))]
    pub key: String,
    /// The taint's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate it.
    pub effect: TaintEffect,
    /// When it was put on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

/// What a taint does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants make the schema a `oneOf`")]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    /// The effect as Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, in one CamelCase word.
    #[serde(default)]
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Time,
    /// The generation of the object that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants make the schema a `oneOf`")]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// The conditions of an object, at most one of each type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// Whether the condition is there and true.
    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind)
            .is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Makes a condition true.
    pub fn set_true(&mut self, kind: &str, now: Timestamp) {
        self.set(kind, ConditionStatus::True, kind, "", now);
    }

    /// Sets a condition. Its time moves only when its status does, so setting what is already
    /// there changes nothing.
    pub fn set(
        &mut self,
        kind: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) {
        // The API server stores whole seconds.
        let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
        let mut next = Condition {
            kind: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: now,
            observed_generation: None,
        };
        match self.0.iter_mut().find(|condition| condition.kind == kind) {
            Some(old) => {
                if old.status == status {
                    next.last_transition_time = old.last_transition_time.clone();
                }
                next.observed_generation = old.observed_generation;
                *old = next;
            }
            None => self.0.push(next),
        }
    }

    /// Marks every condition as describing this generation of the object.
    pub fn observe(&mut self, generation: Option<i64>) {
        for condition in &mut self.0 {
            condition.observed_generation = generation;
        }
    }
}
