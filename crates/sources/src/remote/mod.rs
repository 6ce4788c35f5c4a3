//! Remote files and folders: git repositories, URLs, buckets and archives.

mod address;
mod checksum;
mod git;
mod netrc;

use std::fs;
use std::path::{Path, PathBuf};

use url::Url;

pub use address::is_remote;
use address::{Address, GitSource, RemoteFile};
use checksum::{Checksum, ChecksumSource};

use crate::cache::{Note, sha256};
use crate::credentials::{mask_credentials, percent_decoded, shown, without_credentials};
use crate::http::{Request, parse_url};
use crate::once::Outcomes;
use crate::{Error, Refresh, Result, Sources, Tls, files};

/// What this run has fetched.
#[derive(Default)]
pub(crate) struct Remotes {
    checkouts: Outcomes<(GitSource, CacheUse), PathBuf>,
    files: Outcomes<(RemoteFile, CacheUse), PathBuf>,
    folders: Outcomes<Url, PathBuf>,
}

/// When a cached copy is used instead of asking the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CacheUse {
    Never,
    /// When it is of a tag, a commit or an archive, or when the source cannot be reached.
    WhenFixed,
    Always,
}

impl Sources {
    /// Fetches an address for which [`is_remote`] holds, and returns the local file or folder.
    ///
    /// The path inside a repository or an archive need not exist, and may be a pattern.
    pub fn remote(&self, address: &str, refresh: Refresh) -> Result<PathBuf> {
        mask_credentials(address);
        if self.env.is_on("HELMFILE_DISABLE_INSECURE_FEATURES") {
            let cause = "remote sources are turned off by HELMFILE_DISABLE_INSECURE_FEATURES";
            return Err(Error::invalid(without_credentials(address), cause));
        }
        let (address, cached) = address::parse(address)?;
        let cache_use = match refresh {
            Refresh::Ranges if cached => CacheUse::WhenFixed,
            Refresh::Nothing if cached => CacheUse::Always,
            _ => CacheUse::Never,
        };
        let download = |file: &RemoteFile| {
            let key = (file.clone(), cache_use);
            self.remotes
                .files
                .get(key, || self.remote_file(file, cache_use))
        };
        let (root, inside) = match address {
            Address::Local(path) => return Ok(self.env.base_dir.join(path.trim_end_matches('/'))),
            Address::File(file) => return download(&file),
            Address::Git { repository, inside } => {
                let key = (repository.clone(), cache_use);
                (
                    self.remotes
                        .checkouts
                        .get(key, || self.checkout(&repository, cache_use))?,
                    inside,
                )
            }
            Address::Archive { file, inside } => {
                (self.unpacked(&download(&file)?, &file.url)?, inside)
            }
            Address::BucketFolder { url, inside } => {
                let copy = || self.copy_from_bucket(&url, true);
                (self.remotes.folders.get(url.clone(), copy)?, inside)
            }
        };
        Ok(root.join(inside).components().collect())
    }

    /// The text at an `http` or `https` URL that a chart names. Unlike [`Sources::remote`], it runs no
    /// program and sends no stored login.
    pub fn text_at(&self, url: &str, refresh: Refresh) -> Result<String> {
        let parsed = parse_url(url)?;
        if !matches!(parsed.scheme(), "http" | "https") {
            return Err(Error::invalid(
                shown(&parsed),
                "this is not an HTTP address",
            ));
        }
        let path = self.remote(parsed.as_str(), refresh)?;
        davit_gocompat::text::read(path).map_err(|cause| Error::invalid(shown(&parsed), cause))
    }

    /// Whether `address` is in a bucket whose own program is missing, so that only a helm plugin
    /// could download it.
    pub fn needs_helm_plugin(&self, address: &str) -> bool {
        address.starts_with("s3://") && !self.env.has_program("aws")
    }

