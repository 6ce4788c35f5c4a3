//! A release's values and patches, read when they are asked for.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_gocompat::template::Value;
use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Text, fmt};

use crate::context::Scope;
use crate::environment::parse_map;
use crate::paths::{self, Missing, Named};
use crate::source::{Document, Loc, Source};
use crate::spec::{Item, Record};
use crate::template::{Renderer, data};
use crate::{Error, Position, Release, State};

/// The values of a release, from low to high.
#[derive(Clone, Default)]
pub struct Values {
    /// One for each `--values`: the release's `values`, then its `secrets`.
    pub layers: Vec<Layer>,
    /// Its `set`, `setString` and `env` entries, in the order of helm's command line.
    pub set: Vec<SetEntry>,
}

/// The text of one file, as helmfile would hand it to helm or kustomize.
#[derive(Clone)]
pub struct Layer {
    /// The YAML.
    pub text: Text,
    /// The file that it was made from, or the line of an inline map.
    pub origin: Position,
    /// Whether the lines of `text` are those of `origin.file`.
    pub verbatim: bool,
    /// Whether it holds decrypted or looked-up values, and so must never be shown.
    pub secret: bool,
    /// The file or the inline map, as it was written.
    pub(crate) written: Loc,
}

impl Layer {
    /// A plain file that is named on the command line.
    pub fn of_file(path: &Path, text: Text) -> Self {
        let written = Document::plain(Source::new(path, text.clone())).whole();
        Self {
            text,
            origin: written.position(),
            verbatim: true,
            secret: false,
            written,
        }
    }
}

/// One `--set`, `--set-string` or `--set-file`.
#[derive(Clone)]
pub struct SetEntry {
    /// Which flag.
    pub kind: SetKind,
    /// The flag's argument, escaped for helm: `name=value`. A file's path is absolute.
    pub argument: String,
    /// Whether it holds decrypted or looked-up values.
    pub secret: bool,
    pub(crate) written: Loc,
}

/// The flags that set one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    /// `--set`.
    Value,
    /// `--set-string`.
    String,
    /// `--set-file`.
    File,
}

/// What kustomize applies to a release's manifests.
#[derive(Clone, Default)]
pub struct Patches {
    /// `jsonPatches`.
    pub json: Vec<Layer>,
    /// `strategicMergePatches`.
    pub strategic_merge: Vec<Layer>,
    /// `transformers`.
    pub transformers: Vec<Layer>,
}

impl State {
    /// Reads, renders and decrypts a release's values. Call it after the `prepare` hooks.
    ///
    /// Each call reads the files and runs their commands again. It blocks, and may be called from
    /// many threads.
    pub fn values(&self, release: &Release) -> Result<Values, Error> {
        self.read_for(release, |reader| {
            let files = reader.values_files()?;
            for file in files.iter().filter(|file| !file.document.is_verbatim()) {
                // Only here can a fault in rendered text be traced to the line that caused it.
                yaml::parse_outline(file.document.text(), Dialect::Helm, 0)
                    .map_err(|error| file.document.bad_yaml(&error, &reader.scope.cx.secrets))?;
                if let Some(warning) = file.document.invisible_character() {
                    reader.scope.warn(warning);
                }
            }
            Ok(Values {
                layers: reader.layers(files),
                set: reader.set_entries()?,
            })
        })
    }

    /// Whether a release's values may come out differently, or stop failing, once the releases before
    /// it are deployed: they run a command or look up a reference or, `after_hooks`, they miss a file
    /// or read one from a template. It has no side effect.
    pub fn values_may_change(&self, release: &Release, after_hooks: bool) -> bool {
        let attempt = self.inner.cx.dry_run(|scope| {
            let reader = ValuesReader::new(self, release, scope);
            drop((reader.values_files(), reader.set_entries()));
            Ok(())
        });
        attempt.asked_a_program || (after_hooks && attempt.probed_files)
    }

    /// Whether a release lists any `secrets`.
    pub fn lists_secrets(&self, release: &Release) -> bool {
        !self.spec_of(release).list("secrets").is_empty()
    }

    /// Reads and renders a release's patches and transformers.
    pub fn patches(&self, release: &Release) -> Result<Patches, Error> {
        self.read_for(release, |reader| {
            let layers = |key| {
                let items = reader.release.list(key).iter();
                let files =
                    items.filter_map(|item| reader.entry(item.data(), &item.at).transpose());
                files
                    .collect::<Result<_, _>>()
                    .map(|files| reader.layers(files))
            };
            Ok(Patches {
                json: layers("jsonPatches")?,
                strategic_merge: layers("strategicMergePatches")?,
                transformers: layers("transformers")?,
            })
        })
    }

