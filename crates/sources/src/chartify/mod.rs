//! Making a chart out of manifests or a kustomization, adding subcharts, and patching.
//!
//! A [`Draft`] is a chart in memory. To be patched it is written out and rendered by the caller;
//! [`Sources::freeze`] then makes a chart whose templates only print the patched result. Its files
//! have the names that helmfile gives them, since those end up in a release's manifest.

mod kustomize;
mod namespace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use davit_gocompat::{Data, Map};

pub use kustomize::Overlay;

use crate::files::{self, Files};
use crate::yaml::{self, Fields, Node};
use crate::{Error, Result, Scope, Sources, dependencies};

/// What a local path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// A chart, packed or not.
    Chart,
    /// A folder with a kustomization file and no `Chart.yaml`.
    Kustomization,
    /// Any other folder.
    Manifests,
}

impl Layout {
    /// Looks at `path`.
    pub fn of(path: &Path) -> Self {
        let has = |name: &str| path.join(name).exists();
        if has("Chart.yaml") || !path.is_dir() {
            Self::Chart
        } else if ["kustomization.yaml", "kustomization.yml", "Kustomization"]
            .into_iter()
            .any(has)
        {
            Self::Kustomization
        } else {
            Self::Manifests
        }
    }
}

/// A subchart that a release adds to its chart.
#[derive(Clone, Copy, Debug)]
pub struct Subchart<'a> {
    /// `repository/name`, `oci://...`, a remote address, or a path from the scope's folder.
    pub chart: &'a str,
    /// A version, a range, or nothing for the newest.
    pub version: &'a str,
    /// The name that it gets in the parent.
    pub alias: Option<&'a str>,
}

/// What to change in rendered manifests. Each patch is a YAML text.
#[derive(Clone, Debug, Default)]
pub struct Edits<'a> {
    /// The namespace for every object that names none.
    pub namespace: Option<&'a str>,
    /// Each with a `target`, and a `patch` or the `path` of one.
    pub json_patches: Vec<&'a str>,
    /// Partial objects.
    pub strategic_merge_patches: Vec<&'a str>,
    /// Configurations of kustomize transformers.
    pub transformers: Vec<&'a str>,
}

impl Edits<'_> {
    fn need_kustomize(&self) -> bool {
        !(self.json_patches.is_empty()
            && self.strategic_merge_patches.is_empty()
            && self.transformers.is_empty())
    }
}

/// Manifests by their path in a chart, such as `templates/all.yaml`.
type Manifests = BTreeMap<String, String>;

/// A chart in the making.
pub struct Draft {
    /// Everything but the metadata.
    files: Files,
    metadata: Map,
    dependencies: Vec<Data>,
}

impl Draft {
    /// Reads a chart's folder or archive.
    pub fn of_chart(path: &Path) -> Result<Self> {
        let mut files = files::read(path)?;
        let invalid = |cause| Error::in_file(path, cause);
        let metadata = files::metadata(&files).map_err(invalid)?;
        let requirements = files
            .remove("requirements.yaml")
            .map(|bytes| yaml::parse_bytes(&bytes));
        let requirements = requirements.transpose().map_err(invalid)?;
        for name in ["Chart.yaml", "Chart.lock", "requirements.lock"] {
            files.remove(name);
        }
        let declared = std::iter::once(&metadata)
            .chain(&requirements)
            .flat_map(|file| file.items("dependencies"));
        Ok(Self {
            dependencies: declared.map(Node::to_data).collect(),
            metadata: metadata.to_data().as_map().cloned().unwrap_or_default(),
            files,
        })
    }

    /// The `.gotmpl` files under a folder of manifests, which the caller renders.
    pub fn templates_in(folder: &Path) -> Result<Vec<PathBuf>> {
        let names = files::list(folder)?
            .into_iter()
            .filter(|name| name.ends_with(".gotmpl"));
        Ok(names.map(|name| folder.join(name)).collect())
    }

