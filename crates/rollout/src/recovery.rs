//! What to do about a release that was left unfinished, which helm refuses to touch again.
//!
//! Recovery is [`Store::mark_failed`](crate::stored::Store::mark_failed) and then an ordinary
//! upgrade. It never deletes an object or a revision.

use crate::lease::Succession;
use crate::stored::Revision;

/// Whether an unfinished revision is the work of a davit that is no longer at it.
///
/// Holding the Lease proves that no other davit is at work. The revision is davit's if it bears
/// its stamp. A rollback or an uninstall bears none: it is davit's if it was written while a holder
/// that then died had the Lease.
pub fn was_abandoned_by_davit(revision: &Revision, lease: &Succession) -> bool {
    revision.status.is_unfinished()
        && (revision.stamp.is_some()
            || lease
                .dead_tenure
                .as_ref()
                .zip(revision.written)
                .is_some_and(|(tenure, at)| tenure.contains(&at)))
}
