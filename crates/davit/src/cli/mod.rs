//! The command line.

mod cobra;
mod global;
mod shared;

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};

pub(crate) use global::Globals;
pub(crate) use shared::{NeedsFlags, RenderFlags, ValuesFlags};

use crate::commands::Command;
use crate::exit::Exit;

/// The global flags that choose releases or a cluster, or say how releases are read.
const STATE_FLAGS: [&str; 21] = [
    "allow_no_matching_release",
    "chart",
    "enable_live_output",
    "environment",
    "file",
    "helm_binary",
    "interactive",
    "kube_context",
    "kubeconfig",
    "kustomize_binary",
    "namespace",
    "oci_plain_http",
    "renderer",
    "repo_retries",
    "selector",
    "sequential_helmfiles",
    "skip_deps",
    "skip_refresh",
    "state_values_file",
    "state_values_set",
    "state_values_set_string",
];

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
    let parsed = matches.and_then(|matches| {
        let mut invocation = Invocation::from_arg_matches(&matches)?;
        let is_given = |id: &&&str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let given = STATE_FLAGS.iter().filter(is_given);
        invocation.globals.state_flags = given.map(|id| id.replace('_', "-")).collect();
        invocation.globals.command = matches.subcommand_name().unwrap_or_default().to_owned();
        if asks_for_document(&matches) {
            crate::ui::expect_json();
        }
        Ok(invocation)
    });
    parsed.map_err(|error| match (error.use_stderr(), error.print()) {
        (true, _) => Exit::NoMatch,
        (false, Ok(())) => Exit::Success,
        (false, Err(cause)) if cause.kind() == std::io::ErrorKind::BrokenPipe => Exit::Code(141),
        (false, Err(_)) => Exit::Failed,
    })
}

/// Whether the command is to print one of davit's own JSON documents, which can hold errors. Those of
/// `list` and `print-env` are helmfile's, and cannot.
fn asks_for_document(matches: &clap::ArgMatches) -> bool {
    let Some((name, flags)) = matches.subcommand() else {
        return false;
    };
    let output = flags.try_get_raw("output").ok().flatten();
    !matches!(name, "list" | "print-env" | "version")
        && output
            .and_then(Iterator::last)
            .is_some_and(|format| format == "json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Invocation::command().debug_assert();
    }
}