    /// Renders a `.gotmpl` file with the data that a release's values files see.
    pub fn render_file(&self, release: &Release, path: &Path) -> Result<Text, Error> {
        self.read_for(release, |reader| {
            Ok(reader.render(&Source::read(path, None)?)?.text().clone())
        })
    }

    pub(crate) fn read_for<T>(
        &self,
        release: &Release,
        work: impl FnOnce(&ValuesReader<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.inner.cx.run(|scope| {
            work(&ValuesReader::new(self, release, scope)).map_err(|mut error| {
                error.0.release = Some(release.id.to_string());
                error
            })
        })
    }
}

/// The text of one entry of `values`, `secrets` or a list of patches.
pub(crate) struct ValuesFile {
    pub(crate) document: Arc<Document>,
    written: Loc,
    verbatim: bool,
    secret: bool,
}

/// Reads the files of one release.
pub(crate) struct ValuesReader<'a> {
    state: &'a State,
    release: &'a Record,
    pub(crate) scope: &'a Scope<'a>,
    /// Shared, so that one file sees what an earlier one has `set`, as in helmfile.
    dot: OnceCell<Value>,
}

impl<'a> ValuesReader<'a> {
    pub(crate) fn new(state: &'a State, release: &Release, scope: &'a Scope<'a>) -> Self {
        scope.note_environments(state.inner.spec.map("environments").keys());
        Self {
            state,
            release: state.spec_of(release),
            scope,
            dot: OnceCell::new(),
        }
    }

    fn layers(&self, files: Vec<ValuesFile>) -> Vec<Layer> {
        let layer = |file: ValuesFile| Layer {
            text: file.document.text().clone(),
            secret: file.secret
                || (!file.verbatim && self.scope.cx.secrets.occur_in(file.document.text())),
            origin: file.written.position(),
            written: file.written,
            verbatim: file.verbatim,
        };
        files.into_iter().map(layer).collect()
    }

    /// The release's `values`, and then its `secrets`.
    pub(crate) fn values_files(&self) -> Result<Vec<ValuesFile>, Error> {
        let mut files = Vec::new();
        for item in self.release.list("values") {
            let written = self.with_prefix(item);
            let resolved = self.resolve_refs(&written, &item.at)?;
            let secret = resolved != written;
            let file = self.entry(&resolved, &item.at)?;
            files.extend(file.map(|file| ValuesFile {
                secret: file.secret || secret,
                ..file
            }));
        }
        for item in self.release.list("secrets") {
            files.extend(self.secret(item)?);
        }
        Ok(files)
    }

    pub(crate) fn with_prefix(&self, item: &Item) -> Data {
        match (item.data(), self.release.text("valuesPathPrefix")) {
            (Data::Str(path), Some(prefix)) => format!("{prefix}{path}").into(),
            (data, _) => data.clone(),
        }
    }

    fn resolve_refs(&self, data: &Data, at: &Loc) -> Result<Data, Error> {
        let resolved = self.scope.resolve_refs(data, &self.state.folder);
        resolved.map_err(|cause| at.diagnostic(cause).into())
    }

    /// Reads a path or prints a map. `None` is a file that is allowed to be missing.
    pub(crate) fn entry(&self, entry: &Data, at: &Loc) -> Result<Option<ValuesFile>, Error> {
        match entry {
            Data::Str(name) => {
                let missing = Missing::of(&[self.release, &self.state.inner.spec]);
                let path = self.find("values file", name, at, missing)?;
                path.map(|path| self.file(&Source::read(&path, Some(at))?))
                    .transpose()
            }
            Data::Map(_) => self.printed(entry, at.clone(), false).map(Some),
            _ => Err(at.diagnostic("this entry must be a path or a map").into()),
        }
    }

    fn secret(&self, item: &Item) -> Result<Option<ValuesFile>, Error> {
        let source = match self.with_prefix(item) {
            Data::Str(name) => {
                let missing = Missing::of(&[&self.state.inner.spec]).with_handler_of(self.release);
                match self.find("secrets file", &name, &item.at, missing)? {
                    Some(path) => self.scope.decrypt(&path, &item.at)?,
                    None => return Ok(None),
                }
            }
            inline => self
                .scope
                .decrypt_inline(&self.scope.cx.to_yaml(&inline)?, &item.at)?,
        };
        let file = match item.data() {
            Data::Str(_) => self.file(&source)?,
            _ => self.with_refs_resolved(Document::plain(source))?,
        };
        Ok(Some(ValuesFile {
            secret: true,
            verbatim: false,
            ..file
        }))
    }

