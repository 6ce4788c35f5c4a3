//! What was approved is what runs: the fingerprint of a change, and whether one change covers another.

use std::collections::HashMap;

use davit_exec::mask;
use davit_rollout::diff::{ObjectChange, ObjectDiff, without_random_fields};
use davit_rollout::manifest::Object;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::context::Context;
use super::fingerprint::Fingerprint;
use super::forecast::ReleaseChange;
use super::renders::{may_be_random, render_again};
use crate::{Error, ErrorKind};

/// Gives a change that writes its fingerprint, if the run needs one.
pub(super) fn add_fingerprint(cx: Context<'_>, change: &mut ReleaseChange) {
    if !change.has_work() || !cx.options.needs_fingerprints() {
        return;
    }
    let content = Content::of(cx, change);
    let private: [u8; 32] = Sha256::digest(content.text(false)).into();
    // The key is something that only a reader of the cluster knows, so that nobody else can test a
    // guess at a secret against the digest. Without one, the secrets are left out.
    let key = change
        .stored
        .as_ref()
        .and_then(|stored| stored.record_uid.clone());
    let public = match key.or_else(|| cx.cluster.uid(&change.selected)) {
        Some(key) => Sha256::new()
            .chain_update(key)
            .chain_update(private)
            .finalize(),
        None => Sha256::digest(mask::apply(&content.text(true)).as_bytes()),
    };
    change.fingerprint = Some(Fingerprint {
        private,
        public: public.into(),
    });
}

/// What a fingerprint is made from.
struct Content {
    /// The release, what is done to it, and what happens to each object.
    outline: Value,
    /// The old objects that change, and all new ones without their random fields.
    bodies: Vec<Value>,
    /// Where `bodies` lacks something: the digests of what that is made from.
    inputs: Option<Value>,
}

impl Content {
    fn of(cx: Context<'_>, change: &ReleaseChange) -> Self {
        let (id, objects) = (change.id(), change.manifest.objects());
        let places: HashMap<_, _> = objects
            .iter()
            .enumerate()
            .map(|(place, object)| (&object.id, place))
            .collect();
        // The step creates the release's namespace before it compares again, which must not count.
        let counts = |entry: &&ObjectDiff| {
            entry.change != ObjectChange::Stale
                && (entry.change.leaves() || entry.object.id.kind != "Namespace")
        };
        let entries = change.objects().filter(counts);
        let mut effects: Vec<String> = entries
            .clone()
            .map(|entry| {
                // A new object's name may be random, so it is known by its place in the manifest.
                let place = places
                    .get(&entry.object.id)
                    .filter(|_| !entry.change.leaves());
                let name = place.map_or_else(|| entry.object.id.to_string(), usize::to_string);
                let other = entry
                    .other_release
                    .as_ref()
                    .map(|other| [&other.namespace, &other.name]);
                json!([name, entry.change.word(), entry.destroys_data, other]).to_string()
            })
            .collect();
        effects.sort_unstable();

        let base = change
            .installed()
            .into_iter()
            .flat_map(|latest| latest.base().manifest.objects());
        let old: HashMap<_, _> = base.map(|object| (&object.id, object.body())).collect();
        let mut bodies: Vec<Value> = entries
            .filter_map(|entry| Some((*old.get(&entry.object.id)?).clone()))
            .collect();
        let (new, is_complete) = stable_bodies(cx, change);
        bodies.extend(new);
        bodies.extend(
            change
                .drift
                .objects
                .iter()
                .map(|drift| drift.object.body().clone()),
        );
        let crds = change.crds.objects.iter().filter(counts);
        bodies.extend(crds.map(|entry| entry.object.body().clone()));
        let inputs = change.inputs.as_ref().filter(|_| !is_complete);
        Self {
            outline: json!([
                id.namespace,
                id.name,
                format!("{:?}", change.operation()),
                effects
            ]),
            bodies,
            inputs: inputs.map(|inputs| json!([inputs.digest, change.lookups_digest])),
        }
    }

    fn text(&self, without_secrets: bool) -> String {
        let is_shown = |body: &&Value| !without_secrets || body["kind"] != "Secret";
        let bodies: Vec<_> = self.bodies.iter().filter(is_shown).collect();
        let inputs = self.inputs.as_ref().filter(|_| !without_secrets);
        json!([self.outline, bodies, inputs]).to_string()
    }
}

/// The new objects as every render of the same inputs gives them, and whether that is all of them.
fn stable_bodies(cx: Context<'_>, change: &ReleaseChange) -> (Vec<Value>, bool) {
    let whole = change.manifest.objects().iter().map(|object| object.body());
    let (Some(inputs), Some(rendered)) = (&change.inputs, &change.rendered) else {
        return (Vec::new(), false);
    };
    // Two renders in one second agree on the time, so they cannot show where it went.
    if rendered.used_clock {
        return (Vec::new(), false);
    }
    if !may_be_random(rendered, &inputs.prepared) {
        return (whole.cloned().collect(), true);
    }
    let Ok(second) = render_again(cx, change, &inputs.prepared) else {
        return (Vec::new(), false);
    };
    let stable = |(first, second): (&Value, &std::sync::Arc<Object>)| {
        without_random_fields(first, second.body())
    };
    (whole.zip(second.objects()).map(stable).collect(), false)
}

/// Whether `now` does what `approved` showed.
pub(super) fn is_same(approved: &ReleaseChange, now: &ReleaseChange) -> bool {
    let private =
        |change: &ReleaseChange| change.fingerprint.map(|fingerprint| fingerprint.private);
    private(approved) == private(now)
}

/// Whether the digest of `approved` allows `now`. A release that could not be rendered yet was approved
/// by its chart and values, but that allows no loss of data, which the diff could not show.
pub(super) fn is_expected(approved: &ReleaseChange, now: &ReleaseChange) -> bool {
    let inputs =
        |change: &ReleaseChange| change.inputs.as_ref().map(|inputs| inputs.digest.clone());
    is_same(approved, now)
        || (approved.deferred.is_some()
            && inputs(approved) == inputs(now)
            && now.data_destroyed().next().is_none())
}

/// The error for changes that `--expect` does not allow. `difference` says how they differ.
pub(super) fn unexpected(difference: &str) -> Error {
    Error::new(format!("the changes are not those that --expect names: {difference}"))
        .with_hint("the files or the cluster have changed since that diff; review a new one, and pass its digest")
        .with_kind(ErrorKind::Conflict)
}
