//! Writing lock files as helm and helmfile write them.

use std::cmp::Reverse;
use std::path::Path;

use davit_gocompat::semver::Version;
use davit_gocompat::yaml::{Dialect, Ordered, ordered_to_string};
use davit_gocompat::{Data, Map, json};

use crate::cache::sha256;
use crate::yaml::{self, Fields, Node};
use crate::{
    Error, Refresh, Result, Scope, Sources, files, side_by_side, versions, without_credentials,
};

/// The helmfile whose lock format is written. helmfile only checks that this is a version.
const FORMAT_VERSION: &str = "1.5.2";

/// A release's chart, for its state's lock file.
#[derive(Clone, Debug)]
pub struct Requirement<'a> {
    /// The name of a declared repository.
    pub repository: &'a str,
    /// The chart's name in it.
    pub chart: &'a str,
    /// A version, a range, or nothing for the newest.
    pub version: &'a str,
    /// `namespace-release`.
    pub alias: String,
    /// False for a release that is not selected: it keeps its pin, or gets one if that is possible.
    pub update: bool,
}

#[derive(PartialEq)]
pub(crate) struct Locked {
    pub(crate) name: String,
    pub(crate) repository: String,
    pub(crate) version: String,
}

impl Locked {
    fn to_data(&self) -> Data {
        let fields = [
            ("name", &self.name),
            ("repository", &self.repository),
            ("version", &self.version),
        ];
        fields
            .into_iter()
            .map(|(key, value)| (key.into(), value.as_str().into()))
            .collect::<Map>()
            .into()
    }
}

impl Sources {
    /// Pins each requirement to the newest version that it allows, downloads those charts, and
    /// writes the lock file of a state. Returns whether the file changed.
    ///
    /// It is left as it is on failure, and when it pins these versions already.
    pub fn write_lock(
        &self,
        scope: &Scope<'_>,
        path: &Path,
        requirements: &[Requirement<'_>],
        concurrency: usize,
    ) -> Result<bool> {
        let scope = &Scope {
            refresh: Refresh::Everything,
            ..*scope
        };
        let before = yaml::read_if_present(path).ok().flatten();
        let before = before
            .as_ref()
            .map(|lock| lock.items("dependencies"))
            .unwrap_or_default();
        let outcomes = side_by_side(requirements, concurrency, |requirement| {
            self.pin(scope, requirement, before)
        });
        let (mut pinned, mut locked) = (Vec::new(), Vec::new());
        for (requirement, outcome) in requirements.iter().zip(outcomes) {
            match outcome {
                Ok(entry) => {
                    pinned.push(requirement);
                    locked.push(entry);
                }
                Err(error) if requirement.update => return Err(error),
                Err(error) => tracing::warn!(
                    "{} is left out of the lock file: {error}",
                    requirement.chart
                ),
            }
        }
        let hashed = |(requirement, entry): (&Requirement<'_>, &Locked)| {
            let fields = Map::from([
                ("name".into(), requirement.chart.into()),
                ("alias".into(), requirement.alias.as_str().into()),
            ]);
            let range = if requirement.version.is_empty() {
                "*"
            } else {
                requirement.version
            };
            as_hashed(&fields.into(), range, &entry.repository)
        };
        let asked: Vec<_> = pinned.into_iter().zip(&locked).map(hashed).collect();
        let digest = digest(&asked, &locked);

        // A reader takes the first version of a chart that fits, so the newest comes first.
        locked.sort_by_cached_key(|entry| {
            (
                entry.name.clone(),
                Reverse(Version::parse(&entry.version).ok()),
                entry.repository.clone(),
            )
        });
        locked.dedup();
        let entries: Vec<_> = locked.iter().map(Locked::to_data).collect();
        if before.iter().map(Node::to_data).eq(entries.iter().cloned()) {
            return Ok(false);
        }
        let fields = [
            ("version", FORMAT_VERSION.into()),
            ("dependencies", entries.into()),
            ("digest", digest.into()),
            ("generated", now()),
        ];
        let lock = Ordered::Fields(
            fields
                .map(|(key, value)| (key.into(), Ordered::Data(value)))
                .into(),
        );
        let text = ordered_to_string(&lock, Dialect::Helmfile)
            .map_err(|cause| Error::in_file(path, cause))?;
        files::replace(path, text.as_bytes())?;
        Ok(true)
    }

    fn pin(
        &self,
        scope: &Scope<'_>,
        requirement: &Requirement<'_>,
        before: &[Node],
    ) -> Result<Locked> {
        let chart = format!("{}/{}", requirement.repository, requirement.chart);
        let wanted = self.wanted(scope, &chart, requirement.version, false)?;
        let fits = |entry: &&Node| {
            entry.text("name") == requirement.chart
                && versions::satisfies(entry.text("version"), requirement.version)
        };
        let version = match before.iter().find(fits).filter(|_| !requirement.update) {
            Some(entry) => entry.text("version").to_owned(),
            None => self.archive(scope, &wanted)?.version,
        };
        // Lock files are committed, and neither program reads the repository back.
        Ok(Locked {
            name: requirement.chart.to_owned(),
            repository: without_credentials(&wanted.repository.url),
            version,
        })
    }
}

pub(crate) fn write_chart_lock(path: &Path, asked: &[String], locked: &[Locked]) -> Result<()> {
    let digest = digest(asked, locked);
    if yaml::read_if_present(path)
        .ok()
        .flatten()
        .is_some_and(|lock| lock.text("digest") == digest)
    {
        return Ok(());
    }
    let entries = locked.iter().map(Locked::to_data).collect::<Vec<_>>();
    let lock = Map::from([
        ("dependencies".into(), entries.into()),
        ("digest".into(), digest.into()),
        ("generated".into(), now()),
    ]);
    files::replace(path, yaml::to_text(&lock.into()).as_bytes())
}

fn now() -> Data {
    jiff::Timestamp::now().to_string().into()
}

/// helm refuses a `Chart.lock` unless this is the hash of what was asked for and what was found.
fn digest(asked: &[String], locked: &[Locked]) -> String {
    let locked: Vec<_> = locked
        .iter()
        .map(|entry| as_hashed(&entry.to_data(), &entry.version, &entry.repository))
        .collect();
    format!(
        "sha256:{}",
        sha256(format!("[[{}],[{}]]", asked.join(","), locked.join(",")))
    )
}

/// A dependency as Go's JSON has it: in the order of helm's fields, and without the empty ones.
pub(crate) fn as_hashed(dependency: &Data, version: &str, repository: &str) -> String {
    const FIELDS: [&str; 8] = [
        "name",
        "version",
        "repository",
        "condition",
        "tags",
        "enabled",
        "import-values",
        "alias",
    ];
    let field = |key: &str| {
        let value = match key {
            "version" => version.into(),
            "repository" => repository.into(),
            _ => dependency.get(key)?.clone(),
        };
        let is_empty = matches!(value, Data::Null | Data::Bool(false))
            || value.as_str() == Some("")
            || value.as_list() == Some(&[]);
        (!is_empty || key == "repository")
            .then(|| format!("\"{key}\":{}", json::to_string(&value).unwrap_or_default()))
    };
    format!(
        "{{{}}}",
        FIELDS
            .into_iter()
            .filter_map(field)
            .collect::<Vec<_>>()
            .join(",")
    )
}