    /// A chart that prints the YAML files under `folder` as they are, and `rendered` in place of
    /// its [templates](Self::templates_in).
    pub fn of_manifests(
        folder: &Path,
        version: &str,
        rendered: Vec<(PathBuf, String)>,
    ) -> Result<Self> {
        let is_yaml = |name: &str| name.ends_with(".yaml") || name.ends_with(".yml");
        let mut manifests = Manifests::new();
        for name in files::list(folder)? {
            let path = folder.join(&name);
            if is_yaml(&name) {
                let text = davit_gocompat::text::read(&path)
                    .map_err(|cause| Error::invalid("a manifest", cause))?;
                manifests.insert(format!("templates/{name}"), text);
            } else if name.ends_with(".json") {
                tracing::warn!(
                    "{} is left out: only .yaml and .yml files count as manifests",
                    path.display()
                );
            }
        }
        for (path, text) in rendered {
            let name = path
                .strip_prefix(folder)
                .unwrap_or(&path)
                .with_extension("");
            if let Some(name) = name.to_str().filter(|name| is_yaml(name)) {
                manifests.insert(format!("templates/{name}"), text);
            }
        }
        if manifests.is_empty() {
            return Err(Error::in_file(
                folder,
                "it has no Chart.yaml, no kustomization.yaml and no YAML manifests",
            ));
        }
        Ok(Self::printing(folder, version, manifests))
    }

    fn printing(folder: &Path, version: &str, manifests: Manifests) -> Self {
        let named = folder
            .file_name()
            .is_some()
            .then(|| folder.to_owned())
            .or_else(|| folder.canonicalize().ok());
        let name = named
            .as_deref()
            .and_then(Path::file_name)
            .map_or("chart".into(), |name| name.to_string_lossy());
        let version = if version.is_empty() { "1.0.0" } else { version };
        let fields = [("apiVersion", "v2"), ("name", &name), ("version", version)];
        let mut draft = Self {
            files: Files::new(),
            metadata: fields
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            dependencies: Vec::new(),
        };
        draft.print(manifests);
        draft
    }

    /// Adds templates that print `manifests` without reading them as templates.
    fn print(&mut self, manifests: Manifests) {
        for (path, text) in manifests {
            if path.starts_with("crds/") {
                self.files.insert(path, text.into_bytes());
                continue;
            }
            let stored = format!("files/{path}");
            let template = format!(
                "{{{{ .Files.Get {} }}}}",
                davit_gocompat::fmt::quote(&stored)
            );
            let path = if path.starts_with("charts/") {
                format!("templates/{path}")
            } else {
                path
            };
            self.files.insert(path, template.into_bytes());
            self.files.insert(stored, text.into_bytes());
        }
    }

    /// helmfile rewrites the list of dependencies without their tags, which turns on the subcharts
    /// that only a tag kept off. Doing otherwise would remove those from a running release.
    fn dependencies_without_tags(&self) -> Data {
        let mut dependencies = self.dependencies.clone();
        for fields in dependencies.iter_mut().filter_map(Data::as_map_mut) {
            fields.remove("tags");
        }
        dependencies.into()
    }

    fn warn_of_lost_tags(&self, chart: &str, manifests: &Manifests) {
        let only_tagged =
            |entry: &&Data| entry.get("tags").is_some() && entry.get("condition").is_none();
        let tagged = self.dependencies.iter().filter(only_tagged);
        for name in tagged.filter_map(|entry| entry.get("alias").or(entry.get("name"))?.as_str()) {
            if manifests
                .keys()
                .any(|path| path.starts_with(&format!("charts/{name}/")))
            {
                tracing::warn!(
                    "as under helmfile, the tags of the subchart `{name}` cannot turn it off once the chart {chart} is changed"
                );
            }
        }
    }
}

