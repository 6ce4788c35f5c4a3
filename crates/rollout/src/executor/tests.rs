use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::graph::tests::{any_steps, graph_of, seeded};
use crate::graph::{Order, Step};

/// Takes 10 seconds a step unless told otherwise, and notes when each starts and how it ends.
#[derive(Default)]
struct Fake {
    seconds: BTreeMap<usize, u64>,
    idle: Vec<usize>,
    failing: Vec<usize>,
    interrupt_after: Option<usize>,
    interrupted: Cell<bool>,
    started: RefCell<Vec<(usize, Instant)>>,
    endings: RefCell<BTreeMap<usize, Ending>>,
}

impl Worker for Fake {
    fn has_work(&self, step: usize) -> bool {
        !self.idle.contains(&step)
    }

    fn run(&self, step: usize) -> impl Future<Output = bool> {
        self.started.borrow_mut().push((step, Instant::now()));
        async move {
            tokio::time::sleep(Duration::from_secs(*self.seconds.get(&step).unwrap_or(&10))).await;
            self.interrupted
                .set(self.interrupted.get() || self.interrupt_after == Some(step));
            !self.failing.contains(&step)
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.get()
    }
}

impl Reporter for Fake {
    fn ended(&self, step: usize, ending: Ending) {
        assert_eq!(self.endings.borrow_mut().insert(step, ending), None);
    }
}

impl Fake {
    /// The steps as they started, each with its second, and the endings by step.
    fn play(&self, graph: &Graph, limits: Limits) -> (Vec<(usize, u64)>, Vec<Ending>) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let zero = runtime.block_on(async {
            let zero = Instant::now();
            execute(graph, limits, self, self).await;
            zero
        });
        let started = self
            .started
            .take()
            .into_iter()
            .map(|(step, at)| (step, (at - zero).as_secs()));
        (
            started.collect(),
            self.endings.take().into_values().collect(),
        )
    }
}

fn graph(needs: &[&[usize]], order: Order) -> Graph {
    let mut steps: Vec<Step> = Vec::new();
    for needs in needs {
        let level = needs
            .iter()
            .map(|&need| steps[need].level + 1)
            .max()
            .unwrap_or(0);
        steps.push(Step {
            level,
            needs: needs.to_vec(),
            ..Step::default()
        });
    }
    graph_of(&steps, order)
}

fn limits(concurrency: usize) -> Limits {
    Limits::new(concurrency, NonZeroUsize::MIN, false)
}

#[test]
fn a_step_starts_when_its_own_needs_are_done() {
    let fake = Fake {
        seconds: [(1, 60)].into(),
        ..Fake::default()
    };
    assert_eq!(
        fake.play(&graph(&[&[], &[], &[0]], Order::Graph), limits(0))
            .0,
        [(0, 0), (1, 0), (2, 10)]
    );
    assert_eq!(
        fake.play(&graph(&[&[], &[], &[0]], Order::Levels), limits(0))
            .0,
        [(0, 0), (1, 0), (2, 60)]
    );
}

#[test]
fn a_failure_stops_only_its_dependants_also_through_an_idle_step() {
    for order in [Order::Graph, Order::Levels] {
        let fake = Fake {
            failing: vec![0],
            idle: vec![2],
            ..Fake::default()
        };
        let (_, endings) = fake.play(&graph(&[&[], &[], &[0], &[2], &[1]], order), limits(0));
        assert_eq!(
            endings,
            [
                Ending::Failed,
                Ending::Done,
                Ending::Idle,
                Ending::Blocked(0),
                Ending::Done
            ]
        );
    }
}

#[test]
fn failing_fast_lets_running_steps_finish_and_starts_no_more() {
    let fake = Fake {
        failing: vec![0],
        seconds: [(1, 60)].into(),
        ..Fake::default()
    };
    let (_, endings) = fake.play(
        &graph(&[&[], &[], &[1]], Order::Graph),
        Limits {
            fail_fast: true,
            ..limits(0)
        },
    );
    assert_eq!(endings, [Ending::Failed, Ending::Done, Ending::Cancelled]);
}

#[test]
fn nothing_starts_after_an_interruption() {
    let fake = Fake {
        interrupt_after: Some(0),
        failing: vec![0],
        ..Fake::default()
    };
    let (started, endings) = fake.play(&graph(&[&[], &[], &[0]], Order::Graph), limits(1));
    assert_eq!(started, [(0, 0)]);
    assert_eq!(
        endings,
        [Ending::Failed, Ending::Cancelled, Ending::Cancelled]
    );
}

#[test]
fn without_a_limit_few_start_at_once_and_the_rest_is_capped() {
    let fake = Fake {
        seconds: (0..100).map(|step| (step, 600)).collect(),
        ..Fake::default()
    };
    let (started, _) = fake.play(&graph(&[&[][..]; 100], Order::Graph), limits(0));
    let started_by = |second| started.iter().filter(|&&(_, at)| at <= second).count();
    assert_eq!((started_by(0), started_by(1), started_by(599)), (4, 8, 32));
    assert!(started.iter().map(|&(step, _)| step).eq(0..100));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_step_ends_once_and_none_starts_early(
        steps in any_steps(true),
        failing in prop::collection::vec(0..12_usize, 0..2),
        idle in prop::collection::vec(0..12_usize, 0..4),
        concurrency in 0..4_usize,
    ) {
        let graph = graph_of(&steps, Order::Graph);
        let (started, endings) = Fake { failing, idle, ..Fake::default() }.play(&graph, limits(concurrency));
        prop_assert_eq!(endings.len(), steps.len());
        for &(step, at) in &started {
            let ancestors = graph.ancestors(step);
            prop_assert!(started.iter().all(|(other, other_at)| !ancestors.contains(other) || other_at + 10 <= at));
            let running = started.iter().filter(|&&(_, other_at)| other_at <= at && at < other_at + 10).count();
            prop_assert!(concurrency == 0 || running <= concurrency);
        }
        for (step, ending) in endings.iter().enumerate() {
            if let Ending::Blocked(blocker) = *ending {
                prop_assert!(endings[blocker] == Ending::Failed && graph.ancestors(step).contains(&blocker));
            }
        }
    }

    #[test]
    fn one_at_a_time_by_levels_is_the_order_of_helmfile(mut steps in any_steps(false)) {
        for step in &mut steps {
            step.relations.provides.clear();
        }
        let graph = graph_of(&steps, Order::Levels);
        let (started, _) = Fake::default().play(&graph, limits(1));
        prop_assert!(started.iter().map(|&(step, _)| graph.rank[step]).eq(0..steps.len()));
    }
}
