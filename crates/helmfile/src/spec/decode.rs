//! From YAML to [`Record`]s, strictly: an unknown key or a value of the wrong type is an error.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_gocompat::yaml::{self, Node};
use davit_gocompat::{Data, Text};

use super::{Item, Key, Kind, Record, Shape, Support, Val, keys};
use crate::context::Scope;
use crate::source::{Document, Loc};
use crate::{Diagnostic, Error};

/// Reads each YAML document of a state file's part.
pub(crate) fn decode_states(
    document: &Arc<Document>,
    scope: &Scope<'_>,
) -> Result<Vec<Record>, Error> {
    let nodes = yaml::parse_nodes(document.text(), scope.cx.switches.dialect)
        .map_err(|error| document.bad_yaml(&error, &scope.cx.secrets))?;
    let decoder = Decoder { document, scope };
    let states = nodes.iter().filter(|node| !node.is_null());
    states
        .map(|node| decoder.record(&keys::STATE, node))
        .collect()
}

struct Decoder<'a> {
    document: &'a Arc<Document>,
    scope: &'a Scope<'a>,
}

impl Decoder<'_> {
    fn at(&self, node: &Node) -> Loc {
        self.document.at(node.position)
    }

    fn refuse(&self, diagnostic: Diagnostic) -> Error {
        self.document.with_template_hint(diagnostic).into()
    }

    fn mismatch(&self, what: &str, wanted: &str, node: &Node) -> Error {
        let found = match &node.kind {
            yaml::Kind::List(_) => "a list",
            yaml::Kind::Map(_) => "a map",
            yaml::Kind::Scalar(scalar) => match scalar.value {
                Data::Bool(_) => "a boolean",
                Data::Str(_) => "a string",
                Data::Time(_) => "a date",
                _ => "a number",
            },
        };
        self.refuse(
            self.at(node)
                .diagnostic(format!("{what} must be {wanted}, not {found}")),
        )
    }

    fn record(&self, shape: &'static Shape, node: &Node) -> Result<Record, Error> {
        let entries = node
            .as_map()
            .ok_or_else(|| self.mismatch(shape.noun, "a map", node))?;
        let mut record = Record::new(shape, &self.at(node));
        for entry in entries {
            let at = self.document.at(entry.position);
            let Some(key) = shape.key(&entry.key_text) else {
                return Err(self.refuse(unknown_key(shape, &entry.key_text, &at)));
            };
            if entry.value.is_null() {
                continue;
            }
            let mut item = self.item(key, key.kind, &entry.value)?;
            self.check_support(key, &item, &at)?;
            if entry.value.as_scalar().is_none() {
                item.at = at;
            }
            record.entries.push((key, item));
        }
        Ok(record)
    }

    fn check_support(&self, key: &Key, item: &Item, at: &Loc) -> Result<(), Error> {
        match key.support {
            Support::Harmless(reason) if !item.is_empty() => {
                self.scope
                    .warn(at.diagnostic(format!("`{}` is ignored: {reason}", key.name)));
            }
            Support::Refused(way_round) if !item.is_empty() => {
                let message = format!("`{}` is not supported", key.name);
                return Err(at.diagnostic(message).hint(way_round).into());
            }
            _ => {}
        }
        Ok(())
    }

    fn item(&self, key: &Key, kind: Kind, node: &Node) -> Result<Item, Error> {
        let mismatch = |wanted| {
            let inner = matches!(key.kind, Kind::List(_) | Kind::Map(_))
                && !matches!(kind, Kind::List(_) | Kind::Map(_));
            let prefix = if inner { "an entry of " } else { "" };
            self.mismatch(&format!("{prefix}`{}`", key.name), wanted, node)
        };
        let at = self.at(node);
        let value = match kind {
            Kind::Bool => Val::Data(
                node.as_bool()
                    .ok_or_else(|| mismatch("true or false"))?
                    .into(),
            ),
            Kind::Int => Val::Data(
                whole_number(node)
                    .ok_or_else(|| mismatch("a whole number"))?
                    .into(),
            ),
            Kind::Float => match node.to_data() {
                number @ (Data::Int(_) | Data::Float(_)) => Val::Data(number),
                _ => return Err(mismatch("a number")),
            },
            Kind::Str if node.is_null() => Val::Data("".into()),
            Kind::Str => Val::Data(node.as_text().ok_or_else(|| mismatch("a string"))?.into()),
            Kind::OneOf(words) => {
                let word = node.as_text().ok_or_else(|| mismatch("a string"))?;
                if !word.is_empty() && !words.contains(&word) {
                    let error = at.diagnostic(format!("`{word}` is not allowed in `{}`", key.name));
                    let error = error.hint(format!("allowed are: {}", words.join(", ")));
                    return Err(error.suggest(word, words.iter().copied()).into());
                }
                Val::Data(word.into())
            }
            Kind::Any | Kind::Values => Val::Data(node.to_data()),
            Kind::OneOrMany(inner) if node.as_list().is_none() => {
                Val::List(vec![self.item(key, *inner, node)?])
            }
            Kind::List(inner) | Kind::OneOrMany(inner) => {
                let nodes = node.as_list().ok_or_else(|| mismatch("a list"))?.iter();
                // Go keeps a null only in a list of any type.
                let nodes = nodes.filter(|node| !node.is_null() || matches!(inner, Kind::Values));
                let items = nodes.map(|node| self.item(key, *inner, node));
                Val::List(items.collect::<Result<_, _>>()?)
            }
            Kind::Map(inner) => {
                let mut items = BTreeMap::<Text, Item>::new();
                for entry in node.as_map().ok_or_else(|| mismatch("a map"))? {
                    items.insert(
                        entry.key_text.clone(),
                        self.item(key, *inner, &entry.value)?,
                    );
                }
                Val::Map(items)
            }
            Kind::Record(shape) if node.is_null() => Val::Record(Record::new(shape, &at)),
            Kind::Short(shape) if node.as_map().is_none() => {
                let mut record = Record::new(shape, &at);
                record.set(shape.keys[0].name, self.item(key, Kind::Str, node)?);
                Val::Record(record)
            }
            Kind::Record(shape) | Kind::Short(shape) => Val::Record(self.record(shape, node)?),
        };
        Ok(Item { value, at })
    }
}

/// Go's decoder cuts off the fraction of a float.
fn whole_number(node: &Node) -> Option<i64> {
    match node.as_scalar()?.value {
        Data::Int(number) => Some(number),
        Data::Float(number) if number.abs() < i64::MAX as f64 => Some(number as i64),
        _ => None,
    }
}

fn unknown_key(shape: &Shape, name: &str, at: &Loc) -> Diagnostic {
    const HELM_2: [&str; 7] = [
        "tillerless",
        "tillerNamespace",
        "tls",
        "tlsCACert",
        "tlsKey",
        "tlsCert",
        "context",
    ];
    let diagnostic = at.diagnostic(format!("unknown key `{name}` in {}", shape.noun));
    if HELM_2.contains(&name) {
        return diagnostic.hint("helmfile 1.0 removed this key");
    }
    let shapes = [
        &keys::RELEASE,
        &keys::DEFAULTS,
        &keys::STATE,
        &keys::ENVIRONMENT,
    ];
    let diagnostic = match shapes.iter().find(|other| other.key(name).is_some()) {
        Some(other) => return diagnostic.hint(format!("it is a key of {}", other.noun)),
        None => diagnostic,
    };
    diagnostic.suggest(name, shape.keys.iter().map(|key| key.name))
}
