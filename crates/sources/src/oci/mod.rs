//! Charts in OCI registries: the pull side of the distribution API.

mod logins;
mod session;

use davit_gocompat::semver::Version;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(crate) use logins::Logins;
use logins::Secret;
use session::Session;

use crate::cache::is_sha256;
use crate::charts::{Download, PublishedChart};
use crate::{Error, Result, Sources, versions};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const CHART_LAYERS: [&str; 2] = [
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/tar+gzip",
];
/// How many manifests of an index are searched for a chart.
const MOST_MANIFESTS: usize = 64;
const MOST_TAG_PAGES: usize = 1000;

/// The host and port of an `oci://` address.
pub(crate) fn host_of(url: &str) -> &str {
    url.trim_start_matches("oci://")
        .split('/')
        .next()
        .unwrap_or_default()
}

/// An image manifest, which has layers, or an index, which lists manifests.
#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    #[serde(rename = "mediaType", default)]
    media_type: String,
    digest: String,
    platform: Option<IgnoredAny>,
}

impl Descriptor {
    fn sha256(&self) -> Option<&str> {
        self.digest
            .strip_prefix("sha256:")
            .filter(|hex| is_sha256(hex))
    }
}

#[derive(Deserialize)]
struct Tags {
    tags: Option<Vec<String>>,
}

impl Sources {
    pub(crate) fn download_from_registry(&self, wanted: &PublishedChart) -> Result<Download> {
        let mut session = Session::new(self, wanted)?;
        let (version, reference) = match &wanted.digest {
            Some(digest) => (wanted.version.clone(), format!("sha256:{digest}")),
            None => {
                let version = resolve(&mut session, wanted)?;
                // A tag cannot hold a plus.
                (version.clone(), version.replace('+', "_"))
            }
        };
        let digest = &chart_layer(&mut session, wanted, &reference)?;
        let bytes = match self.cache.file(digest, &wanted.file_name()) {
            Some((_, bytes)) => bytes,
            None => session.get(&format!("blobs/sha256:{digest}"), "*/*")?.body,
        };
        let download = Download::new(version, bytes);
        download.expect(digest, &wanted.to_string(), "its manifest")?;
        Ok(download)
    }
}

/// The SHA-256 of the chart's archive. An index is followed to the first manifest that has one.
fn chart_layer(
    session: &mut Session<'_>,
    wanted: &PublishedChart,
    reference: &str,
) -> Result<String> {
    let mut pending = vec![reference.to_owned()];
    for _ in 0..MOST_MANIFESTS {
        let Some(next) = pending.pop() else { break };
        let mut manifest = manifest(session, wanted, &next)?;
        let mut layers = manifest.layers.iter();
        let layer = layers.find(|layer| CHART_LAYERS.contains(&&*layer.media_type));
        if let Some(digest) = layer.and_then(Descriptor::sha256) {
            return Ok(digest.to_owned());
        }
        // Those with a platform are nearly always container images.
        manifest
            .manifests
            .sort_by_key(|entry| entry.platform.is_some());
        let listed = manifest
            .manifests
            .iter()
            .rev()
            .filter_map(Descriptor::sha256);
        pending.extend(listed.map(|hex| format!("sha256:{hex}")));
    }
    Err(Error::invalid(
        wanted,
        format!("{reference} is not a helm chart"),
    ))
}

/// The manifest of a tag or a digest. One that is asked for by digest is checked against it.
fn manifest(
    session: &mut Session<'_>,
    wanted: &PublishedChart,
    reference: &str,
) -> Result<Manifest> {
    let answer = session.get(&format!("manifests/{reference}"), MANIFEST);
    let answer = answer.map_err(|error| match error {
        Error::NotFound(_) => Error::NotFound(format!("{wanted} has no version {reference}")),
        other => other,
    })?;
    let manifest = Download::new(String::new(), answer.body);
    if let Some(digest) = reference.strip_prefix("sha256:") {
        manifest.expect(digest, &wanted.to_string(), "the reference")?;
    }
    serde_json::from_slice(&manifest.bytes)
        .map_err(|_| Error::invalid(wanted, "the registry's answer is not a manifest"))
}

/// The tag for a version or range. As in helm, `1.2` is a tag here, and ranges see only tags that
/// are strict versions.
fn resolve(session: &mut Session<'_>, wanted: &PublishedChart) -> Result<String> {
    let is_tag = |text: &str| {
        text.bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._-+".contains(&b))
    };
    let is_range = davit_gocompat::semver::Range::parse(&wanted.version).is_ok();
    if Version::parse(&wanted.version).is_ok() || (!is_range && is_tag(&wanted.version)) {
        return Ok(wanted.version.clone());
    }
    let mut tags = Vec::new();
    let mut next = Some("tags/list".to_owned());
    for _ in 0..MOST_TAG_PAGES {
        let Some(page) = next else { break };
        let answer = session
            .get(&page, "application/json")
            .map_err(|error| match error {
                Error::NotFound(_) => Error::NotFound(format!("{wanted} does not exist")),
                other => other,
            })?;
        let page: Tags = serde_json::from_slice(&answer.body)
            .map_err(|_| Error::invalid(wanted, "the registry's answer is not a list of tags"))?;
        tags.extend(
            page.tags
                .into_iter()
                .flatten()
                .map(|tag| tag.replace('_', "+")),
        );
        let link = answer
            .header("link")
            .and_then(|link| link.split(['<', '>']).nth(1));
        next = link
            .and_then(|link| answer.url.join(link).ok())
            .map(String::from);
    }
    let offered: Vec<&str> = tags
        .iter()
        .map(String::as_str)
        .filter(|tag| Version::parse_strict(tag).is_ok())
        .collect();
    Ok(offered[versions::choose(&offered, &wanted.version, wanted)?].to_owned())
}
