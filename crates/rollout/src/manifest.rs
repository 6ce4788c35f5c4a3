//! The objects of a release, rendered or stored.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::yaml;

/// What identifies an object. The API version is left out: changing it modifies the object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// The object's own namespace, or else the release's, also for kinds that have none.
    pub namespace: String,
    /// `metadata.name`.
    pub name: String,
    /// Empty for a document that is no Kubernetes object.
    pub kind: String,
    /// Empty for the core group.
    pub group: String,
    /// Tells apart documents that name the same object, as hooks for different events may.
    pub occurrence: usize,
}

impl ObjectId {
    /// The identity of the first document that names this object.
    pub(crate) fn first(&self) -> Self {
        Self {
            occurrence: 0,
            ..self.clone()
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// One object of a manifest. It may hold secrets, so it has no `Debug`.
pub struct Object {
    /// Its identity.
    pub id: ObjectId,
    /// The template that it came from, if known.
    pub source: Option<String>,
    pub(crate) text: String,
    pub(crate) body: Value,
}

impl Object {
    /// The whole object.
    pub fn body(&self) -> &Value {
        &self.body
    }

    /// The string at a JSON pointer.
    pub(crate) fn text_at(&self, pointer: &str) -> Option<&str> {
        self.body.pointer(pointer)?.as_str()
    }

    /// The events on which helm runs this object as a hook; none for an ordinary object.
    pub fn hook_events(&self) -> impl Iterator<Item = &str> {
        let events = self.body["metadata"]["annotations"]["helm.sh/hook"].as_str();
        events
            .into_iter()
            .flat_map(|list| list.split(',').map(str::trim))
    }

    /// Its YAML without the empty lines at its end, unless those belong to a value.
    pub(crate) fn shown_text(&self) -> &str {
        if self.text.contains("|+") || self.text.contains(">+") {
            return &self.text;
        }
        let last = self.text.trim_end().len();
        let line_end = self.text[last..]
            .find('\n')
            .map_or(self.text.len(), |end| last + end);
        &self.text[..line_end]
    }

    /// Whether it is a hook of any kind.
    pub fn is_hook(&self) -> bool {
        self.hook_events().next().is_some()
    }

    /// Whether only `helm test` creates it.
    pub(crate) fn is_test(&self) -> bool {
        self.is_hook() && self.hook_events().all(|event| event.starts_with("test"))
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.id.kind == kind && self.id.group == group
    }

    /// Whether it has a `helm.sh/resource-policy`. An uninstall then leaves it, whatever the value.
    pub fn has_resource_policy(&self) -> bool {
        !self.body["metadata"]["annotations"]["helm.sh/resource-policy"].is_null()
    }

    /// Whether it is a Secret.
    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// The pod that this is, or the template of the pods that it makes.
    pub(crate) fn pod(&self) -> Option<&Value> {
        if self.is("", "Pod") {
            return Some(&self.body);
        }
        ["/spec/template", "/spec/jobTemplate/spec/template"]
            .into_iter()
            .filter_map(|pointer| self.body.pointer(pointer))
            .find(|template| template["spec"]["containers"].is_array())
    }

    /// The images of the pods that it is or makes.
    pub fn images(&self) -> Vec<&str> {
        let lists = self.pod().into_iter().flat_map(|pod| {
            ["initContainers", "containers"].map(|list| pod["spec"][list].as_array())
        });
        lists
            .flatten()
            .flatten()
            .filter_map(|container| container["image"].as_str())
            .collect()
    }

    /// The same object with another body.
    pub(crate) fn with_body(&self, body: Value) -> Self {
        Self {
            id: self.id.clone(),
            source: self.source.clone(),
            text: yaml::write(&body),
            body,
        }
    }
}

/// A release's manifest and hooks. They are parsed only if someone asks for the objects.
#[derive(Clone, Default)]
pub struct Manifest {
    namespace: String,
    documents: Vec<Document>,
    objects: OnceLock<Vec<Arc<Object>>>,
}

#[derive(Clone)]
struct Document {
    source: Option<String>,
    text: String,
}

impl Manifest {
    /// The manifest of no object.
    pub fn empty() -> &'static Self {
        static EMPTY: LazyLock<Manifest> = LazyLock::new(Manifest::default);
        &EMPTY
    }

    /// Reads YAML streams as helm prints and stores them. Hooks are known by their annotation.
    pub fn new<'a>(namespace: &str, streams: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            documents: streams.into_iter().flat_map(split).collect(),
            objects: OnceLock::new(),
        }
    }

