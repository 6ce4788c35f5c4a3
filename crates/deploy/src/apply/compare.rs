//! Compares one release's manifests with the stored ones. The rules are in [`davit_rollout::decide`]; this
//! fetches the evidence that they ask for, the cheapest first.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_exec::HelmFailure;
use davit_rollout::decide::{self, Reason, Verdict};
use davit_rollout::diff::{Diff, Generated, ObjectChange, Operation};
use davit_rollout::manifest::Manifest;
use davit_rollout::stored::Revision;

use super::backend::CallError;
use super::context::Context;
use super::forecast::{Action, ReleaseChange};
use super::lookups;
use super::options::{Mode, Preflight};
use super::release::{Inputs, SelectedRelease};
use super::renders::{manifest_of, render, render_again};
use super::retry::retry;
use crate::Error;
use crate::render::Failed;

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
    change.repeats_install = must_repeat_install(cx, &change, inputs);
    match render(cx, &change, &inputs.prepared) {
        Ok(rendered) => {
            change.manifest = Arc::new(manifest_of(&selected.id.namespace, &rendered));
            change.is_manifest_known = true;
            let crds = rendered.crds.iter().map(String::as_str);
            change.crd_files = Arc::new(Manifest::new(&selected.id.namespace, crds));
            change.read_cluster = rendered.read_cluster;
            change.rendered = Some(rendered);
            change.lookups_digest = lookups::digest(&change, inputs);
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
    let mut generated = diff_own_render(cx, &mut change, inputs);
    if cx.options.mode == Mode::Apply {
        change.action = choose_action(cx, &mut change, inputs, &mut generated)?;
    } else if only_helm_can_tell(&change)
        && (cx.options.interactive
            || cx.options.preflight != Preflight::Off
            || change.diff.count(ObjectChange::Removed) > 0)
    {
        // `sync` needs the true diff only to show or check it, or to see what leaves the release.
        diff_dry_run(cx, &mut change, inputs, &mut generated)?;
    }
    Ok(change)
}

/// Whether a release whose first install failed must be installed again. helm would upgrade it, which
/// skips the install hooks and whatever the chart renders only for an install. Where there is nothing of
/// that kind the upgrade is better, since it deletes the objects that the chart has dropped meanwhile.
fn must_repeat_install(cx: Context<'_>, change: &ReleaseChange, inputs: &Inputs) -> bool {
    let (selected, prepared) = (&change.selected, &inputs.prepared);
    let Some(failed) = change.installed().filter(|latest| !latest.has_succeeded) else {
        return false;
    };
    if selected.upgrade.reuse_values {
        return false;
    }
    let created = |upgrade_to, event_end: &str| {
        let rendered = cx
            .cluster
            .render(cx.project.renderer(), selected, prepared, upgrade_to)
            .ok()?;
        let manifest = manifest_of(&selected.id.namespace, &rendered);
        let objects = manifest.objects().iter().flat_map(|object| {
            let moments = object
                .hook_events()
                .filter_map(|event| event.strip_suffix(event_end));
            let moments = moments.chain((!object.is_hook()).then_some(""));
            moments.map(|moment| (moment.to_owned(), object.id.clone()))
        });
        Some(objects.collect::<BTreeSet<_>>())
    };
    let as_install = created(None, "-install");
    as_install.is_some() && as_install != created(Some(failed.number + 1), "-upgrade")
}

/// Whether helm is given values that davit's render lacks, and would answer a dry run of an upgrade.
fn only_helm_can_tell(change: &ReleaseChange) -> bool {
    change.selected.has_values_only_helm_reads()
        && change.operation() == Operation::Upgrade
        && change
            .installed()
            .is_some_and(|latest| !latest.status.is_unfinished())
}

fn choose_action(
    cx: Context<'_>,
    change: &mut ReleaseChange,
    inputs: &Inputs,
    generated: &mut Generated,
) -> Result<Action, Error> {
    let (selected, own_render) = (Arc::clone(&change.selected), Arc::clone(&change.manifest));
    let own_verdict = decide::by_own_render(change.stored.as_deref(), &change.diff, &inputs.digest);
    let mut verdict = match own_verdict {
        Some(verdict) if !only_helm_can_tell(change) => verdict,
        Some(failed @ Verdict::Upgrade(Reason::Status(_))) => {
            diff_dry_run(cx, change, inputs, generated)?;
            failed
        }
        _ => diff_dry_run(cx, change, inputs, generated)?,
    };
    if verdict == Verdict::Skip
        && let Some(reason) = lookups::find_hidden_change(cx, change, inputs, &own_render)?
    {
        verdict = Verdict::Upgrade(reason);
    }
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
    let upgraded = change
        .installed()
        .filter(|_| change.operation() == Operation::Upgrade);
    let nothing = Manifest::default();
    let before = upgraded.map_or(&nothing, |latest| &latest.base().manifest);
    let mut diff = Diff::between(before, &change.manifest, change.selected.view.scope);
    let mut generated = Generated::default();
    if upgraded.is_some() && !diff.objects.is_empty() {
        let random = rendered.generated.as_deref();
        generated = Generated::containing(&change.manifest, random.unwrap_or_default());
        diff.mark(&generated);
        let is_shown = cx.options.mode == Mode::Apply || cx.options.interactive;
        if is_shown
            && (inputs.prepared.is_frozen() || random.is_none_or(|random| !random.is_empty()))
            && diff.may_be_generated()
            && let Ok(second) = render_again(cx, change, &inputs.prepared)
        {
            generated.learn(&change.manifest, &second);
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
    let mut diff = Diff::between(
        &stored.base().manifest,
        &first.manifest,
        selected.view.scope,
    );
    diff.mark(generated);
    if diff.may_be_generated()
        && let Ok(second) = dry_run()
    {
        generated.learn(&first.manifest, &second.manifest);
        diff.mark(generated);
    }
    let verdict = decide::by_dry_run(stored, &first, &diff);
    change.diff = diff;
    (change.manifest, change.is_manifest_known) = (Arc::new(first.manifest), true);
    Ok(verdict)
}
