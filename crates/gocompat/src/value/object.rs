//! Go types with fields and methods.

use super::Value;
use crate::template::{Fault, Param};
use crate::{Data, Map};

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

    /// The value as encoders see it. By default the underlying value, or the fields by name.
    fn to_data(&self) -> Result<Data, Fault> {
        if let Some(plain) = self.underlying() {
            return plain.to_data();
        }
        let mut map = Map::new();
        for name in self.field_names() {
            map.insert(
                (*name).into(),
                self.field(name).unwrap_or_default().to_data()?,
            );
        }
        Ok(map.into())
    }
}
