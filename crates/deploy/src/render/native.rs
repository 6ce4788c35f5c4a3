//! Renders in process.

use std::path::Path;
use std::sync::Arc;

use davit_chart::{Capabilities, Chart, RemoteSchemas, RenderError, RenderOptions};
use davit_exec::HelmFailure;
use davit_gocompat::text;
use davit_helmfile::State;

use super::args::TemplateFlags;
use super::lookups::Recorder;
use super::{Failed, Hook, Job, Rendered, Renderer};
use crate::{Error, ErrorKind, RenderMode, describe};

/// Why davit's renderer gave nothing.
pub(super) enum NotRendered {
    /// helm may manage. It holds the reason.
    Unsupported(String),
    Failed(Failed),
}

impl From<Error> for NotRendered {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Renderer {
    /// Each chart is read and parsed once a run.
    pub(super) fn load_chart(&self, path: &Path) -> Result<Arc<Chart>, Error> {
        let cache = &self.cache;
        let load = || {
            cache
                .loader
                .load(path)
                .map(Arc::new)
                .map_err(|cause| Error::input(describe(&cause)))
        };
        cache.charts.get(path.to_owned(), load)
    }

    /// The helm whose output to match: the user's, or helm 4 if there is none.
    pub(super) fn helm_to_follow(&self, state: &State) -> Result<davit_chart::Helm, Error> {
        if self.settings.untrusted {
            return Ok(davit_chart::Helm::default());
        }
        match self.helms.of(state).version() {
            Ok(version) => davit_chart::Helm::parse(&version.text)
                .map_err(|cause| Error::new(cause.to_string())),
            Err(error) if error.failure == HelmFailure::Missing && state.helm_binary == "helm" => {
                Ok(davit_chart::Helm::default())
            }
            Err(error) => Err(Error::new(error.message).with_kind(ErrorKind::Program)),
        }
    }
}

impl Job<'_> {
    /// What helm would store.
    pub(super) fn stored_in_process(&self) -> Result<Rendered, NotRendered> {
        let (rendered, shape, helm) = self.in_process()?;
        let hooks = rendered
            .hooks
            .iter()
            .filter(|_| !shape.output.no_hooks)
            .map(|hook| Hook {
                path: hook.manifest.path.to_string(),
                manifest: hook.manifest.text.clone(),
            });
        let crd_text = |file: &davit_chart::File| {
            text::decode(&file.data)
                .map_err(|cause| NotRendered::Unsupported(format!("{}: {cause}", file.name)))
        };
        let reads = rendered.reads;
        Ok(Rendered {
            manifest: self.post_render_as_helm_3(rendered.manifest(), &helm)?,
            hooks: hooks.collect(),
            crds: rendered
                .crds
                .iter()
                .map(crd_text)
                .collect::<Result<_, _>>()?,
            read_cluster: reads.lookup || reads.api_versions,
            used_randomness: rendered.effects.random,
            used_clock: rendered.effects.clock,
            lookups: Some(std::mem::take(&mut self.lookups.lock())),
            generated: Some(
                rendered
                    .effects
                    .generated
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            ),
        })
    }

    /// What `helm template` would print.
    pub(super) fn printed_in_process(&self) -> Result<String, NotRendered> {
        let (rendered, shape, helm) = self.in_process()?;
        let manifest = self.post_render_as_helm_3(rendered.manifest_with(&shape.output), &helm)?;
        Ok(rendered
            .template_output_from(manifest, &shape.output)
            .map_err(|cause| self.error(cause))?)
    }

    /// Writes what `helm template --output-dir` would.
    pub(super) fn write_in_process(&self, folder: &Path) -> Result<(), NotRendered> {
        let (rendered, shape, _) = self.in_process()?;
        let files = rendered
            .output_dir(&shape.output)
            .map_err(|cause| self.error(cause))?
            .files;
        Ok(files
            .iter()
            .try_for_each(|file| super::write_file(&folder.join(&file.path), &file.text))?)
    }

    /// helm 3 gives a post-renderer the manifest alone, once it is put together.
    fn post_render_as_helm_3(
        &self,
        manifest: String,
        helm: &davit_chart::Helm,
    ) -> Result<String, Error> {
        match &self.prepared.post_renderer {
            Some(post_renderer) if !helm.is_4() => post_renderer
                .run(manifest)
                .map_err(|cause| self.error(cause)),
            _ => Ok(manifest),
        }
    }

