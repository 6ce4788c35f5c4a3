//! Runs the pipeline for `apply`, `sync` or `destroy`, and turns its summary into an exit status.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use davit_deploy::apply::{self, Cancellation, Capacity, Finished, Options, Refusal, Reporter};
use davit_deploy::{Error, Project};
use davit_exec::signals;

use super::console::Console;
use super::flags::Format;
use super::summary;
use crate::cli::Globals;
use crate::exit::{Exit, Outcome};

pub(super) fn run(
    globals: &Globals,
    project: &Project,
    options: &Options,
    capacity: &dyn Capacity,
    format: Format,
    detailed_exitcode: bool,
) -> Outcome {
    let (cancellation, interrupt) = (Cancellation::default(), Arc::new(OnceLock::new()));
    let _listener = signals::on_interrupt({
        let (cancellation, interrupt) = (cancellation.clone(), Arc::clone(&interrupt));
        let (heard, requests) = (AtomicUsize::new(0), project.clusters().interruption());
        move |signal| {
            interrupt.get_or_init(|| signal);
            cancellation.cancel();
            requests.cancel();
            match heard.fetch_add(1, Ordering::Relaxed) {
                0 => tracing::warn!(
                    "interrupted: starting nothing new, and letting helm stop; once more kills it"
                ),
                1 => tracing::warn!(
                    "killing helm and the hooks; once more ends davit without a summary"
                ),
                _ => signal.end_process(),
            }
        }
    })?;
    let console = Arc::new(Console::new(globals, options, format, cancellation.clone()));
    let reporter: Arc<dyn Reporter> = console.clone();
    let started = Instant::now();
    let mut result = apply::run(project, options, &reporter, capacity, &cancellation);
    let printed = console.close(&result);
    if let [error @ Error::NoMatch { .. }] = &result.errors[..] {
        return Err(error.clone().into());
    }
    if interrupt.get().is_some() && result.releases.is_empty() {
        // Whatever failed while loading, the interruption is why.
        result.errors.clear();
    }
    summary::show(&result, started.elapsed());
    let is_changed = result
        .releases
        .iter()
        .any(|release| release.outcome.is_written());
    let is_failure = |release: &Finished| matches!(release.outcome, apply::Outcome::Failed(_));
    let has_failed = !result.errors.is_empty() || result.releases.iter().any(is_failure);
    Ok(match (interrupt.get(), &result.refusal) {
        (Some(signal), _) => Exit::Code(signal.exit_code()),
        (None, Some(Refusal::DoesNotFit(_))) => Exit::DoesNotFit,
        (None, Some(Refusal::Unexpected(_))) if !is_changed && !has_failed => Exit::Unexpected,
        _ if result.declined && !has_failed => Exit::Success,
        _ if !result.is_success() => Exit::Failed,
        _ if is_changed && detailed_exitcode => printed.map(|()| Exit::Changes)?,
        _ => printed.map(|()| Exit::Success)?,
    })
}
