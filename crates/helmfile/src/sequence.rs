//! Numbers the states, and works out which ones helmfile finishes before which.

use std::sync::Arc;

use crate::context::Context;
use crate::needs::{self, Directory};
use crate::tree::Mark;
use crate::{Error, State};

/// The states that come directly before the next one, and what the current stage does before it.
#[derive(Clone, Default)]
pub(crate) struct Frontier {
    states: Vec<usize>,
    /// Whether a release is deployed.
    pub(crate) deploys: bool,
    /// Whether a hook may run.
    pub(crate) runs_hooks: bool,
}

impl Frontier {
    fn absorb(&mut self, other: Self) {
        self.states.extend(other.states);
        self.deploys |= other.deploys;
        self.runs_hooks |= other.runs_hooks;
    }
}

/// Files that run in parallel.
struct Fork {
    start: Frontier,
    ends: Frontier,
}

#[derive(Default)]
pub(crate) struct Sequence {
    pub(crate) frontier: Frontier,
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
                start: self.frontier.clone(),
                ends: Frontier::default(),
            }),
            Mark::EndOfBranch => {
                if let Some(Fork { start, ends }) = self.forks.last_mut() {
                    ends.absorb(std::mem::replace(&mut self.frontier, start.clone()));
                }
            }
            Mark::Join => {
                self.frontier = self.forks.pop().map(|fork| fork.ends).unwrap_or_default();
                self.frontier.states.sort_unstable();
                self.frontier.states.dedup();
            }
        }
    }

    pub(crate) fn push(&mut self, mut state: State) {
        state.index = self.done.len() + self.stage.len();
        state.after = std::mem::replace(&mut self.frontier.states, vec![state.index]);
        for release in &mut state.releases {
            release.key.state = state.index;
            self.frontier.deploys |= release.selected;
            self.frontier.runs_hooks |=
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
        for frontier in forks.chain([&mut self.frontier]) {
            (frontier.deploys, frontier.runs_hooks) = (false, false);
        }
        let stage: Vec<_> = self.stage.drain(..).map(Arc::new).collect();
        self.done.extend(stage.iter().cloned());
        Ok(stage)
    }
}
