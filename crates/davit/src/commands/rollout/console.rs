//! Shows a run: diffs and notes on standard output, progress and questions on standard error.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use davit_deploy::Error;
use davit_deploy::apply::{
    Action, Cancellation, Event, Forecast, Mode, Options, Refusal, ReleaseChange, Reporter, Summary,
};
use davit_deploy::review::Comparison;
use davit_rollout::decide::Reason;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use super::flags::Format;
use super::losses::{self, Loss};
use super::progress::{Live, log};
use super::{diff, json};
use crate::cli::Globals;
use crate::commands::review;
use crate::ui::{self, StdoutError};

pub(super) struct Console {
    format: Format,
    shows_diff: bool,
    is_github_actions: bool,
    asks: bool,
    cancellation: Cancellation,
    live: Option<Live>,
    document: Mutex<json::Document>,
    /// What the releases destroy, by their latest diffs.
    losses: Mutex<Vec<Loss>>,
    /// Held while a question is open, since releases that are written side by side may each have one.
    question: Mutex<()>,
    /// Whether anything has been set going.
    has_begun: AtomicBool,
    /// Why a diff was not shown, once the run had begun.
    lost_output: Mutex<Option<StdoutError>>,
}

impl Console {
    pub(super) fn new(
        globals: &Globals,
        options: &Options,
        format: Format,
        cancellation: Cancellation,
    ) -> Self {
        let is_capable =
            std::io::stderr().is_terminal() && globals.variable("TERM") != Some("dumb");
        Self {
            format,
            shows_diff: options.mode == Mode::Apply || globals.interactive(),
            is_github_actions: review::is_github_actions(globals),
            asks: globals.interactive(),
            cancellation,
            live: (is_capable && ui::options().level == LevelFilter::INFO).then(Live::start),
            document: Mutex::default(),
            losses: Mutex::default(),
            question: Mutex::default(),
            has_begun: AtomicBool::new(false),
            lost_output: Mutex::default(),
        }
    }

    /// Ends the live view, and prints the JSON document or else the charts' notes.
    pub(super) fn close(&self, summary: &Summary) -> Result<(), StdoutError> {
        if let Some(live) = &self.live {
            live.stop();
        }
        self.say_what_was_destroyed(summary);
        if let Some(cause) = self.lost_output.lock().take() {
            return Err(cause);
        }
        if self.format == Format::Json {
            let mut document = self.document.lock();
            document.conclude(&summary.releases);
            let refusal = summary.refusal.iter().map(
                |(Refusal::DoesNotFit(error)
                 | Refusal::Failed(error)
                 | Refusal::Unexpected(error))| error,
            );
            return ui::print(
                document.finish(&summary.unreached, summary.errors.iter().chain(refusal)),
            );
        }
        for release in summary
            .releases
            .iter()
            .filter(|_| ui::options().level >= LevelFilter::INFO)
        {
            if let Some(notes) = &release.notes {
                ui::print(format!(
                    "Notes of {}:\n{}\n\n",
                    release.id,
                    ui::inert(notes)
                ))?;
            }
        }
        Ok(())
    }

    fn say_what_was_destroyed(&self, summary: &Summary) {
        let is_written = |loss: &&Loss| {
            let mut releases = summary.releases.iter();
            releases.any(|release| release.id == loss.release && release.outcome.is_written())
        };
        let text = losses::text(
            "Data was destroyed",
            self.losses.lock().iter().filter(is_written),
        );
        if !text.is_empty() && ui::options().level >= LevelFilter::INFO {
            ui::say(text.trim_end());
        }
    }

    /// Takes in a release's new diff, and prints it unless the output is JSON.
    fn revise(&self, change: &ReleaseChange) -> Result<(), StdoutError> {
        let mut losses = self.losses.lock();
        losses.retain(|loss| loss.release != *change.id());
        losses.extend(Loss::of(change));
        drop(losses);
        if self.format == Format::Json {
            self.document.lock().revise(change);
        } else if self.shows_diff {
            tracing::info!(
                "{}: compared again, since the cluster has changed",
                change.id()
            );
            self.print_diff(change)?;
        }
        Ok(())
    }

    /// Says where the changes go and what data they destroy, and asks until the answer is yes or no.
    fn ask(&self, changes: &[ReleaseChange], question: &str) -> Result<bool, Error> {
        let written = || changes.iter().filter(|change| change.action.writes());
        let places: BTreeSet<_> = written().map(losses::place).collect();
        for place in places {
            ui::say(&ui::inert(&format!("This changes {place}.")));
        }
        let warning = losses::warning(written());
        loop {
            ui::say(&format!("{warning}{question} [y/n]"));
            let answer = self
                .read_answer()
                .map(|answer| answer.trim().to_lowercase());
            match answer.as_deref() {
                Some("y" | "yes") => return Ok(true),
                Some("n" | "no") => return Ok(false),
                None if self.cancellation.is_cancelled() => return Ok(false),
                None => {
                    return Err(Error::new("standard input ended without an answer")
                        .with_hint("where nobody can answer, leave out --interactive"));
                }
                Some(_) => {}
            }
        }
    }

