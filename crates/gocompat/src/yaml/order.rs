//! The natural order in which Go's YAML writes keys: `a2` before `a10`.

use super::Dialect;
use crate::Data;

/// Sorts entries that come in byte order, which is nearly always right already.
///
/// Go's comparison is not a total order, so the standard sort, which may panic on one, is avoided.
pub(super) fn sort<T: Copy>(entries: &mut [(&str, T)], dialect: Dialect) {
    if entries.len() < 2 {
        return;
    }
    let middle = entries.len() / 2;
    sort(&mut entries[..middle], dialect);
    sort(&mut entries[middle..], dialect);
    if !precedes(entries[middle].0, entries[middle - 1].0, dialect) {
        return;
    }
    let (mut next, mut right) = (0, middle);
    let first_half = entries[..middle].to_vec();
    for left in first_half {
        while right < entries.len() && precedes(entries[right].0, left.0, dialect) {
            entries[next] = entries[right];
            (next, right) = (next + 1, right + 1);
        }
        entries[next] = left;
        next += 1;
    }
}

/// What a key that is not a string is sorted by.
pub(super) fn magnitude(key: &Data) -> f64 {
    match key {
        Data::Bool(flag) => (*flag).into(),
        Data::Int(number) => *number as f64,
        Data::Uint(number) => *number as f64,
        Data::Float(number) => *number,
        _ => f64::INFINITY,
    }
}

fn precedes(one: &str, other: &str, dialect: Dialect) -> bool {
    let shared = one
        .bytes()
        .zip(other.bytes())
        .take_while(|(a, b)| a == b)
        .count();
    let (prefix, one) = one.split_at(one.floor_char_boundary(shared));
    let other = &other[prefix.len()..];
    let (Some(a), Some(b)) = (one.chars().next(), other.chars().next()) else {
        return one.len() < other.len();
    };
    let digits_before = || prefix.bytes().rev().take_while(u8::is_ascii_digit);
    match (a.is_alphabetic(), b.is_alphabetic()) {
        (true, true) => a < b,
        (false, false) => {
            // After a digit other than zero, a zero is no longer a leading one.
            let inside_number =
                (a == '0' || b == '0') && digits_before().any(|digit| digit != b'0');
            (number(one, inside_number), a) < (number(other, inside_number), b)
        }
        (is_letter, _) if dialect == Dialect::Helmfile && digits_before().next().is_some() => {
            is_letter
        }
        (is_letter, _) => !is_letter,
    }
}

/// The value and the length of the digits that `text` starts with.
fn number(text: &str, inside_number: bool) -> (i64, usize) {
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    digits.fold((i64::from(inside_number), 0), |(value, length), digit| {
        (
            value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')),
            length + 1,
        )
    })
}
