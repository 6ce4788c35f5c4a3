//! The steps of a render, its options and its result.

use davit_gocompat::template::{self, Effects};
use davit_gocompat::{Data, Map, yaml};

use crate::dependencies::{self, Instance};
use crate::metadata::in_range;
use crate::values::coalesce::{Nulls, coalesce, thaw};
use crate::{Capabilities, Chart, File, Helm, Hook, Manifest, engine, manifests, schema};

/// `.Release`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    /// The release's name.
    pub name: String,
    /// Its namespace. helm uses the kubeconfig's, or `default`, when none is given.
    pub namespace: String,
    /// The revision that would be made.
    pub revision: u32,
    /// Whether it exists already.
    pub is_upgrade: bool,
}

impl Release {
    /// A first install, which is also what `helm template` assumes.
    pub fn install(name: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: namespace.into(),
            revision: 1,
            is_upgrade: false,
        }
    }
}

/// Answers the `lookup` function from a cluster. It is called on the rendering thread, and may block.
pub trait Lookup {
    /// One object or, if `name` is empty, a list with `items`. An empty namespace means all of them.
    ///
    /// `None` means that it was not found. An error fails the render.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Data>, Box<dyn std::error::Error + Send + Sync>>;
}

/// All that a render depends on besides the chart and the values.
#[derive(Clone, Copy)]
pub struct RenderOptions<'a> {
    /// The helm to follow.
    pub helm: &'a Helm,
    /// `.Release`.
    pub release: &'a Release,
    /// `.Capabilities`.
    pub capabilities: &'a Capabilities,
    /// The cluster. Without one, `lookup` finds nothing.
    pub lookup: Option<&'a dyn Lookup>,
    /// `--skip-schema-validation`.
    pub skip_schema_validation: bool,
    /// `--enable-dns`. A chart that then calls `getHostByName` is left to helm.
    pub enable_dns: bool,
}

impl<'a> RenderOptions<'a> {
    /// Options without a cluster to look into, and with no flag set.
    pub fn new(helm: &'a Helm, release: &'a Release, capabilities: &'a Capabilities) -> Self {
        Self {
            helm,
            release,
            capabilities,
            lookup: None,
            skip_schema_validation: false,
            enable_dns: false,
        }
    }
}

/// What the templates asked about the cluster, whether or not there was one to answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterReads {
    /// They called `lookup`.
    pub lookup: bool,
    /// They read `.Capabilities.APIVersions`.
    pub api_versions: bool,
    /// They read `.Capabilities.KubeVersion`.
    pub kube_version: bool,
}

/// A rendered release.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The documents that are not hooks, in the order of installation.
    pub manifests: Vec<Manifest>,
    /// The hooks, in the order in which helm stores and prints them.
    pub hooks: Vec<Hook>,
    /// The files under `crds/` of the enabled charts, named like `shop/charts/db/crds/all.yaml`.
    pub crds: Vec<File>,
    /// The top chart's `NOTES.txt`.
    pub notes: String,
    /// What may make this a forecast.
    pub reads: ClusterReads,
    /// Whether the next render may differ, and the random strings and keys that this one made.
    pub effects: Effects,
    pub(crate) helm: Helm,
    pub(crate) read_helm_version: bool,
}

impl Rendered {
    /// Whether following this helm would have given the same result, default capabilities included.
    ///
    /// It lets a caller render on a guess while it asks helm for its version.
    pub fn holds_for(&self, helm: &Helm) -> bool {
        self.helm == *helm || !self.read_helm_version && self.helm.behaves_as(helm)
    }
}

/// Why a release could not be rendered. helm fails too, except for [`RenderError::Unsupported`].
#[derive(Clone, Debug, thiserror::Error)]
pub enum RenderError {
    /// This cannot be done in process, though helm may manage. It holds the reason.
    #[error("{0}")]
    Unsupported(String),
    /// Dependencies have to be fetched first.
    #[error("chart {chart} lacks dependencies in charts/: {}", names.join(", "))]
    MissingDependencies {
        /// The chart's name.
        chart: String,
        /// The names of the missing charts.
        names: Vec<String>,
    },
    /// The chart is a library.
    #[error("chart {0} is a library, and library charts are not installable")]
    Library(String),
    /// helm does not take the release's name.
    #[error(
        "release name {0:?} is invalid: use up to 53 lower-case letters, digits, '-' and '.', with a letter or digit at each end"
    )]
    ReleaseName(String),
    /// A chart's own `values.yaml` is wrong.
    #[error("{path}: {cause}")]
    Defaults {
        /// The file.
        path: String,
        /// The line and the cause.
        cause: yaml::Error,
    },
    /// The values have something other than a map under a subchart's name.
    #[error("the values for subchart {subchart} must be a map")]
    SubchartValues {
        /// The subchart's name or alias.
        subchart: String,
    },
    /// A schema is not JSON.
    #[error("{path}: {problem}")]
    SchemaSyntax {
        /// The file.
        path: String,
        /// The line and the cause.
        problem: String,
    },
    /// The values break a schema.
    #[error("values don't meet the specifications of the schema:\n  {}", violations.join("\n  "))]
    Schema {
        /// Each names the chart, the key and the rule, and no value.
        violations: Vec<String>,
    },
    /// The cluster is outside the chart's `kubeVersion`.
    #[error(
        "chart {chart} requires kubeVersion {required}, which is incompatible with Kubernetes {found}"
    )]
    KubeVersion {
        /// The chart's name.
        chart: String,
        /// The range.
        required: String,
        /// The cluster's version.
        found: String,
    },
    /// A template failed. Its file's name starts with the chart's.
    #[error("{error}")]
    Template {
        /// The place, the chain of includes and the cause.
        error: template::Error,
        /// What had been read by then. A later state of the cluster may cure the failure.
        reads: ClusterReads,
    },
    /// A template's output is not a manifest.
    #[error("{path} renders invalid YAML: in its output, {cause}")]
    Manifest {
        /// The template.
        path: String,
        /// The line, counted in the template's output, and the cause.
        cause: yaml::Error,
    },
    /// A stated limit was passed.
    #[error("{0}")]
    Limit(String),
}

