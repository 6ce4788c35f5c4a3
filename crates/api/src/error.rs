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
            field: format!("{parent}.{}", self.field),
            ..self
        }
    }

    pub(crate) fn of(self, object: impl Into<String>) -> Error {
        Error {
            object: object.into(),
            field: self.field,
            problem: self.problem,
        }
    }
}
