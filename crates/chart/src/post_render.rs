//! How helm 4 talks to a post-renderer: hooks go through it too, CRDs do not, and an annotation
//! carries each document's template there and back.
//!
//! helm reprints both texts. The objects here are the same as helm's, but their layout is not:
//! comments and needless quotes are dropped.

use std::collections::BTreeMap;

use davit_gocompat::yaml::{self, Dialect, Kind, Node, Ordered};
use davit_gocompat::{Data, Text};

use crate::{RenderError, Rendered, manifests};

const ANNOTATION: &str = "postrenderer.helm.sh/postrender-filename";

type Fields = Vec<(Text, Ordered)>;

impl Rendered {
    /// What helm 4 gives a post-renderer. For helm 3, see [`Rendered::manifest_with`].
    pub fn annotated(&self) -> Result<String, RenderError> {
        let mut all: Vec<_> = self
            .manifests
            .iter()
            .chain(self.hooks.iter().map(|hook| &hook.manifest))
            .collect();
        all.sort_by_key(|manifest| &manifest.path);
        let mut documents = Vec::new();
        for manifest in all {
            for mut object in objects(&manifest.text, &manifest.path)? {
                let path = Ordered::Data(Data::Str(manifest.path.clone()));
                below(below(&mut object, "metadata"), "annotations")
                    .push((ANNOTATION.into(), path));
                documents.push(print(object));
            }
        }
        Ok(documents.join("---\n"))
    }

    /// The release that helm 4 makes of a post-renderer's answer to [`Rendered::annotated`].
    pub fn with_annotated(self, answer: &str) -> Result<Self, RenderError> {
        let mut files = BTreeMap::<Text, Vec<String>>::new();
        for (index, mut object) in objects(answer, "the post-renderer")?
            .into_iter()
            .enumerate()
        {
            let path = take_path(&mut object)
                .unwrap_or_else(|| format!("generated-by-postrender-{index}.yaml").into());
            files.entry(path).or_default().push(print(object));
        }
        let files = files
            .into_iter()
            .map(|(path, documents)| (path, documents.join("---\n")));
        let (manifests, hooks) = manifests::sort(files.collect(), &self.helm)?;
        Ok(Self {
            manifests,
            hooks,
            ..self
        })
    }
}

/// The documents that are not empty.
fn objects(text: &str, origin: &str) -> Result<Vec<Fields>, RenderError> {
    let invalid = |cause| RenderError::Manifest {
        excerpt: Box::default(),
        path: origin.into(),
        cause,
    };
    let documents = yaml::parse_nodes(text, Dialect::Kubernetes).map_err(invalid)?;
    let present = documents.iter().filter(|node| !node.is_null());
    let as_object = |node: &Node| match in_order(node) {
        Ordered::Fields(fields) => Ok(fields),
        _ => Err(invalid(yaml::Error {
            position: node.position,
            problem: "a document must be a map".into(),
        })),
    };
    present.map(as_object).collect()
}

fn in_order(node: &Node) -> Ordered {
    match &node.kind {
        Kind::Scalar(scalar) => Ordered::Data(scalar.value.clone()),
        Kind::List(items) => Ordered::List(items.iter().map(in_order).collect()),
        Kind::Map(entries) => Ordered::Fields(
            entries
                .iter()
                .map(|entry| (entry.key.clone(), in_order(&entry.value)))
                .collect(),
        ),
    }
}

/// In the dialect that does not fold, so that a line-based post-renderer finds whole values.
fn print(object: Fields) -> String {
    yaml::ordered_to_string(&Ordered::Fields(object), Dialect::Helmfile).unwrap_or_default()
}

/// The map under `key`, which is made if there is none.
fn below<'a>(fields: &'a mut Fields, key: &str) -> &'a mut Fields {
    let is_map =
        |(name, value): &(Text, Ordered)| &**name == key && matches!(value, Ordered::Fields(_));
    let index = fields.iter().position(is_map).unwrap_or_else(|| {
        fields.retain(|(name, _)| &**name != key);
        fields.push((key.into(), Ordered::Fields(Vec::new())));
        fields.len() - 1
    });
    match &mut fields[index].1 {
        Ordered::Fields(inner) => inner,
        _ => unreachable!("the entry was found or made as a map"),
    }
}

/// Removes the annotation and the maps that are then empty. A path that could leave an output
/// folder counts as none.
fn take_path(object: &mut Fields) -> Option<Text> {
    let is_empty = |value: &Ordered| matches!(value, Ordered::Fields(fields) if fields.is_empty());
    let metadata = below(object, "metadata");
    let annotations = below(metadata, "annotations");
    let found = annotations
        .iter()
        .position(|(key, _)| &**key == ANNOTATION)
        .map(|index| annotations.remove(index).1);
    metadata.retain(|(key, value)| &**key != "annotations" || !is_empty(value));
    object.retain(|(key, value)| &**key != "metadata" || !is_empty(value));
    match found? {
        Ordered::Data(Data::Str(path))
            if path.split('/').all(|part| !matches!(part, "" | "..")) =>
        {
            Some(path)
        }
        _ => None,
    }
}
