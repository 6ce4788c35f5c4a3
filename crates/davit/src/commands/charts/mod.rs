//! Commands about charts and their sources.

use clap::Subcommand;

use crate::cli::Globals;
use crate::exit::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _globals: &Globals) -> Outcome {
        match self {}
    }
}
