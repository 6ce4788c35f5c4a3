//! Makes a [`Chart`] of a folder or an archive.

mod archive;
mod budget;
mod by_content;
mod folder;
mod ignore;

use std::collections::BTreeMap;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use davit_gocompat::{text, yaml};

use crate::chart::Defaults;
use crate::engine::Source;
use crate::schema::Schema;
use crate::{Chart, File, Metadata};
use budget::Budget;
use by_content::ByContent;

/// How deep subcharts may nest.
const MAX_SUBCHART_DEPTH: usize = 16;

/// Why a chart could not be loaded. Trying again does not help.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// A file or folder could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// There is no `Chart.yaml`.
    #[error("{} is not a chart: it has no Chart.yaml", path.display())]
    NotAChart {
        /// The folder or archive.
        path: PathBuf,
    },
    /// An archive is broken, or reaches outside its folder.
    #[error("cannot unpack {}: {problem}", path.display())]
    Unpack {
        /// The archive.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// `Chart.yaml`, `.helmignore` or another file that describes the chart is wrong.
    #[error("{}: {problem}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line and the cause.
        problem: String,
    },
    /// A stated limit was passed.
    #[error("{} is past the limit of {limit}", path.display())]
    Limit {
        /// The file at which it happened.
        path: PathBuf,
        /// The limit, in words.
        limit: String,
    },
}

impl LoadError {
    fn read(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Read {
            path: path.into(),
            cause,
        }
    }

    fn invalid(path: PathBuf, problem: impl ToString) -> Self {
        Self::Invalid {
            path,
            problem: problem.to_string(),
        }
    }
}

/// Reads the files of a chart's folder, less those that `.helmignore` names, or of its archive.
/// Archives under `charts/` stay packed.
pub fn read_files(path: &Path) -> Result<Vec<File>, LoadError> {
    read_within(path, &mut Budget::new())
}

fn read_within(path: &Path, budget: &mut Budget) -> Result<Vec<File>, LoadError> {
    if !davit_gocompat::confine::allows(path) {
        return Err(LoadError::invalid(
            path.into(),
            "it lies outside the repository",
        ));
    }
    if std::fs::metadata(path)
        .map_err(LoadError::read(path))?
        .is_dir()
    {
        return folder::read(path, budget);
    }
    let file = std::fs::File::open(path).map_err(LoadError::read(path))?;
    archive::read(file, path, budget)
}

/// Loads charts, and lets them share equal templates, schemas and packed subcharts.
///
/// Use one for a whole run, from any number of threads. It reads a path each time it is asked to.
#[derive(Default)]
pub struct Loader {
    templates: ByContent<Source>,
    schemas: ByContent<Schema>,
    archives: ByContent<OnceLock<Arc<Chart>>>,
}

impl Loader {
    /// A loader that has seen nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads a chart from its folder or its `.tgz`.
    pub fn load(&self, path: &Path) -> Result<Chart, LoadError> {
        let mut budget = Budget::new();
        let files = read_within(path, &mut budget)?;
        self.assemble(files, path, 0, &mut budget)
    }

    /// Makes a chart of files that are in memory, with these subcharts besides any among the files.
    pub fn of_files(&self, files: Vec<File>, subcharts: &[Arc<Chart>]) -> Result<Chart, LoadError> {
        let mut chart = self.assemble(files, Path::new(""), 0, &mut Budget::new())?;
        chart.subcharts.extend_from_slice(subcharts);
        Ok(chart)
    }

    fn assemble(
        &self,
        all: Vec<File>,
        origin: &Path,
        depth: usize,
        budget: &mut Budget,
    ) -> Result<Chart, LoadError> {
        if depth > MAX_SUBCHART_DEPTH {
            let limit = format!("{MAX_SUBCHART_DEPTH} levels of subcharts");
            return Err(LoadError::Limit {
                path: origin.into(),
                limit,
            });
        }
        let (below, own_files): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|file| file.name.starts_with("charts/") && !file.name.ends_with(".prov"));
        let find = |name: &str| own_files.iter().rfind(|file| &*file.name == name);
        let text_of = |name: &str| {
            let decoded = find(name).map(|file| text::decode(&file.data)).transpose();
            decoded.map_err(|error| LoadError::invalid(origin.join(name), error))
        };
        let in_file = |name| move |error: yaml::Error| LoadError::invalid(origin.join(name), error);

