//! The command line.

mod cobra;
mod global;
mod shared;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser};

pub(crate) use global::Globals;
pub(crate) use shared::{NeedsFlags, PostRendererFlags, RenderFlags, ValuesFlags};

use crate::commands::Command;
use crate::exit::Exit;

/// Deploys a helmfile, and the nodes it needs.
#[derive(Parser)]
#[command(
    name = "davit",
    version,
    disable_version_flag = true,
    args_override_self = true
)]
pub(crate) struct Invocation {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// Print the version
    #[arg(short = 'v', long, action = clap::ArgAction::Version)]
    version: Option<bool>,

    #[command(flatten)]
    pub(crate) globals: Globals,
}

/// Prints help, the version or a usage error by itself, and then returns how to exit.
pub(crate) fn parse(args: Vec<OsString>) -> Result<Invocation, Exit> {
    let command = Invocation::command();
    let args = cobra::normalize(&command, args);
    let matches = command.try_get_matches_from(args);
    let parsed = matches.and_then(|mut matches| Invocation::from_arg_matches_mut(&mut matches));
    parsed.map_err(|error| {
        let shown = error.print().is_ok();
        match (error.use_stderr(), shown) {
            (true, _) => Exit::NoMatch,
            (false, true) => Exit::Success,
            (false, false) => Exit::Failed,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Invocation::command().debug_assert();
    }
}
