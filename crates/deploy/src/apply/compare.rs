//! Works out the [`ReleaseChange`] of one release. The rules are in [`davit_rollout::decide`]; this
//! fetches the evidence that they ask for, the cheapest first.

use std::sync::Arc;

use davit_exec::HelmFailure;
use davit_rollout::decide::{self, Reason, Verdict};
use davit_rollout::diff::{Diff, Generated};
use davit_rollout::manifest::Manifest;
use davit_rollout::stored::{Revision, Status};

use super::backend::CallError;
use super::context::Context;
use super::forecast::{Action, ReleaseChange};
use super::options::Mode;
use super::release::{Inputs, SelectedRelease};
use super::retry::retry;
use crate::Error;
use crate::render::{Failed, Prepared, Rendered};

/// Compares a release with its latest revision, `stored`.
///
/// A render that fails after reading the cluster is no error here. It is left in
/// [`ReleaseChange::deferred`], since only the caller knows whether the cluster may yet change.
pub(super) fn compare(
    cx: Context<'_>,
    selected: &Arc<SelectedRelease>,
    inputs: Option<&Arc<Inputs>>,
    stored: Option<Arc<Revision>>,
) -> Result<ReleaseChange, Error> {
    let is_installed = stored.as_deref().is_some_and(Revision::is_installed);
    let action = match (inputs, is_installed) {
        (None, true) => Action::Delete,
        (None, false) => Action::Absent,
        (Some(_), false) => Action::Install,
        (Some(_), true) if cx.options.mode == Mode::Sync => Action::Upgrade(Reason::Requested),
        (Some(_), true) => Action::Upgrade(Reason::Unknown),
    };
    let mut change = ReleaseChange::new(Arc::clone(selected), inputs.cloned(), action, stored);
    let Some(inputs) = inputs else {
        return Ok(change);
    };
    match render(cx, &change, &inputs.prepared) {
        Ok(rendered) => {
            change.manifest = Arc::new(manifest_of(selected, &rendered));
            change.read_cluster = rendered.read_cluster;
            change.rendered = Some(rendered);
        }
        // The values that the render lacks may be among those that only helm is given.
        Err(_) if selected.has_values_only_helm_reads() => change.read_cluster = true,
        Err(Failed {
            error,
            read_cluster: true,
        }) => {
            (change.deferred, change.read_cluster) = (Some(error), true);
            return Ok(change);
        }
        Err(Failed { error, .. }) => return Err(error),
    }
    if cx.options.mode == Mode::Apply {
        change.action = choose_action(cx, &mut change, inputs)?;
    } else if cx.options.preview {
        diff_own_render(cx, &mut change, inputs);
    }
    Ok(change)
}

fn render(
    cx: Context<'_>,
    change: &ReleaseChange,
    prepared: &Prepared,
) -> Result<Rendered, Failed> {
    let upgrade_to = change.installed().map(|stored| stored.number + 1);
    cx.cluster.render(&change.selected, prepared, upgrade_to)
}

/// A second render of the same inputs, which differs from the first only where that is random.
fn render_again(
    cx: Context<'_>,
    change: &ReleaseChange,
    prepared: &Prepared,
) -> Result<Rendered, Failed> {
    if !prepared.is_frozen() {
        return render(cx, change, prepared);
    }
    let renderer = cx.project.renderer();
    let anew = renderer.prepare_again(change.state(), change.release(), prepared)?;
    render(cx, change, &anew)
}

