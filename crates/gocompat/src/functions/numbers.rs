//! Arithmetic and conversions. What is not a number counts as zero, and integers wrap around.

use super::decimal::Decimal;
use super::{Outcome, compare};
use crate::template::Param::{Any, Float, Int, Str};
use crate::template::{Args, Fault, Function, List, Value};
use crate::value::ListType;
use crate::{limits, strconv};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |a, _| Ok(Value::Int(to_int(&a[0])))),
    Function::new("int64", &[Any], |a, _| Ok(Value::Int64(to_int(&a[0])))),
    Function::new("float64", &[Any], |a, _| Ok(Value::Float(to_float(&a[0])))),
    Function::new("atoi", &[Str], |a, _| {
        Ok(Value::Int(parse_clamped(a.str(0))))
    }),
    Function::new("toDecimal", &[Any], |a, _| {
        Ok(Value::Int64(
            i64::from_str_radix(&a[0].to_text()?, 8).unwrap_or(0),
        ))
    }),
    Function::new("add1", &[Any], |a, _| {
        Ok(Value::Int64(to_int(&a[0]).wrapping_add(1)))
    }),
    Function::variadic("add", &[], Any, |a, _| fold_ints(a, i64::wrapping_add)),
    Function::new("sub", &[Any, Any], |a, _| fold_ints(a, i64::wrapping_sub)),
    Function::variadic("mul", &[Any], Any, |a, _| fold_ints(a, i64::wrapping_mul)),
    Function::new("div", &[Any, Any], |a, _| divide(a, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |a, _| divide(a, i64::wrapping_rem)),
    Function::variadic("max", &[Any], Any, |a, _| fold_ints(a, i64::max)),
    Function::variadic("min", &[Any], Any, |a, _| fold_ints(a, i64::min)),
    Function::new("add1f", &[Any], |a, _| {
        fold_decimals(&[a[0].clone(), Value::Int(1)], Decimal::add)
    }),
    Function::variadic("addf", &[], Any, |a, _| fold_decimals(&a, Decimal::add)),
    Function::variadic("subf", &[Any], Any, |a, _| {
        fold_decimals(&a, Decimal::subtract)
    }),
    Function::variadic("mulf", &[Any], Any, |a, _| {
        fold_decimals(&a, Decimal::multiply)
    }),
    Function::variadic("divf", &[Any], Any, |a, _| {
        fold_decimals(&a, Decimal::divide)
    }),
    Function::variadic("maxf", &[Any], Any, |a, _| {
        Ok(extreme(a, std::cmp::Ordering::Greater))
    }),
    Function::variadic("minf", &[Any], Any, |a, _| {
        Ok(extreme(a, std::cmp::Ordering::Less))
    }),
    Function::new("ceil", &[Any], |a, _| {
        Ok(Value::Float(to_float(&a[0]).ceil()))
    }),
    Function::new("floor", &[Any], |a, _| {
        Ok(Value::Float(to_float(&a[0]).floor()))
    }),
    Function::variadic("round", &[Any, Int], Float, |a, _| {
        let scale = 10_f64.powi(a.int(1).clamp(-400, 400) as i32);
        let scaled = scale * to_float(&a[0]);
        let rounds_up = scaled.fract() >= a.get(2).map_or(0.5, to_float);
        Ok(Value::Float(
            if rounds_up {
                scaled.ceil()
            } else {
                scaled.floor()
            } / scale,
        ))
    }),
    Function::new("until", &[Int], |a, _| {
        int_list(0, a.int(0), a.int(0).signum())
    }),
    Function::new("untilStep", &[Int, Int, Int], |a, _| {
        int_list(a.int(0), a.int(1), a.int(2))
    }),
    Function::variadic("seq", &[], Int, |a, _| sequence(a)),
];

/// Sprig's `int64`. A string is read in Go's syntax, and may end in `.0`.
pub(super) fn to_int(value: &Value) -> i64 {
    const LIMIT: f64 = -(i64::MIN as f64);
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Float(number) if (-LIMIT..LIMIT).contains(number) => *number as i64,
        // What Go gives on amd64 for a float that is out of range.
        Value::Float(_) => i64::MIN,
        Value::Str(text) => {
            let whole = text
                .trim_end_matches('0')
                .strip_suffix('.')
                .filter(|_| text.ends_with('0'));
            strconv::parse_integer(whole.unwrap_or(text))
                .and_then(|number| number.try_into().ok())
                .unwrap_or(0)
        }
        // A month or a weekday counts as its number, but a duration does not.
        Value::Object(object) if let Some(Value::Int(number)) = object.underlying() => number,
        _ => compare::integer(value).map_or(0, |number| number as i64),
    }
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Float(number) => *number,
        Value::Str(text) => strconv::parse_float(text).unwrap_or(0.0),
        _ => compare::integer(value).map_or(0.0, |number| number as f64),
    }
}

/// `strconv.Atoi` with its error ignored: a number that is too large gives the nearest that fits.
pub(super) fn parse_clamped(text: &str) -> i64 {
    text.parse()
        .unwrap_or_else(|error: std::num::ParseIntError| match error.kind() {
            std::num::IntErrorKind::PosOverflow => i64::MAX,
            std::num::IntErrorKind::NegOverflow => i64::MIN,
            _ => 0,
        })
}

fn fold_ints(args: Args<'_>, combine: fn(i64, i64) -> i64) -> Outcome {
    Ok(Value::Int64(
        args.iter().map(to_int).reduce(combine).unwrap_or(0),
    ))
}

fn divide(args: Args<'_>, combine: fn(i64, i64) -> i64) -> Outcome {
    if to_int(&args[1]) == 0 {
        return Err(Fault::new("integer divide by zero"));
    }
    fold_ints(args, combine)
}

fn fold_decimals(
    values: &[Value],
    combine: fn(Decimal, Decimal) -> Result<Decimal, Fault>,
) -> Outcome {
    let decimals = values.iter().map(|value| Decimal::new(to_float(value)));
    let result = decimals.reduce(|a, b| combine(a?, b?)).transpose()?;
    Ok(Value::Float(
        result.map_or(0.0, |decimal| decimal.to_float()),
    ))
}

fn extreme(args: Args<'_>, wanted: std::cmp::Ordering) -> Value {
    let pick = |a: f64, b: f64| {
        if b.is_nan() || (!a.is_nan() && b.total_cmp(&a) == wanted) {
            b
        } else {
            a
        }
    };
    Value::Float(args.iter().map(to_float).reduce(pick).unwrap_or(0.0))
}

/// From `start` up to or down to `stop`, which is left out. Nothing if `step` leads away.
fn steps(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64>, Fault> {
    let leads_there = step != 0 && stop.cmp(&start) == step.cmp(&0);
    let count = if leads_there {
        stop.abs_diff(start).div_ceil(step.unsigned_abs())
    } else {
        0
    };
    limits::check_items(usize::try_from(count).unwrap_or(usize::MAX))?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn int_list(start: i64, stop: i64, step: i64) -> Outcome {
    Ok(Value::List(List::new(
        ListType::Ints,
        steps(start, stop, step)?.map(Value::Int).collect(),
    )))
}

/// As the `seq` program: the last, the first and the last, or the first, the step and the last.
fn sequence(args: Args<'_>) -> Outcome {
    let (first, step, last) = match args.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if last < first { -1 } else { 1 };
    let numbers = steps(
        first,
        last.wrapping_add(direction),
        step.unwrap_or(direction),
    )?;
    Ok(numbers
        .map(|number| number.to_string())
        .collect::<Vec<_>>()
        .join(" ")
        .into())
}
