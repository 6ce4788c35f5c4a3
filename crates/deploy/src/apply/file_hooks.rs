//! The hooks that run once for a state file while its releases are written side by side.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use davit_helmfile::{HookEvent, ReleaseKey, State};
use parking_lot::Mutex;

use super::context::Context;
use super::forecast::ReleaseChange;
use super::hooks;
use super::options::Mode;
use super::report::Outcome;
use super::stage::Stage;
use crate::Error;

/// The `preapply` and `cleanup` hooks of a stage's files.
pub(super) struct FileHooks<'a> {
    cx: Context<'a>,
    pub(super) stage: &'a Stage,
    changes: &'a [ReleaseChange],
    /// By the index of the state.
    files: HashMap<usize, File>,
    /// The releases that are left alone: by the forecast at first, and then by their outcome.
    skipped: Mutex<HashSet<ReleaseKey>>,
}

struct File {
    /// Whether its global `prepare` hooks have run. Only then do its global `cleanup` hooks.
    is_prepared: bool,
    /// Set by the first of its releases that is written.
    opened: OnceLock<Result<(), Error>>,
    closed: OnceLock<Result<(), Error>>,
}

impl<'a> FileHooks<'a> {
    pub(super) fn new(
        cx: Context<'a>,
        stage: &'a Stage,
        changes: &'a [ReleaseChange],
        prepared: &[Arc<State>],
    ) -> Self {
        let prepared: HashSet<usize> = prepared.iter().map(|state| state.index).collect();
        let file = |state: &Arc<State>| {
            let file = File {
                is_prepared: prepared.contains(&state.index),
                opened: OnceLock::new(),
                closed: OnceLock::new(),
            };
            (state.index, file)
        };
        let skipped = changes.iter().filter(|change| !change.action.writes());
        Self {
            cx,
            stage,
            changes,
            files: stage.iter().map(file).collect(),
            skipped: Mutex::new(skipped.map(|change| change.release().key).collect()),
        }
    }

    /// Notes how a release ended, which may be otherwise than forecast.
    pub(super) fn note_outcome(&self, change: &ReleaseChange, outcome: &Outcome) {
        let (mut skipped, key) = (self.skipped.lock(), change.release().key);
        if matches!(outcome, Outcome::Unchanged | Outcome::Absent) {
            skipped.insert(key);
        } else {
            skipped.remove(&key);
        }
    }

    /// Runs the hooks that precede the first write to a file, or waits for the release that runs them.
    /// `ran_preapply` is called before any release goes on, since those hooks may change the cluster.
    pub(super) fn open(
        &self,
        state: &Arc<State>,
        ran_preapply: impl FnOnce(),
    ) -> Result<(), Error> {
        let cx = self.cx;
        let opened = self.files[&state.index].opened.get_or_init(|| {
            if cx.options.mode == Mode::Destroy && has_cleanup_hooks(state) {
                self.clean_up_skipped(state);
            }
            if cx.options.mode != Mode::Apply || !has_release_hooks(state, HookEvent::PreApply) {
                return Ok(());
            }
            let ran = hooks::preapply(cx.project, state, &cx.cancellation.work);
            ran_preapply();
            ran
        });
        opened.clone()
    }

    /// Runs the hooks that end a file. A second call only repeats the result.
    pub(super) fn close(&self, state: &Arc<State>) -> Result<(), Error> {
        let (project, file) = (self.cx.project, &self.files[&state.index]);
        let closed = file.closed.get_or_init(|| {
            if !has_cleanup_hooks(state) {
                return Ok(());
            }
            let cleans_up_skipped = match self.cx.options.mode {
                Mode::Apply => file.opened.get().is_some(),
                Mode::Sync => true,
                // Otherwise `open` has done it.
                Mode::Destroy => file.opened.get().is_none(),
            };
            if cleans_up_skipped {
                self.clean_up_skipped(state);
            }
            if !file.is_prepared {
                return Ok(());
            }
            let cleanup = project.event(HookEvent::Cleanup);
            project.run_hooks(state, None, cleanup, &self.cx.cancellation.cleanup)
        });
        closed.clone()
    }

    /// Runs the `cleanup` hooks of the file's releases that are left alone.
    fn clean_up_skipped(&self, state: &Arc<State>) {
        let stop = &self.cx.cancellation.cleanup;
        for release in self.changes.iter().map(ReleaseChange::release) {
            let is_due =
                release.key.state == state.index && self.skipped.lock().contains(&release.key);
            if is_due {
                hooks::clean_up_skipped(self.cx.project, state, release, stop);
            }
        }
    }
}

/// Whether the file, or one of its selected releases, has a `cleanup` hook.
pub(super) fn has_cleanup_hooks(state: &State) -> bool {
    state
        .hooks
        .iter()
        .any(|hook| hook.runs_on(HookEvent::Cleanup))
        || has_release_hooks(state, HookEvent::Cleanup)
}

fn has_release_hooks(state: &State, event: HookEvent) -> bool {
    let selected = state.releases.iter().filter(|release| release.selected);
    selected
        .flat_map(|release| &release.hooks)
        .any(|hook| hook.runs_on(event))
}
