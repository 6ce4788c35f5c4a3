//! The labels that davit keeps on helm's records.
//!
//! helm copies a revision's labels to the next, whoever makes that. So a label that speaks of one revision
//! holds its number, and counts on no other.

use std::collections::BTreeMap;
use std::fmt;

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

/// Labels by their keys.
pub type Labels = BTreeMap<String, String>;

/// What the keys of davit's labels begin with.
pub(crate) const PREFIX: &str = "davit.dev/";

/// A [`Stamp`](crate::Stamp) of the chart and the values.
pub const DIGEST: &str = "davit.dev/digest";

/// A stamp of what a chart with generated data has read besides its values: the answers of `lookup`,
/// and its post-renderer.
pub const LOOKUPS: &str = "davit.dev/lookups";

/// A stamp of the chart and the values, present if the cluster had all of the chart's `crds/`.
pub const CURRENT_CRDS: &str = "davit.dev/current-crds";

/// The name of the project that owns the release.
pub const PROJECT: &str = "davit.dev/project";

/// The environment that the project deploys it for, as [`value_for`] spells it.
pub const ENVIRONMENT: &str = "davit.dev/environment";

/// A digest of the state file that the owner was run on. Only a run that loads that file may prune it.
pub const ENTRY: &str = "davit.dev/entry";

/// Its place in the owner's order, as `v1.FILE.DEPTH`.
pub const ORDER: &str = "davit.dev/order";

/// `true` if neither the release nor its data may be deleted.
pub const PROTECT: &str = "davit.dev/protect";

/// The [`RunMark`] of the run that made the revision.
pub const RUN: &str = "davit.dev/run";

/// On a revision that a rollback has made: a [`RunMark`] with the id of the run that it undoes.
pub const UNDOES: &str = "davit.dev/undoes";

/// Whether Kubernetes takes the text as the value of a label, and it is not empty.
pub fn is_value(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

/// The text itself if it can be the value of a label, and otherwise its [`digest_of`].
pub fn value_for(text: &str) -> String {
    if is_value(text) {
        text.to_owned()
    } else {
        digest_of(text)
    }
}

/// A value that stands for any text.
pub fn digest_of(text: &str) -> String {
    format!("v1.{}", HEXLOWER.encode(&Sha256::digest(text)[..10]))
}

/// Says which run has made a revision. It is stored as `v1.REVISION.FROM.ID`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunMark {
    /// The id of the run.
    pub id: String,
    /// The revision that was deployed before the run. `None` if the run has installed the release.
    pub from: Option<u32>,
    /// The revision that bears the mark.
    pub to: u32,
}

impl RunMark {
    /// Reads the label `key` of the revision with this number. One that helm has copied is no mark.
    pub fn read(labels: &Labels, key: &str, revision: u32) -> Option<Self> {
        let mut parts = labels.get(key)?.strip_prefix("v1.")?.splitn(3, '.');
        let (to, from) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let mark = Self {
            id: parts.next()?.to_owned(),
            from: Some(from).filter(|&from| from > 0),
            to,
        };
        (to == revision).then_some(mark)
    }
}

impl fmt::Display for RunMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}.{}", self.to, self.from.unwrap_or(0), self.id)
    }
}

/// The [paths of the secrets](crate::secret_paths::SecretPaths) among the values.
pub const SECRETS: &str = "davit.dev/secrets";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_mark_counts_only_on_its_own_revision() {
        let mark = RunMark {
            id: "20260101-120000-0001a2b".to_owned(),
            from: Some(3),
            to: 4,
        };
        let labels = Labels::from([(RUN.to_owned(), mark.to_string())]);
        assert!(is_value(&labels[RUN]));
        assert_eq!(RunMark::read(&labels, RUN, 4), Some(mark));
        assert_eq!(RunMark::read(&labels, RUN, 5), None);
    }
}
