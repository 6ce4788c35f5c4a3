//! go-getter addresses, as helmfile writes them: `getter::scheme://host/folder@file?query`.

use url::Url;

use super::checksum::{Checksum, ChecksumSource};
use crate::{Error, Result};

/// The ends of the names of archives that can be unpacked, which are also the values of `archive=`.
const TAR_FORMATS: [&str; 7] = ["tar", "tar.gz", "tgz", "tar.bz2", "tbz2", "tar.xz", "txz"];

/// Whether `text` names a remote file or folder rather than a local path or a chart in a
/// repository.
pub fn is_remote(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric());
    if text
        .split_once("::")
        .is_some_and(|(getter, _)| is_word(getter))
    {
        return true;
    }
    text.split_once("://").is_some_and(|(scheme, _)| {
        ["http", "https", "s3"].contains(&scheme.to_ascii_lowercase().as_str())
    })
}

#[derive(Debug, PartialEq)]
pub(super) enum Address {
    /// A path inside a git repository.
    Git {
        repository: GitSource,
        inside: String,
    },
    /// One file, over HTTP or from a bucket.
    File(RemoteFile),
    /// A path inside a tar archive.
    Archive { file: RemoteFile, inside: String },
    /// A path inside a bucket's folder.
    BucketFolder { url: Url, inside: String },
    /// A path on this machine.
    Local(String),
}

/// One file to download.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct RemoteFile {
    pub(super) url: Url,
    pub(super) checksum: Option<ChecksumSource>,
    /// Whether it is an archive, which is taken never to change.
    pub(super) is_archive: bool,
    pub(super) uses_netrc: bool,
}

