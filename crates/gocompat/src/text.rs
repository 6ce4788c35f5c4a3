//! Decodes users' files into text.
//!
//! Every reader of a file that a person may have saved goes through here, so that a byte-order
//! mark or PowerShell's UTF-16 gives the result of the clean file. Line ends are left as they are.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The largest file that [`read`] takes: 128 MiB.
pub const MAX_FILE_SIZE: u64 = 128 << 20;

/// A file that could not be read as text.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be opened or read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is larger than [`MAX_FILE_SIZE`].
    #[error("{} is larger than the limit of {} MiB", path.display(), MAX_FILE_SIZE >> 20)]
    TooLarge {
        /// The file.
        path: PathBuf,
    },
    /// The bytes are not text.
    #[error("{}: {cause}", path.display())]
    Decode {
        /// The file.
        path: PathBuf,
        /// Where and why.
        cause: DecodeError,
    },
}

impl Error {
    /// Whether the file does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Read { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

/// Bytes that are neither UTF-8 nor UTF-16.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// Most often a file saved in a legacy code page.
    #[error("line {line}: byte 0x{byte:02X} is not UTF-8; save the file as UTF-8")]
    Utf8 {
        /// The line, from 1.
        line: usize,
        /// The first byte that is wrong.
        byte: u8,
    },
    /// Half a character, or half a surrogate pair.
    #[error("line {line}: the file is broken UTF-16; save it as UTF-8")]
    Utf16 {
        /// The line, from 1.
        line: usize,
    },
    /// UTF-32, which no common editor writes by default.
    #[error("the file is UTF-32; save it as UTF-8")]
    Utf32,
}

/// Reads a file as text. Pipes and devices work too, up to the size limit.
pub fn read(path: impl AsRef<Path>) -> Result<String, Error> {
    let path = path.as_ref();
    decode_named(read_bytes(path)?, path)
}

/// Reads a stream, such as standard input, as text. Errors call it `name`.
pub fn read_from(reader: impl Read, name: impl AsRef<Path>) -> Result<String, Error> {
    let name = name.as_ref();
    decode_named(read_limited(reader, 0, name)?, name)
}

/// Reads a file as it is, under the same size limit as [`read`].
pub fn read_bytes(path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
    let path = path.as_ref();
    let file = File::open(path).map_err(|cause| Error::Read {
        path: path.into(),
        cause,
    })?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    read_limited(file, size, path)
}

fn read_limited(reader: impl Read, size: u64, path: &Path) -> Result<Vec<u8>, Error> {
    if size <= MAX_FILE_SIZE {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        reader
            .take(MAX_FILE_SIZE + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| Error::Read {
                path: path.into(),
                cause,
            })?;
        if bytes.len() as u64 <= MAX_FILE_SIZE {
            return Ok(bytes);
        }
    }
    Err(Error::TooLarge { path: path.into() })
}

fn decode_named(bytes: Vec<u8>, path: &Path) -> Result<String, Error> {
    decode(bytes).map_err(|cause| Error::Decode {
        path: path.into(),
        cause,
    })
}

/// Decodes UTF-8 or UTF-16 of either byte order, and drops a byte-order mark.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, DecodeError> {
    match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => return Err(DecodeError::Utf32),
        [0xFF, 0xFE, ..] => return decode_utf16(&bytes[2..], u16::from_le_bytes),
        [0xFE, 0xFF, ..] => return decode_utf16(&bytes[2..], u16::from_be_bytes),
        [1..=0x7F, 0, 1..=0x7F, 0, ..] => return decode_utf16(&bytes, u16::from_le_bytes),
        [0, 1..=0x7F, 0, 1..=0x7F, ..] => return decode_utf16(&bytes, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, ..] => drop(bytes.drain(..3)),
        _ => {}
    }
    String::from_utf8(bytes).map_err(|error| {
        let (valid, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        DecodeError::Utf8 {
            line: last_line(valid),
            byte: rest[0],
        }
    })
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, DecodeError> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    let whole = char::decode_utf16(pairs.iter().copied().map(unit))
        .all(|decoded| decoded.map(|c| text.push(c)).is_ok());
    if whole && odd.is_empty() {
        Ok(text)
    } else {
        Err(DecodeError::Utf16 {
            line: last_line(text.as_bytes()),
        })
    }
}

fn last_line(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "a: é 日本 🚢\r\nb: 2";

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn every_encoding_gives_the_clean_text() {
        let marked = format!("\u{feff}{CLEAN}");
        for text in [CLEAN, &marked] {
            for bytes in [
                text.as_bytes().to_vec(),
                utf16(text, u16::to_le_bytes),
                utf16(text, u16::to_be_bytes),
            ] {
                assert_eq!(decode(bytes).unwrap(), CLEAN);
            }
        }
    }

    #[test]
    fn broken_text_is_refused_with_its_line() {
        let latin1 = decode(b"a: 1\nb: caf\xE9\n".to_vec()).unwrap_err();
        assert_eq!(
            latin1.to_string(),
            "line 2: byte 0xE9 is not UTF-8; save the file as UTF-8"
        );
        let mut cut = utf16("\u{feff}a\nb\nc", u16::to_le_bytes);
        cut.pop();
        assert_eq!(decode(cut), Err(DecodeError::Utf16 { line: 3 }));
    }

    #[test]
    fn an_endless_stream_is_refused_at_the_limit() {
        let error = read_from(io::repeat(b'a'), "-").unwrap_err();
        assert_eq!(error.to_string(), "- is larger than the limit of 128 MiB");
    }

    #[test]
    fn a_missing_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = read(folder.path().join("gone.yaml")).unwrap_err();
        assert!(error.is_not_found());
        assert!(error.to_string().contains("gone.yaml"));
    }
}
