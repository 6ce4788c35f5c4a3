//! The arguments of the helm calls that a rollout makes, for helm 3 and helm 4.
//!
//! Every value is joined to its flag with `=`, so that none can be taken for a flag.

use std::ffi::OsString;
use std::path::Path;

use davit_exec::HelmVersion;

use crate::ReleaseId;
use crate::diff::Method;
use crate::labels::Labels;
use crate::stored::Revision;

/// helm is short-lived and spends much of its time collecting garbage. These let its heap grow to
/// five times what is live, but collect eagerly again at a size that a large chart can reach.
pub const RELAXED_GC: [(&str, &str); 2] = [("GOGC", "400"), ("GOMEMLIMIT", "512MiB")];

/// A setting that the helm at hand cannot honour.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    /// It needs a newer helm.
    #[error("`{setting}` needs helm {needed} or later, and this is {found}")]
    TooOld {
        /// The setting.
        setting: &'static str,
        /// The first version that has it.
        needed: &'static str,
        /// The version at hand.
        found: String,
    },
    /// Two settings exclude each other.
    #[error("`force` replaces objects, which cannot be combined with `{0}`")]
    Conflict(&'static str),
}

/// The settings of `helm upgrade --install`, named after helm 3's flags. Values are not among them.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "`helm upgrade --help` describes each")]
pub struct Upgrade {
    pub wait: bool,
    /// Whether helm 4 waits as helm 3 did.
    pub legacy_wait: bool,
    pub wait_for_jobs: bool,
    pub timeout_seconds: Option<u64>,
    pub atomic: bool,
    pub cleanup_on_fail: bool,
    pub force: bool,
    pub force_conflicts: bool,
    pub server_side: Option<String>,
    /// helm 4 has no such flag: see [`Upgrade::leaves_pods_to_us`].
    pub recreate_pods: bool,
    pub create_namespace: bool,
    pub history_max: i64,
    pub reuse_values: bool,
    pub skip_crds: bool,
    pub disable_openapi_validation: bool,
    pub take_ownership: bool,
    pub hide_notes: bool,
    pub description: Option<String>,
    pub labels: Vec<(String, String)>,
}

/// What differs from one run of helm to the next, for the same release and settings.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// davit's labels for the revision that it makes.
    pub labels: Labels,
    /// How helm will update objects.
    pub method: Method,
    /// Whether it is `helm install --replace`. Over a failed first install, `helm upgrade --install`
    /// would upgrade, and so never run the install hooks.
    pub replaces_failed_install: bool,
    /// Whether `atomic` only waits. It is set for an install that adopts objects, which the uninstall
    /// after a failure would delete.
    pub must_not_uninstall: bool,
    /// Whether helm's own validation would find nothing that the API server does not. It takes about half
    /// of helm's time.
    pub skips_validation: bool,
    /// Whether the namespace is there, and `--create-namespace` would do nothing useful to it.
    pub has_namespace: bool,
}

/// The user's arguments for `helm upgrade`, without those that `helm install` does not know.
pub fn for_install(args: &[String]) -> Vec<&String> {
    const ONLY_UPGRADE: [&str; 9] = [
        "--cleanup-on-fail",
        "--history-max",
        "--install",
        "-i",
        "--recreate-pods",
        "--reset-then-reuse-values",
        "--reset-values",
        "--reuse-values",
        "--server-side=auto",
    ];
    let is_left_out = |index: usize| {
        let flag = args[index]
            .split_once('=')
            .map_or(&*args[index], |(flag, _)| flag);
        ONLY_UPGRADE.contains(&flag)
            || ONLY_UPGRADE.contains(&&*args[index])
            || (index > 0 && args[index - 1] == "--history-max")
    };
    (0..args.len())
        .filter(|&index| !is_left_out(index))
        .map(|index| &args[index])
        .collect()
}

