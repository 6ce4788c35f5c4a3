//! `values.schema.json`.

use std::sync::{Arc, OnceLock};

use davit_gocompat::{Data, text};
use jsonschema::{Retrieve, Uri, Validator};
use serde_json::Value as Json;

use crate::RenderError;
use crate::dependencies::Instance;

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
        let text = text::decode(self.source.to_vec())
            .map_err(|error| Unusable::NotJson(error.to_string()))?;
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
        let options = jsonschema::options().with_retriever(NothingOutside);
        options
            .build(&schema)
            .map_err(|error| Unusable::NotCompiled(error.to_string()))
    }
}

/// A chart reads nothing outside itself. As in helm, a URN allows any value.
struct NothingOutside;

impl Retrieve for NothingOutside {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        match uri.scheme().as_str() {
            "urn" => Ok(Json::Bool(true)),
            _ => Err("it is outside the chart".into()),
        }
    }
}

/// Holds the final values against the schema of every chart in the release.
pub(crate) fn validate(root: &Instance, values: &Data) -> Result<(), RenderError> {
    let mut violations = Vec::new();
    check(root, values, root.name, &mut violations)?;
    if violations.is_empty() {
        Ok(())
    } else {
        Err(RenderError::Schema { violations })
    }
}

fn check(
    instance: &Instance,
    values: &Data,
    path: &str,
    violations: &mut Vec<String>,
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
            let describe = |error: jsonschema::ValidationError| {
                format!(
                    "{}: at '{}': {}",
                    instance.name,
                    error.instance_path(),
                    error.masked_with("the value")
                )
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
