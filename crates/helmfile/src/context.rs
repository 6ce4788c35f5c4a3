//! What all loading shares, and the one way from a piece of work to the [`Host`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Map, Text, text};
use parking_lot::Mutex;

use crate::cache::Caches;
use crate::host::describe;
use crate::secrets::Secrets;
use crate::selector::Selector;
use crate::source::{Loc, Source};
use crate::{Command, Diagnostic, Error, Host, HostError, LoadOptions, environment};

/// The options with their variables folded in, the host, and the caches.
pub(crate) struct Context {
    pub(crate) options: LoadOptions,
    pub(crate) environment: Text,
    pub(crate) selectors: Arc<[Selector]>,
    /// What `--state-values-set` and `--state-values-set-string` set.
    pub(crate) set_values: Data,
    pub(crate) switches: Switches,
    pub(crate) caches: Caches,
    pub(crate) secrets: Secrets,
    /// The labels of the releases that selectors were tried on, for a suggestion if none matches.
    pub(crate) labels: Mutex<BTreeSet<(String, String)>>,
    /// The names of the environments that any file has declared so far.
    pub(crate) declared_environments: Mutex<BTreeSet<Text>>,
    host: Arc<dyn Host>,
    /// Goes up whenever files may have changed: when a command has run, and when a stage begins.
    epoch: AtomicUsize,
    warnings: Mutex<Warnings>,
    /// Whether a `missingFileHandler` has let a sub-helmfile be missing.
    pub(crate) has_skipped_a_state_file: std::sync::atomic::AtomicBool,
}

/// The `HELMFILE_*` variables that have no flag.
pub(crate) struct Switches {
    pub(crate) dialect: Dialect,
    pub(crate) render_plain_yaml: bool,
    pub(crate) explicit_selector_inheritance: bool,
    pub(crate) no_insecure_functions: bool,
    pub(crate) no_remote_files: bool,
    pub(crate) no_hooks: bool,
}

#[derive(Default)]
struct Warnings {
    new: BTreeSet<Diagnostic>,
    given: BTreeSet<Diagnostic>,
}

impl Context {
    pub(crate) fn new(mut options: LoadOptions, host: Arc<dyn Host>) -> Result<Self, Error> {
        let variable = |name: &str| {
            let value = options.env.get(name);
            value.map_or("", String::as_str)
        };
        for (option, name) in [
            (&mut options.file, "HELMFILE_FILE_PATH"),
            (&mut options.environment, "HELMFILE_ENVIRONMENT"),
            (&mut options.namespace, "HELMFILE_NAMESPACE"),
            (&mut options.kube_context, "HELMFILE_KUBE_CONTEXT"),
            (&mut options.helm_binary, "HELMFILE_HELM_BINARY"),
            (&mut options.kustomize_binary, "HELMFILE_KUSTOMIZE_BINARY"),
        ] {
            let mut given = option.take().into_iter().chain([variable(name).to_owned()]);
            *option = given.find(|value| !value.is_empty());
        }
        options.chart = options.chart.filter(|chart| !chart.is_empty());
        let is_on = |name| davit_gocompat::parse_bool(variable(name)) == Some(true);
        let switches = Switches {
            dialect: match variable("HELMFILE_GO_YAML_V3") {
                "false" => Dialect::Kubernetes,
                _ => Dialect::Helmfile,
            },
            render_plain_yaml: variable("HELMFILE_RENDER_YAML") == "true",
            explicit_selector_inheritance: variable("HELMFILE_EXPERIMENTAL") == "true"
                || variable("HELMFILE_EXPERIMENTAL").contains("explicit-selector-inheritance"),
            no_insecure_functions: is_on("HELMFILE_DISABLE_INSECURE_FEATURES")
                || is_on("HELMFILE_DISABLE_INSECURE_TEMPLATE_FUNCTIONS"),
            no_remote_files: is_on("HELMFILE_DISABLE_INSECURE_FEATURES"),
            no_hooks: is_on("HELMFILE_DISABLE_HOOKS"),
        };
        let selectors = options.selectors.iter().map(|text| Selector::parse(text));
        Ok(Self {
            environment: options.environment.as_deref().unwrap_or("default").into(),
            selectors: selectors.collect::<Result<_, _>>()?,
            set_values: environment::flags::parse(
                &options.state_values_set,
                &options.state_values_set_string,
            )?,
            options,
            switches,
            caches: Caches::default(),
            secrets: Secrets::default(),
            labels: Mutex::default(),
            declared_environments: Mutex::default(),
            host,
            epoch: AtomicUsize::new(0),
            has_skipped_a_state_file: false.into(),
            warnings: Mutex::default(),
        })
    }