impl Chart {
    /// Renders a release with the user's `values`, as [`crate::values::Overrides::merge`] gives them.
    pub fn render(&self, values: &Map, options: &RenderOptions) -> Result<Rendered, RenderError> {
        let helm = options.helm;
        self.check_installable(options)?;
        let given = Data::from(values.clone());
        let root = dependencies::resolve(self, &given, helm)?;
        let values = thaw(&given);
        coalesce(&root, &values, Nulls::Delete, helm)?;

        let (mut crds, mut has_schema) = (Vec::new(), false);
        root.walk(root.name, &mut |instance, path| {
            has_schema |= instance.chart.schema.is_some();
            crds.extend(own_crds(instance, path));
        });
        if has_schema && !options.skip_schema_validation {
            schema::validate(&root, &dependencies::freeze(&values)?)?;
        }
        self.check_kube_version(options)?;

        let engine::Output {
            files,
            reads,
            read_helm_version,
            effects,
        } = engine::render(&root, values, options)?;
        let (notes, files): (Vec<_>, _) = files
            .into_iter()
            .partition(|(path, _)| path.ends_with("NOTES.txt"));
        let own_notes = format!("{}/templates/NOTES.txt", root.name);
        let notes = notes
            .into_iter()
            .find(|(path, _)| **path == own_notes)
            .unwrap_or_default()
            .1;
        let (manifests, hooks) = manifests::sort(files, helm)?;
        Ok(Rendered {
            manifests,
            hooks,
            crds,
            notes,
            reads,
            effects,
            helm: helm.clone(),
            read_helm_version,
        })
    }

    fn check_installable(&self, options: &RenderOptions) -> Result<(), RenderError> {
        let (chart, helm) = (&self.metadata.name, options.helm);
        let api_version = self.metadata.api_version.as_str();
        if helm.has_json_numbers() {
            return Err(RenderError::Unsupported(format!(
                "helm {} reads numbers unlike any other version",
                helm.version()
            )));
        }
        if helm.is_4() && !matches!(api_version, "v1" | "v2") {
            return Err(RenderError::Unsupported(format!(
                "chart {chart} has apiVersion {api_version}"
            )));
        }
        if self.metadata.is_library() {
            return Err(RenderError::Library(chart.clone()));
        }
        let names: Vec<_> = self
            .missing_dependencies()
            .iter()
            .map(|wanted| wanted.name.clone())
            .collect();
        if !names.is_empty() {
            return Err(RenderError::MissingDependencies {
                chart: chart.clone(),
                names,
            });
        }
        if !is_release_name(&options.release.name) {
            return Err(RenderError::ReleaseName(options.release.name.clone()));
        }
        Ok(())
    }

    fn check_kube_version(&self, options: &RenderOptions) -> Result<(), RenderError> {
        let (required, found) = (
            &self.metadata.kube_version,
            &options.capabilities.kube_version,
        );
        if required.is_empty() || in_range(required, &found.compared) {
            return Ok(());
        }
        Err(RenderError::KubeVersion {
            chart: self.metadata.name.clone(),
            required: required.clone(),
            found: found.version.clone(),
        })
    }
}

fn own_crds<'a>(instance: &Instance<'a>, path: &'a str) -> impl Iterator<Item = File> + use<'a> {
    let is_manifest = |name: &str| {
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    };
    let crds = instance
        .chart
        .own_files
        .iter()
        .filter(move |file| file.name.starts_with("crds/") && is_manifest(&file.name));
    crds.map(move |file| File::new(format!("{path}/{}", file.name), file.data.clone()))
}

fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = label
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.len() <= 53 && name.split('.').all(is_label)
}
