//! Follows a value of a release back to the state values that a template made it from.

use davit_gocompat::template::{Flow, ReadFinder, Set};
use davit_gocompat::{Data, Text};

use crate::locate::KeyLines;
use crate::source::Loc;
use crate::template::LIBRARY;
use crate::{Layer, Position, SetEntry, State};

/// One place that sets a state value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateValueOrigin {
    /// The keys of the state value.
    pub keys: Vec<Text>,
    /// The line that sets it. `None` is `--state-values-set`.
    pub position: Option<Position>,
}

/// The state values that each line of one template prints, and where those are set.
pub struct StateValueOrigins<'a> {
    state: &'a State,
    /// The lines in the file, each with the keys of a state value. `None` is any key.
    printed: Vec<(u32, Vec<Option<Text>>)>,
    /// The files and maps of state values, the one that wins first.
    setters: Vec<KeyLines>,
}

impl Layer {
    /// The state values that its lines print. The loader must have been told to track origins.
    pub fn state_value_origins<'a>(&self, state: &'a State) -> StateValueOrigins<'a> {
        StateValueOrigins::new(state, &self.written)
    }
}

impl SetEntry {
    /// As [`Layer::state_value_origins`].
    pub fn state_value_origins<'a>(&self, state: &'a State) -> StateValueOrigins<'a> {
        StateValueOrigins::new(state, &self.written)
    }
}

impl<'a> StateValueOrigins<'a> {
    fn new(state: &'a State, written: &Loc) -> Self {
        let source = &written.document.source;
        let template =
            (!written.document.is_verbatim()).then(|| LIBRARY.parse("", source.text()).ok());
        let set = Set::new();
        let mut finder = ReadFinder::new(&LIBRARY, &set);
        let values = || Flow::values(&[]);
        let environment = Flow::fields([("Values", values())]);
        let dot = Flow::fields([
            ("Values", values()),
            ("StateValues", values()),
            ("Environment", environment),
        ]);
        template
            .flatten()
            .iter()
            .for_each(|template| finder.visit(template, &dot));
        let actions = finder.finish().by_action.into_iter();
        let printed: Vec<_> = actions
            .filter_map(|(at, keys)| Some((source.line_at(at as usize)?, keys)))
            .collect();
        let environment = &state.inner.environment;
        let setters = environment
            .values_from
            .iter()
            .rev()
            .chain(environment.defaults_from.iter().rev());
        Self {
            state,
            setters: setters
                .filter(|_| !printed.is_empty())
                .map(KeyLines::of)
                .collect(),
            printed,
        }
    }

    /// The places that set the state values from which `line` makes the value at `keys`, the winner first.
    ///
    /// A key that the template computes is taken to be the name of the `release`, if there is such a key.
    pub fn of(&self, release: &str, line: u32, keys: &[Text]) -> Vec<StateValueOrigin> {
        let mut origins = Vec::new();
        for (_, printed) in self.printed.iter().filter(|(at, _)| *at == line) {
            let by_name: Vec<Text> = printed
                .iter()
                .map(|key| key.clone().unwrap_or_else(|| release.into()))
                .collect();
            let printed = match is_set(&self.state.inner.values, &by_name) {
                true => by_name,
                false => printed.iter().map_while(Clone::clone).collect(),
            };
            // A map that is printed whole holds the last few of the value's own keys.
            let inside = (0..=keys.len()).map(|start| [&printed[..], &keys[start..]].concat());
            let Some(keys) = inside
                .into_iter()
                .find(|keys| is_set(&self.state.inner.values, keys))
            else {
                continue;
            };
            let by_flag = is_set(&self.state.inner.environment.set_values, &keys).then_some(None);
            let by_files = self
                .setters
                .iter()
                .filter_map(|setter| setter.place_of(&keys)?.position);
            for position in by_flag.into_iter().chain(by_files.map(Some)) {
                let origin = StateValueOrigin {
                    keys: keys.clone(),
                    position,
                };
                if !origins.contains(&origin) {
                    origins.push(origin);
                }
            }
        }
        origins
    }
}

fn is_set(values: &Data, keys: &[Text]) -> bool {
    !keys.is_empty() && values.at(keys.iter().map(|key| &**key)).is_some()
}
