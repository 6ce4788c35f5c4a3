//! Building kustomizations and applying patches, with the user's kustomize.

use std::fs;
use std::path::{Path, PathBuf};

use davit_gocompat::yaml::{Dialect, parse_all, parse_outline};
use davit_gocompat::{Data, Map};

use super::{Draft, Edits, Manifests};
use crate::files::{self, Files};
use crate::yaml::{self, Fields};
use crate::{Error, Result, Scope, Sources};

/// The keys of a release's values that go into the kustomization around the user's.
const OVERLAY_KEYS: [&str; 5] = [
    "images",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "sortOptions",
];

/// What a release lays over a kustomization.
#[derive(Clone, Debug, Default)]
pub struct Overlay<'a> {
    /// The release's values files, from low to high.
    pub values: Vec<&'a str>,
    /// The release's namespace, which beats one in the values.
    pub namespace: Option<&'a str>,
    /// The version to give the chart.
    pub version: &'a str,
    /// Whether other values than kustomize's have a use, in subcharts.
    pub has_subcharts: bool,
}

impl Sources {
    /// A chart that prints what kustomize builds from `folder`.
    pub fn kustomized(
        &self,
        scope: &Scope<'_>,
        folder: &Path,
        overlay: &Overlay<'_>,
    ) -> Result<Draft> {
        let mut kustomization = Map::new();
        for text in &overlay.values {
            let values =
                yaml::parse(text).map_err(|cause| Error::invalid("the release's values", cause))?;
            for entry in values.as_map().unwrap_or_default() {
                if OVERLAY_KEYS.contains(&&*entry.key) {
                    kustomization.insert(entry.key.clone(), as_written(&entry.value));
                } else if !overlay.has_subcharts {
                    tracing::warn!(
                        "the value `{}` has no effect on the kustomization {}",
                        entry.key,
                        folder.display()
                    );
                }
            }
        }
        kustomization.extend(
            overlay
                .namespace
                .map(|namespace| ("namespace".into(), namespace.into())),
        );
        let work = self.scratch_dir("kustomize")?;
        kustomization.insert(
            "resources".into(),
            vec![Data::from(relative(&work, folder)?)].into(),
        );
        let flags = [
            "--load-restrictor=LoadRestrictionsNone",
            "--enable-helm",
            &format!("--helm-command={}", scope.helm),
        ];
        let task = format!("build the kustomization {}", folder.display());
        let built = self.kustomize(scope, &work, kustomization, &flags, &task)?;
        let manifests = Manifests::from([("templates/kustomized.yaml".to_owned(), built)]);
        Ok(Draft::printing(folder, overlay.version, manifests))
    }

    /// `chart` holds the chart's other files, to which a patch may refer by path.
    pub(super) fn patch(
        &self,
        scope: &Scope<'_>,
        chart: &Files,
        manifests: Manifests,
        edits: &Edits<'_>,
    ) -> Result<Manifests> {
        let crds_are_templates = manifests
            .keys()
            .any(|path| path.starts_with("templates/crds/"));
        let had_templated_crds = manifests
            .iter()
            .any(|(path, text)| !path.contains("crds/") && documents(text).any(is_crd));
        let resources: Vec<Data> = manifests.keys().map(|path| path.as_str().into()).collect();
        let mut files: Files = manifests
            .into_iter()
            .map(|(path, text)| (path, text.into_bytes()))
            .collect();
        let referred = |path: &str| match chart.get(path.trim_start_matches("./")) {
            Some(bytes) => Ok(bytes.clone()),
            None => fs::read(scope.folder.join(path))
                .map_err(Error::file("read the patch", &scope.folder.join(path))),
        };

        let mut patches = Vec::new();
        let mut add_patch = |name: String, target: Option<Data>, bytes: Vec<u8>| {
            let fields = target.map(|target| ("target".into(), target)).into_iter();
            patches.push(Data::from(
                fields
                    .chain([("path".into(), name.as_str().into())])
                    .collect::<Map>(),
            ));
            files.insert(name, bytes);
        };
        for (number, text) in (1..).zip(&edits.json_patches) {
            let invalid = |cause| Error::invalid(format!("jsonPatches entry {number}"), cause);
            let entry = yaml::parse(text).map_err(invalid)?;
            let operations = yaml::data(text).map_err(invalid)?.get("patch").cloned();
            let bytes = match (entry.optional("path"), operations) {
                (Some(path), _) => referred(path)?,
                (None, Some(operations @ Data::List(_))) => yaml::to_text(&operations).into_bytes(),
                _ => return Err(invalid("it needs a `patch` list or a `path`".to_owned())),
            };
            add_patch(
                format!("jsonPatches/{number}.yaml"),
                entry.get("target").map(as_written),
                bytes,
            );
        }
        for (number, text) in (1..).zip(&edits.strategic_merge_patches) {
            add_patch(
                format!("strategicMergePatches/{number}.yaml"),
                None,
                text.as_bytes().to_vec(),
            );
        }
        let mut transformers = Vec::new();
        for (number, text) in (1..).zip(&edits.transformers) {
            for transformer in parse_all(text, Dialect::Helmfile).unwrap_or_default() {
                if let Some(path) = transformer
                    .get("path")
                    .and_then(Data::as_str)
                    .filter(|path| files::is_inside(path))
                {
                    files.insert(path.to_owned(), referred(path)?);
                }
            }
            let name = format!("transformers/{number}.yaml");
            transformers.push(Data::from(name.as_str()));
            files.insert(name, text.as_bytes().to_vec());
        }

        let work = self.scratch_dir("patch")?;
        files::write(&files, &work)?;
        let lists = [
            ("resources", resources),
            ("patches", patches),
            ("transformers", transformers),
        ];
        let kustomization = lists
            .into_iter()
            .map(|(key, list)| (key.into(), list.into()))
            .collect();
        let patched = self.kustomize(scope, &work, kustomization, &[], "apply the patches")?;
        if had_templated_crds && !crds_are_templates {
            tracing::warn!(
                "as under helmfile, patching moves a chart's templated CRDs to crds/, where helm installs but never upgrades them"
            );
        }
        Ok(regroup(&patched, crds_are_templates))
    }