    /// A release's manifest with its hooks, each given by its template's path and its YAML.
    pub fn of_release<'a>(
        namespace: &str,
        manifest: &str,
        hooks: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let mut whole = Self::new(namespace, [manifest]);
        for (path, text) in hooks {
            let named = |document| Document {
                source: Some(path.to_owned()),
                ..document
            };
            whole.documents.extend(split(text).into_iter().map(named));
        }
        whole
    }

    /// The objects in the manifest's order, with each `List` unpacked.
    pub fn objects(&self) -> &[Arc<Object>] {
        self.objects.get_or_init(|| {
            let mut objects = Vec::new();
            for document in &self.documents {
                self.parse(document, &mut objects);
            }
            let mut seen: HashMap<ObjectId, usize> = HashMap::new();
            for object in &mut objects {
                let count = seen.entry(object.id.clone()).or_default();
                object.id.occurrence = *count;
                *count += 1;
            }
            objects.into_iter().map(Arc::new).collect()
        })
    }

    /// The YAML stream of these objects, as helm stores a manifest.
    pub(crate) fn stream_of<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> String {
        let document = |object: &Arc<Object>| {
            let source = object.source.as_deref().unwrap_or_default();
            format!("---\n# Source: {source}\n{}", object.text)
        };
        objects.into_iter().map(document).collect()
    }

    /// Whether it has no document. Needs no parsing.
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// Whether a document may be a `List`, whose items [`Manifest::objects`] gives one by one.
    pub fn may_have_list(&self) -> bool {
        self.documents
            .iter()
            .any(|document| document.text.contains("List") && document.text.contains("items"))
    }

    /// Whether the Namespace of that name is one of its ordinary objects.
    pub fn has_namespace(&self, name: &str) -> bool {
        self.objects()
            .iter()
            .any(|object| object.is("", "Namespace") && object.id.name == name && !object.is_hook())
    }

    /// The values of its Secrets, encoded and decoded, for masking them in messages.
    pub fn secret_values(&self) -> Vec<String> {
        let mut values = Vec::new();
        for secret in self.objects().iter().filter(|object| object.is_secret()) {
            let strings = |field: &str| strings_in(&secret.body[field]);
            for plain in strings("stringData") {
                values.extend([plain.to_owned(), STANDARD.encode(plain)]);
            }
            for encoded in strings("data") {
                values.push(encoded.to_owned());
                values.extend(decode(encoded));
            }
        }
        values
    }

    /// Whether both hold the very same documents, in any order. Needs no parsing.
    pub(crate) fn has_same_text(&self, other: &Self) -> bool {
        self.documents.len() == other.documents.len() && self.sorted_text() == other.sorted_text()
    }

    fn sorted_text(&self) -> Vec<&str> {
        let mut texts: Vec<&str> = self.documents.iter().map(|doc| doc.text.as_str()).collect();
        texts.sort_unstable();
        texts
    }

    fn parse(&self, document: &Document, objects: &mut Vec<Object>) {
        // What cannot be parsed is still compared, as one opaque string.
        let body = yaml::read(&document.text).unwrap_or_else(|| document.text.as_str().into());
        let is_list = body["kind"]
            .as_str()
            .is_some_and(|kind| kind.ends_with("List"));
        match body["items"].as_array() {
            Some(items) if is_list => objects.extend(
                items
                    .iter()
                    .map(|item| self.object(document, yaml::write(item), item.clone())),
            ),
            _ if body.is_null() => {}
            _ => objects.push(self.object(document, document.text.clone(), body)),
        }
    }

    fn object(&self, document: &Document, text: String, body: Value) -> Object {
        let field = |pointer: &str| {
            body.pointer(pointer)?
                .as_str()
                .filter(|text| !text.is_empty())
        };
        let name = field("/metadata/name").or(field("/metadata/generateName"));
        let group = field("/apiVersion").and_then(|version| version.split_once('/'));
        let id = ObjectId {
            namespace: field("/metadata/namespace")
                .unwrap_or(&self.namespace)
                .to_owned(),
            name: name.unwrap_or_default().to_owned(),
            kind: field("/kind").unwrap_or_default().to_owned(),
            group: group.map_or("", |(group, _)| group).to_owned(),
            occurrence: 0,
        };
        Object {
            id,
            source: document.source.clone(),
            text,
            body,
        }
    }
}

