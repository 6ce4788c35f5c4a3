//! From a release to the one local chart that is rendered, compared and installed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use davit_gocompat::suggest;
use davit_helmfile::{ChartRef, Layer, Release, State};
use davit_sources::{
    ChartRequest, Draft, Edits, Layout, Overlay, Scope, Subchart, is_remote, side_by_side,
    without_credentials,
};

use super::Sources;
use crate::Error;

/// What `helm template` prints for a release, given a chart's folder or archive.
pub(crate) type RenderChart<'a> = &'a dyn Fn(&Path) -> Result<String, Error>;

/// What a frozen chart, which only prints a patched render, was made from.
pub(crate) struct Original {
    pub(crate) chart: PathBuf,
    /// The namespace and the patches, as one text.
    pub(crate) edits: String,
}

/// Where a chart comes from.
#[derive(PartialEq)]
pub(super) enum Origin {
    Local(PathBuf),
    /// git, a URL or a bucket.
    Remote,
    /// A repository or a registry.
    Published,
}

impl Origin {
    /// As in helmfile, `a/b` is a folder if there is one, unless `a` is a declared registry.
    pub(super) fn of(state: &State, chart: &ChartRef) -> Self {
        let name = &chart.name;
        if is_remote(name) {
            return Self::Remote;
        }
        let prefix = name
            .split_once('/')
            .map(|(prefix, _)| prefix)
            .filter(|prefix| !matches!(*prefix, "" | "." | ".."));
        let declared = state
            .repositories
            .iter()
            .find(|repository| Some(&*repository.name) == prefix);
        let path: PathBuf = state.folder.join(name).components().collect();
        if name.contains("://") || declared.is_some_and(|repository| repository.oci) {
            Self::Published
        } else if prefix.is_none() || path.exists() {
            Self::Local(path)
        } else {
            Self::Published
        }
    }
}

fn texts(layers: &[Layer]) -> Vec<&str> {
    layers.iter().map(|layer| &*layer.text).collect()
}

fn version_of(chart: &ChartRef) -> &str {
    chart
        .locked_version
        .as_ref()
        .or(chart.version.as_ref())
        .map_or("", String::as_str)
}

pub(super) fn release_error(release: &Release) -> impl Fn(davit_sources::Error) -> Error + Copy {
    move |cause| Error::of_release(release, &cause)
}

