//! Acting on one stage: walks its graph, and gives each release its turn.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::thread::Scope;
use std::time::{Duration, Instant};

use davit_helmfile::State;
use davit_rollout::ReleaseId;
use davit_rollout::executor::{self, Ending, Limits};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::judge::Judge;
use super::order::{Schedule, Task};
use super::run::Run;
use super::stage::Stage;
use super::turn::Turn;
use super::{Action, Change, Event, Finished, Mode, Outcome, Summary, hooks};
use crate::Error;
use crate::project::processors;

/// The outcome of a release that nothing was done to.
pub(super) fn untouched(change: &Change, otherwise: Outcome) -> Finished {
    let outcome = match change.action {
        Action::Keep => Outcome::Unchanged,
        Action::Absent => Outcome::Absent,
        _ => otherwise,
    };
    Finished {
        id: change.id().clone(),
        outcome,
        elapsed: Duration::ZERO,
        notes: None,
    }
}

#[derive(Default)]
struct FileProgress {
    /// Set by the first release of the file that is written.
    opened: OnceLock<Result<(), Error>>,
    closed: OnceLock<Result<(), Error>>,
}

/// One stage, on its way into the cluster.
pub(super) struct Rollout<'a> {
    pub(super) run: &'a Run<'a>,
    stage: &'a Stage,
    changes: &'a [Change],
    schedule: &'a Schedule,
    /// The states whose global `cleanup` hooks are owed.
    owed: HashSet<usize>,
    files: HashMap<usize, FileProgress>,
    finished: Vec<OnceLock<Finished>>,
    /// The namespace and name of each release on whose account the cluster may have changed.
    touched: Mutex<HashSet<(String, String)>>,
}

impl<'a> Rollout<'a> {
    /// `prepared` holds the states whose global `cleanup` hooks are owed.
    pub(super) fn new(
        run: &'a Run<'a>,
        stage: &'a Stage,
        changes: &'a [Change],
        schedule: &'a Schedule,
        prepared: &[Arc<State>],
    ) -> Self {
        Self {
            run,
            stage,
            changes,
            schedule,
            owed: prepared.iter().map(|state| state.index).collect(),
            files: stage
                .iter()
                .map(|state| (state.index, FileProgress::default()))
                .collect(),
            finished: changes.iter().map(|_| OnceLock::new()).collect(),
            touched: Mutex::default(),
        }
    }

    pub(super) fn execute(self, runtime: &Handle, summary: &mut Summary) {
        self.announce();
        let Judge {
            project, options, ..
        } = self.run.judge;
        let limits = Limits::new(
            project.settings().concurrency,
            processors(),
            options.fail_fast,
        );
        std::thread::scope(|scope| {
            let driver = Driver {
                rollout: &self,
                scope,
                unstarted: RefCell::default(),
            };
            runtime.block_on(executor::execute(
                &self.schedule.graph,
                limits,
                &driver,
                &driver,
            ));
            summary.errors.extend(driver.unstarted.take());
        });
        // Files whose end was never reached are still owed their hooks.
        summary
            .errors
            .extend((0..self.stage.len()).filter_map(|place| self.close(place).err()));
        summary
            .releases
            .extend(self.finished.into_iter().filter_map(OnceLock::into_inner));
    }

    fn announce(&self) {
        for (index, change) in self
            .changes
            .iter()
            .enumerate()
            .filter(|(_, change)| change.action.writes())
        {
            let earlier = self
                .schedule
                .earlier(index)
                .map(|earlier| &self.changes[earlier]);
            let after: Vec<_> = earlier
                .filter(|earlier| earlier.action.writes())
                .map(Change::id)
                .collect();
            self.run.reporter.event(Event::Queued(change.id(), &after));
        }
    }

    /// Notes that the cluster is no longer the one that the forecast saw.
    pub(super) fn touch(&self, id: &ReleaseId) {
        self.run.sites.forget();
        self.touched
            .lock()
            .insert((id.namespace.clone(), id.name.clone()));
    }

    pub(super) fn has_changed_cluster(&self) -> bool {
        !self.touched.lock().is_empty()
    }

    /// Whether the judgement of a release may have been overtaken by this run. Two state files may
    /// name the same release.
    pub(super) fn is_stale(&self, change: &Change) -> bool {
        let (touched, id) = (self.touched.lock(), change.id());
        (change.read_cluster && !touched.is_empty())
            || touched.contains(&(id.namespace.clone(), id.name.clone()))
    }

    /// Runs the hooks that precede the first write of a release's file, unless another release has.
    pub(super) fn open(&self, change: &Change) -> Result<(), Error> {
        let (state, judge) = (change.state(), self.run.judge);
        let opened = self.files[&state.index].opened.get_or_init(|| {
            if judge.options.mode == Mode::Destroy && has_cleanup_hooks(state) {
                self.clean_up_idle(state);
            }
            let mut hooks = state
                .releases
                .iter()
                .filter(|release| release.selected)
                .flat_map(|release| &release.hooks);
            if judge.options.mode != Mode::Apply || !hooks.any(|hook| hook.runs_on("preapply")) {
                return Ok(());
            }
            let ran = hooks::preapply(judge.project, state, judge.stop);
            self.touch(change.id());
            ran
        });
        opened.clone()
    }

