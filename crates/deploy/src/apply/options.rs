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

/// Whether each write is first sent to the API server as a dry run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preflight {
    /// It is not.
    #[default]
    Off,
    /// It is, by a user who may lack the right to write. What that user may not try is unchecked.
    AsReader,
    /// It is, by the user who then writes. A missing right is a refusal.
    AsWriter,
}

/// What becomes of a chart's `crds/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdPolicy {
    /// It is left to helm, which writes it only in an install.
    Create,
    /// davit applies its definitions before each write.
    Upgrade,
}

/// Which run to undo, and how.
#[derive(Clone, Debug, Default)]
pub struct Rollback {
    /// Its id. `None` is the last that is no rollback itself.
    pub run: Option<String>,
    /// Whether the releases that it has installed are uninstalled.
    pub uninstalls: bool,
    /// Whether the diff is only shown.
    pub is_dry_run: bool,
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
    /// `--keep-going`: a release that is refused, or whose cluster is down, stops only what depends on it.
    pub keep_going: bool,
    /// Whether writes are checked beforehand.
    pub preflight: Preflight,
    /// `--project`.
    pub project: Option<String>,
    /// `--prune`.
    pub prune: bool,
    /// `--unprotect`: the releases whose protection is lifted, by name or as `NAMESPACE/NAME`.
    pub unprotected: Vec<String>,
    /// Set if the run undoes another, and deploys nothing from the files.
    pub rollback: Option<Rollback>,
    /// `--rollback-on-failure`.
    pub rollback_on_failure: bool,
    /// `--stuck-timeout`: for how long a pod may be unable to start before helm is stopped.
    pub stuck_timeout: Option<std::time::Duration>,
    /// `--crds`.
    pub crds: Option<CrdPolicy>,
    /// `--recover`: also recover releases that something other than davit left unfinished.
    pub recover: bool,
    /// `--interactive`: the reporter is asked again about a release whose diff has changed.
    pub interactive: bool,
    /// `--expect`: the [digest](super::digest) that the changes must have.
    pub expect: Option<String>,
    /// Whether the caller will ask for the digest.
    pub wants_digest: bool,
    /// Whether the caller needs only each release's action and manifests, so that no object is read.
    pub manifests_only: bool,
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

impl Options {
    /// Whether the user approves the changes, so that no others may be made.
    pub(super) fn needs_approval(&self) -> bool {
        self.interactive || self.expect.is_some()
    }

    pub(super) fn needs_fingerprints(&self) -> bool {
        self.wants_digest || self.needs_approval()
    }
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
