//! The timestamps that Go's YAML knows.

use std::ops::RangeInclusive;

use jiff::Zoned;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

/// Reads `2006-1-2`, `2006-1-2 15:4:5.9` or `2006-1-2T15:4:5.9Z07:00`.
pub(super) fn parse(text: &str) -> Option<Zoned> {
    let mut rest = Fields(text);
    let year = rest.number(4..=4)?;
    let month = rest.after('-')?.number(1..=2)?;
    let day = rest.after('-')?.number(1..=2)?;
    let (mut clock, mut nanoseconds, mut offset) = ([0; 3], 0, 0);
    if !rest.0.is_empty() {
        let zoned = rest.after('T').is_some() || rest.after('t').is_some();
        if !zoned {
            rest.0 = rest.after(' ')?.0.trim_start_matches(' ');
        }
        clock = [
            rest.number(1..=2)?,
            rest.after(':')?.number(1..=2)?,
            rest.after(':')?.number(1..=2)?,
        ];
        if rest.after('.').is_some() || rest.after(',').is_some() {
            let digits = rest.digits(1..=usize::MAX)?;
            nanoseconds = format!("{digits:0<9.9}").parse().ok()?;
        }
        if zoned && rest.after('Z').is_none() {
            let sign = if rest.after('-').is_some() {
                -1
            } else {
                rest.after('+').map(|_| 1)?
            };
            let hours = rest.number(2..=2).filter(|hours| *hours <= 24)?;
            let minutes = rest
                .after(':')?
                .number(2..=2)
                .filter(|minutes| *minutes <= 60)?;
            offset = sign * (i32::from(hours) * 60 + i32::from(minutes)) * 60;
        }
    }
    if !rest.0.is_empty() {
        return None;
    }
    let [hour, minute, second] = clock.map(|field| field as i8);
    let time = DateTime::new(
        year,
        month as i8,
        day as i8,
        hour,
        minute,
        second,
        nanoseconds,
    )
    .ok()?;
    let zone = TimeZone::fixed(Offset::from_seconds(offset).ok()?);
    time.to_zoned(zone).ok()
}

struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn after(&mut self, separator: char) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(separator)?;
        Some(self)
    }

    fn digits(&mut self, lengths: RangeInclusive<usize>) -> Option<&'a str> {
        let length = self.0.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        lengths.contains(&length).then_some(digits)
    }

    fn number(&mut self, lengths: RangeInclusive<usize>) -> Option<i16> {
        self.digits(lengths)?.parse().ok()
    }
}
