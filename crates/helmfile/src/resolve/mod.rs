//! From the merged keys of a state file to a [`State`]. Its needs are linked later.

mod fields;
mod identity;
mod inherit;
mod lock;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_gocompat::Data;
use davit_gocompat::template::Value;

use rustc_hash::FxHashMap;

use inherit::Templates;
use lock::Lock;
use settings::Settings;

use crate::context::{Context, Scope};
use crate::environment::Environment;
use crate::hooks::hooks_of;
use crate::selector::{self, Selector};
use crate::spec::{Item, Record, Val, keys};
use crate::state::Inner;
use crate::template::data;
use crate::{Error, HelmArgs, NeedsPolicy, Release, ReleaseKey, Repository, State, paths};

/// A state file whose parts and bases are merged.
pub(crate) struct Merged {
    pub(crate) path: PathBuf,
    pub(crate) known_as: PathBuf,
    pub(crate) work_dir: PathBuf,
    pub(crate) spec: Record,
    pub(crate) environment: Environment,
}

/// What the releases of one file have in common.
struct FileContext<'a> {
    state: &'a Record,
    environment: &'a Environment,
    values: &'a Data,
    folder: &'a Path,
    /// The first repository of each name.
    repositories: FxHashMap<&'a str, &'a Record>,
    scope: &'a Scope<'a>,
}

impl FileContext<'_> {
    fn release_data(&self, release: &Record) -> Value {
        data::for_release(self.environment, self.values, self.state, release)
    }

    /// The repository that `repo/name` names, and the name.
    fn repository_of<'c>(&self, chart: &'c str) -> Option<(&Record, &'c str)> {
        let (prefix, name) = chart.split_once('/')?;
        Some((*self.repositories.get(prefix)?, name))
    }
}

/// Lays the command line over the file's own `kubeContext`, `namespace`, `chart` and binaries.
pub(crate) fn apply_flags(spec: &mut Record, cx: &Context) -> Result<(), Error> {
    let options = &cx.options;
    for (key, flag, value) in [
        ("kubeContext", "--kube-context", &options.kube_context),
        ("namespace", "--namespace", &options.namespace),
        ("chart", "--chart", &options.chart),
    ] {
        let Some(value) = value else { continue };
        if spec.text(key).is_some_and(|own| own != value) {
            let message = format!("{flag} cannot be used with a top-level `{key}`");
            return Err(spec.place_of(key).diagnostic(message).into());
        }
        spec.set_data(key, value.as_str());
    }
    if let Some(context) = &options.kube_context {
        let mut defaults = spec.record_or_empty("helmDefaults", &keys::DEFAULTS);
        defaults.set_data("kubeContext", context.as_str());
        spec.set("helmDefaults", defaults.into());
    }
    for (key, default, flag) in [
        ("helmBinary", "helm", &options.helm_binary),
        ("kustomizeBinary", "kustomize", &options.kustomize_binary),
    ] {
        let binary = flag
            .clone()
            .filter(|binary| binary != default)
            .or_else(|| spec.string(key));
        spec.set_data(key, binary.as_deref().unwrap_or(default));
    }
    Ok(())
}

pub(crate) fn state(
    merged: Merged,
    selectors: &[Selector],
    cx: &Arc<Context>,
    scope: &Scope<'_>,
) -> Result<State, Error> {
    let Merged {
        path,
        known_as,
        work_dir,
        mut spec,
        environment,
    } = merged;
    let (folder, values) = (paths::parent(&path).to_owned(), environment.all_values());
    let written = spec.take_list("releases");
    let defaults = spec.record_or_empty("helmDefaults", &keys::DEFAULTS);
    let mut repositories = FxHashMap::default();
    for record in spec.records("repositories") {
        if let Some(name) = record.text("name") {
            repositories.entry(name).or_insert(record);
        }
    }
    let file_context = FileContext {
        state: &spec,
        environment: &environment,
        values: &values,
        folder: &folder,
        repositories,
        scope,
    };
    let lock_file = lock::path_for(&spec, &path);
    let has_pins = !cx.options.ignore_lock_files && !spec.list("repositories").is_empty();
    let lock = if has_pins {
        Lock::read(&lock_file)?
    } else {
        None
    };

    // These come last on helm's command line, and so beat the release's own context.
    let args = defaults.strings("args");
    let in_args = |flag| last_value(cx.options.helm_args.iter().chain(&args), flag);
    let context_in_args = in_args("--kube-context");
    let kubeconfig = in_args("--kubeconfig").map(|path| paths::join(&folder, &path));

    let mut templates = Templates::new(&spec, scope);
    let (mut releases, mut records) = (Vec::new(), Vec::new());
    for item in written {
        let Val::Record(record) = item.value else {
            continue;
        };
        let mut record = templates.apply(record)?;
        identity::take_from_file(&mut record, &defaults, &file_context);
        let mut record = fields::render(&record, &file_context)?;
        identity::complete(&mut record, &spec)?;
        let settings = Settings {
            release: &record,
            defaults: &defaults,
            file_context: &file_context,
        };
        let mut release = release(releases.len(), &settings, selectors)?;
        release.kube_context = context_in_args.clone().or(release.kube_context);
        if let Some(lock) = &lock {
            pin(&mut release, &mut record, lock, &file_context)?;
        }
        releases.push(release);
        records.push(record);
    }
    if let Some(changed) = templates.into_changed() {
        spec.set_map("templates", changed);
    }
    Ok(State {
        index: 0,
        after: Vec::new(),
        path,
        folder,
        lock_file,
        helm_binary: spec.string("helmBinary").unwrap_or_default(),
        kustomize_binary: spec.string("kustomizeBinary").unwrap_or_default(),
        helm_args: HelmArgs {
            all: args,
            kubeconfig,
            diff: defaults.strings("diffArgs"),
            sync: defaults.strings("syncArgs"),
            template: defaults.strings("templateArgs"),
        },
        repositories: spec
            .records("repositories")
            .map(|record| repository(record, cx))
            .collect(),
        hooks: hooks_of(&spec, scope),
        releases,
        inner: Inner {
            cx: cx.clone(),
            spec,
            releases: records,
            environment,
            values,
            work_dir,
            known_as,
            is_filtered: !selectors.is_empty(),
        },
    })
}