    /// An environment variable that the files ask for.
    pub(crate) fn variable(&self, name: &str, is_required: bool) -> Option<String> {
        let value = self.options.env.get(name).cloned();
        value.or_else(|| self.host.withheld_variable(name).filter(|_| is_required))
    }

    pub(crate) fn epoch(&self) -> usize {
        self.epoch.load(Relaxed)
    }

    /// Outdates everything that was worked out from files.
    pub(crate) fn files_may_have_changed(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    pub(crate) fn take_warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = self.warnings.lock();
        let new = std::mem::take(&mut warnings.new);
        let unseen = |warning: &Diagnostic| warnings.given.insert(warning.clone());
        let mut new: Vec<_> = new.into_iter().filter(unseen).collect();
        for warning in &mut new {
            self.secrets.hide(warning);
        }
        new
    }

    /// Does a piece of work, with commands and secrets allowed. Every error leaves the crate through here.
    pub(crate) fn run<T>(
        &self,
        work: impl FnOnce(&Scope<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.accept(self.attempt(true, work))
    }

    /// Tries a piece of work without running a command or reading a secret.
    pub(crate) fn dry_run<T>(
        &self,
        work: impl FnOnce(&Scope<'_>) -> Result<T, Error>,
    ) -> Attempt<T> {
        self.attempt(false, work)
    }

    fn attempt<T>(
        &self,
        effects_allowed: bool,
        work: impl FnOnce(&Scope<'_>) -> Result<T, Error>,
    ) -> Attempt<T> {
        let scope = Scope {
            cx: self,
            effects_allowed,
            blocked: AtomicBool::new(false),
            asked_a_program: AtomicBool::new(false),
            probed_files: AtomicBool::new(false),
            read_other_files: AtomicBool::new(false),
            environments: Mutex::default(),
            warnings: Mutex::default(),
        };
        Attempt {
            epoch: self.epoch(),
            result: work(&scope),
            blocked: scope.blocked.load(Relaxed),
            asked_a_program: scope.asked_a_program.load(Relaxed),
            probed_files: scope.probed_files.load(Relaxed),
            read_other_files: scope.read_other_files.load(Relaxed),
            warnings: std::mem::take(&mut scope.warnings.lock()),
        }
    }

    /// Uses the result of an attempt, and only now raises its warnings.
    pub(crate) fn accept<T>(&self, attempt: Attempt<T>) -> Result<T, Error> {
        self.warnings.lock().new.extend(attempt.warnings);
        attempt.result.map_err(|mut error| {
            self.secrets.hide(&mut error.0);
            match error
                .0
                .source_line
                .as_ref()
                .is_some_and(|line| line.contains('\u{a0}'))
            {
                true => error.note("this line has a no-break space, which YAML takes for text"),
                false => error,
            }
        })
    }

    pub(crate) fn to_yaml(&self, data: &Data) -> Result<String, Error> {
        yaml::to_string(data, self.switches.dialect)
            .map_err(|e| Diagnostic::new(e.to_string()).into())
    }
}

/// The outcome of [`Context::dry_run`].
pub(crate) struct Attempt<T> {
    result: Result<T, Error>,
    warnings: Vec<Diagnostic>,
    /// The [`Context::epoch`] at its start.
    pub(crate) epoch: usize,
    /// Whether it stopped at a command or a secret.
    pub(crate) blocked: bool,
    /// Whether it ran a command or looked up a reference, or would have.
    pub(crate) asked_a_program: bool,
    /// Whether it missed a file, or a template looked at one: a hook may be about to write it.
    pub(crate) probed_files: bool,
    /// Whether it read a base or a file of state values, which a hook may be about to write again.
    pub(crate) read_other_files: bool,
}

impl<T> Attempt<T> {
    pub(crate) fn value(&self) -> Option<&T> {
        self.result.as_ref().ok()
    }
}

/// One piece of work: loading a file, or the values of a release.
pub(crate) struct Scope<'a> {
    pub(crate) cx: &'a Context,
    effects_allowed: bool,
    blocked: AtomicBool,
    asked_a_program: AtomicBool,
    probed_files: AtomicBool,
    read_other_files: AtomicBool,
    /// The environments that the state file declares, as far as it has been read.
    environments: Mutex<BTreeSet<Text>>,
    warnings: Mutex<Vec<Diagnostic>>,
}

impl Scope<'_> {
    pub(crate) fn warn(&self, warning: Diagnostic) {
        self.warnings.lock().push(warning);
    }

    pub(crate) fn note_probed_file(&self) {
        self.probed_files.store(true, Relaxed);
    }

    pub(crate) fn note_other_file(&self) {
        self.read_other_files.store(true, Relaxed);
    }

    pub(crate) fn note_environments<'a>(&self, names: impl IntoIterator<Item = &'a Text>) {
        self.environments.lock().extend(names.into_iter().cloned());
    }

