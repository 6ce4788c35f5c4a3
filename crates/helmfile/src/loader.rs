//! The way in: from options to states.

use std::sync::Arc;

use rayon::prelude::*;

use crate::context::Context;
use crate::sequence::Sequence;
use crate::tree::{self, Step};
use crate::{Diagnostic, Error, Host, LoadOptions, State, Walk};

/// Loads state files. Clones share their caches and warnings.
#[derive(Clone)]
pub struct Loader {
    cx: Arc<Context>,
}

impl Loader {
    /// Checks the options. It reads no file yet.
    pub fn new(options: LoadOptions, host: Arc<dyn Host>) -> Result<Self, Error> {
        let cx = Arc::new(Context::new(options, host)?);
        Ok(Self { cx })
    }

    /// The name of the chosen environment.
    pub fn environment(&self) -> &str {
        &self.cx.environment
    }

    /// Loads every state, in parallel, and returns them in helmfile's order.
    ///
    /// Unknown needs, cycles and duplicates are errors. That nothing is selected is not one.
    pub fn load_all(&self) -> Result<Vec<Arc<State>>, Error> {
        let mut sequence = Sequence::default();
        for step in self.expand(self.cx.run(tree::roots)?)? {
            match step {
                Step::Deploy(state) => sequence.push(*state),
                Step::Mark(mark) => sequence.mark(mark),
                Step::Load(_) => unreachable!("every file is loaded"),
            }
        }
        sequence.close_stage(&self.cx)
    }

    /// Replaces each file by what it loads to. Of several errors, the first in order wins.
    fn expand(&self, steps: Vec<Step>) -> Result<Vec<Step>, Error> {
        let expand_one = |step| match step {
            Step::Load(job) => self.expand(self.cx.run(|scope| job.load(&self.cx, scope))?),
            other => Ok(vec![other]),
        };
        let files = steps
            .iter()
            .filter(|step| matches!(step, Step::Load(_)))
            .count();
        let expanded: Result<Vec<_>, Error> = if files < 2 || self.cx.options.sequential_helmfiles {
            steps.into_iter().map(expand_one).collect()
        } else {
            let results: Vec<_> = steps.into_par_iter().map(expand_one).collect();
            results.into_iter().collect()
        };
        Ok(expanded?.into_iter().flatten().collect())
    }

    /// If a selector looks like a slip for a label of a release that has been loaded, that label.
    pub fn nearest_selector(&self) -> Option<String> {
        crate::selector::nearest_test(&self.cx.selectors, &self.cx.labels.lock())
    }

    /// The names of the environments that the files have declared, as far as they have been loaded.
    pub fn declared_environments(&self) -> Vec<String> {
        self.cx
            .declared_environments
            .lock()
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// Loads in stages, for commands that deploy.
    pub fn walk(&self) -> Walk {
        Walk::new(self.cx.clone())
    }

    /// The warnings that have come up since the last call, each once, by file and line.
    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        self.cx.take_warnings()
    }

    /// Whether a sub-helmfile was missing and skipped, so that some releases may be unknown.
    pub fn has_skipped_a_state_file(&self) -> bool {
        self.cx
            .has_skipped_a_state_file
            .load(std::sync::atomic::Ordering::Relaxed)
    }
}
