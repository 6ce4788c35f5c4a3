//! One revision of a release, as helm stores it and prints it with `--output json`.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Stamp;
use crate::manifest::Manifest;

/// The status of a revision.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// It succeeded, and is the current one.
    Deployed,
    /// It succeeded, and a later one has replaced it.
    Superseded,
    /// It failed, perhaps after some of its objects were written.
    Failed,
    /// The release was uninstalled with its history kept.
    Uninstalled,
    /// An install is under way, or its helm died.
    PendingInstall,
    /// An upgrade is under way, or its helm died.
    PendingUpgrade,
    /// A rollback is under way, or its helm died.
    PendingRollback,
    /// An uninstall is under way, or its helm died.
    Uninstalling,
    /// A status that davit does not know.
    Other(String),
}

impl Status {
    /// Whether helm is at work on the revision, or died at it. helm then refuses to upgrade.
    pub fn is_unfinished(&self) -> bool {
        matches!(
            self,
            Self::PendingInstall
                | Self::PendingUpgrade
                | Self::PendingRollback
                | Self::Uninstalling
        )
    }
}

impl From<&str> for Status {
    fn from(word: &str) -> Self {
        match word {
            "deployed" => Self::Deployed,
            "superseded" => Self::Superseded,
            "failed" => Self::Failed,
            "uninstalled" => Self::Uninstalled,
            "pending-install" => Self::PendingInstall,
            "pending-upgrade" => Self::PendingUpgrade,
            "pending-rollback" => Self::PendingRollback,
            "uninstalling" => Self::Uninstalling,
            _ => Self::Other(word.to_owned()),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Deployed => "deployed",
            Self::Superseded => "superseded",
            Self::Failed => "failed",
            Self::Uninstalled => "uninstalled",
            Self::PendingInstall => "pending-install",
            Self::PendingUpgrade => "pending-upgrade",
            Self::PendingRollback => "pending-rollback",
            Self::Uninstalling => "uninstalling",
            Self::Other(word) => word,
        })
    }
}

/// One revision of a release. It may hold secrets, so it has no `Debug`.
pub struct Revision {
    /// Counts from 1.
    pub number: u32,
    /// Its status.
    pub status: Status,
    /// Its objects and hooks.
    pub manifest: Manifest,
    /// Present if davit wrote this very revision.
    pub stamp: Option<Stamp>,
    /// When helm last wrote the record, by the clock of the machine that it ran on.
    pub written: Option<jiff::Timestamp>,
    chart: Option<Box<RawValue>>,
    values: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Json {
    version: u32,
    info: Info,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Hook>>,
    chart: Option<Box<RawValue>>,
    config: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Info {
    status: String,
}

#[derive(Deserialize)]
struct Hook {
    #[serde(default)]
    path: String,
    #[serde(default)]
    manifest: String,
}

impl Revision {
    /// Reads helm's JSON, if that is what it is.
    pub fn from_json(json: &[u8]) -> Option<Self> {
        let json: Json = serde_json::from_slice(json).ok()?;
        let hooks = json.hooks.unwrap_or_default();
        let hooks = hooks
            .iter()
            .map(|hook| (hook.path.as_str(), hook.manifest.as_str()));
        Some(Self {
            number: json.version,
            status: json.info.status.as_str().into(),
            manifest: Manifest::of_release(&json.namespace, &json.manifest, hooks),
            stamp: None,
            written: None,
            chart: json.chart,
            values: json.config,
        })
    }

    /// Whether there is anything to upgrade or uninstall.
    pub fn is_installed(&self) -> bool {
        self.status != Status::Uninstalled
    }

    /// Whether both were made from the same values and chart, as far as helm records them: it
    /// leaves out the files of subcharts.
    pub(crate) fn has_inputs_of(&self, other: &Self) -> bool {
        self.inputs() == other.inputs()
    }

    fn inputs(&self) -> Vec<Value> {
        let parse = |raw: &Option<Box<RawValue>>| -> Value {
            raw.as_ref()
                .and_then(|raw| serde_json::from_str(raw.get()).ok())
                .unwrap_or_default()
        };
        let entries = |map: &Value| Value::Object(map.as_object().cloned().unwrap_or_default());
        let chart = parse(&self.chart);
        let mut inputs = vec![
            entries(&parse(&self.values)),
            entries(&chart["values"]),
            chart["metadata"]["version"].clone(),
        ];
        // helm 4 records modification times too, which differ from one checkout to the next.
        for file in ["templates", "files"]
            .iter()
            .filter_map(|key| chart[key].as_array())
            .flatten()
        {
            inputs.extend([file["name"].clone(), file["data"].clone()]);
        }
        inputs
    }
}