/// The last value of a flag among helm's arguments, written as `--flag=value` or `--flag value`.
fn last_value<'a>(entries: impl Iterator<Item = &'a String>, flag: &str) -> Option<String> {
    let mut words = entries
        .flat_map(|entry| entry.split(' '))
        .filter(|word| !word.is_empty());
    let mut last = None;
    while let Some(word) = words.next() {
        match word.strip_prefix(flag) {
            Some("") => last = words.next(),
            Some(rest) => last = rest.strip_prefix('=').or(last),
            None => {}
        }
    }
    last.filter(|value| !value.is_empty()).map(str::to_owned)
}

fn release(
    index: usize,
    settings: &Settings<'_>,
    selectors: &[Selector],
) -> Result<Release, Error> {
    let Settings {
        release: record,
        file_context,
        ..
    } = *settings;
    let id = identity::id_of(record);
    let labels = record.map("labels").iter();
    let labels: BTreeMap<_, _> = labels
        .map(|(name, value)| (name.to_string(), value.text().to_owned()))
        .collect();
    let enabled = identity::is_enabled(record, file_context)?;
    if !selectors.is_empty() {
        file_context.scope.cx.labels.lock().extend(labels.clone());
    }
    let matched = enabled && selector::any_matches(selectors, &labels);
    let environment = file_context
        .state
        .map("environments")
        .get(&file_context.environment.name);
    let environment_context = || environment.and_then(Item::record)?.string("kubeContext");
    let chart = file_context
        .state
        .text("chart")
        .or(record.text("chart"))
        .unwrap_or("");
    Ok(Release {
        key: ReleaseKey { state: 0, index },
        kube_context: id.kube_context.clone().or_else(environment_context),
        id,
        position: record.at.position(),
        labels,
        enabled,
        installed: record.flag("installed").unwrap_or(true),
        matched,
        selected: matched,
        needs: Vec::new(),
        level: 0,
        chart: settings.chart(
            chart,
            file_context
                .repository_of(chart)
                .map(|(repository, _)| repository),
        ),
        chartify: settings.chartify(),
        render: settings.render()?,
        install: settings.install(),
        uninstall: settings.uninstall(),
        diff: settings.diff(),
        hooks: hooks_of(record, file_context.scope),
    })
}

/// Pins a chart from a repository. A missing pin is an error only if the release may be acted on.
fn pin(
    release: &mut Release,
    record: &mut Record,
    lock: &Lock,
    file_context: &FileContext<'_>,
) -> Result<(), Error> {
    let Some((_, name)) = file_context.repository_of(&release.chart.name) else {
        return Ok(());
    };
    // helmfile takes a longer name for a local path, and leaves it out of the lock file.
    if name.matches('/').count() > 1 {
        return Ok(());
    }
    let policy = file_context.scope.cx.options.needs;
    let may_be_needed = matches!(
        policy,
        NeedsPolicy::Include | NeedsPolicy::IncludeTransitive
    );
    match lock.version_of(name, record) {
        Ok(version) => {
            record.set_data("version", version.as_str());
            release.chart.locked_version = Some(version);
        }
        Err(error) if release.matched || may_be_needed => return Err(error),
        Err(_) => {}
    }
    Ok(())
}

fn repository(record: &Record, cx: &Context) -> Repository {
    let name = record.string("name").unwrap_or_default();
    let credential = |key: &str| {
        let variable = format!("{name}_{key}").replace('-', "_").to_uppercase();
        let from_variable = cx
            .options
            .env
            .get(&variable)
            .filter(|value| !value.is_empty());
        record.string(key).or_else(|| from_variable.cloned())
    };
    Repository {
        url: record.string("url").unwrap_or_default(),
        oci: record.is_on("oci"),
        username: credential("username"),
        password: credential("password"),
        pass_credentials: record.is_on("passCredentials"),
        ca_file: record.string("caFile"),
        cert_file: record.string("certFile"),
        key_file: record.string("keyFile"),
        registry_config: record.string("registryConfig"),
        managed: record.string("managed"),
        skip_tls_verify: record.is_on("skipTLSVerify"),
        plain_http: record.is_on("plainHttp"),
        position: Some(record.at.position()),
        name,
    }
}
