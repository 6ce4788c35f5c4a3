//! Ranges of versions.

use super::version::{compare_prereleases, split};
use super::{Error, Version};

/// A range of versions, such as `>=1.2, <2 || ^3`.
#[derive(Clone, Debug)]
pub struct Range {
    /// A version must pass every comparison of one of these.
    alternatives: Vec<Vec<Comparison>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    Less,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: &[(&str, Operator)] = &[
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

#[derive(Clone, Debug)]
struct Comparison {
    operator: Operator,
    /// With zeros for the numbers that are left open.
    bound: Version,
    /// How many numbers are given before a wildcard or the end: 2 for `1.2` and for `1.2.x`.
    given: usize,
}

impl Range {
    /// Reads as `NewConstraint` does.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let alternatives: Option<_> = text.split("||").map(comparisons).collect();
        alternatives
            .map(|alternatives| Self { alternatives })
            .ok_or(Error::Range)
    }

    /// Whether the version is in the range. A prerelease is only in an alternative that names one.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|comparisons| {
            (version.prerelease().is_empty()
                || comparisons.iter().any(|c| !c.bound.prerelease().is_empty()))
                && comparisons
                    .iter()
                    .all(|comparison| comparison.admits(version))
        })
    }
}

fn skip_space(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_ascii_whitespace())
}

/// Reads comparisons that spaces or commas separate.
fn comparisons(text: &str) -> Option<Vec<Comparison>> {
    let mut found = Vec::new();
    let mut rest = skip_space(text);
    // `a - b` cannot follow a plain comparison without a comma.
    let mut may_span = true;
    loop {
        let written = OPERATORS
            .iter()
            .find_map(|(sign, operator)| Some((*operator, rest.strip_prefix(sign)?)));
        let (operator, after_operator) = written.unwrap_or((Operator::Equal, rest));
        let (mut comparison, after) = Comparison::read(operator, skip_space(after_operator))?;
        rest = skip_space(after);
        if let Some(upper) = rest
            .strip_prefix('-')
            .filter(|upper| upper.starts_with(|c: char| c.is_ascii_whitespace()))
        {
            if written.is_some() || !may_span {
                return None;
            }
            found.push(Comparison {
                operator: Operator::AtLeast,
                ..comparison
            });
            (comparison, rest) = Comparison::read(Operator::AtMost, skip_space(upper))?;
            rest = skip_space(rest);
        } else {
            may_span = false;
        }
        found.push(comparison);
        if rest.is_empty() {
            return Some(found);
        }
        may_span |= rest.starts_with(',');
        rest = skip_space(rest.strip_prefix(',').unwrap_or(rest));
    }
}

impl Comparison {
    /// Reads a version with wildcards, and gives the text after it.
    fn read(operator: Operator, text: &str) -> Option<(Self, &str)> {
        let end = text
            .find(|c: char| c.is_ascii_whitespace() || c == ',')
            .unwrap_or(text.len());
        let (dotted, prerelease, _) = split(&text[..end])?;
        let is_part = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| b"0123456789xX*|".contains(&byte))
        };
        if !dotted.split('.').all(is_part) {
            return None;
        }
        let mut numbers = [0; 3];
        let mut given = 0;
        for part in dotted
            .split('.')
            .take_while(|part| !matches!(*part, "x" | "X" | "*"))
        {
            numbers[given] = part.parse().ok()?;
            given += 1;
        }
        Some((
            Self {
                operator,
                bound: Version::release(numbers, prerelease),
                given,
            },
            &text[end..],
        ))
    }

    fn admits(&self, version: &Version) -> bool {
        let bound = &self.bound;
        let leading = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        let from_bound_within = |count: usize| version >= bound && leading(count).is_eq();
        match (self.operator, self.given) {
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Less, _) => version < bound,
            (Operator::Greater, 0 | 3) => version > bound,
            (Operator::Greater, given) => leading(given).is_gt(),
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, 0) => leading(2).is_le(),
            (Operator::AtMost, given) => leading(given).is_le(),
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => {
                leading(2).is_ne()
                    || compare_prereleases(version.prerelease(), bound.prerelease()).is_ne()
            }
            (Operator::NotEqual, _) => version != bound,
            (Operator::Equal, 3) => version == bound,
            (Operator::Equal | Operator::Tilde, 0 | 3) if bound.numbers == [0; 3] => {
                version >= bound
            }
            (Operator::Equal | Operator::Tilde, given) => from_bound_within(given.min(2)),
            (Operator::Caret, given) if given == 1 || bound.major() > 0 => from_bound_within(1),
            (Operator::Caret, given) if given == 2 || bound.minor() > 0 => from_bound_within(2),
            (Operator::Caret, _) => from_bound_within(3),
        }
    }
}
