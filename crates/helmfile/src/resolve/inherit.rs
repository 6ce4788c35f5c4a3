//! Release templates: `inherit` and `defaultInherit`.

use std::collections::BTreeMap;

use davit_gocompat::Text;

use crate::context::Scope;
use crate::source::Loc;
use crate::spec::merge::{Lists, merge};
use crate::spec::{Item, Presence, Record, Val, keys};
use crate::{Error, limits};

/// The templates of one state file.
///
/// In helmfile a release shares its optional settings with the first template that has them. When
/// it overrides one, the template changes too, for every release that is declared later. That is
/// kept, with a warning wherever it shows.
pub(super) struct Templates<'a> {
    as_written: &'a BTreeMap<Text, Item>,
    /// A copy, once a release has changed one.
    changed: Option<BTreeMap<Text, Item>>,
    defaults: &'a [Item],
    scope: &'a Scope<'a>,
}

/// The templates between a release and the one that is being resolved, for finding cycles.
#[derive(Default)]
struct InheritChain {
    open: Vec<Text>,
    /// Every template so far, each after those that it inherits from.
    done: Vec<Text>,
    /// Whether to read the templates as written and leave them so.
    pristine: bool,
}

impl<'a> Templates<'a> {
    pub(super) fn new(state: &'a Record, scope: &'a Scope<'a>) -> Self {
        Self {
            as_written: state.map("templates"),
            changed: None,
            defaults: state.list("defaultInherit"),
            scope,
        }
    }

    /// The templates as the releases have left them, if that is not as written.
    pub(super) fn into_changed(self) -> Option<BTreeMap<Text, Item>> {
        self.changed
    }

    /// The release laid over its templates.
    pub(super) fn apply(&mut self, mut release: Record) -> Result<Record, Error> {
        self.add_defaults(&mut release);
        if release.list("inherit").is_empty() {
            return Ok(release);
        }
        let mut chain = InheritChain {
            pristine: true,
            ..InheritChain::default()
        };
        let intended = match self.changed {
            Some(_) => Some(self.resolve(release.clone(), &mut chain)?),
            None => None,
        };
        let resolved = self.resolve(release, &mut InheritChain::default())?;
        if let Some(intended) = intended {
            self.warn_of_leaks(&resolved, &intended);
        }
        Ok(resolved)
    }

    fn add_defaults(&self, release: &mut Record) {
        let mut own = release.take_list("inherit");
        own.retain(|item| template_name(item).is_some());
        let mut all: Vec<Item> = Vec::new();
        for default in self.defaults {
            let name = default.text().trim();
            if !name.is_empty()
                && !all
                    .iter()
                    .chain(&own)
                    .any(|item| template_name(item) == Some(name))
            {
                let mut inherit = Record::new(&keys::INHERIT, &default.at);
                inherit.set_data("template", name);
                all.push(inherit.into());
            }
        }
        all.extend(own);
        if !all.is_empty() {
            release.set_list("inherit", all);
        }
    }

    fn resolve(&mut self, mut own: Record, chain: &mut InheritChain) -> Result<Record, Error> {
        let first_ancestor = chain.done.len();
        let mut merged = Record::new(&keys::RELEASE, &own.at);
        for inherit in own.take_list("inherit").iter().filter_map(Item::record) {
            let Some(name) = inherit.text("template") else {
                continue;
            };
            let template = self.open(name, inherit.place_of("template"), chain)?;
            let mut template = self.resolve(template, chain)?;
            chain.done.extend(chain.open.pop());
            for key in inherit.list("except").iter().filter(|key| !key.is_empty()) {
                template.take(key.text());
            }
            merge(&mut merged, template, Lists::Append, self.scope);
        }
        merge(&mut merged, own, Lists::Append, self.scope);
        if !chain.pristine {
            self.write_back(&merged, &chain.done[first_ancestor..]);
        }
        Ok(merged)
    }

    fn template(&self, name: &str, pristine: bool) -> Option<&Record> {
        let changed = self.changed.as_ref().filter(|_| !pristine);
        changed.unwrap_or(self.as_written).get(name)?.record()
    }

    fn open(&self, name: &str, at: &Loc, chain: &mut InheritChain) -> Result<Record, Error> {
        if let Some(first) = chain.open.iter().position(|open| &**open == name) {
            let cycle = chain.open[first..].join(" -> ");
            return Err(at
                .diagnostic(format!("the templates form a cycle: {cycle} -> {name}"))
                .into());
        }
        if chain.open.len() >= limits::NESTING || chain.done.len() >= limits::INHERITED_TEMPLATES {
            let (depth, count) = (limits::NESTING, limits::INHERITED_TEMPLATES);
            let message = format!(
                "the release is past the limit of {count} inherited templates, nested {depth} deep"
            );
            return Err(at.diagnostic(message).into());
        }
        let Some(template) = self.template(name, chain.pristine) else {
            let known = self.as_written.keys().map(|known| &**known);
            return Err(at
                .diagnostic(format!("there is no template `{name}`"))
                .suggest(name, known)
                .into());
        };
        chain.open.push(name.into());
        Ok(template.clone())
    }

    fn write_back(&mut self, merged: &Record, ancestors: &[Text]) {
        for (key, item) in merged
            .entries
            .iter()
            .filter(|(key, _)| key.presence == Presence::Explicit)
        {
            let held_by = |name| Some((name, self.template(name as &Text, false)?.get(key.name)?));
            let Some((owner, _)) = ancestors
                .iter()
                .find_map(held_by)
                .filter(|(_, held)| *held != item)
            else {
                continue;
            };
            let changed = self.changed.get_or_insert_with(|| self.as_written.clone());
            if let Some(Val::Record(template)) = changed.get_mut(owner).map(|item| &mut item.value)
            {
                template.set(key.name, item.clone());
            }
        }
    }

    fn warn_of_leaks(&self, resolved: &Record, intended: &Record) {
        for (key, item) in &resolved.entries {
            let Some(meant) = intended.get(key.name).filter(|meant| *meant != item) else {
                continue;
            };
            let message = format!(
                "this `{}` also reaches the release at {}, in place of the one at {}",
                key.name,
                resolved.at.brief(),
                meant.at.brief(),
            );
            let hint = "helmfile writes an override back into the template; \
                        set the key in each release and not in the template";
            self.scope.warn(item.at.diagnostic(message).hint(hint));
        }
    }
}

fn template_name(inherit: &Item) -> Option<&str> {
    Some(inherit.record()?.text("template")?.trim()).filter(|name| !name.is_empty())
}
