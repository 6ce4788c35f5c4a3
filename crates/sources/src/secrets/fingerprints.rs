//! Tells whether a secret has changed without reading it.
//!
//! sops encrypts each value by itself, and an edit leaves the others' ciphertext as it was. So a digest of
//! the ciphertext can stand for the value. A file that is encrypted anew looks changed throughout.

use std::collections::BTreeMap;
use std::path::Path;

use davit_gocompat::{Data, Map, text};

use crate::cache::sha256;
use crate::yaml;

/// How each encrypted value starts.
pub(super) const ENCRYPTED: &str = "ENC[";

pub(super) fn fingerprint(ciphertext: impl AsRef<[u8]>) -> String {
    sha256(ciphertext.as_ref())[..8].to_owned()
}

/// A digest of each encrypted value of a sops file, by its keys joined with dots. It is empty for a
/// file that cannot be read as YAML or JSON.
pub fn encrypted_values(file: &Path) -> BTreeMap<String, String> {
    let data = text::read(file)
        .ok()
        .and_then(|text| yaml::data(&text).ok());
    let mut pending: Vec<_> = data
        .iter()
        .map(|data| (Vec::<String>::new(), data))
        .collect();
    let mut found = BTreeMap::new();
    while let Some((path, data)) = pending.pop() {
        let below = |key: String| [&path[..], &[key]].concat();
        match data {
            _ if path == ["sops"] => {}
            Data::Str(text) if text.starts_with(ENCRYPTED) => {
                drop(found.insert(path.join("."), fingerprint(&**text)))
            }
            Data::List(items) => pending.extend(
                items
                    .iter()
                    .enumerate()
                    .map(|(at, item)| (below(at.to_string()), item)),
            ),
            Data::Map(map) => pending.extend(
                map.iter()
                    .map(|(key, value)| (below(key.to_string()), value)),
            ),
            _ => {}
        }
    }
    found
}

/// `data` with a digest behind each text that refers to a local file, by `ref+sops` or `ref+file`.
/// Relative paths start from `dir`.
pub fn with_fingerprints(data: &Data, dir: &Path) -> Data {
    match data {
        Data::Str(text) => {
            let addresses = ["ref+sops://", "ref+file://"]
                .into_iter()
                .flat_map(|start| text.split(start).skip(1));
            let digests = addresses.filter_map(|address| of_address(address, dir));
            digests
                .fold(text.to_string(), |text, digest| format!("{text}@{digest}"))
                .into()
        }
        Data::List(items) => items
            .iter()
            .map(|item| with_fingerprints(item, dir))
            .collect::<Vec<_>>()
            .into(),
        Data::Map(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| (key.clone(), with_fingerprints(value, dir)));
            entries.collect::<Map>().into()
        }
        other => other.clone(),
    }
}

/// The digest of the one encrypted value that `PATH?QUERY#/KEYS` names, or else of the whole file.
fn of_address(address: &str, dir: &Path) -> Option<String> {
    let address = address.split(['+', ' ', '\n', '"', '@']).next()?;
    let (file, keys) = address.split_once('#').unwrap_or((address, ""));
    let file = dir.join(file.split('?').next()?);
    let value = encrypted_values(&file).remove(&keys.trim_matches('/').replace('/', "."));
    value.or_else(|| text::read_bytes(&file).ok().map(fingerprint))
}
