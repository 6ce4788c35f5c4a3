//! `helmfiles[].inherits`: the settings that a sub-helmfile takes from its parent.

use crate::environment::Environment;
use crate::spec::{Item, Record, Val};

/// What a parent hands down. The child's own settings win.
pub(super) struct Inherited {
    settings: Record,
    pub(super) environment: Option<Environment>,
}

impl Inherited {
    pub(super) fn new(entry: &Record, parent: &Record, environment: &Environment) -> Self {
        let wanted = entry.strings("inherits");
        let wants = |name: &str| wanted.iter().any(|key| key == name);
        let mut settings = Record::new(parent.shape, &parent.at);
        let handed = parent
            .entries
            .iter()
            .filter(|(key, _)| key.name != "environments" && wants(key.name));
        settings.entries.extend(handed.cloned());
        Self {
            settings,
            environment: wants("environments").then(|| environment.clone()),
        }
    }

    pub(super) fn apply_to(&self, child: &mut Record) {
        for (key, item) in &self.settings.entries {
            let own = child.take(key.name);
            child.set(
                key.name,
                own.map_or_else(|| item.clone(), |own| combine(item, own)),
            );
        }
    }
}

fn combine(parent: &Item, mut own: Item) -> Item {
    match (&parent.value, &mut own.value) {
        (Val::List(parent), Val::List(own)) => {
            let name = |item: &Item| {
                item.record()
                    .map_or(item.text(), |r| r.text("name").unwrap_or(""))
                    .to_owned()
            };
            let own_names: Vec<_> = own.iter().map(name).collect();
            let kept = parent
                .iter()
                .filter(|item| !own_names.contains(&name(item)));
            own.splice(0..0, kept.cloned());
        }
        (Val::Map(parent), Val::Map(own)) => {
            for (name, item) in parent {
                own.entry(name.clone()).or_insert_with(|| item.clone());
            }
        }
        (Val::Record(parent), Val::Record(own)) => {
            for (key, item) in &parent.entries {
                if own.get(key.name).is_none_or(Item::is_empty) {
                    own.set(key.name, item.clone());
                }
            }
        }
        _ => return if own.is_empty() { parent.clone() } else { own },
    }
    own
}
