//! The digits of a finite float that is not negative, for each of Go's verbs.

/// Rust's formatter takes no larger precision, and a float has no further digits that are not zero.
const EXACT_DIGITS: usize = 1_100;

/// The significant digits, and the power of ten of the first.
fn digits(number: f64, precision: Option<usize>) -> (String, i32) {
    let text = match precision {
        Some(precision) => format!("{number:.*e}", precision.min(EXACT_DIGITS)),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let mut digits = mantissa.replace('.', "");
    digits.extend(zeros(precision.unwrap_or(0).saturating_sub(EXACT_DIGITS)));
    (digits, exponent.parse().unwrap_or(0))
}

fn zeros(count: usize) -> impl Iterator<Item = char> {
    std::iter::repeat_n('0', count)
}

fn with_exponent(digits: &str, exponent: i32, keep_point: bool) -> String {
    let (first, rest) = digits.split_at(1);
    let point = if rest.is_empty() && !keep_point {
        ""
    } else {
        "."
    };
    format!("{first}{point}{rest}e{exponent:+03}")
}

/// `%e`.
pub(super) fn scientific(number: f64, precision: usize, keep_point: bool) -> String {
    let (digits, exponent) = digits(number, Some(precision));
    with_exponent(&digits, exponent, keep_point)
}

/// `%f`.
pub(super) fn fixed(number: f64, precision: usize, keep_point: bool) -> String {
    let mut text = format!("{number:.*}", precision.min(EXACT_DIGITS));
    text.extend(zeros(precision.saturating_sub(EXACT_DIGITS)));
    if precision == 0 && keep_point {
        text.push('.');
    }
    text
}

/// `%g`. With `keep_zeros`, as for the `#` flag, the digits are filled up to the precision.
pub(super) fn general(number: f64, precision: Option<usize>, keep_zeros: bool) -> String {
    let (mut digits, exponent) = digits(number, precision.map(|precision| precision.max(1) - 1));
    digits.truncate(digits.trim_end_matches('0').len().max(1));
    let wanted = precision.unwrap_or(6).max(1);
    if keep_zeros {
        digits.extend(zeros(wanted.saturating_sub(digits.len())));
    }
    let Ok(before_point) = usize::try_from(exponent).map(|exponent| exponent + 1) else {
        return match exponent {
            ..-4 => with_exponent(&digits, exponent, keep_zeros),
            _ => format!(
                "0.{}{digits}",
                "0".repeat(exponent.unsigned_abs() as usize - 1)
            ),
        };
    };
    if before_point > wanted {
        return with_exponent(&digits, exponent, keep_zeros);
    }
    digits.extend(zeros(before_point.saturating_sub(digits.len())));
    if digits.len() > before_point || keep_zeros {
        digits.insert(before_point, '.');
    }
    digits
}

/// The integer mantissa and its power of two.
fn decompose(number: f64) -> (u64, i32) {
    let bits = number.to_bits();
    let fraction = bits & ((1 << 52) - 1);
    match (bits >> 52) as i32 {
        0 => (fraction, -1074),
        biased => (fraction | 1 << 52, biased - 1075),
    }
}

/// `%b`.
pub(super) fn binary(number: f64) -> String {
    let (mantissa, exponent) = decompose(number);
    format!("{mantissa}p{exponent:+}")
}

/// `%x`.
pub(super) fn hexadecimal(number: f64, precision: Option<usize>) -> String {
    const FRACTION_DIGITS: usize = 13;
    let (mut mantissa, mut exponent) = decompose(number);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent += 52 - shift as i32;
    }
    if let Some(precision) = precision.filter(|precision| *precision < FRACTION_DIGITS) {
        let dropped = 4 * (FRACTION_DIGITS - precision);
        let to_even = (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1);
        mantissa = (mantissa + to_even) >> dropped << dropped;
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let mut fraction = format!("{:013x}", mantissa & ((1 << 52) - 1));
    fraction.truncate(fraction.trim_end_matches('0').len());
    fraction.extend(zeros(precision.unwrap_or(0).saturating_sub(fraction.len())));
    let point = if fraction.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}p{exponent:+03}", mantissa >> 52)
}
