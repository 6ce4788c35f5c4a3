//! Versions and ranges in the dialect of Masterminds' semver 3, which helm and Sprig use.
#![allow(unused)]

/// Why a text is not a version or a range.
#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid")]
pub struct Error;

/// A version. Order and equality ignore build metadata; `Display` gives the normal form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version;

impl Version {
    /// Reads leniently, as `NewVersion` does: `v1.2` is 1.2.0.
    pub fn parse(text: &str) -> Result<Self, Error> { todo!() }
    /// Reads as `StrictNewVersion` does: three numbers, and no `v`.
    pub fn parse_strict(text: &str) -> Result<Self, Error> { todo!() }
    /// The first number.
    pub fn major(&self) -> u64 { todo!() }
    /// The second number.
    pub fn minor(&self) -> u64 { todo!() }
    /// The third number.
    pub fn patch(&self) -> u64 { todo!() }
    /// What follows `-`, or nothing.
    pub fn prerelease(&self) -> &str { todo!() }
    /// What follows `+`, or nothing.
    pub fn metadata(&self) -> &str { todo!() }
    /// The text that was parsed.
    pub fn original(&self) -> &str { todo!() }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() }
}

/// A range of versions, such as `>=1.2, <2 || ^3`.
#[derive(Clone, Debug)]
pub struct Range;

impl Range {
    /// Reads as `NewConstraint` does.
    pub fn parse(text: &str) -> Result<Self, Error> { todo!() }
    /// Whether the version is in the range.
    pub fn matches(&self, version: &Version) -> bool { todo!() }
}
