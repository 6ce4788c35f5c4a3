//! Exact decimal arithmetic, which is why Sprig's `addf 0.1 0.2` is 0.3.

use num_bigint::{BigInt, Sign};

use crate::template::Fault;

/// The digits that a quotient keeps after the point.
const QUOTIENT_PLACES: i32 = 16;
/// Far beyond the range of a float. It keeps a long product from growing without end.
const MAX_DIGITS: u32 = 10_000;

/// `digits` times ten to the power of `exponent`.
pub(super) struct Decimal {
    digits: BigInt,
    exponent: i32,
}

impl Decimal {
    /// The shortest decimal that reads back as this float.
    pub(super) fn new(number: f64) -> Result<Self, Fault> {
        let text = format!("{number:e}");
        let parsed = text.split_once('e').and_then(|(mantissa, exponent)| {
            let places = mantissa
                .split_once('.')
                .map_or(0, |(_, fraction)| fraction.len() as i32);
            Some(Self {
                digits: mantissa.replace('.', "").parse().ok()?,
                exponent: exponent.parse::<i32>().ok()? - places,
            })
        });
        parsed.ok_or_else(|| {
            Fault::new(format!(
                "cannot create a decimal from {}",
                crate::fmt::float(number)
            ))
        })
    }

    pub(super) fn to_float(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent)
            .parse()
            .unwrap_or(f64::NAN)
    }

    fn checked(digits: BigInt, exponent: i32) -> Result<Self, Fault> {
        crate::limits::spend(digits.bits() as usize);
        if digits.bits() / 3 > MAX_DIGITS.into() || exponent.unsigned_abs() > MAX_DIGITS {
            return Err(Fault::limit(format!(
                "a number has more digits than the limit of {MAX_DIGITS}"
            )));
        }
        Ok(Self { digits, exponent })
    }

    /// The digits, were the exponent this one, which must not be larger.
    fn digits_at(self, exponent: i32) -> BigInt {
        self.digits * BigInt::from(10).pow(self.exponent.abs_diff(exponent))
    }

    pub(super) fn add(self, other: Self) -> Result<Self, Fault> {
        let exponent = self.exponent.min(other.exponent);
        Self::checked(
            self.digits_at(exponent) + other.digits_at(exponent),
            exponent,
        )
    }

    pub(super) fn subtract(self, other: Self) -> Result<Self, Fault> {
        self.add(Self {
            digits: -other.digits,
            exponent: other.exponent,
        })
    }

    pub(super) fn multiply(self, other: Self) -> Result<Self, Fault> {
        Self::checked(self.digits * other.digits, self.exponent + other.exponent)
    }

    /// Rounds halves away from zero.
    pub(super) fn divide(mut self, other: Self) -> Result<Self, Fault> {
        if other.digits.sign() == Sign::NoSign {
            return Err(Fault::new("decimal division by 0"));
        }
        self.exponent += QUOTIENT_PLACES;
        let exponent = self.exponent.min(other.exponent);
        let (dividend, divisor) = (self.digits_at(exponent), other.digits_at(exponent));
        let rounded =
            (dividend.magnitude() * 2_u8 + divisor.magnitude()) / (divisor.magnitude() * 2_u8);
        Self::checked(
            BigInt::from_biguint(dividend.sign() * divisor.sign(), rounded),
            -QUOTIENT_PLACES,
        )
    }
}
