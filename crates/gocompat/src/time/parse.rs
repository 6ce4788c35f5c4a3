//! `time.ParseInLocation`.

use jiff::Zoned;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

use super::layout::{Field, MONTHS, Piece, WEEKDAYS, offset_parts, pieces, spelled};

/// Reads a time that is written in `layout`. One that names no zone is in `local`.
pub(crate) fn parse(layout: &str, text: &str, local: TimeZone) -> Option<(DateTime, TimeZone)> {
    let mut reader = Reader {
        rest: text,
        ..Reader::default()
    };
    let mut pieces = pieces(layout).peekable();
    while let Some(piece) = pieces.next() {
        reader.piece(piece)?;
        // Seconds may have a fraction even if the layout shows none.
        if matches!(piece, Piece::Number(Field::Second, ..))
            && !matches!(pieces.peek(), Some(Piece::Fraction(_)))
        {
            reader.fraction(".9")?;
        }
    }
    let civil = reader.civil().filter(|_| reader.rest.is_empty())?;
    let is_local = |offset| {
        civil
            .to_zoned(local.clone())
            .is_ok_and(|time: Zoned| time.offset() == offset)
    };
    let zone = match reader.zone {
        Zone::Unstated => local,
        Zone::Named(name)
            if civil
                .to_zoned(local.clone())
                .is_ok_and(|time| super::format(&time, "MST") == name) =>
        {
            local
        }
        Zone::Utc | Zone::Named(_) => TimeZone::UTC,
        Zone::Offset(offset) if is_local(offset) => local,
        Zone::Offset(offset) => TimeZone::fixed(offset),
    };
    Some((civil, zone))
}

#[derive(Clone, Copy, Default)]
enum Zone<'a> {
    #[default]
    Unstated,
    Utc,
    Named(&'a str),
    Offset(Offset),
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i16,
    month: Option<i8>,
    day: Option<i8>,
    year_day: Option<i16>,
    hour: i8,
    minute: i8,
    second: i8,
    nanosecond: i32,
    afternoon: Option<bool>,
    zone: Zone<'a>,
    after_space: bool,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, prefix: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(prefix)?;
        Some(())
    }

    fn take(&mut self, least: usize, most: usize, wanted: fn(&u8) -> bool) -> Option<&'a str> {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.bytes().take(most).take_while(wanted).count());
        self.rest = rest;
        (taken.len() >= least).then_some(taken)
    }

    fn name(&mut self, names: &[&str], long: bool) -> Option<usize> {
        let starts_with = |name: &str| {
            self.rest
                .get(..name.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        let index = names
            .iter()
            .position(|name| starts_with(spelled(name, long)))?;
        self.rest = &self.rest[spelled(names[index], long).len()..];
        Some(index)
    }

    fn piece(&mut self, piece: Piece<'_>) -> Option<()> {
        let after_space =
            std::mem::replace(&mut self.after_space, matches!(piece, Piece::Literal(' ')));
        match piece {
            Piece::Literal(' ') => {
                _ = self.take(
                    usize::from(!after_space && !self.rest.is_empty()),
                    usize::MAX,
                    |byte| *byte == b' ',
                )?
            }
            Piece::Literal(c) => self.eat(c.encode_utf8(&mut [0; 4]))?,
            Piece::Number(field, width, filler) => self.number(field, width, filler)?,
            Piece::MonthName { long } => self.month = Some(self.name(&MONTHS, long)? as i8 + 1),
            Piece::WeekdayName { long } => _ = self.name(&WEEKDAYS, long)?,
            Piece::Meridiem(words) => {
                self.afternoon = Some(words.iter().position(|word| self.eat(word).is_some())? == 1)
            }
            Piece::ZoneName if self.eat("UTC").is_some() => self.zone = Zone::Utc,
            Piece::ZoneName => {
                let name = self.take(3, 5, u8::is_ascii_uppercase)?;
                if matches!(self.zone, Zone::Unstated) {
                    self.zone = Zone::Named(name);
                }
            }
            Piece::Offset(form) if form.starts_with('Z') && self.eat("Z").is_some() => {
                self.zone = Zone::Utc
            }
            Piece::Offset(form) => self.zone = Zone::Offset(self.offset(form)?),
            Piece::Fraction(form) => self.fraction(form)?,
        }
        Some(())
    }

    fn number(&mut self, field: Field, width: usize, filler: char) -> Option<()> {
        if filler == ' ' {
            self.take(0, width - 1, |byte| *byte == b' ');
        }
        let least = if filler == ' ' || field == Field::Hour {
            1
        } else {
            width
        };
        let number: i16 = self
            .take(least, width.max(2), u8::is_ascii_digit)?
            .parse()
            .ok()?;
        match field {
            Field::Year => self.year = number,
            Field::ShortYear => self.year = number + if number >= 69 { 1900 } else { 2000 },
            Field::Month => self.month = Some(number as i8),
            Field::Day => self.day = Some(number as i8),
            Field::YearDay => self.year_day = Some(number),
            Field::Hour12 if number > 12 => return None,
            Field::Hour | Field::Hour12 => self.hour = number as i8,
            Field::Minute => self.minute = number as i8,
            Field::Second => self.second = number as i8,
        }
        Some(())
    }

    fn fraction(&mut self, form: &str) -> Option<()> {
        let is_optional = form.ends_with('9');
        if !matches!(self.rest.as_bytes(), [b'.' | b',', b'0'..=b'9', ..]) {
            return is_optional.then_some(());
        }
        self.rest = &self.rest[1..];
        let (least, most) = if is_optional {
            (1, usize::MAX)
        } else {
            (form.len() - 1, form.len() - 1)
        };
        self.nanosecond = format!("{:0<9.9}", self.take(least, most, u8::is_ascii_digit)?)
            .parse()
            .ok()?;
        Some(())
    }

    fn offset(&mut self, form: &str) -> Option<Offset> {
        let sign = if self.take(1, 1, |byte| matches!(byte, b'+' | b'-'))? == "-" {
            -1
        } else {
            1
        };
        let (count, separator) = offset_parts(form);
        let mut seconds = 0;
        for (index, (unit, most)) in [(3600, 24), (60, 60), (1, 60)]
            .into_iter()
            .take(count)
            .enumerate()
        {
            self.eat(if index == 0 { "" } else { separator })?;
            seconds += unit
                * self
                    .take(2, 2, u8::is_ascii_digit)?
                    .parse::<i32>()
                    .ok()
                    .filter(|part| *part <= most)?;
        }
        Offset::from_seconds(sign * seconds).ok()
    }

    fn civil(&self) -> Option<DateTime> {
        let mut date = Date::new(self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok()?;
        if let Some(year_day) = self.year_day {
            date = date.with().day_of_year(year_day).build().ok()?;
            if self.month.is_some_and(|month| month != date.month())
                || self.day.is_some_and(|day| day != date.day())
            {
                return None;
            }
        }
        let hour = match (self.afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        Some(date.to_datetime(Time::new(hour, self.minute, self.second, self.nanosecond).ok()?))
    }
}
