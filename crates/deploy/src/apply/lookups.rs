//! Changes that hide beside generated data.
//!
//! A Secret's value that is made up anew on every render differs from the stored one every time, so the
//! difference says nothing. The stamp shows whether the chart and the values have changed. This module
//! looks at the other things that can flow into such a value: `lookup`, and a post-renderer.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::decide::Reason;
use davit_rollout::labels::LOOKUPS;
use davit_rollout::manifest::Manifest;
use davit_rollout::{ReleaseId, ownership};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::context::Context;
use super::forecast::ReleaseChange;
use super::release::Inputs;
use super::renders::render_again;
use crate::Error;
use crate::render::LookupAnswer;

/// A digest of what a random render has read besides its chart and values. `None` if the render is not
/// random, read nothing, or was helm's.
pub(super) fn digest(change: &ReleaseChange, inputs: &Inputs) -> Option<Vec<u8>> {
    let rendered = change.rendered.as_ref()?;
    let (answers, program) = (
        rendered.lookups.as_ref()?,
        inputs.prepared.post_renderer_program(),
    );
    let varies = rendered.used_randomness || rendered.used_clock;
    if !varies || (answers.is_empty() && program.is_none()) {
        return None;
    }
    let found = answers.iter().flat_map(LookupAnswer::objects);
    let found: BTreeSet<String> = found
        .filter_map(|object| content(&object, change.id()))
        .collect();
    let digest = Sha256::new()
        .chain_update(json!(found).to_string())
        .chain_update(
            program
                .and_then(|path| fs_err::read(path).ok())
                .unwrap_or_default(),
        );
    Some(digest.finalize().to_vec())
}

/// An object without what changes by itself. The release's own objects are left out: they are missing
/// at its install and present afterwards, and a change in them shows in the diff.
fn content(object: &Value, release: &ReleaseId) -> Option<String> {
    if ownership::owner(object, release).as_ref() == Some(release) {
        return None;
    }
    let mut fields = object.as_object()?.clone();
    fields.remove("status");
    let metadata = &object["metadata"];
    let stable = ["namespace", "name", "labels", "annotations"].map(|key| &metadata[key]);
    fields.insert("metadata".to_owned(), json!(stable));
    Some(Value::Object(fields).to_string())
}

/// Looks again at a release whose diff holds nothing but generated data, and says why it must be
/// upgraded all the same. `own_render` is davit's manifest, which a dry run's may have replaced.
pub(super) fn find_hidden_change(
    cx: Context<'_>,
    change: &mut ReleaseChange,
    inputs: &Inputs,
    own_render: &Manifest,
) -> Result<Option<Reason>, Error> {
    let (Some(rendered), false) = (&change.rendered, change.diff.objects.is_empty()) else {
        return Ok(None);
    };
    let answers = rendered
        .lookups
        .as_ref()
        .filter(|_| !inputs.prepared.is_frozen());
    let has_post_renderer = change.release().render.post_renderer.is_some();
    if answers.is_some_and(Vec::is_empty) && !has_post_renderer {
        return Ok(None);
    }
    let objects: Vec<_> = change
        .diff
        .objects
        .iter()
        .filter(|entry| !entry.object.is_hook())
        .map(|entry| Arc::clone(&entry.object))
        .collect();
    let live: LiveObjects = match answers {
        Some(answers) => objects
            .iter()
            .filter_map(|object| {
                let answer = answers.iter().find(|answer| answer.is_about(&object.id))?;
                Some((object.id.clone(), answer.objects().pop()))
            })
            .collect(),
        None => cx.cluster.live_objects(&change.selected, &objects)?,
    };
    let stamp = change
        .stored
        .as_ref()
        .and_then(|stored| stored.stamp_under(LOOKUPS));
    let is_same = stamp
        .zip(change.lookups_digest.as_ref())
        .map(|(stamp, now)| stamp.vouches_for(now));
    // A post-renderer may read more than its own program.
    let needs_second_render = (is_same != Some(true) || has_post_renderer)
        && change
            .diff
            .mixes_generated_with_other_text(rendered.generated.as_deref().unwrap_or_default());
    let second = needs_second_render.then(|| render_again(cx, change, &inputs.prepared));

    change.diff.unmark_missing(&live);
    if let Some(Ok(second)) = second {
        change.diff.unmark_changed_words(own_render, &second);
    }
    Ok(if change.diff.is_significant() {
        Some(Reason::Objects)
    } else {
        (is_same == Some(false)).then_some(Reason::Lookups)
    })
}