impl Upgrade {
    /// Checks that this helm can do as the settings say.
    pub fn check(&self, helm: &HelmVersion) -> Result<(), Unsupported> {
        let server_side = self.server_side.as_deref() == Some("true");
        let demands = [
            (self.force_conflicts, "forceConflicts", (4, 0), "4.0"),
            (server_side, "serverSide", (4, 0), "4.0"),
            (self.take_ownership, "takeOwnership", (3, 17), "3.17"),
            (
                !self.labels.is_empty(),
                "syncReleaseLabels",
                (3, 13),
                "3.13",
            ),
        ];
        for (used, setting, since, needed) in demands {
            if used && !is_at_least(helm, since) {
                return Err(Unsupported::TooOld {
                    setting,
                    needed,
                    found: helm.version.clone(),
                });
            }
        }
        match (self.force, self.force_conflicts, server_side) {
            (true, true, _) => Err(Unsupported::Conflict("forceConflicts")),
            (true, _, true) => Err(Unsupported::Conflict("serverSide: true")),
            _ => Ok(()),
        }
    }

    /// Whether the caller must [recreate the pods](crate::restart) after an upgrade.
    pub fn leaves_pods_to_us(&self, helm: &HelmVersion) -> bool {
        self.recreate_pods && helm.major >= 4
    }

    /// How helm updates objects. `latest` is the revision that is upgraded, or `None` for an install.
    pub fn method(&self, helm: &HelmVersion, latest: Option<&Revision>) -> Method {
        let is_server_side = match self.server_side.as_deref() {
            Some("true") => true,
            Some("false") => false,
            _ => latest.is_none_or(|latest| latest.is_server_side),
        };
        match (self.force, helm.major >= 4 && is_server_side) {
            (true, _) => Method::Replace,
            (false, true) => Method::ServerSide,
            (false, false) => Method::ClientSide,
        }
    }

    /// The call that installs or upgrades. `chart` must be absolute.
    pub fn write(
        &self,
        helm: &HelmVersion,
        id: &ReleaseId,
        chart: &Path,
        attempt: &Attempt,
    ) -> Vec<OsString> {
        let (v4, replaces) = (helm.major >= 4, attempt.replaces_failed_install);
        let mut args = self.common(id, chart, replaces);
        args.switch(
            self.wait || (self.atomic && attempt.must_not_uninstall),
            if v4 && self.legacy_wait {
                "--wait=legacy"
            } else {
                "--wait"
            },
        );
        args.switch(self.wait_for_jobs, "--wait-for-jobs");
        args.value(
            "--timeout",
            self.timeout_seconds.map(|seconds| format!("{seconds}s")),
        );
        args.switch(
            self.atomic && !attempt.must_not_uninstall,
            if v4 {
                "--rollback-on-failure"
            } else {
                "--atomic"
            },
        );
        args.switch(self.force, if v4 { "--force-replace" } else { "--force" });
        // On the client's side helm refuses this flag, and only after it has stored a revision.
        args.switch(
            self.force_conflicts && attempt.method == Method::ServerSide,
            "--force-conflicts",
        );
        if v4 {
            // Replacing works only on the client's side, and helm 4 defaults to the server's.
            args.value(
                "--server-side",
                if self.force {
                    Some("false")
                } else {
                    self.server_side
                        .as_deref()
                        .filter(|&choice| !replaces || choice != "auto")
                },
            );
        }
        if !replaces {
            args.switch(self.cleanup_on_fail, "--cleanup-on-fail");
            args.switch(self.recreate_pods && !v4, "--recreate-pods");
            args.value("--history-max", Some(self.history_max));
        }
        args.switch(
            self.create_namespace && !attempt.has_namespace,
            "--create-namespace",
        );
        args.switch(
            attempt.skips_validation && !self.disable_openapi_validation,
            "--disable-openapi-validation",
        );
        args.switch(self.skip_crds, "--skip-crds");
        args.switch(
            self.hide_notes && is_at_least(helm, (3, 16)),
            "--hide-notes",
        );
        args.value("--description", self.description.as_ref());
        for (key, value) in &self.labels {
            // helm reads this flag as CSV once it holds a second `=`.
            let label = format!("{key}={value}");
            let is_csv = label.matches('=').count() > 1;
            args.value(
                "--labels",
                Some(if is_csv {
                    format!("\"{}\"", label.replace('"', "\"\""))
                } else {
                    label
                }),
            );
        }
        if is_at_least(helm, (3, 13)) {
            for (key, value) in &attempt.labels {
                args.value("--labels", Some(format!("{key}={value}")));
            }
        }
        args.0
    }

