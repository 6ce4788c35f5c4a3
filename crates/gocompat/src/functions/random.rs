//! Random strings and numbers, from a generator that is fit for passwords.

use base64::Engine;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::{Outcome, count};
use crate::limits;
use crate::template::Param::{Int, Str};
use crate::template::{Fault, Function, Run, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("randAlphaNum", &[Int], |a, run| {
        characters(a.int(0), u8::is_ascii_alphanumeric, run)
    }),
    Function::new("randAlpha", &[Int], |a, run| {
        characters(a.int(0), u8::is_ascii_alphabetic, run)
    }),
    Function::new("randNumeric", &[Int], |a, run| {
        characters(a.int(0), u8::is_ascii_digit, run)
    }),
    Function::new("randAscii", &[Int], |a, run| {
        characters(a.int(0), |_| true, run)
    }),
    Function::new("randBytes", &[Int], |a, run| {
        let length = count(a.int(0))?;
        limits::check_text(length)?;
        let mut bytes = vec![0; length];
        rand::rng().fill_bytes(&mut bytes);
        Ok(run
            .recorder
            .generated(base64::engine::general_purpose::STANDARD.encode(bytes))
            .into())
    }),
    Function::new("randInt", &[Int, Int], |a, run| {
        if a.int(0) >= a.int(1) {
            return Err(Fault::new("the upper bound must be above the lower"));
        }
        run.recorder.used_randomness();
        Ok(Value::Int(rand::random_range(a.int(0)..a.int(1))))
    }),
    Function::new("shuffle", &[Str], |a, run| {
        let mut chars: Vec<_> = a.str(0).chars().collect();
        chars.shuffle(&mut rand::rng());
        Ok(run.recorder.generated(String::from_iter(chars)).into())
    }),
    Function::new("uuidv4", &[], |_, run| {
        let version_and_variant = 0x4000_8000 << 48;
        let hex = format!(
            "{:032x}",
            rand::random::<u128>() & !(0xf000_c000 << 48) | version_and_variant
        );
        Ok(run
            .recorder
            .generated(
                [
                    &hex[..8],
                    &hex[8..12],
                    &hex[12..16],
                    &hex[16..20],
                    &hex[20..],
                ]
                .join("-"),
            )
            .into())
    }),
];

/// Draws from the printable ASCII characters that are `wanted`.
fn characters(length: i64, wanted: fn(&u8) -> bool, run: &Run<'_>) -> Outcome {
    let length = usize::try_from(length).unwrap_or(0);
    limits::check_text(length)?;
    limits::afford(length / 2)?;
    let alphabet: Vec<u8> = (b' '..=b'~').filter(wanted).collect();
    let mut rng = rand::rng();
    let text: String = (0..length)
        .map(|_| char::from(alphabet[rng.random_range(0..alphabet.len())]))
        .collect();
    Ok(run.recorder.generated(text).into())
}
