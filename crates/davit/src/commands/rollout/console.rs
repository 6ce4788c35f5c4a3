//! Shows a run: diffs and notes on standard output, progress and questions on standard error.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use davit_deploy::Error;
use davit_deploy::apply::{
    Action, Brake, Change, Event, Forecast, Mode, Options, Reporter, Summary,
};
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
    brake: Brake,
    live: Option<Live>,
    document: Mutex<json::Document>,
}

impl Console {
    pub(super) fn new(globals: &Globals, options: &Options, format: Format, brake: Brake) -> Self {
        let is_capable = std::io::stderr().is_terminal()
            && globals.env.get("TERM").is_none_or(|name| name != "dumb");
        Self {
            format,
            shows_diff: options.mode == Mode::Apply || globals.interactive(),
            asks: globals.interactive(),
            brake,
            live: (is_capable && ui::options().level == LevelFilter::INFO).then(Live::start),
            document: Mutex::default(),
        }
    }

    /// Ends the live view, and prints the JSON document or else the charts' notes.
    pub(super) fn close(&self, summary: &Summary) -> Result<(), StdoutError> {
        if let Some(live) = &self.live {
            live.stop();
        }
        if self.format == Format::Json {
            let mut document = self.document();
            document.conclude(&summary.releases);
            return ui::print(document.finish(&summary.unreached));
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

    fn document(&self) -> MutexGuard<'_, json::Document> {
        self.document.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn print_diff(&self, change: &Change) -> Result<(), StdoutError> {
        if !self.shows_diff || !change.action.writes() {
            return Ok(());
        }
        let text = diff::text(change, self.format);
        match &self.live {
            Some(live) => live.above(|| ui::print(text)),
            None => ui::print(text),
        }
    }

    /// A line of standard input, or `None` at its end or on an interruption.
    fn read_answer(&self) -> Option<String> {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
        while !self.brake.is_pulled() {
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
                .for_each(|change| self.document().add(change));
            return Ok(());
        }
        let printed = forecast
            .changes
            .iter()
            .try_for_each(|change| self.print_diff(change));
        printed
            .map_err(|cause| Error::new(format!("{cause}; stopping, since the diff was not shown")))
    }

    fn confirm(&self, forecast: &Forecast) -> bool {
        if !self.asks {
            return true;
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
                Some("y" | "yes") => return true,
                Some("n" | "no") | None => return false,
                Some(_) => {}
            }
        }
    }

    fn event(&self, event: Event<'_>) {
        match (event, &self.live) {
            (Event::Revised(change), _) if self.format == Format::Json => {
                self.document().revise(change)
            }
            (Event::Revised(change), _) if self.shows_diff => {
                tracing::info!(
                    "{}: judged again, since the cluster has changed",
                    change.id()
                );
                // A rollout that has begun is not given up for want of standard output.
                if let Err(cause) = self.print_diff(change) {
                    tracing::warn!("{cause}");
                }
            }
            (_, Some(live)) => live.update(event),
            (_, None) => log(event),
        }
    }
}
