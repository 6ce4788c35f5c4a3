//! helmfile's dialect of Go templates.

pub(crate) mod data;
mod functions;

use std::borrow::Cow;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use davit_gocompat::template::{
    self, Cause, Library, MissingKey, Place, Run, Set, Template, Value,
};
use davit_gocompat::yaml;

use crate::context::Scope;
use crate::source::{Document, Loc, Source, brief};
use crate::{Diagnostic, Error, paths};

pub(crate) static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let sprig = Library::new().with_env().with_alias("sprigGet", "get");
    sprig.with(functions::SIGNATURES)
});

/// The name of the template that is being rendered. Helpers are named by their paths.
const MAIN: &str = "stringTemplate";

/// The `_*.tpl` files of a folder, which every template there can use.
pub(crate) struct Helpers {
    set: Set,
    sources: Vec<Arc<Source>>,
    /// When the folder and each of the files were last changed.
    stamps: Vec<(PathBuf, Option<SystemTime>)>,
}

impl Helpers {
    fn of(folder: &Path, scope: &Scope<'_>) -> Result<Arc<Self>, Error> {
        let is_current = |known: &&Arc<Self>| {
            known
                .stamps
                .iter()
                .all(|(path, stamp)| modified(path) == *stamp)
        };
        scope.cx.caches.helpers.with(folder.to_owned(), |slot| {
            match slot.as_ref().filter(is_current) {
                Some(known) => Ok(known.clone()),
                None => Ok(slot.insert(Arc::new(Self::read(folder)?)).clone()),
            }
        })
    }

    fn read(folder: &Path) -> Result<Self, Error> {
        let mut helpers = Self {
            set: Set::new(),
            sources: Vec::new(),
            stamps: vec![(folder.to_owned(), modified(folder))],
        };
        for path in paths::glob(folder, "_*.tpl").map_err(Diagnostic::new)? {
            helpers.stamps.push((path.clone(), modified(&path)));
            let source = Source::read(&path, None)?;
            let name = path.to_string_lossy();
            match LIBRARY.parse(&name, source.text()) {
                Ok(template) => helpers.set.add(&*name, &template),
                Err(error) => {
                    let at = error.place().map(position).unwrap_or_default();
                    return Err(explain(&error, |_| Some(source.diagnostic(at, ""))).into());
                }
            }
            helpers.sources.push(source);
        }
        Ok(helpers)
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
}

fn position(place: &Place) -> yaml::Position {
    yaml::Position {
        line: place.line as usize,
        column: place.column as usize,
    }
}

/// Renders templates whose relative paths and commands start from one folder.
pub(crate) struct Renderer<'a> {
    scope: &'a Scope<'a>,
    folder: &'a Path,
    /// Where the paths in `ref+` references start from.
    state_folder: &'a Path,
    repeatable: Cell<bool>,
    probed_files: Cell<bool>,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(scope: &'a Scope<'a>, folder: &'a Path, state_folder: &'a Path) -> Self {
        Self {
            scope,
            folder,
            state_folder,
            repeatable: Cell::new(true),
            probed_files: Cell::new(false),
        }
    }

