//! Cutting, joining and indenting strings. As in Go, lengths and positions count bytes.

use rustc_hash::FxHashSet;

use super::{Outcome, count, from_bytes, to_string};
use crate::template::Param::{Any, Int, Str};
use crate::template::{Args, Dict, Fault, Function, List, MapType, Value};
use crate::value::ListType;
use crate::{Text, fmt, limits};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
    Function::new("toString", &[Any], |a, _| Ok(to_string(&a[0])?.into())),
    Function::new("toStrings", &[Any], |a, _| {
        Ok(Value::List(to_string_list(&a[0])?))
    }),
    Function::new("trim", &[Str], |a, _| Ok(part(&a[0], a.str(0).trim()))),
    Function::new("trimAll", &[Str, Str], |a, _| {
        let cutset: FxHashSet<char> = a.str(0).chars().collect();
        Ok(part(&a[1], a.str(1).trim_matches(|c| cutset.contains(&c))))
    }),
    Function::new("trimPrefix", &[Str, Str], |a, _| {
        Ok(a.str(1)
            .strip_prefix(a.str(0))
            .map_or_else(|| a[1].clone(), Value::from))
    }),
    Function::new("trimSuffix", &[Str, Str], |a, _| {
        Ok(a.str(1)
            .strip_suffix(a.str(0))
            .map_or_else(|| a[1].clone(), Value::from))
    }),
    Function::new("contains", &[Str, Str], |a, _| {
        Ok(a.str(1).contains(a.str(0)).into())
    }),
    Function::new("hasPrefix", &[Str, Str], |a, _| {
        Ok(a.str(1).starts_with(a.str(0)).into())
    }),
    Function::new("hasSuffix", &[Str, Str], |a, _| {
        Ok(a.str(1).ends_with(a.str(0)).into())
    }),
    Function::new("trunc", &[Int, Str], |a, _| Ok(trunc(a))),
    Function::new("substr", &[Int, Int, Str], |a, _| {
        substr(a.int(0), a.int(1), &a.bytes(2))
    }),
    Function::new("abbrev", &[Int, Str], |a, _| {
        Ok(from_bytes(&abbreviate(&a.bytes(1), 0, a.int(0))))
    }),
    Function::new("abbrevboth", &[Int, Int, Str], |a, _| {
        Ok(from_bytes(&abbreviate(&a.bytes(2), a.int(0), a.int(1))))
    }),
    Function::new("repeat", &[Int, Str], |a, _| {
        let times = count(a.int(0))?;
        limits::check_text(times.saturating_mul(a.str(1).len()))?;
        Ok(a.str(1).repeat(times).into())
    }),
    Function::new("replace", &[Str, Str, Str], |a, _| replace(a)),
    Function::new("nospace", &[Str], |a, _| Ok(nospace(a))),
    Function::new("initials", &[Str], |a, _| {
        let bytes = a.bytes(0);
        let words = bytes.split(|byte| char::from(*byte).is_whitespace());
        Ok(words
            .filter_map(|word| word.first().copied().map(char::from))
            .collect::<String>()
            .into())
    }),
    Function::new("wrap", &[Int, Str], |a, _| {
        wrap(&a.bytes(1), a.int(0), b"", false)
    }),
    Function::new("wrapWith", &[Int, Str, Str], |a, _| {
        wrap(&a.bytes(2), a.int(0), &a.bytes(1), true)
    }),
    Function::new("indent", &[Int, Str], |a, _| indent("", a.int(0), a.str(1))),
    Function::new("nindent", &[Int, Str], |a, _| {
        indent("\n", a.int(0), a.str(1))
    }),
    Function::new("plural", &[Str, Str, Int], |a, _| {
        Ok(a[usize::from(a.int(2) != 1)].clone())
    }),
    Function::variadic("cat", &[], Any, |a, _| {
        Ok(spaced(present(&a), fmt::write_value)?.into())
    }),
    Function::variadic("quote", &[], Any, |a, _| {
        Ok(spaced(present(&a), quote)?.into())
    }),
    Function::variadic("squote", &[], Any, |a, _| {
        Ok(spaced(present(&a), single_quote)?.into())
    }),
    Function::new("join", &[Str, Any], |a, _| {
        let parts = to_strings(&a[1])?;
        limits::check_text(parts.iter().map(|part| part.len() + a.str(0).len()).sum())?;
        Ok(parts.join(a.str(0)).into())
    }),
    Function::new("splitList", &[Str, Str], |a, _| {
        Ok(Value::strings(split(a.str(0), -1, a.str(1))?))
    }),
    Function::new("split", &[Str, Str], |a, _| {
        Ok(numbered(split(a.str(0), -1, a.str(1))?))
    }),
    Function::new("splitn", &[Str, Int, Str], |a, _| {
        Ok(numbered(split(a.str(0), a.int(1), a.str(2))?))
    }),
];

