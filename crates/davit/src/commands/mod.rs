//! One module for each family of commands. A command chooses options and prints; it decides nothing.

mod about;
mod charts;
mod explain;
mod nodes;
mod plan;
mod review;
mod rollout;
mod sandbox;
mod savings;
mod state;
mod template;

use clap::Subcommand;
use davit_deploy::ErrorKind;

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Rollout(rollout::Command),
    /// Say whether a deploy fits, on which nodes, at what cost and with how many addresses left
    Plan(Box<plan::Flags>),
    /// List the nodes with their price, use and addresses, and what consolidation would save
    Nodes(nodes::Flags),
    /// Say what a cluster's nodes cost, and what they would cost under davit. It only reads
    Savings(Box<savings::Flags>),
    /// Print what `plan` and `savings` read of the cluster, without environment variables or Secrets
    Snapshot,
    /// Say where each of a release's values comes from, or which of them no template reads
    Explain(Box<explain::Flags>),
    /// Print the releases' manifests
    Template(Box<template::Flags>),
    #[command(flatten)]
    State(state::Command),
    #[command(flatten)]
    Charts(charts::Command),
    #[command(flatten)]
    Sandbox(sandbox::Command),
    #[command(flatten)]
    About(about::Command),
}

/// Runs the command and reports its failure.
pub(crate) fn run(command: Command, globals: &Globals) -> Exit {
    dispatch(command, globals).unwrap_or_else(|failure| {
        if ui::is_closed_pipe(&*failure) {
            return Exit::Code(141);
        }
        ui::error(&*failure);
        let exit = match ErrorKind::of(&*failure) {
            ErrorKind::NoMatch if globals.allow_no_matching_release => return Exit::Success,
            ErrorKind::NoMatch => Exit::NoMatch,
            _ => Exit::Failed,
        };
        ui::print_error_as_json(&*failure);
        exit
    })
}

fn dispatch(command: Command, globals: &Globals) -> Outcome {
    ui::init(ui::Options {
        level: globals.log_level()?,
        color_stdout: globals.colors(&std::io::stdout()),
        color_stderr: globals.colors(&std::io::stderr()),
    });
    globals.warn_of_idle_flags();
    match command {
        Command::Rollout(command) => command.run(globals),
        Command::Plan(flags) => plan::run(*flags, globals),
        Command::Nodes(flags) => nodes::run(&flags, globals),
        Command::Savings(flags) => savings::run(*flags, globals),
        Command::Snapshot => savings::snapshot(globals),
        Command::Explain(flags) => explain::run(&flags, globals),
        Command::Template(flags) => template::run(*flags, globals),
        Command::State(command) => command.run(globals),
        Command::Charts(command) => command.run(globals),
        Command::Sandbox(command) => command.run(globals),
        Command::About(command) => command.run(),
    }
}
