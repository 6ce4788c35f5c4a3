//! How a command ends.

use std::error::Error;
use std::process::ExitCode;

/// The exit status. 0 to 3 are helmfile's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    /// Something failed, and has been reported.
    Failed,
    /// `--detailed-exitcode`, and there are changes.
    Changes,
    /// No release matches, or the command line is wrong.
    NoMatch,
    /// The plan does not fit.
    DoesNotFit,
    /// `--expect`, and the changes are others.
    Unexpected,
    /// A child's status, or that of a signal.
    Code(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failed => 1,
            Exit::Changes => 2,
            Exit::NoMatch => 3,
            Exit::DoesNotFit => 4,
            Exit::Unexpected => 5,
            Exit::Code(code) => code,
        })
    }
}

/// Any error that ends a command; a `String` converts too. It is drawn by `ui::error`.
pub(crate) type Failure = Box<dyn Error + Send + Sync>;

/// What every command returns.
pub(crate) type Outcome = Result<Exit, Failure>;
