//! Functions: their signatures, and Go's rules for what may be passed to them.

use super::{Dict, Fault, List, MapType, Run, Value};
use crate::Text;
use crate::limits::READ_BYTES_PER_STEP;
use crate::value::ListType;

/// The Go type of a parameter. Arguments are checked by Go's rules before a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// `interface{}`.
    Any,
    /// `string`: arrives as [`Value::Str`].
    Str,
    /// `bool`.
    Bool,
    /// `int`: arrives as [`Value::Int`].
    Int,
    /// `float64`.
    Float,
    /// `map[string]interface{}`: arrives as [`Value::Dict`].
    Dict,
    /// `[]interface{}`: arrives as [`Value::List`].
    List,
}

impl Param {
    pub(super) fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Str => "string",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float64",
            Self::Dict => MapType::ANY.name,
            Self::List => ListType::Any.name(),
        }
    }

    /// Checks an argument. Having no value passes for a nil map or list; a nil from a map does not.
    #[inline]
    pub(super) fn admit(self, arg: Option<Value>) -> Result<Value, Fault> {
        match (self, arg) {
            (Self::Any, arg) => Ok(arg.unwrap_or_default()),
            (Self::Str, Some(value @ Value::Str(_)))
            | (Self::Bool, Some(value @ Value::Bool(_)))
            | (Self::Int, Some(value @ Value::Int(_)))
            | (Self::Float, Some(value @ Value::Float(_))) => Ok(value),
            (Self::Dict, Some(Value::Dict(dict))) if !dict.map_type().holds_strings() => {
                Ok(dict.with_type(MapType::ANY).into())
            }
            (_, arg) => self.admit_unusual(arg),
        }
    }

    fn admit_unusual(self, arg: Option<Value>) -> Result<Value, Fault> {
        let expected = self.type_name();
        match arg {
            None if self == Self::Dict => Ok(Dict::nil().into()),
            None if self == Self::List => Ok(Value::List(List::nil(ListType::Any))),
            None => Err(Fault::new(format!("invalid value; expected {expected}"))),
            Some(value) if value.type_name() == expected => Ok(value.plain().into_owned()),
            Some(value) => {
                let got = if value.is_nil() {
                    "nil"
                } else {
                    value.type_name()
                };
                Err(Fault::new(format!(
                    "wrong type for value; expected {expected}; got {got}"
                )))
            }
        }
    }
}

/// The name and parameters of a host's function.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub(super) name: &'static str,
    params: &'static [Param],
    rest: Option<Param>,
    /// How many bytes of its string arguments the function reads in one step.
    pub(crate) bytes_per_step: usize,
}

impl Signature {
    /// A function with a fixed number of parameters.
    pub const fn new(name: &'static str, params: &'static [Param]) -> Self {
        Self {
            name,
            params,
            rest: None,
            bytes_per_step: READ_BYTES_PER_STEP,
        }
    }

    /// Lets any number of `rest` follow.
    pub const fn variadic(mut self, rest: Param) -> Self {
        self.rest = Some(rest);
        self
    }

    pub(super) fn param(&self, index: usize) -> Param {
        self.params
            .get(index)
            .copied()
            .or(self.rest)
            .unwrap_or(Param::Any)
    }

    pub(super) fn check_count(&self, name: &str, got: usize) -> Result<(), Fault> {
        let want = self.params.len();
        if got == want || (got > want && self.rest.is_some()) {
            return Ok(());
        }
        let at_least = if self.rest.is_some() { "at least " } else { "" };
        Err(Fault::new(format!(
            "wrong number of args for {name}: want {at_least}{want} got {got}"
        )))
    }
}

pub(crate) type Native = fn(Args<'_>, &mut Run<'_>) -> Result<Value, Fault>;

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Native(Native),
    Host,
    /// `and` and `or`: gives the first argument of this truth, without evaluating the rest.
    FirstThatIs(bool),
}

#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub(crate) signature: Signature,
    pub(crate) body: Body,
}

impl Function {
    pub(crate) const fn new(name: &'static str, params: &'static [Param], body: Native) -> Self {
        Self {
            signature: Signature::new(name, params),
            body: Body::Native(body),
        }
    }

    pub(crate) const fn variadic(
        name: &'static str,
        params: &'static [Param],
        rest: Param,
        body: Native,
    ) -> Self {
        Self {
            signature: Signature::new(name, params).variadic(rest),
            body: Body::Native(body),
        }
    }
}

/// Arguments that fit a signature. An accessor of the wrong type gives that type's zero.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a>(pub(crate) &'a [Value]);

impl<'a> Args<'a> {
    pub(crate) fn str(self, index: usize) -> &'a str {
        self.0[index].as_str().unwrap_or_default()
    }

    pub(crate) fn text(self, index: usize) -> Text {
        match &self.0[index] {
            Value::Str(text) => text.clone(),
            _ => Text::default(),
        }
    }

    pub(crate) fn bytes(self, index: usize) -> std::borrow::Cow<'a, [u8]> {
        crate::bytes::from_text(self.str(index))
    }

    pub(crate) fn int(self, index: usize) -> i64 {
        match self.0[index] {
            Value::Int(number) => number,
            _ => 0,
        }
    }

    pub(crate) fn dict(self, index: usize) -> Dict {
        self.0[index].as_dict().cloned().unwrap_or_default()
    }
}

impl std::ops::Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0
    }
}
