//! The mark that davit leaves on each revision it writes.

use std::fmt;

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

/// The digest of a release's inputs, bound to the revision that was made from them.
///
/// It is stored as a helm label, `v1.REVISION.DIGEST`. helm copies labels to later revisions, so
/// the number is what tells davit's own revision from an upgrade or a rollback by hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    revision: u32,
    digest: String,
}

impl Stamp {
    /// A label value holds 63 characters.
    const DIGEST_BYTES: usize = 20;

    /// The stamp for `revision`, made from inputs with the given digest.
    pub fn new(revision: u32, inputs: &[u8]) -> Self {
        let hash = Sha256::new()
            .chain_update(revision.to_be_bytes())
            .chain_update(inputs)
            .finalize();
        let digest = HEXLOWER.encode(&hash[..Self::DIGEST_BYTES]);
        Self { revision, digest }
    }

    /// Reads the label of `revision`. One that was copied from another revision, or has an unknown
    /// format, is no stamp.
    pub fn read(label: &str, revision: u32) -> Option<Self> {
        let (number, digest) = label.strip_prefix("v1.")?.split_once('.')?;
        (number.parse() == Ok(revision)).then(|| Self {
            revision,
            digest: digest.to_owned(),
        })
    }

    /// Whether the revision was made from these inputs.
    pub fn vouches_for(&self, inputs: &[u8]) -> bool {
        *self == Self::new(self.revision, inputs)
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}", self.revision, self.digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_only_on_its_own_revision() {
        let label = Stamp::new(7, b"inputs").to_string();
        assert!(Stamp::read(&label, 7).unwrap().vouches_for(b"inputs"));
        assert!(!Stamp::read(&label, 7).unwrap().vouches_for(b"others"));
        assert_eq!(Stamp::read(&label, 8), None);
        assert_eq!(Stamp::read(&label.replace("v1.", "v2."), 7), None);
    }

    #[test]
    fn fits_a_label_value() {
        assert!(Stamp::new(u32::MAX, b"").to_string().len() <= 63);
    }
}
