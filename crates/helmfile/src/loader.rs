//! The way in: from options to states.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Diagnostic, Error, Host, LoadOptions, State};

/// Loads state files. Clones share their caches and warnings.
#[derive(Clone)]
pub struct Loader {}

impl Loader {
    /// Checks the options. It reads no file yet.
    pub fn new(_options: LoadOptions, _host: Arc<dyn Host>) -> Result<Self, Error> {
        todo!()
    }

    /// The name of the chosen environment.
    pub fn environment(&self) -> &str {
        todo!()
    }

    /// Loads every state, in parallel, and returns them in helmfile's order.
    ///
    /// Unknown needs, cycles and duplicates are errors. That nothing is selected is not one.
    pub fn load_all(&self) -> Result<Vec<Arc<State>>, Error> {
        todo!()
    }

    /// Loads in stages, for commands that deploy.
    pub fn walk(&self) -> Walk {
        todo!()
    }

    /// The warnings that have come up since the last call, each once, by file and line.
    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        todo!()
    }
}

/// Loads states in stages, so that a later file's commands run at its turn, as under helmfile.
///
/// A stage is the next state with selected releases, and after it every state that depends on
/// nothing but plain files: one that calls on the [`Host`] for a command or a secret (to load, or
/// for its selected releases' values), or has `prepare` hooks, begins the next stage. A project
/// without such files is one stage.
pub struct Walk {}

impl Walk {
    /// Loads the next stage; call it once the last one is deployed. `None` is the end.
    ///
    /// [`State::index`] counts on from the last stage, and needs point into this stage or an
    /// earlier one.
    pub fn next_stage(&mut self) -> Result<Option<Vec<Arc<State>>>, Error> {
        todo!()
    }

    /// The files that wait for a later stage. Their own sub-helmfiles are not known yet.
    pub fn pending(&self) -> Vec<PathBuf> {
        todo!()
    }
}
