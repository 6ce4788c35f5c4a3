//! The releases that a project has marked as its own, and that its files no longer declare.
//!
//! A release is an orphan only if all of this holds:
//!
//! - every state file has been loaded, and none declares its name and namespace, in any cluster;
//! - its latest revision names this project and this environment;
//! - it was marked by a run on a state file that this run has loaded too, under the same `--namespace`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use davit_rollout::ReleaseId;
use davit_rollout::labels::{self, ENTRY, ENVIRONMENT, PROJECT};
use davit_rollout::stored::Revision;

use super::context::Context;
use super::forecast::ReleaseChange;
use super::options::Mode;
use super::stage::Stages;
use super::survey::Survey;
use super::{project, review};
use crate::{Error, ErrorKind};

/// What was found.
#[derive(Default)]
pub(super) struct Orphans {
    /// In the order in which they are deleted: the reverse of the one that they were deployed in.
    pub(super) ids: Vec<ReleaseId>,
    /// Their deletions, under `--prune`.
    pub(super) deletions: Vec<ReleaseChange>,
}

/// Finds nothing before the last stage, and makes no request for a project without a name.
pub(super) fn find(cx: Context<'_>, stages: &Stages<'_>) -> Result<Orphans, Error> {
    let options = cx.options;
    let is_asked = options.mode == Mode::Apply || options.prune;
    if !is_asked || options.manifests_only || !stages.is_last() {
        return Ok(Orphans::default());
    }
    let states = stages.loaded();
    let survey = Survey::new(cx, &states)?;
    if let Some(obstacle) = obstacle(cx, &survey) {
        return if options.prune {
            Err(obstacle)
        } else {
            Ok(Orphans::default())
        };
    }
    let environment = labels::value_for(cx.project.loader().environment());
    let names = Vec::from_iter(survey.projects.iter().copied()).join(",");
    let selector = format!(
        "{PROJECT} in ({names}),{ENVIRONMENT}={environment},status notin (superseded,uninstalled)"
    );
    let records = match survey.search(&selector, "orphans") {
        Err(error)
            if (options.keep_going || !options.prune) && error.kind() != ErrorKind::Stopped =>
        {
            tracing::warn!("no orphans were looked for: {error}");
            return Ok(Orphans::default());
        }
        records => records?,
    };
    let declared: BTreeSet<_> = survey
        .declared
        .iter()
        .map(|it| (&it.id.namespace, &it.id.name))
        .collect();
    let undeclared = records
        .iter()
        .map(|record| &record.release)
        .filter(|id| !declared.contains(&(&id.namespace, &id.name)));
    let undeclared = Vec::from_iter(undeclared.collect::<BTreeSet<_>>());

    let covered = project::entries_covered(cx.project, states.iter().map(|state| &**state));
    let mut found = Vec::new();
    for ids in undeclared.chunk_by(|one, other| one.context == other.context) {
        for (id, latest) in ids.iter().zip(cx.releases.latest(&states[0], ids)?) {
            let is_orphan = |latest: &Arc<Revision>| {
                latest.is_installed()
                    && survey.owns(&latest.labels)
                    && latest
                        .labels
                        .get(ENTRY)
                        .is_some_and(|entry| covered.contains(entry))
            };
            found.extend(latest.filter(is_orphan).map(|latest| (*id, latest)));
        }
    }
    found.sort_by_key(|(_, latest)| Reverse(project::order(&latest.labels)));

    let is_narrowed = !cx.project.settings().load.selectors.is_empty();
    if options.prune && is_narrowed && !found.is_empty() {
        tracing::warn!(
            "nothing is pruned under a selector, since an orphan has no labels to match"
        );
    }
    let pruned = if options.prune && !is_narrowed {
        &found[..]
    } else {
        &[]
    };
    let deletions = cx.project.in_parallel(pruned, |(id, latest)| {
        review::alone(
            cx,
            &survey.adopt(id, false)?,
            None,
            Some(Arc::clone(latest)),
        )
    });
    Ok(Orphans {
        deletions: Error::collect(deletions)?,
        ids: found.into_iter().map(|(id, _)| id.clone()).collect(),
    })
}

/// Why the files cannot tell what is an orphan.
fn obstacle(cx: Context<'_>, survey: &Survey<'_>) -> Option<Error> {
    if survey.declared.is_empty() {
        let error = Error::input("--prune refuses to run, since the files declare no release");
        Some(error.with_hint(
            "check -f and -e; to delete everything, run `davit destroy` on the old files",
        ))
    } else if survey.projects.is_empty() {
        let error = Error::input("--prune needs a project with a name");
        Some(error.with_hint(
            "pass --project, set DAVIT_PROJECT, or put davit.dev/project among the commonLabels",
        ))
    } else if cx.project.loader().has_skipped_a_state_file() {
        let error =
            Error::input("--prune refuses to run, since a sub-helmfile is missing and was skipped");
        Some(error.with_hint("bring the file back, or take it out of `helmfiles`"))
    } else {
        None
    }
}
