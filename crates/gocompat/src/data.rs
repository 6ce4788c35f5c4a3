//! Immutable values, as YAML and JSON documents hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A shared string.
pub type Text = Arc<str>;

/// A map with string keys, in byte order.
pub type Map = BTreeMap<Text, Data>;

/// An immutable value that is cheap to clone and can cross threads.
///
/// Integers and floats stay apart, since Go prints and compares them differently.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Data {
    /// Go's `nil`.
    #[default]
    Null,
    /// `bool`.
    Bool(bool),
    /// `int` or `int64`.
    Int(i64),
    /// A `uint64` too large for [`Data::Int`].
    Uint(u64),
    /// `float64`.
    Float(f64),
    /// `string`.
    Str(Text),
    /// `time.Time`, which only helmfile's YAML dialect produces.
    Time(Arc<jiff::Zoned>),
    /// `[]interface{}`.
    List(Arc<Vec<Data>>),
    /// `map[string]interface{}`.
    Map(Arc<Map>),
}

impl Data {
    /// Whether this is [`Data::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) => Some(text),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Data]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    /// The entries, if this is a map.
    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The entries, if this is a map. A shared map is copied one level deep first.
    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        match self {
            Self::Map(map) => Some(Arc::make_mut(map)),
            _ => None,
        }
    }

    /// The value under `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Data> {
        self.as_map()?.get(key)
    }

    /// The value at the end of a chain of map keys.
    pub fn at<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Option<&Data> {
        path.into_iter().try_fold(self, Self::get)
    }
}

impl From<bool> for Data {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Data {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<f64> for Data {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<String> for Data {
    fn from(text: String) -> Self {
        Self::Str(text.into())
    }
}

impl From<Vec<Data>> for Data {
    fn from(items: Vec<Data>) -> Self {
        Self::List(Arc::new(items))
    }
}

impl From<Map> for Data {
    fn from(map: Map) -> Self {
        Self::Map(Arc::new(map))
    }
}
