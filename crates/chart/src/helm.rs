//! The version of helm to follow, and every way in which versions differ.

use davit_gocompat::semver::Version;

type Number = (u64, u64, u64);

/// The newest minor version whose behaviour is known.
const NEWEST_KNOWN: (u64, u64) = (4, 2);

/// The helm whose output is to be matched. The default is helm 4.2.0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Helm {
    number: Number,
    pub(crate) version: String,
    pub(crate) git_commit: String,
    pub(crate) git_tree_state: String,
    pub(crate) go_version: String,
}

/// Text in which no version of helm 3 or later was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a version of helm 3 or later")]
pub struct UnknownVersion(String);

impl Default for Helm {
    fn default() -> Self {
        Self {
            number: (4, 2, 0),
            version: "v4.2.0".into(),
            git_commit: String::new(),
            git_tree_state: String::new(),
            go_version: String::new(),
        }
    }
}

impl Helm {
    /// Reads what `helm version` prints, or a bare version such as `v3.19.0`.
    ///
    /// Only the full form can fill all of `.Capabilities.HelmVersion`.
    pub fn parse(text: &str) -> Result<Self, UnknownVersion> {
        let field = |label: &str| Some(text.split_once(label)?.1.split_once('"')?.0.to_owned());
        let version = field("{Version:\"").unwrap_or_else(|| text.trim().to_owned());
        let parsed = Version::parse(&version)
            .ok()
            .filter(|parsed| parsed.major() >= 3);
        let parsed = parsed.ok_or_else(|| UnknownVersion(text.trim().to_owned()))?;
        Ok(Self {
            number: (parsed.major(), parsed.minor(), parsed.patch()),
            version: format!("v{}", version.trim_start_matches('v')),
            git_commit: field("GitCommit:\"").unwrap_or_default(),
            git_tree_state: field("GitTreeState:\"").unwrap_or_default(),
            go_version: field("GoVersion:\"").unwrap_or_default(),
        })
    }

    /// The version, with its `v`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Whether this is helm 4 or later.
    pub fn is_4(&self) -> bool {
        self.number.0 >= 4
    }

    /// Whether this helm may have functions that are unknown here.
    pub(crate) fn is_newer_than_known(&self) -> bool {
        (self.number.0, self.number.1) > NEWEST_KNOWN
    }

    /// 3.18.0 alone reads numbers as `json.Number`.
    pub(crate) fn has_json_numbers(&self) -> bool {
        self.number == (3, 18, 0)
    }

    /// Whether every difference below comes out the same for both.
    pub(crate) fn behaves_as(&self, other: &Self) -> bool {
        let switches = [
            Self::has_json_numbers,
            Self::passes_nulls_to_subcharts,
            Self::spreads_nulls,
            Self::keeps_idle_nulls,
            Self::cuts_at_marker_only,
            Self::fails_on_lines_of_empty_file,
            Self::drops_long_last_line,
        ];
        // All others change only with the minor version.
        (self.number.0, self.number.1) == (other.number.0, other.number.1)
            && self.kubernetes_minor() == other.kubernetes_minor()
            && switches.iter().all(|switch| switch(self) == switch(other))
    }

    fn since(&self, in_3: Number, in_4: Number) -> bool {
        self.number >= if self.is_4() { in_4 } else { in_3 }
    }

    /// The minor version of the Kubernetes client that this helm was built with.
    pub(crate) fn kubernetes_minor(&self) -> u64 {
        match self.number {
            (3, 21, ..2) => 35,
            (3, minor, _) => minor.saturating_add(15),
            (_, minor, _) => minor.saturating_add(34),
        }
    }

    /// Whether `--kube-version` keeps a suffix such as `-eks-1`.
    pub(crate) fn keeps_kube_version_suffix(&self) -> bool {
        !((3, 19, 0)..(4, 1, 0)).contains(&self.number)
    }

    /// Whether a null for a subchart's key lasts until that subchart's defaults are merged.
    pub(crate) fn passes_nulls_to_subcharts(&self) -> bool {
        self.number >= (3, 17, 1)
    }

    /// Whether a null is also written into the table that is merged from.
    pub(crate) fn spreads_nulls(&self) -> bool {
        self.number >= (3, 19, 5)
    }

    /// Whether a null stays when there is no default for it to delete.
    pub(crate) fn keeps_idle_nulls(&self) -> bool {
        self.since((3, 20, 1), (4, 1, 3))
    }

    /// Whether the nulls in a chart's own defaults are dropped.
    pub(crate) fn drops_null_defaults(&self) -> bool {
        self.number >= (4, 2, 0)
    }

    /// Whether the last document of a template keeps the white space at its end.
    pub(crate) fn keeps_trailing_space(&self) -> bool {
        self.number >= (4, 2, 0)
    }

    /// Whether documents are cut at `---` alone, and not at the white space around it.
    pub(crate) fn cuts_at_marker_only(&self) -> bool {
        self.number >= (4, 2, 4)
    }

    /// Whether `.Files.Lines` fails for a file that is empty.
    pub(crate) fn fails_on_lines_of_empty_file(&self) -> bool {
        !self.since((3, 21, 4), (4, 2, 5))
    }

    /// Whether a values file loses the line that [`crate::values::has_fragile_last_line`] looks for.
    pub(crate) fn drops_long_last_line(&self) -> bool {
        ((4, 0, 0)..(4, 2, 5)).contains(&self.number)
    }

    /// Whether `toToml` writes very large and small floats with an exponent.
    pub(crate) fn has_toml_exponents(&self) -> bool {
        self.since((3, 20, 0), (4, 1, 0))
    }

    /// Whether this helm has one of the functions that not every version has.
    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.number
            >= match name {
                "fromToml" | "toYamlPretty" => (3, 17, 0),
                "mustToYaml" => (4, 0, 0),
                "mustToToml" => (4, 2, 0),
                _ => (3, 0, 0),
            }
    }
}
