//! DSA keys of 2048 and 256 bits, which the crypto library no longer makes.

use num_bigint::{BigInt, BigUint};
use rand::Rng;

use super::der;

/// Enough for random candidates of these sizes.
const MILLER_RABIN_ROUNDS: usize = 20;

fn random(bits: usize) -> BigUint {
    let mut bytes = vec![0; bits / 8];
    rand::rng().fill_bytes(&mut bytes);
    bytes[0] |= 0x80;
    BigUint::from_bytes_be(&bytes)
}

/// For numbers of at least 256 bits.
fn is_prime(number: &BigUint) -> bool {
    if (2..2_000_u32).any(|divisor| number % divisor == BigUint::ZERO) {
        return false;
    }
    let before = number - 1_u8;
    let twos = before.trailing_zeros().unwrap_or(0);
    (0..MILLER_RABIN_ROUNDS).all(|_| {
        let power = random(248).modpow(&(&before >> twos), number);
        let squares =
            std::iter::successors(Some(power.clone()), |power| Some(power * power % number));
        power == BigUint::from(1_u8) || squares.take(twos as usize).any(|square| square == before)
    })
}

fn first(mut candidate: impl FnMut() -> BigUint, is_fit: impl Fn(&BigUint) -> bool) -> BigUint {
    loop {
        let number = candidate();
        if is_fit(&number) {
            return number;
        }
    }
}

/// A new key in OpenSSL's form.
pub(super) fn generate() -> Vec<u8> {
    let q = first(|| random(256), is_prime);
    let p = first(
        || random(2048) / &q * &q + 1_u8,
        |p| p.bits() == 2048 && is_prime(p),
    );
    let g = first(
        || random(256).modpow(&((&p - 1_u8) / &q), &p),
        |g| g.bits() > 1,
    );
    let x = random(320) % (&q - 1_u8) + 1_u8;
    let y = g.modpow(&x, &p);
    let integers = [BigUint::ZERO, p, q, g, y, x]
        .map(|n| der::element(der::INTEGER, &BigInt::from(n).to_signed_bytes_be()));
    der::element(der::SEQUENCE, &integers.concat())
}
