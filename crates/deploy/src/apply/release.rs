//! A selected release, with all that the files and the options settle about it.

use std::sync::Arc;

use davit_helmfile::{HookEvent, Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::command::{Uninstall, Upgrade};

use super::options::{Mode, Options, Overrides};
use super::view::View;
use crate::render::Prepared;
use crate::{Error, Project};

/// helm keeps these labels for itself.
const RESERVED_LABELS: [&str; 6] = [
    "name",
    "owner",
    "status",
    "version",
    "createdAt",
    "modifiedAt",
];

/// A release that the selectors chose. Making one reads neither its chart nor its values.
pub(super) struct SelectedRelease {
    pub(super) id: ReleaseId,
    pub(super) state: Arc<State>,
    /// Its index among the releases of `state`.
    index: usize,
    /// The address of its API server, which is the same for two contexts of one cluster.
    pub(super) server: String,
    pub(super) view: View,
    pub(super) upgrade: Upgrade,
    pub(super) uninstall: Uninstall,
    /// The user's own arguments for `helm upgrade`.
    pub(super) extra_args: Vec<String>,
    /// Whether `extra_args` hold `--dry-run`. Uninstalling the release is then a dry run too.
    pub(super) is_dry_run: bool,
    /// Whether the release should be installed when the run is over.
    pub(super) is_wanted: bool,
}

/// The chart and values of a release that should be installed.
pub(super) struct Inputs {
    pub(super) prepared: Prepared,
    /// Covers everything that shapes the release's manifests, except what it reads from the cluster.
    pub(super) digest: Vec<u8>,
}

/// The release's identity, with the default namespace of its context filled in.
pub(super) fn identify(project: &Project, release: &Release) -> Result<ReleaseId, Error> {
    ReleaseId::new(
        release.kube_context.clone(),
        project.clusters().namespace_of(release),
        release.id.name.clone(),
    )
    .map_err(|cause| Error::at(&release.position, cause.to_string()))
}

impl SelectedRelease {
    /// `view` is that of the release's state file.
    pub(super) fn new(
        project: &Project,
        options: &Options,
        (state, release): (&Arc<State>, &Release),
        server: String,
        view: &View,
    ) -> Result<Self, Error> {
        let id = identify(project, release)?;
        let view = view
            .for_release(&release.diff)
            .map_err(|cause| Error::at(&release.position, cause))?;
        let sync_args = match &options.sync_args {
            _ if options.mode == Mode::Destroy => &[],
            Some(args) => std::slice::from_ref(args),
            None => &state.helm_args.sync[..],
        };
        let extra_args = project.renderer().extra_helm_args(state, sync_args)?;
        let is_dry_run = extra_args
            .iter()
            .filter_map(|arg| arg.strip_prefix("--dry-run"))
            .next_back()
            .is_some_and(|mode| !matches!(mode, "=none" | "=false"));
        let overrides = &options.overrides;
        Ok(Self {
            id,
            state: Arc::clone(state),
            index: release.key.index,
            server,
            view,
            upgrade: upgrade_settings(release, overrides),
            uninstall: Uninstall {
                wait: release.uninstall.wait || overrides.delete_wait,
                timeout_seconds: release.uninstall.timeout.or(overrides.delete_timeout),
                cascade: release.uninstall.cascade.clone(),
            },
            extra_args,
            is_dry_run,
            is_wanted: release.installed && options.mode != Mode::Destroy,
        })
    }

    /// Fetches the chart and reads the values, if the release should be installed.
    pub(super) fn read_inputs(&self, project: &Project) -> Result<Option<Arc<Inputs>>, Error> {
        if !self.is_wanted {
            return Ok(None);
        }
        let prepared = project
            .renderer()
            .prepare(&self.state, self.declaration())?;
        let mut digest = project.renderer().digest(&prepared)?;
        if self.has_values_only_helm_reads() {
            let (reuses, args) = (self.upgrade.reuse_values, self.extra_args.join("\0"));
            digest = format!("{digest}\0{reuses}\0{args}");
        }
        Ok(Some(Arc::new(Inputs {
            prepared,
            digest: digest.into_bytes(),
        })))
    }

    /// The release's entry in its state file.
    pub(super) fn declaration(&self) -> &Release {
        &self.state.releases[self.index]
    }

    /// Whether helm is given values that davit's own render does not see.
    pub(super) fn has_values_only_helm_reads(&self) -> bool {
        let starts = [
            "--set",
            "--values",
            "-f",
            "--post-renderer",
            "--reuse-values",
            "--reset-then-reuse-values",
        ];
        self.upgrade.reuse_values
            || self
                .extra_args
                .iter()
                .any(|arg| starts.iter().any(|start| arg.starts_with(start)))
    }

    /// Whether the state file gives the release a hook for any of these events.
    pub(super) fn has_hooks(&self, events: &[HookEvent]) -> bool {
        let mut hooks = self.declaration().hooks.iter();
        hooks.any(|hook| events.iter().any(|&event| hook.runs_on(event)))
    }
}

fn upgrade_settings(release: &Release, overrides: &Overrides) -> Upgrade {
    let install = &release.install;
    let syncs_labels = install.sync_release_labels || overrides.sync_release_labels;
    let labels = release
        .labels
        .iter()
        .filter(|(key, _)| syncs_labels && !RESERVED_LABELS.contains(&key.as_str()));
    Upgrade {
        wait: install.wait || overrides.wait,
        legacy_wait: install.legacy_wait || overrides.legacy_wait,
        wait_for_jobs: install.wait_for_jobs || overrides.wait_for_jobs,
        timeout_seconds: overrides.timeout.or(install.timeout),
        atomic: install.atomic,
        cleanup_on_fail: install.cleanup_on_fail,
        force: install.force,
        force_conflicts: install.force_conflicts,
        server_side: install
            .server_side
            .clone()
            .or_else(|| overrides.server_side.clone()),
        recreate_pods: install.recreate_pods,
        create_namespace: install.create_namespace,
        history_max: install.history_max,
        reuse_values: (install.reuse_values || overrides.reuse_values) && !overrides.reset_values,
        skip_crds: install.skip_crds || overrides.skip_crds,
        disable_openapi_validation: install.disable_openapi_validation,
        take_ownership: install.take_ownership || overrides.take_ownership,
        hide_notes: overrides.hide_notes,
        description: overrides
            .description
            .clone()
            .or_else(|| install.description.clone()),
        labels: labels
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
    }
}
