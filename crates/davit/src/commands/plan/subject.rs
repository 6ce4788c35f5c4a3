//! Names what was planned, for a report that is passed on: the environment and the commit.

use std::path::Path;

use davit_exec::Command;

/// As in `Environment production, commit 0123456789ab`. `None` if neither is known.
pub(super) fn describe(environment: Option<&str>, folder: &Path) -> Option<String> {
    match (environment, commit(folder)) {
        (Some(environment), Some(commit)) => {
            Some(format!("Environment {environment}, commit {commit}"))
        }
        (Some(environment), None) => Some(format!("Environment {environment}")),
        (None, commit) => commit.map(|commit| format!("Commit {commit}")),
    }
}

/// The commit that `folder` is checked out at. `None` outside a repository, or without git.
fn commit(folder: &Path) -> Option<String> {
    let args = [
        "--no-optional-locks",
        "status",
        "--porcelain=v2",
        "--branch",
        "--untracked-files=no",
    ];
    let status = Command::new("git")
        .args(args)
        .dir(folder)
        .run()
        .ok()?
        .into_text();
    let id = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))?
        .get(..12)?;
    let is_changed = status.lines().any(|line| !line.starts_with('#'));
    Some(format!(
        "{id}{}",
        if is_changed {
            " with uncommitted changes"
        } else {
            ""
        }
    ))
}
