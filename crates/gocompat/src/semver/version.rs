//! One version.

use std::cmp::Ordering;
use std::fmt;

use super::Error;

/// A version. Order and equality ignore build metadata; `Display` gives the normal form.
#[derive(Clone, Debug)]
pub struct Version {
    pub(super) numbers: [u64; 3],
    prerelease: String,
    metadata: String,
    original: String,
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_leading_zero(text: &str) -> bool {
    is_number(text) && text.len() > 1 && text.starts_with('0')
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// A version's text, split into its dotted numbers, prerelease and metadata.
pub(super) fn split(text: &str) -> Option<(&str, &str, &str)> {
    fn suffix(text: &str, mark: char) -> Option<(&str, &str)> {
        match text.split_once(mark) {
            Some((rest, suffix)) => suffix
                .split('.')
                .all(is_identifier)
                .then_some((rest, suffix)),
            None => Some((text, "")),
        }
    }
    let (rest, metadata) = suffix(text.strip_prefix('v').unwrap_or(text), '+')?;
    let (numbers, prerelease) = suffix(rest, '-')?;
    (numbers.split('.').count() <= 3 && !prerelease.split('.').any(has_leading_zero))
        .then_some((numbers, prerelease, metadata))
}

/// A release sorts after its prereleases.
pub(super) fn compare_prereleases(a: &str, b: &str) -> Ordering {
    fn key(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
        text.split('.').map(|part| part.parse().map_err(|_| part))
    }
    a.is_empty()
        .cmp(&b.is_empty())
        .then_with(|| key(a).cmp(key(b)))
}

impl Version {
    /// Reads leniently, as `NewVersion` does: `v1.2` is 1.2.0.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (dotted, prerelease, metadata) = split(text).ok_or(Error::Version)?;
        let mut numbers = [0; 3];
        for (number, digits) in numbers.iter_mut().zip(dotted.split('.')) {
            *number = digits.parse().map_err(|_| Error::Version)?;
        }
        Ok(Self {
            numbers,
            prerelease: prerelease.into(),
            metadata: metadata.into(),
            original: text.into(),
        })
    }

    /// Reads as `StrictNewVersion` does: three numbers, and no `v`.
    pub fn parse_strict(text: &str) -> Result<Self, Error> {
        Self::parse(text)
            .ok()
            .filter(|version| version.to_string() == text)
            .ok_or(Error::Version)
    }

    /// A version with no metadata.
    pub(crate) fn release(numbers: [u64; 3], prerelease: &str) -> Self {
        let mut version = Self {
            numbers,
            prerelease: prerelease.into(),
            metadata: String::new(),
            original: String::new(),
        };
        version.original = version.to_string();
        version
    }

    /// The first number.
    pub fn major(&self) -> u64 {
        self.numbers[0]
    }

    /// The second number.
    pub fn minor(&self) -> u64 {
        self.numbers[1]
    }

    /// The third number.
    pub fn patch(&self) -> u64 {
        self.numbers[2]
    }

    /// What follows `-`, or nothing.
    pub fn prerelease(&self) -> &str {
        &self.prerelease
    }

    /// What follows `+`, or nothing.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    /// The text that was parsed.
    pub fn original(&self) -> &str {
        &self.original
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers
            .cmp(&other.numbers)
            .then_with(|| compare_prereleases(&self.prerelease, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major(), self.minor(), self.patch())?;
        for (mark, suffix) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !suffix.is_empty() {
                write!(f, "{mark}{suffix}")?;
            }
        }
        Ok(())
    }
}
