//! Charts and secrets from their sources, end to end and against helmfile.

mod commands;
mod patches;
mod repositories;
mod secrets;
#[path = "../../../../sources/tests/it/server.rs"]
pub(crate) mod server;

use crate::support::Folder;

/// Asserts that both programs print the same manifests, and returns them.
#[track_caller]
fn same_template(folder: &Folder, flags: &[&str]) -> String {
    let args = [&["template"], flags].concat();
    let ours = folder.davit(&args).exits(0).stdout;
    let theirs = folder
        .helmfile(&[&args[..], &["--concurrency=1"]].concat())
        .exits(0)
        .stdout;
    assert_eq!(ours.trim(), theirs.trim());
    ours
}
