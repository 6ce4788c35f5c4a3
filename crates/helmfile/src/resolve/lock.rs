//! Reads the chart versions that `deps` has pinned.

use std::path::{Path, PathBuf};

use davit_gocompat::semver::{Range, Version};
use davit_gocompat::yaml::{self, Dialect};
use rustc_hash::FxHashMap;

use crate::secrets::Secrets;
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

/// The pinned charts.
pub(super) struct Lock {
    name: String,
    /// The versions of each chart, in the order written.
    pins: FxHashMap<String, Vec<String>>,
}

impl Lock {
    pub(super) fn read(path: &Path) -> Result<Option<Self>, Error> {
        if !path.exists() {
            return Ok(None);
        }
        let document = Document::plain(Source::read(path, None)?);
        let root = yaml::parse_node(document.text(), Dialect::Helmfile)
            .map_err(|error| document.bad_yaml(&error, &Secrets::default()))?;
        let entries = root
            .as_ref()
            .and_then(|root| root.get("dependencies")?.as_list());
        let mut pins = FxHashMap::<_, Vec<_>>::default();
        for entry in entries.unwrap_or_default() {
            let text = |key| Some(entry.get(key)?.as_text()?.to_owned());
            let Some((name, version)) = text("name").zip(text("version")) else {
                return Err(document
                    .at(entry.position)
                    .diagnostic("this entry lacks `name` or `version`")
                    .into());
            };
            pins.entry(name).or_default().push(version);
        }
        let name = path.file_name().unwrap_or_default().display().to_string();
        Ok(Some(Self { name, pins }))
    }

    /// The first pinned version of `chart` that fits the release's range.
    pub(super) fn version_of(&self, chart: &str, release: &Record) -> Result<String, Error> {
        let wanted = release.text("version").unwrap_or("*");
        let range = Range::parse(wanted).map_err(|error| {
            release
                .place_of("version")
                .diagnostic(format!("bad version range `{wanted}`: {error}"))
        })?;
        let fits =
            |version: &str| Version::parse(version).is_ok_and(|version| range.matches(&version));
        let mut versions = self.pins.get(chart).into_iter().flatten();
        versions
            .find(|version| fits(version))
            .cloned()
            .ok_or_else(|| {
                let message = format!(
                    "{} pins no version of `{chart}` that fits `{wanted}`",
                    self.name
                );
                release
                    .place_of("chart")
                    .diagnostic(message)
                    .hint("run `davit deps`")
                    .into()
            })
    }
}
