//! Decodes users' files into text.
//!
//! Every reader of a file that a person may have saved goes through here, so that a byte-order
//! mark or PowerShell's UTF-16 gives the result of the clean file. Line ends are left as they are.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

/// The largest file that [`read`] takes: 128 MiB.
pub const MAX_FILE_SIZE: u64 = 128 << 20;

/// A file that could not be read as text.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file could not be opened or read.
    #[error("cannot read {}: {cause}{}", path.display(), did_you_mean(path, cause))]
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

fn did_you_mean(path: &Path, cause: &io::Error) -> String {
    let is_missing = cause.kind() == io::ErrorKind::NotFound;
    let nearest = is_missing
        .then(|| crate::suggest::nearest_path(path))
        .flatten();
    nearest.map_or_else(String::new, |path| {
        format!("; did you mean {}?", path.display())
    })
}

impl Error {
    /// Whether the file does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Read { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

/// Bytes that are neither UTF-8 nor UTF-16 with a byte-order mark: most often a legacy code page.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: this is not UTF-8 text; save the file as UTF-8")]
pub struct DecodeError {
    pub(crate) line: usize,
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

/// Reads a file as it is, under the same size limit as [`read`]. One that the process is
/// [confined](crate::confine) from is empty.
pub fn read_bytes(path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
    let path = path.as_ref();
    if !crate::confine::allows(path) {
        return Ok(Vec::new());
    }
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

/// Decodes UTF-8, or what a byte-order mark announces, and drops the mark.
pub fn decode(bytes: impl AsRef<[u8]>) -> Result<String, DecodeError> {
    let (text, _, is_malformed) = UTF_8.decode(bytes.as_ref());
    if is_malformed {
        let valid = text.split(char::REPLACEMENT_CHARACTER).next();
        let line = valid.unwrap_or_default().matches('\n').count() + 1;
        return Err(DecodeError { line });
    }
    Ok(text.into_owned())
}

/// The line of this number, from 1, after the three before it: what a message shows of a text that
/// the user cannot open. It is empty if there is no such line.
pub fn lines_up_to(text: &str, line: usize) -> String {
    const BEFORE: usize = 3;
    let first = line.saturating_sub(BEFORE + 1);
    let lines: Vec<_> = text.split('\n').take(line).skip(first).collect();
    match first + lines.len() == line {
        true => lines.join("\n").replace('\r', ""),
        false => String::new(),
    }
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
        for bytes in [
            CLEAN.into(),
            marked.clone().into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), CLEAN);
        }
    }

    #[test]
    fn broken_text_is_refused_with_its_line() {
        let mut cut = utf16("\u{feff}a\nb\nc", u16::to_le_bytes);
        cut.pop();
        for (bytes, line) in [(b"a: 1\nb: caf\xE9\n".to_vec(), 2), (cut, 3)] {
            assert_eq!(decode(bytes), Err(DecodeError { line }));
        }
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