    /// helm 4 gives it hooks too, and sorts what comes back.
    fn post_render_as_helm_4(
        &self,
        rendered: davit_chart::Rendered,
        helm: &davit_chart::Helm,
    ) -> Result<davit_chart::Rendered, NotRendered> {
        let Some(post_renderer) = self.prepared.post_renderer.as_ref().filter(|_| helm.is_4())
        else {
            return Ok(rendered);
        };
        if !post_renderer.is_program() {
            return Err(NotRendered::Unsupported(
                "its post-renderer is a helm plugin".to_owned(),
            ));
        }
        let answer = post_renderer.run(rendered.annotated().map_err(|cause| self.error(cause))?);
        let answer = answer.map_err(|cause| self.error(cause))?;
        Ok(rendered
            .with_annotated(&answer)
            .map_err(|cause| self.error(cause))?)
    }

    fn in_process(
        &self,
    ) -> Result<(davit_chart::Rendered, TemplateFlags, davit_chart::Helm), NotRendered> {
        let mut shape = self.shape.clone();
        let folded = self.prepared.extra.fold_into(&mut shape);
        folded.map_err(|flag| NotRendered::Unsupported(format!("it passes {flag} to helm")))?;
        let chart = self
            .renderer
            .load_chart(self.chart)
            .map_err(|cause| self.error(cause))?;
        let helm = self.renderer.helm_to_follow(self.state)?;
        self.prepared.inputs.warn_of_losses(self.renderer, &helm);
        let speculative = self.prepared.speculative.lock().take();
        let speculative = speculative.filter(|rendered| rendered.holds_for(&helm));
        let rendered = speculative.map_or_else(|| self.render_as(&chart, &shape, &helm), Ok)?;
        Ok((self.post_render_as_helm_4(rendered, &helm)?, shape, helm))
    }

    /// Renders as the default helm would, while the real one is still being asked for its version.
    /// The next render of this job reuses the result if the version makes no difference to it, and
    /// reports any error.
    pub(super) fn render_speculatively(&self) {
        let mut shape = self.shape.clone();
        if self.renderer.settings.renderer == RenderMode::Helm
            || self.prepared.extra.fold_into(&mut shape).is_err()
        {
            return;
        }
        if let Ok(chart) = self.renderer.load_chart(self.chart)
            && !self.renderer.helms.of(self.state).knows_version()
        {
            *self.prepared.speculative.lock() = self
                .render_as(&chart, &shape, &davit_chart::Helm::default())
                .ok();
        }
    }

    fn render_as(
        &self,
        chart: &Chart,
        shape: &TemplateFlags,
        helm: &davit_chart::Helm,
    ) -> Result<davit_chart::Rendered, NotRendered> {
        let values = self.prepared.inputs.merge(helm)?;
        self.with_options(shape, helm, |options| chart.render(&values, options))
    }

    /// Calls `render` with all that this job's chart sees besides its values.
    pub(super) fn with_options<T>(
        &self,
        shape: &TemplateFlags,
        helm: &davit_chart::Helm,
        render: impl FnOnce(&RenderOptions<'_>) -> Result<T, RenderError>,
    ) -> Result<T, NotRendered> {
        let capabilities = match self.target.cluster {
            Some(cluster) => cluster.capabilities()?.1,
            None => Capabilities::offline(helm, shape.kube_version.as_deref(), &shape.api_versions)
                .map_err(|cause| self.error(cause))?,
        };
        let release = davit_chart::Release {
            name: self.release.id.name.clone(),
            namespace: self.prepared.namespace.clone(),
            revision: self.target.upgrade_to.unwrap_or(1),
            is_upgrade: self.target.upgrade_to.is_some(),
        };
        let recorder = self.target.cluster.map(|cluster| Recorder {
            cluster: &**cluster,
            answers: &self.lookups,
        });
        let remote_schemas: Arc<dyn RemoteSchemas> = self.renderer.sources.clone();
        let options = RenderOptions {
            remote_schemas: Some(&remote_schemas),
            lookup: recorder.as_ref().map(|recorder| recorder as _),
            stand_in_keys: self.stand_in_keys,
            repeatable: self.renderer.settings.load.repeatable,
            skip_schema_validation: shape.skip_schema_validation,
            enable_dns: self.release.render.enable_dns,
            ..RenderOptions::new(helm, &release, &capabilities)
        };
        render(&options).map_err(|cause| match cause {
            RenderError::Unsupported(reason) => NotRendered::Unsupported(reason),
            RenderError::Template {
                error,
                reads,
                context,
            } => NotRendered::Failed(Failed {
                error: self.template_error(&error, *context, helm),
                read_cluster: reads.lookup || reads.api_versions,
            }),
            RenderError::Schema { violations } => self.schema_error(&violations, helm).into(),
            RenderError::Manifest {
                path,
                cause,
                excerpt,
            } => self.manifest_error(&path, &cause, *excerpt).into(),
            RenderError::MissingDependencies { .. } => self
                .error(cause)
                .with_hint("run without --skip-deps, or run `davit deps`")
                .into(),
            other => self.error(other).into(),
        })
    }
}
