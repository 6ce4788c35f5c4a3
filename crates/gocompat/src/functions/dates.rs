//! Dates and durations. As in Go, the local zone is the machine's.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Outcome;
use super::numbers::parse_clamped;
use crate::template::Param::{Any, Str};
use crate::template::{Args, Fault, Function, Run, Value};
use crate::time::{self, Duration, Time};

const HTML_DATE: &str = "2006-01-02";

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("now", &[], |_, run| {
        Ok(Value::object(Time(
            run.recorder.now().to_zoned(TimeZone::system()),
        )))
    }),
    Function::new("date", &[Str, Any], |a, run| {
        format(a.str(0), &a[1], "Local", run)
    }),
    Function::new("dateInZone", &[Str, Any, Str], |a, run| {
        format(a.str(0), &a[1], a.str(2), run)
    }),
    Function::new("htmlDate", &[Any], |a, run| {
        format(HTML_DATE, &a[0], "Local", run)
    }),
    Function::new("htmlDateInZone", &[Any, Str], |a, run| {
        format(HTML_DATE, &a[0], a.str(1), run)
    }),
    Function::new("dateModify", &[Str, Any], |a, _| {
        Time::from_value(&a[1])?.add(Duration::parse(a.str(0)).unwrap_or(Duration(0)))
    }),
    Function::new("mustDateModify", &[Str, Any], |a, _| {
        Time::from_value(&a[1])?
            .add(Duration::parse(a.str(0)).ok_or_else(|| Fault::new("time: invalid duration"))?)
    }),
    Function::new("toDate", &[Str, Str], |a, _| {
        parse(a).unwrap_or_else(|| Ok(Time::zero()))
    }),
    Function::new("mustToDate", &[Str, Str], |a, _| {
        parse(a).unwrap_or_else(|| Err(Fault::new("the text is not a time in that layout")))
    }),
    Function::new("unixEpoch", &[Any], |a, _| {
        Ok(Time::from_value(&a[0])?
            .0
            .timestamp()
            .as_nanosecond()
            .div_euclid(Duration::SECOND.into())
            .to_string()
            .into())
    }),
    Function::new("ago", &[Any], |a, run| {
        Ok(Duration::between(instant(&a[0], run)?, run.recorder.now())
            .round(Duration::SECOND)
            .to_string()
            .into())
    }),
    Function::new("duration", &[Any], |a, _| {
        let seconds = match &a[0] {
            Value::Str(text) => parse_clamped(text),
            Value::Int64(seconds) => *seconds,
            _ => 0,
        };
        Ok(Duration(seconds.wrapping_mul(Duration::SECOND))
            .to_string()
            .into())
    }),
    Function::new("durationRound", &[Any], |a, run| {
        Ok(largest_unit(&a[0], run).into())
    }),
];

/// A time, or seconds since 1970. Sprig takes anything else, floats too, for the present.
fn instant(value: &Value, run: &Run<'_>) -> Result<Timestamp, Fault> {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => {
            Timestamp::from_second(*seconds).map_err(|_| Time::out_of_range())
        }
        _ => Ok(value
            .downcast::<Time>()
            .map_or_else(|| run.recorder.now(), |time| time.0.timestamp())),
    }
}

fn format(layout: &str, value: &Value, zone: &str, run: &Run<'_>) -> Outcome {
    let zone = match zone {
        "Local" => TimeZone::system(),
        "" | "UTC" => TimeZone::UTC,
        _ => TimeZone::get(zone).unwrap_or(TimeZone::UTC),
    };
    Ok(time::format(&instant(value, run)?.to_zoned(zone), layout).into())
}

/// Nothing if the text does not fit the layout.
fn parse(args: Args<'_>) -> Option<Outcome> {
    let (civil, zone) = time::parse(args.str(0), args.str(1), TimeZone::system())?;
    Some(Time::checked(civil.to_zoned(zone)))
}

fn largest_unit(value: &Value, run: &Run<'_>) -> String {
    const DAY: i64 = 24 * Duration::HOUR;
    const UNITS: [(i64, &str); 6] = [
        (365 * DAY, "y"),
        (30 * DAY, "mo"),
        (DAY, "d"),
        (Duration::HOUR, "h"),
        (Duration::MINUTE, "m"),
        (Duration::SECOND, "s"),
    ];
    let duration = match value {
        Value::Str(text) => Duration::parse(text),
        Value::Int64(nanoseconds) => Some(Duration(*nanoseconds)),
        _ => value
            .downcast::<Time>()
            .map(|time| Duration::between(time.0.timestamp(), run.recorder.now())),
    };
    let length = duration.map_or(0, |duration| duration.0.saturating_abs());
    UNITS.iter().find(|(unit, _)| length > *unit).map_or_else(
        || "0s".into(),
        |(unit, name)| format!("{}{name}", length / unit),
    )
}