/// A part of a string, which is not copied if it is the whole.
fn part(whole: &Value, part: &str) -> Value {
    if whole.as_str().map(str::len) == Some(part.len()) {
        whole.clone()
    } else {
        part.into()
    }
}

fn present(values: &[Value]) -> impl Iterator<Item = &Value> {
    values.iter().filter(|value| !value.is_nil())
}

/// Writes values with a space between them.
pub(super) fn spaced<'v>(
    values: impl Iterator<Item = &'v Value>,
    write: fn(&mut String, &Value) -> Result<(), Fault>,
) -> Result<String, Fault> {
    let mut out = String::with_capacity(64);
    for (index, value) in values.enumerate() {
        if index > 0 {
            out.push(' ');
        }
        write(&mut out, value)?;
    }
    Ok(out)
}

fn quote(out: &mut String, value: &Value) -> Result<(), Fault> {
    fmt::write_quoted(out, &to_string(value)?, false);
    limits::check_text(out.len())
}

fn single_quote(out: &mut String, value: &Value) -> Result<(), Fault> {
    out.push('\'');
    fmt::write_value(out, value)?;
    out.push('\'');
    Ok(())
}

/// The items of a list as strings, without the nils. Anything else counts as a list of one.
fn to_strings(value: &Value) -> Result<Vec<Text>, Fault> {
    let list = value.to_list()?;
    let items = list
        .as_ref()
        .map_or(std::slice::from_ref(value), |list| list.items());
    limits::spend(items.len());
    let mut bytes = 0;
    let checked = |item| {
        let text = to_string(item)?;
        bytes += text.len();
        limits::check_text(bytes).map(|()| text)
    };
    present(items).map(checked).collect()
}

/// A `[]string` itself, or a new one.
pub(super) fn to_string_list(value: &Value) -> Result<List, Fault> {
    Ok(match value {
        Value::List(list) if list.list_type() == ListType::Strings => list.clone(),
        _ => List::new(
            ListType::Strings,
            to_strings(value)?.into_iter().map(Value::Str).collect(),
        ),
    })
}

fn trunc(a: Args<'_>) -> Value {
    let bytes = a.bytes(1);
    match usize::try_from(a.int(0).unsigned_abs()) {
        Ok(keep) if keep < bytes.len() && a.int(0) < 0 => from_bytes(&bytes[bytes.len() - keep..]),
        Ok(keep) if keep < bytes.len() => from_bytes(&bytes[..keep]),
        _ => a[1].clone(),
    }
}

fn substr(start: i64, end: i64, bytes: &[u8]) -> Outcome {
    let part = match (usize::try_from(start), usize::try_from(end)) {
        (Err(_), end) => end.ok().and_then(|end| bytes.get(..end)),
        (Ok(start), end) => bytes.get(start..end.map_or(bytes.len(), |end| end.min(bytes.len()))),
    };
    part.map(from_bytes)
        .ok_or_else(|| Fault::new(format!("slice bounds out of range [{start}:{end}]")))
}