    fn remote_file(&self, file: &RemoteFile, cache_use: CacheUse) -> Result<PathBuf> {
        let url = &file.url;
        let name = percent_decoded(url.path());
        let name = Path::new(&name)
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or("file");
        let checksum = self.checksum_of(file, name, cache_use)?;
        let verify = |bytes: &[u8]| {
            checksum
                .iter()
                .try_for_each(|checksum| checksum.verify(bytes))
        };
        let key = format!("file {url}");
        let note = self
            .cache
            .note(&key)
            .filter(|_| cache_use != CacheUse::Never)
            .unwrap_or_default();
        let cached = self.cache.file(&note.digest, name);
        let cached = cached
            .filter(|(_, bytes)| verify(bytes).is_ok())
            .map(|(path, _)| path);
        if let Some(path) = cached
            .clone()
            .filter(|_| file.is_archive || checksum.is_some() || cache_use == CacheUse::Always)
        {
            return Ok(path);
        }
        let bytes = match (self.remote_bytes(file), cached) {
            (Err(error), Some(path)) if error.is_unreachable() => {
                tracing::warn!("{error}; using the copy from an earlier run");
                return Ok(path);
            }
            (bytes, _) => bytes?,
        };
        verify(&bytes).map_err(|cause| Error::invalid(shown(url), cause))?;
        if file.is_archive {
            files::check_tar(&bytes).map_err(|cause| {
                Error::invalid(
                    shown(url),
                    format!("the download is not a whole archive: {cause}"),
                )
            })?;
        }
        let note = Note {
            digest: sha256(&bytes),
            label: String::new(),
        };
        let path = self.cache.put_file(&note.digest, name, &bytes)?;
        self.cache.put_note(&key, &note)?;
        Ok(path)
    }

    fn checksum_of(
        &self,
        file: &RemoteFile,
        name: &str,
        cache_use: CacheUse,
    ) -> Result<Option<Checksum>> {
        let url = match &file.checksum {
            None => return Ok(None),
            Some(ChecksumSource::Written(checksum)) => return Ok(Some(checksum.clone())),
            Some(ChecksumSource::Listed(url)) => url,
        };
        let list = RemoteFile {
            uses_netrc: true,
            ..RemoteFile::plain(url.clone())
        };
        let list = davit_gocompat::text::read(self.remote_file(&list, cache_use)?);
        let list = list.map_err(|cause| Error::invalid(shown(url), cause))?;
        let missing = || Error::invalid(shown(url), format!("it lists no checksum for {name}"));
        Checksum::in_list(&list, name).map(Some).ok_or_else(missing)
    }

    fn remote_bytes(&self, file: &RemoteFile) -> Result<Vec<u8>> {
        let url = &file.url;
        if url.scheme().starts_with("http") {
            let login = match file.uses_netrc && url.username().is_empty() {
                true => netrc::login(&self.env.netrc(), url)?,
                false => None,
            };
            let answer = self
                .http
                .send(&Request::get(url, &Tls::default(), login.as_ref()))?;
            return Ok(answer
                .success("write a user and a password into the URL")?
                .body);
        }
        let file = self.copy_from_bucket(url, false)?;
        fs::read(&file).map_err(Error::file("read", &file))
    }

    /// Runs the cloud's own program, so that every way of logging in to it works.
    fn copy_from_bucket(&self, url: &Url, folder: bool) -> Result<PathBuf> {
        let target = self.scratch_dir("bucket")?.join("copy");
        let source = format!(
            "{}://{}{}",
            url.scheme(),
            url.host_str().unwrap_or_default(),
            percent_decoded(url.path())
        );
        let base_dir = &self.env.base_dir;
        let mut command = match url.scheme() {
            "s3" => self.command("aws", base_dir).args(["s3", "cp"]),
            "gs" => self
                .command("gcloud", base_dir)
                .args(["storage", if folder { "rsync" } else { "cp" }]),
            _ => return Err(Error::invalid(shown(url), "unknown scheme")),
        };
        for (key, value) in url.query_pairs() {
            command = match (url.scheme(), &*key) {
                ("s3", "region") => command.arg(format!("--region={value}")),
                ("s3", "aws_profile") => command.arg(format!("--profile={value}")),
                ("s3", "aws_access_key_id") => command.env("AWS_ACCESS_KEY_ID", &*value),
                ("s3", "aws_access_key_secret") => command.env("AWS_SECRET_ACCESS_KEY", &*value),
                ("s3", "aws_access_token") => command.env("AWS_SESSION_TOKEN", &*value),
                _ => {
                    return Err(Error::invalid(
                        shown(url),
                        format!("the parameter `{key}` is not supported"),
                    ));
                }
            };
        }
        let command = command
            .args(folder.then_some("--recursive"))
            .arg(&source)
            .arg(&target);
        command
            .run()
            .map_err(Error::program(format!("download {source}")))?;
        Ok(target)
    }

    fn unpacked(&self, archive: &Path, url: &Url) -> Result<PathBuf> {
        let bytes = fs::read(archive).map_err(Error::file("read", archive))?;
        let key = format!("archive {}", sha256(&bytes));
        if let Some(tree) = self.cache.tree(&key) {
            return Ok(tree);
        }
        let incoming = self.cache.incoming_folder()?;
        let tree = incoming.path().join("tree");
        files::unpack(&bytes, &tree)
            .map_err(|cause| Error::invalid(shown(url), format!("cannot unpack it: {cause}")))?;
        self.cache.put_tree(&key, &tree)
    }
}
