//! Go structs without methods.

use davit_gocompat::template::{Object, Value};

/// A struct's name, and its fields in order: each with its Go name and its key in JSON.
pub(super) struct Layout {
    pub(super) type_name: &'static str,
    pub(super) fields: &'static [&'static str],
    pub(super) keys: &'static [&'static str],
    /// The keys that JSON holds even when they are empty.
    pub(super) kept_when_empty: &'static [&'static str],
}

pub(super) struct Record {
    pub(super) layout: &'static Layout,
    /// One for each field, or for the first so many.
    pub(super) values: Vec<Value>,
}

impl Object for Record {
    fn type_name(&self) -> &str {
        self.layout.type_name
    }

    fn field_names(&self) -> &[&'static str] {
        &self.layout.fields[..self.values.len()]
    }

    fn field(&self, name: &str) -> Option<Value> {
        let index = self.layout.fields.iter().position(|field| *field == name)?;
        self.values.get(index).cloned()
    }

    fn json_fields(&self) -> Option<Vec<(&'static str, Value)>> {
        let entries = self
            .layout
            .keys
            .iter()
            .copied()
            .zip(self.values.iter().cloned());
        let kept = entries
            .filter(|(key, value)| value.is_true() || self.layout.kept_when_empty.contains(key));
        Some(kept.collect())
    }
}
