//! EC2's filters.

use super::fleet::{Refusal, invalid};
use crate::{Filter, Tags};

const MAX_VALUES: usize = 200;

/// Refuses, as EC2 does, filters that the call does not know, and too many or too few values.
pub(super) fn check(filters: &[Filter], known: &[&str]) -> Result<(), Refusal> {
    if filters
        .iter()
        .map(|filter| filter.values.len())
        .sum::<usize>()
        > MAX_VALUES
    {
        return Err((
            "FilterLimitExceeded",
            "a call takes 200 filter values".into(),
        ));
    }
    let is_valid = |filter: &&Filter| {
        !filter.values.is_empty() && (is_about_tags(filter) || known.contains(&&*filter.name))
    };
    match filters.iter().find(|filter| !is_valid(filter)) {
        Some(filter) => Err(invalid(format!("the filter '{}' is invalid", filter.name))),
        None => Ok(()),
    }
}

pub(super) fn is_about_tags(filter: &Filter) -> bool {
    filter.name == "tag-key" || filter.name.starts_with("tag:")
}

/// Whether a resource with these tags and these values for the other filter names passes.
pub(super) fn passes(filters: &[Filter], tags: &Tags, fields: &[(&str, &str)]) -> bool {
    filters.iter().all(|filter| {
        let accepts = |text: &str| {
            filter
                .values
                .iter()
                .any(|value| glob(value.as_bytes(), text.as_bytes()))
        };
        match filter.name.strip_prefix("tag:") {
            Some(key) => tags.get(key).is_some_and(|value| accepts(value)),
            None if filter.name == "tag-key" => tags.keys().any(|key| accepts(key)),
            None => fields
                .iter()
                .any(|(name, text)| *name == filter.name && accepts(text)),
        }
    })
}

/// Tags that pass these filters.
pub(super) fn tags_for(filters: &[Filter]) -> Tags {
    let tag = |filter: &Filter| match (filter.name.strip_prefix("tag:"), filter.values.first()?) {
        (Some(key), value) => Some((key.to_owned(), example(value))),
        (None, key) => (filter.name == "tag-key").then(|| (example(key), String::new())),
    };
    filters.iter().filter_map(tag).collect()
}

/// Texts that pass the filter of this name, one for each of its values.
pub(super) fn values_for(filters: &[Filter], name: &str) -> Vec<String> {
    let named = filters.iter().find(|filter| filter.name == name);
    named
        .iter()
        .flat_map(|filter| &filter.values)
        .map(|value| example(value))
        .collect()
}

fn example(pattern: &str) -> String {
    pattern.replace(['*', '?'], "x")
}

fn glob(pattern: &[u8], text: &[u8]) -> bool {
    let (mut at, mut read) = (0, 0);
    // Where to go on after the last `*`, should it have to take one more character.
    let mut retry = None;
    while read < text.len() {
        let step = match &pattern[at..] {
            [b'*', ..] => {
                at += 1;
                retry = Some((at, read + 1));
                continue;
            }
            [b'\\', literal, ..] => (*literal == text[read]).then_some(2),
            [expected, ..] => (*expected == b'?' || *expected == text[read]).then_some(1),
            [] => None,
        };
        match (step, retry) {
            (Some(step), _) => (at, read) = (at + step, read + 1),
            (None, Some(resume)) => {
                (at, read) = resume;
                retry = Some((at, read + 1));
            }
            (None, None) => return false,
        }
    }
    pattern[at..].iter().all(|rest| *rest == b'*')
}

#[cfg(test)]
mod tests {
    use super::glob;

    #[test]
    fn wildcards_match_as_on_ec2() {
        for (pattern, text, expected) in [
            ("private-*", "private-a", true),
            ("*-a*b", "x-a-a-bb", true),
            ("a?c", "abc", true),
            ("a?c", "ac", false),
            ("*", "", true),
            (r"a\*", "a*", true),
            (r"a\*", "ab", false),
            ("*a", "ab", false),
        ] {
            assert_eq!(
                glob(pattern.as_bytes(), text.as_bytes()),
                expected,
                "{pattern} on {text}"
            );
        }
    }
}
