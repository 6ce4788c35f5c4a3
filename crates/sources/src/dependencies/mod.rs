//! The subcharts that a local chart declares: what `helm dependency build` and `update` do.

mod declared;

use std::fs;
use std::path::{Path, PathBuf};

use davit_gocompat::semver::Version;

use declared::{Declared, Dependency};

use crate::charts::PublishedChart;
use crate::files::{self, Files};
use crate::lock::{self, Locked};
use crate::once::Outcomes;
use crate::yaml::Fields;
use crate::{Error, Refresh, Repository, Result, Scope, Sources, side_by_side, versions};

/// The charts that this run has completed.
#[derive(Default)]
pub(crate) struct WithDependencies(Outcomes<PathBuf, PathBuf>);

/// A dependency, found.
struct Subchart {
    /// The name of its archive in `charts/`.
    file: String,
    version: String,
    /// The archive, unless `charts/` has the subchart already.
    bytes: Option<Vec<u8>>,
}

impl Subchart {
    fn new(dependency: &Dependency, version: &str, bytes: Option<Vec<u8>>) -> Self {
        let name = dependency.name.rsplit('/').next().unwrap_or_default();
        let file = format!("{name}-{version}.tgz").replace('/', "_");
        Self {
            file,
            version: version.to_owned(),
            bytes,
        }
    }
}

impl Sources {
    /// Makes [`Sources::with_dependencies`] read each chart again, after something may have written it.
    pub fn forget_local_charts(&self) {
        self.completed.0.clear();
    }

    /// The folder `chart` if its `charts/` holds just what it declares, or else a private copy of
    /// it that does. Nothing is written into `chart`.
    pub fn with_dependencies(&self, scope: &Scope<'_>, chart: &Path) -> Result<PathBuf> {
        self.completed.0.get(chart.to_owned(), || {
            let declared = Declared::read(chart)?;
            if declared.dependencies.is_empty() {
                return Ok(chart.to_owned());
            }
            let subcharts = self.subcharts(scope, chart, &declared, declared.versions(chart)?)?;
            let outdated = outdated(chart, &subcharts);
            if outdated.is_empty() && subcharts.iter().all(|subchart| subchart.bytes.is_none()) {
                return Ok(chart.to_owned());
            }
            let mut files = files::read(chart)?;
            for name in outdated {
                files.remove(&format!("charts/{name}"));
            }
            files.extend(
                subcharts
                    .into_iter()
                    .filter_map(|found| Some((format!("charts/{}", found.file), found.bytes?))),
            );
            self.write_chart(&files)
        })
    }

    /// Puts the newest versions that `chart` allows into its `charts/` and its lock file.
    ///
    /// Returns how many dependencies it has.
    pub fn update_dependencies(&self, scope: &Scope<'_>, chart: &Path) -> Result<usize> {
        let scope = &Scope {
            refresh: Refresh::Everything,
            ..*scope
        };
        let declared = Declared::read(chart)?;
        if declared.dependencies.is_empty() {
            return Ok(0);
        }
        let ranges = declared
            .dependencies
            .iter()
            .map(|dependency| dependency.version.clone());
        let subcharts = self.subcharts(scope, chart, &declared, ranges.collect())?;
        let (mut asked, mut locked) = (Vec::new(), Vec::new());
        for (dependency, subchart) in declared.dependencies.iter().zip(&subcharts) {
            let repository = match dependency.repository_name() {
                Some(name) => self.repository_named(scope, name)?.url,
                None => dependency.repository.clone(),
            };
            asked.push(lock::as_hashed(
                &dependency.node.to_data(),
                &dependency.version,
                &repository,
            ));
            let version = if repository.is_empty() {
                &dependency.version
            } else {
                &subchart.version
            };
            locked.push(Locked {
                name: dependency.name.clone(),
                repository,
                version: version.clone(),
            });
            if let Some(bytes) = &subchart.bytes {
                files::replace(&chart.join("charts").join(&subchart.file), bytes)?;
            }
        }
        for name in outdated(chart, &subcharts) {
            let path = chart.join("charts").join(name);
            fs::remove_file(&path).map_err(Error::file("remove", &path))?;
        }
        lock::write_chart_lock(&declared.lock_file, &asked, &locked)?;
        Ok(subcharts.len())
    }

    pub(crate) fn write_chart(&self, files: &Files) -> Result<PathBuf> {
        let folder = self.scratch_dir("chart")?;
        files::write(files, &folder)?;
        Ok(folder)
    }

    fn subcharts(
        &self,
        scope: &Scope<'_>,
        chart: &Path,
        declared: &Declared,
        versions: Vec<String>,
    ) -> Result<Vec<Subchart>> {
        let wanted: Vec<_> = declared.dependencies.iter().zip(versions).collect();
        let found = side_by_side(&wanted, 0, |(dependency, version)| {
            self.subchart(scope, chart, dependency, version)
                .map_err(|cause| declared.error_for(dependency, cause))
        });
        found.into_iter().collect()
    }

