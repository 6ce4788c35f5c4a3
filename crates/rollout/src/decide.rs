//! Whether a release may be left alone. In doubt, it changed.
//!
//! A release is skipped when it is deployed, its manifests are equal, and its latest revision bears
//! the [`Stamp`](crate::Stamp) of today's inputs. Without that stamp helm confirms by a dry run. So a
//! fault in the renderer can cost a needless upgrade, but never a missed one.

use std::fmt;

use crate::diff::Diff;
use crate::stored::{Revision, Status};

/// What to do with a release that should be installed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is not in the cluster.
    Install,
    /// It must be upgraded.
    Upgrade(Reason),
    /// It may be left alone.
    Skip,
}

/// Why a release is upgraded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Objects differ.
    Objects,
    /// The latest revision is not `deployed`.
    Status(Status),
    /// Only generated data differs, but so do the inputs that it may be derived from.
    Inputs,
    /// Objects were edited or deleted in the cluster, and the user asked for that to count.
    Drift,
    /// The manifests differ, but the cluster has the objects as they should be.
    Record,
    /// Only generated data differs, but so does what `lookup` found, or the post-renderer.
    Lookups,
    /// A definition of `crds/` differs, and the user asked for those to be upgraded.
    Crds,
    /// The release could not be rendered against the cluster as it is.
    Unknown,
    /// It returns to the revision with this number.
    Rollback(u32),
    /// The command upgrades every release.
    Requested,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects => f.write_str("objects differ"),
            Self::Status(status) => write!(f, "the latest revision is {status}"),
            Self::Inputs => f.write_str("generated data may depend on the changed chart or values"),
            Self::Record => f.write_str("only helm's record of the release changes"),
            Self::Lookups => {
                f.write_str("generated data may depend on a changed lookup or post-renderer")
            }
            Self::Crds => f.write_str("crds/ differs from the cluster"),
            Self::Rollback(number) => write!(f, "back to revision {number}"),
            Self::Drift => f.write_str("objects were changed in the cluster"),
            Self::Unknown => f.write_str("it cannot be compared beforehand"),
            Self::Requested => f.write_str("every release is synced"),
        }
    }
}

/// Decides by davit's own render. `diff` leads from `stored` to that render, and `inputs` is the digest
/// of its chart and values. `None` means that only helm can tell: see [`by_dry_run`].
pub fn by_own_render(stored: Option<&Revision>, diff: &Diff, inputs: &[u8]) -> Option<Verdict> {
    let Some(stored) = stored.filter(|stored| stored.is_installed()) else {
        return Some(Verdict::Install);
    };
    if stored.status != Status::Deployed {
        return Some(Verdict::Upgrade(Reason::Status(stored.status.clone())));
    }
    if diff.is_significant() {
        return Some(Verdict::Upgrade(Reason::Objects));
    }
    match &stored.stamp {
        Some(stamp) if stamp.vouches_for(inputs) => Some(Verdict::Skip),
        Some(_) if !diff.objects.is_empty() => Some(Verdict::Upgrade(Reason::Inputs)),
        _ => None,
    }
}

/// Decides by helm's dry run. `diff` leads from `stored` to `dry_run`.
pub fn by_dry_run(stored: &Revision, dry_run: &Revision, diff: &Diff) -> Verdict {
    if diff.is_significant() {
        Verdict::Upgrade(Reason::Objects)
    } else if diff.objects.is_empty() || stored.has_inputs_of(dry_run) {
        Verdict::Skip
    } else {
        // A salted hash of a changed password looks like any other generated value.
        Verdict::Upgrade(Reason::Inputs)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Stamp;
    use crate::diff::{Generated, Scope};

    fn revision(status: &str, password: &str, values: &str) -> Revision {
        let manifest = format!("{{apiVersion: v1, kind: Secret, stringData: {{p: {password}}}}}");
        let record = json!({"version": 3, "info": {"status": status}, "manifest": manifest, "config": {"v": values}});
        Revision::from_json(record.to_string().as_bytes()).unwrap()
    }

    fn stamped(mut revision: Revision) -> Revision {
        revision.stamp = Some(Stamp::new(revision.number, b"same"));
        revision
    }

    fn diff(stored: &Revision, rendered: &Revision) -> Diff {
        let mut diff = Diff::between(&stored.manifest, &rendered.manifest, Scope::default());
        diff.mark(&Generated::containing(
            &rendered.manifest,
            &["made-up-anew"],
        ));
        diff
    }

    #[test]
    fn skips_only_with_the_stamp_of_the_same_inputs() {
        let (plain, none) = (revision("deployed", "a", ""), Diff::default());
        assert_eq!(by_own_render(Some(&plain), &none, b"same"), None);
        let stored = stamped(plain);
        assert_eq!(
            by_own_render(Some(&stored), &none, b"same"),
            Some(Verdict::Skip)
        );
        assert_eq!(by_own_render(Some(&stored), &none, b"other"), None);
        let edit = diff(&stored, &revision("deployed", "b", ""));
        assert_eq!(
            by_own_render(Some(&stored), &edit, b"same"),
            Some(Verdict::Upgrade(Reason::Objects))
        );
    }

    #[test]
    fn never_skips_what_is_not_deployed() {
        let verdict = |status| {
            by_own_render(
                Some(&stamped(revision(status, "a", ""))),
                &Diff::default(),
                b"same",
            )
        };
        assert_eq!(verdict("uninstalled"), Some(Verdict::Install));
        for status in [
            "failed",
            "pending-install",
            "pending-upgrade",
            "pending-rollback",
            "uninstalling",
            "odd",
        ] {
            assert!(
                matches!(verdict(status), Some(Verdict::Upgrade(Reason::Status(_)))),
                "{status}"
            );
        }
    }

    #[test]
    fn overlooks_generated_data_only_while_the_inputs_stay() {
        let stored = stamped(revision("deployed", "made-up-once", "one"));
        let same = revision("pending-upgrade", "made-up-anew", "one");
        let other = revision("pending-upgrade", "made-up-anew", "two");
        let diff = diff(&stored, &same);
        assert_eq!(
            by_own_render(Some(&stored), &diff, b"same"),
            Some(Verdict::Skip)
        );
        assert_eq!(
            by_own_render(Some(&stored), &diff, b"other"),
            Some(Verdict::Upgrade(Reason::Inputs))
        );
        assert_eq!(by_dry_run(&stored, &same, &diff), Verdict::Skip);
        assert_eq!(
            by_dry_run(&stored, &other, &diff),
            Verdict::Upgrade(Reason::Inputs)
        );
    }
}
