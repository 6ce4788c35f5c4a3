//! Maarten Billemont's Master Password algorithm, which is Sprig's `derivePassword`.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use aws_lc_rs::{digest, hmac};
use parking_lot::Mutex;

use crate::template::Fault;

const SCOPE: &[u8] = b"com.lyndir.masterpassword";

/// The shapes that a password of this type may take.
fn shapes(password_type: &str) -> Option<Vec<&'static str>> {
    let shapes = match password_type {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno \
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno \
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno \
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    };
    Some(shapes.split(' ').collect())
}

fn alphabet(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'v' => b"aeiou",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

fn scoped(name: &[u8]) -> Vec<u8> {
    [SCOPE, &(name.len() as u32).to_be_bytes(), name].concat()
}

/// The slow step, which does not depend on the site. Threads that need the same key wait for one.
fn master_key(password: &[u8], user: &[u8]) -> Option<[u8; 64]> {
    type Slot = Arc<OnceLock<Option<[u8; 64]>>>;
    static KEYS: Mutex<BTreeMap<Vec<u8>, Slot>> = Mutex::new(BTreeMap::new());
    let salt = scoped(user);
    let id = digest::digest(&digest::SHA256, &[&salt, password].concat())
        .as_ref()
        .to_vec();
    let slot = KEYS.lock().entry(id).or_default().clone();
    *slot.get_or_init(|| {
        crate::limits::spend_slow_call();
        let mut key = [0; 64];
        scrypt::scrypt(
            password,
            &salt,
            &scrypt::Params::new(15, 8, 2).ok()?,
            &mut key,
        )
        .ok()?;
        Some(key)
    })
}

pub(super) fn derive(
    counter: u32,
    password_type: &str,
    password: &[u8],
    user: &[u8],
    site: &[u8],
) -> Result<String, Fault> {
    let Some(shapes) = shapes(password_type) else {
        return Ok(format!("cannot find password template {password_type}"));
    };
    let key =
        master_key(password, user).ok_or_else(|| Fault::new("cannot derive the master key"))?;
    let message = [&scoped(site)[..], &counter.to_be_bytes()].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &message);
    let seed = seed.as_ref();
    let shape = shapes[usize::from(seed[0]) % shapes.len()];
    let pick = |(class, byte): (u8, &u8)| {
        char::from(alphabet(class)[usize::from(*byte) % alphabet(class).len()])
    };
    Ok(shape.bytes().zip(&seed[1..]).map(pick).collect())
}
