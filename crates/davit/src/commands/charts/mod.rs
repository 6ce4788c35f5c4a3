//! Commands about charts and their sources.

mod cache;
mod deps;
mod fetch;
mod init;
mod lint;
mod repos;

use clap::Subcommand;

use crate::cli::Globals;
use crate::exit::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run `helm lint` on each release's chart, with its values
    Lint(lint::Lint),
    /// Pin chart versions in a lock file, and update the dependencies of local charts
    Deps(deps::Deps),
    /// Add the declared repositories to helm; davit itself does not need this
    Repos(repos::Repos),
    /// Download the charts, into the cache or a folder
    Fetch(fetch::Fetch),
    /// Show or empty the download cache
    Cache(cache::Cache),
    /// Check for helm and the other programs that davit can use
    Init(init::Init),
}

impl Command {
    pub(crate) fn run(self, globals: &Globals) -> Outcome {
        match self {
            Self::Lint(command) => command.run(globals),
            Self::Deps(command) => command.run(globals),
            Self::Repos(command) => command.run(globals),
            Self::Fetch(command) => command.run(globals),
            Self::Cache(command) => command.run(globals),
            Self::Init(command) => command.run(globals),
        }
    }
}
