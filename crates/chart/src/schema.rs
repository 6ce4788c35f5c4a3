//! `values.schema.json`.

use std::sync::{Arc, OnceLock};

use davit_gocompat::template::Cause;
use davit_gocompat::{Data, text};
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, Retrieve, Uri, ValidationError, Validator};
use regex::Regex;
use serde_json::Value as Json;

use crate::RenderError;
use crate::instance::Instance;

/// A schema, compiled when first needed.
pub(crate) struct Schema {
    source: Arc<[u8]>,
    compiled: OnceLock<Result<Validator, Unusable>>,
}

enum Unusable {
    NotJson(String),
    /// It refers to another document, or the library refuses it. helm may yet take it.
    NotCompiled(String),
}

impl Schema {
    pub(crate) fn new(source: Arc<[u8]>) -> Self {
        Self {
            source,
            compiled: OnceLock::new(),
        }
    }

    fn compile(&self) -> Result<Validator, Unusable> {
        let text =
            text::decode(&self.source).map_err(|cause| Unusable::NotCompiled(cause.to_string()))?;
        let mut schema: Json =
            serde_json::from_str(&text).map_err(|error| Unusable::NotJson(error.to_string()))?;
        // The address without a draft means the latest, which is also the default.
        if let Some(root) = schema.as_object_mut()
            && root
                .get("$schema")
                .and_then(Json::as_str)
                .is_some_and(|uri| {
                    uri.trim_end_matches('#')
                        .ends_with("json-schema.org/schema")
                })
        {
            root.remove("$schema");
        }
        adapt(&mut schema);
        let options = jsonschema::options()
            .with_base_uri("file:///values.schema.json")
            .with_retriever(NothingOutside)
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

/// A chart reads nothing outside itself. As in helm, a URN allows any value.
struct NothingOutside;

impl Retrieve for NothingOutside {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        Ok(match uri.scheme().as_str() {
            "urn" => Json::Bool(true),
            _ => serde_json::json!({ OUTSIDE: uri.as_str() }),
        })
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

/// Holds the final values against the schema of every chart in the release.
pub(crate) fn validate(root: &Instance, values: &Data) -> Result<(), RenderError> {
    let mut violations = Vec::new();
    check(root, values, root.name, &mut violations)?;
    if violations.is_empty() {
        return Ok(());
    }
    let only_formats = violations.iter().all(|violation| violation.is_of_format);
    let error = RenderError::Schema {
        violations: violations
            .into_iter()
            .map(|violation| violation.text)
            .collect(),
    };
    // Libraries disagree on what a URI or a host name is, so there helm has the last word.
    Err(if only_formats {
        RenderError::Unsupported(error.to_string())
    } else {
        error
    })
}

struct Violation {
    text: String,
    is_of_format: bool,
}

fn check(
    instance: &Instance,
    values: &Data,
    path: &str,
    violations: &mut Vec<Violation>,
) -> Result<(), RenderError> {
    if let Some(schema) = &instance.chart.schema {
        let path = || format!("{path}/values.schema.json");
        let validator = schema
            .compiled
            .get_or_init(|| schema.compile())
            .as_ref()
            .map_err(|unusable| match unusable {
                Unusable::NotJson(problem) => RenderError::SchemaSyntax {
                    path: path(),
                    problem: problem.clone(),
                },
                Unusable::NotCompiled(problem) => {
                    RenderError::Unsupported(format!("{}: {problem}", path()))
                }
            })?;
        let json = to_json(values);
        if !validator.is_valid(&json) {
            let describe = |error: ValidationError| Violation {
                text: format!(
                    "{}: at '{}': {}",
                    instance.name,
                    error.instance_path(),
                    error.masked_with("the value")
                ),
                is_of_format: matches!(error.kind(), ValidationErrorKind::Format { .. }),
            };
            violations.extend(validator.iter_errors(&json).map(describe));
        }
    }
    for subchart in &instance.subcharts {
        if let Some(values) = values.get(subchart.name) {
            check(
                subchart,
                values,
                &format!("{path}/charts/{}", subchart.name),
                violations,
            )?;
        }
    }
    Ok(())
}

/// Whole floats become integers, since every number in a values file is a float.
fn to_json(value: &Data) -> Json {
    match value {
        Data::Float(number) if (*number as i64) as f64 == *number => (*number as i64).into(),
        Data::List(items) => items.iter().map(to_json).collect(),
        Data::Map(map) => map
            .iter()
            .map(|(key, value)| (key.to_string(), to_json(value)))
            .collect(),
        _ => value.into(),
    }
}
