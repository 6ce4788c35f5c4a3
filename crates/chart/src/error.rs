//! Why a render fails.

use davit_gocompat::{template, yaml};

use crate::ClusterReads;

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
