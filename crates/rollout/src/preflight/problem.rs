//! What the API server objects to, and what can be done about it. Pure.

use davit_kube::{Error, ErrorKind};

/// A longer value in an error is a dump of half the object.
const LONGEST_VALUE: usize = 100;

/// Why a write would fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The cluster does not serve this kind, given by its group and name.
    UnknownKind(String, String),
    /// The same, for an object of the revision that helm starts from.
    UnknownOldKind(String, String),
    /// This namespace does not exist.
    NoNamespace(String),
    /// A field is unknown, or its value is not valid.
    Invalid,
    /// A field cannot change.
    Immutable,
    /// Another field manager owns a field.
    Conflict,
    /// The object exists, and is not the release's.
    NotOwned,
    /// Another release of the run creates the object too.
    DeclaredTwice,
    /// A node port or a cluster address is taken.
    Allocated,
    /// The user lacks a right.
    Rights,
    /// Pod Security admission denies it.
    PodSecurity,
    /// It breaks a LimitRange, or lacks a request that a quota demands.
    Limits,
    /// A quota is used up.
    Quota,
    /// A ValidatingAdmissionPolicy denies it. This is the kind of the policy's parameters.
    Policy(Option<String>),
    /// An admission webhook denies it.
    Webhook,
    /// helm's record would be too large.
    TooLarge,
    /// The dry run says nothing of the real write.
    Unknown,
}

/// Why one object, or a release as a whole, would not be written.
#[derive(Clone, Debug)]
pub struct Problem {
    /// What sort it is.
    pub cause: Cause,
    /// What the server said. It is not masked.
    pub message: String,
    /// Whether the object exists, so that its state in the cluster has a part in the problem.
    pub is_update: bool,
    /// Whether it concerns the workload's pods, and not the workload.
    pub is_of_pod: bool,
}

impl Problem {
    /// A problem with a new object.
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            is_update: false,
            is_of_pod: false,
        }
    }

    /// Classifies the answer to a request for an object in `namespace`.
    pub(super) fn of(error: &Error, namespace: &str) -> Self {
        let text = error.message();
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let cause = match error.kind() {
            _ if has(&[
                "does not support dry run",
                "failed calling webhook",
                "conversion webhook",
            ]) =>
            {
                Cause::Unknown
            }
            _ if has(&["admission webhook"]) && is_about_dry_runs(text) => Cause::Unknown,
            _ if has(&["admission webhook"]) => Cause::Webhook,
            _ if has(&["ValidatingAdmissionPolicy"]) && has(&["denied request"]) => {
                Cause::Policy(None)
            }
            _ if has(&[
                "failed to create typed patch object",
                "strict decoding error",
            ]) =>
            {
                Cause::Invalid
            }
            ErrorKind::NotFound if text.starts_with("namespaces \"") => {
                Cause::NoNamespace(namespace.to_owned())
            }
            ErrorKind::Conflict if has(&["Apply failed with"]) => Cause::Conflict,
            ErrorKind::Forbidden if has(&["violates PodSecurity"]) => Cause::PodSecurity,
            ErrorKind::Forbidden if has(&["exceeded quota"]) => Cause::Quota,
            ErrorKind::Forbidden if has(&["failed quota", "usage per", "ratio per"]) => {
                Cause::Limits
            }
            ErrorKind::Forbidden if has(&["\" cannot ", "attempting to grant RBAC"]) => {
                Cause::Rights
            }
            ErrorKind::Forbidden if has(&["can be resized"]) => Cause::Immutable,
            ErrorKind::Invalid if has(&["already allocated"]) => Cause::Allocated,
            ErrorKind::Invalid if has(&IMMUTABLE) => Cause::Immutable,
            ErrorKind::Invalid
                if error
                    .status()
                    .is_some_and(|status| matches!(status.code, 400 | 413 | 422)) =>
            {
                Cause::Invalid
            }
            _ => Cause::Unknown,
        };
        let by_field = matches!(cause, Cause::Invalid | Cause::Immutable | Cause::Allocated);
        let fields = by_field.then(|| fields_of(error)).flatten();
        Self::new(
            cause,
            fields.unwrap_or_else(|| text.split_whitespace().collect::<Vec<_>>().join(" ")),
        )
    }

    /// What to do about it.
    pub(super) fn remedy(&self) -> &'static str {
        match self.cause {
            Cause::UnknownKind(..) => {
                "Use an API version that the cluster serves, or install the definition first: select its release too, or name it in `needs`"
            }
            Cause::UnknownOldKind(..) => {
                "helm cannot go on from that revision: install the definition again, or rewrite the revision with the helm-mapkubeapis plugin"
            }
            Cause::NoNamespace(_) => {
                "Create the namespace, or set `createNamespace: true` on a release in it"
            }
            Cause::Invalid => "Correct the chart or its values",
            Cause::Immutable => {
                "Keep the old value, give the object a new name, or delete it first"
            }
            Cause::Conflict => {
                "`forceConflicts: true` on the release takes the field back; or leave the field out of the chart"
            }
            Cause::NotOwned => "Rename or delete it, or adopt it with --take-ownership",
            Cause::DeclaredTwice => "Leave it out of one of them",
            Cause::Allocated => "Choose another, or let the cluster choose",
            Cause::Rights => "Grant that right, or run as a user who has it",
            Cause::PodSecurity => {
                "Change the pod's securityContext, or the namespace's pod-security.kubernetes.io/enforce label"
            }
            Cause::Limits => "Set requests and limits that the namespace allows",
            Cause::Quota => "Raise the quota, or ask for less",
            Cause::Policy(_) | Cause::Webhook => {
                "Change the object to meet the policy, or get an exception from it"
            }
            Cause::TooLarge => "Leave files out with .helmignore, or split the chart",
            Cause::Unknown => "",
        }
    }
}

