//! Go's strings, which may hold any bytes, as Rust strings.
//!
//! A byte that is not part of valid UTF-8 is kept as one of the 128 private-use characters from
//! U+10FE80. So a binary file survives `.Files.Get | b64enc`, and every string stays a `str`.

use std::borrow::Cow;

const BASE: u32 = 0x10_FE00;
/// The first byte of every stand-in character.
const LEAD: u8 = 0xF4;

/// The byte that `c` stands in for, if it is a stand-in.
pub(crate) fn raw_byte(c: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(c).checked_sub(BASE)?).ok()?;
    (byte >= 0x80).then_some(byte)
}

fn push_stand_ins(out: &mut String, bytes: &[u8]) {
    out.extend(
        bytes
            .iter()
            .filter_map(|byte| char::from_u32(BASE + u32::from(*byte))),
    );
}

/// The string that holds exactly these bytes.
pub fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    if memchr::memchr(LEAD, bytes).is_none()
        && let Ok(text) = str::from_utf8(bytes)
    {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match raw_byte(c) {
                Some(_) => push_stand_ins(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes()),
                None => out.push(c),
            }
        }
        push_stand_ins(&mut out, chunk.invalid());
    }
    Cow::Owned(out)
}

/// The bytes that Go would see in this string.
pub fn from_text(text: &str) -> Cow<'_, [u8]> {
    if memchr::memchr(LEAD, text.as_bytes()).is_none() {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut out = Vec::with_capacity(text.len());
    for c in text.chars() {
        match raw_byte(c) {
            Some(byte) => out.push(byte),
            None => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Cow::Owned(out)
}
