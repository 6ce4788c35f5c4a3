//! `davit fetch`.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use davit_deploy::{Error, Project};
use davit_helmfile::{NeedsPolicy, OutputPath, Release, State, report};

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Fetch {
    /// Copy the charts into this folder; without it, they only go into the cache
    #[arg(long, value_name = "FOLDER")]
    output_dir: Option<String>,

    /// Where each chart goes: a template of .OutputDir, .ChartName, .Release and .Environment
    #[arg(long, value_name = "TEMPLATE")]
    output_dir_template: Option<String>,

    /// Print the state with each chart replaced by its copy; needs --output-dir and a single state file
    #[arg(long)]
    write_output: bool,

    /// How many charts to download at once; 0 leaves it to davit
    #[arg(long, default_value_t = 0, value_name = "N")]
    concurrency: usize,
}

impl Fetch {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        if self.write_output && self.output_dir.is_none() {
            return Err("--output-dir is required when --write-output is set".into());
        }
        // Hooks know this command by helm's name for it.
        let mut settings = globals.settings("pull")?;
        settings.concurrency = self.concurrency;
        settings.load.needs = NeedsPolicy::Unchecked;
        let project = globals.open(settings)?;
        let states = project.load_selected()?;
        if self.write_output && states.len() > 1 {
            return Err("--write-output needs a single state file with no `helmfiles`; name one with --file".into());
        }
        if let Some(dir) = &self.output_dir {
            tracing::info!("Charts will be downloaded to: {dir}");
        }
        for state in &states {
            let mut releases = state.selected();
            releases.retain(|release| release.installed);
            let copies = project.with_prepare_hooks(state, &releases, || {
                project
                    .sources()
                    .download_charts(releases.iter().map(|release| (&**state, *release)));
                Error::collect(
                    releases
                        .iter()
                        .map(|release| self.fetch(&project, state, release)),
                )
            })?;
            if self.write_output {
                ui::print(self.state_with(state, &releases, &copies)?)?;
            }
        }
        Ok(Exit::Success)
    }

    /// A relative `--output-dir` gives relative charts, so that the two can move together.
    fn state_with(
        &self,
        state: &State,
        releases: &[&Release],
        copies: &[PathBuf],
    ) -> Result<String, Error> {
        let is_relative = self
            .output_dir
            .as_ref()
            .is_some_and(|dir| !dir.starts_with('/'));
        let copies: HashMap<_, _> = releases
            .iter()
            .map(|release| release.key)
            .zip(copies)
            .collect();
        let chart_of = |release: &Release| {
            let copy = copies.get(&release.key)?;
            let relative = copy
                .strip_prefix(&state.folder)
                .ok()
                .filter(|_| is_relative);
            Some(relative.unwrap_or(copy).to_string_lossy().into_owned())
        };
        Ok(report::build_with_charts(state, &chart_of)?)
    }

    fn fetch(&self, project: &Project, state: &State, release: &Release) -> Result<PathBuf, Error> {
        if self.output_dir.is_none() && self.output_dir_template.is_none() {
            return project.sources().fetch_chart(state, release, None);
        }
        let path = OutputPath::Chart {
            dir: self.output_dir.as_deref().unwrap_or("."),
            template: self.output_dir_template.as_deref(),
        };
        project
            .sources()
            .fetch_chart(state, release, Some(&state.output_path(release, path)?))
    }
}
