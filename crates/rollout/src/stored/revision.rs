//! One revision of a release, as helm stores it and prints it with `--output json`.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Stamp;
use crate::labels::Labels;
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
    /// davit's labels on its record.
    pub labels: Labels,
    /// The UID of the Secret or ConfigMap that holds it. Only who may read the release can know it.
    pub record_uid: Option<String>,
    /// Whether helm 4 wrote it by server-side apply.
    pub is_server_side: bool,
    /// Under a latest revision that is not deployed: the highest one that is.
    pub deployed: Option<Arc<Revision>>,
    /// Of a latest revision: whether it, or any before it, has ever been deployed.
    pub has_succeeded: bool,
    /// When helm began to write or uninstall it, by the clock of the machine that it ran on.
    pub written: Option<jiff::Timestamp>,
    /// When helm began to write it, to the nanosecond.
    pub began: Option<jiff::Timestamp>,
    /// helm's description of it, which for a failed one is the error. It is not masked.
    pub description: String,
    /// Whether `helm rollback` has made it.
    pub is_rollback: bool,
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
    #[serde(default)]
    apply_method: String,
    hooks: Option<Vec<Hook>>,
    chart: Option<Box<RawValue>>,
    config: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Info {
    status: String,
    last_deployed: Option<String>,
    deleted: Option<String>,
    #[serde(default)]
    description: String,
}

/// The name and version in a chart's `Chart.yaml`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct ChartVersion {
    /// The chart's own name.
    pub name: String,
    /// Its version.
    pub version: String,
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
        let status = Status::from(json.info.status.as_str());
        let began = json
            .info
            .last_deployed
            .as_ref()
            .and_then(|text| text.parse().ok());
        // The time labels of a record are no use: an upgrade inherits those of the install.
        let time = match status {
            Status::Uninstalling | Status::Uninstalled => json.info.deleted,
            _ => json.info.last_deployed,
        };
        let time = time.and_then(|text| text.parse::<jiff::Timestamp>().ok());
        Some(Self {
            number: json.version,
            has_succeeded: !matches!(status, Status::Failed | Status::PendingInstall),
            status,
            manifest: Manifest::of_release(&json.namespace, &json.manifest, hooks),
            stamp: None,
            labels: Labels::new(),
            record_uid: None,
            is_server_side: json.apply_method == "ssa",
            deployed: None,
            written: time.and_then(|time| jiff::Timestamp::from_second(time.as_second()).ok()),
            began,
            is_rollback: json.info.description.starts_with("Rollback to "),
            description: json.info.description,
            chart: json.chart,
            values: json.config,
        })
    }

    /// The stamp under a label, if it was made for this very revision.
    pub fn stamp_under(&self, key: &str) -> Option<Stamp> {
        Stamp::read(self.labels.get(key)?, self.number)
    }

    /// Whether there is anything to upgrade or uninstall.
    pub fn is_installed(&self) -> bool {
        self.status != Status::Uninstalled
    }

    /// The revision whose manifest an upgrade of this latest one takes for the old state.
    pub fn base(&self) -> &Self {
        self.deployed.as_deref().unwrap_or(self)
    }

    /// The values that the user gave it, as JSON.
    pub fn values_json(&self) -> Option<&str> {
        Some(self.values.as_ref()?.get())
    }

    /// Which of those values were secrets, if it notes that.
    pub fn secret_paths(&self) -> Option<crate::secret_paths::SecretPaths> {
        Some(crate::secret_paths::SecretPaths::read(
            self.labels.get(crate::labels::SECRETS)?,
        ))
    }

    /// The names and contents of its chart's files. helm stores no subcharts, so none is declared.
    pub fn chart_files(&self) -> Vec<(String, Vec<u8>)> {
        let chart = self
            .chart
            .as_ref()
            .and_then(|raw| serde_json::from_str(raw.get()).ok());
        let chart: Value = chart.unwrap_or_default();
        let stored = ["templates", "files"]
            .iter()
            .filter_map(|key| chart[key].as_array())
            .flatten();
        let decoded = stored.filter_map(|file| {
            let data = data_encoding::BASE64
                .decode(file["data"].as_str()?.as_bytes())
                .ok()?;
            Some((file["name"].as_str()?.to_owned(), data))
        });
        let mut metadata = chart["metadata"].clone();
        metadata
            .as_object_mut()
            .map(|fields| fields.remove("dependencies"));
        let described = [("Chart.yaml", &metadata), ("values.yaml", &chart["values"])];
        decoded
            .chain(described.map(|(name, value)| (name.to_owned(), value.to_string().into_bytes())))
            .collect()
    }

    /// The chart that it was made from.
    pub fn chart(&self) -> Option<ChartVersion> {
        #[derive(Deserialize)]
        struct Chart {
            metadata: ChartVersion,
        }
        let chart: Chart = serde_json::from_str(self.chart.as_ref()?.get()).ok()?;
        Some(chart.metadata)
    }

    /// Whether the charts of both have the same `crds/`. helm does not record those of subcharts.
    pub fn have_same_crds(one: &Self, other: &Self) -> bool {
        let crds = |revision: &Self| {
            let chart: Value = serde_json::from_str(revision.chart.as_ref()?.get()).ok()?;
            let is_crd = |file: &&Value| {
                file["name"]
                    .as_str()
                    .is_some_and(|name| name.starts_with("crds/"))
            };
            Some(
                chart["files"]
                    .as_array()?
                    .iter()
                    .filter(is_crd)
                    .map(|file| file["data"].clone())
                    .collect::<Vec<_>>(),
            )
        };
        crds(one).unwrap_or_default() == crds(other).unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unfinished_revision_dates_from_its_own_start_and_not_from_the_install() {
        let since = |status: &str| {
            let info = json!({
                "status": status, "first_deployed": "2020-01-01T00:00:00Z",
                "last_deployed": "2024-05-01T10:00:00.5+02:00", "deleted": "2025-06-01T00:00:00Z",
            });
            let record = json!({"name": "web", "namespace": "shop", "version": 2, "info": info});
            let revision = Revision::from_json(record.to_string().as_bytes()).unwrap();
            revision.written.unwrap().to_string()
        };
        assert_eq!(since("pending-upgrade"), "2024-05-01T08:00:00Z");
        assert_eq!(since("uninstalling"), "2025-06-01T00:00:00Z");
    }
}
