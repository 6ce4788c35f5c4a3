//! Finding `ref+backend://path` in values and putting what it names in its place, as vals does.

use std::ops::Range;
use std::path::Path;

use davit_gocompat::{Data, Map, fmt};

use crate::{Error, Result, Sources, yaml};

const MARK: &str = "ref+";
/// A value that holds references to itself would go on for ever.
const MOST_NESTED: usize = 100;

/// One reference in a string.
#[derive(Debug, PartialEq)]
struct Found<'a> {
    /// With `secret` before it and the `+` that may close it.
    span: Range<usize>,
    /// `backend://path?query#fragment`.
    address: &'a str,
}

/// The first reference that starts at or after `from`.
///
/// It ends at a plus, a space or the end of the line, and never in a quote or a comma.
fn find(text: &str, from: usize) -> Option<Found<'_>> {
    text[from..].match_indices(MARK).find_map(|(at, _)| {
        let (at, start) = (from + at, from + at + MARK.len());
        let word = text[start..]
            .split(['+', ' ', '\n'])
            .next()?
            .trim_end_matches(['"', ',']);
        let (backend, path) = word.split_once("://")?;
        let end = start + word.len();
        let first = if text[from..at].ends_with("secret") {
            at - "secret".len()
        } else {
            at
        };
        (!backend.contains(':') && path.len() > 1).then(|| Found {
            span: first..end + usize::from(text[end..].starts_with('+')),
            address: word,
        })
    })
}

/// The last reference that is part of another one's address.
fn innermost(text: &str) -> Option<Found<'_>> {
    let starts: Vec<usize> = text.match_indices(MARK).map(|(at, _)| at).collect();
    starts.windows(2).rev().find_map(|pair| {
        let between = &text[pair[0] + MARK.len()..pair[1]];
        let inside = !between.contains([' ', '\t', '\r', '\n', '"', ',', '+']);
        find(text, pair[0] + MARK.len()).filter(|_| inside)
    })
}

/// The addresses in `data` that can be looked up as they stand.
fn collect<'a>(data: &'a Data, addresses: &mut Vec<&'a str>) {
    match data {
        Data::Str(text) if innermost(text).is_none() => {
            let all = std::iter::successors(find(text, 0), |last| find(text, last.span.end));
            addresses.extend(all.map(|found| found.address));
        }
        Data::List(items) => items.iter().for_each(|item| collect(item, addresses)),
        Data::Map(map) => map.values().for_each(|value| collect(value, addresses)),
        _ => {}
    }
}

/// The references in `data`, in a form that is safe to show.
pub fn references_in(data: &Data) -> Vec<String> {
    let mut addresses = Vec::new();
    collect(data, &mut addresses);
    addresses.into_iter().map(super::backends::shown).collect()
}

impl Sources {
    /// Replaces every reference in `data`. Relative paths start from `folder`.
    ///
    /// A string that is one whole reference takes the type of what it names. A key that is a
    /// reference, with a map as its value, gives way to the entries of the YAML that it names.
    pub fn expand_refs(&self, data: &Data, folder: &Path) -> Result<Data> {
        let mut addresses = Vec::new();
        collect(data, &mut addresses);
        self.look_up_together(addresses, folder)?;
        self.expand(data, folder)
    }

    pub(crate) fn expand_text(&self, text: &str, folder: &Path) -> Result<String> {
        Ok(fmt::data(&self.expand(&text.into(), folder)?))
    }

    fn expand(&self, data: &Data, folder: &Path) -> Result<Data> {
        Ok(match data {
            Data::Str(text) if text.contains(MARK) => self.expand_string(text, folder)?,
            Data::List(items) => items
                .iter()
                .map(|item| self.expand(item, folder))
                .collect::<Result<Vec<_>>>()?
                .into(),
            Data::Map(map) => {
                let (mut expanded, mut included) = (Map::new(), Map::new());
                for (key, value) in map.iter() {
                    if value.as_map().is_some() && find(key, 0).is_some() {
                        let text = self.expand_text(key, folder)?;
                        let entries = yaml::data(&text)
                            .ok()
                            .and_then(|data| data.as_map().cloned());
                        let entries = entries.ok_or_else(|| {
                            Error::invalid(key, "a reference in a key must name a YAML map")
                        })?;
                        entries.values().for_each(super::mask);
                        included.extend(entries);
                    } else {
                        expanded.insert(key.clone(), self.expand(value, folder)?);
                    }
                }
                expanded.extend(included);
                expanded.into()
            }
            other => other.clone(),
        })
    }

    fn expand_string(&self, text: &str, folder: &Path) -> Result<Data> {
        let mut text = text.to_owned();
        for round in 0.. {
            let Some(Found { span, address }) = innermost(&text) else {
                break;
            };
            if round == MOST_NESTED {
                return Err(Error::invalid(
                    "a `ref+` reference",
                    format!("it nests more than {MOST_NESTED} others"),
                ));
            }
            let value = fmt::data(&self.look_up(address, folder)?);
            text.replace_range(span, &value);
        }
        let (mut expanded, mut done) = (String::new(), 0);
        while let Some(Found { span, address }) = find(&text, done) {
            let value = self.look_up(address, folder)?;
            if span == (0..text.len()) {
                return Ok(value);
            }
            expanded.push_str(&text[done..span.start]);
            expanded.push_str(&fmt::data(&value));
            done = span.end;
        }
        Ok((expanded + &text[done..]).into())
    }
}