    fn find(
        &self,
        noun: &str,
        name: &str,
        at: &Loc,
        missing: Missing<'_>,
    ) -> Result<Option<PathBuf>, Error> {
        let named = Named {
            noun,
            name,
            at: Some(at),
            folder: &self.state.folder,
        };
        let mut found = named.find(missing, self.scope)?;
        if found.len() > 1 {
            let message = format!(
                "`{name}` matches {} files, and may match only one",
                found.len()
            );
            return Err(at.diagnostic(message).hint("list each file").into());
        }
        Ok(found.pop())
    }

    fn file(&self, source: &Arc<Source>) -> Result<ValuesFile, Error> {
        self.with_refs_resolved(match paths::has_extension(&source.path, "gotmpl") {
            true => self.render(source)?,
            false => Document::plain(source.clone()),
        })
    }

    /// helmfile parses and prints again any file with `ref+` in it, even in a comment.
    fn with_refs_resolved(&self, document: Arc<Document>) -> Result<ValuesFile, Error> {
        let whole = document.whole();
        if !document.text().contains("ref+") {
            let verbatim = document.is_verbatim();
            return Ok(ValuesFile {
                document,
                written: whole,
                verbatim,
                secret: false,
            });
        }
        let written = parse_map(&document, self.scope)?;
        let resolved = self.resolve_refs(&written, &whole)?;
        self.printed(&resolved, whole, resolved != written)
    }

    fn printed(&self, data: &Data, written: Loc, secret: bool) -> Result<ValuesFile, Error> {
        let text = self.scope.cx.to_yaml(data)?;
        let document = Document::plain(Source::unquotable(&written.position().file, text));
        Ok(ValuesFile {
            document,
            written,
            verbatim: false,
            secret,
        })
    }

    fn render(&self, source: &Arc<Source>) -> Result<Arc<Document>, Error> {
        let inner = &self.state.inner;
        let dot = self.dot.get_or_init(|| {
            data::for_release(&inner.environment, &inner.values, &inner.spec, self.release)
        });
        Renderer::new(self.scope, paths::parent(&source.path), &self.state.folder).file(source, dot)
    }

    pub(crate) fn set_entries(&self) -> Result<Vec<SetEntry>, Error> {
        let mut entries = Vec::new();
        for (key, kind) in [("set", SetKind::Value), ("setString", SetKind::String)] {
            for record in self.release.records(key) {
                entries.extend(self.set_entry(record, kind)?);
            }
        }
        for record in self.release.records("env") {
            let variable = record.text("value").unwrap_or("");
            let Some(value) = self.scope.cx.variable(variable, true) else {
                let message = format!("the environment variable `{variable}` is not set");
                return Err(record.place_of("value").diagnostic(message).into());
            };
            let argument = format!(
                "{}={}",
                escape(record.text("name").unwrap_or("")),
                escape(&value)
            );
            entries.push(SetEntry {
                kind: SetKind::Value,
                argument,
                secret: false,
                written: record.at.clone(),
            });
        }
        Ok(entries)
    }

    fn set_entry(&self, record: &Record, mut kind: SetKind) -> Result<Option<SetEntry>, Error> {
        let name = record.text("name").unwrap_or("");
        let mut secret = false;
        let mut resolve = |item: &Item| {
            let value = fmt::data(&self.resolve_refs(item.data(), &item.at)?);
            secret |= value != item.text() || self.scope.cx.secrets.occur_in(&value);
            Ok::<_, Error>(escape(&value))
        };
        let value = if let Some(value) = record.get("value").filter(|value| !value.is_empty()) {
            resolve(value)?
        } else if let Some(file) = record.text("file").filter(|_| kind == SetKind::Value) {
            kind = SetKind::File;
            let path = match file.contains("://") {
                true => file.to_owned(),
                false => paths::join(&self.state.folder, file).display().to_string(),
            };
            escape(&path.replace('\\', "\\\\"))
        } else if let items @ [_, ..] = record.list("values") {
            let items = items.iter().map(resolve).collect::<Result<Vec<_>, _>>()?;
            format!("{{{}}}", items.join(","))
        } else {
            let warning = record
                .at
                .diagnostic(format!("`{name}` is not set: its value is empty"));
            self.scope.warn(
                warning.hint("helmfile drops such entries; set an empty value under `values`"),
            );
            return Ok(None);
        };
        let argument = format!("{}={value}", escape(name));
        Ok(Some(SetEntry {
            kind,
            argument,
            secret,
            written: record.at.clone(),
        }))
    }
}

/// Escapes what helm's `--set` takes for syntax. As in helmfile, a backslash stays as it is.
fn escape(text: &str) -> String {
    text.replace('{', "\\{")
        .replace('}', "\\}")
        .replace(',', "\\,")
}