        let description = text_of("Chart.yaml")?.ok_or_else(|| LoadError::NotAChart {
            path: origin.into(),
        })?;
        let mut metadata = Metadata::parse(&description).map_err(in_file("Chart.yaml"))?;
        if let Some(requirements) = text_of("requirements.yaml")? {
            metadata
                .add_requirements(&requirements)
                .map_err(in_file("requirements.yaml"))?;
        }
        let (mut templates, mut files) = (Vec::new(), Vec::new());
        for file in &own_files {
            match &*file.name {
                "Chart.yaml" | "Chart.lock" | "values.yaml" | "values.schema.json" => {}
                "requirements.yaml" | "requirements.lock" if metadata.api_version != "v1" => {}
                name if name.starts_with("templates/") => {
                    let source = self
                        .templates
                        .get_or(&file.data, || Source::new(file.data.clone()));
                    templates.push((file.name.clone(), source));
                }
                _ => files.push(file.clone()),
            }
        }
        // Of two entries of an archive with one name, the later counts.
        files.reverse();
        files.sort_by(|one, other| one.name.cmp(&other.name));
        files.dedup_by(|one, other| one.name == other.name);
        let schema = find("values.schema.json").map(|file| {
            self.schemas
                .get_or(&file.data, || Schema::new(file.data.clone()))
        });
        let defaults = text_of("values.yaml")?.unwrap_or_default();
        if crate::values::has_fragile_last_line(&defaults) {
            tracing::warn!(
                "helm 4 up to 4.2.4 ignores the last line of {}; end it with a line break",
                origin.join("values.yaml").display()
            );
        }
        Ok(Chart {
            defaults: Defaults::new(defaults),
            subcharts: self.subcharts(below, &origin.join("charts"), depth + 1, budget)?,
            files: files.into(),
            digest: OnceLock::new(),
            metadata,
            own_files,
            templates,
            schema,
        })
    }

    fn subcharts(
        &self,
        files: Vec<File>,
        folder: &Path,
        depth: usize,
        budget: &mut Budget,
    ) -> Result<Vec<Arc<Chart>>, LoadError> {
        let mut entries = BTreeMap::<&str, Vec<File>>::new();
        for file in &files {
            let name = &file.name["charts/".len()..];
            let (entry, inner) = name.split_once('/').unwrap_or((name, ""));
            if !entry.starts_with(['_', '.']) {
                entries
                    .entry(entry)
                    .or_default()
                    .push(File::new(inner, file.data.clone()));
            }
        }
        let mut subcharts = Vec::new();
        for (entry, files) in entries {
            let origin = folder.join(entry);
            subcharts.push(match &files[..] {
                [packed, ..] if entry.ends_with(".tgz") && packed.name.is_empty() => {
                    let slot = self.archives.get_or(&packed.data, OnceLock::new);
                    if let Some(known) = slot.get() {
                        known.clone()
                    } else {
                        let files = archive::read(&packed.data[..], &origin, budget)?;
                        let chart = Arc::new(self.assemble(files, &origin, depth, budget)?);
                        slot.get_or_init(|| chart).clone()
                    }
                }
                _ => Arc::new(self.assemble(files, &origin, depth, budget)?),
            });
        }
        Ok(subcharts)
    }
}

/// Reads a file of a known size. Like helm, it drops a UTF-8 byte-order mark.
fn read_content(mut reader: impl Read, size: u64) -> io::Result<Arc<[u8]>> {
    // Reading straight into the shared buffer saves a copy of every file, and the pages for it.
    let mut content: Arc<[u8]> = std::iter::repeat_n(0, size as usize).collect();
    reader.read_exact(Arc::make_mut(&mut content))?;
    Ok(match content.strip_prefix(b"\xEF\xBB\xBF") {
        Some(rest) => rest.into(),
        None => content,
    })
}
