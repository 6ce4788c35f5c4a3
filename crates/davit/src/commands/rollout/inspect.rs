//! `status` and `test`: helm's own output, release by release.

use davit_deploy::apply::{self, Inspection};

use davit_helmfile::NeedsPolicy;

use super::flags::HelmFlags;
use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

pub(super) fn run(
    globals: &Globals,
    name: &'static str,
    flags: &HelmFlags,
    inspection: Inspection,
) -> Outcome {
    let mut settings = globals.settings(name)?;
    flags.apply_to(&mut settings);
    settings.load.needs = NeedsPolicy::Unchecked;
    let (mut exit, mut printed) = (Exit::Success, Ok(()));
    apply::inspect(&globals.open(settings)?, inspection, |release| {
        if printed.is_ok() && !release.output.is_empty() {
            printed = ui::print(format!("{}\n", ui::inert(&release.output)));
        }
        if let Some(failure) = release.failure {
            tracing::error!("{}: {failure}", release.id);
            exit = Exit::Failed;
        }
    })?;
    printed?;
    Ok(exit)
}
