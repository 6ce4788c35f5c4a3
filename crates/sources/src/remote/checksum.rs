//! go-getter's `checksum=` parameter.

use aws_lc_rs::digest;
use data_encoding::HEXLOWER;
use md5::{Digest, Md5};
use url::Url;

/// The algorithms, each with the length of its digest in hex.
const ALGORITHMS: [(&str, usize); 4] = [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha512", 128)];

/// What a download must hash to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Checksum {
    algorithm: &'static str,
    hex: String,
}

/// Where an address says that its checksum is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ChecksumSource {
    Written(Checksum),
    /// `file:URL`, a list such as `SHA256SUMS`.
    Listed(Url),
}

impl ChecksumSource {
    pub(super) fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("file:") {
            Some(url) => Url::parse(url).ok().map(Self::Listed),
            None => Checksum::parse(text).map(Self::Written),
        }
    }
}

impl Checksum {
    /// Reads `ALGORITHM:HEX`, or bare hex, whose length tells the algorithm.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, hex) = text.split_once(':').unwrap_or(("", text));
        let (algorithm, _) = ALGORITHMS.into_iter().find(|(algorithm, length)| {
            hex.len() == *length && (name.is_empty() || name.eq_ignore_ascii_case(algorithm))
        })?;
        let is_hex = hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hex.then(|| Self {
            algorithm,
            hex: hex.to_ascii_lowercase(),
        })
    }

    /// The entry for a file, in a list of `HEX  NAME` or `SHA256 (NAME) = HEX` lines. A line with no
    /// name counts for any file.
    pub(super) fn in_list(list: &str, file: &str) -> Option<Self> {
        list.lines().find_map(|line| {
            let (hex, name) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                [hex] => (hex, file),
                [hex, name] | [_, name, "=", hex] => (hex, name.trim_matches(['*', '(', ')'])),
                _ => return None,
            };
            Self::parse(hex).filter(|_| name.rsplit('/').next() == Some(file))
        })
    }

    /// Fails with a sentence that names both digests.
    pub(super) fn verify(&self, bytes: &[u8]) -> Result<(), String> {
        let by = |algorithm| HEXLOWER.encode(digest::digest(algorithm, bytes).as_ref());
        let Self { algorithm, hex } = self;
        let actual = match *algorithm {
            "md5" => HEXLOWER.encode(&Md5::digest(bytes)),
            "sha1" => by(&digest::SHA1_FOR_LEGACY_USE_ONLY),
            "sha256" => by(&digest::SHA256),
            _ => by(&digest::SHA512),
        };
        if actual == *hex {
            return Ok(());
        }
        Err(format!(
            "the download has the checksum {algorithm}:{actual}, but the address asks for {algorithm}:{hex}"
        ))
    }
}
