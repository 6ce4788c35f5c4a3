//! Unpacks a `.tgz` in memory.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{Budget, LoadError, read_content};
use crate::File;

/// The room that an entry's headers may take, long names included.
const MAX_HEADERS_SIZE: u64 = 1 << 20;

pub(super) fn read(
    packed: impl Read,
    origin: &Path,
    budget: &mut Budget,
) -> Result<Vec<File>, LoadError> {
    // Headers count too, or an archive of nothing else could unpack without end.
    let mut stream = MultiGzDecoder::new(packed).take(budget.bytes + MAX_HEADERS_SIZE);
    let room = Cell::new(MAX_HEADERS_SIZE);
    let files = entries(
        LimitedReader {
            stream: &mut stream,
            room: &room,
        },
        origin,
        budget,
    );
    if room.get() == 0 {
        let limit = format!("{} MiB for a file's headers", MAX_HEADERS_SIZE >> 20);
        return Err(LoadError::Limit {
            path: origin.into(),
            limit,
        });
    }
    if stream.limit() == 0 {
        return Err(LoadError::Limit {
            path: origin.into(),
            limit: Budget::size_limit(),
        });
    }
    budget.bytes = budget.bytes.min(stream.limit());
    files
}

/// Ends when the current entry has used up its room. The library holds headers in memory whole.
struct LimitedReader<'a> {
    stream: &'a mut dyn Read,
    room: &'a Cell<u64>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.take(self.room.get()).read(buffer)?;
        self.room.update(|room| room - length as u64);
        Ok(length)
    }
}

fn entries(
    stream: LimitedReader,
    origin: &Path,
    budget: &mut Budget,
) -> Result<Vec<File>, LoadError> {
    let refuse = |problem: String| LoadError::Unpack {
        path: origin.into(),
        problem,
    };
    let broken = |error: io::Error| {
        refuse(format!(
            "it is not a whole gzipped tar archive ({})",
            error.to_string().escape_debug()
        ))
    };
    let (room, mut files) = (stream.room, Vec::new());
    for entry in tar::Archive::new(stream).entries().map_err(broken)? {
        let entry = entry.map_err(broken)?;
        let kind = entry.header().entry_type();
        if entry.path_bytes().len() > 4096 {
            return Err(refuse(
                "a file's name is past the limit of 4096 bytes".into(),
            ));
        }
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        budget.spend(entry.size(), || origin.join(path.trim_start_matches('/')))?;
        room.set(entry.size() + MAX_HEADERS_SIZE);
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with('/') {
            continue;
        }
        let name = inside_chart(&path)
            .ok_or_else(|| refuse(format!("{path:?} is outside the chart's folder")))?;
        let size = entry.size();
        files.push(File::new(name, read_content(entry, size).map_err(broken)?));
    }
    Ok(files)
}

/// The path below the archive's top folder, unless it leaves that folder.
fn inside_chart(path: &str) -> Option<String> {
    let (_, below) = path.split_once('/')?;
    let mut parts = Vec::new();
    for part in below.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    let name = parts.join("/");
    let has_drive =
        matches!(name.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    (!below.starts_with('/') && !name.is_empty() && !name.starts_with("..") && !has_drive)
        .then_some(name)
}
