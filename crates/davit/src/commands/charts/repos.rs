//! `davit repos`.

use clap::Args;
use davit_helmfile::NeedsPolicy;

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};

#[derive(Args)]
pub(crate) struct Repos {
    #[arg(long, hide = true)]
    args: Option<String>,
}

impl Repos {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        if self.args.is_some() {
            tracing::warn!(
                "--args has no effect: as under helmfile, `helm repo add` gets no further arguments"
            );
        }
        let mut settings = globals.settings("repos")?;
        settings.load.needs = NeedsPolicy::Unchecked;
        let project = globals.open(settings)?;
        let states = project.load()?;
        project
            .sources()
            .add_repositories(&states, !globals.disable_force_update, |added| {
                if !added.answer.is_empty() {
                    tracing::info!("Adding repo {} {}\n{}", added.name, added.url, added.answer);
                }
            })?;
        // As under helmfile, the repositories are added whether or not a release matches.
        if states.iter().all(|state| state.selected().is_empty()) {
            return Err(project.no_match().into());
        }
        Ok(Exit::Success)
    }
}
