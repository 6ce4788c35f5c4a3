//! `davit cache`.

use clap::{Args, Subcommand};

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Cache {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show where the cache is, and what it holds
    Info,
    /// Remove every download
    Cleanup,
}

impl Cache {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        let project = globals.open(globals.settings("cache")?)?;
        let cache = project.sources().cache();
        let title = match self.action {
            Action::Info => "Cache directory",
            Action::Cleanup if !cache.home().exists() => return Ok(Exit::Success),
            Action::Cleanup => "Cleaning up cache directory",
        };
        let entries = cache.entries();
        if matches!(self.action, Action::Cleanup) && !cache.clear()? {
            tracing::warn!(
                "another run is using the cache: everything will be looked up again, but no space was freed"
            );
        }
        ui::print(format!("{title}: {}\n", cache.home().display()))?;
        for entry in entries {
            ui::print(format!("- {entry}\n"))?;
        }
        Ok(Exit::Success)
    }
}