    /// Whether the renders so far would give the same again, as long as no file changes.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.repeatable.get()
    }

    pub(crate) fn probed_files(&self) -> bool {
        self.probed_files.get()
    }

    /// Renders a file, or a part of one.
    pub(crate) fn file(&self, source: &Arc<Source>, dot: &Value) -> Result<Arc<Document>, Error> {
        if !source.text().contains("{{") {
            return Ok(Document::plain(source.clone()));
        }
        let locate = |place: &Place| source.diagnostic(position(place), "");
        let template =
            self.scope
                .cx
                .caches
                .templates
                .with(source.text().clone(), |slot| match slot {
                    Some(template) => Ok(template.clone()),
                    None => Ok(slot.insert(LIBRARY.parse(MAIN, source.text())?).clone()),
                });
        let template = template.map_err(|error| explain(&error, |place| Some(locate(place))))?;
        let declares_values = || {
            let mut lines = source.text().lines();
            lines.any(|line| line.starts_with("values:") || line.starts_with("environments:"))
        };
        let (text, pieces) = self.run(
            Some(&template),
            |run| run.render_mapped(MAIN, dot),
            locate,
            declares_values,
        )?;
        Ok(Document::rendered(source.clone(), text.into(), pieces))
    }

    /// Renders a string that is written at `at`, or else on the command line.
    pub(crate) fn text(&self, text: &str, dot: &Value, at: Option<&Loc>) -> Result<String, Error> {
        if !text.contains("{{") {
            return Ok(text.to_owned());
        }
        self.run(
            None,
            |run| run.render_source(MAIN, text, dot),
            |_| Loc::optional_diagnostic(at, ""),
            || false,
        )
    }

    fn run<T>(
        &self,
        main: Option<&Template>,
        render: impl FnOnce(&mut Run<'_>) -> Result<T, template::Error>,
        locate_main: impl Fn(&Place) -> Diagnostic,
        declares_values: impl Fn() -> bool,
    ) -> Result<T, Error> {
        let helpers = Helpers::of(self.folder, self.scope)?;
        let mut set = Cow::Borrowed(&helpers.set);
        if let Some(main) = main {
            set.to_mut().add(MAIN, main);
        }
        let mut run = Run::new(&LIBRARY, &set, self, MissingKey::Error)
            .repeatable(self.scope.cx.options.repeatable);
        let result = render(&mut run);
        let effects = run.effects();
        if effects.random || effects.clock {
            self.repeatable.set(false);
        }
        let locate = |place: &Place| {
            let helper = helpers
                .sources
                .iter()
                .find(|h| *h.path == *Path::new(&*place.file));
            match helper {
                Some(helper) => Some(helper.diagnostic(position(place), "")),
                None => (&*place.file == MAIN).then(|| locate_main(place)),
            }
        };
        result.map_err(|error| {
            let diagnostic = explain(&error, locate);
            match error.cause() {
                Cause::MissingKey(key) if diagnostic.hint.is_none() => diagnostic
                    .hint(self.advice_on_missing(key, declares_values()))
                    .into(),
                _ => diagnostic.into(),
            }
        })
    }

    fn advice_on_missing(&self, key: &str, declares_values: bool) -> String {
        match self.scope.environment_hint() {
            _ if declares_values => "a template sees the values of earlier parts only; put a line with `---` after the values".to_owned(),
            Some(hint) => hint,
            None => format!("for an optional key, write `get \"{key}\" DEFAULT` on its map"),
        }
    }
}

/// Points at the innermost place that is in a file, and lists the other places as notes.
fn explain(error: &template::Error, locate: impl Fn(&Place) -> Option<Diagnostic>) -> Diagnostic {
    const MOST_NOTES: usize = 8;
    let (mut innermost, mut notes) = (None, Vec::new());
    for place in error.place().into_iter().chain(error.callers()) {
        match locate(place) {
            Some(found) if innermost.is_none() => innermost = Some(found),
            Some(found) => notes.extend(
                found
                    .position
                    .map(|at| format!("called from {}", brief(&at))),
            ),
            None => notes.push(format!("at line {} of the text given to `tpl`", place.line)),
        }
    }
    notes.dedup();
    notes.truncate(MOST_NOTES);
    let diagnostic = Diagnostic {
        message: error.cause().to_string(),
        notes,
        ..innermost.unwrap_or_default()
    };
    match error.nearest_name() {
        Some(name) => diagnostic.hint(format!("did you mean `{name}`?")),
        None => diagnostic,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_of_helmfile_is_there() {
        let names = super::LIBRARY.names();
        let expected = include_str!("function_names.txt").split_whitespace();
        assert_eq!(names, expected.collect::<Vec<_>>());
    }
}
