//! Searches the clusters of a project for helm's records, whatever releases the files declare.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_helmfile::{Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::labels::{self, Labels};
use davit_rollout::runs::{self, Run};
use davit_rollout::stored::Labelled;

use super::context::Context;
use super::project;
use super::release::{SelectedRelease, identify};
use crate::{Error, some_of};

/// A release as its file declares it, selected or not.
pub(super) struct Declared<'a> {
    pub(super) id: ReleaseId,
    pub(super) state: &'a Arc<State>,
    pub(super) release: &'a Release,
}

/// All that a project's files declare.
pub(super) struct Survey<'a> {
    cx: Context<'a>,
    pub(super) declared: Vec<Declared<'a>>,
    /// The names that the project goes by. Each release may be labelled with its own.
    pub(super) projects: BTreeSet<&'a str>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(cx: Context<'a>, states: &'a [Arc<State>]) -> Result<Self, Error> {
        let (mut declared, mut projects) = (Vec::new(), BTreeSet::new());
        for (state, release) in states
            .iter()
            .flat_map(|state| state.releases.iter().map(move |release| (state, release)))
        {
            projects.extend(project::name_of(cx.options, release)?);
            // A release with a name that helm refuses cannot be installed.
            declared.extend(identify(cx.project, release).map(|id| Declared {
                id,
                state,
                release,
            }));
        }
        Ok(Self {
            cx,
            declared,
            projects,
        })
    }

    /// Whether these labels name the project and its environment.
    pub(super) fn owns(&self, marks: &Labels) -> bool {
        let environment = labels::value_for(self.cx.project.loader().environment());
        project::owner(marks).is_some_and(|(name, theirs)| {
            self.projects.contains(name.as_str()) && *theirs == environment
        })
    }

    /// The records that match a label selector, in each cluster that a selected release goes to. `what`
    /// names them in the warning for a user who may not list a whole cluster.
    pub(super) fn search(&self, selector: &str, what: &str) -> Result<Vec<Labelled>, Error> {
        let mut clusters: BTreeMap<String, (Option<&str>, String, BTreeSet<&str>)> =
            BTreeMap::new();
        for declared in self
            .declared
            .iter()
            .filter(|declared| declared.release.selected)
        {
            let context = declared.id.context.as_deref();
            let name = self.cx.cluster.name(context)?;
            let cluster = clusters
                .entry(name.server)
                .or_insert_with(|| (context, name.description, BTreeSet::new()));
            cluster.2.insert(&declared.id.namespace);
        }
        let mut records = Vec::new();
        for (context, cluster, namespaces) in clusters.into_values() {
            let found = self
                .cx
                .releases
                .search(context, selector, &Vec::from_iter(namespaces))?;
            if let Some(searched) = found.only_in {
                tracing::warn!(
                    "{what} outside the namespaces [{}] could not be seen, since this user may not list helm's records in all of {cluster}",
                    some_of(searched)
                );
            }
            records.extend(found.records);
        }
        Ok(records)
    }

    /// The entry of a release that was found in a cluster.
    pub(super) fn entry_of(&self, id: &ReleaseId) -> Option<&Declared<'a>> {
        let server =
            |id: &ReleaseId| Some(self.cx.cluster.name(id.context.as_deref()).ok()?.server);
        self.declared
            .iter()
            .find(|declared| declared.id.has_same_name(id) && server(&declared.id) == server(id))
    }

    /// A release that was found in a cluster, with the settings of its entry if it has one. Otherwise it
    /// borrows the helm of a release in the same kube context.
    pub(super) fn adopt(
        &self,
        id: &ReleaseId,
        is_wanted: bool,
    ) -> Result<Arc<SelectedRelease>, Error> {
        let own = self.entry_of(id);
        let model = own.or_else(|| {
            self.declared
                .iter()
                .find(|declared| declared.id.context == id.context)
        });
        let model = model
            .ok_or_else(|| Error::new(format!("no release is declared in the cluster of {id}")))?;
        let mut release = model.release.clone();
        if own.is_none() {
            (release.id.name, release.id.namespace) = (id.name.clone(), Some(id.namespace.clone()));
            (release.uninstall, release.diff) = Default::default();
            release.labels.clear();
        }
        (release.installed, release.needs, release.hooks) = (is_wanted, Vec::new(), Vec::new());
        let cluster = self.cx.cluster.name(release.kube_context.as_deref())?;
        let selected = SelectedRelease::new(
            self.cx.project,
            self.cx.options,
            (model.state, &release),
            cluster,
            &self.cx.options.view,
        )?;
        Ok(Arc::new(selected.standing_for(release)))
    }

    /// The project's runs, the newest first. Under a selector, each holds only the selected releases.
    pub(super) fn runs(&self) -> Result<Vec<Run>, Error> {
        let records = self.search(labels::RUN, "runs")?;
        let owned: BTreeSet<_> = records
            .iter()
            .filter(|record| self.owns(&record.labels))
            .map(|record| &record.release)
            .collect();
        let is_foreign = |record: &&Labelled| {
            !self.projects.is_empty()
                && project::owner(&record.labels).is_some()
                && !self.owns(&record.labels)
        };
        let foreign: BTreeSet<_> = records
            .iter()
            .filter(is_foreign)
            .map(|record| &record.release)
            .collect();
        let is_selected = |id: &ReleaseId| {
            self.entry_of(id)
                .is_some_and(|declared| declared.release.selected)
        };
        let is_ours =
            |id: &ReleaseId| owned.contains(id) || (is_selected(id) && !foreign.contains(id));
        let mut runs = runs::of(&records);
        for run in runs
            .iter_mut()
            .filter(|_| !self.cx.project.settings().load.selectors.is_empty())
        {
            run.releases.retain(|written| is_selected(&written.release));
        }
        runs.retain(|run| run.releases.iter().any(|written| is_ours(&written.release)));
        Ok(runs)
    }
}
