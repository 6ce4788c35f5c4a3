//! The tree of state files, as a flat list of steps that expands one file at a time.

mod find;
mod inherits;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use davit_gocompat::text;

use inherits::Inherited;

use crate::context::{Context, Scope};
use crate::document::{Outcome, Reader, check_nesting};
use crate::environment::{Entry, Environment, ValuesList};
use crate::resolve::{self, Merged};
use crate::selector::{self, Selector};
use crate::source::{Loc, Source};
use crate::spec::{Item, Record};
use crate::{Diagnostic, Error, State, paths};

/// What helmfile does next.
pub(crate) enum Step {
    /// Load this file, which gives its sub-helmfiles' steps and then its own state.
    Load(Job),
    Deploy(Box<State>),
    Mark(Mark),
}

/// Brackets the files of a folder, which run in parallel.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Fork,
    EndOfBranch,
    Join,
}

/// A state file to load.
pub(crate) struct Job {
    pub(crate) path: PathBuf,
    /// helmfile enters the folder of a file unless it is one of several there.
    is_alone: bool,
    call: Arc<Inclusion>,
}

/// The selectors and values with which `--file`, or one entry of `helmfiles`, includes its files.
struct Inclusion {
    /// The entry of `helmfiles`, if a parent is calling.
    at: Option<Loc>,
    /// The files that led here, outermost first.
    ancestors: Vec<Arc<Path>>,
    work_dir: PathBuf,
    selectors: Arc<[Selector]>,
    values: Vec<Entry>,
    inherited: Option<Inherited>,
    /// How many files the whole tree has named so far.
    files_named: Arc<AtomicUsize>,
}

const STDIN: &str = "-";

/// The steps for the files that the command line names.
pub(crate) fn roots(scope: &Scope<'_>) -> Result<Vec<Step>, Error> {
    let options = &scope.cx.options;
    let base_dir = real_path(&options.base_dir);
    let files = match options.file.as_deref() {
        Some(STDIN) => vec![base_dir.join(STDIN)],
        Some(name) => find::named(name, &base_dir, None, scope)?,
        None => find::named(find::default_name(&base_dir)?, &base_dir, None, scope)?,
    };
    let entry = |name: &String| Entry {
        value: name.as_str().into(),
        at: None,
    };
    let call = Inclusion {
        at: None,
        ancestors: Vec::new(),
        work_dir: base_dir,
        selectors: scope.cx.selectors.clone(),
        values: options.state_values_files.iter().map(entry).collect(),
        inherited: None,
        files_named: Arc::default(),
    };
    steps_for(files, call, scope.cx)
}

