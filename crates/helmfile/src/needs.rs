//! Links `needs` to releases, applies the needs policy, and works out helmfile's levels.

use std::cell::Cell;
use std::sync::Arc;

use davit_gocompat::suggest::closest;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Scope;
use crate::source::Loc;
use crate::spec::Item;
use crate::{Diagnostic, Error, Need, NeedsPolicy, Release, ReleaseKey, State};

/// Every release that is loaded so far, by id.
#[derive(Default)]
pub(crate) struct Directory {
    /// Each list is in order, with whether the release is matched.
    releases: FxHashMap<String, Vec<(ReleaseKey, bool)>>,
    /// The needs of states with selected releases that were not known when last looked for.
    wanted: Vec<String>,
    /// How often every id was searched for one that resembles an unknown need.
    searches: Cell<usize>,
}

impl Directory {
    pub(crate) fn add(&mut self, state: &State) {
        for release in &state.releases {
            let namesakes = self.releases.entry(release.id.to_string()).or_default();
            namesakes.push((release.key, release.matched));
        }
        if state.releases.iter().any(|release| release.selected) {
            let needs = state
                .inner
                .releases
                .iter()
                .flat_map(|record| record.list("needs"));
            let unknown = needs
                .map(Item::text)
                .filter(|id| !self.releases.contains_key(*id));
            self.wanted.extend(unknown.map(str::to_owned));
        }
    }

    pub(crate) fn lacks_a_need(&mut self) -> bool {
        self.wanted.retain(|id| !self.releases.contains_key(id));
        !self.wanted.is_empty()
    }

    /// The release of this id in the same state, or else in the nearest earlier one, or else in
    /// the nearest later one. Within a state a matched release is preferred.
    fn find(&self, id: &str, from: usize) -> Option<ReleaseKey> {
        let all = self.releases.get(id)?;
        let up_to_here = all.partition_point(|(key, _)| key.state <= from);
        let state = all[up_to_here.saturating_sub(1)].0.state;
        let in_state = &all[all.partition_point(|(key, _)| key.state < state)..];
        let mut candidates = in_state.iter().take_while(|(key, _)| key.state == state);
        Some(
            candidates
                .find(|(_, matched)| *matched)
                .unwrap_or(&in_state[0])
                .0,
        )
    }

    fn unknown(&self, need: &Item, by: &Release) -> Diagnostic {
        const MOST_SEARCHES: usize = 20;
        let may_search = self.searches.replace(self.searches.get() + 1) < MOST_SEARCHES;
        let id = need.text();
        let ids = || {
            self.releases
                .keys()
                .map(String::as_str)
                .take_while(|_| may_search)
        };
        let namesake = ids()
            .filter(|other| other.rsplit('/').next() == id.rsplit('/').next())
            .min();
        let diagnostic = need.at.diagnostic(format!(
            "`{}` needs `{id}`, and there is no such release",
            by.id
        ));
        diagnostic.hint(match namesake.or_else(|| closest(id, ids())) {
            Some(best) => format!("did you mean `{best}`?"),
            None => {
                "a need is `[context/][namespace/]name`; what it leaves out is the release's own"
                    .to_owned()
            }
        })
    }
}

/// The releases of the stage whose needs are being linked, and those of earlier stages.
struct Graph<'a> {
    done: &'a [Arc<State>],
    stage: &'a mut [State],
    directory: &'a Directory,
    scope: &'a Scope<'a>,
    policy: NeedsPolicy,
}

/// Fills in `needs`, `selected` and `level` for each release of `stage`.
///
/// As in helmfile, faults count only in the states that have a selected release.
pub(crate) fn link(
    done: &[Arc<State>],
    stage: &mut [State],
    directory: &Directory,
    scope: &Scope<'_>,
) -> Result<(), Error> {
    let policy = scope.cx.options.needs;
    let mut graph = Graph {
        done,
        stage,
        directory,
        scope,
        policy,
    };
    graph.connect();
    if matches!(
        policy,
        NeedsPolicy::Include | NeedsPolicy::IncludeTransitive
    ) {
        graph.select_needs();
    }
    let unordered = graph.assign_levels();
    for state in graph
        .stage
        .iter()
        .filter(|state| state.releases.iter().any(|r| r.selected))
    {
        if policy != NeedsPolicy::Unchecked {
            refuse_duplicates(
                state,
                state.releases.iter().filter(|release| release.matched),
            )?;
        }
        state
            .releases
            .iter()
            .try_for_each(|release| graph.check(release))?;
        if let Some(stuck) = state
            .releases
            .iter()
            .find(|r| unordered.contains_key(&r.key))
        {
            graph.refuse(graph.cycle_from(stuck, &unordered))?;
        }
    }
    Ok(())
}

/// Fails if two of these releases of `state` have one id.
pub(crate) fn refuse_duplicates<'a>(
    state: &State,
    releases: impl IntoIterator<Item = &'a Release>,
) -> Result<(), Error> {
    let mut seen = FxHashMap::default();
    for release in releases {
        if let Some(first) = seen.insert(&release.id, release) {
            let first = state.spec_of(first).at.brief();
            let error = state
                .spec_of(release)
                .at
                .diagnostic(format!("the release `{}` is declared twice", release.id));
            return Err(error.hint(format!("the other one is at {first}")).into());
        }
    }
    Ok(())
}