/// Every string in a value. A chart that leaves a Secret's JSON unquoted makes a map of it.
fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(entries) => entries.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// The text behind a Secret's base64, if it is text.
pub(crate) fn decode(encoded: &str) -> Option<String> {
    let compact: String = encoded.split_whitespace().collect();
    String::from_utf8(STANDARD.decode(compact).ok()?).ok()
}

/// Cuts a stream at `---` lines and takes off helm's `# Source:` headers.
fn split(stream: &str) -> Vec<Document> {
    let mut bodies = Vec::new();
    let (mut start, mut offset) = (0, 0);
    for line in stream.split_inclusive('\n') {
        let rest = line.strip_prefix("---");
        if rest.is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            bodies.push(&stream[start..offset]);
            start = offset + "---".len();
        }
        offset += line.len();
    }
    bodies.push(&stream[start..]);
    bodies.into_iter().filter_map(document).collect()
}

fn document(body: &str) -> Option<Document> {
    // White space at the end stays, since it may be the end of a block scalar.
    let mut text = body.trim_start();
    let mut source = None;
    while let Some(rest) = text.strip_prefix("# Source: ") {
        let (path, rest) = rest.split_once('\n').unwrap_or((rest, ""));
        source = Some(path.trim().to_owned());
        text = rest.trim_start_matches(['\r', '\n']);
    }
    let end = if text.ends_with('\n') { "" } else { "\n" };
    (!text.trim().is_empty()).then(|| Document {
        source,
        text: format!("{text}{end}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(stream: &str) -> Vec<String> {
        let manifest = Manifest::new("shop", [stream]);
        manifest
            .objects()
            .iter()
            .map(|object| object.id.to_string())
            .collect()
    }

    #[test]
    fn skips_empty_documents_and_unpacks_lists() {
        let stream = "---\n# Source: c/templates/a.yaml\n# only a comment\n---\r\n\
            kind: List\nitems:\n- {kind: Role, metadata: {name: a, namespace: other}}\n\
            - {kind: Role, metadata: {name: b}}\n--- # note\nkind: Pod\nmetadata: {name: c}";
        assert_eq!(ids(stream), ["Role other/a", "Role shop/b", "Pod shop/c"]);
    }

    #[test]
    fn keeps_dashes_inside_a_document() {
        let stream = "kind: ConfigMap\nmetadata: {name: a}\ndata:\n  x: |\n    ---\n    y\n";
        assert_eq!(ids(stream), ["ConfigMap shop/a"]);
    }

    #[test]
    fn lists_secret_values_in_both_encodings() {
        let secret = "{apiVersion: v1, kind: Secret, data: {a: b25l}, stringData: {b: two}}";
        let values = Manifest::new("shop", [secret]).secret_values();
        assert_eq!(values, ["two", "dHdv", "b25l", "one"]);
    }
}