fn real_path(folder: &Path) -> PathBuf {
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

fn steps_for(files: Vec<PathBuf>, call: Inclusion, cx: &Context) -> Result<Vec<Step>, Error> {
    let (is_alone, call) = (files.len() == 1, Arc::new(call));
    let in_parallel = files.len() > 1 && !cx.options.sequential_helmfiles;
    let mark = |mark| in_parallel.then_some(Step::Mark(mark));
    let mut steps = Vec::from_iter(mark(Mark::Fork));
    for mut path in files {
        if is_alone {
            path = real_path(paths::parent(&path)).join(path.file_name().unwrap_or_default());
        }
        let count = call.files_named.fetch_add(1, Relaxed) + 1;
        check_nesting(
            "sub-helmfiles",
            &call.ancestors,
            &path,
            count,
            call.at.as_ref(),
        )?;
        steps.push(Step::Load(Job {
            path,
            is_alone,
            call: call.clone(),
        }));
        steps.extend(mark(Mark::EndOfBranch));
    }
    steps.extend(mark(Mark::Join));
    Ok(steps)
}

impl Job {
    /// Loads the file, but none of its sub-helmfiles.
    pub(crate) fn load(&self, cx: &Arc<Context>, scope: &Scope<'_>) -> Result<Vec<Step>, Error> {
        tracing::debug!("loading {}", self.path.display());
        self.expand(cx, scope).map_err(|error| match &self.call.at {
            Some(at) => error.note(format!("in the sub-helmfile named at {}", at.brief())),
            None => error,
        })
    }

    fn expand(&self, cx: &Arc<Context>, scope: &Scope<'_>) -> Result<Vec<Step>, Error> {
        let folder = paths::parent(&self.path);
        let (work_dir, known_as) = match self.path.file_name().filter(|_| self.is_alone) {
            Some(name) => (folder, PathBuf::from(name)),
            None => (&*self.call.work_dir, self.path.clone()),
        };
        let overrides = self.overrides(work_dir, scope)?;
        let inherited = self.call.inherited.as_ref();
        let under = inherited.and_then(|inherited| inherited.environment.as_ref());
        let (mut spec, environment) =
            match Reader::new(folder, scope).state(&self.source(cx)?, under, overrides.as_ref())? {
                Outcome::Loaded(spec, environment) => (spec, environment),
                Outcome::OtherEnvironments(spec) => {
                    scope.warn(self.skipped(&spec, cx));
                    return Ok(Vec::new());
                }
            };
        if let Some(inherited) = inherited {
            inherited.apply_to(&mut spec);
        }
        resolve::apply_flags(&mut spec, cx)?;
        let merged = Merged {
            path: self.path.clone(),
            known_as,
            work_dir: work_dir.to_owned(),
            spec,
            environment,
        };
        let mut steps = Vec::new();
        for entry in merged.spec.records("helmfiles") {
            steps.extend(self.sub_helmfile(entry, &merged, scope)?);
        }
        let state = resolve::state(merged, &self.call.selectors, cx, scope)?;
        steps.push(Step::Deploy(Box::new(state)));
        Ok(steps)
    }

    fn source(&self, cx: &Context) -> Result<Arc<Source>, Error> {
        if self.call.at.is_some() || cx.options.file.as_deref() != Some(STDIN) {
            return Source::read(&self.path, self.call.at.as_ref());
        }
        match text::decode(cx.options.stdin.as_deref().unwrap_or_default()) {
            Ok(text) => Ok(Source::new(&self.path, text)),
            Err(error) => Err(Diagnostic::new(format!("standard input: {error}")).into()),
        }
    }

    /// The values from the parent, or from the command line. Flags do not reach sub-helmfiles.
    fn overrides(&self, work_dir: &Path, scope: &Scope<'_>) -> Result<Option<Environment>, Error> {
        let empty = Environment::new(&scope.cx.environment);
        let (folder, set_values) = match self.call.ancestors.last() {
            Some(parent) => (paths::parent(parent), &empty.set_values),
            None => (work_dir, &scope.cx.set_values),
        };
        if self.call.values.is_empty() && *set_values == empty.set_values {
            return Ok(None);
        }
        let mut values_from = Vec::new();
        Ok(Some(Environment {
            values: ValuesList::new(&empty, folder, scope).load(
                &self.call.values,
                Vec::new(),
                &mut values_from,
            )?,
            values_from,
            set_values: set_values.clone(),
            ..empty.clone()
        }))
    }

    fn skipped(&self, spec: &Record, cx: &Context) -> Diagnostic {
        let name = &cx.environment;
        let declared: Vec<&str> = spec.map("environments").keys().map(|key| &**key).collect();
        let at = spec
            .map("environments")
            .values()
            .next()
            .map_or(&spec.at, |first| &first.at);
        let warning = at.diagnostic(format!(
            "this file is skipped: it does not declare the environment `{name}`"
        ));
        let hint = match declared[..] {
            [] => format!("to include it, add `environments: {{{name}: {{}}}}` and a `---` line"),
            _ => format!("it declares: {}", declared.join(", ")),
        };
        warning.hint(hint).suggest(name, declared)
    }

    fn sub_helmfile(
        &self,
        entry: &Record,
        parent: &Merged,
        scope: &Scope<'_>,
    ) -> Result<Vec<Step>, Error> {
        let cx = scope.cx;
        let parse = |item: &Item| {
            Selector::parse(item.text()).map_err(|error| {
                Error::from(Diagnostic {
                    hint: error.0.hint,
                    ..item.at.diagnostic(error.0.message)
                })
            })
        };
        let own: Arc<[Selector]> = entry
            .list("selectors")
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()?;
        if selector::exclude_each_other(&cx.selectors, &own) {
            return Ok(Vec::new());
        }
        let inherits_selectors = entry.is_on("selectorsInherited")
            || (entry.get("selectors").is_none() && !cx.switches.explicit_selector_inheritance);
        let at = entry.place_of("path");
        let files = find::named(
            entry.text("path").unwrap_or(""),
            &parent.work_dir,
            Some(at),
            scope,
        )?;
        let call = Inclusion {
            at: Some(at.clone()),
            ancestors: self
                .call
                .ancestors
                .iter()
                .cloned()
                .chain([self.path.as_path().into()])
                .collect(),
            work_dir: parent.work_dir.clone(),
            selectors: if inherits_selectors {
                self.call.selectors.clone()
            } else {
                own
            },
            values: Entry::all(entry.list("values")),
            inherited: entry
                .get("inherits")
                .map(|_| Inherited::new(entry, &parent.spec, &parent.environment)),
            files_named: self.call.files_named.clone(),
        };
        steps_for(files, call, cx)
    }
}
