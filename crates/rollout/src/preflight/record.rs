//! Whether helm's record of a revision fits into a Secret. Pure.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::problem::{Cause, Problem};

/// What a Secret or a ConfigMap may hold.
const LIMIT: usize = 1 << 20;
/// The estimate leaves out the chart's metadata, and Go compresses a little differently.
const TOLERANCE: usize = LIMIT / 25;

/// The parts of a record that can be large.
pub struct RecordContent<'a> {
    /// The chart's own files by name. Those of subcharts are not stored.
    pub files: Vec<(&'a str, &'a [u8])>,
    /// The manifest, each hook, and the values.
    pub texts: Vec<&'a str>,
}

impl RecordContent<'_> {
    /// The problem, if the record is too large or nearly so.
    pub fn problem(&self) -> Option<Problem> {
        let files = self
            .files
            .iter()
            .map(|(name, data)| name.len() + data.len() * 4 / 3);
        let raw: usize = files.chain(self.texts.iter().map(|text| text.len())).sum();
        if raw * 4 / 3 < LIMIT - TOLERANCE {
            return None;
        }
        let size = self.packed_size().ok()?;
        let cause = match size {
            _ if size < LIMIT - TOLERANCE => return None,
            _ if size < LIMIT + TOLERANCE => Cause::Unknown,
            _ => Cause::TooLarge,
        };
        let (name, data) = self.files.iter().max_by_key(|(_, data)| data.len())?;
        Some(Problem::new(
            cause,
            format!(
                "helm's record of it would take about {} KiB, and the limit is 1 MiB (1024 KiB); the chart's largest file is {name}, of {} KiB",
                size >> 10,
                data.len() >> 10
            ),
        ))
    }

    fn packed_size(&self) -> std::io::Result<usize> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        for (name, data) in &self.files {
            // helm stores the defaults parsed, and so without their comments.
            let entry = match *name {
                "values.yaml" => {
                    crate::yaml::read(&String::from_utf8_lossy(data)).unwrap_or_default()
                }
                _ => json!({"name": name, "data": STANDARD.encode(data)}),
            };
            packed.write_all(entry.to_string().as_bytes())?;
        }
        packed.write_all(json!(self.texts).to_string().as_bytes())?;
        Ok(packed.finish()?.len() * 4 / 3)
    }
}
