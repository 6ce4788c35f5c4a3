/// A Kubernetes object that cannot be used as it is written. Trying again will not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {problem}")]
pub struct Error {
    /// The object, such as `NodePool general` or `Pod shop/web-0`.
    pub object: String,
    /// The path of the field, such as `spec.limits.cpu`.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

/// A problem with a field of an object that the caller will name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FieldError {
    field: String,
    problem: String,
}

impl FieldError {
    pub(crate) fn new(field: impl Into<String>, problem: impl ToString) -> Self {
        Self {
            field: field.into(),
            problem: problem.to_string(),
        }
    }

    /// The same problem, seen from the struct that holds this one at `parent`.
    pub(crate) fn under(self, parent: impl std::fmt::Display) -> Self {
        Self {
            field: match self.field.as_str() {
                "" => parent.to_string(),
                field => format!("{parent}.{field}"),
            },
            ..self
        }
    }

    pub(crate) fn of_resource<K: kube::Resource<DynamicType = ()>>(self, object: &K) -> Error {
        self.of(describe(&K::kind(&()), object.meta()))
    }

    pub(crate) fn of(self, object: impl Into<String>) -> Error {
        Error {
            object: object.into(),
            field: self.field,
            problem: self.problem,
        }
    }
}

/// `Kind name` or `Kind namespace/name`.
pub(crate) fn describe(kind: &str, metadata: &kube::core::ObjectMeta) -> String {
    let name = metadata.name.as_deref().unwrap_or("without a name");
    match &metadata.namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

/// Fails on the first of the unknown fields of the struct at `parent`.
pub(crate) fn no_unknown(parent: &str, fields: &crate::Unknown) -> Result<(), FieldError> {
    let unknown = |field| FieldError::new(format!("{parent}.{field}"), "is not a known field");
    fields.keys().next().map(unknown).map_or(Ok(()), Err)
}

/// Converts each item of the list at `field`, naming the index of one that fails.
pub(crate) fn each<'a, T: 'a, U>(
    field: &str,
    items: impl IntoIterator<Item = &'a T>,
    convert: impl Fn(&'a T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let numbered = items.into_iter().enumerate();
    numbered
        .map(|(at, item)| convert(item).map_err(|error| error.under(format_args!("{field}[{at}]"))))
        .collect()
}
