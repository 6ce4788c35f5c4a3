//! Keeps a process that reads a stranger's files from reading any others.
//!
//! It is a switch for the whole process, and is checked where files are opened. So a new way of naming
//! a file in a helmfile or a chart cannot get round it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();
static REFUSED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// From now on, only what lies in these folders may be read.
pub fn to(folders: impl IntoIterator<Item = PathBuf>) {
    FOLDERS.get_or_init(|| {
        folders
            .into_iter()
            .map(|folder| resolved(&folder))
            .collect()
    });
}

/// Whether a file or a folder may be read. One that may not is noted.
///
/// Links count as what they lead to. `.git` is refused, since a CI job keeps its token there.
pub fn allows(path: &Path) -> bool {
    let Some(folders) = FOLDERS.get() else {
        return true;
    };
    let real = resolved(path);
    let mut inside = folders
        .iter()
        .filter_map(|folder| real.strip_prefix(folder).ok());
    let is_allowed = inside.any(|rest| rest.iter().all(|part| !part.eq_ignore_ascii_case(".git")));
    if !is_allowed {
        REFUSED.lock().insert(path.to_owned());
    }
    is_allowed
}

/// The paths that have been refused so far.
pub fn refused() -> Vec<PathBuf> {
    REFUSED.lock().iter().cloned().collect()
}

/// The path without links, as far as it exists. What follows cannot be opened anyway.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = path.ancestors().find_map(|start| {
        let (real, rest) = (start.canonicalize().ok()?, path.strip_prefix(start).ok()?);
        Some(real.components().chain(rest.components()).collect())
    });
    real.unwrap_or(path)
}