/// Keeps `width` bytes, dots included, from about `offset`.
fn abbreviate(text: &[u8], offset: i64, width: i64) -> Vec<u8> {
    const DOTS: &[u8] = b"...";
    let [offset, width] = [offset, width].map(|number| usize::try_from(number).unwrap_or(0));
    if width < 4 || (offset > 0 && width < 7) || text.len() <= width {
        return text.to_vec();
    }
    let room = width - DOTS.len();
    match offset.min(text.len() - room) {
        ..=4 => [&text[..room], DOTS].concat(),
        start if start + room < text.len() => {
            [DOTS, &text[start..start + room - DOTS.len()], DOTS].concat()
        }
        start => [DOTS, &text[start..]].concat(),
    }
}

fn replace(a: Args<'_>) -> Outcome {
    let (old, new, text) = (a.str(0), a.str(1), a.str(2));
    if !text.contains(old) {
        return Ok(a[2].clone());
    }
    if new.len() > old.len() {
        limits::check_text(
            text.len()
                + text
                    .matches(old)
                    .count()
                    .saturating_mul(new.len() - old.len()),
        )?;
    }
    Ok(text.replace(old, new).into())
}

/// Sprig takes each byte for a Latin-1 character here, unless there is nothing to remove.
fn nospace(a: Args<'_>) -> Value {
    let bytes = a.bytes(0);
    let characters = || bytes.iter().copied().map(char::from);
    if !characters().any(char::is_whitespace) {
        return a[0].clone();
    }
    characters()
        .filter(|c| !c.is_whitespace())
        .collect::<String>()
        .into()
}

fn wrap(mut rest: &[u8], width: i64, line_break: &[u8], breaks_words: bool) -> Outcome {
    let width = usize::try_from(width).unwrap_or(0).max(1);
    let mut out = Vec::new();
    while rest.len() > width {
        if let Some(after_space) = rest.strip_prefix(b" ") {
            rest = after_space;
            continue;
        }
        let (end, next) = match memchr::memrchr(b' ', &rest[..=width]) {
            Some(space) => (space, space + 1),
            None if breaks_words => (width, width),
            None if let Some(space) = memchr::memchr(b' ', rest) => (space, space + 1),
            None => break,
        };
        out.extend_from_slice(&rest[..end]);
        out.extend_from_slice(if line_break.is_empty() {
            b"\n"
        } else {
            line_break
        });
        limits::check_text(out.len())?;
        rest = &rest[next..];
    }
    out.extend_from_slice(rest);
    Ok(from_bytes(&out))
}

fn indent(prefix: &str, width: i64, text: &str) -> Outcome {
    let width = count(width)?;
    let line_ends = || memchr::memchr_iter(b'\n', text.as_bytes());
    let length = (line_ends().count() + 1)
        .saturating_mul(width)
        .saturating_add(prefix.len() + text.len());
    limits::check_text(length)?;
    let padding = " ".repeat(width);
    let mut out = String::with_capacity(length);
    out.push_str(prefix);
    let mut start = 0;
    for end in line_ends().map(|at| at + 1).chain([text.len()]) {
        out.push_str(&padding);
        out.push_str(&text[start..end]);
        start = end;
    }
    Ok(out.into())
}

/// `strings.SplitN`: at most `most` parts unless that is negative. An empty separator splits into characters.
fn split<'t>(separator: &str, most: i64, text: &'t str) -> Result<Vec<&'t str>, Fault> {
    let most = usize::try_from(most)
        .unwrap_or(usize::MAX)
        .min(limits::MAX_LIST_ITEMS + 1);
    let parts: Vec<_> = if separator.is_empty() {
        let starts: Vec<_> = text
            .char_indices()
            .map(|(at, _)| at)
            .take(most)
            .chain([text.len()])
            .collect();
        starts
            .windows(2)
            .map(|pair| &text[pair[0]..pair[1]])
            .collect()
    } else {
        text.splitn(most, separator).collect()
    };
    limits::check_items(parts.len())?;
    limits::spend(parts.len() + text.len() / limits::BYTES_PER_STEP);
    Ok(parts)
}

fn numbered(parts: Vec<&str>) -> Value {
    let dict: Dict = parts
        .into_iter()
        .enumerate()
        .map(|(index, part)| (format!("_{index}"), part.into()))
        .collect();
    dict.with_type(MapType::STRINGS).into()
}
