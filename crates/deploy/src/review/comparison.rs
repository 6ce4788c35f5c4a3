//! What a review shows, whether it compares two commits or the files with a cluster. It is plain data.

use davit_rollout::ReleaseId;
use davit_rollout::diff::ObjectDiff;
use davit_rollout::stored::ChartVersion;

use crate::Error;
use crate::apply::{Action, ReleaseChange, View};
use crate::plan::CostChange;
use crate::render::UnusedValue;

/// The changes in one or more environments.
#[derive(Default)]
pub struct Comparison {
    /// The commit that the working tree is compared with. `None` for a cluster.
    pub base: Option<String>,
    /// The environments that were compared.
    pub environments: Vec<String>,
    /// Every release of either side, changed or not.
    pub releases: Vec<ReviewedRelease>,
    /// The encrypted values that differ, each as `file: key`.
    pub changed_secrets: Vec<String>,
    /// The change in cost of each environment in which pods change.
    pub costs: Vec<(String, CostChange)>,
    /// What could not be compared, as sentences.
    pub unknown: Vec<String>,
    /// What `--untrusted` did not run or read.
    pub skipped: Vec<String>,
    /// Why the working tree does not render, if it does not.
    pub failure: Option<Error>,
}

/// What becomes of a release.
#[derive(Clone, PartialEq, Eq)]
pub enum Outcome {
    /// It is new.
    Installed,
    /// It is new, and takes the place of this release of the same chart.
    Renamed(ReleaseId),
    /// It differs.
    Upgraded,
    /// It has `installed: false` now.
    Uninstalled,
    /// The files no longer declare it. Only pruning deletes it.
    Undeclared,
    /// Nothing.
    Unchanged,
    /// One side does not render, for this reason.
    Unknown(String),
}

/// One release in one environment.
#[derive(Clone)]
pub struct ReviewedRelease {
    /// Its environment.
    pub environment: String,
    /// Which release.
    pub id: ReleaseId,
    /// What becomes of it.
    pub outcome: Outcome,
    /// Its chart before and after.
    pub charts: (Option<ChartVersion>, Option<ChartVersion>),
    /// The objects that differ.
    pub objects: Vec<ObjectDiff>,
    /// The objects that were edited in the cluster, where that was asked for.
    pub drift: Vec<ObjectDiff>,
    /// Why it cannot be written, as sentences.
    pub refusals: Vec<String>,
    /// The values that no template reads, and that the base did not have.
    pub unused: Vec<UnusedValue>,
    /// What the user wants to see of it.
    pub view: View,
}

impl ReviewedRelease {
    /// Whether the user wants to see its objects.
    pub fn shows_objects(&self) -> bool {
        !(self.view.suppress_diff
            || (self.view.skip_on_install && self.outcome == Outcome::Installed))
    }
}

impl From<&ReleaseChange> for ReviewedRelease {
    fn from(change: &ReleaseChange) -> Self {
        let (from, to) = change.charts();
        Self {
            environment: change.environment().to_owned(),
            id: change.id().clone(),
            outcome: match (
                change.failure.as_ref().or(change.deferred.as_ref()),
                &change.action,
            ) {
                (Some(cause), _) => Outcome::Unknown(cause.to_string()),
                (_, Action::Install) => Outcome::Installed,
                (_, Action::Upgrade(_)) => Outcome::Upgraded,
                (_, Action::Delete) => Outcome::Uninstalled,
                (_, Action::Keep | Action::Absent) => Outcome::Unchanged,
            },
            charts: (from, to),
            objects: change.objects().cloned().collect(),
            drift: change.drift.objects.clone(),
            refusals: change.refusals(),
            unused: Vec::new(),
            view: change.view().clone(),
        }
    }
}

impl Comparison {
    /// The review of a cluster's diff.
    pub fn of_changes<'a>(changes: impl IntoIterator<Item = &'a ReleaseChange>) -> Self {
        let releases: Vec<ReviewedRelease> = changes.into_iter().map(Into::into).collect();
        Self {
            environments: releases
                .first()
                .map(|release| release.environment.clone())
                .into_iter()
                .collect(),
            releases,
            ..Self::default()
        }
    }

    /// Whether anything differs, or may.
    pub fn has_changes(&self) -> bool {
        !self.changed_secrets.is_empty()
            || self
                .releases
                .iter()
                .any(|release| release.outcome != Outcome::Unchanged)
    }
}
