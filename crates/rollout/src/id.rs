//! The identity of a release.

use std::fmt;

/// Where a release lives. Two equal ids name the same release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ReleaseId {
    /// The kube context, if it is not the current one.
    pub context: Option<String>,
    /// The namespace, with the context's default filled in.
    pub namespace: String,
    /// helm's name for the release.
    pub name: String,
}

/// A name that helm or Kubernetes would refuse.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    /// The release's name.
    #[error("{0:?} is not a release name: use at most 53 lowercase letters, digits, `-` and `.`")]
    Release(String),
    /// The namespace.
    #[error("{0:?} is not a namespace: use at most 63 lowercase letters, digits and `-`")]
    Namespace(String),
}

impl ReleaseId {
    /// Checks the names, so that neither can pass for a flag, a path or part of a selector.
    pub fn new(
        context: Option<String>,
        namespace: String,
        name: String,
    ) -> Result<Self, InvalidName> {
        if name.len() > 53 || !name.split('.').all(is_label) {
            return Err(InvalidName::Release(name));
        }
        if namespace.len() > 63 || !is_label(&namespace) {
            return Err(InvalidName::Namespace(namespace));
        }
        Ok(Self {
            context,
            namespace,
            name,
        })
    }

    /// Whether both have one namespace and name. In one cluster they are then the same release,
    /// whichever kube contexts lead to it.
    pub fn has_same_name(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.name == other.name
    }
}

fn is_label(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && text.bytes().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(context) = &self.context {
            write!(f, "{context}/")?;
        }
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_names_that_could_be_read_as_something_else() {
        for name in [
            "--help",
            "-n",
            "a,b",
            "a)",
            "../a",
            "",
            "A",
            &"a".repeat(54),
        ] {
            assert!(
                ReleaseId::new(None, "shop".into(), name.into()).is_err(),
                "{name}"
            );
        }
        assert!(ReleaseId::new(None, "a.b".into(), "web".into()).is_err());
        assert!(ReleaseId::new(None, "shop".into(), "web-1.v2".into()).is_ok());
    }
}
