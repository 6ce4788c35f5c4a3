//! Cuts rendered templates into documents, tells hooks apart, and puts both in helm's order.

use davit_gocompat::yaml::{self, Dialect, Position};
use davit_gocompat::{Data, Text};

use crate::metadata::scalar_text;
use crate::{Excerpt, Helm, RenderError};

/// One YAML document of a release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    /// The template that made it, such as `shop/charts/db/templates/service.yaml`.
    pub path: Text,
    /// Its `kind`. Empty for a document that holds only comments.
    pub kind: String,
    /// Its `metadata.name`.
    pub name: String,
    /// The document, without `---`.
    pub text: String,
}

/// A document with a `helm.sh/hook` annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// The document.
    pub manifest: Manifest,
    /// When it runs.
    pub events: Vec<HookEvent>,
    /// `helm.sh/hook-weight`.
    pub weight: i64,
}

/// When a [`Hook`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the variants are helm's event names")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreDelete,
    PostDelete,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    Test,
}

impl HookEvent {
    /// The name in annotations and in a stored release, such as `pre-install`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::Test => "test",
        }
    }

    fn parse(name: &str) -> Option<Self> {
        use HookEvent::*;
        let name = name.trim().to_lowercase();
        let all = [
            PreInstall,
            PostInstall,
            PreDelete,
            PostDelete,
            PreUpgrade,
            PostUpgrade,
            PreRollback,
            PostRollback,
            Test,
        ];
        all.into_iter()
            .find(|event| event.as_str() == name)
            .or((name == "test-success").then_some(Test))
    }
}

/// Kinds in the order of installation. All others follow, by name.
const INSTALL_ORDER: [&str; 38] = [
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "SecretList",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleList",
    "ClusterRoleBinding",
    "ClusterRoleBindingList",
    "Role",
    "RoleList",
    "RoleBinding",
    "RoleBindingList",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    // helm 3 does not know the last two.
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// Sorts the documents of `files`, each a template's path and its output.
pub(crate) fn sort(
    mut files: Vec<(Text, String)>,
    helm: &Helm,
) -> Result<(Vec<Manifest>, Vec<Hook>), RenderError> {
    files.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    let (mut manifests, mut hooks) = (Vec::new(), Vec::new());
    for (path, output) in &files {
        for text in split(output, helm) {
            let head = Head::read(text).map_err(|cause| bad_document(path, output, text, cause))?;
            let manifest = Manifest {
                path: path.clone(),
                kind: head.kind,
                name: head.name,
                text: text.to_owned(),
            };
            let Some(names) = head.hook else {
                manifests.push(manifest);
                continue;
            };
            match names.split(',').map(HookEvent::parse).collect() {
                Some(events) => hooks.push(Hook {
                    manifest,
                    events,
                    weight: head.weight,
                }),
                None => tracing::warn!(
                    "{path}: helm leaves out {} {}, for its unknown hook {names:?}",
                    manifest.kind,
                    manifest.name
                ),
            }
        }
    }
    let known = &INSTALL_ORDER[..INSTALL_ORDER.len() - if helm.is_4() { 0 } else { 2 }];
    let rank = |manifest: &Manifest| match known.iter().position(|kind| *kind == manifest.kind) {
        Some(rank) => (rank, String::new()),
        None => (known.len(), manifest.kind.clone()),
    };
    manifests.sort_by_cached_key(rank);
    hooks.sort_by_cached_key(|hook| rank(&hook.manifest));
    Ok((manifests, hooks))
}

/// Makes the error's line count from the start of the template's output, of which `document` is a slice.
fn bad_document(path: &str, output: &str, document: &str, mut cause: yaml::Error) -> RenderError {
    let start = document.as_ptr().addr() - output.as_ptr().addr();
    cause.position.line += output[..start].matches('\n').count();
    RenderError::Manifest {
        path: path.into(),
        excerpt: Box::new(Excerpt {
            lines: davit_gocompat::text::lines_up_to(output, cause.position.line),
            is_of_secret: document
                .lines()
                .any(|line| line.contains("kind") && line.contains("Secret")),
        }),
        cause,
    }
}

/// Cuts at each `---` that starts a line, whatever follows it. Before 4.2.4 a cut swallows the
/// white space after it, so that a second `---` right behind is no cut.
pub(crate) fn split<'a>(text: &'a str, helm: &Helm) -> Vec<&'a str> {
    let is_space = |c: char| c.is_ascii_whitespace();
    let mut documents = Vec::new();
    let mut rest = text.trim_start();
    let mut cut = rest.strip_prefix("---").map(|after| ("", after));
    loop {
        if let Some((before, after)) = cut {
            if helm.cuts_at_marker_only() {
                documents.push(before);
                rest = after;
            } else {
                documents.push(before.trim_end_matches(is_space));
                rest = after.trim_start_matches(is_space);
            }
        }
        let Some(at) = memchr::memmem::find(rest.as_bytes(), b"\n---") else {
            break;
        };
        cut = Some((&rest[..=at], &rest[at + 4..]));
    }
    documents.push(rest);
    let trim = if helm.keeps_trailing_space() {
        str::trim_start
    } else {
        str::trim
    };
    documents
        .into_iter()
        .map(trim)
        .filter(|document| !document.is_empty())
        .collect()
}

