//! What destroys data, as the end of a diff, the question of `-i` and the closing summary name it.

use davit_deploy::apply::{ReleaseChange, ReleaseId};

use crate::ui;

/// The objects whose data one release loses.
pub(super) struct Loss {
    pub(super) release: ReleaseId,
    place: String,
    objects: Vec<String>,
}

impl Loss {
    /// `None` if the change destroys nothing.
    pub(super) fn of(change: &ReleaseChange) -> Option<Self> {
        let objects: Vec<_> = change
            .data_destroyed()
            .map(|entry| entry.object.id.to_string())
            .collect();
        (!objects.is_empty()).then(|| Self {
            release: change.id().clone(),
            place: place(change),
            objects,
        })
    }
}

/// Where a release goes, as in ``kube context `prod` (https://...), environment live``.
pub(super) fn place(change: &ReleaseChange) -> String {
    format!(
        "{}, environment {}",
        change.cluster_name(),
        change.environment()
    )
}

/// A line that begins with `heading` for each cluster, and under it the objects. Empty if there are none.
pub(super) fn text<'a>(heading: &str, losses: impl IntoIterator<Item = &'a Loss>) -> String {
    let mut losses: Vec<_> = losses.into_iter().collect();
    losses.sort_by_key(|loss| &loss.place);
    let mut lines = Vec::new();
    for group in losses.chunk_by(|a, b| a.place == b.place) {
        lines.push(format!("{heading} in {}:", group[0].place));
        for loss in group {
            let line = |object| format!("  {object}, of release {}", loss.release);
            lines.extend(loss.objects.iter().map(line));
        }
    }
    lines
        .iter()
        .map(|line| ui::inert(line).replace('\n', "\\n") + "\n")
        .collect()
}

/// What the changes will destroy. Empty if nothing.
pub(super) fn warning<'a>(changes: impl IntoIterator<Item = &'a ReleaseChange>) -> String {
    let losses: Vec<_> = changes.into_iter().filter_map(Loss::of).collect();
    text("This destroys data", &losses)
}
