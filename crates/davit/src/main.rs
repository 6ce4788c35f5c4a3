//! Deploys a helmfile, and the nodes it needs.

mod cli;
mod commands;
mod exit;
mod ui;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::parse(std::env::args_os().collect()) {
        Ok(invocation) => commands::run(invocation.command, &invocation.globals).into(),
        Err(exit) => exit.into(),
    }
}
