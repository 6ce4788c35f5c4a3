//! Chart repositories, OCI registries, git, secrets and the download cache.
//!
//! One [`Sources`] serves a whole run. Its calls block and may come from many threads; each index,
//! chart, checkout and secret is fetched once, whoever asks. Creating it does no work: TLS,
//! temporary folders and the cache are set up when first needed.

mod cache;
mod chartify;
mod charts;
mod credentials;
mod dependencies;
mod error;
mod files;
mod http;
mod lock;
mod oci;
mod once;
mod pull;
mod remote;
mod repository;
mod secrets;
mod settings;
mod tls;
mod versions;
mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_exec::{Command, Scratch};
use parking_lot::Mutex;

pub use cache::Cache;
pub use chartify::{Draft, Edits, Layout, Overlay, Subchart};
pub use charts::{Archive, ChartRequest};
pub use credentials::without_credentials;
pub use error::{Error, Result};
pub use files::copy_chart;
pub use lock::Requirement;
pub use once::{OnceMap, side_by_side};
pub use remote::is_remote;
pub use repository::{Login, Refresh, Repository, Scope};
pub use secrets::{
    Placeholders, encrypted_values, mask_secret, references_in, with_fingerprints, without_secrets,
};
pub use tls::Tls;

use settings::Environment;

/// Everything that a run fetches. The paths that it hands out are good for as long as its [`Scratch`].
pub struct Sources {
    env: Environment,
    cache: Cache,
    scratch: Arc<Scratch>,
    http: http::Http,
    declared: Mutex<BTreeMap<String, Repository>>,
    indexes: repository::Indexes,
    logins: oci::Logins,
    archives: charts::Archives,
    pull_homes: pull::HelmHomes,
    completed: dependencies::WithDependencies,
    remotes: remote::Remotes,
    secrets: secrets::Secrets,
}

impl Sources {
    /// `variables` is the environment of the process, and `base_dir` its absolute working directory.
    pub fn new(
        variables: BTreeMap<String, String>,
        base_dir: PathBuf,
        scratch: Arc<Scratch>,
    ) -> Self {
        let env = Environment {
            variables,
            base_dir,
        };
        Self {
            cache: Cache::new(env.cache_home()),
            scratch,
            http: http::Http::new(&env),
            env,
            declared: Mutex::default(),
            indexes: repository::Indexes::default(),
            logins: oci::Logins::default(),
            archives: charts::Archives::default(),
            pull_homes: pull::HelmHomes::default(),
            completed: dependencies::WithDependencies::default(),
            remotes: remote::Remotes::default(),
            secrets: secrets::Secrets::default(),
        }
    }

    /// The download cache.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    fn command(&self, program: &str, dir: &Path) -> Command {
        let command = Command::new(program).dir(dir);
        // A variable that was not UTF-8 is inherited as it is.
        let intact = self
            .env
            .variables
            .iter()
            .filter(|(_, value)| !value.contains(char::REPLACEMENT_CHARACTER));
        intact.fold(command, |command, (name, value)| command.env(name, value))
    }

    fn scratch_dir(&self, name: &str) -> Result<PathBuf> {
        self.scratch.dir(name).map_err(Error::file(
            "create a temporary folder for",
            Path::new(name),
        ))
    }

    fn scratch_file(&self, name: &str, contents: &[u8]) -> Result<PathBuf> {
        self.scratch
            .file(name, contents)
            .map_err(Error::file("write the temporary file", Path::new(name)))
    }
}
