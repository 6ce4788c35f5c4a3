//! The runs that helm's records tell of, and whether one can be undone. Pure.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::ReleaseId;
use crate::labels::{RUN, RunMark, UNDOES};
use crate::stored::{Labelled, Revision, Status};

const TIME: &str = "%Y%m%d-%H%M%S";

/// The id of a run that starts now. Ids sort by time, to the millisecond.
pub fn new_id(now: Timestamp, random: u16) -> String {
    format!(
        "{}-{:03}{random:04x}",
        now.strftime(TIME),
        now.subsec_millisecond()
    )
}

/// One run of `apply`, `sync` or `rollback`.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its id.
    pub id: String,
    /// For a rollback, the id of the run that it undoes.
    pub undoes: Option<String>,
    /// The releases that it has written.
    pub releases: Vec<Written>,
}

/// What a run has done to one release.
#[derive(Clone, Debug)]
pub struct Written {
    /// Which release.
    pub release: ReleaseId,
    /// The revision that was deployed before. `None` if the run has installed it.
    pub from: Option<u32>,
    /// The last revision that the run has made.
    pub to: u32,
}

impl Run {
    /// When it began, by the clock of the machine that it ran on.
    pub fn started(&self) -> Option<Timestamp> {
        let time = DateTime::strptime(TIME, self.id.rsplit_once('-')?.0).ok()?;
        TimeZone::UTC.to_timestamp(time).ok()
    }
}

/// The runs that these records bear the marks of, the newest first.
pub fn of(records: &[Labelled]) -> Vec<Run> {
    let mut records: Vec<_> = records.iter().collect();
    records.sort_by_key(|record| (&record.release, record.number));
    let mut runs: BTreeMap<String, Run> = BTreeMap::new();
    for record in records {
        let Some(RunMark { id, from, to }) = RunMark::read(&record.labels, RUN, record.number)
        else {
            continue;
        };
        let run = runs.entry(id.clone()).or_insert_with(|| Run {
            id,
            undoes: RunMark::read(&record.labels, UNDOES, to).map(|undone| undone.id),
            releases: Vec::new(),
        });
        // Each time that helm is tried again, it makes a revision.
        match run
            .releases
            .last_mut()
            .filter(|last| last.release == record.release)
        {
            Some(last) => last.to = to,
            None => run.releases.push(Written {
                release: record.release.clone(),
                from,
                to,
            }),
        }
    }
    runs.into_values().rev().collect()
}

/// Where a release stands with respect to a run that is to be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It is as the run left it, or part of the way back.
    Due,
    /// It is back where it was before the run.
    Undone,
    /// Something else has been deployed since.
    MovedOn,
}

/// `made` is the run's last revision, and `before` the one to return to.
pub fn standing(latest: &Revision, made: &Revision, before: Option<&Revision>) -> Standing {
    let is_like = |other: &Revision| latest.manifest.has_same_text(&other.manifest);
    let is_back = before.is_some_and(is_like);
    match &latest.status {
        _ if latest.number == made.number => Standing::Due,
        Status::Deployed if latest.is_rollback && is_back => Standing::Undone,
        // A later run has been undone already.
        Status::Deployed if latest.is_rollback && is_like(made) => Standing::Due,
        Status::Failed | Status::PendingRollback if is_back || is_like(made) => Standing::Due,
        _ => Standing::MovedOn,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn revision(number: u32, status: &str, description: &str, manifest: &str) -> Revision {
        let json = json!({"version": number, "manifest": manifest, "info": {"status": status, "description": description}});
        Revision::from_json(json.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn only_the_run_itself_and_rollbacks_may_lie_on_top() {
        let (before, made) = (
            revision(1, "superseded", "", "a: old"),
            revision(2, "superseded", "", "a: new"),
        );
        for (status, description, manifest, expected) in [
            ("deployed", "Rollback to 1", "a: old", Standing::Undone),
            ("deployed", "Rollback to 2", "a: new", Standing::Due),
            ("pending-rollback", "Rollback to 1", "a: old", Standing::Due),
            ("deployed", "Upgrade complete", "a: new", Standing::MovedOn),
            ("failed", "Upgrade failed", "a: hotfix", Standing::MovedOn),
        ] {
            let latest = revision(4, status, description, manifest);
            assert_eq!(
                standing(&latest, &made, Some(&before)),
                expected,
                "{description}"
            );
        }
    }

    #[test]
    fn an_id_holds_its_time() {
        let now: Timestamp = "2026-03-04T05:06:07Z".parse().unwrap();
        let run = Run {
            id: new_id(now, 0xabc),
            undoes: None,
            releases: Vec::new(),
        };
        assert_eq!(
            (&*run.id, run.started()),
            ("20260304-050607-0000abc", Some(now))
        );
    }
}