    fn subchart(
        &self,
        scope: &Scope<'_>,
        chart: &Path,
        dependency: &Dependency,
        version: &str,
    ) -> Result<Subchart> {
        if let Some(path) = dependency.repository.strip_prefix("file://") {
            let package = package(&chart.join(path), version)?;
            return Ok(Subchart::new(
                dependency,
                &package.version,
                Some(package.archive),
            ));
        }
        let kept = kept_version(chart, dependency, version);
        let is_kept = |kept: &str| Ok(Subchart::new(dependency, kept, None));
        if dependency.repository.is_empty() {
            let unversioned = format!("{}.tgz", dependency.name);
            let has = |name: &str| chart.join("charts").join(name).exists();
            return match kept {
                Some(kept) => is_kept(&kept),
                None if has(&unversioned) || has(&dependency.name) => Ok(Subchart {
                    file: unversioned,
                    version: version.to_owned(),
                    bytes: None,
                }),
                None => Err(Error::NotFound(
                    "it names no repository, and charts/ does not have it in that version"
                        .to_owned(),
                )),
            };
        }
        let settled = scope.refresh == Refresh::Nothing
            || (scope.refresh == Refresh::Ranges && versions::is_exact(version));
        if let Some(kept) = kept.as_deref().filter(|_| settled) {
            return is_kept(kept);
        }
        let wanted = PublishedChart::new(
            self.repository_of(scope, dependency)?,
            &dependency.name,
            version,
            false,
        )?;
        match (self.archive(scope, &wanted), kept) {
            (Err(error), Some(kept))
                if error.is_unreachable() && scope.refresh != Refresh::Everything =>
            {
                tracing::warn!(
                    "{error}; using {} {kept} from {}",
                    dependency.name,
                    chart.join("charts").display()
                );
                is_kept(&kept)
            }
            (archive, _) => {
                let archive = archive?;
                let bytes = fs::read(&archive.path).map_err(Error::file("read", &archive.path))?;
                Ok(Subchart::new(dependency, &archive.version, Some(bytes)))
            }
        }
    }

    fn repository_of(&self, scope: &Scope<'_>, dependency: &Dependency) -> Result<Repository> {
        match dependency.repository_name() {
            Some(name) => self.repository_named(scope, name),
            None if dependency.repository.contains("://") => {
                self.repository_at(scope, &dependency.repository)
            }
            None => Err(Error::invalid(
                &dependency.repository,
                "expected a URL, file://PATH or @NAME",
            )),
        }
    }
}

pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) archive: Vec<u8>,
}

/// Packs a chart as helm does: with the subcharts that it has, whatever it declares.
pub(crate) fn package(chart: &Path, range: &str) -> Result<Package> {
    let files = files::read(chart)?;
    let metadata = files::metadata(&files).map_err(|cause| Error::in_file(chart, cause))?;
    let version = metadata.text("version");
    if !range.is_empty() && !versions::satisfies(version, range) {
        return Err(Error::in_file(
            chart,
            format!("its version is {version}, which does not match `{range}`"),
        ));
    }
    for nested in metadata
        .items("dependencies")
        .iter()
        .map(|nested| nested.text("name"))
    {
        if !files
            .keys()
            .any(|file| file.starts_with(&format!("charts/{nested}")))
        {
            let chart = chart.display();
            tracing::warn!(
                "{chart} lacks its own dependency `{nested}`, so helm leaves that out; run `helm dependency build` there"
            );
        }
    }
    let name = metadata.text("name").to_owned();
    let archive = files::pack(&name, &files).map_err(Error::file("pack", chart))?;
    Ok(Package {
        name,
        version: version.to_owned(),
        archive,
    })
}

fn archives_in(chart: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(chart.join("charts"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name.ends_with(".tgz"))
}

/// The newest version in range that `charts/` has, packed or not.
fn kept_version(chart: &Path, dependency: &Dependency, range: &str) -> Option<String> {
    let prefix = format!("{}-", dependency.name);
    let packed = archives_in(chart)
        .filter_map(|name| Some(name.strip_prefix(&prefix)?.strip_suffix(".tgz")?.to_owned()));
    let in_range = packed
        .chain(dependency.unpacked_version(chart))
        .filter(|version| versions::satisfies(version, range));
    in_range.max_by_key(|version| Version::parse(version).ok())
}

/// The archives in `charts/` that no dependency stands for, which helm would delete.
fn outdated(chart: &Path, subcharts: &[Subchart]) -> Vec<String> {
    archives_in(chart)
        .filter(|name| subcharts.iter().all(|subchart| subchart.file != *name))
        .collect()
}
