//! From a stage's changes to the graph that the executor walks.

use std::collections::HashMap;

use davit_rollout::graph::{File, Graph, Order, Relations, Step};

use super::context::Context;
use super::forecast::ReleaseChange;
use super::hooks::SYNC_EVENTS;
use super::options::{Mode, Options};
use super::stage::{Stage, Stages};

/// What a step of the graph stands for.
#[derive(Clone, Copy)]
pub(super) enum Task {
    /// The change with this index.
    Release(usize),
    /// The `cleanup` hooks that end the stage's file with this index.
    Close(usize),
}

/// The order in which the releases of a stage are written.
pub(super) struct Schedule {
    pub(super) graph: Graph,
    pub(super) tasks: Vec<Task>,
    /// For each change, its step.
    steps: Vec<usize>,
}

impl Schedule {
    pub(super) fn new(
        cx: Context<'_>,
        stages: &Stages<'_>,
        stage: &Stage,
        changes: &[ReleaseChange],
    ) -> Self {
        let options = cx.options;
        // The graph runs the deletions of a level backwards. `destroy` lists them so already, and
        // `apply` takes them as declared, so in both cases they go in reversed.
        let indices = 0..changes.len();
        let deletes = |index: &usize| !changes[*index].selected.is_wanted;
        let sequence: Vec<usize> = indices
            .clone()
            .rev()
            .filter(deletes)
            .chain(indices.filter(|index| !deletes(index)))
            .collect();
        let mut step_of = vec![0; changes.len()];
        for (step, &index) in sequence.iter().enumerate() {
            step_of[index] = step;
        }
        let by_key: HashMap<_, _> = changes
            .iter()
            .zip(&step_of)
            .map(|(change, &step)| (change.release().key, step))
            .collect();
        let places: HashMap<_, _> = stage
            .iter()
            .enumerate()
            .map(|(place, state)| (state.index, place))
            .collect();

        let any_writes = changes.iter().any(|change| change.action.writes());
        let step = |&index: &usize| {
            let (change, release) = (&changes[index], changes[index].release());
            Step {
                file: 2 * places[&change.state().index],
                level: release.level,
                deletes: deletes(&index),
                needs: stages
                    .selected_needs(release)
                    .iter()
                    .filter_map(|key| by_key.get(key).copied())
                    .collect(),
                context: Some(change.server().to_owned()),
                relations: if any_writes {
                    relations(change)
                } else {
                    Relations::default()
                },
            }
        };
        let mut steps: Vec<Step> = sequence.iter().map(step).collect();
        let mut tasks: Vec<Task> = sequence.into_iter().map(Task::Release).collect();
        for place in 0..stage.len() {
            steps.push(Step {
                file: 2 * place + 1,
                ..Step::default()
            });
            tasks.push(Task::Close(place));
        }
        let order = if cx.project.settings().concurrency == 1 {
            Order::Levels
        } else {
            options.order
        };
        Self {
            graph: Graph::new(&steps, &files(stage, &places, options), order),
            tasks,
            steps: step_of,
        }
    }

    /// The changes that are done before the given one starts.
    pub(super) fn earlier(&self, change: usize) -> impl Iterator<Item = usize> {
        self.graph
            .ancestors(self.steps[change])
            .into_iter()
            .filter_map(|step| match self.tasks[step] {
                Task::Release(index) => Some(index),
                Task::Close(_) => None,
            })
    }
}

/// Each state file is two files of the graph: its releases, and then its closing hooks.
fn files(stage: &Stage, places: &HashMap<usize, usize>, options: &Options) -> Vec<File> {
    let pair = |place| {
        [
            File::default(),
            File {
                after: vec![2 * place],
            },
        ]
    };
    let mut files: Vec<File> = (0..stage.len()).flat_map(pair).collect();
    for (place, state) in stage
        .iter()
        .enumerate()
        .filter(|_| !options.parallel_helmfiles)
    {
        for &other in state.after.iter().filter_map(|index| places.get(index)) {
            let (first, second) = if options.mode == Mode::Destroy {
                (place, other)
            } else {
                (other, place)
            };
            files[2 * second].after.push(2 * first + 1);
        }
    }
    files
}

fn relations(change: &ReleaseChange) -> Relations {
    let mut relations = Relations::default();
    match (&change.inputs, &change.stored) {
        (Some(_), _) => relations.add(&change.manifest),
        (None, Some(stored)) if change.action.writes() => relations.add(&stored.manifest),
        (None, _) => {}
    }
    if !change.selected.skips_crds() {
        relations.add(&change.crd_files);
    }
    // A release that cannot be rendered yet may hold anything; one that stays as it is affects nobody.
    relations.gates |= change.selected.has_hooks(&SYNC_EVENTS) || change.deferred.is_some();
    relations.gates &= change.action.writes() || change.read_cluster;
    relations
}
