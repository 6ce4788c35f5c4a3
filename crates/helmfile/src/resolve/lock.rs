//! Reads the chart versions that `deps` has pinned.

use std::path::{Path, PathBuf};

use davit_gocompat::semver::{Range, Version};
use davit_gocompat::yaml::{self, Dialect, Node};

use crate::source::{Document, Source};
use crate::spec::Record;
use crate::{Error, paths};

/// The lock file of the state file at `path`.
pub(super) fn path_for(state: &Record, path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extensions = [".gotmpl", ".yaml", ".yml"].iter();
    let stem = extensions.fold(&*name, |name, extension| {
        name.strip_suffix(extension).unwrap_or(name)
    });
    let name = state
        .string("lockFilePath")
        .unwrap_or_else(|| format!("{stem}.lock"));
    paths::join(paths::parent(path), name)
}

/// The pinned charts, as pairs of name and version.
pub(super) struct Lock {
    name: String,
    pins: Vec<(String, String)>,
}

impl Lock {
    pub(super) fn read(path: &Path) -> Result<Option<Self>, Error> {
        if !path.exists() {
            return Ok(None);
        }
        let document = Document::plain(Source::read(path, None)?);
        let root = yaml::parse_node(document.text(), Dialect::Helmfile)
            .map_err(|error| document.bad_yaml(&error))?;
        let entries = root
            .as_ref()
            .and_then(|root| root.get("dependencies")?.as_list());
        let pin = |entry: &Node| {
            let text = |key| Some(entry.get(key)?.as_text()?.to_owned());
            let incomplete = || {
                document
                    .at(entry.position)
                    .says("this entry lacks `name` or `version`")
            };
            text("name")
                .zip(text("version"))
                .ok_or_else(|| Error::from(incomplete()))
        };
        Ok(Some(Self {
            name: path.file_name().unwrap_or_default().display().to_string(),
            pins: entries
                .unwrap_or_default()
                .iter()
                .map(pin)
                .collect::<Result<_, _>>()?,
        }))
    }

    /// The first pinned version of `chart` that fits the release's range.
    pub(super) fn version_of(&self, chart: &str, release: &Record) -> Result<String, Error> {
        let wanted = release.text("version").unwrap_or("*");
        let range = Range::parse(wanted).map_err(|error| {
            release
                .place_of("version")
                .says(format!("bad version range `{wanted}`: {error}"))
        })?;
        let fits = |version| Version::parse(version).is_ok_and(|version| range.matches(&version));
        let pin = self
            .pins
            .iter()
            .find(|(name, version)| name == chart && fits(version));
        pin.map(|(_, version)| version.clone()).ok_or_else(|| {
            let message = format!(
                "{} pins no version of `{chart}` that fits `{wanted}`",
                self.name
            );
            release
                .place_of("chart")
                .says(message)
                .hint("run `davit deps`")
                .into()
        })
    }
}
