//! What a check found.

use serde::Serialize;

/// The result of [`check`](super::check).
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Fields are only ever added within a version.
    pub schema_version: u32,
    /// Everything that was tried, in order.
    pub checks: Vec<Finding>,
    /// What a takeover would change, in sentences without a final stop.
    pub changes: Vec<String>,
}

/// One thing that was tried.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What, such as `ec2:CreateFleet` or `EC2NodeClass default`.
    pub name: String,
    /// How it went.
    pub outcome: Outcome,
    /// What was seen. It may be empty after a pass.
    pub detail: String,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// How one trial went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It works.
    Pass,
    /// It would keep the controller from doing its job.
    Fail,
    /// It could not be checked.
    Unchecked,
}

impl Report {
    pub(super) fn new() -> Self {
        Self {
            schema_version: 1,
            checks: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// How many checks had this outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.checks
            .iter()
            .filter(|found| found.outcome == outcome)
            .count()
    }

    fn add(&mut self, name: &str, outcome: Outcome, detail: &impl ToString, fix: Option<&str>) {
        self.checks.push(Finding {
            name: name.to_owned(),
            outcome,
            detail: detail.to_string(),
            fix: fix.map(str::to_owned),
        });
    }

    pub(super) fn pass(&mut self, name: &str, detail: impl ToString) {
        self.add(name, Outcome::Pass, &detail, None);
    }

    pub(super) fn fail(&mut self, name: &str, detail: impl ToString, fix: &str) {
        self.add(name, Outcome::Fail, &detail, Some(fix));
    }

    pub(super) fn unchecked(&mut self, name: &str, why: impl ToString) {
        self.add(name, Outcome::Unchecked, &why, None);
    }
}