    fn print_diff(&self, change: &ReleaseChange) -> Result<(), StdoutError> {
        if !self.shows_diff || (!change.action.writes() && change.crds.objects.is_empty()) {
            return Ok(());
        }
        let text = diff::text(change, self.format);
        match &self.live {
            Some(live) => live.above(|| ui::print_styled(text)),
            None => ui::print_styled(text),
        }
    }

    /// A rollout that has begun is not given up for want of standard output. It fails at its end.
    fn go_on_without_output(&self, cause: StdoutError) {
        self.lost_output.lock().get_or_insert_with(|| {
            tracing::warn!("{cause}; the rollout goes on without its diffs");
            cause
        });
    }

    /// A line of standard input, or `None` at its end or on an interruption.
    fn read_answer(&self) -> Option<String> {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
        while !self.cancellation.is_cancelled() {
            match receiver.recv_timeout(Duration::from_millis(100)) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                answer => return answer.ok()??.ok(),
            }
        }
        None
    }
}

impl Reporter for Console {
    fn forecast(&self, forecast: &Forecast) -> Result<(), Error> {
        if let Some(live) = &self.live {
            live.hide();
        }
        self.losses
            .lock()
            .extend(forecast.changes.iter().filter_map(Loss::of));
        if self.format == Format::Json {
            self.document.lock().add(forecast);
            return Ok(());
        }
        let printed = match self.format.short_form().filter(|_| self.shows_diff) {
            Some(form) => review::print(
                &Comparison::of_changes(&forecast.changes),
                form,
                self.is_github_actions,
            ),
            None => forecast
                .changes
                .iter()
                .try_for_each(|change| self.print_diff(change)),
        };
        // Under `-i` the question names it.
        let warning = losses::warning(
            forecast
                .changes
                .iter()
                .filter(|_| self.shows_diff && !self.asks),
        );
        let printed = printed.and_then(|()| ui::print(diff::orphans(forecast) + &warning));
        match printed {
            Err(cause) if self.has_begun.load(Ordering::Relaxed) && !self.asks => {
                self.go_on_without_output(cause);
                Ok(())
            }
            printed => printed.map_err(|cause| {
                Error::new(format!("{cause}; stopping, since the diff was not shown"))
            }),
        }
    }

    fn confirm(&self, forecast: &Forecast) -> Result<bool, Error> {
        if !self.asks {
            return Ok(true);
        }
        let count = |wanted: fn(&Action) -> bool| {
            forecast
                .changes
                .iter()
                .filter(|change| wanted(&change.action))
                .count()
        };
        let is_rollback =
            |change: &ReleaseChange| matches!(change.action, Action::Upgrade(Reason::Rollback(_)));
        let verb = if forecast.changes.iter().any(is_rollback) {
            "roll back"
        } else {
            "upgrade"
        };
        let question = format!(
            "Releases to install: {}, to {verb}: {}, to delete: {}. Go ahead?",
            count(|action| *action == Action::Install),
            count(|action| matches!(action, Action::Upgrade(_))),
            count(|action| *action == Action::Delete),
        );
        self.ask(&forecast.changes, &question)
    }

    fn confirm_again(&self, change: &ReleaseChange) -> Result<bool, Error> {
        let _open = self.question.lock();
        if let Some(live) = &self.live {
            live.hide();
        }
        self.revise(change).map_err(|cause| {
            Error::new(format!("{cause}; stopping, since the diff was not shown"))
        })?;
        let question = format!(
            "The diff of {} is no longer the one that you approved. Go ahead?",
            change.id()
        );
        self.ask(std::slice::from_ref(change), &question)
    }

    fn event(&self, event: Event<'_>) {
        self.has_begun.fetch_or(
            matches!(event, Event::Active(..) | Event::Node(_)),
            Ordering::Relaxed,
        );
        match (event, &self.live) {
            (Event::Revised(change), _) => {
                if let Err(cause) = self.revise(change) {
                    self.go_on_without_output(cause);
                }
            }
            (Event::Checked(change), _) if self.format == Format::Json => {
                self.document.lock().revise(change)
            }
            (Event::Undoing(change), _) if self.format != Format::Json => {
                if let Err(cause) = self.print_diff(change) {
                    self.go_on_without_output(cause);
                }
            }
            (_, Some(live)) => live.update(event),
            (_, None) => log(event),
        }
    }
}
