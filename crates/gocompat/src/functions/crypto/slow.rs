//! Makes the keys and hashes that are slow to make, or quick stand-ins for them.

use std::num::NonZeroUsize;

use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use rcgen::RsaKeySize;

use super::keys;
use crate::template::{Keys, Recorder, SlowCall};

const BCRYPT_COST: u32 = 10;

/// The result of `call`, in the way that the run's [`Keys`] ask for.
pub(super) fn answer(call: SlowCall, recorder: &Recorder) -> Option<String> {
    crate::limits::spend_slow_call();
    match &mut *recorder.keys() {
        Keys::Real(made) => match made.iter().position(|(other, _)| *other == call) {
            Some(index) => Some(made.swap_remove(index).1),
            None => real(&call),
        },
        Keys::StandIns => {
            let text = stand_in(&call);
            recorder.stood_in_for(call);
            text
        }
    }
}

/// Makes the results of these calls side by side, on all processors.
pub fn make_ahead(calls: &[SlowCall]) -> Keys {
    let mut waiting = calls.to_vec();
    // They are taken from the end, and the slowest should start first.
    waiting.sort_by_key(|call| match call {
        SlowCall::Bcrypt(_) => 0,
        SlowCall::Rsa2048 => 1,
        SlowCall::Rsa4096 | SlowCall::Dsa => 2,
    });
    let (waiting, made) = (Mutex::new(waiting), Mutex::new(Vec::new()));
    let work = || {
        for call in std::iter::from_fn(|| waiting.lock().pop()) {
            if let Some(text) = real(&call) {
                made.lock().push((call, text));
            }
        }
    };
    let processors = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    std::thread::scope(|scope| {
        for _ in 1..processors.min(calls.len()) {
            // Where no more threads are to be had, this one does their share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    Keys::Real(made.into_inner())
}

fn real(call: &SlowCall) -> Option<String> {
    match call {
        SlowCall::Rsa2048 => keys::rsa(RsaKeySize::_2048),
        SlowCall::Rsa4096 => keys::rsa(RsaKeySize::_4096),
        SlowCall::Dsa => Some(keys::dsa()),
        SlowCall::Bcrypt(password) => bcrypt::hash_with_salt(password, BCRYPT_COST, rand::random())
            .ok()
            .map(|hash| hash.format_for_version(bcrypt::Version::TwoA)),
    }
}

fn stand_in(call: &SlowCall) -> Option<String> {
    const ALPHABET: &[u8] = b"./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    const SALT_AND_HASH: usize = 53;
    let SlowCall::Bcrypt(_) = call else {
        return keys::ecdsa();
    };
    let letter = |_| ALPHABET.choose(&mut rand::rng()).copied().map(char::from);
    let text: Option<String> = (0..SALT_AND_HASH).map(letter).collect();
    Some(format!("$2a${BCRYPT_COST}${}", text?))
}
