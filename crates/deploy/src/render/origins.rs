//! Each value of a release with every place that sets it, and the values that no template reads.

use std::path::Path;

use davit_chart::{DefaultsFile, Helm, ValuePath, values};
use davit_gocompat::{Data, Text};
use davit_helmfile::{KeyLines, Layer, Position, Release, State, StateValueOrigins};

use super::inputs::SetFlag;
use super::native::NotRendered;
use super::provenance::descend;
use super::{Prepared, Renderer, Target, secrets};
use crate::Error;

/// One value, as the chart's templates get it. A list counts as one value, since helm never merges lists.
pub struct Explained {
    /// Its keys.
    pub path: ValuePath,
    /// The value, with secrets masked.
    pub value: Data,
    /// The places that set it, the winner first.
    pub origins: Vec<Origin>,
}

/// One place that sets a value.
#[derive(Clone)]
pub struct Origin {
    /// What kind of place it is.
    pub kind: OriginKind,
    /// The file and the line. `None` for a flag.
    pub position: Option<Position>,
    /// What it sets, with secrets masked. `None` for a state value, which a template makes the value from.
    pub value: Option<Data>,
}

/// The layers of a release's values.
#[derive(Clone, PartialEq, Eq)]
pub enum OriginKind {
    /// The `values.yaml` of the chart or of a subchart.
    ChartDefault,
    /// An entry of `values` or `secrets`.
    Values,
    /// An entry of `set`, or a flag of that family.
    Set,
    /// The state value with these keys, which the place before it prints.
    StateValue(ValuePath),
}

/// A value that the user sets and no template reads.
#[derive(Clone)]
pub struct UnusedValue {
    /// Its keys.
    pub path: ValuePath,
    /// The line that sets it, unless a flag does.
    pub position: Option<Position>,
    /// A key that is read, and that this may be a slip for.
    pub nearest: Option<ValuePath>,
}

/// One layer of values, and the way to its lines.
struct Setter<'a> {
    kind: OriginKind,
    /// The keys under which its values lie.
    prefix: Vec<Text>,
    data: Data,
    key_lines: Option<KeyLines>,
    /// Where it is, for a value whose own line is not known.
    position: Option<Position>,
    state_values: Option<StateValueOrigins<'a>>,
    is_secret: bool,
}

impl Renderer {
    /// Every value of a release. The loader must have been told to track origins.
    pub(crate) fn explain(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
    ) -> Result<Vec<Explained>, Error> {
        let (helm, chart) = (
            self.helm_to_follow(state)?,
            self.load_chart(prepared.source_chart())?,
        );
        let given = prepared.inputs.merge(&helm)?;
        let (all, defaults) = chart
            .coalesced(&given, &helm)
            .map_err(|cause| Error::in_release(release, cause))?;
        let local = state.folder.join(&release.chart.name);
        let shown = davit_sources::without_credentials(&release.chart.name);
        let folder = if local.is_dir() {
            local.canonicalize().unwrap_or(local)
        } else {
            shown.into()
        };
        let mut setters = setters(state, prepared, &helm);
        setters.extend(
            defaults
                .iter()
                .map(|file| Setter::of_defaults(file, &folder, &helm)),
        );
        let subcharts: Vec<_> = defaults.iter().map(|file| &file.prefix[..]).collect();
        let mut explained = Vec::new();
        for_each_leaf(&all, &mut Vec::new(), &mut |keys, value| {
            let mut places = places_of(&setters, keys, &subcharts).peekable();
            let is_secret = places.peek().is_some_and(|(setter, _)| setter.is_secret);
            let origins: Vec<_> = places
                .flat_map(|(setter, keys)| setter.origins(&release.id.name, &keys))
                .collect();
            // helm gives every subchart a `global` map, which nobody has set.
            if !origins.is_empty() || value.as_map().is_none() {
                let (path, value) = (ValuePath(keys.to_vec()), secrets::masked(value, is_secret));
                explained.push(Explained {
                    path,
                    value,
                    origins,
                });
            }
        });
        Ok(explained)
    }

    /// The values of a release that no template reads.
    pub(crate) fn unused_values(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
    ) -> Result<Vec<UnusedValue>, Error> {
        let (helm, chart) = (
            self.helm_to_follow(state)?,
            self.load_chart(prepared.source_chart())?,
        );
        let (job, given) = (
            self.job(state, release, prepared, Target::default()),
            prepared.inputs.merge(&helm)?,
        );
        let found = job.with_options(&job.shape, &helm, |options| {
            chart.unused_values(&given, options)
        });
        let found = found.map_err(|failure| match failure {
            NotRendered::Failed(failed) => failed.error,
            NotRendered::Unsupported(reason) => Error::in_release(
                release,
                format!("unused values cannot be told, since only helm renders it: {reason}"),
            ),
        })?;
        let setters = setters(state, prepared, &helm);
        let placed = found.into_iter().map(|unused| {
            let setter = setters
                .iter()
                .find(|setter| descend(&setter.data, &unused.path.0).0 == unused.path.0.len());
            UnusedValue {
                position: setter.and_then(|setter| setter.position_of(&unused.path.0)),
                path: unused.path,
                nearest: unused.nearest,
            }
        });
        Ok(placed.collect())
    }
}

