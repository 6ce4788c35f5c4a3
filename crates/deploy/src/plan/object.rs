//! Kubernetes objects of the kinds that bear on capacity, each with where it came from.

use std::sync::Arc;

use davit_capacity::Labels;
use davit_helmfile::Position;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

/// Where an object was read from, for error messages.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Cluster,
    File(Position),
    Release {
        /// An index into the planned releases.
        index: usize,
        id: String,
        position: Position,
        template: Option<String>,
    },
}

/// A Kubernetes object as JSON, with its origin.
#[derive(Clone, Debug)]
pub(crate) struct SourcedObject {
    pub(super) group: String,
    pub(super) kind: String,
    /// The namespace that it states, or else the default one. Meaningless for a cluster-scoped kind.
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) body: Arc<Value>,
    pub(super) origin: Origin,
    /// Whether it stands for pods that an operator makes. It then has the kind of the operator's
    /// resource, and the body of a Deployment.
    pub(super) is_derived: bool,
}

impl SourcedObject {
    pub(super) fn new(mut body: Value, default_namespace: &str, origin: Origin) -> Self {
        // What a CSINode calls `allocatable` is a plain number.
        if body["kind"] != super::kinds::CSI_NODE.1 {
            quote_quantities(&mut body);
        }
        let text = |pointer| {
            body.pointer(pointer)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
        };
        let group = text("/apiVersion").and_then(|version| version.split_once('/'));
        let name = text("/metadata/name").or(text("/metadata/generateName"));
        Self {
            group: group.map_or("", |(group, _)| group).to_owned(),
            kind: text("/kind").unwrap_or_default().to_owned(),
            namespace: text("/metadata/namespace")
                .unwrap_or(default_namespace)
                .to_owned(),
            name: name.unwrap_or_default().to_owned(),
            body: Arc::new(body),
            origin,
            is_derived: false,
        }
    }

    pub(super) fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind == kind && self.group == group
    }

    pub(super) fn makes_pods(&self) -> bool {
        self.is_derived || super::kinds::WORKLOADS.iter().any(|&kind| self.is(kind))
    }

    /// `namespace/Kind/name`.
    pub(super) fn id(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.kind, self.name)
    }

    /// The index of its release.
    pub(super) fn release(&self) -> Option<usize> {
        match self.origin {
            Origin::Release { index, .. } => Some(index),
            Origin::Cluster | Origin::File(_) => None,
        }
    }

    /// The value at a JSON pointer. As for the API server, `null` is absent.
    pub(super) fn get(&self, pointer: &str) -> Option<&Value> {
        self.body.pointer(pointer).filter(|value| !value.is_null())
    }

    pub(super) fn text(&self, pointer: &str) -> Option<&str> {
        self.get(pointer)?.as_str()
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.body["metadata"]["annotations"][key].as_str()
    }

    /// The entries of the map at a JSON pointer whose values are text, as those of labels are.
    pub(super) fn strings(&self, pointer: &str) -> Labels {
        let stated = self
            .get(pointer)
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        stated
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect()
    }

    /// A count, such as that of replicas.
    pub(super) fn count(&self, pointer: &str) -> Result<Option<u32>, Error> {
        let whole = |value: &Value| {
            let number = value.as_f64().filter(|number| number.fract() == 0.0);
            let number = number.filter(|number| (0.0..=f64::from(i32::MAX)).contains(number));
            let problem = || format!("{value} is not a whole number from 0 to {}", i32::MAX);
            number
                .map(|number| number as u32)
                .ok_or_else(|| self.invalid(pointer, &problem()))
        };
        self.get(pointer).map(whole).transpose()
    }

    pub(super) fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        davit_api::decode(Value::clone(&self.body)).map_err(|error| self.error(error))
    }

    /// Reads `part`, which stands at `pointer` in this object.
    pub(super) fn decode_part<T: DeserializeOwned>(
        &self,
        pointer: &str,
        part: Value,
    ) -> Result<T, Error> {
        davit_api::decode(part).map_err(|error| {
            let field = error.field.trim_start_matches('.');
            self.invalid(
                format!("{pointer}/{field}").trim_end_matches('/'),
                &error.problem,
            )
        })
    }

    /// A problem with the field at a JSON pointer.
    pub(super) fn invalid(&self, pointer: &str, problem: &str) -> Error {
        self.error(format!(
            "{} {}: {}: {problem}",
            self.kind,
            self.name,
            field_path(pointer)
        ))
    }

    /// A problem whose text already names the object.
    pub(super) fn error(&self, problem: impl std::fmt::Display) -> Error {
        match &self.origin {
            Origin::Cluster => Error::new(format!("in the cluster: {problem}")),
            Origin::File(position) => Error::at(position, problem.to_string()),
            Origin::Release {
                id,
                position,
                template,
                ..
            } => {
                let template = template
                    .as_ref()
                    .map(|path| format!("{path}: "))
                    .unwrap_or_default();
                Error::at(position, format!("release {id}: {template}{problem}"))
            }
        }
    }
}

/// `/spec/replicas` as `spec.replicas`.
pub(super) fn field_path(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

/// Turns numeric quantities into strings. The API server takes `cpu: 0.5` for
/// `cpu: "0.5"`, but the types of `k8s_openapi` do not.
fn quote_quantities(value: &mut Value) {
    const QUANTITY_MAPS: [&str; 10] = [
        "allocatable",
        "capacity",
        "default",
        "defaultRequest",
        "hard",
        "limits",
        "max",
        "min",
        "podFixed",
        "requests",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(quote_quantities),
        Value::Object(fields) => {
            for (key, field) in fields {
                if let (true, Value::Object(amounts)) =
                    (QUANTITY_MAPS.contains(&key.as_str()), &mut *field)
                {
                    for amount in amounts.values_mut().filter(|amount| amount.is_number()) {
                        *amount = amount.to_string().into();
                    }
                }
                quote_quantities(field);
            }
        }
        _ => {}
    }
}
