//! What would happen to each release. It is plain data: nothing here reaches helm or a cluster.

use std::path::PathBuf;
use std::sync::Arc;

use davit_helmfile::{Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::decide::Reason;
use davit_rollout::diff::{Check, Diff, Method, ObjectChange, ObjectDiff, Operation, Write};
use davit_rollout::manifest::{Manifest, Object};
use davit_rollout::stored::{ChartVersion, Revision};

use super::conceal::conceal;
use super::declared::Declarations;
use super::fingerprint::{self, Fingerprint};
use super::release::{Inputs, SelectedRelease};
use crate::Error;
use crate::render::Rendered;

/// What a run would do, given the cluster as it is.
#[derive(Clone, Default)]
pub struct Forecast {
    /// Every selected release, changed or not, in helmfile's order.
    pub changes: Vec<ReleaseChange>,
    /// The project's releases that its files no longer declare. Under `--prune` they are also the last
    /// of the changes.
    pub orphans: Vec<ReleaseId>,
    /// The state files that are not part of this forecast, since they load only once it is deployed.
    pub unseen: Vec<PathBuf>,
    /// Why they could not be loaded now, if that was tried.
    pub obstacle: Option<Error>,
}

impl Forecast {
    /// Whether any release would be written.
    pub fn writes(&self) -> bool {
        self.changes.iter().any(|change| change.action.writes())
    }

    /// The digest of all its changes. It is of use only if the options asked for it.
    pub fn digest(&self) -> String {
        fingerprint::digest(self.changes.iter().filter_map(|change| change.fingerprint))
    }
}

/// What is done to a release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is installed.
    Install,
    /// It is upgraded.
    Upgrade(Reason),
    /// It is uninstalled.
    Delete,
    /// It is as it should be.
    Keep,
    /// It should not be installed, and is not.
    Absent,
}

impl Action {
    /// Whether helm is run.
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Keep | Self::Absent)
    }
}

/// What a rollback does to a release.
#[derive(Clone)]
pub(super) struct Restoration {
    /// The revision that it returns to.
    pub(super) target: Arc<Revision>,
    /// The revision that is undone. It is the old state, even under a rollback that was cut short.
    pub(super) undone: Arc<Revision>,
    /// The id of the run that made `undone`.
    pub(super) run: String,
}

/// One release, and what would happen to it.
#[derive(Clone)]
pub struct ReleaseChange {
    pub(super) selected: Arc<SelectedRelease>,
    /// `None` for a release that should not be installed or is rolled back, and until its values can be read.
    pub(super) inputs: Option<Arc<Inputs>>,
    /// What is done.
    pub action: Action,
    /// Its latest revision, if it has one.
    pub stored: Option<Arc<Revision>>,
    /// Its manifests. `None` if it is deleted or absent, or cannot be rendered yet.
    pub rendered: Option<Rendered>,
    /// What happens to its objects. For a release that is not written: how its generated data differs.
    pub diff: Diff,
    /// The objects of its `crds/` that the cluster lacks or has otherwise.
    pub crds: Diff,
    /// The verdict on what belongs to no single object, such as the size of helm's record. `None` if no
    /// check was made.
    pub check: Option<Check>,
    /// Why its cluster could not be read, under `--keep-going`. It then fails at its turn.
    pub failure: Option<Error>,
    /// From the stored objects to those in the cluster, where that was asked for.
    pub drift: Diff,
    /// Why it cannot be rendered yet. The render is tried again just before its write.
    pub deferred: Option<Error>,
    /// Its objects and hooks, without `crds/`. Empty where there is no render.
    pub manifest: Arc<Manifest>,
    /// Set if it is rolled back.
    pub(super) restores: Option<Restoration>,
    /// The objects of its `crds/`.
    pub(super) crd_files: Arc<Manifest>,
    /// Whether the cluster has all of those, or will once it is written.
    pub(super) are_crds_current: bool,
    /// Whether its render read the cluster, so that a write of another release may change it.
    pub(super) read_cluster: bool,
    /// Whether `manifest` holds what helm will write.
    pub(super) is_manifest_known: bool,
    /// Whether an upgrade of a release that was never deployed is made as an install.
    pub(super) repeats_install: bool,
    /// How helm will update its objects.
    pub(super) method: Method,
    /// Its old and new objects as they were in the cluster. They are read only if it is written.
    pub(super) live: LiveObjects,
    /// What the other releases declare.
    pub(super) declarations: Arc<Declarations>,
    /// Covers the answers of `lookup` and the post-renderer, if its render is random.
    pub(super) lookups_digest: Option<Vec<u8>>,
    /// Present if it is written, and the options ask for a digest or an approval.
    pub fingerprint: Option<Fingerprint>,
}

