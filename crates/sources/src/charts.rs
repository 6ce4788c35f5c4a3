//! From the name and version of a published chart to its archive in the cache.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::{Note, is_sha256, sha256};
use crate::credentials::without_credentials;
use crate::once::Outcomes;
use crate::{Error, Refresh, Repository, Result, Scope, Sources, files, versions};

/// A chart in a repository or a registry.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChartRequest<'a> {
    /// `repository/name`, `oci://host/path/name[:tag][@digest]`, or the URL of an archive that a
    /// helm plugin can download.
    pub name: &'a str,
    /// A version, a range, or nothing for the newest. For a registry, `@sha256:...` may follow.
    pub version: &'a str,
    /// Whether the newest may be a pre-release.
    pub devel: bool,
    /// Whether helm must verify its provenance.
    pub verify: bool,
    /// The keyring for that, instead of GnuPG's.
    pub keyring: Option<&'a Path>,
}

/// A packaged chart in the cache.
#[derive(Clone, Debug)]
pub struct Archive {
    /// The `.tgz` file.
    pub path: PathBuf,
    /// The version that was chosen.
    pub version: String,
}

impl Archive {
    pub(crate) fn download(&self, version: String) -> Result<Download> {
        let bytes = fs::read(&self.path).map_err(Error::file("read", &self.path))?;
        Ok(Download::new(version, bytes))
    }
}

/// A request, with its repository looked up.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PublishedChart {
    pub(crate) repository: Repository,
    /// Empty when the repository's URL is that of the archive itself.
    pub(crate) name: String,
    /// A version or a range; never empty.
    pub(crate) version: String,
    /// The SHA-256 of a manifest in a registry.
    pub(crate) digest: Option<String>,
    /// Present when the provenance is to be verified.
    pub(crate) keyring: Option<PathBuf>,
}

impl PublishedChart {
    pub(crate) fn new(
        repository: Repository,
        name: &str,
        version: &str,
        devel: bool,
    ) -> Result<Self> {
        fn split(text: &str, at: char) -> (&str, Option<&str>) {
            text.split_once(at)
                .map_or((text, None), |(head, tail)| (head, Some(tail)))
        }
        let (name, in_name) = split(name, '@');
        let (version, in_version) = split(version.trim(), '@');
        let (name, tag) = if repository.is_oci() {
            split(name, ':')
        } else {
            (name, None)
        };
        let newest = if devel { ">0.0.0-0" } else { "*" };
        let version = Some(version)
            .filter(|version| !version.is_empty())
            .or(tag)
            .unwrap_or(newest);
        let mut wanted = Self {
            repository,
            name: name.to_owned(),
            version: version.to_owned(),
            digest: None,
            keyring: None,
        };
        if let Some(digest) = in_name.or(in_version) {
            let hex = digest
                .strip_prefix("sha256:")
                .filter(|hex| is_sha256(hex) && wanted.repository.is_oci());
            let cause =
                "a digest is `sha256:` and 64 hex digits, and only charts in a registry have one";
            wanted.digest = Some(
                hex.ok_or_else(|| Error::invalid(&wanted, cause))?
                    .to_ascii_lowercase(),
            );
        }
        Ok(wanted)
    }

    pub(crate) fn address(&self) -> String {
        let address = format!(
            "{}/{}",
            self.repository.url.trim_end_matches('/'),
            self.name
        );
        address.trim_end_matches('/').to_owned()
    }

    /// The name of its archive in the cache.
    pub(crate) fn file_name(&self) -> String {
        let name = self.name.rsplit('/').next().filter(|name| !name.is_empty());
        format!("{}.tgz", name.unwrap_or("chart"))
    }

    fn is_pinned(&self) -> bool {
        self.digest.is_some() || self.name.is_empty() || versions::is_exact(&self.version)
    }

    /// A verified chart is filed under its keyring, so that other keys mean another check.
    fn cache_key(&self) -> Result<String> {
        let read = |path: &PathBuf| {
            fs::read(path)
                .map(sha256)
                .map_err(Error::file("read the keyring", path))
        };
        let keys = self
            .keyring
            .as_ref()
            .map(read)
            .transpose()?
            .unwrap_or_default();
        let digest = self.digest.as_deref().unwrap_or_default();
        Ok(format!(
            "chart {} {} {digest} {keys}",
            self.address(),
            self.version
        ))
    }
}

impl fmt::Display for PublishedChart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.repository.is_oci() || self.name.is_empty() {
            return f.write_str(&without_credentials(&self.address()));
        }
        write!(
            f,
            "the chart `{}` of {}",
            self.name,
            without_credentials(&self.repository.url)
        )
    }
}

/// Bytes that arrived, with their SHA-256.
pub(crate) struct Download {
    version: String,
    digest: String,
    pub(crate) bytes: Vec<u8>,
}

