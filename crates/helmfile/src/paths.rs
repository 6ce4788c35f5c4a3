//! Finds the files that a state file names: paths, globs and remote addresses.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use davit_gocompat::suggest;

use crate::context::Scope;
use crate::source::Loc;
use crate::spec::{Item, Record};
use crate::{Diagnostic, Error};

/// Joins and cleans as Go does: `..` removes the name before it without a look at the disk.
pub(crate) fn join(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in base.join(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if clean.file_name().is_some() => drop(clean.pop()),
            Component::ParentDir if clean.has_root() => {}
            other => clean.push(other),
        }
    }
    if clean.as_os_str().is_empty() {
        clean.push(".");
    }
    clean
}

/// `path` as seen from `folder`. Both are absolute and clean.
pub(crate) fn relative(path: &Path, folder: &Path) -> PathBuf {
    let shared = path.components().zip(folder.components());
    let shared = shared.take_while(|(a, b)| a == b).count();
    let up = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    join(&relative, "")
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// Whether this is `getter::scheme://...`, `s3://...` or `http(s)://...`.
pub(crate) fn is_remote(path: &str) -> bool {
    let Some((before, _)) = path.split_once("://") else {
        return path.starts_with("git::");
    };
    let is_protocol = |name: &&str| before.eq_ignore_ascii_case(name);
    !path.starts_with('/')
        && (before.contains("::") || ["s3", "http", "https"].iter().any(is_protocol))
}

/// The paths that match, sorted. As in Go, `*` matches a leading dot and `**` is `*`.
pub(crate) fn glob(base: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let mut found = vec![base.to_owned()];
    for component in join(Path::new(""), pattern).components() {
        let name = component.as_os_str().to_string_lossy();
        if !name.contains(['*', '?', '[', '\\']) {
            found = found.iter().map(|path| join(path, component)).collect();
            continue;
        }
        let matcher = glob::Pattern::new(&translate(&name))
            .map_err(|error| format!("`{pattern}` is not a valid glob: {}", error.msg))?;
        let entries = found
            .iter()
            .filter(|dir| davit_gocompat::confine::allows(dir))
            .filter_map(|dir| dir.read_dir().ok());
        found = (entries.flatten().flatten())
            .filter(|entry| matcher.matches(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect();
    }
    found.retain(|path| path.symlink_metadata().is_ok());
    found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(found)
}

/// From Go's glob syntax to that of the `glob` crate.
fn translate(pattern: &str) -> String {
    let mut translated = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => translated.extend(
                characters
                    .next()
                    .map(|c| glob::Pattern::escape(&c.to_string())),
            ),
            '*' if translated.ends_with('*') => {}
            '^' if translated.ends_with('[') => translated.push('!'),
            other => translated.push(other),
        }
    }
    translated
}

/// What to do about a file that is not there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Missing<'a> {
    handler: Option<&'a Item>,
    ignore_git_branch: bool,
}

impl<'a> Missing<'a> {
    /// The settings of the first of these records that has them.
    pub(crate) fn of(records: &[&'a Record]) -> Self {
        let config = records
            .iter()
            .find_map(|r| r.record("missingFileHandlerConfig"));
        Self {
            handler: records.iter().find_map(|r| r.get("missingFileHandler")),
            ignore_git_branch: config.is_some_and(|config| config.is_on("ignoreMissingGitBranch")),
        }
    }

    /// The same, but with the handler of this record alone.
    pub(crate) fn with_handler_of(self, record: &'a Record) -> Self {
        let handler = record.get("missingFileHandler");
        Self { handler, ..self }
    }

    /// Fails, warns or logs.
    pub(crate) fn handle(self, mut missing: Diagnostic, scope: &Scope<'_>) -> Result<(), Error> {
        const HANDLERS: [&str; 4] = ["Error", "Warn", "Info", "Debug"];
        scope.note_probed_file();
        let Some(handler) = self.handler.filter(|handler| handler.text() != "Error") else {
            return Err(missing.into());
        };
        missing.message.push_str(", and is skipped");
        match handler.text() {
            "Warn" => scope.warn(missing),
            "Info" => tracing::info!("{}", missing.message),
            "Debug" => tracing::debug!("{}", missing.message),
            other => {
                let error = handler
                    .at
                    .diagnostic(format!("unknown missingFileHandler `{other}`"));
                let error = error.hint("it is one of `Error`, `Warn`, `Info` and `Debug`");
                return Err(error.suggest(other, HANDLERS).into());
            }
        }
        Ok(())
    }
}

/// A file, glob or remote address as the user named it.
#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    /// What messages call it: "values file".
    pub(crate) noun: &'a str,
    pub(crate) name: &'a str,
    pub(crate) at: Option<&'a Loc>,
    /// The folder that it is relative to.
    pub(crate) folder: &'a Path,
}

impl Named<'_> {
    /// The local files. There are none if they are missing and that is allowed.
    pub(crate) fn find(
        self,
        missing: Missing<'_>,
        scope: &Scope<'_>,
    ) -> Result<Vec<PathBuf>, Error> {
        let found = if is_remote(self.name) {
            self.fetch(missing, scope)?.into_iter().collect()
        } else {
            glob(self.folder, self.name)
                .map_err(|cause| Loc::optional_diagnostic(self.at, cause))?
        };
        if found.is_empty() {
            missing.handle(self.not_found(), scope)?;
        }
        Ok(found)
    }

    /// The one file or folder that the name stands for, with no globs.
    pub(crate) fn locate(self, scope: &Scope<'_>) -> Result<PathBuf, Error> {
        let found = if is_remote(self.name) {
            self.fetch(Missing::default(), scope)?
        } else {
            Some(join(self.folder, self.name)).filter(|path| path.exists())
        };
        found.ok_or_else(|| {
            scope.note_probed_file();
            self.not_found().into()
        })
    }

    fn fetch(self, missing: Missing<'_>, scope: &Scope<'_>) -> Result<Option<PathBuf>, Error> {
        let no_branch = |error: &std::io::Error| error.kind() == ErrorKind::NotFound;
        match scope.fetch(self.name) {
            Ok(path) => Ok(Some(path).filter(|path| path.exists())),
            Err(error)
                if missing.ignore_git_branch && error.downcast_ref().is_some_and(no_branch) =>
            {
                Ok(None)
            }
            Err(error) => Err(Loc::optional_diagnostic(self.at, "")
                .reporting(error)
                .into()),
        }
    }

    pub(crate) fn not_found(self) -> Diagnostic {
        let message = format!("{} `{}` does not exist", self.noun, self.name);
        let diagnostic = Loc::optional_diagnostic(self.at, message);
        if is_remote(self.name) {
            return diagnostic;
        }
        diagnostic.hint(match suggest::nearest_path(&join(self.folder, self.name)) {
            Some(nearest) => format!(
                "did you mean `{}`?",
                relative(&nearest, self.folder).display()
            ),
            None => format!("relative paths start from {}", self.folder.display()),
        })
    }
}
