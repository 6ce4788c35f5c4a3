//! Finds the state files that a path, or no path, stands for.

use std::path::{Path, PathBuf};

use crate::context::Scope;
use crate::paths::{self, Named};
use crate::source::Loc;
use crate::{Diagnostic, Error};

const DEFAULT_NAMES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

/// The file itself, or the state files of a folder in order.
pub(super) fn named(
    name: &str,
    folder: &Path,
    at: Option<&Loc>,
    scope: &Scope<'_>,
) -> Result<Vec<PathBuf>, Error> {
    let path = Named {
        noun: "state file",
        name,
        at,
        folder,
    }
    .locate(scope)?;
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let patterns = ["*.y*ml", "*.y*ml.gotmpl"].into_iter();
    let mut files: Vec<_> = patterns
        .flat_map(|pattern| paths::glob(&path, pattern))
        .flatten()
        .collect();
    files.sort();
    if files.is_empty() {
        scope.note_probed_file();
        scope.warn(Loc::optional_diagnostic(
            at,
            format!("the folder {} has no state files", path.display()),
        ));
    }
    Ok(files)
}

/// The one of helmfile's default names that is in `folder`.
pub(super) fn default_name(folder: &Path) -> Result<&'static str, Error> {
    let present: Vec<_> = DEFAULT_NAMES
        .into_iter()
        .filter(|name| folder.join(name).exists())
        .collect();
    let message = match present[..] {
        [name] => return Ok(name),
        [] => format!(
            "there is no {} in {}",
            DEFAULT_NAMES.join(" or "),
            folder.display()
        ),
        _ => format!("{} are there at once", present.join(" and ")),
    };
    Err(Diagnostic::new(message)
        .hint("name the state file with --file")
        .into())
}
