//! The limits on the size of a chart.

use std::path::PathBuf;

use super::LoadError;

/// The largest file of a chart. helm has the same limit.
const MAX_FILE_SIZE: u64 = 5 << 20;
/// The most that a chart and the archives inside it may unpack to.
const MAX_CHART_SIZE: u64 = 200 << 20;
/// The most files and folders in a chart and the archives inside it.
const MAX_ENTRIES: u64 = 100_000;

/// What one chart, with every archive inside it, may still take.
pub(super) struct Budget {
    pub(super) bytes: u64,
    entries: u64,
}

impl Budget {
    pub(super) fn new() -> Self {
        Self {
            bytes: MAX_CHART_SIZE,
            entries: MAX_ENTRIES,
        }
    }

    /// Counts a file or folder before it is read.
    pub(super) fn spend(
        &mut self,
        size: u64,
        path: impl FnOnce() -> PathBuf,
    ) -> Result<(), LoadError> {
        let limit = if size > MAX_FILE_SIZE {
            format!("{} MiB for a file of a chart", MAX_FILE_SIZE >> 20)
        } else if size > self.bytes {
            Self::size_limit()
        } else if self.entries == 0 {
            format!("{MAX_ENTRIES} files for a chart")
        } else {
            self.bytes -= size;
            self.entries -= 1;
            return Ok(());
        };
        Err(LoadError::Limit {
            path: path(),
            limit,
        })
    }

    pub(super) fn size_limit() -> String {
        format!("{} MiB for an unpacked chart", MAX_CHART_SIZE >> 20)
    }
}
