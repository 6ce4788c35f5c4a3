//! From the text of a file to its objects, each with its line. Pure.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use davit_gocompat::yaml::{self, Dialect, Node};
use davit_helmfile::Position;
use serde_json::Value;
use serde_json::value::RawValue;

use super::object::{Object, Origin};
use crate::Error;

/// Reads YAML documents, or JSON values in a row as kubectl and jq print them. Lists are unpacked,
/// whether of `kind: List` or bare.
pub(super) fn objects(
    text: &str,
    file: &Path,
    default_namespace: &str,
) -> Result<Vec<Object>, Error> {
    let file: Arc<Path> = file.into();
    let place = |line: usize| Position {
        file: Arc::clone(&file),
        line: u32::try_from(line).ok(),
        column: None,
    };
    // What is not JSON may be YAML in flow style, and otherwise gets that parser's message.
    let (is_blank, found) = match json_values(text) {
        Some(found) => (false, found),
        None => {
            let documents = yaml::parse_nodes(text, Dialect::Kubernetes).map_err(|error| {
                Error::at(&place(error.position.line), error.problem.to_string())
            })?;
            (documents.iter().all(Node::is_null), yaml_values(&documents))
        }
    };
    if is_blank {
        // What a failed export or a failed command in a pipe leaves.
        return Err(Error::new(format!(
            "{} holds no Kubernetes object",
            file.display()
        )));
    }
    let object = |(line, body): (usize, Value)| {
        let has = |key: &str| body[key].as_str().is_some_and(|text| !text.is_empty());
        let problem = if is_list(body["kind"].as_str()) && body["items"].is_object() {
            "`items` must be a list"
        } else if has("apiVersion") && has("kind") {
            return Ok(Object::new(
                body,
                default_namespace,
                Origin::File(place(line)),
            ));
        } else {
            "this is no Kubernetes object: it needs `apiVersion` and `kind`"
        };
        Err(Error::at(&place(line), problem))
    };
    found
        .into_iter()
        .filter(|(_, body)| !body.is_null())
        .map(object)
        .collect()
}

fn is_list(kind: Option<&str>) -> bool {
    kind.is_some_and(|kind| kind.ends_with("List"))
}

/// What the items of a typed list, such as a `PodList`, leave out.
#[derive(Clone, Default)]
struct Implied {
    api_version: Option<String>,
    kind: Option<String>,
}

impl Implied {
    fn by(api_version: Option<&str>, kind: Option<&str>) -> Self {
        Self {
            api_version: api_version.map(str::to_owned),
            kind: kind
                .and_then(|kind| kind.strip_suffix("List"))
                .map(str::to_owned),
        }
    }

    fn fill_in(&self, mut body: Value) -> Value {
        if let Value::Object(fields) = &mut body {
            for (key, implied) in [("apiVersion", &self.api_version), ("kind", &self.kind)] {
                fields.entry(key).or_insert_with(|| implied.clone().into());
            }
        }
        body
    }
}

fn yaml_values(documents: &[Node]) -> Vec<(usize, Value)> {
    fn unpack(node: &Node, implied: &Implied, found: &mut Vec<(usize, Value)>) {
        let field = |key| node.get(key).and_then(Node::as_text);
        match node.get("items").filter(|_| is_list(field("kind"))) {
            Some(items) if items.as_map().is_none() => {
                unpack(
                    items,
                    &Implied::by(field("apiVersion"), field("kind")),
                    found,
                );
            }
            _ => match node.as_list() {
                Some(items) => items.iter().for_each(|item| unpack(item, implied, found)),
                None => found.push((
                    node.position.line,
                    implied.fill_in(Value::from(&node.to_data())),
                )),
            },
        }
    }
    let mut found = Vec::new();
    for document in documents {
        unpack(document, &Implied::default(), &mut found);
    }
    found
}

/// `None` unless all of `text` is JSON. A snapshot can be large, and this is far lighter than YAML.
fn json_values(text: &str) -> Option<Vec<(usize, Value)>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut reader = JsonReader {
        text,
        offset: 0,
        line: 1,
        found: Vec::new(),
    };
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        reader.unpack(value.ok()?.get(), &Implied::default(), 0)?;
    }
    Some(reader.found)
}

struct JsonReader<'a> {
    text: &'a str,
    /// Where the last value began.
    offset: usize,
    line: usize,
    found: Vec<(usize, Value)>,
}

impl JsonReader<'_> {
    /// Each level of lists is read anew, so deeper ones are left to the YAML parser and its limit.
    const DEEPEST_LIST: usize = 6;

    /// `json` is a slice of the text.
    fn unpack(&mut self, json: &str, implied: &Implied, depth: usize) -> Option<()> {
        if depth > Self::DEEPEST_LIST {
            return None;
        }
        if json.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            return items
                .iter()
                .try_for_each(|item| self.unpack(item.get(), implied, depth + 1));
        }
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
        let field = |key: &str| serde_json::from_str::<&str>(fields.get(key)?.get()).ok();
        if let Some(items) = fields.get("items").map(|items| items.get())
            && is_list(field("kind"))
            && !items.starts_with('{')
        {
            return self.unpack(
                items,
                &Implied::by(field("apiVersion"), field("kind")),
                depth + 1,
            );
        }
        let offset = json.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        let body = serde_json::from_str(json).ok()?;
        self.found.push((self.line, implied.fill_in(body)));
        Some(())
    }
}
