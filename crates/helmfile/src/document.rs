//! Loads one state file: its parts in order, each with its bases and its values.

use std::path::Path;
use std::sync::Arc;

use crate::context::Scope;
use crate::environment::Environment;
use crate::paths::{self, Missing, Named};
use crate::source::{Document, Loc, Source};
use crate::spec::merge::{Lists, merge, merge_base};
use crate::spec::{Item, Record, decode_states, keys};
use crate::template::{Renderer, data};
use crate::{Error, limits};

/// What loading a state file gave.
pub(crate) enum Outcome {
    Loaded(Record, Environment),
    /// The file does not declare the chosen environment. It declares these.
    OtherEnvironments(Record),
}

/// Reads a state file and its bases.
pub(crate) struct Reader<'a> {
    /// The folder of the state file. The paths in its bases start from here too.
    folder: &'a Path,
    scope: &'a Scope<'a>,
    /// The file and the bases that are being read, outermost first.
    open: Vec<Arc<Path>>,
    bases_read: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(folder: &'a Path, scope: &'a Scope<'a>) -> Self {
        Self {
            folder,
            scope,
            open: Vec::new(),
            bases_read: 0,
        }
    }

    /// Loads a state file. `inherited` lies under its values, and `overrides` over them.
    pub(crate) fn state(
        &mut self,
        source: &Arc<Source>,
        inherited: Option<&Environment>,
        overrides: Option<&Environment>,
    ) -> Result<Outcome, Error> {
        let name = &self.scope.cx.environment;
        let lacks_environment =
            |state: &Record| &**name != "default" && !state.map("environments").contains_key(name);
        self.open.push(source.path.clone());
        let mut environment = inherited.cloned().unwrap_or_else(|| Environment::new(name));
        let mut state = empty_state(source);
        for part in source.parts()? {
            if let Some(overrides) = overrides {
                environment = environment.overridden_by(overrides);
            }
            let record = self.part(&part, &environment)?;
            environment = environment.with_part(&record, self.folder, self.scope)?;
            merge(&mut state, record, Lists::Replace, self.scope);
            if !state.map("environments").is_empty() && lacks_environment(&state) {
                return Ok(Outcome::OtherEnvironments(state));
            }
        }
        // Values from outside stand in for a declaration of the environment.
        if lacks_environment(&state) && inherited.is_none() && overrides.is_none() {
            return Ok(Outcome::OtherEnvironments(state));
        }
        Ok(Outcome::Loaded(state, environment))
    }

    fn base(&mut self, item: &Item, known: &Environment) -> Result<Record, Error> {
        let named = Named {
            noun: "base",
            name: item.text(),
            at: Some(&item.at),
            folder: self.folder,
        };
        let source = Source::read(&named.locate(self.scope)?, Some(&item.at))?;
        self.bases_read += 1;
        self.scope.note_other_file();
        check_nesting(
            "bases",
            &self.open,
            &source.path,
            self.bases_read,
            Some(&item.at),
        )?;
        self.open.push(source.path.clone());
        let (mut base, mut environment) = (empty_state(&source), known.clone());
        let mut parts = source.parts()?.into_iter().peekable();
        while let Some(part) = parts.next() {
            let record = self.part(&part, &environment)?;
            // The values of the last part are loaded by the file that names this base.
            if parts.peek().is_some() {
                environment = environment.with_part(&record, self.folder, self.scope)?;
            }
            merge(&mut base, record, Lists::Replace, self.scope);
        }
        self.open.pop();
        Ok(base)
    }

    /// Renders and decodes a part, and lays it over its bases.
    fn part(&mut self, source: &Arc<Source>, known: &Environment) -> Result<Record, Error> {
        let cx = self.scope.cx;
        let is_template =
            cx.switches.render_plain_yaml || paths::has_extension(&source.path, "gotmpl");
        let document = if is_template {
            let namespace = cx.options.namespace.as_deref().unwrap_or("");
            let dot = data::for_state(known, namespace, &known.all_values());
            Renderer::new(self.scope, self.folder, self.folder).file(source, &dot)?
        } else {
            Document::plain(source.clone())
        };
        let mut own = empty_state(source);
        for record in decode_states(&document, self.scope)? {
            check_environments_come_first(&record, &document, self.scope)?;
            merge(&mut own, record, Lists::Append, self.scope);
        }
        let mut part = empty_state(source);
        for item in own.list("bases") {
            let base = self
                .base(item, known)
                .map_err(|error| match error.0.position {
                    Some(ref at) if *at == item.at.position() => error,
                    _ => error.note(format!("in the base named at {}", item.at.brief())),
                })?;
            merge_base(&mut part, base, self.scope);
        }
        merge_base(&mut part, own, self.scope);
        self.scope
            .note_environments(part.map("environments").keys());
        self.scope
            .cx
            .declared_environments
            .lock()
            .extend(part.map("environments").keys().cloned());
        self.expand_sub_helmfiles(&mut part)?;
        Ok(part)
    }

    /// Replaces each local entry of `helmfiles` by one for each absolute path that it matches.
    fn expand_sub_helmfiles(&self, part: &mut Record) -> Result<(), Error> {
        let mut expanded = Vec::new();
        for entry in part.records("helmfiles") {
            let Some(name) = entry.text("path") else {
                return Err(entry.at.diagnostic("a sub-helmfile needs a `path`").into());
            };
            if entry.is_on("selectorsInherited") && !entry.list("selectors").is_empty() {
                let message = "`selectors` and `selectorsInherited: true` exclude each other";
                return Err(entry.place_of("selectors").diagnostic(message).into());
            }
            // The entries of a base are expanded already, and may now look like globs.
            if paths::is_remote(name) || (name.starts_with('/') && Path::new(name).exists()) {
                expanded.push(entry.clone().into());
                continue;
            }
            let at = Some(entry.place_of("path"));
            let named = Named {
                noun: "sub-helmfile",
                name,
                at,
                folder: self.folder,
            };
            let paths = named.find(Missing::of(&[part]), self.scope)?;
            let has_skipped = &self.scope.cx.has_skipped_a_state_file;
            has_skipped.fetch_or(paths.is_empty(), std::sync::atomic::Ordering::Relaxed);
            for path in paths {
                let mut entry = entry.clone();
                entry.set_data("path", path.display().to_string());
                expanded.push(entry.into());
            }
        }
        if part.get("helmfiles").is_some() {
            part.set_list("helmfiles", expanded);
        }
        Ok(())
    }
}

