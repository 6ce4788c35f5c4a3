//! How helm packs a revision into a Secret or ConfigMap: JSON, gzipped, in base64.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_kube::path::segment;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::revision::{Revision, Status};

use crate::{ReleaseId, labels};

/// etcd holds about 1.5 MiB an object; no real release unpacks to anything near this.
const LARGEST_RELEASE: u64 = 128 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

const ODD: &str = "its JSON is not that of a release";

/// The kind of object in which helm keeps revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Secrets, the default.
    Secrets,
    /// ConfigMaps.
    ConfigMaps,
}

impl Driver {
    /// The driver for a value of `HELM_DRIVER`, unless it keeps releases outside the cluster.
    pub fn from_setting(value: &str) -> Option<Self> {
        match value {
            "" | "secret" | "secrets" => Some(Self::Secrets),
            "configmap" | "configmaps" => Some(Self::ConfigMaps),
            _ => None,
        }
    }

    /// A record of the release with nothing in it, for a dry run.
    pub(crate) fn empty_record(self, release: &ReleaseId) -> Value {
        let metadata = json!({
            "name": format!("sh.helm.release.v1.{}.v0", release.name),
            "labels": {"owner": "helm", "name": release.name},
        });
        match self {
            Self::Secrets => {
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "helm.sh/release.v1"})
            }
            Self::ConfigMaps => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
            }
        }
    }

    pub(crate) fn path(self, namespace: Option<&str>) -> String {
        let scope = namespace
            .map(|name| format!("/namespaces/{}", segment(name)))
            .unwrap_or_default();
        match self {
            Self::Secrets => format!("/api/v1{scope}/secrets"),
            Self::ConfigMaps => format!("/api/v1{scope}/configmaps"),
        }
    }
}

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
    uid: Option<String>,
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

    /// The status that its label gives.
    pub(super) fn status(&self) -> Status {
        self.label("status").unwrap_or_default().into()
    }

    /// A record that cannot be decoded is skipped with a warning, as helm skips it.
    pub(super) fn revision(&self, driver: Driver) -> Option<Revision> {
        let Metadata {
            namespace,
            name,
            uid,
            ..
        } = &self.metadata;
        let decoded = unpack(&self.data.release, driver)
            .and_then(|json| Revision::from_json(&json).ok_or(ODD));
        let warn = |problem: &&str| {
            tracing::warn!("{namespace}/{name} is skipped, as helm skips it: {problem}");
        };
        let mut revision = decoded.inspect_err(warn).ok()?;
        revision.labels.clone_from(&self.metadata.labels);
        revision
            .labels
            .retain(|key, _| key.starts_with(labels::PREFIX));
        revision.stamp = revision.stamp_under(labels::DIGEST);
        revision.record_uid.clone_from(uid);
        Some(revision)
    }
}

/// The fields of a release's JSON. They stay raw, so that no number in the values is rounded.
type Fields = BTreeMap<String, Box<RawValue>>;

fn read_fields(object: &Value, driver: Driver) -> Result<Fields, &'static str> {
    let json = unpack(
        object["data"]["release"].as_str().unwrap_or_default(),
        driver,
    )?;
    serde_json::from_slice(&json).map_err(|_| ODD)
}

fn write_field(
    object: &mut Value,
    driver: Driver,
    mut fields: Fields,
    (name, value): (&str, Value),
) -> Result<(), &'static str> {
    fields.insert(name.to_owned(), to_raw_value(&value).map_err(|_| ODD)?);
    let json = serde_json::to_vec(&fields).map_err(|_| ODD)?;
    object["data"]["release"] = pack(&json, driver).map_err(|_| ODD)?.into();
    Ok(())
}

/// Sets the status in the payload and in the label. False if the revision is not unfinished.
pub(super) fn mark_failed(object: &mut Value, driver: Driver) -> Result<bool, &'static str> {
    let fields = read_fields(object, driver)?;
    let mut info: Value =
        serde_json::from_str(fields.get("info").ok_or(ODD)?.get()).map_err(|_| ODD)?;
    let status = Status::from(info["status"].as_str().ok_or(ODD)?);
    if !status.is_unfinished() {
        return Ok(false);
    }
    info["status"] = "failed".into();
    info["description"] =
        format!("Left {status} by a run that died; marked failed by davit").into();
    write_field(object, driver, fields, ("info", info))?;
    object["metadata"]["labels"]["status"] = "failed".into();
    Ok(true)
}

/// Replaces the revision's manifest, which leaves its hooks as they are.
pub(super) fn replace_manifest(
    object: &mut Value,
    driver: Driver,
    stream: &str,
) -> Result<(), &'static str> {
    let fields = read_fields(object, driver)?;
    write_field(object, driver, fields, ("manifest", stream.into()))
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