    /// For a value that is missing: advice to choose an environment, if none was and there are some.
    pub(crate) fn environment_hint(&self) -> Option<String> {
        let declared = self.environments.lock();
        let others: Vec<_> = declared
            .iter()
            .map(|name| &**name)
            .filter(|name| *name != "default")
            .collect();
        (self.cx.options.environment.is_none() && !others.is_empty()).then(|| {
            format!("no environment was chosen, so the values are those of `default`; pass -e with one of: {}", others.join(", "))
        })
    }

    fn host(&self) -> Result<&dyn Host, HostError> {
        if self.effects_allowed {
            return Ok(&*self.cx.host);
        }
        self.blocked.store(true, Relaxed);
        Err("this has to wait for its turn".into())
    }

    pub(crate) fn run_command(&self, command: Command<'_>) -> Result<Vec<u8>, HostError> {
        self.asked_a_program.store(true, Relaxed);
        let output = self.host()?.run(command);
        self.cx.files_may_have_changed();
        output
    }

    pub(crate) fn decrypt(&self, path: &Path, at: &Loc) -> Result<Arc<Source>, Error> {
        self.decrypted(self.host().and_then(|host| host.decrypt(path)), path, at)
    }

    pub(crate) fn decrypt_inline(&self, yaml: &str, at: &Loc) -> Result<Arc<Source>, Error> {
        let plain = self.host().and_then(|host| host.decrypt_inline(yaml));
        self.decrypted(plain, &at.position().file, at)
    }

    fn decrypted(
        &self,
        plain: Result<Vec<u8>, HostError>,
        path: &Path,
        at: &Loc,
    ) -> Result<Arc<Source>, Error> {
        let plain = plain.and_then(|bytes| Ok(text::decode(bytes)?));
        let plain = plain.map_err(|error| at.diagnostic("").reporting(error))?;
        if let Ok(data) = yaml::parse(&plain, Dialect::Kubernetes) {
            self.cx.secrets.learn(&data, &Data::Null);
        }
        Ok(Source::unquotable(path, plain))
    }

    /// Looks up the `ref+` references in `data`. Without any, it calls nothing.
    pub(crate) fn resolve_refs(&self, data: &Data, dir: &Path) -> Result<Data, String> {
        if !holds_reference(data) {
            return Ok(data.clone());
        }
        self.asked_a_program.store(true, Relaxed);
        let wrapped = Data::from(Map::from([("values".into(), data.clone())]));
        let resolved = self
            .host()
            .and_then(|host| host.resolve_refs(&wrapped, dir));
        let resolved = resolved.map_err(|error| describe(&error))?;
        self.cx.secrets.learn(&resolved, &wrapped);
        Ok(resolved.get("values").cloned().unwrap_or_default())
    }

    pub(crate) fn fetch(&self, address: &str) -> Result<PathBuf, HostError> {
        if self.cx.switches.no_remote_files {
            return Err("HELMFILE_DISABLE_INSECURE_FEATURES turns remote files off".into());
        }
        self.cx.host.fetch(address)
    }
}

fn holds_reference(data: &Data) -> bool {
    let is_reference = |text: &str| text.contains("ref+") && text.contains("://");
    match data {
        Data::Str(text) => is_reference(text),
        Data::List(items) => items.iter().any(holds_reference),
        Data::Map(map) => map
            .iter()
            .any(|(k, v)| is_reference(k) || holds_reference(v)),
        _ => false,
    }
}