/// The user's layers, the one that wins first.
fn setters<'a>(state: &'a State, prepared: &Prepared, helm: &Helm) -> Vec<Setter<'a>> {
    let layers = prepared.inputs.layers.iter().map(|layer| Setter {
        state_values: Some(layer.state_value_origins(state)),
        ..Setter::of_layer(layer, helm)
    });
    let mut flags: Vec<_> = prepared.inputs.sets.iter().collect();
    flags.sort_by_key(|flag| flag.kind);
    layers
        .chain(flags.into_iter().map(|flag| Setter::of_flag(flag, state)))
        .rev()
        .collect()
}

/// The setters of the value at `keys`, the winner first, each with the keys that the value has there.
/// A subchart's global comes from the outermost chart that has it.
fn places_of<'s, 'a>(
    setters: &'s [Setter<'a>],
    keys: &[Text],
    subcharts: &[&[Text]],
) -> impl Iterator<Item = (&'s Setter<'a>, Vec<Text>)> + use<'s, 'a> {
    let global =
        (0..keys.len()).find(|&at| &*keys[at] == "global" && subcharts.contains(&&keys[..at]));
    let paths: Vec<Vec<Text>> = match global {
        Some(at) => (0..=at)
            .map(|outer| [&keys[..outer], &keys[at..]].concat())
            .collect(),
        None => vec![keys.to_vec()],
    };
    paths.into_iter().flat_map(move |path| {
        setters.iter().filter_map(move |setter| {
            let own = path.strip_prefix(&setter.prefix[..])?;
            (descend(&setter.data, own).0 == own.len() && !own.is_empty())
                .then(|| (setter, own.to_vec()))
        })
    })
}

impl<'a> Setter<'a> {
    fn of_layer(layer: &Layer, helm: &Helm) -> Self {
        Self {
            kind: OriginKind::Values,
            prefix: Vec::new(),
            data: values::parse(&layer.text, helm).unwrap_or_default().into(),
            key_lines: Some(layer.key_lines()),
            position: Some(layer.origin.clone()),
            state_values: None,
            is_secret: layer.secret,
        }
    }

    fn of_defaults(file: &DefaultsFile<'_>, chart: &Path, helm: &Helm) -> Self {
        Self {
            kind: OriginKind::ChartDefault,
            prefix: file.prefix.clone(),
            ..Self::of_layer(
                &Layer::of_file(&chart.join(&file.path), file.text.into()),
                helm,
            )
        }
    }

    fn of_flag(flag: &SetFlag, state: &'a State) -> Self {
        Self {
            kind: OriginKind::Set,
            prefix: Vec::new(),
            data: flag.alone().into(),
            key_lines: None,
            position: flag
                .entry
                .as_ref()
                .map(davit_helmfile::SetEntry::value_position),
            state_values: flag
                .entry
                .as_ref()
                .map(|entry| entry.state_value_origins(state)),
            is_secret: flag.is_secret(),
        }
    }

    fn position_of(&self, keys: &[Text]) -> Option<Position> {
        let own = self
            .key_lines
            .as_ref()
            .and_then(|key_lines| key_lines.place_of(keys)?.position);
        own.or_else(|| self.position.clone())
    }

    /// Its own line, and after it those of the state values that the line prints.
    fn origins(&self, release: &str, keys: &[Text]) -> Vec<Origin> {
        let position = self.position_of(keys);
        let line = position.as_ref().and_then(|position| position.line);
        let state_values = self
            .state_values
            .iter()
            .zip(line)
            .flat_map(|(origins, line)| origins.of(release, line, keys));
        let state_values = state_values.map(|origin| Origin {
            kind: OriginKind::StateValue(ValuePath(origin.keys)),
            position: origin.position,
            value: None,
        });
        let value = Some(secrets::masked(descend(&self.data, keys).1, self.is_secret));
        let own = Origin {
            kind: self.kind.clone(),
            position,
            value,
        };
        [own].into_iter().chain(state_values).collect()
    }
}

fn for_each_leaf(data: &Data, keys: &mut Vec<Text>, visit: &mut impl FnMut(&[Text], &Data)) {
    match data
        .as_map()
        .filter(|map| !map.is_empty() || keys.is_empty())
    {
        None => visit(keys, data),
        Some(map) => {
            for (key, value) in map {
                keys.push(key.clone());
                for_each_leaf(value, keys, visit);
                keys.pop();
            }
        }
    }
}
