//! Whether what a dry run finds now will still hold at the release's turn. Pure.

use std::sync::Arc;

use super::problem::{Cause, Problem};
use crate::diff::{Check, is_built_in};
use crate::manifest::Object;

const ADMISSION: &str = "admissionregistration.k8s.io";

/// What the write of one release may change in its cluster.
#[derive(Default)]
pub struct Footprint {
    /// How messages name the release.
    pub release: String,
    /// The objects that it creates, changes or deletes.
    pub objects: Vec<Arc<Object>>,
    /// The objects of `crds/` that are written, which happens before helm maps any kind.
    pub crds: Vec<Arc<Object>>,
    /// The chart's hooks that run.
    pub hooks: Vec<Arc<Object>>,
    /// Whether it may do anything at all: it runs commands, or cannot be rendered yet.
    pub is_unbounded: bool,
}

impl Footprint {
    fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .chain(&self.crds)
            .chain(&self.hooks)
            .map(|object| &**object)
    }

    fn has(&self, is_wanted: impl Fn(&Object) -> bool) -> bool {
        self.all().any(is_wanted)
    }

    /// A pod with a ServiceAccount of its own may write to the cluster, as an operator or a job that runs
    /// kubectl does.
    fn runs_controller(&self) -> bool {
        self.has(has_account)
    }

    /// Whether one of the hooks that precede its objects may write to the cluster.
    fn prepares_by_hook(&self) -> bool {
        let is_early = |hook: &Object| hook.hook_events().any(|event| event.starts_with("pre-"));
        self.hooks
            .iter()
            .any(|hook| is_early(hook) && has_account(hook))
    }
}

fn has_account(object: &Object) -> bool {
    let named = |field: &str| object.pod().and_then(|pod| pod["spec"][field].as_str());
    named("serviceAccountName")
        .or(named("serviceAccount"))
        .is_some_and(|name| !matches!(name, "" | "default"))
}

fn defines(object: &Object, group: &str, kind: &str) -> bool {
    let spec = &object.body["spec"];
    spec["group"] == group
        && (object.id.kind == "APIService"
            || (object.id.kind == "CustomResourceDefinition" && spec["names"]["kind"] == kind))
}

fn is_namespace(object: &Object, name: &str) -> bool {
    object.is("", "Namespace") && object.id.name == name
}

fn sets_limits(object: &Object, namespace: &str) -> bool {
    (object.is("", "LimitRange") || object.is("", "ResourceQuota"))
        && object.id.namespace == namespace
}

/// Whether the object is among the rules by which the cluster admits those of a namespace.
fn is_rule(object: &Object, namespace: &str) -> bool {
    object.id.group == ADMISSION
        || is_namespace(object, namespace)
        || sets_limits(object, namespace)
}

/// What happens in a run between now and the write of one release.
pub struct Outlook<'a> {
    /// The release's own write.
    pub own: &'a Footprint,
    /// The writes that end before it starts.
    pub earlier: Vec<&'a Footprint>,
    /// The namespaces that releases of the run create.
    pub new_namespaces: Vec<&'a str>,
    /// Definitions that the run may have written a moment ago, and that take some time to be served.
    pub new_definitions: Vec<Arc<Object>>,
    /// Whether the user who checks is the one who will write. A reviewer may lack rights that the
    /// deployer has.
    pub is_writer: bool,
}

impl Outlook<'_> {
    /// The verdict on an object, or with `None` on the release as a whole, which is in `namespace`.
    pub fn judge(
        &self,
        object: Option<&Object>,
        namespace: &str,
        problem: Option<&Problem>,
    ) -> Check {
        let namespace = object.map_or(namespace, |object| &object.id.namespace);
        let Some(problem) = problem else {
            let changes_rules = |other: &Object| {
                is_rule(other, namespace)
                    || object
                        .is_some_and(|object| defines(other, &object.id.group, &object.id.kind))
            };
            return match self
                .earlier
                .iter()
                .find(|earlier| earlier.has(changes_rules))
            {
                Some(earlier) => Check::Unchecked(format!(
                    "release {} first changes the rules that apply to it",
                    earlier.release
                )),
                None => Check::Accepted,
            };
        };
        let subject = if problem.is_of_pod { "its pod: " } else { "" };
        let found = format!("{subject}{}", problem.message.trim_end_matches('.'));
        let earlier = || {
            self.earlier
                .iter()
                .find(|earlier| may_cure(earlier, false, object, namespace, problem))
        };
        Check::Unchecked(match &problem.cause {
            Cause::Unknown => found,
            Cause::Rights if !self.is_writer => {
                "a dry run needs the right to write, which this user lacks".to_owned()
            }
            Cause::NoNamespace(name) if self.new_namespaces.contains(&name.as_str()) => {
                format!("namespace {name} does not exist yet")
            }
            Cause::UnknownKind(group, kind)
                if self
                    .new_definitions
                    .iter()
                    .any(|new| defines(new, group, kind)) =>
            {
                format!("the cluster does not serve {kind} yet")
            }
            _ if may_cure(self.own, true, object, namespace, problem) => {
                format!("{found}; but the release's own hooks or objects may change that")
            }
            _ => match earlier() {
                Some(earlier) => format!(
                    "{found}; but release {} comes first, and may change that",
                    earlier.release
                ),
                None => return Check::Refused(format!("{found}. {}", problem.remedy())),
            },
        })
    }
}

