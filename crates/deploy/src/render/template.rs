//! `davit template`: many releases at once, printed in helmfile's order.

use std::sync::Arc;

use davit_chart::OutputOptions;
use davit_helmfile::{OutputPath, Release, State};

use super::{Job, Prepared, Target};
use crate::{Error, Project};

/// The flags of `davit template`.
#[derive(Clone, Default)]
pub struct TemplateOptions {
    /// What is shown of each release.
    pub output: OutputOptions,
    /// `--kube-version`.
    pub kube_version: Option<String>,
    /// `--validate`.
    pub validate: bool,
    /// `--output-dir`.
    pub output_dir: Option<String>,
    /// `--output-dir-template`.
    pub output_dir_template: Option<String>,
}

impl Project {
    /// Renders the selected releases and hands each one's text to `print`, in order. With an
    /// output folder, it writes files instead.
    pub fn template(
        &self,
        options: &TemplateOptions,
        mut print: impl FnMut(String),
    ) -> Result<(), Error> {
        self.prefetch_helm_version();
        let states = self.load_selected()?;
        self.for_each_batch(&states, |batch| {
            let prepared = self.in_parallel(batch, |&(state, release)| {
                let prepared =
                    self.prepare_for(state, release, &state.helm_args.template, options, false)?;
                self.template_job(state, release, &prepared, options)
                    .work_ahead();
                Ok((state, release, prepared))
            });
            self.report_warnings();
            let texts =
                self.in_parallel(&Error::collect(prepared)?, |(state, release, prepared)| {
                    self.template_job(state, release, prepared, options)
                        .print_or_write(options)
                });
            Error::collect(texts)?
                .into_iter()
                .flatten()
                .for_each(&mut print);
            Ok(())
        })
    }

    /// Calls `work` with the installed, selected releases, between their `prepare` and `cleanup`
    /// hooks. States without such hooks go into one batch, and their charts are downloaded together.
    pub(crate) fn for_each_batch(
        &self,
        states: &[Arc<State>],
        mut work: impl FnMut(&[(&State, &Release)]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let has_hooks = |state: &State| {
            let mut hooks = state
                .selected()
                .into_iter()
                .flat_map(|release| &release.hooks)
                .chain(&state.hooks);
            hooks.any(|hook| hook.runs_on("prepare") || hook.runs_on("cleanup"))
        };
        for batch in states.chunk_by(|one, next| !has_hooks(one) && !has_hooks(next)) {
            let releases = batch.iter().flat_map(|state| {
                state
                    .selected()
                    .into_iter()
                    .map(|release| (&**state, release))
            });
            let releases: Vec<_> = releases.filter(|(_, release)| release.installed).collect();
            let hooked: Vec<_> = releases.iter().map(|&(_, release)| release).collect();
            self.with_prepare_hooks(&batch[0], &hooked, || {
                self.download_charts(releases.iter().copied());
                work(&releases)
            })?;
        }
        Ok(())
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
        if self.prepared.post_renderer.is_some() && !self.project.helm_to_follow(self.state)?.is_4()
        {
            // helm 3 skips the post-renderer when it writes files, so helmfile writes this one.
            let file = folder
                .join("templates")
                .join(format!("{}.yaml", self.release.id.name));
            super::write_file(&file, &(self.printed()? + "\n"))?;
        } else {
            self.either(
                || self.write_in_process(&folder),
                || self.write_by_helm(&folder),
            )
            .map_err(|failed| failed.error)?;
        }
        tracing::info!("wrote {} to {}", self.release.id, folder.display());
        Ok(None)
    }
}
