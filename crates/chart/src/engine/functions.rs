//! The template functions that helm adds to Sprig's.

use std::cell::Cell;
use std::sync::LazyLock;

use davit_gocompat::template::{Dict, Fault, Host, Library, Param, Run, Signature, Value};
use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Map, json};

use super::{toml, without_no_value};
use crate::{ClusterReads, RenderOptions};

/// It has neither `env` nor `expandenv`: a chart cannot read the environment.
pub(crate) static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    use Param::{Any, Str};
    Library::new().with(&[
        Signature::new("include", &[Str, Any]),
        Signature::new("tpl", &[Str, Any]),
        Signature::new("required", &[Str, Any]),
        Signature::new("lookup", &[Str, Str, Str, Str]),
        Signature::new("getHostByName", &[Str]),
        Signature::new("toYaml", &[Any]),
        Signature::new("mustToYaml", &[Any]),
        Signature::new("toYamlPretty", &[Any]),
        Signature::new("toToml", &[Any]),
        Signature::new("mustToToml", &[Any]),
        Signature::new("fromYaml", &[Str]),
        Signature::new("fromYamlArray", &[Str]),
        Signature::new("fromJson", &[Str]),
        Signature::new("fromJsonArray", &[Str]),
        Signature::new("fromToml", &[Str]),
    ])
});

/// A template asked for something that only helm itself does.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NeedsHelm(&'static str);

pub(super) struct Functions<'a> {
    pub(super) options: &'a RenderOptions<'a>,
    pub(super) reads: &'a Cell<ClusterReads>,
}

impl Host for Functions<'_> {
    fn call(&self, name: &str, args: &[Value], run: &mut Run<'_>) -> Result<Value, Fault> {
        let helm = self.options.helm;
        if !helm.has_function(name) {
            return Err(Fault::new(format!(
                "function {name:?} not defined in helm {}",
                helm.version()
            )));
        }
        Ok(match (name, args) {
            ("include", [Value::Str(template), dot]) => run.render(template, dot)?.into(),
            ("tpl", [Value::Str(source), dot]) => {
                without_no_value(run.render_source("gotpl", source, dot)?).into()
            }
            ("required", [Value::Str(message), value]) => {
                if matches!(value, Value::Nil) || value.as_str() == Some("") {
                    return Err(Fault::new(&**message));
                }
                value.clone()
            }
            (
                "lookup",
                [
                    Value::Str(api_version),
                    Value::Str(kind),
                    Value::Str(namespace),
                    Value::Str(name),
                ],
            ) => self.lookup(api_version, kind, namespace, name)?,
            ("getHostByName", _) if self.options.enable_dns => {
                return Err(Fault::host(NeedsHelm(
                    "the chart calls getHostByName, and DNS is enabled",
                )));
            }
            ("getHostByName", _) => "".into(),
            (_, [Value::Str(text)]) if name.starts_with("from") => {
                Value::decoded(text, || Ok(decode(name, text)))?
            }
            (_, [value]) => self.encode(name, &value.to_data()?)?.into(),
            _ => return Err(Fault::new(format!("wrong arguments for {name}"))),
        })
    }
}

impl Functions<'_> {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Value, Fault> {
        self.reads.update(|reads| ClusterReads {
            lookup: true,
            ..reads
        });
        let found = self.options.lookup.map_or(Ok(None), |cluster| {
            cluster.lookup(api_version, kind, namespace, name)
        });
        let found = found.map_err(|error| {
            Fault::new(format!(
                "cannot look up {api_version} {kind} {namespace}/{name}: {error}"
            ))
        })?;
        Ok(found.map_or_else(|| Dict::new().into(), Value::with_int64))
    }

    /// Only the `must` forms fail. `toToml` returns its error as its result.
    fn encode(&self, function: &str, data: &Data) -> Result<String, Fault> {
        let exponents = self.options.helm.has_toml_exponents();
        match function {
            "toYaml" => Ok(to_yaml(data).unwrap_or_default()),
            "mustToYaml" => to_yaml(data).map_err(|error| Fault::new(error.to_string())),
            "toYamlPretty" => Ok(yaml::to_string(data, Dialect::Helmfile)
                .map(without_last_break)
                .unwrap_or_default()),
            _ if data.is_null() => Err(Fault::new("cannot encode nil as TOML")),
            "toToml" => Ok(toml::encode(data, exponents).unwrap_or_else(String::from)),
            _ => toml::encode(data, exponents).map_err(Fault::new),
        }
    }
}

pub(super) fn to_yaml(data: &Data) -> Result<String, yaml::WriteError> {
    yaml::to_string(data, Dialect::Helm).map(without_last_break)
}

fn without_last_break(mut text: String) -> String {
    if text.ends_with('\n') {
        text.pop();
    }
    text
}

/// No decoder fails: a map gets the error under `Error`, and a list as its only item.
fn decode(function: &str, text: &str) -> Value {
    let wants_list = function.ends_with("Array");
    let (parsed, prefix) = match function {
        "fromToml" => (toml::decode(text), ""),
        "fromJson" | "fromJsonArray" => (json::parse(text).map_err(|error| error.to_string()), ""),
        _ => (
            yaml::parse_go_string(text, Dialect::Helm).map_err(yaml_error),
            "error unmarshaling JSON: while decoding JSON: ",
        ),
    };
    let checked = parsed.and_then(|data| {
        let found = match data {
            Data::Null if wants_list => return Ok(Vec::new().into()),
            Data::Null => return Ok(Map::new().into()),
            Data::List(_) if wants_list => return Ok(data),
            Data::Map(_) if !wants_list => return Ok(data),
            Data::List(_) => "array",
            Data::Map(_) => "object",
            Data::Bool(_) => "bool",
            Data::Str(_) => "string",
            _ => "number",
        };
        let wanted = if wants_list {
            "[]interface {}"
        } else {
            "map[string]interface {}"
        };
        Err(format!(
            "{prefix}json: cannot unmarshal {found} into Go value of type {wanted}"
        ))
    });
    match checked {
        Ok(data) => Value::with_int64(data),
        Err(message) if wants_list => vec![Value::from(message)].into(),
        Err(message) => Dict::from_iter([("Error", message.into())]).into(),
    }
}

fn yaml_error(error: yaml::Error) -> String {
    match error.position.line {
        1 => format!("error converting YAML to JSON: yaml: {}", error.problem),
        line => format!(
            "error converting YAML to JSON: yaml: line {line}: {}",
            error.problem
        ),
    }
}
