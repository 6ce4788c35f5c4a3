//! What the commands choose.

use davit_rollout::graph::Order;

use super::view::View;

/// What a run does to the selected releases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Brings those that differ in line.
    #[default]
    Apply,
    /// Upgrades them all.
    Sync,
    /// Uninstalls them all.
    Destroy,
}

/// The options of the pipeline, beyond the project's [`Settings`](crate::Settings).
#[derive(Clone, Default)]
pub struct Options {
    /// What to do.
    pub mode: Mode,
    /// `--order`. A concurrency of 1 implies levels.
    pub order: Order,
    /// `--parallel-helmfiles`: files do not wait for each other, and all load at the start.
    pub parallel_helmfiles: bool,
    /// `--fail-fast`.
    pub fail_fast: bool,
    /// `--recover`: also recover releases that something other than davit left unfinished.
    pub recover: bool,
    /// Whether [`Mode::Sync`] works out diffs, which it needs only to show them.
    pub preview: bool,
    /// `--skip-charts` of `destroy`: the `prepare` and global `cleanup` hooks do not run.
    pub skip_prepare: bool,
    /// How releases are compared and shown, before `diffArgs` and their own settings.
    pub view: View,
    /// `--diff-args`, in place of `helmDefaults.diffArgs`.
    pub diff_args: Option<String>,
    /// `--sync-args`, in place of `helmDefaults.syncArgs`.
    pub sync_args: Option<String>,
    /// Flags that beat the settings in the state files.
    pub overrides: Overrides,
}

/// Flags that beat the settings in the state files. One that is off changes nothing.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each is the flag of that name")]
pub struct Overrides {
    pub wait: bool,
    /// `--track-mode helm-legacy`.
    pub legacy_wait: bool,
    pub wait_for_jobs: bool,
    pub timeout: Option<u64>,
    pub reuse_values: bool,
    pub reset_values: bool,
    pub skip_crds: bool,
    pub take_ownership: bool,
    pub hide_notes: bool,
    pub sync_release_labels: bool,
    pub description: Option<String>,
    pub server_side: Option<String>,
    pub delete_wait: bool,
    pub delete_timeout: Option<u64>,
}
