//! Takes one release back to an earlier revision.

use davit_rollout::manifest::Manifest;
use davit_rollout::stored::Status;

use super::Writer;
use crate::apply::forecast::Restoration;
use crate::apply::labels;
use crate::apply::report::{Activity, Failure};

impl Writer<'_> {
    /// helm takes the latest revision for the old state, and helm 3 fails on an object that exists and is not
    /// in it. So that record is made to hold the true old state for as long as helm runs.
    pub(super) fn roll_back(&self, restores: &Restoration) -> Result<(), Failure> {
        let (change, cx) = (self.change, self.shared.cx);
        let Some(latest) = change.installed() else {
            return Ok(());
        };
        self.report(&Activity::RollingBack);
        if latest.status.is_unfinished() {
            self.recover(latest)?;
        }
        let ordinary = |manifest: &Manifest| {
            Vec::from_iter(
                manifest
                    .objects()
                    .iter()
                    .filter(|object| !object.is_hook())
                    .cloned(),
            )
        };
        let (mut old, mut adopted) = (
            ordinary(&restores.undone.manifest),
            ordinary(&change.manifest),
        );
        adopted.retain(|object| {
            change.live.get(&object.id).present().is_some()
                && old.iter().all(|other| other.id != object.id)
        });
        let is_edited = !adopted.is_empty()
            || latest.status != Status::Deployed && latest.number != restores.undone.number;
        if is_edited {
            old.extend(adopted);
            cx.releases.set_objects(change.id(), latest.number, &old)?;
        }
        let watch = cx
            .cluster
            .watch(change, self.shared.reporter, self.stuck_limit())?;
        let rolled_back = self.note_exit(cx.releases.roll_back(
            change,
            restores.target.number,
            &self.helm_stop,
        ));
        let rolled_back = rolled_back.map_err(|error| self.failure_with_causes(error, watch));
        if is_edited {
            cx.project.or_warn(cx.releases.set_objects(
                change.id(),
                latest.number,
                &ordinary(&latest.manifest),
            ));
        }
        let labels = labels::for_revision(change, &self.shared.run, latest.number + 1);
        cx.project.or_warn(
            cx.releases
                .set_labels(&change.selected, latest.number + 1, &labels),
        );
        rolled_back
    }
}
