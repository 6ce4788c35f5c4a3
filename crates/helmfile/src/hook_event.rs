//! The moments at which a hook can run.

use std::fmt;

/// An entry of a hook's `events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    /// Before the chart and the values are read.
    Prepare,
    /// Before `apply` writes the first release of a state file.
    PreApply,
    /// Before a release is installed, upgraded or deleted by `apply` or `sync`.
    PreSync,
    /// Just before `helm uninstall`.
    PreUninstall,
    /// After `helm uninstall` has succeeded.
    PostUninstall,
    /// After whatever `presync` came before, also if that failed.
    PostSync,
    /// When a command is done with a release or a state file.
    Cleanup,
}

impl HookEvent {
    pub(crate) const ALL: [Self; 7] = [
        Self::Prepare,
        Self::PreApply,
        Self::PreSync,
        Self::PreUninstall,
        Self::PostUninstall,
        Self::PostSync,
        Self::Cleanup,
    ];

    /// As state files spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::PreApply => "preapply",
            Self::PreSync => "presync",
            Self::PreUninstall => "preuninstall",
            Self::PostUninstall => "postuninstall",
            Self::PostSync => "postsync",
            Self::Cleanup => "cleanup",
        }
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
