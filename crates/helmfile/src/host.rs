//! The boundary to everything that is not a plain file.

use std::path::{Path, PathBuf};

use davit_gocompat::Data;

/// Why a [`Host`] call failed. Its text is shown to the user, so it must hold no secret.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// A program that a template runs through `exec` or `envExec`.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    /// A name on `PATH`, or a path relative to `dir`.
    pub program: &'a str,
    /// Its arguments, which may hold secrets.
    pub args: &'a [String],
    /// The working directory.
    pub dir: &'a Path,
    /// Variables to set on top of the inherited ones.
    pub env: &'a [(String, String)],
    /// Standard input.
    pub stdin: &'a [u8],
}

/// Runs commands, reads secrets and fetches remote files for the loader.
///
/// Calls block, and come from several threads at once.
pub trait Host: Send + Sync {
    /// Runs a program to its end and returns its standard output. A non-zero exit is an error.
    fn run(&self, command: Command<'_>) -> Result<Vec<u8>, HostError>;

    /// Returns the plain text of an encrypted `secrets:` file.
    fn decrypt(&self, path: &Path) -> Result<Vec<u8>, HostError>;

    /// The same for an encrypted YAML document that is written inside a state file.
    fn decrypt_inline(&self, yaml: &str) -> Result<Vec<u8>, HostError>;

    /// Replaces each reference such as `ref+sops://db.yaml#/password` in a map, as vals does.
    ///
    /// Relative paths start from `dir`. It is called only when some key or string holds `ref+`.
    fn resolve_refs(&self, data: &Data, dir: &Path) -> Result<Data, HostError>;

    /// Fetches `git::URL@path?ref=`, `s3://` or `https://`, and returns the local file or folder.
    ///
    /// When a git branch or tag does not exist, the error is a [`std::io::Error`] of kind
    /// `NotFound`.
    fn fetch(&self, address: &str) -> Result<PathBuf, HostError>;

    /// Is told of an environment variable that the files ask for and that the options lack. A host that
    /// withholds variables returns a stand-in, which is used where the variable is required.
    fn withheld_variable(&self, _name: &str) -> Option<String> {
        None
    }
}

/// An error with those of its causes that it does not already tell.
pub(crate) fn describe(error: &HostError) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