impl ReleaseChange {
    /// A change whose objects have not been compared yet.
    pub(super) fn new(
        selected: Arc<SelectedRelease>,
        inputs: Option<Arc<Inputs>>,
        action: Action,
        stored: Option<Arc<Revision>>,
    ) -> Self {
        Self {
            selected,
            inputs,
            action,
            stored,
            rendered: None,
            diff: Diff::default(),
            drift: Diff::default(),
            crds: Diff::default(),
            check: None,
            failure: None,
            restores: None,
            crd_files: Arc::default(),
            are_crds_current: false,
            deferred: None,
            manifest: Arc::default(),
            read_cluster: false,
            is_manifest_known: false,
            repeats_install: false,
            method: Method::default(),
            live: LiveObjects::default(),
            declarations: Arc::default(),
            lookups_digest: None,
            fingerprint: None,
        }
    }

    /// A release whose values cannot be read until something before it has been deployed.
    pub(super) fn without_values(
        selected: Arc<SelectedRelease>,
        stored: Option<Arc<Revision>>,
        error: Error,
    ) -> Self {
        let is_installed = stored.as_deref().is_some_and(Revision::is_installed);
        let action = if is_installed {
            Action::Upgrade(Reason::Unknown)
        } else {
            Action::Install
        };
        Self {
            deferred: Some(error),
            read_cluster: true,
            ..Self::new(selected, None, action, stored)
        }
    }

    /// A release whose cluster cannot be read.
    pub(super) fn unreadable(selected: Arc<SelectedRelease>, error: Error) -> Self {
        let action = if selected.is_wanted {
            Action::Upgrade(Reason::Unknown)
        } else {
            Action::Delete
        };
        Self {
            failure: Some(error),
            ..Self::new(selected, None, action, None)
        }
    }

    /// Which release.
    pub fn id(&self) -> &ReleaseId {
        &self.selected.id
    }

    /// Whether the user's arguments make helm's write a dry run.
    pub(crate) fn is_dry_run(&self) -> bool {
        self.selected.is_dry_run
    }

    /// Its state file.
    pub fn state(&self) -> &Arc<State> {
        &self.selected.state
    }

    /// Its declaration.
    pub fn release(&self) -> &Release {
        self.selected.declaration()
    }

    /// The address of its API server, which is the same for two contexts of one cluster.
    pub fn server(&self) -> &str {
        &self.selected.cluster.server
    }

    /// Its cluster for people: the kube context and the address.
    pub fn cluster_name(&self) -> &str {
        &self.selected.cluster.description
    }

    /// The environment that it is deployed for.
    pub fn environment(&self) -> &str {
        &self.selected.environment
    }

    /// The chart that is deployed now, and the one that will be.
    pub fn charts(&self) -> (Option<ChartVersion>, Option<ChartVersion>) {
        let from = self.installed().and_then(|latest| latest.base().chart());
        let restored = self
            .restores
            .as_ref()
            .and_then(|restores| restores.target.chart());
        (
            from,
            self.inputs
                .as_ref()
                .map(|inputs| inputs.chart.clone())
                .or(restored),
        )
    }

    /// The objects whose data is lost.
    pub fn data_destroyed(&self) -> impl Iterator<Item = &ObjectDiff> {
        self.diff.objects.iter().filter(|entry| entry.destroys_data)
    }

