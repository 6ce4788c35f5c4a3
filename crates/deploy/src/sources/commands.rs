//! The work of `deps`, `repos` and `fetch`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_helmfile::{Release, State};
use davit_sources::{Layout, Requirement, copy_chart, without_credentials};

use super::Sources;
use super::chart::{Origin, release_error};
use crate::{Error, ErrorKind};

/// A file that `deps` has brought up to date.
#[derive(Debug)]
pub enum Updated {
    /// A local chart's `charts/` folder and lock file.
    Chart(PathBuf),
    /// A state's lock file, and whether it had to change.
    Lock(PathBuf, bool),
}

/// A repository that `repos` has made known to helm.
#[derive(Debug)]
pub struct AddedRepository<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its address, without credentials.
    pub url: String,
    /// What helm said.
    pub answer: String,
}

impl Sources {
    /// Updates the dependencies of the selected releases' local charts, and each state's lock file.
    ///
    /// The states must have been loaded without their lock files.
    pub fn update_dependencies(
        &self,
        states: &[Arc<State>],
        mut report: impl FnMut(Updated),
    ) -> Result<(), Error> {
        let fetcher = &self.fetcher;
        let mut done = HashSet::new();
        for state in states
            .iter()
            .filter(|state| state.releases.iter().any(|release| release.selected))
        {
            for release in state
                .selected()
                .into_iter()
                .filter(|release| release.installed)
            {
                let Origin::Local(chart) = Origin::of(state, &release.chart) else {
                    // Those that the lock file pins are downloaded as it is written.
                    if requirement(state, release).is_none() {
                        self.download_again(state, release);
                    }
                    continue;
                };
                if chart.is_dir()
                    && Layout::of(&chart) == Layout::Chart
                    && done.insert(chart.clone())
                {
                    let count = self.in_scope(state, Some(&release.chart), |scope| {
                        fetcher.update_dependencies(scope, &chart)
                    });
                    if count.map_err(release_error(release))? > 0 {
                        report(Updated::Chart(chart));
                    }
                }
            }
            let requirements: Vec<_> = state
                .releases
                .iter()
                .filter_map(|release| requirement(state, release))
                .collect();
            if !requirements.is_empty() {
                let (file, concurrency) = (&state.lock_file, self.settings.concurrency);
                let changed = self.in_scope(state, None, |scope| {
                    fetcher.write_lock(scope, file, &requirements, concurrency)
                });
                let changed = changed.map_err(|cause| {
                    Error::new(format!("cannot update {}: {cause}", file.display()))
                        .with_kind(ErrorKind::of(&cause))
                })?;
                report(Updated::Lock(file.clone(), changed));
            }
        }
        Ok(())
    }

    /// Replaces the cached copy of a chart, which may have been published again with other content.
    ///
    /// helmfile's `deps` does not need these charts, so a failure is only a warning.
    fn download_again(&self, state: &State, release: &Release) {
        let downloaded = self.in_scope(state, Some(&release.chart), |scope| {
            self.downloaded_chart(scope, &release.chart)
        });
        if let Err(cause) = downloaded {
            tracing::warn!(
                "release {}: its chart was not downloaded again: {cause}",
                release.id
            );
        }
    }

    /// Adds the states' repositories to the user's helm, the first of each name.
    ///
    /// `replace` lets one replace helm's own of that name.
    pub fn add_repositories(
        &self,
        states: &[Arc<State>],
        replace: bool,
        mut report: impl FnMut(AddedRepository<'_>),
    ) -> Result<(), Error> {
        let mut done = HashSet::new();
        for state in states {
            for declared in state
                .repositories
                .iter()
                .filter(|declared| done.insert(&declared.name))
            {
                let name = &declared.name;
                let answer = match declared.managed.as_deref() {
                    None => {
                        let repository = super::repository(state, declared);
                        let added = self.in_scope(state, None, |scope| {
                            self.fetcher.add_to_helm(scope, &repository, replace)
                        });
                        added.map_err(|cause| cause.to_string())
                    }
                    Some("acr") => {
                        let az =
                            davit_exec::Command::new("az").args(["acr", "helm", "repo", "add"]);
                        let added = az.arg(format!("--name={name}")).run();
                        added
                            .map(davit_exec::Output::into_text)
                            .map_err(|cause| format!("cannot add the repository {name}: {cause}"))
                    }
                    Some(other) => Err(format!(
                        "the repository {name} is managed by `{other}`, but only acr is known"
                    )),
                };
                let answer = answer.map_err(|cause| match &declared.position {
                    Some(position) => Error::at(position, cause),
                    None => Error::new(cause),
                })?;
                report(AddedRepository {
                    name,
                    url: without_credentials(&declared.url),
                    answer,
                });
            }
        }
        Ok(())
    }

    /// Gets a release's chart, unpatched and with its dependencies, and returns its path.
    ///
    /// With a `target`, it is copied there or to a folder in it. A kustomization may refer to files
    /// around it, so it stays where it is.
    pub fn fetch_chart(
        &self,
        state: &State,
        release: &Release,
        target: Option<&Path>,
    ) -> Result<PathBuf, Error> {
        let chart = self.in_scope(state, Some(&release.chart), |scope| {
            self.unchanged_chart(scope, state, release)
        })?;
        match target.filter(|_| Layout::of(&chart) != Layout::Kustomization) {
            Some(target) => copy_chart(&chart, target).map_err(release_error(release)),
            None => Ok(chart),
        }
    }
}

/// helmfile locks the charts of the state's own repositories, and wants all of them in the file.
fn requirement<'a>(state: &State, release: &'a Release) -> Option<Requirement<'a>> {
    let (repository, chart) = release.chart.name.split_once('/')?;
    state
        .repositories
        .iter()
        .any(|declared| declared.name == repository)
        .then(|| Requirement {
            repository,
            chart,
            version: release.chart.version.as_deref().unwrap_or_default(),
            alias: format!(
                "{}-{}",
                release.id.namespace.as_deref().unwrap_or_default(),
                release.id.name
            ),
            update: release.selected,
        })
}
