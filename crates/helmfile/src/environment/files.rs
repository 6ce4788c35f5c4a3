//! Loads a list of state values files and maps.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_gocompat::{Data, Map, Text};
use rayon::prelude::*;

use super::merge::{self, Rule, merge, merged};
use super::{Environment, hcl};
use crate::Error;
use crate::context::Scope;
use crate::paths::{self, Missing, Named};
use crate::source::{Document, Loc, Source};
use crate::spec::Item;
use crate::template::{Renderer, data};

/// A path or a map, from a state file or the command line.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) value: Data,
    pub(crate) at: Option<Loc>,
}

impl Entry {
    pub(crate) fn all(items: &[Item]) -> Vec<Self> {
        let entry = |item: &Item| Self {
            value: item.data().clone(),
            at: Some(item.at.clone()),
        };
        items.iter().map(entry).collect()
    }
}

/// A remembered render of a values template, with all that it depended on.
pub(crate) struct RenderedValues {
    source: Text,
    environment: Environment,
    values: Data,
    epoch: usize,
    probed_files: bool,
    result: (Data, Arc<Document>),
}

/// How many different renders of one file are remembered.
const REMEMBERED_RENDERS: usize = 8;

/// How the entries of one list are loaded.
#[derive(Clone, Copy)]
pub(crate) struct ValuesList<'a> {
    /// What the list's templates see.
    pub(super) known: &'a Environment,
    pub(super) folder: &'a Path,
    pub(super) scope: &'a Scope<'a>,
    pub(super) missing: Missing<'a>,
    /// `mergeStrategy: fallback`. Templates then see the earlier entries too.
    pub(super) earlier_wins: bool,
}

impl<'a> ValuesList<'a> {
    pub(crate) fn new(known: &'a Environment, folder: &'a Path, scope: &'a Scope<'a>) -> Self {
        Self {
            known,
            folder,
            scope,
            missing: Missing::default(),
            earlier_wins: false,
        }
    }

    /// Merges the entries in order, and then all HCL files, which may refer to each other.
    ///
    /// If origins are tracked, the entries' files and maps are added to `origins`, the one that wins last.
    pub(crate) fn load(
        self,
        entries: &[Entry],
        mut hcl: Vec<Arc<Source>>,
        origins: &mut Vec<Loc>,
    ) -> Result<Data, Error> {
        let mut read = Vec::new();
        self.warm_up(entries);
        let mut result = Data::from(Map::new());
        for entry in entries {
            match &entry.value {
                Data::Str(name) => {
                    for path in self.named(name, entry).find(self.missing, self.scope)? {
                        self.scope.note_other_file();
                        let source = Source::read(&path, entry.at.as_ref())?;
                        if paths::has_extension(&path, "hcl") {
                            hcl.push(source);
                        } else {
                            if self.earlier_wins {
                                self.let_known_maps_win(&mut result, entry);
                            }
                            let (values, document) = self.read(&source, &result)?;
                            read.push(document.whole());
                            self.add(&mut result, &values);
                        }
                    }
                }
                Data::Map(_) => {
                    read.extend(entry.at.clone());
                    self.add(&mut result, &entry.value);
                }
                _ => {
                    let message = "an entry of `values` must be a path or a map";
                    return Err(Loc::optional_diagnostic(entry.at.as_ref(), message).into());
                }
            }
        }
        if self.earlier_wins {
            read.reverse();
        }
        origins.extend(
            read.into_iter()
                .filter(|_| self.scope.cx.options.track_origins),
        );
        if !hcl.is_empty() {
            self.add(&mut result, &hcl::evaluate(&hcl)?);
        }
        Ok(merge::with_whole_floats_as_integers(&result).unwrap_or(result))
    }

    fn named<'b>(self, name: &'b str, entry: &'b Entry) -> Named<'b>
    where
        'a: 'b,
    {
        Named {
            noun: "values file",
            name,
            at: entry.at.as_ref(),
            folder: self.folder,
        }
    }

    fn add(self, result: &mut Data, values: &Data) {
        if self.earlier_wins {
            *result = merged(values, result, Rule::Layers);
        } else {
            merge(result, values, Rule::Files);
        }
    }