    /// Runs the `cleanup` hooks of the file's releases that are left alone.
    fn clean_up_idle(&self, state: &Arc<State>) {
        for (change, finished) in self.changes.iter().zip(&self.finished) {
            let is_idle = finished.get().map_or(!change.action.writes(), |finished| {
                matches!(finished.outcome, Outcome::Unchanged | Outcome::Absent)
            });
            if is_idle && Arc::ptr_eq(change.state(), state) {
                hooks::clean_up_idle(
                    self.run.judge.project,
                    state,
                    change.release(),
                    &self.run.brake.all,
                );
            }
        }
    }

    /// Runs the hooks that end a file, once.
    fn close(&self, place: usize) -> Result<(), Error> {
        let (state, judge, stop) = (&self.stage[place], self.run.judge, &self.run.brake.all);
        let progress = &self.files[&state.index];
        let closed = progress.closed.get_or_init(|| {
            if !has_cleanup_hooks(state) {
                return Ok(());
            }
            let is_due = match judge.options.mode {
                Mode::Apply => progress.opened.get().is_some(),
                Mode::Sync => true,
                Mode::Destroy => progress.opened.get().is_none(),
            };
            if is_due {
                self.clean_up_idle(state);
            }
            if self.owed.contains(&state.index) {
                judge
                    .project
                    .run_hooks(state, None, judge.project.event("cleanup"), stop)
            } else {
                Ok(())
            }
        });
        closed.clone()
    }

    fn perform(&self, task: Task) -> bool {
        let index = match task {
            Task::Release(index) => index,
            Task::Close(place) => return self.close(place).is_ok(),
        };
        let (change, started) = (&self.changes[index], Instant::now());
        let (outcome, notes) = Turn::take(self, change);
        let finished = Finished {
            id: change.id().clone(),
            outcome,
            elapsed: started.elapsed(),
            notes,
        };
        if finished.outcome.is_written() {
            self.run.capacity.release_written(&finished);
        }
        self.finish(index, finished).outcome.is_success()
    }

    fn finish(&self, index: usize, finished: Finished) -> &Finished {
        self.finished[index].get_or_init(|| {
            self.run.reporter.event(Event::Finished(&finished));
            finished
        })
    }
}

fn has_cleanup_hooks(state: &State) -> bool {
    let own = state
        .releases
        .iter()
        .filter(|release| release.selected)
        .flat_map(|release| &release.hooks);
    state
        .hooks
        .iter()
        .chain(own)
        .any(|hook| hook.runs_on("cleanup"))
}

/// Gives each step that the executor starts a thread of its own, on which it may block.
struct Driver<'scope, 'env> {
    rollout: &'scope Rollout<'scope>,
    scope: &'scope Scope<'scope, 'env>,
    unstarted: RefCell<Vec<Error>>,
}

impl executor::Worker for Driver<'_, '_> {
    fn has_work(&self, step: usize) -> bool {
        let rollout = self.rollout;
        match rollout.schedule.tasks[step] {
            Task::Release(index) => {
                rollout.changes[index].action.writes() || rollout.is_stale(&rollout.changes[index])
            }
            Task::Close(place) => has_cleanup_hooks(&rollout.stage[place]),
        }
    }

    fn run(&self, step: usize) -> impl Future<Output = bool> {
        let (rollout, (sender, receiver)) = (self.rollout, tokio::sync::oneshot::channel());
        let work = move || sender.send(rollout.perform(rollout.schedule.tasks[step]));
        // As much stack as the main thread has, since a turn may render charts.
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        if let Err(cause) = thread.spawn_scoped(self.scope, work) {
            self.unstarted
                .borrow_mut()
                .push(Error::new(format!("cannot start a thread: {cause}")));
        }
        async { receiver.await.unwrap_or(false) }
    }

    fn is_interrupted(&self) -> bool {
        self.rollout.run.brake.is_pulled()
    }
}

impl executor::Reporter for Driver<'_, '_> {
    /// A step that ran has given its outcome already.
    fn ended(&self, step: usize, ending: Ending) {
        let rollout = self.rollout;
        let Task::Release(index) = rollout.schedule.tasks[step] else {
            return;
        };
        let outcome = match ending {
            Ending::Blocked(blocker) => Outcome::Blocked(match rollout.schedule.tasks[blocker] {
                Task::Release(failed) => rollout.changes[failed].id().to_string(),
                Task::Close(place) => {
                    format!("the cleanup of {}", rollout.stage[place].path.display())
                }
            }),
            _ => Outcome::NotStarted,
        };
        rollout.finish(index, untouched(&rollout.changes[index], outcome));
    }
}
