//! Downloading from a chart repository over HTTP.

use std::io::Read;
use std::sync::Arc;

use url::Url;

use super::index::{Entry, Index};
use super::{Repository, Scope};
use crate::cache::{Note, is_sha256, sha256};
use crate::charts::{Download, PublishedChart};
use crate::credentials::shown;
use crate::http::{Answer, Authorization, Request, SIZE_LIMIT, parse_url};
use crate::once::Outcomes;
use crate::{Error, Result, Sources, versions};

const INDEX: &str = "index.yaml";

/// The indexes that this run has read.
#[derive(Default)]
pub(crate) struct Indexes(Outcomes<Repository, Arc<Index>>);

impl Sources {
    pub(crate) fn download_from_index(
        &self,
        scope: &Scope<'_>,
        wanted: &PublishedChart,
    ) -> Result<Download> {
        let repository = &wanted.repository;
        let index_url = inside(repository, INDEX)?;
        let index = self
            .indexes
            .0
            .get(repository.clone(), || self.index(repository, &index_url))?;
        let entry = choose(&index, wanted, &index_url)?;
        if entry.url.starts_with("oci://") {
            let archive = self.archive(
                scope,
                &self.wanted(scope, &entry.url, &entry.version, false)?,
            )?;
            return archive.download(entry.version);
        }
        let url = inside(repository, &entry.url)?;
        if !matches!(url.scheme(), "http" | "https") {
            // Only a helm plugin knows this scheme.
            return self.download_through_helm(scope, wanted);
        }
        let bytes = match self.cache.file(&entry.digest, &wanted.file_name()) {
            Some((_, bytes)) => bytes,
            None => {
                let server = if repository.pass_credentials {
                    &url
                } else {
                    &index_url
                };
                let authorization = self.authorization(repository, server)?;
                let answer = self.http.send(&Request {
                    // Without it, the GitHub API describes a release asset instead of sending it.
                    headers: &[("accept", "application/gzip,application/octet-stream")],
                    ..Request::get(&url, &repository.tls, authorization.as_ref())
                })?;
                let advice = match authorization {
                    Some(_) => "the repository's credentials stay with its own host, unless it has passCredentials: true".to_owned(),
                    None => how_to_log_in(repository),
                };
                answer.success(&advice)?.body
            }
        };
        let download = Download::new(entry.version, bytes);
        if is_sha256(&entry.digest) {
            download.expect(&entry.digest, &shown(&url), "the repository's index")?;
        }
        Ok(download)
    }

    fn authorization(
        &self,
        repository: &Repository,
        server: &Url,
    ) -> Result<Option<Authorization>> {
        let Some(login) = &repository.login else {
            let written = Authorization::of(&parse_url(&repository.url)?);
            return Ok(written.map(|written| Authorization {
                server: server.clone(),
                ..written
            }));
        };
        let (username, password) = self.credentials(login)?;
        Ok(Some(Authorization::basic(server, &username, &password)))
    }

    /// Downloads the index, unless the server says that the cached one is current.
    fn index(&self, repository: &Repository, url: &Url) -> Result<Arc<Index>> {
        let key = format!("index {url}");
        let note = self.cache.note(&key).unwrap_or_default();
        let cached = self.cache.file(&note.digest, INDEX);
        let mut headers = vec![("accept-encoding", "gzip")];
        headers.extend(
            cached
                .as_ref()
                .map(|_| ("if-none-match", note.label.as_str())),
        );
        let authorization = self.authorization(repository, url)?;
        let request = Request {
            headers: &headers,
            ..Request::get(url, &repository.tls, authorization.as_ref())
        };
        let answer = self.http.send(&request)?;
        let bytes = match cached {
            Some((_, bytes)) if answer.status == 304 => bytes,
            _ => {
                let answer = answer.success(&how_to_log_in(repository))?;
                let tag = answer.header("etag").map(str::to_owned);
                let bytes = decompressed(answer)?;
                if let Some(label) = tag {
                    let digest = sha256(&bytes);
                    self.cache.forget_file(&note.digest, INDEX);
                    // This only saves a download, and another run may be dropping this very copy.
                    let kept = self.cache.put_file(&digest, INDEX, &bytes);
                    if let Err(error) =
                        kept.and_then(|_| self.cache.put_note(&key, &Note { digest, label }))
                    {
                        tracing::debug!("{error}");
                    }
                }
                bytes
            }
        };
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|odd| String::from_utf8_lossy(odd.as_bytes()).into_owned());
        Ok(Arc::new(Index::new(text)))
    }
}

fn decompressed(answer: Answer) -> Result<Vec<u8>> {
    if !answer.body.starts_with(&[0x1f, 0x8b]) {
        return Ok(answer.body);
    }
    let mut bytes = Vec::new();
    let cause = match flate2::read::MultiGzDecoder::new(&*answer.body)
        .take(SIZE_LIMIT)
        .read_to_end(&mut bytes)
    {
        Ok(size) if (size as u64) < SIZE_LIMIT => return Ok(bytes),
        Ok(_) => format!(
            "it unpacks to more than the limit of {} MiB",
            SIZE_LIMIT >> 20
        ),
        Err(cause) => cause.to_string(),
    };
    Err(Error::Download {
        url: shown(&answer.url),
        cause,
    })
}

fn choose(index: &Index, wanted: &PublishedChart, url: &Url) -> Result<Entry> {
    let (name, url) = (&wanted.name, shown(url));
    let entries = index.entries(name).map_err(|cause| {
        Error::invalid(&url, format!("not a chart repository's index: {cause}"))
    })?;
    if entries.is_empty() {
        let near = index
            .names()
            .filter(|other| other != name && strsim::jaro_winkler(other, name) > 0.9)
            .min();
        let advice = near
            .map(|near| format!("; did you mean `{near}`?"))
            .unwrap_or_default();
        return Err(Error::NotFound(format!(
            "{url} has no chart `{name}`{advice}"
        )));
    }
    let offered: Vec<&str> = entries.iter().map(|entry| entry.version.as_str()).collect();
    Ok(entries[versions::choose(&offered, &wanted.version, wanted)?].clone())
}

/// Resolves a link of the index. A relative one keeps the repository's query, which may be a token.
fn inside(repository: &Repository, link: &str) -> Result<Url> {
    if link.contains("://") {
        return parse_url(link);
    }
    let mut base = parse_url(&repository.url)?;
    base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
    let mut url = base.join(link).map_err(|cause| {
        Error::invalid(shown(&base), format!("a bad link in the index: {cause}"))
    })?;
    if url.query().is_none() && url.origin() == base.origin() {
        url.set_query(base.query());
    }
    Ok(url)
}

fn how_to_log_in(repository: &Repository) -> String {
    if repository.name.is_empty() {
        return "declare it under `repositories`, with a username and a password".to_owned();
    }
    let prefix = repository.name.to_uppercase().replace('-', "_");
    format!(
        "give the repository a username and a password, or set {prefix}_USERNAME and {prefix}_PASSWORD"
    )
}
