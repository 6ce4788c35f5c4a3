//! Loads states in stages.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use crate::context::{Attempt, Context, Scope};
use crate::sequence::Sequence;
use crate::tree::{self, Job, Step};
use crate::values::ValuesReader;
use crate::{Error, Hook, HookEvent, State};

/// Loads states in stages, so that a later file's commands run at its turn, as under helmfile.
///
/// A stage runs up to the first file that follows a selected release and depends on more than
/// plain files. That is a file which
/// - runs a command or reads a secret, to load or for its selected releases' values,
/// - has `prepare` hooks, or
/// - follows a hook, and has bases or files of state values, misses a file, or looks at one from a
///   template.
///
/// A project without such files is one stage. A need on a later file draws that file in.
pub struct Walk {
    cx: Arc<Context>,
    /// `None` until the first stage.
    queue: Option<VecDeque<Queued>>,
    sequence: Sequence,
}

struct Queued {
    step: Step,
    /// For a file, what loading it ahead of its turn gave.
    preload: Option<Box<Preload>>,
}

/// A file that was loaded ahead of its turn, without running a command or reading a secret.
struct Preload {
    load: Attempt<Vec<Step>>,
    /// A dry run of its values. The result is whether it has `prepare` hooks.
    rest: Attempt<bool>,
}

impl Walk {
    pub(crate) fn new(cx: Arc<Context>) -> Self {
        Self {
            cx,
            queue: None,
            sequence: Sequence::default(),
        }
    }

    /// Loads the next stage; call it once the last one is deployed. `None` is the end.
    ///
    /// [`State::index`] counts on from the last stage, and needs point into this stage or an
    /// earlier one.
    pub fn next_stage(&mut self) -> Result<Option<Vec<Arc<State>>>, Error> {
        let cx = &self.cx.clone();
        cx.files_may_have_changed();
        let mut queue = match self.queue.replace(VecDeque::new()) {
            Some(queue) => queue,
            None => cx.run(tree::roots)?.into_iter().map(Queued::from).collect(),
        };
        // Files that are preloaded past the end of the stage are loaded again later. Doubling the
        // window keeps that wasted work in proportion to the work that is kept.
        let mut window = 1;
        while let Some(next) = queue.front() {
            let is_due = !self.sequence.predecessors.deploys;
            if !is_due && next.needs_preload(cx) {
                preload_next(&mut queue, window, cx);
                window = window.saturating_mul(2);
            }
            let Some(Queued { step, preload }) = queue.pop_front() else {
                break;
            };
            let job = match step {
                Step::Load(job) => job,
                Step::Deploy(state) if !is_due && self.parent_must_wait(&state) => {
                    queue.push_front(Step::Deploy(state).into());
                    break;
                }
                Step::Deploy(state) => {
                    self.sequence.push(*state);
                    continue;
                }
                Step::Mark(mark) => {
                    self.sequence.mark(mark);
                    continue;
                }
            };
            let after_hooks = self.sequence.predecessors.runs_hooks;
            let steps = match preload
                .filter(|_| !is_due)
                .filter(|r| !r.must_wait(after_hooks))
            {
                Some(preload) => cx.accept(preload.load)?,
                None if is_due || self.sequence.lacks_a_need() => {
                    cx.run(|scope| job.load(cx, scope))?
                }
                None => {
                    queue.push_front(Step::Load(job).into());
                    break;
                }
            };
            steps
                .into_iter()
                .rev()
                .for_each(|step| queue.push_front(step.into()));
        }
        let stage = self.sequence.close_stage(cx)?;
        self.queue = Some(queue);
        Ok(Some(stage).filter(|stage| !stage.is_empty()))
    }

    /// A parent is loaded before its sub-helmfiles, but its values and hooks come after them.
    fn parent_must_wait(&mut self, state: &State) -> bool {
        !state.inner.spec.list("helmfiles").is_empty()
            && needs_own_stage(
                &self.cx.dry_run(|scope| Ok(prepares(state, scope))),
                self.sequence.predecessors.runs_hooks,
            )
            && !self.sequence.lacks_a_need()
    }

    /// The files that wait for a later stage. Their own sub-helmfiles are not known yet.
    pub fn pending(&self) -> Vec<PathBuf> {
        let path = |queued: &Queued| match &queued.step {
            Step::Load(job) => Some(job.path.clone()),
            Step::Deploy(state) if state.releases.iter().any(|r| r.selected) => {
                Some(state.path.clone())
            }
            _ => None,
        };
        self.queue.iter().flatten().filter_map(path).collect()
    }

    /// Whether every state file has been given out, also those that select nothing.
    pub fn is_finished(&self) -> bool {
        let is_mark = |queued: &Queued| matches!(queued.step, Step::Mark(_));
        self.queue
            .as_ref()
            .is_some_and(|queue| queue.iter().all(is_mark))
    }
}

impl From<Step> for Queued {
    fn from(step: Step) -> Self {
        Self {
            step,
            preload: None,
        }
    }
}

impl Queued {
    fn needs_preload(&self, cx: &Context) -> bool {
        let is_stale = self
            .preload
            .as_ref()
            .is_none_or(|r| r.load.epoch != cx.epoch());
        matches!(self.step, Step::Load(_)) && is_stale
    }
}

/// Loads the next `count` files in parallel, as far as that has no side effect.
fn preload_next(queue: &mut VecDeque<Queued>, count: usize, cx: &Arc<Context>) {
    let next: Vec<_> = queue
        .iter_mut()
        .filter(|queued| queued.needs_preload(cx))
        .take(count)
        .collect();
    next.into_par_iter().for_each(|queued| {
        if let Step::Load(job) = &queued.step {
            queued.preload = Some(Box::new(Preload::of(job, cx)));
        }
    });
}

impl Preload {
    fn of(job: &Job, cx: &Arc<Context>) -> Self {
        let load = cx.dry_run(|scope| job.load(cx, scope));
        let rest = cx.dry_run(|scope| match load.value().map(Vec::as_slice) {
            Some([Step::Deploy(leaf)]) => Ok(prepares(leaf, scope)),
            _ => Ok(false),
        });
        Self { load, rest }
    }

    fn must_wait(&self, after_hooks: bool) -> bool {
        self.load.blocked
            || (after_hooks && self.load.probed_files)
            // A file that is broken as it stands is reported now, before anything is written.
            || (after_hooks && self.load.read_other_files && self.load.value().is_some())
            || needs_own_stage(&self.rest, after_hooks)
    }
}

/// Whether the outcome of [`prepares`] makes a state wait for its turn.
fn needs_own_stage(prepares: &Attempt<bool>, after_hooks: bool) -> bool {
    prepares.blocked || prepares.value() == Some(&true) || (after_hooks && prepares.probed_files)
}

/// Whether the state has `prepare` hooks to run. If not, its values are tried in `scope`.
fn prepares(state: &State, scope: &Scope<'_>) -> bool {
    let has_prepare = |hooks: &[Hook]| hooks.iter().any(|hook| hook.runs_on(HookEvent::Prepare));
    let releases = || state.releases.iter().filter(|release| release.selected);
    if has_prepare(&state.hooks) || releases().any(|release| has_prepare(&release.hooks)) {
        return true;
    }
    let installed: Vec<_> = releases().filter(|release| release.installed).collect();
    installed.into_par_iter().for_each(|release| {
        // A fault is reported when the values are read for real.
        let reader = ValuesReader::new(state, release, scope);
        drop((reader.values_files(), reader.set_entries()));
    });
    false
}
