//! The digests by which one forecast is known to be the same as another. Plain data.

use data_encoding::HEXLOWER;
use sha2::{Digest as _, Sha256};

/// Stands for all that one write of a release does, but for data that is made up on every render.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    /// Compared within a run. It is never shown, since it would let anyone test a guess at a secret.
    pub(super) private: [u8; 32],
    /// Goes into the [`digest`].
    pub(super) public: [u8; 32],
}

/// What `diff` prints and `apply --expect` takes: 32 hexadecimal digits for all the changes of a run,
/// in whatever order.
pub fn digest(fingerprints: impl IntoIterator<Item = Fingerprint>) -> String {
    let mut parts: Vec<_> = fingerprints.into_iter().map(|part| part.public).collect();
    parts.sort_unstable();
    HEXLOWER.encode(&Sha256::digest(parts.concat())[..16])
}