impl Graph<'_> {
    fn state(&self, index: usize) -> &State {
        match index.checked_sub(self.done.len()) {
            Some(index) => &self.stage[index],
            None => &self.done[index],
        }
    }

    fn release(&self, key: ReleaseKey) -> &Release {
        &self.state(key.state).releases[key.index]
    }

    /// `None` for a release of an earlier stage.
    fn release_mut(&mut self, key: ReleaseKey) -> Option<&mut Release> {
        Some(&mut self.stage[key.state.checked_sub(self.done.len())?].releases[key.index])
    }

    fn releases(&self) -> impl Iterator<Item = &Release> {
        self.stage.iter().flat_map(|state| &state.releases)
    }

    /// Each entry of a release's `needs`, and the release that it names.
    fn written_needs(&self, key: ReleaseKey) -> impl Iterator<Item = (&Item, Option<&Release>)> {
        let items = self.state(key.state).inner.releases[key.index]
            .list("needs")
            .iter();
        items.map(move |item| {
            (
                item,
                self.directory
                    .find(item.text(), key.state)
                    .map(|key| self.release(key)),
            )
        })
    }

    fn place_of_need(&self, from: ReleaseKey, to: ReleaseKey) -> &Loc {
        let mut needs = self.written_needs(from);
        let need = needs.find(|(_, needed)| needed.is_some_and(|needed| needed.key == to));
        need.map_or(
            &self.state(from.state).inner.releases[from.index].at,
            |(item, _)| &item.at,
        )
    }

    fn refuse(&self, fault: Diagnostic) -> Result<(), Error> {
        if self.policy != NeedsPolicy::Unchecked {
            return Err(fault.into());
        }
        self.scope.warn(fault);
        Ok(())
    }

    fn connect(&mut self) {
        for state in self.stage.iter_mut() {
            for (release, record) in state.releases.iter_mut().zip(&state.inner.releases) {
                let mut seen = FxHashSet::default();
                for item in record.list("needs") {
                    let found = self.directory.find(item.text(), state.index);
                    if let Some(key) = found.filter(|key| seen.insert(*key)) {
                        release.needs.push(Need {
                            release: key,
                            position: item.at.position(),
                        });
                    }
                }
            }
        }
    }

    fn select_needs(&mut self) {
        let as_matched = self.policy == NeedsPolicy::IncludeTransitive;
        let mut open: Vec<_> = self
            .releases()
            .filter(|r| r.selected)
            .map(|r| r.key)
            .collect();
        while let Some(key) = open.pop() {
            for need in self.release(key).needs.clone() {
                if let Some(needed) = self
                    .release_mut(need.release)
                    .filter(|needed| !needed.selected)
                {
                    needed.selected = true;
                    needed.matched = as_matched;
                    open.push(need.release);
                }
            }
        }
    }

    /// Returns the releases that lie on or behind a cycle, each with its number of unmet needs.
    fn assign_levels(&mut self) -> FxHashMap<ReleaseKey, usize> {
        let mut unmet = FxHashMap::<ReleaseKey, usize>::default();
        let mut dependents = FxHashMap::<ReleaseKey, Vec<ReleaseKey>>::default();
        for release in self.releases() {
            for need in release
                .needs
                .iter()
                .filter(|need| need.release.state >= self.done.len())
            {
                *unmet.entry(release.key).or_default() += 1;
                dependents
                    .entry(need.release)
                    .or_default()
                    .push(release.key);
            }
        }
        let mut ready: Vec<_> = dependents
            .keys()
            .copied()
            .filter(|key| !unmet.contains_key(key))
            .collect();
        while let Some(key) = ready.pop() {
            let level = self.release(key).level;
            for dependent in dependents.remove(&key).unwrap_or_default() {
                if let Some(release) = self
                    .release_mut(dependent)
                    .filter(|_| dependent.state == key.state)
                {
                    release.level = release.level.max(level + 1);
                }
                let count = unmet.entry(dependent).or_insert(1);
                *count -= 1;
                if *count == 0 {
                    unmet.remove(&dependent);
                    ready.push(dependent);
                }
            }
        }
        unmet
    }

    fn cycle_from(&self, start: &Release, unordered: &FxHashMap<ReleaseKey, usize>) -> Diagnostic {
        let (mut path, mut seen) = (Vec::new(), FxHashMap::default());
        let mut here = start.key;
        while !seen.contains_key(&here) {
            seen.insert(here, path.len());
            path.push(here);
            let mut needs = self.release(here).needs.iter().map(|need| need.release);
            here = needs
                .find(|key| unordered.contains_key(key))
                .unwrap_or(here);
        }
        let cycle = path[seen[&here]..].iter().chain([&here]);
        let names: Vec<_> = cycle.map(|key| self.release(*key).id.to_string()).collect();
        let closing = self.place_of_need(path[path.len() - 1], here);
        closing.diagnostic(format!("the needs form a cycle: {}", names.join(" -> ")))
    }

    fn check(&self, release: &Release) -> Result<(), Error> {
        if release.selected && release.id.name.is_empty() {
            let at = &self.state(release.key.state).spec_of(release).at;
            self.refuse(at.diagnostic("this release has no `name`"))?;
        }
        for (item, needed) in self.written_needs(release.key) {
            let Some(needed) = needed else {
                self.refuse(self.directory.unknown(item, release))?;
                continue;
            };
            if !release.selected {
                continue;
            }
            let says = |what: &str| {
                item.at
                    .diagnostic(format!("`{}` needs `{}`, {what}", release.id, needed.id))
            };
            if !needed.selected && self.policy == NeedsPolicy::Require {
                let hint = "select it too, or pass --include-needs or --skip-needs";
                return Err(says("which is not selected").hint(hint).into());
            }
            if release.installed && !needed.installed {
                let fault = says("which has `installed: false`");
                if self.scope.cx.options.enforce_needs_are_installed {
                    return Err(fault.into());
                }
                self.scope.warn(fault);
            } else if needed.selected && !needed.enabled {
                self.scope.warn(says(
                    "which is therefore included although its condition is off",
                ));
            }
        }
        Ok(())
    }
}
