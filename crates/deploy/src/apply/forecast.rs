//! What would happen to each release. It is plain data: nothing here reaches helm or a cluster.

use std::path::PathBuf;
use std::sync::Arc;

use davit_exec::mask;
use davit_helmfile::{Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::decide::Reason;
use davit_rollout::diff::{Diff, Line, ObjectDiff, Secrets};
use davit_rollout::manifest::Manifest;
use davit_rollout::stored::Revision;

use super::conceal::conceal;
use super::release::{Inputs, SelectedRelease};
use crate::Error;
use crate::render::Rendered;

/// What a run would do, given the cluster as it is.
#[derive(Default)]
pub struct Forecast {
    /// Every selected release, changed or not, in helmfile's order.
    pub changes: Vec<ReleaseChange>,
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

/// One release, and what would happen to it.
#[derive(Clone)]
pub struct ReleaseChange {
    pub(super) selected: Arc<SelectedRelease>,
    /// `None` for a release that should not be installed.
    pub(super) inputs: Option<Arc<Inputs>>,
    /// What is done.
    pub action: Action,
    /// Its latest revision, if it has one.
    pub stored: Option<Arc<Revision>>,
    /// Its manifests. `None` if it is deleted or absent, or cannot be rendered yet.
    pub rendered: Option<Rendered>,
    /// From the stored objects to the rendered ones.
    pub diff: Diff,
    /// From the stored objects to those in the cluster, where that was asked for.
    pub drift: Diff,
    /// Why it cannot be rendered yet. The render is tried again just before its write.
    pub deferred: Option<Error>,
    /// Its objects and hooks, without `crds/`. Empty where there is no render.
    pub manifest: Arc<Manifest>,
    /// Whether its render read the cluster, so that a write of another release may change it.
    pub(super) read_cluster: bool,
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
            deferred: None,
            manifest: Arc::default(),
            read_cluster: false,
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
        &self.selected.server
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

    /// The lines to show for one of its objects, with known secrets masked wherever they appear.
    pub fn lines(&self, object: &ObjectDiff) -> Vec<Line> {
        let style = &self.selected.view.style;
        let mut lines = object.lines(style);
        if style.secrets != Secrets::Shown {
            mask_lines(&mut lines);
        }
        lines
    }
}

/// A secret's old value is unknown to the mask, but it stands where the new one does.
fn mask_lines(lines: &mut [Line]) {
    let mut places = Vec::new();
    for line in lines.iter_mut() {
        let is_new = matches!(line, Line::Added(_));
        if let Line::Same(text) | Line::Added(text) | Line::Removed(text) = line {
            let masked = mask::apply(text).into_owned();
            if is_new && masked != *text {
                places.extend(
                    masked
                        .split_once(mask::MASK)
                        .map(|(start, _)| start.to_owned()),
                );
            }
            *text = masked;
        }
    }
    for line in lines {
        if let Line::Removed(text) = line
            && let Some(place) = places.iter().find(|place| text.starts_with(*place))
        {
            *text = format!("{place}{}", mask::MASK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotated_secret_is_masked_on_both_sides() {
        mask::register("rotated-in-today");
        let mut lines = [
            Line::Removed("  token: rotated-out".into()),
            Line::Removed("  other: 1".into()),
            Line::Added("  token: rotated-in-today".into()),
        ];
        mask_lines(&mut lines);
        let expected = [
            Line::Removed("  token: ***".into()),
            Line::Removed("  other: 1".into()),
            Line::Added("  token: ***".into()),
        ];
        assert_eq!(lines, expected);
    }
}
