//! How helm packs a revision into a Secret or ConfigMap: JSON, gzipped, in base64.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Driver, Revision, Status, StoreError};
use crate::Stamp;

/// etcd holds about 1.5 MiB an object; no real release unpacks to anything near this.
const LARGEST_RELEASE: u64 = 128 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Deserialize)]
pub(super) struct Record {
    metadata: Metadata,
    #[serde(default)]
    data: Data,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    namespace: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Data {
    #[serde(default)]
    release: String,
}

impl Record {
    /// The namespace and name of the release.
    pub(super) fn release(&self) -> (&str, &str) {
        (
            &self.metadata.namespace,
            self.label("name").unwrap_or_default(),
        )
    }

    pub(super) fn number(&self) -> Option<u32> {
        self.label("version")?.parse().ok()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    pub(super) fn revision(&self, driver: Driver) -> Result<Revision, StoreError> {
        let decoded = unpack(&self.data.release, driver)
            .and_then(|json| Revision::from_json(&json).ok_or("its JSON is not that of a release"));
        let mut revision = decoded.map_err(|problem| StoreError::Decode {
            record: format!("{}/{}", self.metadata.namespace, self.metadata.name),
            problem,
        })?;
        revision.stamp = self
            .label(Stamp::LABEL)
            .and_then(|label| Stamp::read(label, revision.number));
        let seconds = self
            .label("modifiedAt")
            .or(self.label("createdAt"))
            .and_then(|text| text.parse().ok());
        revision.written = seconds.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
        Ok(revision)
    }
}

/// Sets the status in the payload and in the label. False if the revision is not unfinished.
pub(super) fn mark_failed(object: &mut Value, driver: Driver) -> Result<bool, &'static str> {
    const ODD: &str = "its JSON is not that of a release";
    let json = unpack(
        object["data"]["release"].as_str().unwrap_or_default(),
        driver,
    )?;
    // Everything but `info` stays raw, so that no number in the values is rounded.
    let mut release: BTreeMap<String, Box<RawValue>> =
        serde_json::from_slice(&json).map_err(|_| ODD)?;
    let raw_info = release.get_mut("info").ok_or(ODD)?;
    let mut info: Value = serde_json::from_str(raw_info.get()).map_err(|_| ODD)?;
    let status = Status::from(info["status"].as_str().ok_or(ODD)?);
    if !status.is_unfinished() {
        return Ok(false);
    }
    info["status"] = "failed".into();
    info["description"] =
        format!("Left {status} by a run that died; marked failed by davit").into();
    *raw_info = to_raw_value(&info).map_err(|_| ODD)?;
    let json = serde_json::to_vec(&release).map_err(|_| ODD)?;
    object["data"]["release"] = pack(&json, driver).map_err(|_| ODD)?.into();
    object["metadata"]["labels"]["status"] = "failed".into();
    Ok(true)
}

fn unpack(text: &str, driver: Driver) -> Result<Vec<u8>, &'static str> {
    let decode = |bytes: &[u8]| STANDARD.decode(bytes).map_err(|_| "its data is not base64");
    let mut bytes = decode(text.as_bytes())?;
    if driver == Driver::Secrets {
        bytes = decode(&bytes)?;
    }
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes);
    }
    let mut json = Vec::with_capacity(bytes.len() * 4);
    match GzDecoder::new(&bytes[..])
        .take(LARGEST_RELEASE)
        .read_to_end(&mut json)
    {
        Ok(length) if length as u64 == LARGEST_RELEASE => Err("it unpacks to more than 128 MiB"),
        Ok(_) => Ok(json),
        Err(_) => Err("its gzip data is damaged"),
    }
}

fn pack(json: &[u8], driver: Driver) -> std::io::Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(json)?;
    let text = STANDARD.encode(encoder.finish()?);
    Ok(match driver {
        Driver::Secrets => STANDARD.encode(text),
        Driver::ConfigMaps => text,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marking_changes_only_the_status_and_only_once() {
        let json = br#"{"config":{"id":123456789012345678901234567890},"info":{"status":"pending-upgrade"}}"#;
        for driver in [Driver::Secrets, Driver::ConfigMaps] {
            let mut object = json!({"data": {"release": pack(json, driver).unwrap()}});
            assert_eq!(mark_failed(&mut object, driver), Ok(true));
            assert_eq!(object["metadata"]["labels"]["status"], "failed");
            let marked = unpack(object["data"]["release"].as_str().unwrap(), driver).unwrap();
            let marked = String::from_utf8(marked).unwrap();
            assert!(
                marked.contains(r#""id":123456789012345678901234567890"#),
                "{marked}"
            );
            assert!(marked.contains(r#""status":"failed""#), "{marked}");
            assert_eq!(mark_failed(&mut object, driver), Ok(false));
        }
    }

    #[test]
    fn damaged_data_is_named() {
        assert_eq!(unpack("?", Driver::Secrets), Err("its data is not base64"));
        let cut_off = STANDARD.encode([0x1f, 0x8b, 8]);
        assert_eq!(
            unpack(&cut_off, Driver::ConfigMaps),
            Err("its gzip data is damaged")
        );
    }
}
