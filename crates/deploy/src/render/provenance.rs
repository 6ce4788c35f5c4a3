//! Which file, entry or flag set a value of a release.

use davit_chart::values;
use davit_chart::{Helm, ValuePath};
use davit_gocompat::{Data, Text, suggest};
use davit_helmfile::{Diagnostic, Layer};

use super::inputs::{Inputs, SetFlag};

/// What each part of a release's inputs sets by itself, the part that wins first.
pub(super) struct Provenance<'a>(Vec<(Setter<'a>, Data)>);

enum Setter<'a> {
    Layer(&'a Layer),
    Set(&'a SetFlag),
}

impl<'a> Provenance<'a> {
    pub(super) fn new(inputs: &'a Inputs, helm: &Helm) -> Self {
        let layers = inputs.layers.iter().filter_map(|layer| {
            Some((
                Setter::Layer(layer),
                values::parse(&layer.text, helm).ok()?.into(),
            ))
        });
        let mut flags: Vec<_> = inputs.sets.iter().collect();
        flags.sort_by_key(|flag| flag.kind);
        let flags = flags
            .into_iter()
            .map(|flag| (Setter::Set(flag), flag.alone().into()));
        Self(layers.chain(flags).rev().collect())
    }

    /// The place that sets this value, or that puts something other than a map in its way.
    pub(super) fn setter_of(&self, path: &ValuePath) -> Option<Diagnostic> {
        self.0.iter().find_map(|(setter, data)| {
            let (depth, reached) = descend(data, &path.0);
            let is_set = depth > 0 && (depth == path.0.len() || reached.as_map().is_none());
            is_set.then(|| setter.place_of(&path.0[..depth]))
        })
    }

    /// If nothing sets this value, the place that sets a key which looks like a slip for it.
    pub(super) fn slip_for(&self, path: &ValuePath) -> Option<Diagnostic> {
        let deepest = self
            .0
            .iter()
            .map(|(_, data)| descend(data, &path.0).0)
            .max()?;
        let wanted = path.0.get(deepest)?;
        self.0.iter().find_map(|(setter, data)| {
            let (depth, reached) = descend(data, &path.0);
            let keys = reached.as_map().filter(|_| depth == deepest)?.keys();
            let slip = suggest::closest(wanted, keys.map(|key| &**key))?;
            Some(Diagnostic {
                hint: Some(format!("did you mean `{wanted}`?")),
                ..setter.place_of(&[&path.0[..depth], &[slip.into()]].concat())
            })
        })
    }
}

/// Follows as many of the keys as there are, and returns their number and the value there.
pub(super) fn descend<'a>(mut data: &'a Data, keys: &[Text]) -> (usize, &'a Data) {
    for (depth, key) in keys.iter().enumerate() {
        let item = || data.as_list()?.get(key.parse::<usize>().ok()?);
        match data.get(key).or_else(item) {
            Some(next) => data = next,
            None => return (depth, data),
        }
    }
    (keys.len(), data)
}

impl Setter<'_> {
    fn place_of(&self, keys: &[Text]) -> Diagnostic {
        let name = keys.join(".");
        let place = match self {
            Self::Layer(layer) => layer
                .key_lines()
                .place_of(keys)
                .unwrap_or_else(|| Diagnostic {
                    position: Some(layer.origin.clone()),
                    ..Diagnostic::default()
                }),
            Self::Set(SetFlag {
                entry: Some(entry), ..
            }) => entry.place(),
            Self::Set(flag) => {
                return Diagnostic {
                    message: format!("`{name}` is set by {}", flag.kind.flag()),
                    ..Diagnostic::default()
                };
            }
        };
        Diagnostic {
            message: format!("`{name}` is set here"),
            ..place
        }
    }
}
