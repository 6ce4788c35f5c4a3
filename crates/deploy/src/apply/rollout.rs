//! Acting on one stage: walks its graph, and runs the step of each release when its needs are done.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::thread::Scope;
use std::time::Instant;

use davit_rollout::executor::{self, Ending, Limits};
use tokio::runtime::Handle;

use super::capacity::Capacity;
use super::file_hooks::{FileHooks, has_cleanup_hooks};
use super::forecast::ReleaseChange;
use super::report::{Event, Finished, Outcome, Summary};
use super::schedule::{Schedule, Task};
use super::shared::Shared;
use super::step;
use crate::Error;
use crate::project::processors;

/// One stage, ready to be written.
pub(super) struct Rollout<'a> {
    pub(super) shared: &'a Shared<'a>,
    pub(super) capacity: &'a dyn Capacity,
    pub(super) changes: &'a [ReleaseChange],
    pub(super) schedule: Schedule,
    pub(super) file_hooks: FileHooks<'a>,
}

impl Rollout<'_> {
    /// Returns when no step is left running. Every release of the stage is then in `summary`.
    pub(super) fn execute(self, runtime: &Handle, summary: &mut Summary) {
        self.announce();
        let cx = self.shared.cx;
        let concurrency = cx.project.settings().concurrency;
        let limits = Limits::new(concurrency, processors(), cx.options.fail_fast);
        let finished: Vec<_> = self.changes.iter().map(|_| OnceLock::new()).collect();
        let steps = Steps {
            rollout: &self,
            finished: &finished,
        };
        std::thread::scope(|scope| {
            let threads = Threads {
                steps,
                scope,
                errors: RefCell::default(),
            };
            runtime.block_on(executor::execute(
                &self.schedule.graph,
                limits,
                &threads,
                &steps,
            ));
            summary.errors.extend(threads.errors.take());
        });
        // A file whose end was never reached must still run its `cleanup` hooks.
        let closed = self
            .file_hooks
            .stage
            .iter()
            .map(|state| self.file_hooks.close(state));
        summary.errors.extend(closed.filter_map(Result::err));
        summary
            .releases
            .extend(finished.into_iter().filter_map(OnceLock::into_inner));
    }

    /// Tells the reporter which releases will be written, and after which others.
    fn announce(&self) {
        let writes = |change: &&ReleaseChange| change.action.writes();
        for (index, change) in self.changes.iter().enumerate() {
            if writes(&change) {
                let earlier = self
                    .schedule
                    .earlier(index)
                    .map(|earlier| &self.changes[earlier]);
                let after: Vec<_> = earlier.filter(writes).map(ReleaseChange::id).collect();
                self.shared
                    .reporter
                    .event(Event::Queued(change.id(), &after));
            }
        }
    }
}

/// Writes releases that no state file orders, one after the other. The first failure ends it.
pub(super) fn in_sequence(shared: &Shared<'_>, changes: &[ReleaseChange], summary: &mut Summary) {
    for change in changes {
        let may_start = summary.is_success()
            && !shared.cx.cancellation.is_cancelled()
            && shared.withdrawal.get().is_none();
        let mut finished = Finished::untouched(change, Outcome::NotStarted);
        if may_start && (change.action.writes() || !change.refusals().is_empty()) {
            let started = Instant::now();
            (finished.outcome, finished.notes) = step::run(shared, None, change);
            finished.elapsed = started.elapsed();
        }
        shared.reporter.event(Event::Finished(&finished));
        summary.releases.push(finished);
    }
}

/// Runs the tasks of a rollout, and collects how each release ended.
#[derive(Clone, Copy)]
struct Steps<'a> {
    rollout: &'a Rollout<'a>,
    /// By the index of the change.
    finished: &'a [OnceLock<Finished>],
}

impl Steps<'_> {
    /// Returns whether the task succeeded.
    fn run(self, task: Task) -> bool {
        let Rollout {
            shared, file_hooks, ..
        } = self.rollout;
        let index = match task {
            Task::Release(index) => index,
            Task::Close(file) => return file_hooks.close(&file_hooks.stage[file]).is_ok(),
        };
        let (change, started) = (&self.rollout.changes[index], Instant::now());
        let (outcome, notes) = step::run(shared, Some(file_hooks), change);
        let is_success = outcome.is_success();
        let finished = Finished {
            id: change.id().clone(),
            outcome,
            elapsed: started.elapsed(),
            notes,
        };
        if finished.outcome.is_written() {
            self.rollout.capacity.release_written(&finished);
        }
        self.finish(index, finished);
        is_success
    }

    /// Only the first outcome of a release counts.
    fn finish(self, index: usize, finished: Finished) {
        self.finished[index].get_or_init(|| {
            let rollout = self.rollout;
            if finished.outcome.is_success() {
                rollout.shared.note_done(&finished.id);
            }
            rollout
                .file_hooks
                .note_outcome(&rollout.changes[index], &finished.outcome);
            rollout.shared.reporter.event(Event::Finished(&finished));
            finished
        });
    }
}

impl executor::Reporter for Steps<'_> {
    /// Gives an outcome to the releases whose step did not run. The others have theirs already.
    fn ended(&self, step: usize, ending: Ending) {
        let rollout = self.rollout;
        let Task::Release(index) = rollout.schedule.tasks[step] else {
            return;
        };
        let outcome = match ending {
            Ending::Blocked(blocker) => Outcome::Blocked(match rollout.schedule.tasks[blocker] {
                Task::Release(failed) => rollout.changes[failed].id().to_string(),
                Task::Close(file) => {
                    format!(
                        "the cleanup of {}",
                        rollout.file_hooks.stage[file].path.display()
                    )
                }
            }),
            _ => Outcome::NotStarted,
        };
        self.finish(index, Finished::untouched(&rollout.changes[index], outcome));
    }
}

/// Gives each task that the executor starts a thread of its own, on which it may block.
struct Threads<'scope, 'env> {
    steps: Steps<'scope>,
    scope: &'scope Scope<'scope, 'env>,
    /// One for each thread that could not be started.
    errors: RefCell<Vec<Error>>,
}

impl executor::Worker for Threads<'_, '_> {
    fn has_work(&self, step: usize) -> bool {
        let rollout = self.steps.rollout;
        match rollout.schedule.tasks[step] {
            Task::Release(index) => {
                let change = &rollout.changes[index];
                change.action.writes()
                    || rollout.shared.is_stale(change)
                    || !change.refusals().is_empty()
                    || rollout.shared.has_outdated_inputs(change)
            }
            Task::Close(file) => has_cleanup_hooks(&rollout.file_hooks.stage[file]),
        }
    }

    fn run(&self, step: usize) -> impl Future<Output = bool> {
        let (steps, (sender, receiver)) = (self.steps, tokio::sync::oneshot::channel());
        let work = move || sender.send(steps.run(steps.rollout.schedule.tasks[step]));
        // As much stack as the main thread has, since a step may render charts.
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        if let Err(cause) = thread.spawn_scoped(self.scope, work) {
            let error = Error::new(format!("cannot start a thread: {cause}"));
            self.errors.borrow_mut().push(error);
        }
        async { receiver.await.unwrap_or(false) }
    }

    fn is_interrupted(&self) -> bool {
        let shared = self.steps.rollout.shared;
        shared.cx.cancellation.is_cancelled() || shared.withdrawal.get().is_some()
    }
}
