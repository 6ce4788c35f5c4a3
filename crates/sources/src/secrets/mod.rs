//! Encrypted files and `ref+` references.
//!
//! Plain text is kept in memory only, and is made known to [`davit_exec::mask`] before it is
//! returned.

mod backends;
mod envsubst;
mod fingerprints;
mod refs;
mod sops;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use davit_gocompat::{Data, template};

pub use fingerprints::{encrypted_values, with_fingerprints};
pub use refs::references_in;
pub use sops::{Placeholders, without_secrets};

use crate::once::Outcomes;

/// What this run has decrypted or looked up.
#[derive(Default)]
pub(crate) struct Secrets {
    /// By the SHA-256 of the encrypted text, and its format.
    decrypted: Outcomes<(String, String), Arc<[u8]>>,
    /// By the reference, and the folder that it starts from.
    looked_up: Outcomes<(String, PathBuf), Data>,
}

/// Masks every scalar in `data`, and whatever templates make from it.
fn mask(data: &Data) {
    match data {
        Data::Str(text) => mask_secret(text),
        Data::List(items) => items.iter().for_each(mask),
        Data::Map(map) => map.values().for_each(mask),
        other => mask_secret(&davit_gocompat::fmt::data(other)),
    }
}

/// Masks a text from now on, and whatever templates make from it.
pub fn mask_secret(text: &str) {
    struct Masked;
    impl template::Secrets for Masked {
        fn find(&self, text: &str) -> Vec<Range<usize>> {
            davit_exec::mask::find(text)
        }

        fn add(&self, text: &str) {
            davit_exec::mask::register(text);
        }
    }
    template::follow_secrets(&Masked);
    davit_exec::mask::register(text);
    // A chart that leaves it unquoted makes a map of it, and an error then quotes its parts.
    if text.trim_start().starts_with(['{', '['])
        && let Ok(parts @ (Data::Map(_) | Data::List(_))) = crate::yaml::data(text)
    {
        mask(&parts);
    }
}
