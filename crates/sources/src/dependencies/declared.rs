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
            Some(odd) => Err(declared.blame(odd, "it needs the name of a chart")),
            None => Ok(declared),
        }
    }

    /// The version to use for each dependency: the locked one, or the declared one with no lock.
    pub(super) fn versions(&self) -> Result<Vec<String>> {
        let lock = yaml::read_if_present(&self.lock_file)?;
        let locked = listed(lock.as_ref());
        let version = |(position, wanted): (usize, &Dependency)| {
            if lock.is_none()
                || wanted.repository.is_empty()
                || wanted.repository.starts_with("file://")
            {
                return Ok(wanted.version.clone());
            }
            let same_place = |entry: &Dependency| {
                wanted.repository_name().is_some()
                    || entry.repository.trim_end_matches('/')
                        == wanted.repository.trim_end_matches('/')
            };
            let fits = |entry: &&Dependency| {
                entry.name == wanted.name
                    && same_place(entry)
                    && versions::satisfies(&entry.version, &wanted.version)
            };
            let entry = locked.get(position).into_iter().chain(&locked).find(fits);
            let cause = || {
                format!(
                    "{} is out of date for it; run `davit deps`",
                    self.lock_file.display()
                )
            };
            entry
                .map(|entry| entry.version.clone())
                .ok_or_else(|| self.blame(wanted, cause()))
        };
        self.dependencies.iter().enumerate().map(version).collect()
    }

    pub(super) fn blame(&self, dependency: &Dependency, cause: impl ToString) -> Error {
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
