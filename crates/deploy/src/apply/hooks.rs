//! When helmfile's hooks run.
//!
//! | for | events, in order |
//! | --- | --- |
//! | a file | `prepare`, its releases' `prepare`, the releases, `cleanup` |
//! | a file in which `apply` changes something | first every release's `preapply`, last level first |
//! | a release that is upgraded | `presync`, helm, `postsync` and `cleanup`, these two also after a failure |
//! | a release that `apply` or `sync` deletes | the same, with `preuninstall` and `postuninstall` around helm |
//! | a release that is destroyed | `preuninstall`, helm, `postuninstall` |
//! | a release that is left alone | `cleanup`; but not if `apply` changes nothing in its file |

use std::cmp::Reverse;
use std::sync::Arc;

use davit_exec::Stop;
use davit_helmfile::{HookCall, HookEvent, Release, State};
use davit_sources::side_by_side;

use crate::{Error, Project};

/// Hooks that may change the cluster while a file is deployed.
pub(super) const SYNC_EVENTS: [HookEvent; 5] = [
    HookEvent::PreApply,
    HookEvent::PreSync,
    HookEvent::PostSync,
    HookEvent::PreUninstall,
    HookEvent::PostUninstall,
];

/// The state files whose `prepare` hooks have run, and whose global `cleanup` hooks must therefore run.
pub(super) struct PreparedFiles<'a> {
    project: &'a Project,
    open: Vec<Arc<State>>,
}

impl<'a> PreparedFiles<'a> {
    pub(super) fn new(project: &'a Project) -> Self {
        Self {
            project,
            open: Vec::new(),
        }
    }

    /// Runs the `prepare` hooks of a file and of its releases.
    pub(super) fn prepare(
        &mut self,
        state: &Arc<State>,
        backwards: bool,
        stop: &Stop,
    ) -> Result<(), Error> {
        let project = self.project;
        project.run_hooks(state, None, project.event(HookEvent::Prepare), stop)?;
        self.open.push(Arc::clone(state));
        let due = |release: &&Release| {
            release.selected
                && release.installed
                && release
                    .hooks
                    .iter()
                    .any(|hook| hook.runs_on(HookEvent::Prepare))
        };
        let mut releases: Vec<&Release> = state.releases.iter().filter(due).collect();
        if backwards {
            releases.reverse();
        }
        let run = |release: &&Release| {
            project.run_hooks(
                state,
                Some(release),
                project.event(HookEvent::Prepare),
                stop,
            )
        };
        Error::collect(side_by_side(&releases, project.settings().concurrency, run)).map(drop)
    }

    /// Returns the files. The caller must run their global `cleanup` hooks.
    pub(super) fn take(&mut self) -> Vec<Arc<State>> {
        std::mem::take(&mut self.open)
    }

    /// Runs the global `cleanup` hooks of the files that were not taken, after those of their
    /// releases if `with_releases`.
    pub(super) fn close(mut self, with_releases: bool, stop: &Stop) -> Result<(), Error> {
        let (project, event) = (self.project, self.project.event(HookEvent::Cleanup));
        let closed = self.take().into_iter().map(|state| {
            for release in state
                .selected()
                .into_iter()
                .filter(|release| with_releases && release.installed)
            {
                project.or_warn(project.run_hooks(&state, Some(release), event, stop));
            }
            project.run_hooks(&state, None, event, stop)
        });
        Error::collect(closed).map(drop)
    }
}

/// Runs the `preapply` hooks of every selected release of a file.
pub(super) fn preapply(project: &Project, state: &State, stop: &Stop) -> Result<(), Error> {
    let mut releases = state.selected();
    releases.sort_by_key(|release| Reverse(release.level));
    releases.into_iter().try_for_each(|release| {
        project.run_hooks(
            state,
            Some(release),
            project.event(HookEvent::PreApply),
            stop,
        )
    })
}

/// Runs the `cleanup` hooks of a release that was left alone.
pub(super) fn clean_up_skipped(project: &Project, state: &State, release: &Release, stop: &Stop) {
    let command = match project.settings().command {
        "destroy" => "delete",
        other => other,
    };
    let event = HookCall {
        command,
        ..project.event(HookEvent::Cleanup)
    };
    project.or_warn(project.run_hooks(state, Some(release), event, stop));
}
