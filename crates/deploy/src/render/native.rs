//! Renders in process.

use std::path::Path;
use std::sync::Arc;

use davit_chart::{Capabilities, Chart, RenderError, RenderOptions};
use davit_exec::HelmFailure;
use davit_gocompat::{template, text};
use davit_helmfile::{Diagnostic, Position, State};

use super::args::Shape;
use super::{Failed, Hook, Job, Rendered, Renderer};
use crate::{Error, ErrorKind, RenderMode, describe};

/// Why davit's renderer gave nothing.
pub(super) enum Declined {
    /// helm may manage. It holds the reason.
    Unsupported(String),
    Failed(Failed),
}

impl From<Error> for Declined {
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
    pub(super) fn stored_in_process(&self) -> Result<Rendered, Declined> {
        let (rendered, shape, helm) = self.in_process()?;
        let hooks = rendered
            .hooks
            .iter()
            .filter(|_| !shape.output.no_hooks)
            .map(|hook| Hook {
                path: hook.manifest.path.to_string(),
                manifest: hook.manifest.text.clone(),
            });
        let reads = rendered.reads;
        Ok(Rendered {
            manifest: self.post_render_as_helm_3(rendered.manifest(), &helm)?,
            hooks: hooks.collect(),
            crds: rendered
                .crds
                .iter()
                .map(|file| text::decode(&file.data).unwrap_or_else(|_| file.text().into_owned()))
                .collect(),
            read_cluster: reads.lookup || reads.api_versions,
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
    pub(super) fn printed_in_process(&self) -> Result<String, Declined> {
        let (rendered, shape, helm) = self.in_process()?;
        let manifest = self.post_render_as_helm_3(rendered.manifest_with(&shape.output), &helm)?;
        Ok(rendered
            .template_output_from(manifest, &shape.output)
            .map_err(|cause| self.error(cause))?)
    }

    /// Writes what `helm template --output-dir` would.
    pub(super) fn write_in_process(&self, folder: &Path) -> Result<(), Declined> {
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
    ) -> Result<davit_chart::Rendered, Declined> {
        let Some(post_renderer) = self.prepared.post_renderer.as_ref().filter(|_| helm.is_4())
        else {
            return Ok(rendered);
        };
        if !post_renderer.is_program() {
            return Err(Declined::Unsupported(
                "its post-renderer is a helm plugin".to_owned(),
            ));
        }
        let answer = post_renderer.run(rendered.annotated().map_err(|cause| self.error(cause))?);
        let answer = answer.map_err(|cause| self.error(cause))?;
        Ok(rendered
            .with_annotated(&answer)
            .map_err(|cause| self.error(cause))?)
    }

    fn in_process(&self) -> Result<(davit_chart::Rendered, Shape, davit_chart::Helm), Declined> {
        let mut shape = self.shape.clone();
        let folded = self.prepared.extra.fold_into(&mut shape);
        folded.map_err(|flag| Declined::Unsupported(format!("it passes {flag} to helm")))?;
        let chart = self
            .renderer
            .load_chart(self.chart)
            .map_err(|cause| self.error(cause))?;
        let helm = self.renderer.helm_to_follow(self.state)?;
        self.prepared.inputs.warn_of_losses(self.renderer, &helm);
        let guess = self.prepared.guess.lock().take();
        let guess = guess.filter(|rendered| rendered.holds_for(&helm));
        let rendered = guess.map_or_else(|| self.render_as(&chart, &shape, &helm), Ok)?;
        Ok((self.post_render_as_helm_4(rendered, &helm)?, shape, helm))
    }

    /// Does what can be done while helm is asked for its version: renders as the likeliest helm would.
    /// The next render of this job uses that, if it holds for the real one. Errors are left to it.
    pub(super) fn work_ahead(&self) {
        let mut shape = self.shape.clone();
        if self.renderer.settings.renderer == RenderMode::Helm
            || self.prepared.extra.fold_into(&mut shape).is_err()
        {
            return;
        }
        if let Ok(chart) = self.renderer.load_chart(self.chart)
            && !self.renderer.helms.of(self.state).knows_version()
        {
            *self.prepared.guess.lock() = self
                .render_as(&chart, &shape, &davit_chart::Helm::default())
                .ok();
        }
    }

    fn render_as(
        &self,
        chart: &Chart,
        shape: &Shape,
        helm: &davit_chart::Helm,
    ) -> Result<davit_chart::Rendered, Declined> {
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
        let options = RenderOptions {
            lookup: self.target.cluster.map(|cluster| &**cluster as _),
            skip_schema_validation: shape.skip_schema_validation,
            enable_dns: self.release.render.enable_dns,
            ..RenderOptions::new(helm, &release, &capabilities)
        };
        chart
            .render(&self.prepared.inputs.merge(helm)?, &options)
            .map_err(|cause| match cause {
                RenderError::Unsupported(reason) => Declined::Unsupported(reason),
                RenderError::Template { error, reads } => Declined::Failed(Failed {
                    error: self.template_error(&error),
                    read_cluster: reads.lookup || reads.api_versions,
                }),
                RenderError::MissingDependencies { .. } => self
                    .error(cause)
                    .with_hint("run without --skip-deps, or run `davit deps`")
                    .into(),
                other => self.error(other).into(),
            })
    }

    /// Points at the template's own file, where that is on disk.
    fn template_error(&self, error: &template::Error) -> Error {
        let Some(place) = error.place() else {
            return self.error(error);
        };
        let on_disk = place
            .file
            .split_once('/')
            .map(|(_, inside)| self.chart.join(inside));
        let source = on_disk.as_ref().and_then(|path| text::read(path).ok());
        let file = on_disk
            .filter(|_| source.is_some())
            .unwrap_or_else(|| place.file.as_ref().into());
        let callees = std::iter::once(place).chain(error.callers());
        let calls = callees
            .zip(error.callers())
            .map(|(callee, caller)| match &callee.definition {
                Some(name) => format!("in {name:?}, called from {caller}"),
                None => format!("called from {caller}"),
            });
        let owner = format!(
            "in chart {}, for release {}",
            davit_sources::without_credentials(&self.release.chart.name),
            self.release.id
        );
        Error::from(Diagnostic {
            position: Some(Position {
                file: file.into(),
                line: Some(place.line),
                column: Some(place.column),
            }),
            message: error.cause().to_string(),
            source_line: source.and_then(|text| {
                text.lines()
                    .nth((place.line as usize).saturating_sub(1))
                    .map(str::to_owned)
            }),
            hint: None,
            notes: calls.chain([owner]).collect(),
        })
    }
}
