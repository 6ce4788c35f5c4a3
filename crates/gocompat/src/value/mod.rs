//! The values that a template works on.
#![allow(unused)]
use std::rc::Rc;
use crate::{Data, Text};
use crate::template::Fault;

pub(crate) const MAX_VALUE_DEPTH: usize = 1000;
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T { stacker::maybe_grow(128 << 10, 2 << 20, work) }

/// A Go value during a render. Clones share their maps, as in Go. It stays on its thread.
///
/// `From<Data>` takes constant time: maps and lists are unpacked level by level as they are read.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Value {
    /// `nil`.
    #[default]
    Nil,
    /// `bool`.
    Bool(bool),
    /// `int`.
    Int(i64),
    /// `int64`.
    Int64(i64),
    /// `uint64`.
    Uint(u64),
    /// `float64`.
    Float(f64),
    /// `string`. See [`crate::bytes`] for those that are not UTF-8.
    Str(Text),
    /// `[]byte`.
    Bytes(std::sync::Arc<[u8]>),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Dict(Dict),
    /// A struct, or another type with methods.
    Object(Rc<dyn Object>),
}

impl Value {
    /// As `From<Data>`, but integers are `int64`, as helm's `--set` makes them, and not `int`.
    pub fn with_int64(data: Data) -> Self { todo!() }
    /// Wraps a host's object.
    pub fn object(object: impl Object) -> Self { todo!() }
    /// A `[]string`.
    pub fn strings<T: Into<Text>>(items: impl IntoIterator<Item = T>) -> Self { todo!() }
    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> { todo!() }
    /// The map, if this is one.
    pub fn as_dict(&self) -> Option<&Dict> { todo!() }
    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> { todo!() }
    /// The host's object, if this is one of that type.
    pub fn downcast<T: Object>(&self) -> Option<&T> { todo!() }
    /// Whether `if` takes this for true.
    pub fn is_true(&self) -> bool { todo!() }
    /// The type as `%T` shows it.
    pub fn type_name(&self) -> &str { todo!() }
    /// The value as JSON and YAML encoders see it. Subtrees that no template changed are shared.
    pub fn to_data(&self) -> Result<Data, Fault> { todo!() }
    /// The value as `%v` shows it.
    pub fn to_text(&self) -> Result<Text, Fault> { todo!() }
}
impl From<Data> for Value { fn from(_: Data) -> Self { todo!() } }
impl From<bool> for Value { fn from(_: bool) -> Self { todo!() } }
impl From<&str> for Value { fn from(_: &str) -> Self { todo!() } }
impl From<String> for Value { fn from(_: String) -> Self { todo!() } }
impl From<Text> for Value { fn from(_: Text) -> Self { todo!() } }
impl From<Vec<Value>> for Value { fn from(_: Vec<Value>) -> Self { todo!() } }
impl From<Dict> for Value { fn from(_: Dict) -> Self { todo!() } }

/// An immutable slice.
#[derive(Clone)]
pub struct List(Rc<()>);
impl List {
    /// The items.
    pub fn items(&self) -> &[Value] { todo!() }
}

/// A shared, mutable map.
#[derive(Clone, Default)]
pub struct Dict(Rc<()>);
impl Dict {
    /// An empty `map[string]interface{}`.
    pub fn new() -> Self { todo!() }
    /// The same map under another Go type, such as [`MapType::STRINGS`].
    pub fn with_type(self, map_type: &'static MapType) -> Self { todo!() }
    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<Value> { todo!() }
    /// Sets `key`, for every holder of this map.
    pub fn insert(&self, key: impl Into<Text>, value: impl Into<Value>) { todo!() }
    /// Removes `key`, for every holder of this map.
    pub fn remove(&self, key: &str) -> Option<Value> { todo!() }
    /// The number of entries.
    pub fn len(&self) -> usize { todo!() }
    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool { todo!() }
    /// The entries as they are now, in key order.
    pub fn entries(&self) -> Vec<(Text, Value)> { todo!() }
}
impl<K: Into<Text>> FromIterator<(K, Value)> for Dict { fn from_iter<I: IntoIterator<Item = (K, Value)>>(_: I) -> Self { todo!() } }

/// A method of a named map type. It checks its own arguments.
pub type MapMethod = fn(&Dict, &[Value]) -> Result<Value, Fault>;

/// The Go type of a [`Dict`], such as helm's `chartutil.Values`.
pub struct MapType {
    /// The type as `%T` shows it.
    pub name: &'static str,
    /// Its methods, which hide keys of the same name.
    pub methods: &'static [(&'static str, MapMethod)],
}
impl MapType {
    /// `map[string]interface{}`.
    pub const ANY: &'static Self = &Self { name: "map[string]interface {}", methods: &[] };
    /// `map[string]string`, whose missing keys read as the empty string.
    pub const STRINGS: &'static Self = &Self { name: "map[string]string", methods: &[] };
}

/// A Go struct, or a named type with methods, that the host offers to templates.
///
/// A `type_name` that starts with `*` makes it a pointer to a struct.
pub trait Object: std::any::Any {
    /// The type as `%T` shows it.
    fn type_name(&self) -> &str;
    /// The struct's fields in order of declaration, for printing and encoding.
    fn field_names(&self) -> &[&'static str] { &[] }
    /// A field. `None` makes reading it an error.
    fn field(&self, _name: &str) -> Option<Value> { None }
    /// The parameters of a method, if there is one by this name. Methods hide fields.
    fn method(&self, _name: &str) -> Option<&'static [crate::template::Param]> { None }
    /// Calls a method, with arguments that fit what [`Object::method`] gave.
    fn call(&self, name: &str, _args: &[Value]) -> Result<Value, Fault> { Err(Fault::new(format!("no method {name}"))) }
    /// For a named map, slice or scalar type: the plain value, for `range`, `len`, `index` and the like.
    fn underlying(&self) -> Option<Value> { None }
    /// What Go's `String` method gives, if the type has one.
    fn display(&self) -> Option<String> { None }
    /// The value as encoders see it. By default the underlying value, or the fields by name.
    fn to_data(&self) -> Result<Data, Fault> { todo!() }
}
