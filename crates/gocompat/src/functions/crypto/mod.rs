//! Hashes, password hashes and AES.

pub(super) mod certificates;
mod der;
mod dsa;
mod keys;
mod master_password;
mod private_key;
pub(crate) mod slow;

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Outcome, encoding, from_bytes};
use crate::Text;
use crate::template::Param::{Int, Str};
use crate::template::{Fault, Function, Run, SlowCall};

/// What it costs to read and use a key, or to make an elliptic one.
const STEPS_PER_KEY_USE: usize = 10_000;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("sha1sum", &[Str], |a, _| {
        hash(&digest::SHA1_FOR_LEGACY_USE_ONLY, &a.bytes(0))
    }),
    Function::new("sha256sum", &[Str], |a, _| {
        hash(&digest::SHA256, &a.bytes(0))
    }),
    Function::new("sha512sum", &[Str], |a, _| {
        hash(&digest::SHA512, &a.bytes(0))
    }),
    Function::new("adler32sum", &[Str], |a, _| {
        Ok(adler2::adler32_slice(&a.bytes(0)).to_string().into())
    }),
    Function::new("bcrypt", &[Str], |a, run| {
        Ok(bcrypt(&a.bytes(0), run).into())
    }),
    Function::new("htpasswd", &[Str, Str], |a, run| match a.str(0) {
        user if user.contains(':') => Ok(format!("invalid username: {user}").into()),
        user => Ok(format!("{user}:{}", bcrypt(&a.bytes(1), run)).into()),
    }),
    Function::new("derivePassword", &[Int, Str, Str, Str, Str], |a, _| {
        let counter = u32::try_from(a.int(0))
            .map_err(|_| Fault::new("the counter must fit 32 unsigned bits"))?;
        Ok(
            master_password::derive(counter, a.str(1), &a.bytes(2), &a.bytes(3), &a.bytes(4))?
                .into(),
        )
    }),
    Function::new("genPrivateKey", &[Str], |a, run| {
        Ok(private_key::deferred(a.str(0), run.recorder.clone()))
    }),
    Function::new("encryptAES", &[Str, Str], |a, run| {
        let sealed =
            encrypt(&a.bytes(0), &a.bytes(1)).ok_or_else(|| Fault::new("cannot encrypt"))?;
        Ok(run.recorder.generated(STANDARD.encode(sealed)).into())
    }),
    Function::new("decryptAES", &[Str, Str], |a, _| {
        let plain = encoding::decode_base64(&a.bytes(1))
            .ok()
            .and_then(|sealed| decrypt(&a.bytes(0), sealed));
        plain
            .map(|plain| from_bytes(&plain))
            .ok_or_else(|| Fault::new("the text was not encrypted with that password"))
    }),
];

fn hash(algorithm: &'static digest::Algorithm, bytes: &[u8]) -> Outcome {
    Ok(data_encoding::HEXLOWER
        .encode(digest::digest(algorithm, bytes).as_ref())
        .into())
}

fn bcrypt(password: &[u8], run: &Run<'_>) -> Text {
    const MAX_PASSWORD_BYTES: usize = 72;
    const FAILED: &str = "failed to encrypt string with bcrypt";
    if password.len() > MAX_PASSWORD_BYTES {
        return format!("{FAILED}: bcrypt: password length exceeds {MAX_PASSWORD_BYTES} bytes")
            .into();
    }
    slow::answer(SlowCall::Bcrypt(password.to_vec()), &run.recorder)
        .map_or_else(|| FAILED.into(), |hash| run.recorder.generated(hash))
}

/// The password itself is the key, cut or filled with zeros.
fn aes_key(password: &[u8]) -> Option<UnboundCipherKey> {
    let key: Vec<u8> = password
        .iter()
        .copied()
        .chain(std::iter::repeat(0))
        .take(32)
        .collect();
    UnboundCipherKey::new(&AES_256, &key).ok()
}

/// CBC with PKCS #7 padding, after its initialisation vector.
fn encrypt(password: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
    if plain.is_empty() {
        return Some(Vec::new());
    }
    let mut blocks = plain.to_vec();
    let context = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(password)?)
        .ok()?
        .encrypt(&mut blocks)
        .ok()?;
    Some([<&[u8]>::try_from(&context).ok()?, &blocks].concat())
}

/// As in Sprig, only the last byte of the padding is looked at.
fn decrypt(password: &[u8], mut sealed: Vec<u8>) -> Option<Vec<u8>> {
    if sealed.is_empty() {
        return Some(sealed);
    }
    let (vector, blocks) = sealed.split_first_chunk_mut::<16>()?;
    let context = DecryptionContext::Iv128((*vector).into());
    let padded = DecryptingKey::cbc(aes_key(password)?)
        .ok()?
        .decrypt(blocks, context)
        .ok()?;
    Some(padded[..padded.len().checked_sub((*padded.last()?).into())?].to_vec())
}
