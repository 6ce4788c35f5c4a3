//! Checks the values of a release against the schemas of its charts.

use std::sync::Arc;

use davit_gocompat::{Data, Text, suggest};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value as Json;

use crate::instance::Instance;
use crate::schema::{Reach, Schema, Unusable};
use crate::{RemoteSchemas, RenderError, SchemaViolation, ValuePath};

/// Checks the final values against the schema of every chart in the release.
pub(crate) fn values(
    root: &Instance,
    values: &Data,
    remote: Option<&Arc<dyn RemoteSchemas>>,
) -> Result<(), RenderError> {
    let mut check = Check {
        remote,
        violations: Vec::new(),
        only_formats: true,
    };
    check.chart(root, values, root.name, &[])?;
    if check.violations.is_empty() {
        return Ok(());
    }
    let error = RenderError::Schema {
        violations: check.violations,
    };
    // Libraries disagree on what a URI or a host name is, so there helm has the last word.
    Err(if check.only_formats {
        RenderError::Unsupported(error.to_string())
    } else {
        error
    })
}

struct Check<'a> {
    remote: Option<&'a Arc<dyn RemoteSchemas>>,
    violations: Vec<SchemaViolation>,
    only_formats: bool,
}

impl Check<'_> {
    /// `folder` names the chart in messages, and `prefix` leads to its values from the release's.
    fn chart(
        &mut self,
        instance: &Instance,
        values: &Data,
        folder: &str,
        prefix: &[Text],
    ) -> Result<(), RenderError> {
        if let Some(schema) = &instance.chart.schema {
            let json = to_json(values);
            let path = || format!("{folder}/values.schema.json");
            let errors = self
                .errors(schema, &json)
                .map_err(|unusable| match unusable {
                    Unusable::NotJson(problem) => RenderError::SchemaSyntax {
                        path: path(),
                        problem: problem.clone(),
                    },
                    Unusable::NotCompiled(problem) => {
                        RenderError::Unsupported(format!("{}: {problem}", path()))
                    }
                })?;
            for error in errors {
                self.only_formats &= matches!(error.kind(), ValidationErrorKind::Format { .. });
                self.violations
                    .push(violation(&error, instance, schema, prefix));
            }
        }
        for subchart in &instance.subcharts {
            if let Some(values) = values.get(subchart.name) {
                let folder = format!("{folder}/charts/{}", subchart.name);
                self.chart(
                    subchart,
                    values,
                    &folder,
                    &[prefix, &[subchart.name.into()]].concat(),
                )?;
            }
        }
        Ok(())
    }

    /// Nothing is downloaded for a schema that compiles by itself. Values are refused only by a fresh
    /// copy of what it refers to, since a cached one may be stricter than today's.
    fn errors<'a>(
        &self,
        schema: &'a Schema,
        values: &'a Json,
    ) -> Result<Vec<ValidationError<'a>>, &'a Unusable> {
        let validator = match (schema.validator(Reach::Nothing), self.remote) {
            (Err(Unusable::NotCompiled(_)), Some(remote)) => {
                match schema.validator(Reach::Cached(remote))? {
                    cached if cached.is_valid(values) => return Ok(Vec::new()),
                    _ => schema.validator(Reach::Fresh(remote))?,
                }
            }
            (own, _) => own?,
        };
        if validator.is_valid(values) {
            return Ok(Vec::new());
        }
        Ok(validator.iter_errors(values).collect())
    }
}

fn violation(
    error: &ValidationError<'_>,
    instance: &Instance,
    schema: &Schema,
    prefix: &[Text],
) -> SchemaViolation {
    let pointer = error.instance_path().to_string();
    let keys = pointer.split('/').skip(1);
    let keys = keys.map(|key| Text::from(key.replace("~1", "/").replace("~0", "~")));
    let mut path: Vec<_> = prefix.iter().cloned().chain(keys).collect();
    let (mut nearest, mut is_missing) = (None, false);
    match error.kind() {
        ValidationErrorKind::AdditionalProperties { unexpected }
            if let Some(key) = unexpected.first() =>
        {
            let known = schema.properties_beside(&error.schema_path().to_string());
            nearest = suggest::closest(key, known.iter().map(String::as_str)).map(str::to_owned);
            path.push(key.as_str().into());
        }
        ValidationErrorKind::Required { property } => {
            path.extend(property.as_str().map(Text::from));
            is_missing = true;
        }
        _ => {}
    }
    SchemaViolation {
        chart: instance.name.to_owned(),
        pointer,
        problem: error.masked_with("the value").to_string(),
        value: ValuePath(path),
        is_missing,
        nearest,
    }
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
