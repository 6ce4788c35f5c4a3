//! `davit template`: many releases at once, printed in helmfile's order.

use std::cmp::Reverse;
use std::sync::Arc;

use davit_helmfile::{HookEvent, Release, State};

use crate::render::TemplateOptions;
use crate::{Error, Project};

impl Project {
    /// Renders the selected releases and hands each one's text to `print`, in order. With an
    /// output folder, it writes files instead.
    pub fn template(
        &self,
        options: &TemplateOptions,
        mut print: impl FnMut(String),
    ) -> Result<(), Error> {
        self.prefetch_helm_version();
        let states = self.load_selected()?;
        self.for_each_batch(&states, |batch| {
            let prepared = self.in_parallel(batch, |&(state, release)| {
                let prepared = self.renderer().prepare_template(state, release, options)?;
                Ok((state, release, prepared))
            });
            self.report_warnings();
            let prepared = Error::collect(prepared)?;
            // A large chart that started last would leave all other processors idle. One at a time,
            // post-renderers run in helmfile's order.
            let mut order: Vec<_> = prepared.iter().enumerate().collect();
            if self.settings().concurrency != 1 {
                order.sort_by_cached_key(|(_, (_, _, prepared))| {
                    Reverse(self.renderer().chart_size(prepared))
                });
            }
            let mut texts = self.in_parallel(&order, |&(index, (state, release, prepared))| {
                (
                    index,
                    self.renderer().template(state, release, prepared, options),
                )
            });
            texts.sort_by_key(|(index, _)| *index);
            Error::collect(texts.into_iter().map(|(_, text)| text))?
                .into_iter()
                .flatten()
                .for_each(&mut print);
            Ok(())
        })
    }

    /// Calls `work` with the installed, selected releases, between their `prepare` and `cleanup`
    /// hooks. States without such hooks go into one batch, and their charts are downloaded together.
    pub(crate) fn for_each_batch(
        &self,
        states: &[Arc<State>],
        mut work: impl FnMut(&[(&State, &Release)]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let has_hooks = |state: &State| {
            let mut hooks = state
                .selected()
                .into_iter()
                .flat_map(|release| &release.hooks)
                .chain(&state.hooks);
            hooks.any(|hook| hook.runs_on(HookEvent::Prepare) || hook.runs_on(HookEvent::Cleanup))
        };
        for batch in states.chunk_by(|one, next| !has_hooks(one) && !has_hooks(next)) {
            let releases = batch.iter().flat_map(|state| {
                state
                    .selected()
                    .into_iter()
                    .map(|release| (&**state, release))
            });
            let releases: Vec<_> = releases.filter(|(_, release)| release.installed).collect();
            let hooked: Vec<_> = releases.iter().map(|&(_, release)| release).collect();
            self.with_prepare_hooks(&batch[0], &hooked, || {
                self.sources().download_charts(releases.iter().copied());
                work(&releases)
            })?;
        }
        Ok(())
    }
}