impl Download {
    pub(crate) fn new(version: String, bytes: Vec<u8>) -> Self {
        Self {
            version,
            digest: sha256(&bytes),
            bytes,
        }
    }

    pub(crate) fn expect(&self, digest: &str, url: &str, promised_by: &'static str) -> Result<()> {
        if self.digest == digest {
            return Ok(());
        }
        Err(Error::Digest {
            url: url.to_owned(),
            promised_by,
            expected: digest.to_owned(),
            actual: self.digest.clone(),
        })
    }
}

/// The archives that this run has asked for.
#[derive(Default)]
pub(crate) struct Archives(Outcomes<(PublishedChart, Refresh), Archive>);

impl Sources {
    /// The archive of a published chart. An exact version that is cached needs no network.
    pub fn chart(&self, scope: &Scope<'_>, request: ChartRequest<'_>) -> Result<Archive> {
        let mut wanted = self.wanted(scope, request.name, request.version, request.devel)?;
        wanted.keyring = request.verify.then(|| self.keyring(scope, request.keyring));
        self.archive(scope, &wanted)
    }

    pub(crate) fn keyring(&self, scope: &Scope<'_>, named: Option<&Path>) -> PathBuf {
        named.map_or_else(
            || self.env.default_keyring(),
            |path| scope.folder.join(path),
        )
    }

    pub(crate) fn wanted(
        &self,
        scope: &Scope<'_>,
        chart: &str,
        version: &str,
        devel: bool,
    ) -> Result<PublishedChart> {
        let malformed = || {
            Error::invalid(
                without_credentials(chart),
                "expected REPOSITORY/NAME or oci://HOST/NAME",
            )
        };
        let (repository, name) = if let Some(rest) = chart.strip_prefix("oci://") {
            let (folder, name) = rest
                .trim_end_matches('/')
                .rsplit_once('/')
                .ok_or_else(malformed)?;
            (self.repository_at(scope, &format!("oci://{folder}"))?, name)
        } else if chart.contains("://") {
            (self.repository_at(scope, chart)?, "")
        } else {
            let (prefix, name) = chart
                .split_once('/')
                .filter(|(_, name)| !name.is_empty())
                .ok_or_else(malformed)?;
            (self.repository_named(scope, prefix)?, name)
        };
        PublishedChart::new(repository, name, version, devel)
    }

    pub(crate) fn archive(&self, scope: &Scope<'_>, wanted: &PublishedChart) -> Result<Archive> {
        self.archives.0.get((wanted.clone(), scope.refresh), || {
            let key = wanted.cache_key()?;
            if let Some(archive) = self.remembered(scope, wanted, &key) {
                return Ok(archive);
            }
            let url = &wanted.repository.url;
            let has_index = (url.starts_with("http://") || url.starts_with("https://"))
                && !wanted.name.is_empty();
            let download = match wanted.keyring {
                None if wanted.repository.is_oci() => self.download_from_registry(wanted)?,
                None if has_index => self.download_from_index(scope, wanted)?,
                _ => self.download_through_helm(scope, wanted)?,
            };
            self.store(wanted, &key, download)
        })
    }

    fn remembered(&self, scope: &Scope<'_>, wanted: &PublishedChart, key: &str) -> Option<Archive> {
        let trusted = match scope.refresh {
            Refresh::Everything => false,
            _ if wanted.is_pinned() => true,
            Refresh::Ranges => false,
            Refresh::Nothing => !self
                .cache
                .note_predates(key, &self.env.helm_index(&wanted.repository.name)),
        };
        let note = self.cache.note(key).filter(|_| trusted)?;
        let (path, _) = self.cache.file(&note.digest, &wanted.file_name())?;
        Some(Archive {
            path,
            version: note.label,
        })
    }

    fn store(&self, wanted: &PublishedChart, key: &str, download: Download) -> Result<Archive> {
        let own_version = files::version_of_archive(&download.bytes).map_err(|cause| {
            Error::invalid(
                wanted,
                format!("the download is not a whole chart archive: {cause}"),
            )
        })?;
        let known = !download.version.is_empty() && wanted.digest.is_none();
        let version = if known { download.version } else { own_version };
        let path = self
            .cache
            .put_file(&download.digest, &wanted.file_name(), &download.bytes)?;
        let note = Note {
            digest: download.digest,
            label: version.clone(),
        };
        self.cache.put_note(key, &note)?;
        if !wanted.is_pinned() {
            // A lock file will ask for this very version.
            let pinned = PublishedChart {
                version: version.clone(),
                ..wanted.clone()
            };
            self.cache.put_note(&pinned.cache_key()?, &note)?;
        }
        Ok(Archive { path, version })
    }
}
