//! Shows a run: diffs and notes on standard output, progress and questions on standard error.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use davit_deploy::Error;
use davit_deploy::apply::{
    Action, Cancellation, Event, Forecast, Mode, Options, Refusal, ReleaseChange, Reporter, Summary,
};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use super::flags::Format;
use super::progress::{Live, log};
use super::{diff, json};
use crate::cli::Globals;
use crate::ui::{self, StdoutError};

pub(super) struct Console {
    format: Format,
    shows_diff: bool,
    asks: bool,
    cancellation: Cancellation,
    live: Option<Live>,
    document: Mutex<json::Document>,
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
            asks: globals.interactive(),
            cancellation,
            live: (is_capable && ui::options().level == LevelFilter::INFO).then(Live::start),
            document: Mutex::default(),
            has_begun: AtomicBool::new(false),
            lost_output: Mutex::default(),
        }
    }

    /// Ends the live view, and prints the JSON document or else the charts' notes.
    pub(super) fn close(&self, summary: &Summary) -> Result<(), StdoutError> {
        if let Some(live) = &self.live {
            live.stop();
        }
        if let Some(cause) = self.lost_output.lock().take() {
            return Err(cause);
        }
        if self.format == Format::Json {
            let mut document = self.document.lock();
            document.conclude(&summary.releases);
            let refusal = summary
                .refusal
                .iter()
                .map(|(Refusal::DoesNotFit(error) | Refusal::Failed(error))| error);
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

    fn print_diff(&self, change: &ReleaseChange) -> Result<(), StdoutError> {
        if !self.shows_diff || !change.action.writes() {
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
        if self.format == Format::Json {
            forecast
                .changes
                .iter()
                .for_each(|change| self.document.lock().add(change));
            return Ok(());
        }
        let printed = forecast
            .changes
            .iter()
            .try_for_each(|change| self.print_diff(change));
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
        let question = format!(
            "Releases to install: {}, to upgrade: {}, to delete: {}. Go ahead? [y/n]",
            count(|action| *action == Action::Install),
            count(|action| matches!(action, Action::Upgrade(_))),
            count(|action| *action == Action::Delete),
        );
        loop {
            ui::say(&question);
            match self
                .read_answer()
                .map(|answer| answer.trim().to_lowercase())
                .as_deref()
            {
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

    fn event(&self, event: Event<'_>) {
        self.has_begun.fetch_or(
            matches!(event, Event::Active(..) | Event::Node(_)),
            Ordering::Relaxed,
        );
        match (event, &self.live) {
            (Event::Revised(change), _) if self.format == Format::Json => {
                self.document.lock().revise(change)
            }
            (Event::Revised(change), _) if self.shows_diff => {
                tracing::info!(
                    "{}: compared again, since the cluster has changed",
                    change.id()
                );
                if let Err(cause) = self.print_diff(change) {
                    self.go_on_without_output(cause);
                }
            }
            (_, Some(live)) => live.update(event),
            (_, None) => log(event),
        }
    }
}
