//! text/template's comparisons. Integers of any type compare with each other, but not with floats.

use std::rc::Rc;

use crate::bytes;
use crate::limits::Walk;
use crate::template::Param::Any;
use crate::template::{Fault, Function, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("eq", &[Any], Any, |a, _| {
        Ok(equals_any(&a[0], &a[1..])?.into())
    }),
    Function::new("ne", &[Any, Any], |a, _| Ok((!equal(&a[0], &a[1])?).into())),
    Function::new("lt", &[Any, Any], |a, _| Ok(less(&a[0], &a[1])?.into())),
    Function::new("le", &[Any, Any], |a, _| Ok(at_most(&a[0], &a[1])?.into())),
    Function::new("gt", &[Any, Any], |a, _| {
        Ok((!at_most(&a[0], &a[1])?).into())
    }),
    Function::new("ge", &[Any, Any], |a, _| Ok((!less(&a[0], &a[1])?).into())),
];

pub(super) fn integer(value: &Value) -> Option<i128> {
    match value {
        Value::Int(number) | Value::Int64(number) => Some((*number).into()),
        Value::Uint(number) => Some((*number).into()),
        Value::Byte(number) => Some((*number).into()),
        _ => None,
    }
}

fn incompatible(a: &Value, b: &Value) -> Fault {
    Fault::new(format!(
        "incompatible types for comparison: {} and {}",
        a.type_name(),
        b.type_name()
    ))
}

fn equals_any(value: &Value, others: &[Value]) -> Result<bool, Fault> {
    if others.is_empty() {
        return Err(Fault::new("missing argument for comparison"));
    }
    others
        .iter()
        .try_fold(false, |found, other| Ok(found || equal(value, other)?))
}

fn is_nil(value: &Value) -> bool {
    match value {
        Value::List(list) => list.is_nil(),
        Value::Dict(dict) => dict.is_nil(),
        _ => value.is_nil(),
    }
}

fn equal(first: &Value, second: &Value) -> Result<bool, Fault> {
    let (a, b) = (first.plain(), second.plain());
    match (&*a, &*b) {
        (Value::Str(a), Value::Str(b)) => Ok(a == b),
        (a, b) if let (Some(a), Some(b)) = (integer(a), integer(b)) => Ok(a == b),
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil(other)),
        (a, b) if a.kind() != b.kind() => Err(incompatible(first, second)),
        (a, b) if is_nil(a) || is_nil(b) => Ok(is_nil(a) && is_nil(b)),
        (Value::Bytes(_) | Value::List(_) | Value::Dict(_), _) => Err(Fault::new(format!(
            "non-comparable type {}",
            second.type_name()
        ))),
        (Value::Object(a), Value::Object(b)) if first.kind() == "ptr" => Ok(Rc::ptr_eq(a, b)),
        (a, b) => a.deep_equal(b, &mut Walk::default()),
    }
}

fn less(first: &Value, second: &Value) -> Result<bool, Fault> {
    match (&*first.plain(), &*second.plain()) {
        (Value::Str(a), Value::Str(b)) => Ok(bytes::from_text(a) < bytes::from_text(b)),
        (Value::Float(a), Value::Float(b)) => Ok(a < b),
        (a, b) if let (Some(a), Some(b)) = (integer(a), integer(b)) => Ok(a < b),
        (a, b) if a.kind() != b.kind() => Err(incompatible(first, second)),
        _ => Err(Fault::new(format!(
            "invalid type for comparison: {}",
            first.type_name()
        ))),
    }
}

fn at_most(a: &Value, b: &Value) -> Result<bool, Fault> {
    Ok(less(a, b)? || equal(a, b)?)
}
