//! The helm programs that a run uses. Each state file may name its own.

use std::path::PathBuf;
use std::sync::Arc;

use davit_exec::Helm;
use davit_helmfile::State;
use davit_sources::OnceMap;

use crate::Settings;

/// One [`Helm`] for each program and kubeconfig, so that each is asked for its version once.
pub(crate) struct Helms {
    settings: Arc<Settings>,
    by_path: OnceMap<(PathBuf, Option<PathBuf>), Helm>,
}

impl Helms {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            by_path: OnceMap::default(),
        }
    }

    /// The helm of a state file.
    pub(crate) fn of(&self, state: &State) -> Helm {
        self.named(&state.helm_binary, state.helm_args.kubeconfig.as_ref())
    }

    /// The helm that state files get unless they name another.
    pub(crate) fn likeliest(&self) -> Helm {
        let named = self.settings.load.helm_binary.as_deref();
        let binary = named.or(self.settings.variable("HELMFILE_HELM_BINARY"));
        self.named(binary.unwrap_or("helm"), None)
    }

    fn named(&self, binary: &str, kubeconfig: Option<&PathBuf>) -> Helm {
        let binary = if binary.contains('/') {
            self.settings.load.base_dir.join(binary)
        } else {
            binary.into()
        };
        // helm runs in the state file's folder, where a relative path would mean another file.
        let variables = || {
            self.settings
                .kube_environment(kubeconfig)
                .variables_for_helm()
        };
        self.by_path.get((binary.clone(), kubeconfig.cloned()), || {
            Helm::new(binary, variables())
        })
    }
}
