//! Defaults, conditions and reflection.

use crate::limits::Walk;
use crate::template::Param::{Any, Bool, Str};
use crate::template::{Cause, Function, Value};

// What Sprig calls empty is exactly what `if` takes for false.
pub(super) const FUNCTIONS: &[Function] = &[
    Function::variadic("default", &[Any], Any, |a, _| {
        Ok(a.get(1)
            .filter(|given| given.is_true())
            .unwrap_or(&a[0])
            .clone())
    }),
    Function::new("empty", &[Any], |a, _| Ok((!a[0].is_true()).into())),
    Function::variadic("coalesce", &[], Any, |a, _| {
        Ok(a.iter()
            .find(|value| value.is_true())
            .cloned()
            .unwrap_or_default())
    }),
    Function::variadic("all", &[], Any, |a, _| {
        Ok(a.iter().all(Value::is_true).into())
    }),
    Function::variadic("any", &[], Any, |a, _| {
        Ok(a.iter().any(Value::is_true).into())
    }),
    Function::new("ternary", &[Any, Any, Bool], |a, _| {
        Ok(a[usize::from(!a[2].is_true())].clone())
    }),
    Function::new("fail", &[Str], |a, _| {
        Err(Cause::Fail(a.str(0).into()).into())
    }),
    Function::new("typeOf", &[Any], |a, _| Ok(a[0].type_name().into())),
    Function::new("typeIs", &[Str, Any], |a, _| {
        Ok((a.str(0) == a[1].type_name()).into())
    }),
    Function::new("typeIsLike", &[Str, Any], |a, _| {
        let name = a[1].type_name();
        Ok((a.str(0) == name || Some(a.str(0)) == name.strip_prefix('*')).into())
    }),
    Function::new("kindOf", &[Any], |a, _| Ok(a[0].kind().into())),
    Function::new("kindIs", &[Str, Any], |a, _| {
        Ok((a.str(0) == a[1].kind()).into())
    }),
    Function::new("deepEqual", &[Any, Any], |a, _| {
        Ok(a[0].deep_equal(&a[1], &mut Walk::default())?.into())
    }),
    Function::new("deepCopy", &[Any], |a, _| match &a[0] {
        Value::Nil => Err(crate::template::Fault::new("cannot copy nil")),
        value => value.deep_copy(&mut Walk::default()),
    }),
];
