//! HCL's functions that print, encode and decode.

use std::sync::LazyLock;

use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Map, fmt, json};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use regex::{Captures, Regex};

use super::convert::{Checked, flag, from_yaml, integer, number, text};
use super::scalars::check_size;

/// `None` if no function here has this name and this many arguments.
pub(super) fn call(name: &str, args: &[Data]) -> Checked<Option<Data>> {
    Ok(Some(match (name, args) {
        ("csvdecode", [s]) => decode_csv(&text(s)?).map_err(|_| "this is not CSV with a header")?,
        ("format", [pattern, rest @ ..]) => format(&text(pattern)?, rest)?.into(),
        ("formatdate", [pattern, time]) => format_date(&text(pattern)?, &parse_time(time)?)?.into(),
        ("formatlist", [pattern, rest @ ..]) => format_list(&text(pattern)?, rest)?.into(),
        ("jsondecode", [s]) => json::parse(&text(s)?).map_err(|_| "this is not JSON")?,
        ("jsonencode", [value]) => encode_json(value)?.into(),
        ("timeadd", [time, duration]) => {
            let duration: SignedDuration = text(duration)?
                .parse()
                .map_err(|_| "this is not a duration")?;
            let later = parse_time(time)?
                .checked_add(duration)
                .map_err(|_| "the time is out of range")?;
            format_date("YYYY-MM-DD'T'hh:mm:ssZ", &later)?.into()
        }
        ("yamldecode", [s]) => {
            from_yaml(&yaml::parse(&text(s)?, Dialect::Helm).map_err(|error| error.to_string())?)
        }
        ("yamlencode", [value]) => encode_yaml(value)?.into(),
        _ => return Ok(None),
    }))
}

fn encode_json(value: &Data) -> Checked<String> {
    json::to_string(value).map_err(|error| error.to_string())
}

/// Block YAML with every string in quotes, and lists flush with their key.
fn encode_yaml(value: &Data) -> Checked<String> {
    fn lines(value: &Data) -> Checked<Vec<String>> {
        let mut all = Vec::new();
        let indented = |line: String| {
            if line.is_empty() {
                line
            } else {
                format!("  {line}")
            }
        };
        match value {
            Data::Map(entries) if !entries.is_empty() => {
                for (key, value) in entries.iter() {
                    let (key, mut inner) = (fmt::quote(key), lines(value)?.into_iter());
                    match value {
                        Data::List(items) if !items.is_empty() => {
                            all.extend([format!("{key}:")].into_iter().chain(inner))
                        }
                        Data::Map(map) if !map.is_empty() => {
                            all.extend([format!("{key}:")].into_iter().chain(inner.map(indented)))
                        }
                        _ => all.extend(
                            inner
                                .next()
                                .map(|first| format!("{key}: {first}"))
                                .into_iter()
                                .chain(inner),
                        ),
                    }
                }
            }
            Data::List(items) if !items.is_empty() => {
                for item in items.iter() {
                    let mut inner = lines(item)?.into_iter();
                    all.extend(inner.next().map(|first| format!("- {first}")));
                    match item {
                        Data::Str(_) => all.extend(inner),
                        _ => all.extend(inner.map(indented)),
                    }
                }
            }
            Data::Str(text) if text.contains('\n') => {
                let block = yaml::to_string(value, Dialect::Kubernetes)
                    .map_err(|error| error.to_string())?;
                all.extend(block.lines().map(str::to_owned));
            }
            Data::Str(text) => all.push(fmt::quote(text)),
            other => all.push(encode_json(other)?),
        }
        Ok(all)
    }
    let is_plain = matches!(value, Data::Null | Data::Bool(_) | Data::Float(_));
    Ok(lines(value)?.join("\n") + if is_plain { "\n...\n" } else { "\n" })
}

fn decode_csv(text: &str) -> Result<Data, csv::Error> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers()?.clone();
    let row = |row: csv::StringRecord| {
        Data::from(
            header
                .iter()
                .zip(&row)
                .map(|(name, cell)| (name.into(), cell.into()))
                .collect::<Map>(),
        )
    };
    Ok(reader
        .records()
        .map(|record| record.map(row))
        .collect::<Result<Vec<_>, _>>()?
        .into())
}

fn format_list(pattern: &str, args: &[Data]) -> Checked<Vec<Data>> {
    let lengths: Vec<_> = args
        .iter()
        .filter_map(Data::as_list)
        .map(<[Data]>::len)
        .collect();
    let rows = lengths.first().copied().unwrap_or(1);
    if lengths.iter().any(|length| *length != rows) {
        return Err("the lists differ in length".to_owned());
    }
    let mut size = 0;
    let row = |index: usize| {
        let args: Vec<_> = args
            .iter()
            .map(|arg| arg.as_list().map_or(arg, |items| &items[index]).clone())
            .collect();
        let line = format(pattern, &args)?;
        size += line.len();
        check_size(size).map(|()| line.into())
    };
    (0..rows).map(row).collect()
}

