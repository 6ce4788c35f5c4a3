//! Renders the fields of a release that are templates in every state file, `.gotmpl` or not.

use davit_gocompat::template::Value;
use davit_gocompat::{Data, yaml};

use super::FileContext;
use crate::spec::{Item, Record, Val};
use crate::template::{Renderer, data};
use crate::{Error, limits};

const TRIMMED: [&str; 4] = ["name", "chart", "namespace", "version"];
const LISTS: [&str; 4] = ["postRendererArgs", "values", "secrets", "needs"];

/// Each template that gives a boolean, and the key that gets it.
const SWITCHES: [(&str, &str); 4] = [
    ("waitTemplate", "wait"),
    ("installedTemplate", "installed"),
    ("verifyTemplate", "verify"),
    ("conditionTemplate", "condition"),
];

/// Renders the fields again and again, each time with the last result as `.Release`, until that
/// no longer changes.
pub(super) fn render(written: &Record, file_context: &FileContext<'_>) -> Result<Record, Error> {
    let renderer = Renderer::new(file_context.scope, file_context.folder, file_context.folder);
    let mut last: Option<Record> = None;
    for _ in 0..limits::TEMPLATE_ROUNDS {
        let seen = last.as_ref().unwrap_or(written);
        let round = RenderPass {
            renderer: &renderer,
            file_context,
            seen,
            dot: std::cell::OnceCell::new(),
        };
        let mut release = round.render(written)?;
        let is_settled = round.dot.get().is_none()
            || data::RELEASE_FIELDS
                .iter()
                .all(|(_, key)| release.get(key) == seen.get(key));
        if is_settled {
            apply_switches(&mut release)?;
            return Ok(release);
        }
        last = Some(release);
    }
    let error = written
        .at
        .diagnostic("the fields of this release never settle");
    Err(error
        .hint("one of them refers to itself, or is random")
        .into())
}

struct RenderPass<'a> {
    renderer: &'a Renderer<'a>,
    file_context: &'a FileContext<'a>,
    /// `.Release`.
    seen: &'a Record,
    /// Built when the first template is met; most releases have none.
    dot: std::cell::OnceCell<Value>,
}

impl RenderPass<'_> {
    fn render(&self, written: &Record) -> Result<Record, Error> {
        let mut release = written.clone();
        for key in TRIMMED {
            if let Some(item) = release.get_mut(key) {
                self.string(item)?;
                if item.text().trim().len() < item.text().len() {
                    *item = Item::new(item.text().trim(), &item.at);
                }
            }
        }
        for (key, _) in SWITCHES {
            release
                .get_mut(key)
                .map(|item| self.string(item))
                .transpose()?;
        }
        if let Some(Val::Map(labels)) = release.get_mut("labels").map(|item| &mut item.value) {
            labels
                .values_mut()
                .try_for_each(|label| self.string(label))?;
        }
        release
            .list_mut("valuesTemplate")
            .iter_mut()
            .try_for_each(|item| self.map(item))?;
        release
            .list_mut("setTemplate")
            .iter_mut()
            .try_for_each(|item| self.every_string(item))?;
        for (template, key) in [("valuesTemplate", "values"), ("setTemplate", "set")] {
            if !release.list(template).is_empty() {
                release.set_list(key, [release.list(template), release.list(key)].concat());
            }
        }
        for key in LISTS {
            release
                .list_mut(key)
                .iter_mut()
                .try_for_each(|item| self.string(item))?;
        }
        Ok(release)
    }

    fn text(&self, text: &str, item: &Item) -> Result<String, Error> {
        let dot = self
            .dot
            .get_or_init(|| self.file_context.release_data(self.seen));
        self.renderer.text(text, dot, Some(&item.at))
    }

    fn string(&self, item: &mut Item) -> Result<(), Error> {
        if item.text().contains("{{") {
            item.value = Val::Data(self.text(item.text(), item)?.into());
        }
        Ok(())
    }

    fn every_string(&self, item: &mut Item) -> Result<(), Error> {
        match &mut item.value {
            Val::List(items) => items
                .iter_mut()
                .try_for_each(|item| self.every_string(item)),
            Val::Record(record) => record
                .entries
                .iter_mut()
                .try_for_each(|(_, item)| self.every_string(item)),
            _ => self.string(item),
        }
    }

    /// A map is printed, rendered as one template, and parsed again.
    fn map(&self, item: &mut Item) -> Result<(), Error> {
        let cx = self.file_context.scope.cx;
        if item.data().as_map().is_some() {
            let rendered = self.text(&cx.to_yaml(item.data())?, item)?;
            let data = yaml::parse(&rendered, cx.switches.dialect).map_err(|error| {
                item.at
                    .diagnostic(format!("this renders to bad YAML: {}", error.problem))
            })?;
            item.value = Val::Data(data);
        }
        Ok(())
    }
}

fn apply_switches(release: &mut Record) -> Result<(), Error> {
    for (template, key) in SWITCHES {
        let Some(item) = release.take(template) else {
            continue;
        };
        let on = match yaml::parse_node(item.text(), yaml::Dialect::Helmfile) {
            Ok(Some(node)) if !node.is_null() => node.as_bool(),
            Ok(_) => Some(false),
            Err(_) => None,
        };
        let on = on.ok_or_else(|| {
            item.at
                .diagnostic(format!("`{template}` must render to true or false"))
        })?;
        let value = if key == "condition" {
            Data::from(on.to_string())
        } else {
            on.into()
        };
        release.set(key, Item::new(value, &item.at));
    }
    Ok(())
}
