//! Numbers, booleans and string literals as Go's `strconv` reads them.

use crate::bytes;

fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn split_radix(text: &str) -> Option<(u32, &str)> {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return None,
    };
    Some((radix, &text[2..]))
}

/// Removes underscores, which may stand only between digits or after a base prefix.
fn without_underscores(unsigned: &str) -> Option<std::borrow::Cow<'_, str>> {
    if !unsigned.contains('_') {
        return Some(unsigned.into());
    }
    let radix = split_radix(unsigned).map(|(radix, _)| radix);
    let is_digit = |at: usize| {
        let byte = unsigned.as_bytes().get(at);
        byte.is_some_and(|byte| char::from(*byte).is_digit(radix.unwrap_or(10).max(10)))
    };
    let is_placed = |at: usize| {
        at > 0 && (is_digit(at - 1) || (at == 2 && radix.is_some())) && is_digit(at + 1)
    };
    unsigned
        .match_indices('_')
        .all(|(at, _)| is_placed(at))
        .then(|| unsigned.replace('_', "").into())
}

/// An integer in Go's syntax, where `010` is eight, of at most 64 bits besides its sign.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    let (negative, unsigned) = split_sign(text);
    let unsigned = without_underscores(unsigned)?;
    let (radix, digits) = split_radix(&unsigned)
        .unwrap_or((if unsigned.starts_with('0') { 8 } else { 10 }, &unsigned));
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Some(if negative { -magnitude } else { magnitude })
}

/// `ParseFloat`. A number too large for a float is refused.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(text);
    let unsigned = without_underscores(unsigned)?;
    let magnitude = match split_radix(&unsigned) {
        Some((16, digits)) => parse_hex_float(digits)?,
        _ if unsigned.starts_with(['+', '-']) => return None,
        _ => unsigned.parse::<f64>().ok()?,
    };
    let overflowed = magnitude.is_infinite() && !unsigned.starts_with(['i', 'I']);
    let signed_nan = magnitude.is_nan() && text.starts_with(['+', '-']);
    (!overflowed && !signed_nan).then_some(if negative { -magnitude } else { magnitude })
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut digits = whole.chars().chain(fraction.chars());
    let number = digits.try_fold(0.0, |number, c| {
        Some(number * 16.0 + f64::from(c.to_digit(16)?))
    })?;
    let shift = i32::try_from(fraction.len() * 4).ok()?;
    Some(number * 2_f64.powi(exponent.parse::<i32>().ok()?.saturating_sub(shift)))
}

/// One unit of a quoted literal: a character, or a byte given as `\x..` or in octal.
enum Unit {
    Char(char),
    Byte(u8),
}

fn take_digits(
    chars: &mut std::str::Chars<'_>,
    start: u32,
    count: usize,
    radix: u32,
) -> Option<u32> {
    (0..count).try_fold(start, |number, _| {
        Some(number * radix + chars.next()?.to_digit(radix)?)
    })
}

fn take_unit(chars: &mut std::str::Chars<'_>, quote: char) -> Option<Unit> {
    let first = chars.next()?;
    if first != '\\' {
        return Some(Unit::Char(first));
    }
    Some(Unit::Char(match chars.next()? {
        'a' => '\u{7}',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\u{b}',
        'u' => char::from_u32(take_digits(chars, 0, 4, 16)?)?,
        'U' => char::from_u32(take_digits(chars, 0, 8, 16)?)?,
        'x' => {
            return u8::try_from(take_digits(chars, 0, 2, 16)?)
                .ok()
                .map(Unit::Byte);
        }
        c @ '0'..='7' => {
            return u8::try_from(take_digits(chars, c.to_digit(8)?, 2, 8)?)
                .ok()
                .map(Unit::Byte);
        }
        c if c == '\\' || c == quote => c,
        _ => return None,
    }))
}

/// The string that stands between the quotes of a `"..."` literal.
pub(crate) fn unquote_string(inner: &str) -> Option<crate::Text> {
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    let mut out = Vec::with_capacity(inner.len());
    let mut chars = inner.chars();
    while !chars.as_str().is_empty() {
        match take_unit(&mut chars, '"')? {
            Unit::Char(c) => out.extend_from_slice(&bytes::from_text(c.encode_utf8(&mut [0; 4]))),
            Unit::Byte(byte) => out.push(byte),
        }
    }
    Some(bytes::to_text(&out).into())
}

/// The code point that stands between the quotes of a `'.'` literal.
pub(crate) fn unquote_char(inner: &str) -> Option<u32> {
    let mut chars = inner.chars();
    let code = match take_unit(&mut chars, '\'')? {
        Unit::Char(c) => c.into(),
        Unit::Byte(byte) => byte.into(),
    };
    chars.next().is_none().then_some(code)
}

/// Go's spellings of a boolean, as flags and variables take them.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}