fn choose_action(
    cx: Context<'_>,
    change: &mut ReleaseChange,
    inputs: &Inputs,
) -> Result<Action, Error> {
    let mut generated = diff_own_render(cx, change, inputs);
    let selected = Arc::clone(&change.selected);
    let stored = change.stored.as_deref();
    let only_helm_can_tell = selected.has_values_only_helm_reads()
        && stored.is_some_and(|stored| stored.status == Status::Deployed);
    let verdict = match decide::by_own_render(stored, &change.diff, &inputs.digest) {
        Some(verdict) if !only_helm_can_tell => verdict,
        _ => diff_dry_run(cx, change, inputs, &mut generated)?,
    };
    if let Some(stored) = change.installed()
        && (selected.view.live || selected.view.mend_drift)
    {
        change.drift = cx.cluster.drift(&selected, stored)?;
    }
    Ok(match verdict {
        Verdict::Install => Action::Install,
        Verdict::Upgrade(reason) => Action::Upgrade(reason),
        Verdict::Skip if selected.view.mend_drift && change.drift.is_significant() => {
            Action::Upgrade(Reason::Drift)
        }
        Verdict::Skip => Action::Keep,
    })
}

/// Fills in the diff from davit's own render, and returns the fields known to be generated.
fn diff_own_render(cx: Context<'_>, change: &mut ReleaseChange, inputs: &Inputs) -> Generated {
    let Some(rendered) = &change.rendered else {
        return Generated::default();
    };
    let (nothing, installed) = (Manifest::default(), change.installed());
    let before = installed.map_or(&nothing, |stored| &stored.manifest);
    let mut diff = Diff::between(before, &change.manifest, change.selected.view.scope);
    let mut generated = Generated::default();
    if installed.is_some() && !diff.objects.is_empty() {
        let random = rendered.generated.as_deref();
        generated = Generated::containing(&change.manifest, random.unwrap_or_default());
        diff.mark(&generated);
        let may_be_random =
            inputs.prepared.is_frozen() || random.is_none_or(|random| !random.is_empty());
        if may_be_random
            && diff.may_be_generated()
            && let Ok(again) = render_again(cx, change, &inputs.prepared)
        {
            generated.learn(&change.manifest, &manifest_of(&change.selected, &again));
            diff.mark(&generated);
        }
    }
    change.diff = diff;
    generated
}

/// Lets helm's own render decide, and replaces the diff with the one that it gives.
fn diff_dry_run(
    cx: Context<'_>,
    change: &mut ReleaseChange,
    inputs: &Inputs,
    generated: &mut Generated,
) -> Result<Verdict, Error> {
    let (selected, stop) = (&change.selected, &cx.cancellation.work);
    let Some(stored) = &change.stored else {
        return Ok(Verdict::Install);
    };
    tracing::debug!("{}: helm confirms by a dry run", selected.id);
    let dry_run = || {
        let is_transient = |error: &CallError| error.is(HelmFailure::Transient);
        retry(
            cx.releases,
            stop,
            is_transient,
            |_| {},
            |_| cx.releases.dry_run(selected, inputs, stop),
        )
    };
    let first = match dry_run() {
        Ok(first) => first,
        Err(CallError::Other(error)) => return Err(error),
        Err(CallError::Helm(cause)) if stop.is_stopped() => {
            return Err(Error::of_release(change.release(), &cause));
        }
        Err(cause) => {
            tracing::warn!(
                "{} counts as changed, since helm's dry run failed: {}",
                selected.id,
                change.conceal(&cause.to_string())
            );
            return Ok(Verdict::Upgrade(Reason::Unknown));
        }
    };
    let mut diff = Diff::between(&stored.manifest, &first.manifest, selected.view.scope);
    diff.mark(generated);
    if diff.may_be_generated()
        && let Ok(second) = dry_run()
    {
        generated.learn(&first.manifest, &second.manifest);
        diff.mark(generated);
    }
    let verdict = decide::by_dry_run(stored, &first, &diff);
    change.diff = diff;
    change.manifest = Arc::new(first.manifest);
    Ok(verdict)
}

fn manifest_of(selected: &SelectedRelease, rendered: &Rendered) -> Manifest {
    let hooks = rendered
        .hooks
        .iter()
        .map(|hook| (hook.path.as_str(), hook.manifest.as_str()));
    Manifest::of_release(&selected.id.namespace, &rendered.manifest, hooks)
}
