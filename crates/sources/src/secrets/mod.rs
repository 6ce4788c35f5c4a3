//! Encrypted files and `ref+` references.
//!
//! Plain text is kept in memory only, and is made known to [`davit_exec::mask`] before it is
//! returned.

mod backends;
mod envsubst;
mod refs;
mod sops;

use std::path::PathBuf;
use std::sync::Arc;

use davit_gocompat::Data;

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

/// Masks every scalar in `data`.
fn mask(data: &Data) {
    match data {
        Data::Str(text) => davit_exec::mask::register(text),
        Data::List(items) => items.iter().for_each(mask),
        Data::Map(map) => map.values().for_each(mask),
        other => davit_exec::mask::register(&davit_gocompat::fmt::data(other)),
    }
}
