//! The values that a template works on.

mod cycles;
mod decoded;
mod dict;
mod list;
mod object;
mod walk;

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use cycles::Cycles;
pub use dict::{Dict, MapMethod, MapType};
pub use list::List;
pub(crate) use list::ListType;
pub use object::Object;

use crate::limits::Walk;
use crate::template::Fault;
use crate::time::Time;
use crate::{Data, Text};

/// A Go value during a render. Clones share their maps, as in Go. It stays on its thread.
///
/// `From<Data>` takes constant time: maps and lists are unpacked as they are read.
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
    /// `uint8`.
    Byte(u8),
    /// `float64`.
    Float(f64),
    /// `complex128`.
    Complex(f64, f64),
    /// `string`. See [`crate::bytes`] for those that are not UTF-8.
    Str(Text),
    /// `[]byte`.
    Bytes(Arc<[u8]>),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Dict(Dict),
    /// A struct, or another type with methods.
    Object(Rc<dyn Object>),
}

/// The Go type that [`Data::Int`] takes on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IntType {
    Int,
    Int64,
}

impl Value {
    fn unpack(data: &Data, ints: IntType) -> Self {
        match data {
            Data::Null => Self::Nil,
            Data::Bool(flag) => Self::Bool(*flag),
            Data::Int(number) if ints == IntType::Int => Self::Int(*number),
            Data::Int(number) => Self::Int64(*number),
            Data::Uint(number) => Self::Uint(*number),
            Data::Float(number) => Self::Float(*number),
            Data::Str(text) => Self::Str(text.clone()),
            Data::Time(time) => Self::object(Time(jiff::Zoned::clone(time))),
            Data::List(items) => Self::List(List::over(items.clone(), ints)),
            Data::Map(map) => Self::Dict(Dict::over(map.clone(), ints)),
        }
    }

    /// As `From<Data>`, but integers are `int64`, as helm's `--set` makes them, and not `int`.
    pub fn with_int64(data: Data) -> Self {
        Self::unpack(&data, IntType::Int64)
    }

    /// Wraps a host's object.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    /// A `[]string`.
    pub fn strings<T: Into<Text>>(items: impl IntoIterator<Item = T>) -> Self {
        let items = items
            .into_iter()
            .map(|item| Self::Str(item.into()))
            .collect();
        Self::List(List::new(ListType::Strings, items))
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) => Some(text),
            _ => None,
        }
    }

    /// The map, if this is one.
    pub fn as_dict(&self) -> Option<&Dict> {
        match self {
            Self::Dict(dict) => Some(dict),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Self::List(list) => Some(list.items()),
            _ => None,
        }
    }

    /// The host's object, if this is one of that type.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// Whether this is `nil`. A nil map or slice is not.
    pub(crate) fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// Whether `if` takes this for true.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint(number) => *number != 0,
            Self::Byte(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => list.len() != 0,
            Self::Dict(dict) => !dict.is_empty(),
            Self::Object(object) => object.underlying().is_none_or(|plain| plain.is_true()),
        }
    }

    /// The type as `%T` shows it.
    pub fn type_name(&self) -> &str {
        match self {
            Self::Nil => "<nil>",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.list_type().name(),
            Self::Dict(dict) => dict.map_type().name,
            Self::Object(object) => object.type_name(),
            _ => self.kind(),
        }
    }

    /// The kind of type, as Sprig's `kindOf` names it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint(_) => "uint64",
            Self::Byte(_) => "uint8",
            Self::Float(_) => "float64",
            Self::Complex(..) => "complex128",
            Self::Str(_) => "string",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Dict(_) => "map",
            Self::Object(object) if object.type_name().starts_with('*') => "ptr",
            Self::Object(object) => object.underlying().map_or("struct", |plain| plain.kind()),
        }
    }

    /// The value without its named type, as reflection sees it.
    pub(crate) fn plain(&self) -> std::borrow::Cow<'_, Self> {
        match self {
            Self::Object(object) if let Some(plain) = object.underlying() => {
                std::borrow::Cow::Owned(plain)
            }
            _ => std::borrow::Cow::Borrowed(self),
        }
    }

    /// The items of any kind of slice.
    pub(crate) fn to_list(&self) -> Result<Option<List>, Fault> {
        Ok(match &*self.plain() {
            Self::List(list) => Some(list.clone()),
            Self::Bytes(bytes) => {
                crate::limits::check_items(bytes.len())?;
                Some(List::new(
                    ListType::Bytes,
                    bytes.iter().copied().map(Self::Byte).collect(),
                ))
            }
            _ => None,
        })
    }

    /// The value as JSON and YAML encoders see it. Subtrees that no template changed are shared.
    pub fn to_data(&self) -> Result<Data, Fault> {
        self.pack(&mut Walk::default())
    }

    /// The value as `%v` shows it.
    pub fn to_text(&self) -> Result<Text, Fault> {
        if let Self::Str(text) = self {
            return Ok(text.clone());
        }
        let mut out = String::new();
        crate::fmt::write_value(&mut out, self)?;
        Ok(out.into())
    }
}

/// Shows the type alone, since the content may be secret or endless.
impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Value({})", self.type_name())
    }
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self::unpack(&data, IntType::Int)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Str(text.into())
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        Self::Str(text)
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Self::List(List::new(ListType::Any, items))
    }
}

impl From<Dict> for Value {
    fn from(dict: Dict) -> Self {
        Self::Dict(dict)
    }
}
