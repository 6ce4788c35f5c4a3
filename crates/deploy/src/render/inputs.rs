//! A release's values, for davit's renderer and for helm's command line.

use std::path::{Path, PathBuf};

use davit_chart::values::{self, Overrides, SetKind};
use davit_exec::{Command, Scratch};
use davit_gocompat::{Map, bytes, text};
use davit_helmfile::{Diagnostic, Layer, Position, Release, SetEntry, State};

use super::Renderer;
use super::args::ExtraArgs;
use crate::{Error, describe, warn};

/// Everything that a release's `--values` and `--set` flags would say.
#[derive(Clone)]
pub(super) struct Inputs {
    pub(super) layers: Vec<Layer>,
    pub(super) sets: Vec<SetFlag>,
    /// Where the paths of `--set-file` start from.
    folder: PathBuf,
    /// Where the error for a bad `--set` points.
    owner: Position,
}

/// One flag of the `--set` family.
#[derive(Clone)]
pub(super) struct SetFlag {
    pub(super) kind: SetKind,
    pub(super) argument: String,
    /// The entry of the state file that it stands for, unless it comes from a command line.
    pub(super) entry: Option<SetEntry>,
}

impl SetFlag {
    pub(super) fn is_secret(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.secret)
    }

    /// What it sets by itself, with a file's name for its text. One that does not parse sets nothing.
    pub(super) fn alone(&self) -> Map {
        let mut set = Map::new();
        let _ = values::set(&mut set, self.kind, &self.argument, &|file| {
            Ok(format!("(the text of {file})"))
        });
        set
    }
}

impl Inputs {
    /// The release's own values, then the command line's, then those among helm's extra arguments.
    pub(super) fn read(
        renderer: &Renderer,
        state: &State,
        release: &Release,
        extra: &ExtraArgs,
    ) -> Result<Self, Error> {
        let settings = &renderer.settings;
        let own = state.values(release)?;
        let mut layers = own.layers;
        for file in settings
            .values
            .iter()
            .map(PathBuf::as_path)
            .chain(extra.values_files.iter().map(Path::new))
        {
            // helmfile looks beside the state file; beside the user is the natural second guess.
            let beside_state = Some(state.folder.join(file)).filter(|path| path.exists());
            let path = beside_state.unwrap_or_else(|| settings.load.base_dir.join(file));
            let read = || {
                text::read(&path)
                    .map(Into::into)
                    .map_err(|cause| Error::input(describe(&cause)))
            };
            // Once a run, since it may be a pipe.
            let text = renderer.cache.values_files.get(path.clone(), read)?;
            layers.push(Layer::of_file(&path, text));
        }
        for layer in &mut layers {
            if values::has_fragile_last_line(&layer.text) {
                layer.text = format!("{}\n", layer.text).into();
            }
        }
        let kind = |kind| match kind {
            davit_helmfile::SetKind::Value => SetKind::Typed,
            davit_helmfile::SetKind::String => SetKind::String,
            davit_helmfile::SetKind::File => SetKind::File,
        };
        let entries = own.set.into_iter().map(|entry| SetFlag {
            kind: kind(entry.kind),
            argument: entry.argument.clone(),
            entry: Some(entry),
        });
        let typed = settings
            .set
            .iter()
            .map(|argument| (SetKind::Typed, argument.clone()));
        let flags = typed
            .chain(extra.sets.iter().cloned())
            .map(|(kind, argument)| SetFlag {
                kind,
                argument,
                entry: None,
            });
        let sets = entries.chain(flags).collect();
        Ok(Self {
            layers,
            sets,
            folder: state.folder.clone(),
            owner: release.position.clone(),
        })
    }

    /// Whether any of the values is decrypted or looked up.
    pub(super) fn has_secrets(&self) -> bool {
        self.layers.iter().any(|layer| layer.secret) || self.sets.iter().any(SetFlag::is_secret)
    }

    /// What each layer and each entry sets that holds decrypted or looked-up values.
    pub(super) fn with_secrets(&self, helm: &davit_chart::Helm) -> Vec<davit_gocompat::Data> {
        let layers = self.layers.iter().filter(|layer| layer.secret);
        let layers = layers.filter_map(|layer| values::parse(&layer.text, helm).ok());
        let entries = self
            .sets
            .iter()
            .filter(|flag| flag.is_secret())
            .map(SetFlag::alone);
        layers.chain(entries).map(Into::into).collect()
    }

