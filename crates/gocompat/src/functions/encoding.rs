//! JSON, base 64 and base 32. As in Sprig, a decoder gives the text of its error as its result.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Outcome, from_bytes, or_instead};
use crate::json::{self, Style};
use crate::template::Param::{Any, Str};
use crate::template::{Fault, Function, Value};

const PRETTY: Style<'_> = Style::Indented("  ");

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("b64enc", &[Str], |a, _| {
        Ok(STANDARD.encode(a.bytes(0)).into())
    }),
    Function::new("b32enc", &[Str], |a, _| {
        Ok(data_encoding::BASE32.encode(&a.bytes(0)).into())
    }),
    Function::new("b64dec", &[Str], |a, _| {
        Ok(decoded(decode_base64(&a.bytes(0)), "base64"))
    }),
    Function::new("b32dec", &[Str], |a, _| {
        Ok(decoded(decode_base32(&a.bytes(0)), "base32"))
    }),
    Function::new("fromJson", &[Str], |a, _| {
        or_instead(from_json(a.str(0)), Value::Nil)
    }),
    Function::new("mustFromJson", &[Str], |a, _| from_json(a.str(0))),
    Function::new("toJson", &[Any], |a, _| {
        or_instead(to_json(&a[0], Style::Compact), "".into())
    }),
    Function::new("mustToJson", &[Any], |a, _| to_json(&a[0], Style::Compact)),
    Function::new("toPrettyJson", &[Any], |a, _| {
        or_instead(to_json(&a[0], PRETTY), "".into())
    }),
    Function::new("mustToPrettyJson", &[Any], |a, _| to_json(&a[0], PRETTY)),
    Function::new("toRawJson", &[Any], |a, _| to_json(&a[0], Style::Raw)),
];

fn from_json(text: &str) -> Outcome {
    Value::decoded(text, || {
        json::parse(text)
            .map(Value::from)
            .map_err(|error| Fault::new(error.message))
    })
}

fn to_json(value: &Value, style: Style<'_>) -> Outcome {
    json::encode(value, style).map(Value::from)
}

fn decoded(result: Result<Vec<u8>, usize>, encoding: &str) -> Value {
    result.map_or_else(
        |at| format!("illegal {encoding} data at input byte {at}").into(),
        |bytes| from_bytes(&bytes),
    )
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Joins digits of `width` bits into bytes, and drops the bits that are left over.
fn pack_bits(digits: &[u8], width: u32) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(digits.len());
    let (mut buffer, mut bits) = (0_u32, 0);
    for digit in digits {
        buffer = buffer << width | u32::from(*digit);
        bits += width;
        if bits >= 8 {
            bits -= 8;
            bytes.push((buffer >> bits) as u8);
        }
    }
    bytes
}

/// Decodes as Go does: line breaks are skipped and padding is required. The error is Go's offset.
pub(super) fn decode_base64(text: &[u8]) -> Result<Vec<u8>, usize> {
    let mut digits = Vec::with_capacity(text.len());
    let mut symbols = text
        .iter()
        .enumerate()
        .filter(|(_, byte)| !is_line_break(byte));
    while let Some((at, byte)) = symbols.next() {
        digits.push(match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            b'=' if digits.len() % 4 >= 2 => {
                if digits.len() % 4 == 2 {
                    let (at, second) = symbols.next().ok_or(text.len())?;
                    if *second != b'=' {
                        return Err(at - 1);
                    }
                }
                return symbols
                    .next()
                    .map_or_else(|| Ok(pack_bits(&digits, 6)), |(at, _)| Err(at));
            }
            _ => return Err(at),
        });
    }
    match digits.len() % 4 {
        0 => Ok(pack_bits(&digits, 6)),
        loose => Err(text.len() - loose),
    }
}

/// As [`decode_base64`], but the offset does not count line breaks.
fn decode_base32(text: &[u8]) -> Result<Vec<u8>, usize> {
    let text: Vec<u8> = text
        .iter()
        .copied()
        .filter(|byte| !is_line_break(byte))
        .collect();
    let digit = |byte: &u8| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'2'..=b'7' => Some(byte - b'2' + 26),
        _ => None,
    };
    let digits: Vec<u8> = text.iter().map_while(digit).collect();
    let (at, loose) = (digits.len(), digits.len() % 8);
    let rest = &text[at..];
    match rest.first() {
        None if loose == 0 => {}
        None => return Err(at - loose),
        Some(b'=') if loose >= 2 && rest.len() <= 8 => {
            let padding = rest.get(..8 - loose).ok_or(text.len())?;
            if let Some(stray) = padding.iter().position(|byte| *byte != b'=') {
                return Err(at + stray - 1);
            }
            if matches!(loose, 3 | 6) {
                return Err(at);
            }
        }
        Some(_) => return Err(at),
    }
    Ok(pack_bits(&digits, 5))
}