impl Sources {
    /// Downloads the charts of these releases side by side, so that none is waited for later.
    ///
    /// Call it after their `prepare` hooks. A failure is reported when its chart is asked for.
    pub fn download_charts<'a>(
        &self,
        releases: impl IntoIterator<Item = (&'a State, &'a Release)>,
    ) {
        let mut seen = HashSet::new();
        let is_due = |(state, release): &(&'a State, &'a Release)| {
            release.installed
                && seen.insert((state.index, &release.chart))
                && !matches!(Origin::of(state, &release.chart), Origin::Local(_))
        };
        let due: Vec<_> = releases.into_iter().filter(is_due).collect();
        side_by_side(&due, self.settings.concurrency, |(state, release)| {
            self.in_scope(state, Some(&release.chart), |scope| {
                self.unchanged_chart(scope, state, release).is_ok()
            })
        });
    }

    /// The local folder or archive from which a release is both rendered and installed.
    ///
    /// `render` is called only for a chart that has to be patched.
    pub(crate) fn chart_of(
        &self,
        state: &State,
        release: &Release,
        render: RenderChart<'_>,
    ) -> Result<(PathBuf, Option<Original>), Error> {
        self.in_scope(state, Some(&release.chart), |scope| {
            let path = self.unchanged_chart(scope, state, release)?;
            let (changes, layout) = (&release.chartify, Layout::of(&path));
            let has_patches = changes.has_patches
                && !self.skips_as_untrusted(|| format!("the patches of {}", release.id));
            let is_frozen =
                layout != Layout::Chart || has_patches || changes.force_namespace.is_some();
            if !is_frozen && changes.dependencies.is_empty() {
                return Ok((path, None));
            }
            let (fetcher, release_error) = (&self.fetcher, release_error(release));
            let mut draft = self.draft(scope, state, release, &path, layout)?;
            let subcharts = changes.dependencies.iter().map(|added| Subchart {
                chart: &added.chart,
                version: added.version.as_deref().unwrap_or_default(),
                alias: added.alias.as_deref(),
            });
            fetcher
                .add_subcharts(scope, &mut draft, &subcharts.collect::<Vec<_>>())
                .map_err(release_error)?;
            let folder = fetcher.write_draft(&draft).map_err(release_error)?;
            if !is_frozen {
                return Ok((folder, None));
            }
            let patches = if self.settings.untrusted {
                davit_helmfile::Patches::default()
            } else {
                state.patches(release)?
            };
            let own_namespace = release
                .id
                .namespace
                .as_deref()
                .filter(|_| layout == Layout::Manifests);
            let edits = Edits {
                namespace: changes.force_namespace.as_deref().or(own_namespace),
                json_patches: texts(&patches.json),
                strategic_merge_patches: texts(&patches.strategic_merge),
                transformers: texts(&patches.transformers),
            };
            let frozen = fetcher.freeze(scope, draft, &render(&folder)?, &edits);
            let patches = [
                &edits.json_patches,
                &edits.strategic_merge_patches,
                &edits.transformers,
            ];
            let original = Original {
                chart: folder,
                edits: serde_json::json!([edits.namespace, patches]).to_string(),
            };
            Ok((frozen.map_err(release_error)?, Some(original)))
        })
    }

    /// Whether a remote address is one that only `helm pull` can download, or verify.
    fn needs_helm(&self, chart: &ChartRef) -> bool {
        self.fetcher.needs_helm_plugin(&chart.name) || (chart.verify && !chart.name.contains("::"))
    }

    /// The cached folder or archive of a chart that is not local.
    pub(super) fn downloaded_chart(
        &self,
        scope: &Scope<'_>,
        chart: &ChartRef,
    ) -> davit_sources::Result<PathBuf> {
        if is_remote(&chart.name) && !self.needs_helm(chart) {
            return self.fetcher.remote(&chart.name, scope.refresh);
        }
        let request = ChartRequest {
            name: &chart.name,
            version: version_of(chart),
            devel: chart.devel,
            verify: chart.verify
                && !self.skips_as_untrusted(|| {
                    format!("the verification of {}", without_credentials(&chart.name))
                }),
            keyring: chart.keyring.as_deref().map(Path::new),
        };
        Ok(self.fetcher.chart(scope, request)?.path)
    }

    /// The chart as its author meant it: downloaded, verified and with its own dependencies.
    pub(super) fn unchanged_chart(
        &self,
        scope: &Scope<'_>,
        state: &State,
        release: &Release,
    ) -> Result<PathBuf, Error> {
        let (chart, fetcher, release_error) =
            (&release.chart, &self.fetcher, release_error(release));
        let refuse = |cause: String| Err(Error::in_release(release, cause));
        let shown = || without_credentials(&chart.name);
        let origin = Origin::of(state, chart);
        let keyring = chart.keyring.as_deref().map(Path::new);
        let path = match &origin {
            _ if chart.name.is_empty() => return refuse("it names no chart".to_owned()),
            Origin::Remote if !self.needs_helm(chart) => {
                self.downloaded_chart(scope, chart).map_err(release_error)?
            }
            Origin::Local(_) | Origin::Published if chart.force_remote => {
                return refuse(format!(
                    "it has forceGoGetter, but {} is no remote address",
                    shown()
                ));
            }
            Origin::Local(path) => path.clone(),
            Origin::Remote | Origin::Published => {
                return self.downloaded_chart(scope, chart).map_err(release_error);
            }
        };
        let Ok(found) = path.metadata() else {
            let nearest = suggest::nearest_path(&path).filter(|_| origin != Origin::Remote);
            let nearest = nearest.map(|path| format!("; did you mean {}?", path.display()));
            return refuse(format!(
                "the chart {} does not exist{}",
                if origin == Origin::Remote {
                    shown()
                } else {
                    path.display().to_string()
                },
                nearest.unwrap_or_default()
            ));
        };
        if chart.verify && found.is_dir() {
            return refuse(format!(
                "it has `verify`, but {} is a folder, and only a packaged chart can be verified",
                shown()
            ));
        } else if chart.verify {
            fetcher
                .verify(scope, &path, keyring)
                .map_err(release_error)?;
        }
        // To add a subchart, helmfile fetches the chart's own too, whatever `skipDeps` says.
        let skip_deps = (self.settings.skip_deps || chart.skip_deps)
            && release.chartify.dependencies.is_empty();
        if skip_deps || !found.is_dir() {
            return Ok(path);
        }
        match fetcher.with_dependencies(scope, &path) {
            Err(cause) if origin == Origin::Remote => {
                tracing::warn!(
                    "release {}: going on with the dependencies that {} came with: {cause}",
                    release.id,
                    shown()
                );
                Ok(path)
            }
            completed => completed.map_err(release_error),
        }
    }

    fn draft(
        &self,
        scope: &Scope<'_>,
        state: &State,
        release: &Release,
        path: &Path,
        layout: Layout,
    ) -> Result<Draft, Error> {
        let (version, release_error) = (version_of(&release.chart), release_error(release));
        match layout {
            Layout::Chart => Draft::of_chart(path).map_err(release_error),
            Layout::Manifests => {
                let render = |file: PathBuf| {
                    state
                        .render_file(release, &file)
                        .map(|text| (file, text.to_string()))
                };
                let rendered = Draft::templates_in(path)
                    .map_err(release_error)?
                    .into_iter()
                    .map(render);
                Draft::of_manifests(path, version, rendered.collect::<Result<_, _>>()?)
                    .map_err(release_error)
            }
            Layout::Kustomization => {
                let (values, settings) = (state.values(release)?, &self.settings);
                let has_subcharts = !release.chartify.dependencies.is_empty();
                let has_set = !(values.set.is_empty() && settings.set.is_empty());
                if has_set && !has_subcharts {
                    let cause = format!(
                        "release {}: a kustomization takes no `set` values",
                        release.id
                    );
                    return Err(Error::at(&release.position, cause)
                        .with_hint("put images, namePrefix or nameSuffix under `values`"));
                }
                let read =
                    |file: &PathBuf| davit_gocompat::text::read(settings.load.base_dir.join(file));
                let extra: Result<Vec<_>, _> = settings.values.iter().map(read).collect();
                let extra = extra.map_err(|cause| Error::of_release(release, &cause))?;
                let overlay = Overlay {
                    values: extra
                        .iter()
                        .map(String::as_str)
                        .chain(texts(&values.layers))
                        .collect(),
                    namespace: release.id.namespace.as_deref(),
                    version,
                    has_subcharts,
                };
                self.fetcher
                    .kustomized(scope, path, &overlay)
                    .map_err(release_error)
            }
        }
    }
}
