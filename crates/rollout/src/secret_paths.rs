//! Which of a revision's values were secrets.
//!
//! helm stores a revision's values without their origin. Once a secret has been changed or taken out
//! of the files, only a note on that revision can tell that its old value must stay out of a diff.

use std::collections::BTreeSet;
use std::fmt;

use data_encoding::BASE32_NOPAD;
use davit_gocompat::Data;
use sha2::{Digest, Sha256};

/// As many bytes as fit a label's 63 characters in base32, after the version.
const BYTES: usize = 35;

/// The paths of the secrets among a release's values, as a Bloom filter that fits a helm label.
///
/// It knows nothing of the values themselves. It may take a plain value for a secret, at about one
/// path in a hundred with 30 secrets, and never the other way round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretPaths([u8; BYTES]);

impl SecretPaths {
    /// The filter of a revision that has no secrets. It replaces one that helm would copy from the last.
    pub const NONE: Self = Self([0; BYTES]);

    /// The filter of these paths, as [`scalars`] writes them. `None` if there are none.
    pub fn of(paths: &BTreeSet<String>) -> Option<Self> {
        let mut filter = None;
        for path in paths {
            let Self(bytes) = filter.get_or_insert(Self::NONE);
            for (byte, bit) in bits_of(path) {
                bytes[byte] |= bit;
            }
        }
        filter
    }

    /// Reads the label. One of an unknown format counts every value as a secret.
    pub(crate) fn read(label: &str) -> Self {
        let bytes = (label.strip_prefix("v1."))
            .and_then(|text| BASE32_NOPAD.decode(text.as_bytes()).ok())
            .and_then(|bytes| bytes.try_into().ok());
        Self(bytes.unwrap_or([u8::MAX; BYTES]))
    }

    fn may_hold(&self, path: &str) -> bool {
        bits_of(path).all(|(byte, bit)| self.0[byte] & bit != 0)
    }
}

impl fmt::Display for SecretPaths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}", BASE32_NOPAD.encode(&self.0))
    }
}

fn bits_of(path: &str) -> impl Iterator<Item = (usize, u8)> + use<> {
    let hash = Sha256::digest(path);
    (0..4).map(move |at| {
        let bit = usize::from(u16::from_be_bytes([hash[2 * at], hash[2 * at + 1]])) % (8 * BYTES);
        (bit / 8, 1 << (bit % 8))
    })
}

/// The path of the value under `key`.
pub fn join(path: &str, key: &str) -> String {
    format!("{path}\0{key}")
}

/// Each string and number with its path. A path leaves out list indexes, since items move.
pub fn scalars(values: &Data) -> Vec<(String, String)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), values)]);
    while let Some((path, value)) = pending.pop() {
        match value {
            Data::Str(text) => found.push((path, text.to_string())),
            // helm reads every number of a values file as a float, and stores a whole one as an integer.
            Data::Int(number) => found.push((path, number.to_string())),
            Data::Float(number) => found.push((path, number.to_string())),
            Data::List(items) => pending.extend(items.iter().map(|item| (path.clone(), item))),
            Data::Map(map) => {
                pending.extend(map.iter().map(|(key, entry)| (join(&path, key), entry)))
            }
            _ => {}
        }
    }
    found
}

/// The paths and texts among a revision's `old` values that were secrets, and that today's values lack there.
///
/// `noted` is the revision's label. Without one, as after helmfile, a release that has secrets today
/// is taken to have had one at each of their paths, and at each path that it no longer sets.
pub fn former_secrets(
    old: &Data,
    noted: Option<&SecretPaths>,
    today: &Data,
    secret_today: &BTreeSet<String>,
) -> Vec<(String, String)> {
    let today = scalars(today);
    let set_today: BTreeSet<_> = today.iter().map(|(path, _)| path.as_str()).collect();
    let was_secret = |path: &str| {
        secret_today.contains(path)
            || noted.map_or_else(
                || !secret_today.is_empty() && !set_today.contains(path),
                |noted| noted.may_hold(path),
            )
    };
    // A line that is still there is either plain or masked already.
    let kept: BTreeSet<_> = today
        .iter()
        .flat_map(|(path, text)| text.lines().map(move |line| (path, line)))
        .collect();
    let mut found = Vec::new();
    for (path, text) in scalars(old).iter().filter(|(path, _)| was_secret(path)) {
        let gone: Vec<_> = text
            .lines()
            .filter(|line| !kept.contains(&(path, line)))
            .collect();
        if gone.len() == text.lines().count() {
            found.push((path.clone(), text.clone()));
        } else {
            found.extend(gone.into_iter().map(|line| (path.clone(), line.to_owned())));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use davit_gocompat::json;

    use super::*;

    fn marked(values: &Data) -> BTreeSet<String> {
        let secrets = scalars(values)
            .into_iter()
            .filter(|(_, text)| text.contains("secret"));
        secrets.map(|(path, _)| path).collect()
    }

    fn former(old: &str, is_noted: bool, today: &str) -> Vec<String> {
        let [old, today] = [old, today].map(|text| json::parse(text).unwrap());
        let label = SecretPaths::of(&marked(&old)).unwrap().to_string();
        assert!(label.len() <= 63);
        let noted = is_noted.then(|| SecretPaths::read(&label));
        let found = former_secrets(&old, noted.as_ref(), &today, &marked(&today));
        let mut texts: Vec<_> = found.into_iter().map(|(_, text)| text).collect();
        texts.sort();
        texts
    }

    #[test]
    fn the_label_finds_secrets_that_became_plain_or_went_and_spares_plain_values() {
        let old =
            r#"{"a": "secret-a", "b": {"c": ["secret-c", "kept"]}, "tag": "1.0", "gone": "plain"}"#;
        let today = r#"{"a": "now plain", "b": {"c": ["kept"]}, "tag": "1.1"}"#;
        assert_eq!(former(old, true, today), ["secret-a", "secret-c"]);
    }

    #[test]
    fn without_a_label_rotated_and_dropped_values_count_as_secrets() {
        let old = r#"{"a": "secret-1", "b": "secret-b", "tag": "1.0"}"#;
        let today = r#"{"a": "secret-2", "tag": "1.1"}"#;
        assert_eq!(former(old, false, today), ["secret-1", "secret-b"]);
    }

    #[test]
    fn of_a_long_text_only_the_lines_that_went_are_secrets() {
        let config = |password| format!(r#"{{"config": "host: db\npassword: {password}\n"}}"#);
        let found = former(&config("secret-1"), true, &config("secret-2"));
        assert_eq!(found, ["password: secret-1"]);
    }

    #[test]
    fn the_label_keeps_its_format() {
        let label = SecretPaths::of(&[join(&join("", "db"), "password")].into());
        assert_eq!(
            label.unwrap().to_string(),
            "v1.AAAAEAAAAAAAAAAAAAAABAAAAEAAAAAAAAAAAAAAEAAAAAAAAAAAAAAA"
        );
        assert!(SecretPaths::read("v2.unknown").may_hold("any"));
        assert_eq!(SecretPaths::of(&BTreeSet::new()), None);
    }
}
