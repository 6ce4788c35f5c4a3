//! Go types with fields and methods.

use super::Value;
use crate::template::{Fault, Param};
use crate::{Data, Map, Text};

/// A Go struct, or a named type with methods, that the host offers to templates.
///
/// A `type_name` that starts with `*` makes it a pointer to a struct.
pub trait Object: std::any::Any {
    /// The type as `%T` shows it.
    fn type_name(&self) -> &str;

    /// The struct's fields in order of declaration, for printing and encoding.
    fn field_names(&self) -> &[&'static str] {
        &[]
    }

    /// A field. `None` makes reading it an error.
    fn field(&self, _name: &str) -> Option<Value> {
        None
    }

    /// The parameters of a method, if there is one by this name. Methods hide fields.
    fn method(&self, _name: &str) -> Option<&'static [Param]> {
        None
    }

    /// Calls a method, with arguments that fit what [`Object::method`] gave.
    fn call(&self, name: &str, _args: &[Value]) -> Result<Value, Fault> {
        Err(Fault::new(format!(
            "{} has no method {name}",
            self.type_name()
        )))
    }

    /// For a named map, slice or scalar type: the plain value, for `range`, `len`, `index` and the like.
    fn underlying(&self) -> Option<Value> {
        None
    }

    /// What Go's `String` method gives, if the type has one.
    fn display(&self) -> Option<String> {
        None
    }

    /// What an action prints. It differs from [`Object::display`] for a struct field whose `String`
    /// method takes a pointer, since functions are handed a copy.
    fn display_in_action(&self) -> Option<String> {
        self.display()
    }

    /// A struct's members in JSON, in order. By default its fields under their own names.
    fn json_fields(&self) -> Option<Vec<(&'static str, Value)>> {
        let fields = self
            .field_names()
            .iter()
            .map(|name| (*name, self.field(name).unwrap_or_default()));
        (fields.len() > 0).then(|| fields.collect())
    }

    /// The value as encoders see it. By default the underlying value, or else its JSON members.
    fn to_data(&self) -> Result<Data, Fault> {
        if let Some(plain) = self.underlying() {
            return plain.to_data();
        }
        let fields = self.json_fields().into_iter().flatten();
        let map: Result<Map, Fault> = fields
            .map(|(name, value)| Ok((Text::from(name), value.to_data()?)))
            .collect();
        map.map(Data::from)
    }
}
