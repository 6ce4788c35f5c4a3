//! Turns the custom resources of operators into the workloads that they stand for.
//!
//! A table says, for each kind, which sets of pods its operator makes. Each set becomes an object in
//! the form of a Deployment that keeps the resource's kind, so the rest of the plan treats it as any
//! other workload. A resource for which the table gives no containers stays as it is, and is then
//! named as not counted.

use std::path::{Path, PathBuf};

use davit_gocompat::yaml::{self, Dialect};
use davit_helmfile::Position;
use serde::Deserialize;
use serde_json::{Value, json};

use super::files;
use super::object::SourcedObject;
use super::substitute::{Scope, merge};
use crate::Error;

const BUILT_IN: &str = include_str!("operators.yaml");

/// The table of operators. Of two entries for one kind, the later counts.
pub(crate) struct Operators(Vec<Entry>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    group: String,
    kinds: Vec<String>,
    /// The `kind` and `name` of an object in the same namespace that the pods depend on too.
    #[serde(default, rename = "ref")]
    reference: Value,
    pods: Vec<Value>,
}

/// An item of [`Entry::pods`], with its references filled in.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct PodSet {
    name: Value,
    replicas: Value,
    min_replicas: Value,
    max_replicas: Value,
    max_surge: Value,
    max_unavailable: Value,
    job: Value,
    selector: Value,
    template: Vec<Value>,
}

impl Operators {
    /// The built-in table, and then the user's files.
    pub(crate) fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut entries = parse(BUILT_IN, Path::new("<built-in operators>"))?;
        for path in paths {
            entries.extend(parse(&files::read_text(path)?, files::name(path))?);
        }
        Ok(Self(entries))
    }

    /// Replaces each resource that the table knows by its workloads. What a resource refers to is
    /// looked for in `objects`, and then in `others`.
    pub(super) fn expand(
        &self,
        objects: &[SourcedObject],
        others: &[SourcedObject],
    ) -> Result<Vec<SourcedObject>, Error> {
        let mut expanded = Vec::with_capacity(objects.len());
        for object in objects {
            let mut entries = self.0.iter().rev();
            let found = entries
                .find(|entry| entry.group == object.group && entry.kinds.contains(&object.kind));
            let workloads = match found {
                Some(entry) => entry.workloads(object, objects.iter().rev().chain(others))?,
                None => None,
            };
            expanded.extend(workloads.unwrap_or_else(|| vec![object.clone()]));
        }
        Ok(expanded)
    }
}

fn parse(text: &str, file: &Path) -> Result<Vec<Entry>, Error> {
    let place = |line: usize| Position {
        file: file.into(),
        line: u32::try_from(line).ok(),
        column: None,
    };
    let documents = yaml::parse_nodes(text, Dialect::Kubernetes)
        .map_err(|error| Error::at(&place(error.position.line), error.problem.to_string()))?;
    let mut entries = Vec::new();
    for document in documents.iter().filter(|document| !document.is_null()) {
        let Some(nodes) = document.as_list() else {
            let problem = "expected a list of entries, each with `group`, `kinds` and `pods`";
            return Err(Error::at(&place(document.position.line), problem));
        };
        for node in nodes.iter() {
            let position = place(node.position.line);
            let entry = checked_entry(Value::from(&node.to_data()));
            entries.push(entry.map_err(|problem| Error::at(&position, problem))?);
        }
    }
    if entries.is_empty() {
        return Err(Error::new(format!(
            "{} describes no operator",
            file.display()
        )));
    }
    Ok(entries)
}

/// Reads an entry, and checks the keys of its sets of pods before any resource needs them.
fn checked_entry(stated: Value) -> Result<Entry, String> {
    let entry = serde_json::from_value::<Entry>(stated).map_err(|cause| cause.to_string())?;
    for (at, set) in entry.pods.iter().enumerate() {
        let mut keys = set
            .as_object()
            .cloned()
            .ok_or_else(|| format!("pods[{at}]: expected a map"))?;
        keys.retain(|key, path| {
            !(matches!(key.as_str(), "each" | "when" | "unless") && path.is_string())
        });
        let set = serde_json::from_value::<PodSet>(keys.into())
            .map_err(|cause| format!("pods[{at}]: {cause}"))?;
        if set.template.is_empty() || set.selector.is_null() {
            return Err(format!("pods[{at}]: needs a `selector` and a `template`"));
        }
    }
    Ok(entry)
}

impl Entry {
    /// `None` if the resource lacks what it takes to tell its pods.
    fn workloads<'a>(
        &self,
        resource: &SourcedObject,
        mut candidates: impl Iterator<Item = &'a SourcedObject>,
    ) -> Result<Option<Vec<SourcedObject>>, Error> {
        let mut scope = Scope {
            resource: &resource.body,
            referenced: &Value::Null,
            item: &Value::Null,
        };
        let wanted = scope.fill(&self.reference);
        if wanted["name"].is_string()
            && let Some(found) = candidates.find(|other| {
                wanted["kind"] == *other.kind
                    && wanted["name"] == *other.name
                    && other.namespace == resource.namespace
            })
        {
            scope.referenced = &found.body;
        }
        let sets: Vec<PodSet> =
            resource.decode_part("", scope.fill(&self.pods.as_slice().into()))?;
        Ok(sets.into_iter().map(|set| set.workload(resource)).collect())
    }
}

impl PodSet {
    fn workload(self, resource: &SourcedObject) -> Option<SourcedObject> {
        let mut template = json!({});
        self.template
            .into_iter()
            .for_each(|layer| merge(&mut template, layer));
        template.pointer("/spec/containers/0")?;
        let selector = self
            .selector
            .as_object()
            .filter(|labels| !labels.is_empty())?;
        let label = |(key, value): (&String, &Value)| {
            Some((
                key.clone(),
                Value::from(value.as_str()?.trim_end_matches('*')),
            ))
        };
        let labels = Value::Object(selector.iter().filter_map(label).collect());
        merge(&mut template, json!({"metadata": {"labels": labels}}));
        let name = match self.name.as_str() {
            Some(set) => format!("{}-{set}", resource.name),
            None => resource.name.clone(),
        };
        let mut spec = json!({
            "replicas": product(&self.replicas),
            "minReplicas": product(&self.min_replicas),
            "maxReplicas": product(&self.max_replicas),
            "selector": {"matchLabels": selector},
            "template": template,
        });
        if self.job == true {
            spec["parallelism"] = Some(product(&self.replicas))
                .filter(|count| !count.is_null())
                .unwrap_or(1.into());
        }
        if !self.max_surge.is_null() {
            spec["strategy"] = json!({"rollingUpdate": {"maxSurge": self.max_surge, "maxUnavailable": self.max_unavailable}});
        }
        let metadata =
            json!({"name": name, "annotations": resource.body["metadata"]["annotations"]});
        let body = json!({"metadata": metadata, "spec": spec});
        let quoted = SourcedObject::new(body, &resource.namespace, resource.origin.clone());
        Some(SourcedObject {
            name,
            body: quoted.body,
            is_derived: true,
            ..resource.clone()
        })
    }
}

/// A count, or the product of a list of counts. What is no count is passed on, to be reported as
/// the replicas of any workload are.
fn product(stated: &Value) -> Value {
    let Value::Array(factors) = stated else {
        return stated.clone();
    };
    match factors
        .iter()
        .find(|factor| !factor.as_f64().is_some_and(|count| count >= 0.0))
    {
        Some(bad) => bad.clone(),
        None if factors.is_empty() => Value::Null,
        None => factors
            .iter()
            .filter_map(Value::as_f64)
            .product::<f64>()
            .into(),
    }
}
