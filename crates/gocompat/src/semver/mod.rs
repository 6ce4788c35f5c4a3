//! Versions and ranges in the dialect of Masterminds' semver 3, which helm and Sprig use.

mod range;
mod version;

pub use range::Range;
pub use version::Version;

/// Why a text is not a version or a range.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a version.
    #[error("invalid semantic version")]
    Version,
    /// The text is not a range.
    #[error("not a version range")]
    Range,
}