fn format(pattern: &str, args: &[Data]) -> Checked<String> {
    static VERB: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%([-+# 0]*)([0-9]{0,4})(?:\.([0-9]{1,3}))?(?:\[([0-9]+)\])?(.?)")
            .expect("a valid pattern")
    });
    let (mut output, mut copied, mut next) = (String::new(), 0, 0);
    for verb in VERB.captures_iter(pattern) {
        output.push_str(&pattern[copied..verb.get_match().start()]);
        copied = verb.get_match().end();
        if &verb[5] == "%" {
            output.push('%');
            continue;
        }
        next = verb
            .get(4)
            .and_then(|index| index.as_str().parse().ok())
            .unwrap_or(next + 1_usize);
        let value = args
            .get(next.wrapping_sub(1))
            .ok_or("there are too few arguments")?;
        output.push_str(&format_verb(&verb, value)?);
        check_size(output.len())?;
    }
    Ok(output + &pattern[copied..])
}

fn format_verb(verb: &Captures<'_>, value: &Data) -> Checked<String> {
    let (flags, width) = (&verb[1], verb[2].parse().unwrap_or(0));
    let precision: Option<usize> = verb.get(3).and_then(|digits| digits.as_str().parse().ok());
    let whole = |print: fn(u64) -> String| {
        integer(value).map(|number| {
            format!(
                "{}{}",
                if number < 0 { "-" } else { "" },
                print(number.unsigned_abs())
            )
        })
    };
    let cut = || {
        Ok::<String, String>(
            text(value)?
                .chars()
                .take(precision.unwrap_or(usize::MAX))
                .collect(),
        )
    };
    let mut body = match (&verb[5], value) {
        ("v", Data::Str(text)) if !flags.contains('#') => text.to_string(),
        ("v" | "g", Data::Float(number)) if !flags.contains('#') => fmt::float(*number),
        ("v", _) => encode_json(value)?,
        ("s", _) => cut()?,
        ("q", _) => encode_json(&cut()?.into())?,
        ("t", _) => flag(value)?.to_string(),
        ("d", _) => whole(|number| number.to_string())?,
        ("b", _) => whole(|number| format!("{number:b}"))?,
        ("o", _) => whole(|number| format!("{number:o}"))?,
        ("x", _) => whole(|number| format!("{number:x}"))?,
        ("X", _) => whole(|number| format!("{number:X}"))?,
        ("f", _) => format!("{:.*}", precision.unwrap_or(6), number(value)?),
        (letter @ ("e" | "E"), _) => {
            let printed = format!("{:.*e}", precision.unwrap_or(6), number(value)?);
            let (digits, exponent) = printed.split_once('e').unwrap_or((&printed, "0"));
            format!("{digits}{letter}{:+03}", exponent.parse().unwrap_or(0))
        }
        (other, _) => return Err(format!("`%{other}` is not supported")),
    };
    let is_number = matches!(value, Data::Float(_)) && !matches!(&verb[5], "s" | "q");
    if let Some(sign) = ['+', ' '].into_iter().find(|sign| flags.contains(*sign))
        && is_number
        && !body.starts_with('-')
    {
        body.insert(0, sign);
    }
    let (sign, digits) = body.split_at(usize::from(is_number && body.starts_with(['-', '+', ' '])));
    Ok(match (flags.contains('-'), flags.contains('0')) {
        (true, _) => format!("{body:<width$}"),
        (false, true) => format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len())),
        (false, false) => format!("{body:>width$}"),
    })
}

/// An RFC 3339 time, in the offset that it is written with.
fn parse_time(value: &Data) -> Checked<Zoned> {
    let text = text(value)?;
    let offset = Pieces::parse(&*text)
        .ok()
        .and_then(|pieces| pieces.to_numeric_offset());
    let time = text
        .parse::<Timestamp>()
        .ok()
        .zip(offset)
        .ok_or("this is not an RFC 3339 time")?;
    Ok(time.0.to_zoned(TimeZone::fixed(time.1)))
}

fn format_date(pattern: &str, time: &Zoned) -> Checked<String> {
    let (mut output, mut rest) = (String::new(), pattern);
    let (is_utc, mut is_quoted) = (time.offset().is_zero(), false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if rest.starts_with("''") {
            output.push('\'');
            length = 2;
        } else if first == '\'' {
            is_quoted = !is_quoted;
        } else if is_quoted || !first.is_ascii_alphabetic() {
            output.push(first);
        } else {
            length = rest.len() - rest.trim_start_matches(first).len();
            let directive = match &rest[..length] {
                "Z" if is_utc => "Z",
                "ZZZ" if is_utc => "UTC",
                field => {
                    DATE_FIELDS
                        .iter()
                        .find(|(name, _)| *name == field)
                        .ok_or(format!("`{field}` is not a date field"))?
                        .1
                }
            };
            output.push_str(&time.strftime(directive).to_string());
        }
        rest = &rest[length..];
    }
    Ok(output)
}

#[rustfmt::skip]
const DATE_FIELDS: [(&str, &str); 24] = [
    ("YYYY", "%Y"), ("YY", "%y"), ("MMMM", "%B"), ("MMM", "%b"), ("MM", "%m"), ("M", "%-m"),
    ("DD", "%d"), ("D", "%-d"), ("EEEE", "%A"), ("EEE", "%a"), ("hh", "%H"), ("h", "%-H"),
    ("HH", "%I"), ("H", "%-I"), ("AA", "%p"), ("aa", "%P"), ("mm", "%M"), ("m", "%-M"),
    ("ss", "%S"), ("s", "%-S"), ("ZZZZZ", "%:z"), ("ZZZZ", "%z"), ("ZZZ", "%z"), ("Z", "%:z"),
];
