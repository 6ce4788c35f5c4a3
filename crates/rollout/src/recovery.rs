//! What to do about a release that was left unfinished, which helm refuses to touch again.
//!
//! Recovery is [`Store::mark_failed`](crate::stored::Store::mark_failed) and then an ordinary
//! upgrade. It never deletes an object or a revision.

use crate::lease::Succession;
use crate::stored::{Revision, Status};

/// Whether an unfinished revision is the work of a davit that is no longer at it.
///
/// Holding the Lease proves that no other davit is at work. An install or an upgrade is davit's if
/// it bears its stamp. A rollback bears none, and an uninstall that of whoever deployed the
/// revision: these are davit's if they were written while a holder that then died had the Lease.
pub fn was_abandoned_by_davit(revision: &Revision, lease: &Succession) -> bool {
    if !revision.status.is_unfinished() {
        return false;
    }
    let is_stamped = revision.stamp.is_some() && revision.status != Status::Uninstalling;
    let tenure = lease.dead_tenure.as_ref().zip(revision.written);
    is_stamped || tenure.is_some_and(|(tenure, at)| tenure.contains(&at))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::Stamp;

    #[test]
    fn only_a_stamped_write_or_one_within_a_dead_tenure_is_ours() {
        let time = |second| Timestamp::from_second(second).unwrap();
        for (status, is_stamped, dead_tenure, expected) in [
            ("pending-upgrade", true, None, true),
            ("pending-upgrade", false, None, false),
            ("pending-rollback", false, None, false),
            ("pending-rollback", false, Some(90..=110), true),
            ("pending-rollback", false, Some(10..=50), false),
            ("uninstalling", true, None, false),
            ("uninstalling", true, Some(90..=110), true),
            ("failed", true, Some(90..=110), false),
        ] {
            let json = format!(r#"{{"version": 2, "info": {{"status": "{status}"}}}}"#);
            let mut revision = Revision::from_json(json.as_bytes()).unwrap();
            revision.stamp = is_stamped.then(|| Stamp::new(2, b"inputs"));
            revision.written = Some(time(100));
            let lease = Succession {
                dead_tenure: dead_tenure
                    .map(|seconds| time(*seconds.start())..=time(*seconds.end())),
            };
            assert_eq!(
                was_abandoned_by_davit(&revision, &lease),
                expected,
                "{status}, {is_stamped}"
            );
        }
    }
}
