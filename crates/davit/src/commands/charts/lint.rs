//! `davit lint`.

use clap::Args;
use davit_deploy::sources::without_credentials;
use davit_deploy::{Error, Project};
use davit_exec::{Output, mask};
use davit_helmfile::{Release, State};

use crate::cli::{Globals, NeedsFlags, ValuesFlags};
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Lint {
    #[command(flatten)]
    needs: NeedsFlags,

    #[command(flatten)]
    values: ValuesFlags,

    /// Further arguments for `helm lint`, in one string that is split at spaces
    #[arg(long, value_name = "ARGS")]
    args: Option<String>,

    /// How many releases to lint at once; 0 leaves it to davit
    #[arg(long, default_value_t = 0, value_name = "N")]
    concurrency: usize,
}

impl Lint {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        let mut settings = globals.settings("lint")?;
        self.needs.apply_to(&mut settings);
        self.values.apply_to(&mut settings);
        settings.helm_args = self.args;
        settings.concurrency = self.concurrency;
        let project = globals.open(settings)?;
        let states = project.load_selected()?;
        let mut verdicts = Vec::new();
        for state in &states {
            let mut releases = state.selected();
            releases.retain(|release| release.installed);
            let outcomes = project.with_prepare_hooks(state, &releases, || {
                project
                    .sources()
                    .download_charts(releases.iter().map(|release| (&**state, *release)));
                Ok(project.in_parallel(&releases, |release| lint(&project, state, release)))
            })?;
            project.report_warnings();
            for (release, outcome) in releases.iter().zip(outcomes) {
                let chart = without_credentials(&release.chart.name);
                tracing::info!("Linting release={}, chart={chart}", release.id.name);
                if let Ok(output) = &outcome {
                    // A finding can quote a value.
                    let said = String::from_utf8_lossy(&output.stdout);
                    ui::print(&*ui::inert(&mask::apply(&said)))?;
                }
                verdicts.push(outcome.and_then(|output| verdict(release, &output)));
            }
        }
        Error::collect(verdicts)?;
        Ok(Exit::Success)
    }
}

fn lint(project: &Project, state: &State, release: &Release) -> Result<Output, Error> {
    let prepared = project.renderer().prepare(state, release)?;
    let command = project
        .helm(state)
        .command()
        .dir(&state.folder)
        .arg("lint")
        .arg(&prepared.chart);
    let command = command.args(
        release
            .id
            .namespace
            .as_ref()
            .map(|namespace| format!("--namespace={namespace}")),
    );
    let command = project
        .renderer()
        .with_inputs(command, state, &prepared)?
        .args(project.renderer().extra_helm_args(state, &[])?);
    command
        .output()
        .map_err(|cause| Error::of_release(release, &cause))
}

fn verdict(release: &Release, output: &Output) -> Result<(), Error> {
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = mask::apply(said.trim().trim_start_matches("Error: "));
    Err(Error::at(
        &release.position,
        format!("release {}: helm lint failed: {said}", release.id),
    ))
}
