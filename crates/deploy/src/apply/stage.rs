//! The groups of state files that are loaded, compared and deployed together.
//!
//! A project is one stage, unless a later file may read what an earlier one deploys: such a file is
//! loaded only when the stage before it is done.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use davit_helmfile::{HookEvent, Release, ReleaseKey, State, Walk};

use super::options::{Mode, Options};
use crate::{Error, Project};

/// State files in the order in which they are taken.
pub(super) type Stage = Vec<Arc<State>>;

enum Source {
    Walking(Walk),
    Loaded(VecDeque<Stage>),
}

pub(super) struct Stages<'a> {
    project: &'a Project,
    source: Source,
    /// Every state loaded so far, by index.
    known: BTreeMap<usize, Arc<State>>,
}

impl<'a> Stages<'a> {
    pub(super) fn new(project: &'a Project, options: &Options) -> Result<Self, Error> {
        project.prefetch_helm_version();
        let mut known = BTreeMap::new();
        let source = if options.mode == Mode::Destroy || options.parallel_helmfiles {
            let states = project.load()?;
            known.extend(states.iter().map(|state| (state.index, Arc::clone(state))));
            Source::Loaded(if options.mode == Mode::Destroy {
                backwards(states, options)
            } else {
                [states].into()
            })
        } else {
            Source::Walking(project.loader().walk())
        };
        Ok(Self {
            project,
            source,
            known,
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<Stage>, Error> {
        let stage = match &mut self.source {
            Source::Loaded(stages) => stages.pop_front(),
            Source::Walking(walk) => {
                let stage = walk.next_stage();
                self.project.report_warnings();
                let stage = stage?;
                self.project
                    .note_loaded(stage.as_deref().unwrap_or_default());
                stage
            }
        };
        self.known.extend(
            stage
                .iter()
                .flatten()
                .map(|state| (state.index, Arc::clone(state))),
        );
        Ok(stage)
    }

    /// The files of the stages that are still to come.
    pub(super) fn pending(&self) -> Vec<PathBuf> {
        match &self.source {
            Source::Walking(walk) => walk.pending(),
            Source::Loaded(stages) => stages
                .iter()
                .flatten()
                .map(|state| state.path.clone())
                .collect(),
        }
    }

    /// Whether the stage that was given last is the last.
    pub(super) fn is_last(&self) -> bool {
        match &self.source {
            Source::Walking(walk) => walk.is_finished(),
            Source::Loaded(stages) => stages.is_empty(),
        }
    }

    /// Every state file loaded so far.
    pub(super) fn loaded(&self) -> Vec<Arc<State>> {
        self.known.values().cloned().collect()
    }

    /// The selected releases that `release` needs, also through releases that are not selected.
    pub(super) fn selected_needs(&self, release: &Release) -> Vec<ReleaseKey> {
        let (mut found, mut seen, mut open) = (Vec::new(), BTreeSet::new(), vec![release]);
        while let Some(release) = open.pop() {
            for key in release
                .needs
                .iter()
                .map(|need| need.release)
                .filter(|&key| seen.insert(key))
            {
                match self
                    .known
                    .get(&key.state)
                    .and_then(|state| state.releases.get(key.index))
                {
                    Some(needed) if needed.selected => found.push(key),
                    needed => open.extend(needed),
                }
            }
        }
        found
    }
}

/// For `destroy`. A file with `prepare` hooks begins a stage, so that they run just before its
/// releases are deleted. If needs cross files there is one stage, since only one graph can honour them.
fn backwards(states: Vec<Arc<State>>, options: &Options) -> VecDeque<Stage> {
    let mut releases = states.iter().flat_map(|state| &state.releases);
    let is_one_stage = options.parallel_helmfiles
        || releases.any(|release| {
            release
                .needs
                .iter()
                .any(|need| need.release.state != release.key.state)
        });
    let mut stages: VecDeque<Stage> = VecDeque::new();
    for state in states.into_iter().rev() {
        let own = state
            .releases
            .iter()
            .filter(|release| release.selected)
            .flat_map(|release| &release.hooks);
        let prepares = state
            .hooks
            .iter()
            .chain(own)
            .any(|hook| hook.runs_on(HookEvent::Prepare));
        match stages.back_mut() {
            Some(stage) if is_one_stage || !prepares => stage.push(state),
            _ => stages.push_back(vec![state]),
        }
    }
    stages
}
