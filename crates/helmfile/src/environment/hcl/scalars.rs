//! HCL's functions on numbers and strings.

use davit_gocompat::{Data, Map};
use regex::{Captures, Regex};

use super::convert::{Checked, count, from_count, from_items, integer, number, text, texts};
use crate::limits;

/// `None` if no function here has this name and this many arguments.
pub(super) fn call(name: &str, args: &[Data]) -> Checked<Option<Data>> {
    match numeric(name, args)? {
        Some(number) if number.is_finite() => Ok(Some(number.into())),
        Some(_) => Err("the result is not a number".to_owned()),
        None => textual(name, args),
    }
}

fn numeric(name: &str, args: &[Data]) -> Checked<Option<f64>> {
    let all = || args.iter().map(number).collect::<Checked<Vec<_>>>();
    Ok(Some(match (name, args) {
        ("abs", [x]) => number(x)?.abs(),
        ("ceil", [x]) => number(x)?.ceil(),
        ("floor", [x]) => number(x)?.floor(),
        ("int", [x]) => number(x)?.trunc(),
        ("log", [x, base]) => number(x)?.ln() / number(base)?.ln(),
        ("max", [_, ..]) => all()?.into_iter().fold(f64::MIN, f64::max),
        ("min", [_, ..]) => all()?.into_iter().fold(f64::MAX, f64::min),
        ("parseint", [digits, base]) => {
            let base = Some(count(base)?).filter(|base| (2..=36).contains(base));
            let base = base.ok_or("the base must be from 2 to 36")?;
            i128::from_str_radix(&text(digits)?, base as u32).map_err(|error| error.to_string())?
                as f64
        }
        ("pow", [x, power]) => number(x)?.powf(number(power)?),
        ("signum", [x]) => integer(x)?.signum() as f64,
        _ => return Ok(None),
    }))
}

fn textual(name: &str, args: &[Data]) -> Checked<Option<Data>> {
    Ok(Some(match (name, args) {
        ("chomp", [s]) => text(s)?.trim_end_matches(['\r', '\n']).into(),
        ("indent", [width, s]) => {
            let (width, s) = (count(width)?, text(s)?);
            check_size(width.saturating_mul(s.lines().count().max(1)))?;
            s.replace('\n', &format!("\n{}", " ".repeat(width))).into()
        }
        ("join", [separator, lists @ ..]) if !lists.is_empty() => {
            let (items, separator) = (
                lists
                    .iter()
                    .map(texts)
                    .collect::<Checked<Vec<_>>>()?
                    .concat(),
                text(separator)?,
            );
            check_size(items.len().saturating_mul(separator.len()))?;
            items.join(&separator).into()
        }
        ("lower", [s]) => text(s)?.to_lowercase().into(),
        ("regex", [pattern, s]) => matches(pattern, s, 1)?
            .pop()
            .ok_or("the pattern does not match")?,
        ("regexall", [pattern, s]) => matches(pattern, s, usize::MAX)?.into(),
        ("split", [separator, s]) => {
            check_size(text(s)?.matches(&*text(separator)?).count())?;
            match (&*text(separator)?, text(s)?) {
                ("", s) => from_items(s.chars().map(String::from)),
                (separator, s) => from_items(s.split(separator)),
            }
        }
        ("strlen", [s]) => from_count(text(s)?.chars().count()),
        ("strrev", [s]) => text(s)?.chars().rev().collect::<String>().into(),
        ("substr", [s, offset, length]) => {
            let (s, offset) = (text(s)?, integer(offset)?);
            let from_end = || {
                s.chars()
                    .count()
                    .saturating_sub(offset.unsigned_abs() as usize)
            };
            let start = usize::try_from(offset).unwrap_or_else(|_| from_end());
            let length = usize::try_from(integer(length)?).unwrap_or(usize::MAX);
            s.chars()
                .skip(start)
                .take(length)
                .collect::<String>()
                .into()
        }
        ("title", [s]) => {
            let s = text(s)?;
            let words = s.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
            let capitalised = |word: &str| {
                let mut rest = word.chars();
                rest.next()
                    .into_iter()
                    .flat_map(char::to_uppercase)
                    .chain(rest)
                    .collect::<String>()
            };
            words.map(capitalised).collect::<String>().into()
        }
        ("trim", [s, cut]) => {
            let cut = text(cut)?;
            text(s)?.trim_matches(|c| cut.contains(c)).into()
        }
        ("trimprefix", [s, cut]) => text(s)?
            .strip_prefix(&*text(cut)?)
            .unwrap_or(&text(s)?)
            .into(),
        ("trimspace", [s]) => text(s)?.trim().into(),
        ("trimsuffix", [s, cut]) => text(s)?
            .strip_suffix(&*text(cut)?)
            .unwrap_or(&text(s)?)
            .into(),
        ("upper", [s]) => text(s)?.to_uppercase().into(),
        _ => return Ok(None),
    }))
}

/// Refuses a result of this many items or bytes before it is built.
pub(super) fn check_size(size: usize) -> Checked<()> {
    match size > limits::HCL_WORK {
        true => Err(format!(
            "the result is larger than the limit of {}",
            limits::HCL_WORK
        )),
        false => Ok(()),
    }
}

/// Each match is a string, a list of its groups, or a map of its named groups.
fn matches(pattern: &Data, haystack: &Data, most: usize) -> Checked<Vec<Data>> {
    let pattern = Regex::new(&text(pattern)?).map_err(|_| "the pattern is not valid")?;
    let names: Vec<_> = pattern.capture_names().flatten().collect();
    let group =
        |found: Option<regex::Match<'_>>| found.map_or(Data::Null, |found| found.as_str().into());
    let describe = |found: Captures<'_>| match (found.len(), &names[..]) {
        (1, _) => group(found.get(0)),
        (_, []) => from_items(found.iter().skip(1).map(group)),
        _ => names
            .iter()
            .map(|name| ((*name).into(), group(found.name(name))))
            .collect::<Map>()
            .into(),
    };
    Ok(pattern
        .captures_iter(&text(haystack)?)
        .take(most)
        .map(describe)
        .collect())
}