/// The few fields that helm reads from each document.
#[derive(Default)]
struct Head {
    kind: String,
    name: String,
    hook: Option<String>,
    weight: i64,
}

impl Head {
    fn read(text: &str) -> Result<Self, yaml::Error> {
        let root = yaml::parse_outline(text, Dialect::Helm, 3)?;
        Self::decode(&root).map_err(|(keys, problem)| {
            let root = yaml::parse_node(text, Dialect::Helm).ok().flatten();
            let node = root
                .as_ref()
                .and_then(|root| keys.iter().try_fold(root, |node, key| node.get(key)));
            let position = node.map_or(Position { line: 1, column: 1 }, |node| node.position);
            let subject = if keys.is_empty() {
                "a document".into()
            } else {
                keys.join(".")
            };
            yaml::Error {
                position,
                problem: format!("{subject} must be {problem}"),
            }
        })
    }

    /// An error gives the keys that lead to the fault, and what should have been there.
    fn decode(root: &Data) -> Result<Self, (Vec<&str>, &'static str)> {
        let map = |value: &Data, keys: &[&'static str]| match value {
            Data::Null | Data::Map(_) => Ok(()),
            _ => Err((keys.to_vec(), "a map")),
        };
        let string = |value: &Data, keys: &[&'static str]| {
            scalar_text(value).ok_or_else(|| (keys.to_vec(), "a string"))
        };
        map(root, &[])?;
        string(field(root, "apiVersion"), &["apiVersion"])?;
        let metadata = field(root, "metadata");
        map(metadata, &["metadata"])?;
        let annotations = field(metadata, "annotations");
        map(annotations, &["metadata", "annotations"])?;
        let mut entries = annotations.as_map().into_iter().flatten();
        if let Some((key, _)) =
            entries.find(|(_, value)| matches!(value, Data::List(_) | Data::Map(_)))
        {
            return Err((vec!["metadata", "annotations", key], "a string"));
        }
        Ok(Self {
            kind: string(field(root, "kind"), &["kind"])?,
            name: string(field(metadata, "name"), &["metadata", "name"])?,
            hook: annotations.get("helm.sh/hook").and_then(scalar_text),
            weight: match annotations.get("helm.sh/hook-weight") {
                Some(Data::Float(number)) if number.fract() == 0.0 => *number as i64,
                Some(Data::Str(text)) => text.parse().unwrap_or(0),
                _ => 0,
            },
        })
    }
}

/// Go matches a struct's field in any case, and the last key in byte order wins.
fn field<'a>(value: &'a Data, name: &str) -> &'a Data {
    let mut entries = value.as_map().into_iter().flatten();
    let found = entries.rfind(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null());
    found.map_or(&Data::Null, |(_, value)| value)
}
