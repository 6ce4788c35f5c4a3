//! A release that was left unfinished: whose it is, and making helm take it again.

use std::sync::Arc;

use davit_rollout::manifest::Object;
use davit_rollout::recovery;
use davit_rollout::stored::Revision;

use super::turn::Turn;
use super::{Action, Trouble};

impl Turn<'_> {
    /// Whether the release is unfinished, and a davit left it so.
    pub(super) fn was_abandoned_by_davit(&self) -> bool {
        let known = self.change().stored.as_ref().zip(self.lock.as_ref());
        known.is_some_and(|(stored, lock)| {
            recovery::was_abandoned_by_davit(stored, &lock.succession)
        })
    }

    /// Fails if the release is unfinished and not ours to recover.
    pub(super) fn check_not_busy(&self) -> Result<(), Trouble> {
        let change = self.change();
        let Some(stored) = change
            .stored
            .as_ref()
            .filter(|stored| stored.status.is_unfinished())
        else {
            return Ok(());
        };
        let is_ours = self.was_abandoned_by_davit();
        let may_recover =
            (is_ours || self.rollout.run.judge.options.recover) && !self.subject().is_rehearsal;
        if may_recover || change.action == Action::Delete {
            return Ok(());
        }
        let since = stored
            .written
            .map(|time| format!(" since {time}"))
            .unwrap_or_default();
        Err(Trouble {
            message: format!(
                "revision {} is {}{since}: another tool is at work on it, or died at it",
                stored.number, stored.status
            ),
            hint: Some("if nothing is at work on it, run again with --recover".to_owned()),
            ..Trouble::default()
        })
    }

    pub(super) fn recover(&self, stored: &Revision) -> Result<(), Trouble> {
        let subject = self.subject();
        let Some(store) = &subject.site.store else {
            return Err(Trouble {
                message: format!(
                    "revision {} is {}, and helm keeps it outside the cluster",
                    stored.number, stored.status
                ),
                hint: Some("run `helm rollback` on the release".to_owned()),
                ..Trouble::default()
            });
        };
        tracing::warn!(
            "{}: recovering revision {}, which was left {}",
            subject.id,
            stored.number,
            stored.status
        );
        let mut hooks = stored.manifest.objects().iter();
        let is_install_only = |object: &Arc<Object>| {
            object
                .hook_events()
                .any(|event| event.ends_with("-install"))
                && !object
                    .hook_events()
                    .any(|event| event.ends_with("-upgrade"))
        };
        if stored.status.to_string() == "pending-install" && hooks.any(is_install_only) {
            tracing::warn!(
                "{}: the chart's install hooks may not have finished, and an upgrade does not run them",
                subject.id
            );
        }
        Ok(subject
            .site
            .wait(store.mark_failed(&subject.id, stored.number))?)
    }
}
