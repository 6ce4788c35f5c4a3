//! Just enough DER and PEM to write private keys in the forms that Sprig gives.

use base64::Engine;

pub(super) const INTEGER: u8 = 0x02;
pub(super) const SEQUENCE: u8 = 0x30;

/// Splits off the first element: its content, and what follows it.
fn split(der: &[u8]) -> Option<(&[u8], &[u8])> {
    let ([_, first], rest) = der.split_first_chunk()?;
    if *first < 0x80 {
        return rest.split_at_checked((*first).into());
    }
    let (length, rest) = rest.split_at_checked((first & 0x7f).into())?;
    rest.split_at_checked(
        length
            .iter()
            .fold(0, |length, byte| length << 8 | usize::from(*byte)),
    )
}

/// The content of a sequence's member.
pub(super) fn member(sequence: &[u8], index: usize) -> Option<&[u8]> {
    let members = (0..index).try_fold(split(sequence)?.0, |members, _| Some(split(members)?.1))?;
    Some(split(members)?.0)
}

pub(super) fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let length = &length[length.iter().take_while(|byte| **byte == 0).count()..];
    match content.len() {
        ..0x80 => [&[tag, content.len() as u8], content].concat(),
        _ => [&[tag, 0x80 | length.len() as u8], length, content].concat(),
    }
}

pub(super) fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|chunk| base64::engine::general_purpose::STANDARD.encode(chunk) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
