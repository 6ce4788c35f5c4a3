use davit_capacity::{Labels, NodeTerm, Requirement, Selector, keys};
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::Error;
use crate::error::{FieldError, each};

fn requirement(
    key: &str,
    operator: &str,
    values: Option<&Vec<String>>,
) -> Result<Requirement, FieldError> {
    Requirement::new(key, operator, values.into_iter().flatten())
        .map_err(|error| FieldError::new("", error))
}

/// Reads the label selector at `field` of `object`.
pub fn selector(object: &str, field: &str, stated: &LabelSelector) -> Result<Selector, Error> {
    label_selector(Some(stated)).map_err(|error| error.under(field).of(object))
}

/// An absent selector matches nothing, and an empty one everything.
pub(super) fn label_selector(selector: Option<&LabelSelector>) -> Result<Selector, FieldError> {
    let Some(selector) = selector else {
        return Ok(Selector::nothing());
    };
    let mut all = selector
        .match_labels
        .as_ref()
        .map(Selector::from_labels)
        .unwrap_or_default();
    all.0.extend(each(
        "matchExpressions",
        selector.match_expressions.iter().flatten(),
        |e| requirement(&e.key, &e.operator, e.values.as_ref()),
    )?);
    Ok(all)
}

/// Adds `key OPERATOR (the pod's own value)` for each of the keys that the pod has. The API server
/// has done so already for a stored pod, but not for a template.
pub(super) fn add_label_keys(
    selector: &mut Selector,
    keys: Option<&Vec<String>>,
    operator: davit_capacity::Operator,
    labels: &Labels,
) {
    for (key, value) in keys
        .into_iter()
        .flatten()
        .filter_map(|key| labels.get_key_value(key))
    {
        let own = Requirement {
            operator,
            ..Requirement::one_of(key, [value])
        };
        if !selector.0.contains(&own) {
            selector.0.push(own);
        }
    }
}

/// An empty term matches nothing.
pub(super) fn node_term(term: &NodeSelectorTerm) -> Result<NodeTerm, FieldError> {
    let convert = |e: &NodeSelectorRequirement| requirement(&e.key, &e.operator, e.values.as_ref());
    let mut all = each(
        "matchExpressions",
        term.match_expressions.iter().flatten(),
        convert,
    )?;
    all.extend(each(
        "matchFields",
        term.match_fields.iter().flatten(),
        |field| {
            if field.key == keys::NODE_NAME {
                convert(field)
            } else {
                Err(FieldError::new("key", "only metadata.name can be matched"))
            }
        },
    )?);
    Ok(if all.is_empty() {
        Selector::nothing()
    } else {
        Selector(all)
    })
}

pub(super) fn node_terms(selector: &NodeSelector) -> Result<Vec<NodeTerm>, FieldError> {
    if selector.node_selector_terms.is_empty() {
        return Err(FieldError::new(
            "nodeSelectorTerms",
            "at least one term is needed",
        ));
    }
    each(
        "nodeSelectorTerms",
        &selector.node_selector_terms,
        node_term,
    )
}
