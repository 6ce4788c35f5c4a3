//! From the text of a file to its objects, each with its line. Pure.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use davit_gocompat::yaml::{self, Dialect, Node};
use davit_helmfile::Position;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json_limits;
use super::kinds::{self, GroupKind};
use super::object::{Origin, SourcedObject};
use crate::Error;

/// The kinds that are checked for misspellings, besides workloads and cluster-scoped ones.
const OTHER_KINDS: [GroupKind; 5] = [
    kinds::HPA,
    kinds::LIMIT_RANGE,
    kinds::QUOTA,
    kinds::SCALED_OBJECT,
    kinds::VOLUME_CLAIM,
];

/// Reads YAML documents, or JSON values in a row as kubectl and jq print them. Lists are unpacked,
/// whether of `kind: List` or bare.
pub(super) fn objects(
    text: &str,
    file: &Path,
    default_namespace: &str,
) -> Result<Vec<SourcedObject>, Error> {
    piece(text, 0, file, default_namespace)?.ok_or_else(|| blank(file))
}

/// The error for what a failed export, or a failed command in a pipe, leaves.
pub(super) fn blank(file: &Path) -> Error {
    Error::new(format!("{} holds no Kubernetes object", file.display()))
}

/// As [`objects`], for a part of a file that comes after `offset` lines. `None` if it is blank.
pub(super) fn piece(
    text: &str,
    offset: usize,
    file: &Path,
    default_namespace: &str,
) -> Result<Option<Vec<SourcedObject>>, Error> {
    let file: Arc<Path> = file.into();
    let place = |line: usize| Position {
        file: Arc::clone(&file),
        line: u32::try_from(offset + line).ok(),
        column: None,
    };
    // What is not JSON may be YAML in flow style, and otherwise gets that parser's message.
    let may_be_json = text.trim_start().starts_with(['{', '[']);
    if may_be_json {
        json_limits::check(text, offset, &file)?;
    }
    let (is_blank, found) = match may_be_json.then(|| json_values(text)).flatten() {
        Some(found) => (false, found),
        None => {
            let documents = yaml::parse_nodes(text, Dialect::Kubernetes).map_err(|error| {
                Error::at(&place(error.position.line), error.problem.to_string())
            })?;
            (documents.iter().all(Node::is_null), yaml_values(&documents))
        }
    };
    if is_blank {
        return Ok(None);
    }
    let object = |(line, body): (usize, Value)| {
        let object = SourcedObject::new(body, default_namespace, Origin::File(place(line)));
        match identity_problem(&object) {
            Some(problem) => Err(object.error(problem)),
            None => Ok(object),
        }
    };
    found
        .into_iter()
        .filter(|(_, body)| !body.is_null())
        .map(object)
        .collect::<Result<_, _>>()
        .map(Some)
}

/// Finds a missing or misspelt kind, group or name. The API server would refuse such an object,
/// and a plan would otherwise ignore it as one of a kind that takes no room.
fn identity_problem(object: &SourcedObject) -> Option<String> {
    let (kind, version) = (&object.kind, object.text("/apiVersion").unwrap_or_default());
    if is_list(Some(kind)) && object.body["items"].is_object() {
        return Some("`items` must be a list".to_owned());
    }
    if kind.is_empty() || version.is_empty() {
        return Some("this is no Kubernetes object: it needs `apiVersion` and `kind`".to_owned());
    }
    if !kind
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return Some(format!(
            "{kind:?} is no kind: that has only ASCII letters and digits"
        ));
    }
    let mut known = kinds::WORKLOADS
        .iter()
        .chain(&kinds::CLUSTER_SCOPED)
        .chain(&OTHER_KINDS)
        .chain(&[kinds::MACHINE_POOL, kinds::MACHINE_POOL_INFRASTRUCTURE]);
    let &(group, name) = known.find(|(_, name)| name.eq_ignore_ascii_case(kind))?;
    // Custom resources may reuse a name, but their groups have a dot.
    if object.group.contains('.') && !object.group.eq_ignore_ascii_case(group) {
        None
    } else if kind != name {
        Some(format!("there is no kind {kind}; did you mean {name}?"))
    } else if object.group != group {
        let home = if group.is_empty() {
            "v1".to_owned()
        } else {
            format!("the group {group}")
        };
        Some(format!("{version} has no kind {name}: that is in {home}"))
    } else if object.name.is_empty() {
        Some(format!("{name}: metadata.name: is missing"))
    } else {
        None
    }
}

fn is_list(kind: Option<&str>) -> bool {
    kind.is_some_and(|kind| kind.ends_with("List"))
}

/// The `apiVersion` and `kind` that the items of a typed list, such as a `PodList`, leave out.
#[derive(Clone, Default)]
struct ListItemType {
    api_version: Option<String>,
    kind: Option<String>,
}

impl ListItemType {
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
    fn unpack(node: &Node, implied: &ListItemType, found: &mut Vec<(usize, Value)>) {
        let field = |key| node.get(key).and_then(Node::as_text);
        match node.get("items").filter(|_| is_list(field("kind"))) {
            Some(items) if items.as_map().is_none() => {
                unpack(
                    items,
                    &ListItemType::by(field("apiVersion"), field("kind")),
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
        unpack(document, &ListItemType::default(), &mut found);
    }
    found
}

/// `None` unless all of `text` is JSON. A snapshot can be large, and this is far lighter than YAML.
fn json_values(text: &str) -> Option<Vec<(usize, Value)>> {
    let mut reader = JsonReader {
        text,
        offset: 0,
        line: 1,
        found: Vec::new(),
    };
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        reader.unpack(value.ok()?.get(), &ListItemType::default(), 0)?;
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
    /// Each level of lists is read anew, so deeper ones are left to the YAML parser.
    const MAX_LIST_DEPTH: usize = 6;

    /// `json` is a slice of the text.
    fn unpack(&mut self, json: &str, implied: &ListItemType, depth: usize) -> Option<()> {
        if depth > Self::MAX_LIST_DEPTH {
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
                &ListItemType::by(field("apiVersion"), field("kind")),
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
