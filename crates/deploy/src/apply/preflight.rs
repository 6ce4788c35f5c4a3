//! Has the API server check each write beforehand: for a whole stage, and again for one release at its
//! turn. The requests and the rules are in [`davit_rollout::preflight`].

use std::sync::Arc;

use davit_helmfile::HookEvent;
use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::diff::{Check, ObjectChange, ObjectDiff, Operation, holds_data};
use davit_rollout::manifest::Object;
use davit_rollout::preflight::{Cause, Findings, Footprint, Outlook, Problem, Trial};

use super::context::Context;
use super::declared::Query;
use super::forecast::ReleaseChange;
use super::hooks::SYNC_EVENTS;
use super::options::{CrdPolicy, Preflight};
use super::protection;
use crate::Error;

/// A policy's message may list every rule that it has.
const LONGEST_MESSAGE: usize = 1000;

/// Checks the changes of a stage. `earlier` gives the indices of those that end before one starts.
/// `before` holds those of earlier stages that are not yet written.
pub(super) fn stage(
    cx: Context<'_>,
    earlier: &(dyn Fn(usize) -> Vec<usize> + Sync),
    before: &[ReleaseChange],
    changes: &[ReleaseChange],
) -> Result<Vec<ReleaseChange>, Error> {
    let written: Vec<_> = before.iter().chain(changes).collect();
    let footprints: Vec<_> = written
        .iter()
        .map(|change| footprint(change, change.selected.has_hooks(&SYNC_EVENTS)))
        .collect();
    let indices: Vec<_> = (0..changes.len()).collect();
    Error::collect(cx.project.in_parallel(&indices, |&index| {
        let mut change = changes[index].clone();
        if !is_due(cx, &change) {
            return Ok(change);
        }
        let is_new = change.operation() == Operation::Install;
        if change.selected.view.defers_check
            || (is_new && change.release().diff.disable_validation_on_install)
        {
            let reason = Some(Check::Unchecked(
                "its validation is disabled until its turn".to_owned(),
            ));
            for entry in change.objects_mut().filter(|entry| entry.check.is_none()) {
                entry.check.clone_from(&reason);
            }
            change.check = reason;
            return Ok(change);
        }
        let is_near =
            |other: &&ReleaseChange| other.server() == change.server() && other.action.writes();
        let preapplies = |other: &ReleaseChange| {
            Arc::ptr_eq(other.state(), change.state())
                && other.selected.has_hooks(&[HookEvent::PreApply])
        };
        let own_hooks = change
            .selected
            .has_hooks(&[HookEvent::PreSync, HookEvent::PreUninstall]);
        let own = footprint(&change, own_hooks || changes.iter().any(preapplies));
        let earlier = (0..before.len()).chain(
            earlier(index)
                .into_iter()
                .map(|earlier| before.len() + earlier),
        );
        let creators = written
            .iter()
            .copied()
            .filter(is_near)
            .filter(|other| other.creates_namespace());
        let outlook = Outlook {
            own: &own,
            earlier: earlier
                .filter(|&other| is_near(&written[other]))
                .map(|other| &footprints[other])
                .collect(),
            new_namespaces: creators
                .map(|other| other.id().namespace.as_str())
                .collect(),
            new_definitions: Vec::new(),
            is_writer: cx.options.preflight == Preflight::AsWriter && !change.is_dry_run(),
        };
        let live = change.live.clone();
        match check(cx, &mut change, &outlook, &live) {
            Err(error) if cx.goes_on_after(&error) => change.failure = Some(error),
            checked => checked?,
        }
        Ok(change)
    }))
}

/// Whether the release must be checked before helm runs, since it has not been wholly accepted as it is.
pub(super) fn is_due(cx: Context<'_>, change: &ReleaseChange) -> bool {
    let is_open = |check: &Option<Check>| matches!(check, Some(Check::Unchecked(_)));
    cx.options.preflight != Preflight::Off
        && change.action.writes()
        && change.failure.is_none()
        && !matches!(change.check, Some(Check::Refused(_)))
        && (change.check.is_none()
            || is_open(&change.check)
            || change.objects().any(|entry| is_open(&entry.check)))
}

/// Checks a release against the cluster as it is now. `has_cluster_changed` says that the run has written
/// something, so that a kind may be defined and not yet served.
pub(super) fn at_its_turn(
    cx: Context<'_>,
    change: &mut ReleaseChange,
    has_cluster_changed: bool,
) -> Result<(), Error> {
    let own = footprint(
        change,
        change.selected.has_hooks(&[HookEvent::PreUninstall]),
    );
    let namespace = change.id().namespace.clone();
    let outlook = Outlook {
        own: &own,
        earlier: Vec::new(),
        new_namespaces: Vec::from_iter(change.creates_namespace().then_some(namespace.as_str())),
        new_definitions: if has_cluster_changed {
            change
                .declarations
                .definitions(change.server(), change.id())
        } else {
            Vec::new()
        },
        is_writer: !change.is_dry_run(),
    };
    check(cx, change, &outlook, &LiveObjects::default())
}