    /// The call that returns to the revision `target`. It prunes no history, so that it can be run again.
    pub fn rollback(
        &self,
        helm: &HelmVersion,
        id: &ReleaseId,
        target: u32,
        method: Method,
    ) -> Vec<OsString> {
        let (v4, mut args) = (helm.major >= 4, Args(about("rollback", id)));
        args.0.push(target.to_string().into());
        args.switch(
            self.wait || self.atomic,
            if v4 && self.legacy_wait {
                "--wait=legacy"
            } else {
                "--wait"
            },
        );
        args.switch(self.wait_for_jobs, "--wait-for-jobs");
        args.value(
            "--timeout",
            self.timeout_seconds.map(|seconds| format!("{seconds}s")),
        );
        args.switch(self.force, if v4 { "--force-replace" } else { "--force" });
        args.switch(
            self.force_conflicts && method == Method::ServerSide,
            "--force-conflicts",
        );
        args.value("--server-side", v4.then_some(method == Method::ServerSide));
        args.value("--history-max", Some(0));
        args.0
    }

    /// The call that prints, as JSON, the revision that an upgrade would make: its start and its
    /// end. The user's own arguments go between, where none can make it a real upgrade.
    pub fn dry_run(
        &self,
        helm: &HelmVersion,
        id: &ReleaseId,
        chart: &Path,
    ) -> (Vec<OsString>, [&'static str; 2]) {
        let flag = if is_at_least(helm, (3, 13)) {
            "--dry-run=server"
        } else {
            "--dry-run"
        };
        let mut args = self.common(id, chart, false);
        // A flag of the user's that lacks its value would swallow the one at the end.
        args.switch(true, flag);
        (args.0, [flag, "--output=json"])
    }

    fn common(&self, id: &ReleaseId, chart: &Path, replaces: bool) -> Args {
        let (verb, flag) = if replaces {
            ("install", "--replace")
        } else {
            ("upgrade", "--install")
        };
        let mut args = Args(vec![
            verb.into(),
            flag.into(),
            id.name.as_str().into(),
            chart.into(),
        ]);
        args.place(id);
        args.switch(
            !replaces,
            if self.reuse_values {
                "--reuse-values"
            } else {
                "--reset-values"
            },
        );
        args.switch(
            self.disable_openapi_validation,
            "--disable-openapi-validation",
        );
        args.switch(self.take_ownership, "--take-ownership");
        args
    }
}

/// The settings of `helm uninstall`.
#[derive(Clone, Debug, Default)]
pub struct Uninstall {
    /// Whether to wait until the objects are gone.
    pub wait: bool,
    /// For how long.
    pub timeout_seconds: Option<u64>,
    /// `background`, `foreground` or `orphan`.
    pub cascade: Option<String>,
}

impl Uninstall {
    /// The call that uninstalls.
    pub fn write(&self, id: &ReleaseId) -> Vec<OsString> {
        let mut args = Args(about("uninstall", id));
        args.switch(self.wait, "--wait");
        args.value(
            "--timeout",
            self.timeout_seconds
                .filter(|_| self.wait)
                .map(|seconds| format!("{seconds}s")),
        );
        args.value("--cascade", self.cascade.as_ref());
        args.0
    }
}

/// A call such as `helm status` or `helm test`, which takes a release and no chart.
pub fn about(verb: &str, id: &ReleaseId) -> Vec<OsString> {
    let mut args = Args(vec![verb.into(), id.name.as_str().into()]);
    args.place(id);
    args.0
}

fn is_at_least(helm: &HelmVersion, version: (u32, u32)) -> bool {
    (helm.major, helm.minor) >= version
}

struct Args(Vec<OsString>);

impl Args {
    fn switch(&mut self, on: bool, flag: &str) {
        self.0.extend(on.then(|| flag.into()));
    }