    /// What happens to each object, those of `crds/` first.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectDiff> + Clone {
        self.crds.objects.iter().chain(&self.diff.objects)
    }

    pub(super) fn objects_mut(&mut self) -> impl Iterator<Item = &mut ObjectDiff> {
        self.crds.objects.iter_mut().chain(&mut self.diff.objects)
    }

    /// Why it, or any of its objects, cannot be written.
    pub fn refusals(&self) -> Vec<String> {
        let objects = self
            .objects()
            .map(|entry| (format!("{}: ", entry.object.id), &entry.check));
        let reason = |(subject, check): (String, &Option<Check>)| match check {
            Some(Check::Refused(reason)) => Some(format!("{subject}{reason}")),
            _ => None,
        };
        objects
            .chain([(String::new(), &self.check)])
            .filter_map(reason)
            .collect()
    }

    /// Fails with each of its [refusals](Self::refusals), at its place in the state file.
    pub(super) fn unless_refused(&self) -> Result<(), Error> {
        let error = |reason| {
            Error::at(
                &self.release().position,
                format!("release {}: {reason}", self.id()),
            )
        };
        Error::collect(
            self.refusals()
                .into_iter()
                .map(|reason| Err::<(), _>(error(reason))),
        )
        .map(drop)
    }

    /// Whether `--prune` deletes it, or a rollback uninstalls it.
    pub fn is_undeclared(&self) -> bool {
        self.selected.is_from_cluster() && !self.selected.is_wanted
    }

    /// Whether all that it needs is that changes by hand are undone, so that helm is not run.
    pub fn is_only_repaired(&self) -> bool {
        self.selected.view.live && self.action == Action::Upgrade(Reason::Drift)
    }

    /// Whether it is written or, in a diff, would be under `apply --live`.
    pub fn has_work(&self) -> bool {
        self.action.writes() || self.drift.is_significant()
    }

    /// The stored objects whose drift davit undoes. Where helm runs afterwards, that sees to those that are
    /// missing, and those that leave the release stay as they are.
    pub(super) fn repairs(&self) -> Vec<Arc<Object>> {
        let is_left_to_helm = |drift: &ObjectDiff| {
            let leaves =
                |entry: &ObjectDiff| entry.change.leaves() && entry.object.id == drift.object.id;
            !self.is_only_repaired()
                && (drift.change == ObjectChange::Removed || self.diff.objects.iter().any(leaves))
        };
        let due = self
            .drift
            .objects
            .iter()
            .filter(|drift| self.selected.view.mend_drift && !is_left_to_helm(drift));
        let stored = || {
            self.installed()
                .into_iter()
                .flat_map(|latest| latest.manifest.objects())
        };
        due.filter_map(|drift| {
            stored()
                .find(|object| object.id == drift.object.id)
                .cloned()
        })
        .collect()
    }

    /// Whether its write creates its namespace, if that is missing.
    pub(super) fn creates_namespace(&self) -> bool {
        let selected = &self.selected;
        selected.is_wanted
            && (selected.upgrade.create_namespace || selected.has_argument("--create-namespace"))
    }

    /// Its write, with the revisions that helm starts from.
    pub(super) fn write(&self) -> Write<'_> {
        let (operation, nothing) = (self.operation(), Manifest::empty());
        let undone = self.restores.as_ref().map(|restores| &*restores.undone);
        let last = undone
            .or(self.installed())
            .map_or(nothing, |last| &last.manifest);
        let deployed = self.installed().and_then(|latest| latest.deployed.as_ref());
        let (base, other) = match (operation, deployed) {
            (Operation::Install, _) => (nothing, last),
            (Operation::Upgrade, Some(deployed)) => (&deployed.manifest, last),
            (Operation::Uninstall | Operation::Rollback, Some(deployed)) => {
                (last, &deployed.manifest)
            }
            (_, None) => (last, nothing),
        };
        Write {
            release: self.id(),
            operation,
            method: self.method,
            base,
            other,
            new: &self.manifest,
        }
    }

    /// Which of helm's commands a write of it is.
    pub(super) fn operation(&self) -> Operation {
        match self.installed() {
            _ if matches!(self.action, Action::Delete | Action::Absent) => Operation::Uninstall,
            _ if self.restores.is_some() => Operation::Rollback,
            Some(_) if !self.repeats_install => Operation::Upgrade,
            _ => Operation::Install,
        }
    }

    /// Its latest revision, unless it is not installed.
    pub(super) fn installed(&self) -> Option<&Revision> {
        self.stored
            .as_deref()
            .filter(|stored| stored.is_installed())
    }

    /// `text` without the values of the release's Secrets, old or new.
    pub(super) fn conceal(&self, text: &str) -> String {
        let stored = self.stored.iter().map(|stored| &stored.manifest);
        conceal(text, &stored.chain([&*self.manifest]).collect::<Vec<_>>())
    }

    /// Whether the user wants to see its objects.
    pub fn shows_objects(&self) -> bool {
        let view = &self.selected.view;
        !(view.suppress_diff || (view.skip_on_install && self.action == Action::Install))
    }

    /// How it is compared and shown.
    pub fn view(&self) -> &super::view::View {
        &self.selected.view
    }
}