fn footprint(change: &ReleaseChange, runs_commands: bool) -> Footprint {
    if !change.action.writes() {
        return Footprint::default();
    }
    let written = |entries: &[ObjectDiff]| {
        let is_written = |entry: &&ObjectDiff| is_sent(change, entry) && !entry.object.is_hook();
        entries
            .iter()
            .filter(is_written)
            .map(|entry| Arc::clone(&entry.object))
            .collect()
    };
    Footprint {
        release: change.id().to_string(),
        objects: written(&change.diff.objects),
        crds: written(&change.crds.objects),
        hooks: change.write().hooks().cloned().collect(),
        is_unbounded: runs_commands || (change.selected.is_wanted && !change.is_manifest_known),
    }
}

/// Whether helm or davit makes a request for the object.
fn is_sent(change: &ReleaseChange, entry: &ObjectDiff) -> bool {
    match entry.change {
        _ if change.is_only_repaired() => false,
        ObjectChange::Kept | ObjectChange::MovedOut | ObjectChange::Stale => false,
        ObjectChange::Removed => !entry.object.is_hook(),
        _ => !entry.object.is_hook() || change.operation().runs(&entry.object),
    }
}

fn check(
    cx: Context<'_>,
    change: &mut ReleaseChange,
    outlook: &Outlook<'_>,
    live: &LiveObjects,
) -> Result<(), Error> {
    if change.selected.is_wanted && !change.is_manifest_known {
        change.check = Some(Check::Unchecked("it cannot be rendered yet".to_owned()));
        return Ok(());
    }
    // A move or a definition may have been refused already, without any request.
    let is_open = |entry: &ObjectDiff| {
        is_sent(change, entry) && !matches!(entry.check, Some(Check::Refused(_)))
    };
    let entries: Vec<_> = change.objects().filter(|entry| is_open(entry)).collect();
    let Findings {
        objects,
        mut release,
    } = try_write(cx, change, entries.clone(), live)?;
    release.extend(cx.releases.record_problem(change));

    let judge = |object: Option<&Object>, problem: Option<&Problem>| {
        let problem = problem.map(|problem| Problem {
            message: change
                .conceal(&problem.message)
                .chars()
                .take(LONGEST_MESSAGE)
                .collect(),
            ..problem.clone()
        });
        match &problem {
            Some(problem) if leads_to_reinstall(cx, change, problem) => {
                Check::Unchecked("the update is forbidden, so the release is installed anew, as its updateStrategy says".to_owned())
            }
            _ => outlook.judge(object, &change.id().namespace, problem.as_ref()),
        }
    };
    let mut verdicts = entries
        .iter()
        .zip(&objects)
        .map(|(entry, problem)| judge(Some(&entry.object), problem.as_ref()));
    let verdicts: Vec<_> = change
        .objects()
        .map(|entry| is_open(entry).then(|| verdicts.next()).flatten())
        .collect();
    let of_release = release.iter().map(|problem| judge(None, Some(problem)));
    let of_release = of_release.max_by_key(|check| matches!(check, Check::Refused(_)));
    let reinstalls = objects
        .iter()
        .flatten()
        .any(|problem| leads_to_reinstall(cx, change, problem));

    change.check = Some(of_release.unwrap_or(Check::Accepted));
    for (entry, verdict) in change.objects_mut().zip(verdicts) {
        entry.check = verdict.or(entry.check.take());
    }
    if reinstalls {
        mark_losses_of_reinstall(change);
    }
    Ok(())
}

fn try_write(
    cx: Context<'_>,
    change: &ReleaseChange,
    entries: Vec<&ObjectDiff>,
    live: &LiveObjects,
) -> Result<Findings, Error> {
    let (selected, write) = (&change.selected, change.write());
    // Of two releases that create one object, whichever comes second fails.
    let other_creator = |object: &Object, is_namespaced: bool| {
        let query = Query {
            asker: change.id(),
            server: change.server(),
            object,
            is_namespaced,
        };
        let mut others = change.declarations.wanting(query).into_iter();
        others
            .find(|(other, _)| other.may_be_written)
            .map(|(other, _)| other.id.clone())
    };
    let has_client_side_base = change
        .installed()
        .is_some_and(|latest| !latest.base().is_server_side);
    let repairs = change.repairs();
    let trial = Trial {
        entries,
        live,
        forces_conflicts: selected.upgrade.force_conflicts
            || selected.has_argument("--force-conflicts"),
        migrates_fields: write.operation != Operation::Upgrade || has_client_side_base,
        takes_ownership: selected.upgrade.take_ownership
            || selected.has_argument("--take-ownership"),
        creates_namespace: change.creates_namespace(),
        upgrades_crds: selected.crds == CrdPolicy::Upgrade,
        repairs: &repairs,
        other_creator: &other_creator,
        write,
    };
    cx.releases.try_write(selected, &trial)
}

fn leads_to_reinstall(cx: Context<'_>, change: &ReleaseChange, problem: &Problem) -> bool {
    change.release().install.reinstall_if_forbidden
        && change.restores.is_none()
        && !protection::is_protected(cx, change)
        && problem.cause == Cause::Immutable
        && problem.message.contains("Forbidden: updates")
}

/// A reinstall begins with an uninstall, which deletes all that has no resource policy.
fn mark_losses_of_reinstall(change: &mut ReleaseChange) {
    let is_lost = |object: &&Arc<Object>| {
        holds_data(object)
            && !object.is_hook()
            && !object.has_resource_policy()
            && change.live.get(&object.id).present().is_some()
    };
    let lost: Vec<_> = change
        .manifest
        .objects()
        .iter()
        .filter(is_lost)
        .cloned()
        .collect();
    for object in lost {
        change.diff.adopted_mut(&object).destroys_data = true;
    }
}
