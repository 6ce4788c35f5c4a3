//! `write-values`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use davit_deploy::render::write_file;
use davit_deploy::{Error, Project};
use davit_exec::Stop;
use davit_helmfile::{HookEvent, OutputPath, Release, State, report};

use crate::cli::Globals;
use crate::exit::Failure;

#[derive(Args)]
pub(crate) struct Flags {
    /// A Go template for each file's path [default: "{{ .State.BaseName }}-{{ .State.AbsPathSHA1 }}/{{ .Release.Name }}.yaml"]
    #[arg(long, value_name = "TEMPLATE")]
    output_file_template: Option<String>,

    /// A further values file for every release, over its own. Repeatable
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,

    /// How many releases to work on at once; 0 leaves it to davit
    #[arg(long, default_value_t = 0, value_name = "N")]
    concurrency: usize,

    #[arg(long, hide = true)]
    set: Vec<String>,
}

impl Flags {
    pub(super) fn run(&self, globals: &Globals) -> Result<(), Failure> {
        if !self.set.is_empty() {
            tracing::warn!("--set has no effect on `write-values`, as in helmfile; use --values");
        }
        let mut settings = super::unchecked(globals, "write-values")?;
        settings.load.ignore_lock_files = true;
        settings.concurrency = self.concurrency;
        let project = globals.open(settings)?;
        let states = project.load()?;
        super::require_a_release(&project, &states)?;
        let mut written = BTreeSet::new();
        for state in &states {
            let write = || self.write_state(&project, state, &mut written);
            project.with_prepare_hooks(state, &[], write)?;
        }
        Ok(())
    }

    fn write_state(
        &self,
        project: &Project,
        state: &State,
        written: &mut BTreeSet<PathBuf>,
    ) -> Result<(), Error> {
        let mut releases = state.selected();
        releases.retain(|release| release.installed);
        let template = self.output_file_template.as_deref();
        let prepare = |release: &&Release| {
            let path = state.output_path(release, OutputPath::Values { template })?;
            Ok((path, report::merged_values(state, release, &self.values)?))
        };
        let files = project.in_parallel(&releases, prepare);
        project.report_warnings();
        for (release, (path, text)) in releases.into_iter().zip(Error::collect(files)?) {
            tracing::info!("Writing values file {}", path.display());
            write_file(&path, &text).map_err(|cause| Error::of_release(release, &cause))?;
            if let Some(path) = written.replace(path) {
                let (id, path) = (&release.id, path.display());
                tracing::warn!("the values of {id} replace those of another release in {path}");
            }
            let cleanup = project.event(HookEvent::Cleanup);
            project.or_warn(project.run_hooks(state, Some(release), cleanup, &Stop::new()));
        }
        Ok(())
    }
}