    fn value(&mut self, flag: &str, value: Option<impl std::fmt::Display>) {
        self.0
            .extend(value.map(|value| format!("{flag}={value}").into()));
    }

    fn place(&mut self, id: &ReleaseId) {
        self.value("--namespace", Some(&id.namespace));
        self.value("--kube-context", id.context.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::DIGEST;

    fn helm(major: u32, minor: u32) -> HelmVersion {
        HelmVersion {
            major,
            minor,
            version: format!("v{major}.{minor}.0"),
            ..HelmVersion::default()
        }
    }

    fn flags(upgrade: &Upgrade, helm: &HelmVersion) -> Vec<String> {
        let id = ReleaseId::new(Some("--all".into()), "shop".into(), "web".into()).unwrap();
        let attempt = Attempt {
            labels: [(DIGEST.to_owned(), "v1".to_owned())].into(),
            skips_validation: false,
            has_namespace: false,
            method: upgrade.method(helm, None),
            replaces_failed_install: false,
            must_not_uninstall: false,
        };
        let args = upgrade.write(helm, &id, Path::new("/chart"), &attempt);
        args.into_iter()
            .map(|arg| arg.into_string().unwrap())
            .collect()
    }

    #[test]
    fn each_helm_gets_its_own_spelling() {
        let upgrade = Upgrade {
            atomic: true,
            force: true,
            recreate_pods: true,
            ..Upgrade::default()
        };
        let (three, four) = (flags(&upgrade, &helm(3, 19)), flags(&upgrade, &helm(4, 2)));
        let only = |these: &[String], those: &[String]| -> Vec<String> {
            these
                .iter()
                .filter(|flag| !those.contains(flag))
                .cloned()
                .collect()
        };
        assert_eq!(
            only(&three, &four),
            ["--atomic", "--force", "--recreate-pods"]
        );
        assert_eq!(
            only(&four, &three),
            [
                "--rollback-on-failure",
                "--force-replace",
                "--server-side=false"
            ]
        );
    }

    #[test]
    fn values_stay_joined_to_their_flags() {
        let upgrade = Upgrade {
            description: Some("--help, a b".into()),
            ..Upgrade::default()
        };
        let flags = flags(&upgrade, &helm(4, 2));
        assert!(flags.contains(&"--description=--help, a b".into()));
        assert!(flags.contains(&"--kube-context=--all".into()));
    }

    #[test]
    fn a_helm_without_labels_gets_no_stamp() {
        let has_stamp = |helm| {
            flags(&Upgrade::default(), &helm)
                .iter()
                .any(|flag| flag.contains(DIGEST))
        };
        assert!(has_stamp(helm(3, 13)));
        assert!(!has_stamp(helm(3, 12)));
    }

    #[test]
    fn settings_that_helm_lacks_are_refused() {
        let upgrade = Upgrade {
            force_conflicts: true,
            ..Upgrade::default()
        };
        assert!(matches!(
            upgrade.check(&helm(3, 19)),
            Err(Unsupported::TooOld { .. })
        ));
        assert_eq!(upgrade.check(&helm(4, 0)), Ok(()));
        let both = Upgrade {
            force: true,
            ..upgrade
        };
        assert_eq!(
            both.check(&helm(4, 0)),
            Err(Unsupported::Conflict("forceConflicts"))
        );
    }
}
