//! The progress of the search for disruptions across passes. It lets every node be tried in time,
//! and keeps an unchanged cluster from being searched again and again.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;

use super::snapshot::Snapshot;

/// So many nodes are tried one by one in a pass. The next pass takes the next ones.
const WINDOW: usize = 8;
/// A search that found nothing is repeated after this long, since prices and offerings change.
const SEARCH_LIFETIME: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Search {
    /// Set to learn what can be saved once timers, budgets and rollouts allow.
    pub(super) ignores_temporary_blockers: bool,
    /// Since when a consolidation has been put off for a larger one.
    pub(super) waiting_since: Option<Timestamp>,
    window_index: usize,
    windows_left: usize,
    /// What the search under way is about, and when it expires.
    current: Option<(Basis, Timestamp)>,
}

/// A change to any of this starts a new search.
#[derive(PartialEq)]
struct Basis {
    /// The names of the eligible nodes, with their numbers of pods.
    eligible: Vec<(String, usize)>,
    /// The names of the pools, with their generations.
    pools: Vec<(String, Option<i64>)>,
    /// The number of all nodes. One that is ending is still a domain for topology spread.
    nodes: usize,
    last_pod_event: Option<Timestamp>,
}

impl Basis {
    fn of(snapshot: &Snapshot, eligible: &[usize]) -> Self {
        let eligible = eligible.iter().map(|at| {
            (
                snapshot.name(*at).to_owned(),
                snapshot.candidates[*at].pods.len(),
            )
        });
        let pools = snapshot.pool_objects.iter();
        Self {
            eligible: eligible.collect(),
            pools: pools
                .map(|pool| (pool.name_any(), pool.metadata.generation))
                .collect(),
            nodes: snapshot.input.nodes.len(),
            last_pod_event: snapshot.last_pod_event,
        }
    }
}

impl Search {
    pub(super) fn ignoring_temporary_blockers() -> Self {
        Self {
            ignores_temporary_blockers: true,
            ..Self::default()
        }
    }

    pub(super) fn begin_pass(&mut self) {
        let step = usize::from(self.current.is_some());
        self.window_index = self.window_index.wrapping_add(step);
    }

    /// Begins a new search if the cluster has changed or the last one has expired, and says whether
    /// it did.
    pub(super) fn begin_if_outdated(&mut self, snapshot: &Snapshot, eligible: &[usize]) -> bool {
        let basis = Basis::of(snapshot, eligible);
        let holds = self.current.as_ref().is_some_and(|(known, expiry)| {
            *known == basis && (self.has_windows_left() || snapshot.now < *expiry)
        });
        if !holds {
            self.current = Some((basis, snapshot.now + SEARCH_LIFETIME));
            self.windows_left = eligible.len().div_ceil(WINDOW);
        }
        !holds
    }

    /// Has the search under way expire by this time, and returns when it does.
    pub(super) fn expire_by(&mut self, time: Timestamp) -> Option<Timestamp> {
        let (_, expiry) = self.current.as_mut()?;
        *expiry = time.min(*expiry);
        Some(*expiry)
    }

    pub(super) fn end(&mut self) {
        self.current = None;
    }

    /// The nodes that are tried one by one in this pass.
    pub(super) fn window<'a>(&self, eligible: &'a [usize]) -> &'a [usize] {
        let mut windows = eligible.chunks(WINDOW);
        let at = self.window_index % windows.len().max(1);
        windows.nth(at).unwrap_or_default()
    }

    /// The same, unless this search has tried them all.
    pub(super) fn take_window<'a>(&mut self, eligible: &'a [usize]) -> Option<&'a [usize]> {
        self.windows_left = self.windows_left.checked_sub(1)?;
        Some(self.window(eligible))
    }

    pub(super) fn has_windows_left(&self) -> bool {
        self.windows_left > 0
    }
}
