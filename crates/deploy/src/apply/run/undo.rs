//! Undoes a run: an earlier one on request, or this one after it has failed.

use std::sync::Arc;

use davit_helmfile::State;

use super::Run;
use crate::Error;
use crate::apply::forecast::ReleaseChange;
use crate::apply::options::Rollback;
use crate::apply::report::{Event, Finished, Outcome, Summary};
use crate::apply::rollback;
use crate::apply::rollout::in_sequence;
use crate::apply::shared::Shared;
use crate::apply::survey::Survey;

impl Run<'_> {
    /// `rollback`.
    pub(super) fn undo(&self, summary: &mut Summary) -> Result<(), Error> {
        let (cx, states) = (self.cx, self.cx.project.load_selected()?);
        let (survey, request) = (
            Survey::new(cx, &states)?,
            cx.options.rollback.clone().unwrap_or_default(),
        );
        let run = rollback::choose(survey.runs()?, request.run.as_deref())?;
        tracing::info!("undoing the run {}", run.id);
        let forecast = rollback::forecast(cx, &survey, &run, &request)?;
        self.reporter.forecast(&forecast)?;
        summary.refusal = self.refusal(&forecast)?;
        summary.declined = request.is_dry_run && summary.refusal.is_none();
        if summary.refusal.is_none() && !summary.declined && forecast.writes() {
            summary.declined = !self.reporter.confirm(&forecast)?;
        }
        if summary.declined {
            let not_started = |change| Finished::untouched(change, Outcome::NotStarted);
            summary
                .releases
                .extend(forecast.changes.iter().map(not_started));
        } else {
            in_sequence(&self.shared, &forecast.changes, summary);
        }
        self.note_withdrawal(summary);
        Ok(())
    }

    /// `--rollback-on-failure`. The rollback is a run of its own, and its outcomes replace those of this one.
    pub(super) fn undo_after_failure(
        &self,
        states: &[Arc<State>],
        summary: &mut Summary,
    ) -> Result<(), Error> {
        let cx = self.cx;
        let has_begun = summary.releases.iter().any(|release| {
            release.outcome.is_written() || matches!(release.outcome, Outcome::Failed(_))
        });
        if !cx.options.rollback_on_failure
            || summary.is_success()
            || summary.declined
            || !has_begun
            || cx.cancellation.is_cancelled()
        {
            return Ok(());
        }
        for deleted in summary
            .releases
            .iter()
            .filter(|release| matches!(release.outcome, Outcome::Deleted))
        {
            tracing::warn!(
                "{} was deleted with its history, and cannot be rolled back",
                deleted.id
            );
        }
        let survey = Survey::new(cx, states)?;
        let Some(run) = survey
            .runs()?
            .into_iter()
            .find(|run| run.id == self.shared.run)
        else {
            return Ok(());
        };
        tracing::warn!("the run has failed, and is rolled back");
        let forecast = rollback::forecast(cx, &survey, &run, &Rollback::default())?;
        forecast
            .changes
            .iter()
            .for_each(|change| self.reporter.event(Event::Undoing(change)));
        let hint = "nothing was rolled back; `davit rollback` takes a selector, and --unprotect";
        Error::collect(forecast.changes.iter().map(ReleaseChange::unless_refused))
            .map_err(|error| error.with_hint(hint))?;
        let mut undone = Summary::default();
        in_sequence(
            &Shared::new(cx, self.reporter),
            &forecast.changes,
            &mut undone,
        );
        for Finished { id, outcome, .. } in undone.releases {
            let ours = summary
                .releases
                .iter_mut()
                .rfind(|release| release.id == id)
                .map(|release| &mut release.outcome);
            match (ours, outcome) {
                (_, Outcome::Failed(failure)) => summary.errors.push(Error::new(format!(
                    "the rollback of {id} has failed: {}",
                    failure.message
                ))),
                (Some(Outcome::Failed(failure)), Outcome::RolledBack) => {
                    failure.is_rolled_back = true
                }
                (Some(ours), Outcome::RolledBack) => *ours = Outcome::RolledBack,
                _ => {}
            }
        }
        Ok(())
    }
}
