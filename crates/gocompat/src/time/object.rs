//! `time.Time` as templates see it.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, Zoned};

use super::layout::{MONTHS, WEEKDAYS};
use super::{Duration, format};
use crate::Data;
use crate::template::Param::{self, Any, Int, Str};
use crate::template::{Args, Fault, Object, Value};

/// The first second of year 1, which Go gives for a time that it could not read.
const ZERO: Timestamp = Timestamp::constant(-62_135_596_800, 0);

pub(crate) struct Time(pub(crate) Zoned);

impl Time {
    pub(crate) fn zero() -> Value {
        Value::object(Self(ZERO.to_zoned(TimeZone::UTC)))
    }

    /// Wraps the result of a calculation, which fails outside the years -9999 to 9999.
    pub(crate) fn checked(time: Result<Zoned, jiff::Error>) -> Result<Value, Fault> {
        time.map(|time| Value::object(Self(time)))
            .map_err(|_| Self::out_of_range())
    }

    pub(crate) fn out_of_range() -> Fault {
        Fault::limit(format!(
            "a time lies outside the limits of {} and {:.0}",
            Timestamp::MIN,
            Timestamp::MAX
        ))
    }

    pub(crate) fn from_value(value: &Value) -> Result<&Self, Fault> {
        value
            .downcast()
            .ok_or_else(|| Fault::new(format!("expected a time.Time; got {}", value.type_name())))
    }

    pub(crate) fn add(&self, duration: Duration) -> Result<Value, Fault> {
        Self::checked(self.0.checked_add(SignedDuration::from_nanos(duration.0)))
    }

    /// As in Go, a day that the month lacks runs over into the next.
    fn add_date(&self, years: i64, months: i64, days: i64) -> Result<Zoned, jiff::Error> {
        let months = Span::new().try_months(years.saturating_mul(12).saturating_add(months))?;
        let days = Span::new().try_days(days.saturating_add(i64::from(self.0.day()) - 1))?;
        self.0
            .datetime()
            .first_of_month()
            .checked_add(months)?
            .checked_add(days)?
            .to_zoned(self.0.time_zone().clone())
    }

    /// Moves to a multiple of `unit` since the zero time.
    fn snap(&self, unit: &Value, to_nearest: bool) -> Result<Value, Fault> {
        let unit = i128::from(Duration::from_value(unit)?.0.max(1));
        let past = (self.0.timestamp().as_nanosecond() - ZERO.as_nanosecond()).rem_euclid(unit);
        self.add(Duration(if to_nearest && past * 2 >= unit {
            unit - past
        } else {
            -past
        } as i64))
    }
}

impl Object for Time {
    fn type_name(&self) -> &str {
        "time.Time"
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        match name {
            "Year" | "Month" | "Day" | "Weekday" | "YearDay" | "Hour" | "Minute" | "Second"
            | "Nanosecond" => Some(&[]),
            "Unix" | "UnixMilli" | "UnixMicro" | "UnixNano" | "UTC" | "Local" | "IsZero"
            | "String" => Some(&[]),
            "Add" | "Sub" | "Round" | "Truncate" | "Before" | "After" | "Equal" | "Compare" => {
                Some(&[Any])
            }
            "Format" => Some(&[Str]),
            "AddDate" => Some(&[Int, Int, Int]),
            _ => None,
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Result<Value, Fault> {
        let (time, args) = (&self.0, Args(args));
        let instant = time.timestamp();
        let other = || Self::from_value(&args[0]).map(|other| other.0.timestamp());
        let since_epoch =
            |unit: i128| Value::Int64(instant.as_nanosecond().div_euclid(unit) as i64);
        let weekday = time.weekday().to_sunday_zero_offset();
        Ok(match name {
            "Year" => Value::Int(time.year().into()),
            "Month" => Value::object(Named(
                "time.Month",
                time.month(),
                MONTHS[time.month() as usize - 1],
            )),
            "Day" => Value::Int(time.day().into()),
            "Weekday" => Value::object(Named("time.Weekday", weekday, WEEKDAYS[weekday as usize])),
            "YearDay" => Value::Int(time.day_of_year().into()),
            "Hour" => Value::Int(time.hour().into()),
            "Minute" => Value::Int(time.minute().into()),
            "Second" => Value::Int(time.second().into()),
            "Nanosecond" => Value::Int(time.subsec_nanosecond().into()),
            "Unix" => since_epoch(1_000_000_000),
            "UnixMilli" => since_epoch(1_000_000),
            "UnixMicro" => since_epoch(1_000),
            "UnixNano" => since_epoch(1),
            "UTC" => Value::object(Self(time.with_time_zone(TimeZone::UTC))),
            "Local" => Value::object(Self(time.with_time_zone(TimeZone::system()))),
            "IsZero" => (instant == ZERO).into(),
            "Add" => self.add(Duration::from_value(&args[0])?)?,
            "AddDate" => Self::checked(self.add_date(args.int(0), args.int(1), args.int(2)))?,
            "Sub" => Value::object(Duration::between(other()?, instant)),
            "Round" => self.snap(&args[0], true)?,
            "Truncate" => self.snap(&args[0], false)?,
            "Before" => (instant < other()?).into(),
            "After" => (instant > other()?).into(),
            "Equal" => (instant == other()?).into(),
            "Compare" => Value::Int(instant.cmp(&other()?) as i64),
            "Format" => format(time, args.str(0)).into(),
            _ => self.display().unwrap_or_default().into(),
        })
    }

    fn display(&self) -> Option<String> {
        Some(format(&self.0, "2006-01-02 15:04:05.999999999 -0700 MST"))
    }

    fn to_data(&self) -> Result<Data, Fault> {
        Ok(Data::Time(self.0.clone().into()))
    }
}

/// A month or a weekday: its Go type, its number and its name.
struct Named(&'static str, i8, &'static str);

impl Object for Named {
    fn type_name(&self) -> &str {
        self.0
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        (name == "String").then_some(&[])
    }

    fn call(&self, _: &str, _: &[Value]) -> Result<Value, Fault> {
        Ok(self.2.into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int(self.1.into()))
    }

    fn display(&self) -> Option<String> {
        Some(self.2.into())
    }
}
