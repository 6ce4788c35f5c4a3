//! What a chart's `Chart.yaml` and `Chart.lock` say about its dependencies.

use std::path::{Path, PathBuf};

use crate::yaml::{self, Fields, Node};
use crate::{Error, Result, versions};

pub(super) struct Dependency {
    pub(super) name: String,
    /// A version or a range.
    pub(super) version: String,
    /// A URL, `file://path`, `@name`, or nothing for a chart that is kept in `charts/`.
    pub(super) repository: String,
    pub(super) node: Node,
}

impl Dependency {
    /// The version in the folder `charts/<name>`.
    pub(super) fn unpacked_version(&self, chart: &Path) -> Option<String> {
        let metadata =
            yaml::read_if_present(&chart.join("charts").join(&self.name).join("Chart.yaml"));
        Some(metadata.ok()??.text("version").to_owned())
    }

    fn is_met_by(&self, locked: &Self) -> bool {
        let same_place =
            locked.repository.trim_end_matches('/') == self.repository.trim_end_matches('/');
        locked.name == self.name
            && (same_place || self.repository_name().is_some())
            && versions::satisfies(&locked.version, &self.version)
    }

    /// The name in `@name` or `alias:name`.
    pub(super) fn repository_name(&self) -> Option<&str> {
        self.repository
            .strip_prefix('@')
            .or_else(|| self.repository.strip_prefix("alias:"))
    }
}

pub(super) struct Declared {
    pub(super) dependencies: Vec<Dependency>,
    pub(super) file: PathBuf,
    pub(super) lock_file: PathBuf,
}

impl Declared {
    /// Charts of API version 1 keep their dependencies in `requirements.yaml`.
    pub(super) fn read(chart: &Path) -> Result<Self> {
        let (mut file, mut lock_file) = (
            chart.join("requirements.yaml"),
            chart.join("requirements.lock"),
        );
        let mut document = yaml::read_if_present(&file)?;
        if document.is_none() {
            (file, lock_file) = (chart.join("Chart.yaml"), chart.join("Chart.lock"));
            document = yaml::read_if_present(&file)?;
        }
        let dependencies = listed(document.as_ref());
        let declared = Self {
            dependencies,
            file,
            lock_file,
        };
        let is_odd = |dependency: &&Dependency| {
            dependency.name.is_empty() || dependency.name.starts_with(['/', '.'])
        };
        match declared.dependencies.iter().find(is_odd) {
            Some(odd) => Err(declared.error_for(odd, "it needs the name of a chart")),
            None => Ok(declared),
        }
    }

    /// The version to use for each dependency: the locked one, or the declared one with no lock.
    ///
    /// An unpacked subchart within the declared range beats both. Somebody put it there on purpose,
    /// since helm only ever adds and removes archives.
    pub(super) fn versions(&self, chart: &Path) -> Result<Vec<String>> {
        let lock = yaml::read_if_present(&self.lock_file)?;
        let locked = listed(lock.as_ref());
        let version = |(position, wanted): (usize, &Dependency)| {
            if wanted.repository.is_empty() || wanted.repository.starts_with("file://") {
                return Ok(wanted.version.clone());
            }
            let mut entries = locked.get(position).into_iter().chain(&locked);
            let pinned = entries
                .find(|entry| wanted.is_met_by(entry))
                .map(|entry| &entry.version);
            let unpacked = wanted
                .unpacked_version(chart)
                .filter(|version| versions::satisfies(version, &wanted.version));
            match (unpacked, pinned) {
                (Some(unpacked), Some(pinned)) if unpacked != *pinned => {
                    let (lock, name) = (self.lock_file.display(), &wanted.name);
                    tracing::warn!(
                        "{lock} names {name} {pinned}, but the folder charts/{name} holds {unpacked}, which is used"
                    );
                    Ok(unpacked)
                }
                (Some(unpacked), _) => Ok(unpacked),
                (None, Some(pinned)) => Ok(pinned.clone()),
                (None, None) if lock.is_none() => Ok(wanted.version.clone()),
                (None, None) => {
                    let cause = format!(
                        "{} is out of date for it; run `davit deps`",
                        self.lock_file.display()
                    );
                    Err(self.error_for(wanted, cause))
                }
            }
        };
        self.dependencies.iter().enumerate().map(version).collect()
    }

    pub(super) fn error_for(&self, dependency: &Dependency, cause: impl ToString) -> Error {
        let place = format!("{}:{}", self.file.display(), dependency.node.position.line);
        Error::invalid(format!("{place}: dependency `{}`", dependency.name), cause)
    }
}

fn listed(document: Option<&Node>) -> Vec<Dependency> {
    let read = |node: &Node| Dependency {
        name: node.text("name").to_owned(),
        version: node.text("version").to_owned(),
        repository: node.text("repository").to_owned(),
        node: node.clone(),
    };
    document
        .iter()
        .flat_map(|document| document.items("dependencies"))
        .map(read)
        .collect()
}
