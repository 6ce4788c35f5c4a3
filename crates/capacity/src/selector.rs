//! Label requirements and selectors.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// Labels of a pod, node or namespace.
pub type Labels = BTreeMap<String, String>;

/// How a [`Requirement`] tests a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operator {
    /// Present, with one of the values.
    In,
    /// Absent, or with none of the values.
    NotIn,
    /// Present.
    Exists,
    /// Absent.
    DoesNotExist,
    /// An integer above the value.
    Gt,
    /// An integer below the value.
    Lt,
    /// An integer not below the value.
    Gte,
    /// An integer not above the value.
    Lte,
}

impl FromStr for Operator {
    type Err = RequirementError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "In" => Self::In,
            "NotIn" => Self::NotIn,
            "Exists" => Self::Exists,
            "DoesNotExist" => Self::DoesNotExist,
            "Gt" => Self::Gt,
            "Lt" => Self::Lt,
            "Gte" => Self::Gte,
            "Lte" => Self::Lte,
            _ => return Err(RequirementError::UnknownOperator(text.to_owned())),
        })
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why a requirement is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    /// The operator is none of the eight.
    #[error("unknown operator {0:?}; use In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte or Lte")]
    UnknownOperator(String),
    /// `In` or `NotIn` has nothing to compare with.
    #[error("the operator {0} needs at least one value")]
    MissingValues(Operator),
    /// `Exists` or `DoesNotExist` has values.
    #[error("the operator {0} takes no values")]
    UnexpectedValues(Operator),
    /// A comparison has something other than one integer.
    #[error("the operator {0} needs exactly one integer value")]
    NotOneInteger(Operator),
}

/// One test of one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// The test.
    pub operator: Operator,
    /// What the label is compared with.
    pub values: Vec<String>,
}

impl Requirement {
    /// A requirement as a manifest spells it, validated.
    pub fn new(
        key: impl Into<String>,
        operator: &str,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, RequirementError> {
        let operator = operator.parse()?;
        let values: Vec<String> = values.into_iter().map(Into::into).collect();
        match operator {
            Operator::In | Operator::NotIn if values.is_empty() => {
                return Err(RequirementError::MissingValues(operator));
            }
            Operator::Exists | Operator::DoesNotExist if !values.is_empty() => {
                return Err(RequirementError::UnexpectedValues(operator));
            }
            Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte
                if values.len() != 1 || values[0].parse::<i64>().is_err() =>
            {
                return Err(RequirementError::NotOneInteger(operator));
            }
            _ => {}
        }
        Ok(Self {
            key: key.into(),
            operator,
            values,
        })
    }

    /// The label must have one of these values.
    pub fn one_of(
        key: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        Self {
            key: key.into(),
            operator: Operator::In,
            values,
        }
    }

    /// Whether a label with this value, or an absent one, passes.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|v| v == value));
        let order = || {
            let bound: i64 = self.values.first()?.parse().ok()?;
            Some(value?.parse::<i64>().ok()?.cmp(&bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Gte => order().is_some_and(|order| order.is_ge()),
            Operator::Lte => order().is_some_and(|order| order.is_le()),
        }
    }

    /// Whether these labels pass.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.allows(labels.get(&self.key).map(String::as_str))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => write!(f, "{}={value}", self.key),
            (operator, []) => write!(f, "{} {operator}", self.key),
            (operator, values) => write!(f, "{} {operator} [{}]", self.key, values.join(", ")),
        }
    }
}

/// Requirements that must all hold. With none, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// The selector of `matchLabels`.
    pub fn from_labels(labels: &Labels) -> Self {
        Self(
            labels
                .iter()
                .map(|(key, value)| Requirement::one_of(key, [value]))
                .collect(),
        )
    }

    /// Matches nothing, as a null label selector or an empty node selector term does.
    pub fn nothing() -> Self {
        Self(vec![Requirement::one_of("", [""; 0])])
    }

    /// Whether these labels pass.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}