/// Whether a write could make the problem go away. `is_own` says that it is that of the object's release.
fn may_cure(
    write: &Footprint,
    is_own: bool,
    object: Option<&Object>,
    namespace: &str,
    problem: &Problem,
) -> bool {
    let is_hook = object.is_some_and(Object::is_hook);
    let is_other = |other: &Object| object.is_none_or(|object| !std::ptr::eq(object, other));
    let has = |is_wanted: &dyn Fn(&Object) -> bool| {
        write.has(|other| is_other(other) && is_wanted(other))
    };
    let is_custom = |other: &Object| !is_built_in(&other.id.group);
    // The release's own pods start after its objects are written, unless they belong to an early hook.
    let runs_code = if is_own && !is_hook {
        write.prepares_by_hook()
    } else {
        write.runs_controller()
    };
    // helm maps kinds, checks ownership and stores its record before it runs a hook or writes an object.
    let is_too_late = is_own && !is_hook;
    match &problem.cause {
        Cause::TooLarge | Cause::DeclaredTwice => false,
        Cause::UnknownKind(group, _) | Cause::UnknownOldKind(group, _) if is_built_in(group) => {
            false
        }
        Cause::Invalid if !problem.is_update && !object.is_some_and(is_custom) => false,
        _ if write.is_unbounded => true,
        Cause::UnknownKind(group, kind) | Cause::UnknownOldKind(group, kind) if is_too_late => {
            write.crds.iter().any(|other| defines(other, group, kind))
        }
        Cause::UnknownKind(group, kind) | Cause::UnknownOldKind(group, kind) => {
            runs_code || has(&|other| defines(other, group, kind) || is_custom(other))
        }
        _ if is_own && object.is_none() => false,
        Cause::NotOwned => !is_own && write.prepares_by_hook(),
        Cause::Invalid | Cause::Immutable | Cause::Conflict => {
            let custom = object.filter(|object| is_custom(object));
            write.prepares_by_hook()
                || custom.is_some_and(|object| {
                    runs_code || has(&|other| defines(other, &object.id.group, &object.id.kind))
                })
                || (object.is_some_and(|object| object.is("", "PersistentVolumeClaim"))
                    && has(&|other| other.id.kind == "StorageClass"))
        }
        Cause::NoNamespace(name) => {
            runs_code || has(&|other| is_namespace(other, name) || (!is_own && is_custom(other)))
        }
        Cause::Allocated => has(&|other| other.is("", "Service")),
        Cause::Rights => {
            write.prepares_by_hook()
                || has(&|other| other.id.group == "rbac.authorization.k8s.io" && !is_own)
                || (is_own
                    && problem.message.contains("attempting to grant")
                    && has(&|other| other.id.kind.ends_with("Role")))
        }
        Cause::PodSecurity => {
            write.prepares_by_hook() || has(&|other| is_namespace(other, namespace))
        }
        Cause::Limits => has(&|other| sets_limits(other, namespace)),
        Cause::Quota => has(&|other| {
            let is_alike = object.is_some_and(|object| {
                object.id.kind == other.id.kind || (object.pod().is_some() && other.pod().is_some())
            });
            sets_limits(other, namespace)
                || (other.id.namespace == namespace && is_alike && (!is_own || problem.is_of_pod))
        }),
        Cause::Policy(parameters) => {
            has(&|other| is_rule(other, namespace) || parameters.as_ref() == Some(&other.id.kind))
        }
        // A webhook is a program, and may look at anything.
        Cause::Webhook => {
            let misses_something = ["not found", "not exist", "already"]
                .iter()
                .any(|words| problem.message.contains(words));
            runs_code
                || has(&|other| {
                    !is_own || misses_something || is_rule(other, namespace) || is_custom(other)
                })
        }
        Cause::Unknown => true,
    }
}
