//! Numbers the states, and works out which ones helmfile finishes before which.

use std::sync::Arc;

use crate::context::Context;
use crate::needs::{self, Directory};
use crate::tree::Mark;
use crate::{Error, State};

/// The states that come directly before the next one, and what the current stage does before it.
#[derive(Clone, Default)]
pub(crate) struct Predecessors {
    states: Vec<usize>,
    /// Whether a release is deployed.
    pub(crate) deploys: bool,
    /// Whether a hook may run.
    pub(crate) runs_hooks: bool,
}

impl Predecessors {
    fn absorb(&mut self, other: Self) {
        self.states.extend(other.states);
        self.deploys |= other.deploys;
        self.runs_hooks |= other.runs_hooks;
    }
}

/// Files that run in parallel.
struct Fork {
    start: Predecessors,
    ends: Predecessors,
}

#[derive(Default)]
pub(crate) struct Sequence {
    pub(crate) predecessors: Predecessors,
    forks: Vec<Fork>,
    /// The states of earlier stages.
    done: Vec<Arc<State>>,
    stage: Vec<State>,
    directory: Directory,
}

impl Sequence {
    pub(crate) fn mark(&mut self, mark: Mark) {
        match mark {
            Mark::Fork => self.forks.push(Fork {
                start: self.predecessors.clone(),
                ends: Predecessors::default(),
            }),
            Mark::EndOfBranch => {
                if let Some(Fork { start, ends }) = self.forks.last_mut() {
                    ends.absorb(std::mem::replace(&mut self.predecessors, start.clone()));
                }
            }
            Mark::Join => {
                self.predecessors = self.forks.pop().map(|fork| fork.ends).unwrap_or_default();
                self.predecessors.states.sort_unstable();
                self.predecessors.states.dedup();
            }
        }
    }

    pub(crate) fn push(&mut self, mut state: State) {
        state.index = self.done.len() + self.stage.len();
        state.after = std::mem::replace(&mut self.predecessors.states, vec![state.index]);
        for release in &mut state.releases {
            release.key.state = state.index;
            self.predecessors.deploys |= release.selected;
            self.predecessors.runs_hooks |=
                release.selected && !(release.hooks.is_empty() && state.hooks.is_empty());
        }
        self.directory.add(&state);
        self.stage.push(state);
    }

    /// Whether a release needs one that no state so far has.
    pub(crate) fn lacks_a_need(&mut self) -> bool {
        self.directory.lacks_a_need()
    }

    /// Links the needs of the states since the last call, and hands those states out.
    pub(crate) fn close_stage(&mut self, cx: &Context) -> Result<Vec<Arc<State>>, Error> {
        cx.run(|scope| needs::link(&self.done, &mut self.stage, &self.directory, scope))?;
        let forks = self
            .forks
            .iter_mut()
            .flat_map(|fork| [&mut fork.start, &mut fork.ends]);
        for predecessors in forks.chain([&mut self.predecessors]) {
            (predecessors.deploys, predecessors.runs_hooks) = (false, false);
        }
        let stage: Vec<_> = self.stage.drain(..).map(Arc::new).collect();
        self.done.extend(stage.iter().cloned());
        Ok(stage)
    }
}
