//! `time.Duration`.

use std::fmt;

use crate::template::{Fault, Object, Param, Value};

/// A number of nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Duration(pub(crate) i64);

impl Duration {
    pub(crate) const SECOND: i64 = 1_000_000_000;
    pub(crate) const MINUTE: i64 = 60 * Self::SECOND;
    pub(crate) const HOUR: i64 = 60 * Self::MINUTE;

    /// The time from `earlier` to `later`, or the nearest that fits.
    pub(crate) fn between(earlier: jiff::Timestamp, later: jiff::Timestamp) -> Self {
        Self(
            (later.as_nanosecond() - earlier.as_nanosecond())
                .clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        )
    }

    /// `time.ParseDuration`: numbers with units, such as `-1.5h30m`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        if rest == "0" {
            return Some(Self(0));
        }
        let in_number = |c: char| c.is_ascii_digit() || c == '.';
        let mut total: i128 = 0;
        loop {
            let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
            let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
            let unit = match unit {
                "ns" => 1,
                "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
                "ms" => 1_000_000,
                "s" => Self::SECOND,
                "m" => Self::MINUTE,
                "h" => Self::HOUR,
                _ => return None,
            };
            number.parse::<f64>().ok()?;
            let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
            let fraction: i128 = format!("{fraction:0<18.18}").parse().ok()?;
            let whole: i64 = format!("0{whole}").parse().ok()?;
            total = total.checked_add(
                i128::from(whole) * i128::from(unit)
                    + fraction * i128::from(unit) / 10_i128.pow(18),
            )?;
            rest = after;
            if rest.is_empty() {
                return i64::try_from(if text.starts_with('-') { -total } else { total })
                    .ok()
                    .map(Self);
            }
        }
    }

    /// A duration, or a number that is written in its place.
    pub(super) fn from_value(value: &Value) -> Result<Self, Fault> {
        match (value, value.downcast::<Self>()) {
            (_, Some(duration)) => Ok(*duration),
            (Value::Int(nanoseconds), _) => Ok(Self(*nanoseconds)),
            (Value::Float(nanoseconds), _) => Ok(Self(*nanoseconds as i64)),
            _ => Err(Fault::new(format!(
                "expected a time.Duration; got {}",
                value.type_name()
            ))),
        }
    }

    /// The nearest multiple of `unit`, with halves away from zero.
    pub(crate) fn round(self, unit: i64) -> Self {
        if unit <= 0 {
            return self;
        }
        let left_over = self.0 % unit;
        let carry = if left_over.unsigned_abs() * 2 >= unit.unsigned_abs() {
            unit * left_over.signum()
        } else {
            0
        };
        Self((self.0 - left_over).saturating_add(carry))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 0 {
            f.write_str("-")?;
        }
        let total = self.0.unsigned_abs();
        let (hours, minutes) = (total / Self::HOUR as u64, total / Self::MINUTE as u64 % 60);
        if hours > 0 {
            write!(f, "{hours}h")?;
        }
        if hours > 0 || minutes > 0 {
            write!(f, "{minutes}m")?;
        }
        let (places, unit) = match total {
            1..1_000 => (0, "ns"),
            1_000..1_000_000 => (3, "\u{b5}s"),
            1_000_000..1_000_000_000 => (6, "ms"),
            _ => (9, "s"),
        };
        let (rest, scale) = (total % Self::MINUTE as u64, 10_u64.pow(places as u32));
        let fraction = format!(".{:0places$}", rest % scale);
        write!(
            f,
            "{}{}{unit}",
            rest / scale,
            fraction.trim_end_matches('0').trim_end_matches('.')
        )
    }
}

impl Object for Duration {
    fn type_name(&self) -> &str {
        "time.Duration"
    }

    fn method(&self, name: &str) -> Option<&'static [Param]> {
        match name {
            "Hours" | "Minutes" | "Seconds" | "Milliseconds" | "Microseconds" | "Nanoseconds"
            | "Abs" | "String" => Some(&[]),
            "Round" | "Truncate" => Some(&[Param::Any]),
            _ => None,
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Result<Value, Fault> {
        let fractional =
            |unit: i64| Value::Float((self.0 / unit) as f64 + (self.0 % unit) as f64 / unit as f64);
        Ok(match name {
            "Hours" => fractional(Self::HOUR),
            "Minutes" => fractional(Self::MINUTE),
            "Seconds" => fractional(Self::SECOND),
            "Milliseconds" => Value::Int64(self.0 / 1_000_000),
            "Microseconds" => Value::Int64(self.0 / 1_000),
            "Nanoseconds" => Value::Int64(self.0),
            "Abs" => Value::object(Self(self.0.saturating_abs())),
            "Round" => Value::object(self.round(Self::from_value(&args[0])?.0)),
            "Truncate" => {
                Value::object(Self(self.0 - self.0 % Self::from_value(&args[0])?.0.max(1)))
            }
            _ => self.to_string().into(),
        })
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int64(self.0))
    }

    fn display(&self) -> Option<String> {
        Some(self.to_string())
    }
}
