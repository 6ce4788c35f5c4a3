//! A loaded chart.

use std::borrow::Cow;

use std::sync::{Arc, OnceLock};

use data_encoding::HEXLOWER;
use davit_gocompat::{Data, Text, bytes};
use rustc_hash::FxHashSet;
use sha2::{Digest, Sha256};

use crate::engine::Source;
use crate::schema::Schema;
use crate::{Dependency, Helm, Metadata, values};

/// A file of a chart. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    /// The path inside the chart, with `/` between its parts.
    pub name: Text,
    /// The content.
    pub data: Arc<[u8]>,
}

impl File {
    /// A file with this name and content.
    pub fn new(name: impl Into<Text>, data: impl Into<Arc<[u8]>>) -> Self {
        Self {
            name: name.into(),
            data: data.into(),
        }
    }

    /// The content as a string. See [`davit_gocompat::bytes`] for what is not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        bytes::to_text(&self.data)
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({} bytes)", self.name, self.data.len())
    }
}

/// A chart with its subcharts. It never changes, and renders any number of releases at once.
pub struct Chart {
    pub(crate) metadata: Metadata,
    /// Every file that is not part of a subchart.
    pub(crate) own_files: Vec<File>,
    /// What `.Files` holds: sorted by name, and each name once.
    pub(crate) files: Arc<[File]>,
    pub(crate) templates: Vec<(Text, Arc<Source>)>,
    pub(crate) defaults: Defaults,
    pub(crate) schema: Option<Arc<Schema>>,
    pub(crate) subcharts: Vec<Arc<Chart>>,
    pub(crate) digest: OnceLock<String>,
}

/// `values.yaml`, which versions of helm read in three ways. Each reading is made when first needed.
#[derive(Default)]
pub(crate) struct Defaults {
    text: String,
    readings: [OnceLock<Result<Data, values::ParseError>>; 3],
}

impl Defaults {
    pub(crate) fn new(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn get(&self, helm: &Helm) -> Result<Data, values::ParseError> {
        let read = || values::parse(&self.text, helm).map(Data::from);
        self.readings[usize::from(helm.is_4()) + usize::from(helm.drops_long_last_line())]
            .get_or_init(read)
            .clone()
    }
}

impl Chart {
    /// What `Chart.yaml` says.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Every file that is not part of a subchart.
    pub fn own_files(&self) -> &[File] {
        &self.own_files
    }

    /// The charts under `charts/`, enabled or not.
    pub fn subcharts(&self) -> &[Arc<Chart>] {
        &self.subcharts
    }

    /// The bytes in its files, those of subcharts included.
    pub fn size(&self) -> usize {
        let own = self.own_files.iter().map(|file| file.data.len());
        own.chain(self.subcharts.iter().map(|subchart| subchart.size()))
            .sum()
    }

    /// The declared dependencies that have no chart of their name under `charts/`.
    pub(crate) fn missing_dependencies(&self) -> Vec<&Dependency> {
        let there: FxHashSet<_> = self
            .subcharts
            .iter()
            .map(|subchart| &subchart.metadata.name)
            .collect();
        let declared = self.metadata.dependencies().iter();
        declared
            .filter(|wanted| !there.contains(&wanted.name))
            .collect()
    }

    /// The SHA-256, in hex, of the names and contents of all files, those of subcharts included.
    ///
    /// It is the same for a folder and for an archive of the same files, whenever that was packed.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            let mut hash = Sha256::new();
            let mut add = |bytes: &[u8]| {
                hash.update((bytes.len() as u64).to_le_bytes());
                hash.update(bytes);
            };
            let mut files: Vec<_> = self.own_files.iter().collect();
            files.sort_by_key(|file| &file.name);
            for file in files {
                add(file.name.as_bytes());
                add(&file.data);
            }
            let mut subcharts: Vec<_> = self
                .subcharts
                .iter()
                .map(|subchart| subchart.digest())
                .collect();
            subcharts.sort_unstable();
            for digest in subcharts {
                add(b"charts/");
                add(digest.as_bytes());
            }
            HEXLOWER.encode(&hash.finalize())
        })
    }
}

impl std::fmt::Debug for Chart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Chart({} {})", self.metadata.name, self.metadata.version)
    }
}

/// What follows the last `/`.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
