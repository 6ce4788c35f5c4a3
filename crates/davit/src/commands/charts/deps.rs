//! `davit deps`.

use clap::Args;
use davit_deploy::sources::Updated;
use davit_helmfile::NeedsPolicy;

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Deps {
    /// How many charts to download at once; 0 leaves it to davit
    #[arg(long, default_value_t = 0, value_name = "N")]
    concurrency: usize,

    /// Do not add the repositories to helm, which this command never does
    #[arg(long, hide = true)]
    skip_repos: bool,

    #[arg(long, hide = true)]
    args: Option<String>,
}

impl Deps {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        if self.args.is_some() {
            tracing::warn!("--args has no effect: davit resolves dependencies without helm");
        }
        let mut settings = globals.settings("deps")?;
        settings.concurrency = self.concurrency;
        settings.load.ignore_lock_files = true;
        settings.load.needs = NeedsPolicy::Unchecked;
        settings.refresh_all = true;
        let project = globals.open(settings)?;
        let states = project.load_selected()?;
        let mut idle = true;
        project.sources().update_dependencies(&states, |updated| {
            idle = false;
            match updated {
                Updated::Chart(chart) => {
                    tracing::info!("Updated the dependencies of {}", chart.display())
                }
                Updated::Lock(file, true) => tracing::info!("Wrote {}", file.display()),
                Updated::Lock(file, false) => tracing::info!("{} is up to date", file.display()),
            }
        })?;
        if idle {
            tracing::warn!(
                "nothing to lock: no release has a chart from a repository that its state file declares"
            );
        }
        Ok(Exit::Success)
    }
}
