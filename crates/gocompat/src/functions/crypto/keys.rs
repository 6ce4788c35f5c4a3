//! Private keys, in the PEM forms that Go writes.

use rcgen::{KeyPair, RsaKeySize};

use super::{der, dsa};

/// A key in PKCS #8 holds the key in its own algorithm's form as its third member.
const INNER_KEY: usize = 2;

pub(super) fn rsa(size: RsaKeySize) -> Option<String> {
    let key = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size).ok()?;
    Some(der::pem(
        "RSA PRIVATE KEY",
        der::member(key.serialized_der(), INNER_KEY)?,
    ))
}

/// On its own, an elliptic key must name its curve, which PKCS #8 does outside it.
pub(super) fn ecdsa() -> Option<String> {
    const P256: &[u8] = &[0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).ok()?;
    let inner = der::member(key.serialized_der(), INNER_KEY)?;
    let members = [
        der::element(der::INTEGER, &[1]),
        der::element(0x04, der::member(inner, 1)?),
        der::element(0xa0, P256),
        der::element(
            0xa1,
            &der::element(0x03, &[&[0], key.public_key_raw()].concat()),
        ),
    ];
    Some(der::pem(
        "EC PRIVATE KEY",
        &der::element(der::SEQUENCE, &members.concat()),
    ))
}

/// Any 32 random bytes are a key, and its first version of PKCS #8 has a fixed start.
pub(super) fn ed25519() -> Option<String> {
    const START: &[u8] = &[
        0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04,
        0x20,
    ];
    Some(der::pem(
        "PRIVATE KEY",
        &[START, &rand::random::<[u8; 32]>()].concat(),
    ))
}

pub(super) fn dsa() -> String {
    der::pem("DSA PRIVATE KEY", &dsa::generate())
}
