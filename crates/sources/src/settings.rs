//! What the environment says: where helm, docker and davit keep things.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The environment variables of the process, read once by the caller.
#[derive(Clone, Default)]
pub(crate) struct Environment {
    pub(crate) variables: BTreeMap<String, String>,
    /// The absolute folder that relative paths in variables start from.
    pub(crate) base_dir: PathBuf,
}

impl Environment {
    /// A variable that is set and not empty.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).and_then(davit_gocompat::parse_bool) == Some(true)
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|value| self.base_dir.join(value))
    }

    /// Whether a program of this plain name is on `PATH`.
    pub(crate) fn has_program(&self, name: &str) -> bool {
        let search = self.get("PATH").unwrap_or_default();
        davit_exec::find_program(name, search, &self.base_dir).is_some()
    }

    fn home(&self) -> PathBuf {
        self.path("HOME").unwrap_or_else(|| self.base_dir.clone())
    }

    fn user_folder(&self, variable: &str, on_macos: &str, elsewhere: &str) -> PathBuf {
        let usual = if cfg!(target_os = "macos") {
            on_macos
        } else {
            elsewhere
        };
        self.path(variable)
            .unwrap_or_else(|| self.home().join(usual))
    }

    fn user_cache(&self) -> PathBuf {
        self.user_folder("XDG_CACHE_HOME", "Library/Caches", ".cache")
    }

    pub(crate) fn cache_home(&self) -> PathBuf {
        self.path("DAVIT_CACHE_HOME").unwrap_or_else(|| {
            self.path("HELMFILE_CACHE_HOME")
                .unwrap_or_else(|| self.user_cache())
                .join("davit")
        })
    }

    fn helm_config(&self, variable: &str, file: impl AsRef<Path>) -> PathBuf {
        let usual = || {
            self.user_folder("XDG_CONFIG_HOME", "Library/Preferences", ".config")
                .join("helm")
        };
        self.path(variable).unwrap_or_else(|| {
            self.path("HELM_CONFIG_HOME")
                .unwrap_or_else(usual)
                .join(file)
        })
    }

    pub(crate) fn helm_repositories(&self) -> PathBuf {
        self.helm_config("HELM_REPOSITORY_CONFIG", "repositories.yaml")
    }

    pub(crate) fn helm_logins(&self) -> PathBuf {
        self.helm_config("HELM_REGISTRY_CONFIG", "registry/config.json")
    }

    /// The index that `helm repo update` keeps for the repository of this name.
    pub(crate) fn helm_index(&self, repository: &str) -> PathBuf {
        let usual = || {
            self.path("HELM_CACHE_HOME")
                .unwrap_or_else(|| self.user_cache().join("helm"))
        };
        let folder = self
            .path("HELM_REPOSITORY_CACHE")
            .unwrap_or_else(|| usual().join("repository"));
        folder.join(format!("{repository}-index.yaml"))
    }

    pub(crate) fn docker_logins(&self) -> PathBuf {
        self.path("DOCKER_CONFIG")
            .unwrap_or_else(|| self.home().join(".docker"))
            .join("config.json")
    }

    pub(crate) fn netrc(&self) -> PathBuf {
        self.path("NETRC")
            .unwrap_or_else(|| self.home().join(".netrc"))
    }

    pub(crate) fn default_keyring(&self) -> PathBuf {
        self.path("GNUPGHOME")
            .unwrap_or_else(|| self.home().join(".gnupg"))
            .join("pubring.gpg")
    }
}
