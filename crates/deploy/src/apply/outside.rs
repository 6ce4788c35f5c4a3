//! Looks for the other end of a move among the releases outside a stage: those that are not selected,
//! and those of other stages.
//!
//! That means reading their charts and values, so it is done only when an object is about to be deleted,
//! or belongs to such a release. An object is looked for in the releases of its own namespace, and in all
//! of them if it holds data.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_helmfile::{Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::diff::ObjectChange;
use davit_rollout::manifest::Manifest;

use super::context::Context;
use super::declared::{Declarations, Declarer};
use super::forecast::ReleaseChange;
use super::moves::{entering, other_owner, query};
use super::options::Mode;
use super::release::identify;
use super::renders::manifest_of;
use super::stage::Stages;
use crate::{Error, Project};

/// Which releases could explain what the stage alone does not.
#[derive(Default)]
struct Search {
    /// An object that holds data and would be deleted.
    data: Option<String>,
    namespaces: BTreeSet<String>,
    owners: Vec<ReleaseId>,
    servers: BTreeSet<String>,
}

impl Search {
    fn new(changes: &[ReleaseChange], within: &Declarations) -> Self {
        let mut search = Self::default();
        for change in changes {
            let removed = change.diff.objects.iter().filter(|entry| {
                entry.change == ObjectChange::Removed
                    && !entry.object.is_hook()
                    && within.wanting(query(change, &entry.object)).is_empty()
            });
            for entry in removed {
                search.servers.insert(change.server().to_owned());
                search.namespaces.insert(entry.object.id.namespace.clone());
                if entry.destroys_data {
                    search.data = Some(entry.object.id.to_string());
                }
            }
            for (object, _) in entering(change) {
                if let Some(owner) = other_owner(change, object)
                    && within.release(change.server(), &owner).is_none()
                {
                    search.servers.insert(change.server().to_owned());
                    search.owners.push(owner);
                }
            }
        }
        search
    }

    fn covers(&self, id: &ReleaseId) -> bool {
        self.data.is_some()
            || self.namespaces.contains(&id.namespace)
            || self.owners.iter().any(|owner| owner.has_same_name(id))
    }

    /// A search that is incomplete is worth a warning only when data is at stake.
    fn note_gap(&self, place: &str, cause: &Error) {
        match &self.data {
            Some(object) => {
                tracing::warn!("cannot tell whether {object} moves to {place}: {cause}")
            }
            None => tracing::debug!("no move to {place} was looked for: {cause}"),
        }
    }
}

/// The releases outside the stage that may give or take one of its objects.
pub(super) fn declarers(
    cx: Context<'_>,
    stages: &Stages<'_>,
    changes: &[ReleaseChange],
    within: &Declarations,
) -> Vec<Declarer> {
    let search = Search::new(changes, within);
    if search.servers.is_empty() || cx.options.mode == Mode::Destroy {
        return Vec::new();
    }
    if !stages.pending().is_empty() {
        // The run must load later files at their turn, so nothing that is read now may be cached in it.
        let loaded = Project::open(cx.project.settings().clone())
            .and_then(|project| Ok((project.load()?, project)));
        match loaded {
            Ok((states, project)) => return render(cx, &project, &states, &search, within),
            Err(cause) => search.note_gap("a later state file", &cause),
        }
    }
    render(cx, cx.project, &stages.loaded(), &search, within)
}

fn render(
    cx: Context<'_>,
    project: &Project,
    states: &[Arc<State>],
    search: &Search,
    within: &Declarations,
) -> Vec<Declarer> {
    let candidate = |release: &Release| {
        let id = identify(project, release)
            .ok()
            .filter(|id| release.enabled && search.covers(id))?;
        let server = cx.cluster.name(id.context.as_deref()).ok()?.server;
        (search.servers.contains(&server) && within.release(&server, &id).is_none())
            .then_some((id, server))
    };
    let mut candidates = Vec::new();
    for state in states {
        for release in &state.releases {
            candidates.extend(candidate(release).map(|(id, server)| (state, release, id, server)));
        }
    }
    let declarers = project.in_parallel(&candidates, |(state, release, id, server)| {
        let (mut wanted, mut crd_files) = (Arc::default(), Arc::default());
        if release.installed {
            let prepared = project.renderer().prepare_offline(state, release, None);
            let rendered = prepared.and_then(|prepared| {
                project
                    .renderer()
                    .render_offline(state, release, &prepared, None)
            });
            let note = |cause: &Error| search.note_gap(&format!("release {id}"), cause);
            let rendered = rendered.inspect_err(note).ok()?;
            wanted = Arc::new(manifest_of(&id.namespace, &rendered));
            crd_files = Arc::new(Manifest::new(
                &id.namespace,
                rendered.crds.iter().map(String::as_str),
            ));
        }
        Some(Declarer {
            id: id.clone(),
            server: server.clone(),
            is_selected: release.selected,
            may_be_written: release.selected,
            wanted: Some(wanted),
            latest: None,
            crd_files,
            overwrites_crds: false,
        })
    });
    declarers.into_iter().flatten().collect()
}