fn empty_state(source: &Arc<Source>) -> Record {
    Record::new(&keys::STATE, &Document::plain(source.clone()).whole())
}

/// helmfile before 1.0 rendered such a part twice, so that it saw its own values. A template that
/// was written for that would now fall back to its defaults in silence.
fn check_environments_come_first(
    part: &Record,
    document: &Document,
    scope: &Scope<'_>,
) -> Result<(), Error> {
    let (Some(_), Some(releases)) = (part.get("environments"), part.get("releases")) else {
        return Ok(());
    };
    let source = document.source.text();
    let starts_a_line = |key| source.lines().any(|line| line.starts_with(key));
    if !starts_a_line("environments:") || !starts_a_line("releases:") {
        return Ok(());
    }
    let hint = "put a line with `---` after `environments`";
    if !document.is_verbatim() && source.contains("Values") {
        let message = "this part cannot see the values of its own `environments`";
        return Err(releases.at.diagnostic(message).hint(hint).into());
    }
    let message = "helmfile 1.x refuses `environments` and `releases` in one part";
    scope.warn(releases.at.diagnostic(message).hint(hint));
    Ok(())
}

/// Refuses to open `path` inside `open` if that makes a cycle or passes a limit.
pub(crate) fn check_nesting(
    what: &str,
    open: &[Arc<Path>],
    path: &Path,
    files_read: usize,
    at: Option<&Loc>,
) -> Result<(), Error> {
    let message = if let Some(first) = open.iter().position(|other| **other == *path) {
        let folder = paths::parent(&open[0]);
        let cycle = open[first..].iter().map(|path| &**path).chain([path]);
        let cycle: Vec<_> = cycle
            .map(|path| paths::relative(path, folder).display().to_string())
            .collect();
        format!("the {what} form a cycle: {}", cycle.join(" -> "))
    } else if open.len() > limits::NESTING {
        format!(
            "the {what} nest deeper than the limit of {}",
            limits::NESTING
        )
    } else if files_read > limits::STATE_FILES {
        format!(
            "there are more {what} than the limit of {}",
            limits::STATE_FILES
        )
    } else {
        return Ok(());
    };
    Err(Loc::optional_diagnostic(at, message).into())
}