    fn kustomize(
        &self,
        scope: &Scope<'_>,
        work: &Path,
        kustomization: Map,
        flags: &[&str],
        task: &str,
    ) -> Result<String> {
        files::replace(
            &work.join("kustomization.yaml"),
            yaml::to_text(&kustomization.into()).as_bytes(),
        )?;
        let only_kubectl = scope.kustomize == "kustomize"
            && !self.env.has_program("kustomize")
            && self.env.has_program("kubectl");
        let (program, verb) = if only_kubectl {
            ("kubectl", "kustomize")
        } else {
            (scope.kustomize, "build")
        };
        let command = self
            .command(program, scope.folder)
            .arg(verb)
            .arg(work)
            .arg("--enable-alpha-plugins");
        Ok(command
            .args(flags)
            .run()
            .map_err(Error::program(task))?
            .into_text())
    }
}

/// kustomize wants strings in these places, and a tag such as `1.10` must stay as it is.
fn as_written(node: &yaml::Node) -> Data {
    if let Some(entries) = node.as_map() {
        entries
            .iter()
            .map(|entry| (entry.key.clone(), as_written(&entry.value)))
            .collect::<Map>()
            .into()
    } else if let Some(items) = node.as_list() {
        items.iter().map(as_written).collect::<Vec<_>>().into()
    } else {
        node.as_text().map_or(Data::Null, Data::from)
    }
}

/// kustomize takes no absolute path for a base.
fn relative(from: &Path, to: &Path) -> Result<String> {
    let real = |path: &Path| path.canonicalize().map_err(Error::file("read", path));
    let up: PathBuf = real(from)?.components().skip(1).map(|_| "..").collect();
    Ok(format!("{}{}", up.display(), real(to)?.display()))
}

fn documents(text: &str) -> impl Iterator<Item = &str> {
    let documents = text.split_inclusive("\n---\n");
    documents.map(|document| {
        document
            .strip_suffix("\n---\n")
            .map_or(document, |body| &document[..=body.len()])
    })
}

fn is_crd(document: &str) -> bool {
    const KIND: &str = "CustomResourceDefinition";
    let outline = || parse_outline(document, Dialect::Kubernetes, 1).unwrap_or_default();
    document.contains(KIND) && outline().get("kind").and_then(Data::as_str) == Some(KIND)
}

/// One file for the CRDs, and one for everything else.
fn regroup(patched: &str, crds_are_templates: bool) -> Manifests {
    let mut manifests = Manifests::new();
    for document in documents(patched) {
        let path = match (is_crd(document), crds_are_templates) {
            (true, true) => "templates/crds/patched_crds.yaml",
            (true, false) => "crds/patched_crds.yaml",
            (false, _) => "templates/patched_resources.yaml",
        };
        manifests
            .entry(path.to_owned())
            .or_default()
            .extend([document, "---\n"]);
    }
    manifests
}