impl Sources {
    /// Adds subcharts, each of which `<name>.enabled: false` turns off.
    pub fn add_subcharts(
        &self,
        scope: &Scope<'_>,
        draft: &mut Draft,
        subcharts: &[Subchart<'_>],
    ) -> Result<()> {
        for found in crate::side_by_side(subcharts, 0, |subchart| {
            self.added_subchart(scope, subchart)
        }) {
            let (file, bytes, entry) = found?;
            draft.files.insert(file, bytes);
            draft.dependencies.push(entry);
        }
        Ok(())
    }

    fn added_subchart(
        &self,
        scope: &Scope<'_>,
        subchart: &Subchart<'_>,
    ) -> Result<(String, Vec<u8>, Data)> {
        let mut path = scope.folder.join(subchart.chart);
        let mut range = subchart.version;
        if crate::is_remote(subchart.chart) {
            path = self.remote(subchart.chart, scope.refresh)?;
        } else if !path.exists() && !subchart.chart.starts_with(['.', '/']) {
            path = self
                .archive(scope, &self.wanted(scope, subchart.chart, range, false)?)?
                .path;
            range = "";
        }
        let package = dependencies::package(&path, range)?;
        let condition = format!("{}.enabled", subchart.alias.unwrap_or(&package.name));
        let fields = [
            ("name", &*package.name),
            ("version", &package.version),
            ("condition", &condition),
        ];
        let fields = fields
            .into_iter()
            .chain(subchart.alias.map(|alias| ("alias", alias)));
        let entry: Map = fields
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let file = format!("{}-{}.tgz", package.name, package.version).replace('/', "_");
        Ok((format!("charts/{file}"), package.archive, entry.into()))
    }

    /// Writes the chart into a private temporary folder.
    pub fn write_draft(&self, draft: &Draft) -> Result<PathBuf> {
        let mut metadata = draft.metadata.clone();
        metadata.remove("dependencies");
        if !draft.dependencies.is_empty() {
            metadata.insert("dependencies".into(), draft.dependencies_without_tags());
        }
        let folder = self.write_chart(&draft.files)?;
        files::replace(
            &folder.join("Chart.yaml"),
            yaml::to_text(&metadata.into()).as_bytes(),
        )?;
        Ok(folder)
    }

    /// The folder of a chart that prints `rendered`, the output of `helm template` for the draft,
    /// with `edits` made.
    pub fn freeze(
        &self,
        scope: &Scope<'_>,
        mut draft: Draft,
        rendered: &str,
        edits: &Edits<'_>,
    ) -> Result<PathBuf> {
        let name = draft
            .metadata
            .get("name")
            .map(davit_gocompat::fmt::data)
            .unwrap_or_default();
        let mut manifests = by_source(rendered, &name);
        draft.warn_of_lost_tags(&name, &manifests);
        if let Some(namespace) = edits.namespace {
            for (path, text) in &mut manifests {
                *text = namespace::fill_in(text, namespace)
                    .map_err(|cause| Error::invalid(format!("{name}/{path}"), cause))?;
            }
        }
        let is_content = |path: &str| {
            ["templates/", "charts/", "crds/"]
                .iter()
                .any(|folder| path.starts_with(folder))
        };
        // What the chart ignores was left out when it was read, and must not hit the new files.
        draft.files.retain(|path, _| {
            !is_content(path.strip_prefix("files/").unwrap_or(path)) && path != ".helmignore"
        });
        draft.dependencies.clear();
        if edits.need_kustomize() && !manifests.is_empty() {
            manifests = self.patch(scope, &draft.files, manifests, edits)?;
        }
        draft.print(manifests);
        self.write_draft(&draft)
    }
}

/// Cuts the output of `helm template` into the files that its `--output-dir` would write.
fn by_source(rendered: &str, chart: &str) -> Manifests {
    let header = format!("---\n# Source: {chart}/");
    let at_line_start = |at: &usize| *at == 0 || rendered[..*at].ends_with('\n');
    let mut cuts: Vec<usize> = rendered
        .match_indices(&header)
        .map(|(at, _)| at)
        .filter(at_line_start)
        .collect();
    cuts.push(rendered.len());
    let mut manifests = Manifests::new();
    let mut path = "templates/all.yaml";
    for document in cuts.windows(2).map(|pair| &rendered[pair[0]..pair[1]]) {
        let named = document[header.len()..].lines().next().unwrap_or_default();
        // A manifest can hold such a comment itself, with any path in it.
        if files::is_inside(named) {
            path = named;
        }
        manifests
            .entry(path.to_owned())
            .or_default()
            .push_str(document);
    }
    manifests
}
