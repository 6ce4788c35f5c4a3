//! Chart repositories: which there are, and what their indexes hold.

mod client;
mod index;
mod known;

use std::path::{Path, PathBuf};

pub(crate) use client::Indexes;

use crate::Tls;

/// A chart repository or an OCI registry.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Repository {
    /// The prefix of its charts.
    pub name: String,
    /// Its address. That of a registry starts with `oci://`.
    pub url: String,
    /// How to log in.
    pub login: Option<Login>,
    /// Whether the login also goes to other hosts that its index names.
    pub pass_credentials: bool,
    /// How to set up TLS.
    pub tls: Tls,
    /// Whether a registry speaks plain HTTP.
    pub plain_http: bool,
    /// A file of registry logins to read instead of helm's.
    pub registry_config: Option<PathBuf>,
}

impl Repository {
    /// Whether it is an OCI registry.
    pub fn is_oci(&self) -> bool {
        self.url.starts_with("oci://")
    }
}

/// A user and a password. Either may be a `ref+` reference, which is read when first needed.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    /// The user.
    pub username: String,
    /// The password or token.
    pub password: String,
    /// The folder that paths in references start from.
    pub folder: PathBuf,
}

/// How far earlier downloads are trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Refresh {
    /// An exact version or a digest comes from the cache; a range is looked up.
    #[default]
    Ranges,
    /// A range means what it meant last time, unless helm's own index was updated since.
    Nothing,
    /// Everything is looked up, so a version that was published again is noticed.
    Everything,
}

/// The repositories, programs and settings with which one chart is fetched.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The absolute folder that relative paths start from, and that programs run in.
    pub folder: &'a Path,
    /// The declared repositories. The first of a name counts; helm's own come after them.
    pub repositories: &'a [Repository],
    /// The helm to run for plugin schemes and `verify`.
    pub helm: &'a str,
    /// The kustomize to run.
    pub kustomize: &'a str,
    /// How far earlier downloads are trusted.
    pub refresh: Refresh,
    /// Whether every registry speaks plain HTTP.
    pub plain_http: bool,
    /// Whether to accept any TLS certificate.
    pub insecure: bool,
}

impl<'a> Scope<'a> {
    /// A scope with the usual programs and settings.
    pub fn new(folder: &'a Path, repositories: &'a [Repository]) -> Self {
        Self {
            folder,
            repositories,
            helm: "helm",
            kustomize: "kustomize",
            refresh: Refresh::default(),
            plain_http: false,
            insecure: false,
        }
    }
}