    /// Inputs that are these values alone.
    pub(super) fn replaced_by(&self, values: &Map) -> Option<Self> {
        let text = serde_json::to_string(values).ok()?;
        Some(Self {
            layers: vec![Layer::of_file(&self.owner.file, text.into())],
            sets: Vec::new(),
            ..self.clone()
        })
    }

    /// The values as this helm would merge them.
    pub(super) fn merge(&self, helm: &davit_chart::Helm) -> Result<Map, Error> {
        let files = self.layers.iter().map(|layer| {
            values::parse(&layer.text, helm).map_err(|cause| Error::from(located(layer, &cause)))
        });
        let overrides = Overrides {
            files: files.collect::<Result<_, _>>()?,
            sets: self
                .sets
                .iter()
                .map(|flag| (flag.kind, flag.argument.clone()))
                .collect(),
        };
        // helm keeps the very bytes, a byte-order mark included.
        let read_file = |path: &str| {
            let read =
                text::read_bytes(self.folder.join(path)).map_err(|cause| describe(&cause))?;
            Ok(bytes::to_text(&read).into_owned())
        };
        overrides
            .merge(&read_file)
            .map_err(|cause| Error::at(&self.owner, cause.to_string()))
    }

    /// Warns, once for each file, where this helm would drop a part of what the user wrote.
    pub(super) fn warn_of_losses(&self, renderer: &Renderer, helm: &davit_chart::Helm) {
        for layer in self
            .layers
            .iter()
            .filter(|layer| layer.verbatim && !layer.secret)
        {
            renderer
                .cache
                .checked_files
                .get(layer.origin.file.to_path_buf(), || {
                    if let Some(loss) = values::first_loss(&layer.text, helm) {
                        warn(&located(layer, &loss));
                    }
                });
        }
    }

    /// Writes the layers to private files, and returns helm's flags for them and for the sets.
    pub(super) fn flags(&self, scratch: &Scratch) -> Result<Vec<String>, Error> {
        let mut flags = Vec::new();
        for layer in &self.layers {
            let file = scratch.file("values.yaml", layer.text.as_bytes());
            let file = file.map_err(|cause| {
                Error::new(format!("cannot write a temporary values file: {cause}"))
            })?;
            // helm reads this flag as a line of CSV.
            flags.push(format!(
                "--values=\"{}\"",
                file.display().to_string().replace('"', "\"\"")
            ));
        }
        let is_secret =
            |flag: &SetFlag| flag.is_secret() || !davit_exec::mask::find(&flag.argument).is_empty();
        let sets: Vec<_> = self
            .sets
            .iter()
            .map(|flag| ((flag.kind, flag.argument.clone()), is_secret(flag)))
            .collect();
        let sets = super::secret_flags::without_secrets(&sets, scratch, &self.owner)?;
        flags.extend(
            sets.iter()
                .map(|(kind, argument)| format!("{}={argument}", kind.flag())),
        );
        Ok(flags)
    }

    /// helm must run where the relative paths among the values start from.
    pub(super) fn in_folder(&self, command: Command) -> Command {
        command.dir(&self.folder)
    }
}

/// The line is shown only if it is one that the user wrote, and no secret.
fn located(layer: &Layer, cause: &values::ParseError) -> Diagnostic {
    let mut diagnostic = Diagnostic {
        position: Some(layer.origin.clone()),
        message: cause.problem.to_string(),
        ..Diagnostic::default()
    };
    if layer.verbatim {
        let (line, column) = (
            u32::try_from(cause.position.line).ok(),
            u32::try_from(cause.position.column).ok(),
        );
        diagnostic.position = Some(Position {
            line,
            column,
            ..layer.origin.clone()
        });
        let source = layer
            .text
            .lines()
            .nth(cause.position.line.saturating_sub(1));
        diagnostic.source_line = source.filter(|_| !layer.secret).map(str::to_owned);
    } else {
        diagnostic.notes.push(format!(
            "at line {} of what the template gives",
            cause.position.line
        ));
    }
    diagnostic
}