    /// Under `fallback`, helmfile prepares each file's template data in a way that writes the
    /// values of earlier parts into the maps of the entries before it.
    fn let_known_maps_win(self, result: &mut Data, entry: &Entry) {
        let known = self.known.all_values();
        for (key, value) in result.as_map_mut().into_iter().flatten() {
            let Some(over @ Data::Map(_)) = known.get(key).filter(|_| value.as_map().is_some())
            else {
                continue;
            };
            let changed = merged(value, over, Rule::Files);
            if merged(&changed, value, Rule::Files) != changed {
                let message =
                    format!("at this file, values from earlier parts replace those under `{key}`");
                let hint =
                    "helmfile does so with `mergeStrategy: fallback`; keep the map in one place";
                self.scope
                    .warn(Loc::optional_diagnostic(entry.at.as_ref(), message).hint(hint));
            }
            *value = changed;
        }
    }

    /// Renders the templates in parallel, as far as they are pure, and leaves them in the cache.
    /// The pass that counts then runs commands in order, and reports the first error.
    fn warm_up(self, entries: &[Entry]) {
        let names = entries.iter().filter_map(|entry| entry.value.as_str());
        let local = names.filter(|name| !paths::is_remote(name));
        let mut files: Vec<PathBuf> = local
            .flat_map(|name| paths::glob(self.folder, name))
            .flatten()
            .collect();
        files.retain(|path| paths::has_extension(path, "gotmpl"));
        if files.len() < 2 || self.earlier_wins {
            return;
        }
        files.par_iter().for_each(|path| {
            self.scope.cx.dry_run(|scope| {
                ValuesList::new(self.known, self.folder, scope)
                    .read(&Source::read(path, None)?, &Data::Null)
            });
        });
    }

    fn read(self, source: &Arc<Source>, earlier: &Data) -> Result<(Data, Arc<Document>), Error> {
        if !paths::has_extension(&source.path, "gotmpl") {
            let document = Document::plain(source.clone());
            return Ok((parse_map(&document, self.scope)?, document));
        }
        let mut values = self.known.all_values();
        if self.earlier_wins {
            values = merged(earlier, &values, Rule::Files);
        }
        let cx = self.scope.cx;
        cx.caches
            .rendered_values
            .with(source.path.to_path_buf(), |renders| {
                let epoch = cx.epoch();
                let remembered = renders.iter().find(|render| {
                    render.source == *source.text()
                        && (render.epoch == epoch || !render.probed_files)
                        && render.environment.is_same(self.known)
                        && merge::same(&render.values, &values)
                });
                if let Some(render) = remembered {
                    if render.probed_files {
                        self.scope.note_probed_file();
                    }
                    return Ok(render.result.clone());
                }
                tracing::debug!("rendering {}", source.path.display());
                let renderer = Renderer::new(self.scope, paths::parent(&source.path), self.folder);
                let document = renderer.file(source, &data::for_state(self.known, "", &values))?;
                let result = (parse_map(&document, self.scope)?, document);
                if renderer.is_repeatable() {
                    renders.truncate(REMEMBERED_RENDERS - 1);
                    let render = RenderedValues {
                        source: source.text().clone(),
                        environment: self.known.clone(),
                        values,
                        epoch,
                        probed_files: renderer.probed_files(),
                        result: result.clone(),
                    };
                    renders.insert(0, render);
                }
                Ok(result)
            })
    }
}

/// The first document of a values file.
pub(crate) fn parse_map(document: &Arc<Document>, scope: &Scope<'_>) -> Result<Data, Error> {
    let cx = scope.cx;
    match cx.caches.parse(document.text(), cx.switches.dialect) {
        Ok(Data::Null) => Ok(Map::new().into()),
        Ok(map @ Data::Map(_)) => {
            warn_of_later_documents(document, scope);
            if let Some(warning) = document.invisible_character() {
                scope.warn(warning);
            }
            Ok(map)
        }
        Ok(_) => Err(document
            .whole()
            .diagnostic("a values file must hold a map")
            .into()),
        Err(error) => Err(document.bad_yaml(&error, &cx.secrets)),
    }
}

fn warn_of_later_documents(document: &Arc<Document>, scope: &Scope<'_>) {
    let text = document.text();
    let is_content = |line: &str| !matches!(line.trim_start().chars().next(), None | Some('#'));
    let has_cut = text
        .match_indices("\n---")
        .any(|(offset, _)| text[..offset].lines().any(is_content));
    let nodes = has_cut.then(|| davit_gocompat::yaml::parse_nodes(text, scope.cx.switches.dialect));
    let nodes = nodes.and_then(Result::ok).unwrap_or_default();
    if let Some(lost) = nodes.iter().skip(1).find(|node| !node.is_null()) {
        let message = "only the first YAML document of a state values file is read";
        let warning = document.at(lost.position).diagnostic(message);
        scope.warn(warning.hint("remove the `---` above, or split the file"));
    }
}
