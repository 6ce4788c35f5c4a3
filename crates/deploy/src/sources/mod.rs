//! Where a project's charts, secrets and remote files come from.

mod chart;
mod commands;
mod host;

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_exec::Scratch;
use davit_helmfile::{ChartRef, State};
use davit_sources::{Login, Placeholders, Refresh, Repository, Scope, Tls};
use parking_lot::Mutex;

pub(crate) use chart::Original;
pub use commands::{AddedRepository, Updated};
pub use davit_sources::{Cache, side_by_side, without_credentials};

use crate::Settings;

/// The loader's [`Host`](davit_helmfile::Host), and the source of charts.
pub struct Sources {
    settings: Arc<Settings>,
    fetcher: davit_sources::Sources,
    refresh: Refresh,
    /// With `--skip-secrets`, what was left unread.
    skipped: Option<Mutex<BTreeSet<String>>>,
    /// With `--untrusted`, what was not run or read.
    skipped_as_untrusted: Mutex<BTreeSet<String>>,
    placeholders: Placeholders,
}

impl Sources {
    pub(crate) fn new(
        settings: Arc<Settings>,
        scratch: Arc<Scratch>,
        placeholders: Placeholders,
    ) -> Self {
        let load = &settings.load;
        let mut variables = load.env.clone();
        if let Some(count) = settings.repo_retries {
            variables.insert("HELMFILE_REPO_RETRIES".to_owned(), count.to_string());
        }
        Self {
            placeholders,
            fetcher: davit_sources::Sources::new(variables, load.base_dir.clone(), scratch),
            refresh: if settings.skip_refresh {
                Refresh::Nothing
            } else if settings.refresh_all {
                Refresh::Everything
            } else {
                Refresh::Ranges
            },
            skipped: settings.skip_secrets.then(Mutex::default),
            skipped_as_untrusted: Mutex::default(),
            settings,
        }
    }

    /// Lets every state use the repositories of these, as it can once helmfile has added them.
    pub(crate) fn share_repositories(&self, states: &[Arc<State>]) {
        self.fetcher
            .declare(states.iter().flat_map(|state| self.repositories_of(state)));
    }

    /// The secret files and references that `--skip-secrets` has left unread so far.
    pub(crate) fn skipped_secrets(&self) -> Vec<String> {
        let skipped = self.skipped.iter();
        skipped.flat_map(|names| names.lock().clone()).collect()
    }

    /// Whether the files are untrusted, in which case `what` is noted as skipped.
    pub(crate) fn skips_as_untrusted(&self, what: impl FnOnce() -> String) -> bool {
        if self.settings.untrusted {
            self.skipped_as_untrusted.lock().insert(what());
        }
        self.settings.untrusted
    }

    /// What `--untrusted` has skipped so far.
    pub(crate) fn skipped_as_untrusted(&self) -> BTreeSet<String> {
        self.skipped_as_untrusted.lock().clone()
    }

    /// Forgets the answers of secret stores, which a release or a hook may have changed.
    pub(crate) fn forget_lookups(&self) {
        self.fetcher.forget_lookups();
    }

    /// Forgets the private copies of local charts that were made to add their dependencies.
    pub(crate) fn forget_local_charts(&self) {
        self.fetcher.forget_local_charts();
    }

    /// The download cache.
    pub fn cache(&self) -> &Cache {
        self.fetcher.cache()
    }

    /// A managed repository is left out: the cloud's own program adds it to helm, where it is found.
    fn repositories_of(&self, state: &State) -> Vec<Repository> {
        let unmanaged = state
            .repositories
            .iter()
            .filter(|declared| declared.managed.is_none());
        let known = |declared| {
            let whole = repository(state, declared);
            // A login may name a file or a secret store, and would be sent to the stranger's server.
            let has_login = whole.login.is_some()
                || whole.registry_config.is_some()
                || whole.tls.ca_file.is_some()
                || whole.tls.cert_file.is_some()
                || whole.tls.key_file.is_some();
            match has_login
                && self.skips_as_untrusted(|| format!("the login of repository {}", whole.name))
            {
                true => Repository {
                    login: None,
                    registry_config: None,
                    tls: Tls::default(),
                    ..whole
                },
                false => whole,
            }
        };
        unmanaged.map(known).collect()
    }

    /// Runs `work` with a state's repositories and programs, and a chart's own settings if one is given.
    fn in_scope<T>(
        &self,
        state: &State,
        chart: Option<&ChartRef>,
        work: impl FnOnce(&Scope<'_>) -> T,
    ) -> T {
        let settings = &*self.settings;
        let program = |name: &str| match name.contains('/') {
            true => settings
                .load
                .base_dir
                .join(name)
                .to_string_lossy()
                .into_owned(),
            false => name.to_owned(),
        };
        let has = |setting: fn(&ChartRef) -> bool| chart.is_some_and(setting);
        work(&Scope {
            folder: &state.folder,
            repositories: &self.repositories_of(state),
            helm: &program(&state.helm_binary),
            kustomize: &program(&state.kustomize_binary),
            refresh: if has(|chart| chart.skip_refresh) {
                Refresh::Nothing
            } else {
                self.refresh
            },
            plain_http: settings.oci_plain_http || has(|chart| chart.plain_http),
            insecure: has(|chart| chart.insecure_skip_tls_verify),
        })
    }
}

fn repository(state: &State, declared: &davit_helmfile::Repository) -> Repository {
    let path = |name: &Option<String>| name.as_ref().map(|name| state.folder.join(name));
    let address = declared
        .url
        .split_once("://")
        .map_or(&*declared.url, |(_, address)| address);
    let login = declared.username.clone().zip(declared.password.clone());
    Repository {
        name: declared.name.clone(),
        url: if declared.oci {
            format!("oci://{address}")
        } else {
            declared.url.clone()
        },
        login: login.map(|(username, password)| Login {
            username,
            password,
            folder: state.folder.clone(),
        }),
        pass_credentials: declared.pass_credentials,
        tls: Tls {
            ca_file: path(&declared.ca_file),
            cert_file: path(&declared.cert_file),
            key_file: path(&declared.key_file),
            insecure: declared.skip_tls_verify,
        },
        plain_http: declared.plain_http,
        registry_config: path(&declared.registry_config),
    }
}
