//! One release as `davit template` prints or writes it.

use davit_helmfile::{OutputPath, Release, State};

use super::prepare::Purpose;
use super::{Job, Prepared, Renderer, Target, TemplateOptions};
use crate::{Error, RenderMode};

impl Renderer {
    /// Prepares a release for [`Renderer::template`].
    pub(crate) fn prepare_template(
        &self,
        state: &State,
        release: &Release,
        options: &TemplateOptions,
    ) -> Result<Prepared, Error> {
        let prepared = self.prepare_for(
            state,
            release,
            self.template_args(state),
            options,
            Purpose::OFFLINE,
        )?;
        self.template_job(state, release, &prepared, options)
            .render_speculatively();
        Ok(prepared)
    }

    /// A rough measure of how long a render takes.
    pub(crate) fn chart_size(&self, prepared: &Prepared) -> usize {
        match self.settings.renderer {
            RenderMode::Helm => 0,
            _ => self
                .load_chart(&prepared.chart)
                .map_or(0, |chart| chart.size()),
        }
    }

    /// The text that `davit template` prints for a release. With an output folder, it writes files
    /// and returns nothing.
    pub(crate) fn template(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
        options: &TemplateOptions,
    ) -> Result<Option<String>, Error> {
        self.template_job(state, release, prepared, options)
            .print_or_write(options)
    }

    fn template_job<'a>(
        &'a self,
        state: &'a State,
        release: &'a Release,
        prepared: &'a Prepared,
        options: &TemplateOptions,
    ) -> Job<'a> {
        let mut job = self.job(state, release, prepared, Target::default());
        job.shape.output = options.output.clone();
        job.shape.kube_version = options.kube_version.clone().or(job.shape.kube_version);
        job.validate = options.validate;
        job
    }
}

impl Job<'_> {
    /// The text to print, unless it goes to a folder.
    fn print_or_write(&self, options: &TemplateOptions) -> Result<Option<String>, Error> {
        if options.output_dir.is_none() && options.output_dir_template.is_none() {
            return Ok(Some(self.printed()? + "\n"));
        }
        let path = OutputPath::Manifests {
            dir: options.output_dir.as_deref().unwrap_or_default(),
            template: options.output_dir_template.as_deref(),
        };
        let folder = self.state.output_path(self.release, path)?;
        fs_err::create_dir_all(&folder).map_err(|cause| self.error(cause))?;
        if self.prepared.post_renderer.is_some()
            && !self.renderer.helm_to_follow(self.state)?.is_4()
        {
            // helm 3 skips the post-renderer when it writes files, so helmfile writes this one.
            let file = folder
                .join("templates")
                .join(format!("{}.yaml", self.release.id.name));
            super::write_file(&file, &(self.printed()? + "\n"))?;
        } else {
            self.with_chosen_renderer(
                || self.write_in_process(&folder),
                || self.write_by_helm(&folder),
            )
            .map_err(|failed| failed.error)?;
        }
        tracing::info!("wrote {} to {}", self.release.id, folder.display());
        Ok(None)
    }
}
