//! Layouts, which show how Monday 2 January 2006, 15:04:05 at -0700 would be written.

use std::fmt::Write;

use jiff::Zoned;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    YearDay,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Literal(char),
    /// A field, its width, and what fills it.
    Number(Field, usize, char),
    MonthName {
        long: bool,
    },
    WeekdayName {
        long: bool,
    },
    /// The words for morning and afternoon.
    Meridiem([&'static str; 2]),
    ZoneName,
    /// As written, such as `Z07:00`.
    Offset(&'a str),
    /// As written, such as `.000` or `,999`.
    Fraction(&'a str),
}

/// Longer spellings come before those that they start with.
const WORDS: &[(&str, Piece<'static>)] = &[
    ("January", Piece::MonthName { long: true }),
    ("Jan", Piece::MonthName { long: false }),
    ("Monday", Piece::WeekdayName { long: true }),
    ("Mon", Piece::WeekdayName { long: false }),
    ("MST", Piece::ZoneName),
    ("PM", Piece::Meridiem(["AM", "PM"])),
    ("pm", Piece::Meridiem(["am", "pm"])),
    ("2006", Piece::Number(Field::Year, 4, '0')),
    ("002", Piece::Number(Field::YearDay, 3, '0')),
    ("__2", Piece::Number(Field::YearDay, 3, ' ')),
    ("_2", Piece::Number(Field::Day, 2, ' ')),
    ("01", Piece::Number(Field::Month, 2, '0')),
    ("02", Piece::Number(Field::Day, 2, '0')),
    ("03", Piece::Number(Field::Hour12, 2, '0')),
    ("04", Piece::Number(Field::Minute, 2, '0')),
    ("05", Piece::Number(Field::Second, 2, '0')),
    ("06", Piece::Number(Field::ShortYear, 2, '0')),
    ("15", Piece::Number(Field::Hour, 2, '0')),
    ("1", Piece::Number(Field::Month, 1, '0')),
    ("2", Piece::Number(Field::Day, 1, '0')),
    ("3", Piece::Number(Field::Hour12, 1, '0')),
    ("4", Piece::Number(Field::Minute, 1, '0')),
    ("5", Piece::Number(Field::Second, 1, '0')),
];

/// The piece that a layout starts with, and its length.
fn first_piece(layout: &str) -> Option<(Piece<'_>, usize)> {
    let first = layout.chars().next()?;
    let after = &layout[first.len_utf8()..];
    if matches!(first, '-' | 'Z')
        && let Some(form) = ["070000", "07:00:00", "0700", "07:00", "07"]
            .iter()
            .find(|form| after.starts_with(**form))
    {
        return Some((Piece::Offset(&layout[..=form.len()]), form.len() + 1));
    }
    if matches!(first, '.' | ',')
        && let Some(digit) = after
            .chars()
            .next()
            .filter(|digit| matches!(digit, '0' | '9'))
        && let rest = after.trim_start_matches(digit)
        && !rest.starts_with(|c: char| c.is_ascii_digit())
    {
        let length = layout.len() - rest.len();
        return Some((Piece::Fraction(&layout[..length]), length));
    }
    let word = WORDS
        .iter()
        .find(|(word, _)| match (*word, layout.strip_prefix(word)) {
            (_, None) => false,
            ("Jan" | "Mon", Some(rest)) => !rest.starts_with(|c: char| c.is_ascii_lowercase()),
            ("_2", Some(rest)) => !rest.starts_with("006"),
            _ => true,
        });
    Some(word.map_or(
        (Piece::Literal(first), first.len_utf8()),
        |(word, piece)| (*piece, word.len()),
    ))
}

pub(super) fn pieces(mut layout: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(layout)?;
        layout = &layout[length..];
        Some(piece)
    })
}

pub(super) fn spelled(name: &str, long: bool) -> &str {
    if long { name } else { &name[..3] }
}

/// `Time.Format`.
pub(crate) fn format(time: &Zoned, layout: &str) -> String {
    let mut out = String::new();
    for piece in pieces(layout) {
        match piece {
            Piece::Literal(c) => out.push(c),
            Piece::Number(field, width, ' ') => _ = write!(out, "{:width$}", number(time, field)),
            Piece::Number(field, width, _) => _ = write!(out, "{:0width$}", number(time, field)),
            Piece::MonthName { long } => {
                out.push_str(spelled(MONTHS[time.month() as usize - 1], long))
            }
            Piece::WeekdayName { long } => {
                out.push_str(spelled(
                    WEEKDAYS[time.weekday().to_sunday_zero_offset() as usize],
                    long,
                ));
            }
            Piece::Meridiem(words) => out.push_str(words[usize::from(time.hour() >= 12)]),
            Piece::ZoneName
                if time
                    .time_zone()
                    .to_fixed_offset()
                    .is_ok_and(|offset| !offset.is_zero()) =>
            {
                write_offset(&mut out, time.offset().seconds(), "-0700");
            }
            Piece::ZoneName => out.push_str(
                time.time_zone()
                    .to_offset_info(time.timestamp())
                    .abbreviation(),
            ),
            Piece::Offset(form) => write_offset(&mut out, time.offset().seconds(), form),
            Piece::Fraction(form) => {
                let nanoseconds = format!("{:09}", time.subsec_nanosecond());
                let digits = &nanoseconds[..(form.len() - 1).min(9)];
                let digits = if form.ends_with('9') {
                    digits.trim_end_matches('0')
                } else {
                    digits
                };
                if !digits.is_empty() {
                    out.extend([&form[..1], digits]);
                }
            }
        }
    }
    out
}

fn number(time: &Zoned, field: Field) -> i16 {
    match field {
        Field::Year => time.year(),
        Field::ShortYear => time.year().max(0) % 100,
        Field::Month => time.month().into(),
        Field::Day => time.day().into(),
        Field::YearDay => time.day_of_year(),
        Field::Hour => time.hour().into(),
        Field::Hour12 => ((time.hour() + 11) % 12 + 1).into(),
        Field::Minute => time.minute().into(),
        Field::Second => time.second().into(),
    }
}

/// How many of hours, minutes and seconds an offset's form has, and what stands between them.
pub(super) fn offset_parts(form: &str) -> (usize, &'static str) {
    (
        form.bytes().filter(u8::is_ascii_digit).count() / 2,
        if form.contains(':') { ":" } else { "" },
    )
}

fn write_offset(out: &mut String, seconds: i32, form: &str) {
    if seconds == 0 && form.starts_with('Z') {
        return out.push('Z');
    }
    let (count, separator) = offset_parts(form);
    let parts = [
        seconds.abs() / 3600,
        seconds.abs() / 60 % 60,
        seconds.abs() % 60,
    ]
    .map(|part| format!("{part:02}"));
    out.push(if seconds < 0 { '-' } else { '+' });
    out.push_str(&parts[..count].join(separator));
}
