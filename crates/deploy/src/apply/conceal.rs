//! Keeps the values of Secrets out of what helm and containers say.

use davit_exec::mask;
use davit_rollout::manifest::Manifest;

/// Shorter values would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;

/// `text` without known secrets, or the values of the manifests' Secrets: helm's errors and a
/// container's log may quote them.
pub(super) fn conceal(text: &str, manifests: &[&Manifest]) -> String {
    let values: Vec<String> = manifests
        .iter()
        .flat_map(|manifest| manifest.secret_values())
        .collect();
    let mut parts: Vec<&str> = values
        .iter()
        .flat_map(|value| value.lines())
        .map(str::trim)
        .collect();
    parts.retain(|part| part.len() >= SHORTEST_SECRET && text.contains(part));
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    let text = mask::apply(text).into_owned();
    parts
        .into_iter()
        .fold(text, |text, part| text.replace(part, mask::MASK))
}
