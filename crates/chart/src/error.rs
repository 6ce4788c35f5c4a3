//! Why a render fails.

use std::fmt;

use davit_gocompat::{Text, template, yaml};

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
    #[error("values don't meet the specifications of the schema:\n  {}", violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n  "))]
    Schema {
        /// Every rule that is broken.
        violations: Vec<SchemaViolation>,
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
        /// The line of the template, and the values that the failing action reads.
        context: Box<FailedAction>,
    },
    /// A template's output is not a manifest.
    #[error("{path} renders invalid YAML: in its output, {cause}")]
    Manifest {
        /// The template.
        path: String,
        /// The line, counted in the template's output, and the cause.
        cause: yaml::Error,
        /// The output there. It may hold secrets.
        excerpt: Box<Excerpt>,
    },
    /// A stated limit was passed.
    #[error("{0}")]
    Limit(String),
}

/// The keys that lead to a value, from the top of a release's values. A list's index counts as a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValuePath(pub Vec<Text>);

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// One broken rule of a values schema. It holds no value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{chart}: at '{pointer}': {problem}")]
pub struct SchemaViolation {
    /// The chart whose schema it is.
    pub chart: String,
    /// Where the rule applies, as a JSON pointer into that chart's values.
    pub pointer: String,
    /// The rule.
    pub problem: String,
    /// The value that is wrong, not allowed or missing.
    pub value: ValuePath,
    /// Whether that value is required and missing.
    pub is_missing: bool,
    /// For a key that is not allowed, the allowed one that is most like it.
    pub nearest: Option<String>,
}

/// What the source of a template says about the action that failed.
#[derive(Clone, Debug, Default)]
pub struct FailedAction {
    /// The line that it stands on.
    pub source_line: Option<String>,
    /// The values that it, the block around it and its callers name, the likeliest cause first.
    pub values: Vec<ValuePath>,
}

/// Some lines of a template's output.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    /// The line of the error, after a few of those before it.
    pub lines: String,
    /// Whether they are part of a Secret.
    pub is_of_secret: bool,
}
