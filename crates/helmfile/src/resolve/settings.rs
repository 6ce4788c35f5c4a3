//! Folds `helmDefaults`, a repository's settings and the command line into a release's own.

use super::FileContext;
use crate::spec::Record;
use crate::template::Renderer;
use crate::{
    ChartDependency, ChartRef, Chartify, DiffOptions, Error, InstallOptions, RenderOptions,
    UninstallOptions,
};

const DEFAULT_HISTORY_MAX: i64 = 10;

/// Reads a setting from a release, or else from `helmDefaults`.
pub(super) struct Settings<'a> {
    pub(super) release: &'a Record,
    pub(super) defaults: &'a Record,
    pub(super) file_context: &'a FileContext<'a>,
}

impl Settings<'_> {
    /// The release's own flag, or else the default.
    fn flag(&self, key: &str) -> bool {
        self.release
            .flag(key)
            .unwrap_or_else(|| self.defaults.is_on(key))
    }

    /// For the flags that a release cannot turn off once the defaults turn them on.
    fn either(&self, key: &str) -> bool {
        if self.release.flag(key) == Some(false) && self.defaults.is_on(key) {
            let message = format!("`{key}: false` has no effect: helmDefaults turns it on");
            let hint = "helmfile lets no release turn this off; set it in each release instead";
            self.file_context
                .scope
                .warn(self.release.place_of(key).diagnostic(message).hint(hint));
        }
        self.release.is_on(key) || self.defaults.is_on(key)
    }

    fn number(&self, key: &str) -> Option<i64> {
        self.release.int(key).or_else(|| self.defaults.int(key))
    }

    fn seconds(&self, key: &str) -> Option<u64> {
        positive(self.number(key))
    }

    fn string(&self, key: &str, from_flag: Option<&String>) -> Option<String> {
        let from_flag = from_flag.filter(|text| !text.is_empty()).cloned();
        self.release
            .string(key)
            .or(from_flag)
            .or_else(|| self.defaults.string(key))
    }

    pub(super) fn chart(&self, name: &str, repository: Option<&Record>) -> ChartRef {
        let repository_has = |key| repository.is_some_and(|repository| repository.is_on(key));
        let keyring = repository.and_then(|repository| repository.string("keyring"));
        let verify = repository_has("verify") || self.defaults.is_on("verify");
        ChartRef {
            name: name.to_owned(),
            version: self.release.string("version"),
            locked_version: None,
            devel: self.flag("devel"),
            verify: self.release.flag("verify").unwrap_or(verify),
            keyring: self.string("keyring", keyring.as_ref()),
            insecure_skip_tls_verify: self.either("insecureSkipTLSVerify")
                || repository_has("skipTLSVerify"),
            plain_http: self.either("plainHttp") || repository_has("plainHttp"),
            force_remote: self.release.is_on("forceGoGetter"),
            skip_deps: self.flag("skipDeps"),
            skip_refresh: self.flag("skipRefresh"),
        }
    }

    pub(super) fn chartify(&self) -> Chartify {
        let dependency = |record: &Record| ChartDependency {
            chart: record.string("chart").unwrap_or_default(),
            version: record.string("version"),
            alias: record.string("alias"),
        };
        let patches = ["jsonPatches", "strategicMergePatches", "transformers"];
        Chartify {
            dependencies: self
                .release
                .records("dependencies")
                .map(dependency)
                .collect(),
            force_namespace: self.release.string("forceNamespace"),
            has_patches: patches.iter().any(|key| !self.release.list(key).is_empty()),
        }
    }

    pub(super) fn render(&self) -> Result<RenderOptions, Error> {
        let FileContext { scope, folder, .. } = *self.file_context;
        let flags = &scope.cx.options.defaults;
        let mut args = self.release.strings("postRendererArgs");
        if args.is_empty() {
            args.clone_from(&flags.post_renderer_args);
        }
        if args.is_empty() {
            for arg in self.defaults.list("postRendererArgs") {
                let dot = self.file_context.release_data(self.release);
                args.push(Renderer::new(scope, folder, folder).text(
                    arg.text(),
                    &dot,
                    Some(&arg.at),
                )?);
            }
        }
        args.retain(|arg| !arg.is_empty());
        Ok(RenderOptions {
            api_versions: self.release.strings("apiVersions"),
            kube_version: self.release.string("kubeVersion"),
            enable_dns: self.flag("enableDNS"),
            skip_schema_validation: self.either("skipSchemaValidation"),
            post_renderer: self.string("postRenderer", flags.post_renderer.as_ref()),
            post_renderer_args: args,
        })
    }

    pub(super) fn install(&self) -> InstallOptions {
        let track_mode = self.string("trackMode", None);
        let kubedog = track_mode.as_deref() == Some("kubedog");
        if kubedog {
            let mode = self
                .release
                .get("trackMode")
                .or(self.defaults.get("trackMode"));
            let at = mode.map_or(&self.release.at, |mode| &mode.at);
            self.file_context
                .scope
                .warn(at.diagnostic("davit has no kubedog, and waits through helm instead"));
        }
        let track_timeout = positive(self.release.int("trackTimeout")).filter(|_| kubedog);
        let create_namespace = [self.release, self.defaults].map(|r| r.flag("createNamespace"));
        InstallOptions {
            wait: kubedog || self.flag("wait"),
            legacy_wait: track_mode.as_deref() == Some("helm-legacy"),
            wait_for_jobs: kubedog || self.flag("waitForJobs"),
            timeout: track_timeout.or(self.seconds("timeout")),
            atomic: self.flag("atomic") || self.flag("rollbackOnFailure"),
            cleanup_on_fail: self.flag("cleanupOnFail"),
            force: self.flag("force"),
            force_conflicts: self.flag("forceConflicts"),
            server_side: self.string("serverSide", None),
            recreate_pods: self.flag("recreatePods"),
            create_namespace: create_namespace[0].or(create_namespace[1]).unwrap_or(true),
            history_max: self.number("historyMax").unwrap_or(DEFAULT_HISTORY_MAX),
            reuse_values: self.flag("reuseValues"),
            skip_crds: self.defaults.is_on("skipCRDs"),
            disable_openapi_validation: self.flag("disableOpenAPIValidation"),
            take_ownership: self.either("takeOwnership"),
            sync_release_labels: self.either("syncReleaseLabels"),
            description: self.release.string("description"),
            reinstall_if_forbidden: self.release.text("updateStrategy").is_some(),
        }
    }

    pub(super) fn uninstall(&self) -> UninstallOptions {
        let wait = self.flag("deleteWait");
        UninstallOptions {
            wait,
            timeout: self.seconds("deleteTimeout").filter(|_| wait),
            cascade: self.string(
                "cascade",
                self.file_context.scope.cx.options.defaults.cascade.as_ref(),
            ),
        }
    }

    pub(super) fn diff(&self) -> DiffOptions {
        let key = "suppressOutputLineRegex";
        let from_flag = self
            .file_context
            .scope
            .cx
            .options
            .defaults
            .suppress_output_line_regex
            .clone();
        let lists = [
            self.release.strings(key),
            from_flag,
            self.defaults.strings(key),
        ];
        let mut patterns = lists
            .into_iter()
            .find(|list| !list.is_empty())
            .unwrap_or_default();
        patterns.retain(|pattern| !pattern.is_empty());
        DiffOptions {
            disable_validation: self.flag("disableValidation"),
            disable_validation_on_install: self.release.is_on("disableValidationOnInstall")
                || self
                    .file_context
                    .scope
                    .cx
                    .options
                    .defaults
                    .disable_validation_on_install,
            suppress: self.release.is_on("suppressDiff"),
            suppress_line_regex: patterns,
        }
    }
}

fn positive(number: Option<i64>) -> Option<u64> {
    u64::try_from(number?).ok().filter(|number| *number > 0)
}