impl RemoteFile {
    /// A URL with no getter before it. Its query is the server's, so all of it is sent. A checksum
    /// in it that names its algorithm is verified all the same.
    pub(super) fn plain(url: Url) -> Self {
        let checksum = url
            .query_pairs()
            .find(|(key, value)| key == "checksum" && value.contains(':'));
        let checksum = checksum.and_then(|(_, value)| Checksum::parse(&value));
        Self {
            checksum: checksum.map(ChecksumSource::Written),
            is_archive: tar_format(&url).is_some(),
            uses_netrc: false,
            url,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct GitSource {
    /// As git takes it, which may be with a password.
    pub(super) url: String,
    /// A branch, a tag or a commit. Empty for the default branch.
    pub(super) reference: String,
    /// A private key in base64.
    pub(super) ssh_key: String,
}

/// The address, and whether a cached copy may stand for it (`cache=false` says no).
pub(super) fn parse(text: &str) -> Result<(Address, bool)> {
    let invalid = |cause: &str| Error::invalid(crate::without_credentials(text), cause);
    let (getter, rest) = match text.split_once("::") {
        Some((getter, rest)) if !getter.contains('/') => (getter, rest),
        _ => ("", text),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let cached = !query.split('&').any(|pair| pair == "cache=false");
    let kept = query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.starts_with("cache="));
    let query = kept.collect::<Vec<_>>().join("&");
    let url = |location: &str| {
        let mut url = Url::parse(location).map_err(|cause| invalid(&cause.to_string()))?;
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    };
    if getter.is_empty() {
        return Ok((Address::File(RemoteFile::plain(url(location)?)), cached));
    }

    let (source, inside) = split_inside(location, getter == "git");
    if inside.split('/').any(|part| part == "..") {
        return Err(invalid("the path inside the source may not hold `..`"));
    }
    let address = match getter {
        "git" => {
            let repository = git_source(source, &query).map_err(|cause| invalid(&cause))?;
            Address::Git { repository, inside }
        }
        "http" | "https" | "s3" | "gcs" => {
            let url = bucket_url(getter, url(source)?).map_err(invalid)?;
            download(url, inside).map_err(invalid)?
        }
        "file" if query.split('&').any(|pair| pair.starts_with("checksum=")) => {
            return Err(invalid("only a download can have a checksum"));
        }
        "file" => Address::Local(format!("{}/{inside}", source.trim_start_matches("file://"))),
        _ => {
            return Err(invalid(
                "unknown getter; there are git, http, https, s3, gcs and file",
            ));
        }
    };
    Ok((address, cached))
}

fn tar_format(url: &Url) -> Option<&'static str> {
    let ends_in = |format: &&str| url.path().ends_with(&format!(".{format}"));
    TAR_FORMATS.into_iter().find(ends_in)
}

/// Removes one of go-getter's own parameters, which the server must not see, and returns its value.
fn take_parameter(url: &mut Url, name: &str) -> Option<String> {
    let value = url
        .query_pairs()
        .find(|(key, _)| key == name)?
        .1
        .into_owned();
    let pairs = url.query()?.split('&');
    let others: Vec<_> = pairs
        .filter(|pair| pair.split('=').next() != Some(name))
        .collect();
    let query = others.join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Some(value)
}

/// The address for the getters `http`, `https`, `s3` and `gcs`.
fn download(mut url: Url, inside: String) -> Result<Address, &'static str> {
    const NO_TAR: &str =
        "only tar archives are supported, plain or compressed with gzip, bzip2 or xz";
    let checksum = take_parameter(&mut url, "checksum").map(|text| {
        ChecksumSource::parse(&text).ok_or(
            "a checksum is md5:, sha1:, sha256: or sha512: and the digest in hex, or file: and a URL",
        )
    });
    let checksum = checksum.transpose()?;
    let is_archive = match take_parameter(&mut url, "archive").as_deref() {
        Some("false") => false,
        Some(format) if TAR_FORMATS.contains(&format) => true,
        Some(_) => return Err(NO_TAR),
        None if url.path().ends_with(".zip") => {
            return Err("zip archives are not supported; use a .tar.gz");
        }
        None => tar_format(&url).is_some(),
    };
    let is_http = url.scheme().starts_with("http");
    let file = RemoteFile {
        url,
        checksum,
        is_archive,
        uses_netrc: is_http,
    };
    if inside.is_empty() {
        Ok(Address::File(file))
    } else if is_archive {
        Ok(Address::Archive { file, inside })
    } else if is_http {
        Err(
            "over HTTP, only a tar archive can have a path inside it; if this is one, add ?archive=tar.gz",
        )
    } else if file.checksum.is_some() {
        Err("a folder cannot have a checksum")
    } else {
        let url = file.url;
        Ok(Address::BucketFolder { url, inside })
    }
}

/// Splits at helmfile's `@` or go-getter's `//`. An `@` before the host belongs to the user name.
fn split_inside(location: &str, is_git: bool) -> (&str, String) {
    let path_start = match location.find("://") {
        Some(at) => location[at + 3..]
            .find('/')
            .map_or(location.len(), |slash| at + 3 + slash),
        None => location.find(':').unwrap_or(0),
    };
    let path = &location[path_start..];
    let after_git = || path.find(".git/").filter(|_| is_git).map(|at| at + 4);
    let cut = path
        .find('@')
        .or_else(|| path.find("//"))
        .or_else(after_git);
    let (source, inside) = location.split_at(cut.map_or(location.len(), |at| path_start + at));
    let inside = inside.strip_prefix('@').unwrap_or(inside).trim_matches('/');
    match source[path_start..].split_once("//") {
        Some((repository, folder)) => (
            &source[..path_start + repository.len()],
            format!("{folder}/{inside}"),
        ),
        None => (source, inside.to_owned()),
    }
}

fn git_source(url: &str, query: &str) -> Result<GitSource, String> {
    let mut source = GitSource {
        url: url.to_owned(),
        reference: String::new(),
        ssh_key: String::new(),
    };
    // A `+` is part of a tag or a key here, and never a space.
    for (key, value) in url::form_urlencoded::parse(query.replace('+', "%2B").as_bytes()) {
        match &*key {
            "ref" => source.reference = value.into_owned(),
            "sshkey" => source.ssh_key = value.into_owned(),
            // No history is ever kept.
            "depth" => {}
            _ => {
                return Err(format!(
                    "unknown parameter `{key}`; git takes ref, depth, sshkey and cache"
                ));
            }
        }
    }
    if url.starts_with('-')
        || source.reference.starts_with('-')
        || source.reference.contains([':', '*'])
    {
        return Err("this is not a git repository and a ref".to_owned());
    }
    Ok(source)
}

/// Turns the HTTPS address of a bucket into `s3://bucket/key` or `gs://bucket/key`.
fn bucket_url(getter: &str, url: Url) -> Result<Url, &'static str> {
    if getter.starts_with("http") || !url.scheme().starts_with("http") {
        return Ok(url);
    }
    let host = url.host_str().unwrap_or_default();
    let path = url.path().trim_start_matches('/');
    let text = if getter == "gcs" {
        format!("gs://{}", path.trim_start_matches("storage/v1/"))
    } else if !host.ends_with(".amazonaws.com") {
        return Err("for a server other than AWS, write s3://BUCKET/KEY and set AWS_ENDPOINT_URL");
    } else if let Some(at) = host.rfind(".s3.").or_else(|| host.rfind(".s3-")) {
        format!("s3://{}/{path}", &host[..at])
    } else {
        format!("s3://{path}")
    };
    let mut bucket = Url::parse(&text).map_err(|_| "this names no bucket")?;
    bucket.set_query(url.query());
    Ok(bucket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_addresses_split_into_repository_path_and_ref() {
        for (text, url, inside, reference) in [
            (
                "git::https://h.test/o/r.git@charts/a?ref=v1",
                "https://h.test/o/r.git",
                "charts/a",
                "v1",
            ),
            (
                "git::https://u:p@h.test/o/r@a.yaml",
                "https://u:p@h.test/o/r",
                "a.yaml",
                "",
            ),
            (
                "git::ssh://git@h.test/o/r.git@/a?ref=f%2Fx&depth=1",
                "ssh://git@h.test/o/r.git",
                "a",
                "f/x",
            ),
            (
                "git::https://h.test/r.git//sub@a.yaml?ref=1.0+b",
                "https://h.test/r.git",
                "sub/a.yaml",
                "1.0+b",
            ),
            (
                "git::https://h.test/r.git//sub/a",
                "https://h.test/r.git",
                "sub/a",
                "",
            ),
            (
                "git::https://h.test/r.git/a.yaml",
                "https://h.test/r.git",
                "a.yaml",
                "",
            ),
            (
                "git::git@h.test:o/r.git@a?cache=false",
                "git@h.test:o/r.git",
                "a",
                "",
            ),
            (
                "git::file:///srv/r@.?ref=main",
                "file:///srv/r",
                ".",
                "main",
            ),
        ] {
            let Ok((
                Address::Git {
                    repository,
                    inside: found,
                },
                cached,
            )) = parse(text)
            else {
                panic!("{text} was not read as git");
            };
            assert_eq!(
                (&*repository.url, &*found, &*repository.reference),
                (url, inside, reference)
            );
            assert_eq!(cached, !text.contains("cache=false"));
        }
    }

    #[test]
    fn bucket_addresses_become_their_short_form() {
        for (text, short) in [
            (
                "s3::https://b.s3.us-east-1.amazonaws.com/d/v.yaml",
                "s3://b/d/v.yaml",
            ),
            (
                "s3::https://s3-eu-west-1.amazonaws.com/b/v.yaml",
                "s3://b/v.yaml",
            ),
            (
                "gcs::https://www.googleapis.com/storage/v1/b/v.yaml",
                "gs://b/v.yaml",
            ),
        ] {
            assert_eq!(
                parse(text).unwrap().0,
                Address::File(RemoteFile::plain(Url::parse(short).unwrap()))
            );
        }
    }

    #[test]
    fn odd_addresses_are_refused_without_showing_the_password() {
        for text in [
            "git::https://u:hunter2@h.test/r@../x",
            "git::https://u:hunter2@h.test/r@x?ref=--help",
            "git::https://h.test/r@x?sshkey=hunter2&branch=a",
            "hg::https://u:hunter2@h.test/r@x",
        ] {
            assert!(
                !parse(text).unwrap_err().to_string().contains("hunter2"),
                "{text}"
            );
        }
    }

    #[test]
    fn paths_and_repository_charts_are_not_remote() {
        for text in [
            "./a::b",
            "repo/chart",
            "oci://h.test/c",
            "/abs",
            "ref+file://x",
            "gs://b/c.tgz",
        ] {
            assert!(!is_remote(text), "{text}");
        }
    }
}
