//! `write-values`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use davit_deploy::{Error, Project};
use davit_exec::Stop;
use davit_helmfile::{OutputPath, Release, State, report};
use rayon::prelude::*;

use crate::cli::Globals;
use crate::exit::Failure;

#[derive(Args)]
pub(crate) struct Flags {
    /// A Go template for each file's path [default: "{{ .State.BaseName }}-{{ .State.AbsPathSHA1 }}/{{ .Release.Name }}.yaml"]
    #[arg(long, value_name = "TEMPLATE")]
    output_file_template: Option<String>,

    /// A further values file for every release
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
        let project = globals.open(settings)?;
        let states = project.load()?;
        super::require_a_release(&project, &states)?;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.concurrency)
            .build()?;
        let mut written = BTreeSet::new();
        for state in &states {
            let write = || pool.install(|| self.write_state(&project, state, &mut written));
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
        let files: Vec<_> = releases.par_iter().map(prepare).collect();
        project.report_warnings();
        for (release, (path, text)) in releases.into_iter().zip(Error::collect(files)?) {
            tracing::info!("Writing values file {}", path.display());
            write(&path, &text).map_err(|cause| Error::of_release(release, &cause))?;
            if let Some(path) = written.replace(path) {
                let (id, path) = (&release.id, path.display());
                tracing::warn!("the values of {id} replace those of another release in {path}");
            }
            if let Err(error) =
                project.run_hooks(state, Some(release), "cleanup", None, &Stop::new())
            {
                error
                    .diagnostics()
                    .iter()
                    .for_each(|cause| project.warn(cause));
            }
        }
        Ok(())
    }
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map(fs_err::create_dir_all).transpose()?;
    fs_err::write(path, text)
}