/// How Kubernetes' validation says that a field cannot change.
const IMMUTABLE: [&str; 7] = [
    "immutable",
    "Forbidden: updates to",
    "may not change",
    "may not be changed",
    "cannot change",
    "can not be less than",
    "updates to parameters are forbidden",
];

fn is_about_dry_runs(text: &str) -> bool {
    text.to_lowercase()
        .replace(['-', ' '], "")
        .contains("dryrun")
}

/// Each field that the server names, with its complaint.
fn fields_of(error: &Error) -> Option<String> {
    let causes = &error.status()?.details.as_ref()?.causes;
    let named = causes.iter().filter(|cause| !cause.field.is_empty());
    let lines: Vec<_> = named
        .map(|cause| format!("{}: {}", cause.field, without_dump(&cause.message)))
        .collect();
    (!lines.is_empty()).then(|| lines.join("; "))
}

/// `Invalid value: VALUE: COMPLAINT` without a value that is a structure, or long.
fn without_dump(message: &str) -> &str {
    let Some(rest) = message.strip_prefix("Invalid value: ") else {
        return message;
    };
    let end = ["}: ", "]: ", "\": "]
        .iter()
        .filter_map(|end| Some(rest.rfind(end)? + end.len()))
        .max();
    match end {
        Some(end) if end > LONGEST_VALUE || rest[..end].contains('{') => &rest[end..],
        _ => message,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problem(code: u16, status: &serde_json::Value) -> Problem {
        let error = Error::from_response(code.try_into().unwrap(), status.to_string().as_bytes());
        Problem::of(&error, "shop")
    }

    #[test]
    fn a_webhook_that_cannot_judge_a_dry_run_refuses_nothing() {
        for (code, message, cause) in [
            (
                400,
                r#"admission webhook "a.test" does not support dry run"#,
                Cause::Unknown,
            ),
            (
                403,
                r#"admission webhook "a.test" denied the request: Dry-run is off"#,
                Cause::Unknown,
            ),
            (
                500,
                r#"Internal error occurred: failed calling webhook "a.test": refused"#,
                Cause::Unknown,
            ),
            (
                403,
                r#"admission webhook "a.test" denied the request: no"#,
                Cause::Webhook,
            ),
        ] {
            assert_eq!(
                problem(code, &json!({"message": message})).cause,
                cause,
                "{message}"
            );
        }
    }

    #[test]
    fn the_value_of_an_immutable_structure_is_left_out() {
        let message = r#"Invalid value: {"env":"hunter2"}: field is immutable"#;
        let causes = json!([{"field": "spec.template", "message": message}]);
        let found = problem(
            422,
            &json!({"message": message, "details": {"causes": causes}}),
        );
        assert_eq!(
            (found.cause, &*found.message),
            (Cause::Immutable, "spec.template: field is immutable")
        );
    }
}
