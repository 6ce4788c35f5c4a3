//! Compiles `values.schema.json`.

use std::sync::{Arc, OnceLock};

use davit_gocompat::template::Cause;
use davit_gocompat::text;
use jsonschema::{Keyword, Retrieve, Uri, ValidationError, Validator};
use regex::Regex;
use serde_json::Value as Json;

use crate::RemoteSchemas;

/// A schema, compiled when first needed.
pub(crate) struct Schema {
    source: Arc<[u8]>,
    /// One for each [`Reach`].
    compiled: [OnceLock<Result<Validator, Unusable>>; 3],
}

/// What a schema's references to URLs are answered with.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    Nothing,
    Cached(&'a Arc<dyn RemoteSchemas>),
    Fresh(&'a Arc<dyn RemoteSchemas>),
}

pub(crate) enum Unusable {
    NotJson(String),
    /// It refers to a document that is out of reach, or the library refuses it. helm may yet take it.
    NotCompiled(String),
}

impl Schema {
    pub(crate) fn new(source: Arc<[u8]>) -> Self {
        Self {
            source,
            compiled: Default::default(),
        }
    }

    pub(crate) fn validator(&self, reach: Reach<'_>) -> Result<&Validator, &Unusable> {
        let (slot, remote) = match reach {
            Reach::Nothing => (0, None),
            Reach::Cached(remote) => (1, Some((remote.clone(), false))),
            Reach::Fresh(remote) => (2, Some((remote.clone(), true))),
        };
        self.compiled[slot]
            .get_or_init(|| self.compile(Retriever(remote)))
            .as_ref()
    }

    /// The keys under `properties` beside the keyword at this JSON pointer, for a suggestion.
    pub(crate) fn properties_beside(&self, keyword: &str) -> Vec<String> {
        let keys = || {
            let schema = read(&text::decode(&self.source).ok()?).ok()?;
            let properties = format!("{}/properties", keyword.rsplit_once('/')?.0);
            Some(
                schema
                    .pointer(&properties)?
                    .as_object()?
                    .keys()
                    .cloned()
                    .collect(),
            )
        };
        keys().unwrap_or_default()
    }

    fn compile(&self, retriever: Retriever) -> Result<Validator, Unusable> {
        let text =
            text::decode(&self.source).map_err(|cause| Unusable::NotCompiled(cause.to_string()))?;
        let schema = read(&text).map_err(|error| Unusable::NotJson(error.to_string()))?;
        let options = jsonschema::options()
            .with_base_uri("file:///values.schema.json")
            .with_retriever(retriever)
            .with_keyword(OUTSIDE, |_, address, _| {
                Err(ValidationError::schema(format!(
                    "{address} is outside the chart"
                )))
            })
            .with_keyword(GO_PATTERN, |_, pattern, _| Pattern::compile(pattern))
            .without_content_encoding_support("base64")
            .without_content_media_type_support("application/json");
        options
            .build(&schema)
            .map_err(|error| Unusable::NotCompiled(error.to_string()))
    }
}

fn read(text: &str) -> Result<Json, davit_json::Error> {
    let mut schema: Json = davit_json::from_str(text)?;
    // The address without a draft means the latest, which is also the default.
    if let Some(root) = schema.as_object_mut()
        && let Some(uri) = root.get("$schema").and_then(Json::as_str)
        && uri
            .trim_end_matches('#')
            .ends_with("json-schema.org/schema")
    {
        root.remove("$schema");
    }
    adapt(&mut schema);
    Ok(schema)
}

/// Rewrites what Go takes and the library does not: Go's own patterns, and the spaces and brackets
/// that schemas made from Go types have in `$ref` and `$id`.
fn adapt(schema: &mut Json) {
    match schema {
        Json::Array(items) => items.iter_mut().for_each(adapt),
        Json::Object(map) => {
            if map.get("pattern").is_some_and(Json::is_string) {
                let pattern = map.remove("pattern").unwrap_or_default();
                map.insert(GO_PATTERN.into(), pattern);
            }
            for (key, value) in map {
                match value {
                    _ if matches!(key.as_str(), "const" | "enum") => {}
                    Json::String(address) if matches!(key.as_str(), "$ref" | "$id") => {
                        let is_odd =
                            |byte: u8| !byte.is_ascii_graphic() || b"\"<>[\\]^`{|}".contains(&byte);
                        let escape = |byte| {
                            if is_odd(byte) {
                                format!("%{byte:02X}")
                            } else {
                                char::from(byte).into()
                            }
                        };
                        if address.bytes().any(is_odd) {
                            *address = address.bytes().map(escape).collect();
                        }
                    }
                    _ => adapt(value),
                }
            }
        }
        _ => {}
    }
}

/// The keyword of a [`Pattern`].
const GO_PATTERN: &str = "davit.dev/pattern";

/// A keyword that does not compile. It stands in for a document outside the chart, so that only a
/// reference that is in use fails.
const OUTSIDE: &str = "davit.dev/outside";

/// Answers references to other documents, with a source of downloads and whether they must be fresh.
///
/// A chart reads no local file outside itself. As in helm, a URN allows any value.
struct Retriever(Option<(Arc<dyn RemoteSchemas>, bool)>);

impl Retrieve for Retriever {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        let found = match (uri.scheme().as_str(), &self.0) {
            ("urn", _) => Some(Json::Bool(true)),
            ("http" | "https", Some((remote, fresh))) => remote
                .fetch(uri.as_str(), *fresh)
                .and_then(|text| read(&text).ok()),
            _ => None,
        };
        Ok(found.unwrap_or_else(|| serde_json::json!({ OUTSIDE: uri.as_str() })))
    }
}

/// `pattern`, in Go's syntax. Most are never needed, so each is compiled at its first string.
struct Pattern {
    source: String,
    compiled: OnceLock<Result<Regex, Cause>>,
}

impl Pattern {
    fn compile(source: &Json) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'static>> {
        let source = source
            .as_str()
            .ok_or_else(|| ValidationError::schema("a pattern must be a string"))?;
        Ok(Box::new(Self {
            source: source.into(),
            compiled: OnceLock::new(),
        }))
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Json) -> Result<(), ValidationError<'i>> {
        let Some(text) = value.as_str() else {
            return Ok(());
        };
        match self
            .compiled
            .get_or_init(|| davit_gocompat::regexp(&self.source))
        {
            Ok(regex) if regex.is_match(text) => Ok(()),
            Ok(_) => Err(ValidationError::custom(format!(
                "the value does not match '{}'",
                self.source
            ))),
            Err(problem) => Err(ValidationError::custom(format!(
                "pattern '{}': {problem}",
                self.source
            ))),
        }
    }

    fn is_valid(&self, value: &'i Json) -> bool {
        self.validate(value).is_ok()
    }
}
