//! Rendering a release as helm would for its next write.

use davit_rollout::diff::Operation;
use davit_rollout::manifest::Manifest;

use super::context::Context;
use super::forecast::ReleaseChange;
use crate::render::{Failed, Prepared, Rendered};

/// Renders the release against its cluster, for an install or an upgrade as `change` says.
pub(super) fn render(
    cx: Context<'_>,
    change: &ReleaseChange,
    prepared: &Prepared,
) -> Result<Rendered, Failed> {
    let upgraded = change
        .installed()
        .filter(|_| change.operation() == Operation::Upgrade);
    let upgrade_to = upgraded.map(|latest| latest.number + 1);
    cx.cluster.render(
        cx.project.renderer(),
        &change.selected,
        prepared,
        upgrade_to,
    )
}

/// A second render of the same inputs, which differs from the first only where that is random.
pub(super) fn render_again(
    cx: Context<'_>,
    change: &ReleaseChange,
    prepared: &Prepared,
) -> Result<Manifest, Failed> {
    let rendered = if prepared.is_frozen() {
        let renderer = cx.project.renderer();
        let anew = renderer.prepare_again(change.state(), change.release(), prepared)?;
        render(cx, change, &anew)?
    } else {
        render(cx, change, prepared)?
    };
    Ok(manifest_of(&change.id().namespace, &rendered))
}

/// Whether another render of the same inputs could differ from this one by chance.
pub(super) fn may_be_random(rendered: &Rendered, prepared: &Prepared) -> bool {
    prepared.is_frozen() || rendered.generated.is_none() || rendered.used_randomness
}

/// The objects and hooks of a render, for a release in `namespace`.
pub(super) fn manifest_of(namespace: &str, rendered: &Rendered) -> Manifest {
    let hooks = rendered
        .hooks
        .iter()
        .map(|hook| (hook.path.as_str(), hook.manifest.as_str()));
    Manifest::of_release(namespace, &rendered.manifest, hooks)
}
