//! The YAML that this crate reads: indexes, chart metadata, lock files and decrypted documents.

use std::path::Path;

pub(crate) use davit_gocompat::yaml::Node;
use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, text};

use crate::{Error, Result};

/// Reads fields as a Go struct of strings would: as written, and empty when absent.
pub(crate) trait Fields {
    fn optional(&self, key: &str) -> Option<&str>;
    fn items(&self, key: &str) -> &[Node];

    fn text(&self, key: &str) -> &str {
        self.optional(key).unwrap_or_default()
    }
}

impl Fields for Node {
    fn optional(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text().filter(|text| !text.is_empty())
    }

    fn items(&self, key: &str) -> &[Node] {
        self.get(key).and_then(Node::as_list).unwrap_or_default()
    }
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    text::decode(bytes).map_err(|cause| cause.to_string())
}

/// The first document. A text with none gives an empty list, which has no fields.
pub(crate) fn parse(text: &str) -> Result<Node, String> {
    let node = yaml::parse_node(text, Dialect::Kubernetes).map_err(|cause| cause.to_string())?;
    Ok(node.unwrap_or_else(|| Node {
        position: yaml::Position::default(),
        kind: yaml::Kind::List([].into()),
    }))
}

pub(crate) fn parse_bytes(bytes: &[u8]) -> Result<Node, String> {
    parse(&decode(bytes)?)
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Node>> {
    match text::read(path) {
        Ok(text) => parse(&text)
            .map(Some)
            .map_err(|cause| Error::in_file(path, cause)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(text::Error::Read { cause, .. }) => Err(Error::file("read", path)(cause)),
        Err(text::Error::Decode { cause, .. }) => Err(Error::in_file(path, cause)),
        Err(text::Error::TooLarge { .. }) => Err(Error::in_file(path, "it is too large")),
    }
}

/// The first document, in the dialect of helmfile, vals and sops.
pub(crate) fn data(text: &str) -> Result<Data, String> {
    yaml::parse(text, Dialect::Helmfile).map_err(|cause| cause.to_string())
}

pub(crate) fn to_text(data: &Data) -> String {
    // Only helm's dialect has values that it cannot write.
    yaml::to_string(data, Dialect::Kubernetes).unwrap_or_default()
}
