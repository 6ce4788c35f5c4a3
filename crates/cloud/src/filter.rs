//! Tags, and the filters of EC2's `Describe` calls.

use std::collections::BTreeMap;

/// A resource's tags.
pub type Tags = BTreeMap<String, String>;

/// One filter. A resource must pass every filter of a call, each by any one of its values.
///
/// As on EC2, `*` and `?` in a value are wildcards, and a backslash makes them literal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// EC2's name for it: `subnet-id`, `tag:KEY`, `tag-key`...
    pub name: String,
    /// The accepted values; EC2 takes 200 at most in one call.
    pub values: Vec<String>,
}

impl Filter {
    /// A filter by its EC2 name.
    pub fn new(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            name: name.into(),
            values: values.into_iter().map(Into::into).collect(),
        }
    }

    /// Resources with this tag. The value `*` accepts any.
    pub fn tag(key: &str, value: &str) -> Self {
        match value {
            "*" => Self::new("tag-key", [key]),
            _ => Self::new(&format!("tag:{key}"), [value]),
        }
    }
}
