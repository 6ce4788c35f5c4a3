//! A selected release with all that is settled about it before the cluster is asked.

use std::ffi::OsString;
use std::sync::Arc;

use davit_exec::{Command, Helm};
use davit_helmfile::{Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::command::{RELAXED_GC, Uninstall, Upgrade};
use davit_rollout::stored::Revision;

use super::site::Site;
use super::{Mode, Options, Overrides, View};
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

pub(super) struct Subject {
    pub(super) id: ReleaseId,
    pub(super) state: Arc<State>,
    index: usize,
    pub(super) site: Arc<Site>,
    pub(super) helm: Helm,
    pub(super) view: View,
    pub(super) upgrade: Upgrade,
    pub(super) uninstall: Uninstall,
    /// The user's own arguments for `helm upgrade`.
    extra_args: Vec<String>,
    /// Whether those for an upgrade ask for a dry run. A deletion is then one too.
    pub(super) is_rehearsal: bool,
    /// `None` for a release that should not be installed.
    pub(super) inputs: Option<Inputs>,
}

/// What a release is made from.
pub(super) struct Inputs {
    pub(super) prepared: Prepared,
    /// Covers all that shapes its manifests, but for the cluster.
    pub(super) digest: Vec<u8>,
}

/// A selected release whose chart and values have not been touched yet.
pub(super) struct Pick<'a> {
    pub(super) id: ReleaseId,
    pub(super) state: &'a Arc<State>,
    pub(super) release: &'a Release,
    pub(super) site: Arc<Site>,
    pub(super) view: View,
}

pub(super) fn identify(project: &Project, release: &Release) -> Result<ReleaseId, Error> {
    ReleaseId::new(
        release.kube_context.clone(),
        project.clusters().namespace_of(release),
        release.id.name.clone(),
    )
    .map_err(|cause| Error::at(&release.position, cause.to_string()))
}

impl Subject {
    /// Fetches the chart and reads the values, if the release is to be installed.
    pub(super) fn new(
        project: &Project,
        options: &Options,
        pick: &Pick<'_>,
    ) -> Result<Self, Error> {
        let Pick { state, release, .. } = *pick;
        let is_wanted = release.installed && options.mode != Mode::Destroy;
        let sync_args = options
            .sync_args
            .as_ref()
            .map_or(&state.helm_args.sync[..], std::slice::from_ref);
        let extra_args = project.renderer().extra_helm_args(
            state,
            if options.mode == Mode::Destroy {
                &[]
            } else {
                sync_args
            },
        )?;
        let mut dry_runs = extra_args
            .iter()
            .filter_map(|arg| arg.strip_prefix("--dry-run"));
        let is_rehearsal = dry_runs
            .next_back()
            .is_some_and(|mode| !matches!(mode, "=none" | "=false"));
        let mut subject = Self {
            id: pick.id.clone(),
            state: Arc::clone(state),
            index: release.key.index,
            site: Arc::clone(&pick.site),
            helm: project.helm(state),
            view: pick.view.clone(),
            upgrade: upgrade_settings(release, &options.overrides),
            uninstall: Uninstall {
                wait: release.uninstall.wait || options.overrides.delete_wait,
                timeout_seconds: release
                    .uninstall
                    .timeout
                    .or(options.overrides.delete_timeout),
                cascade: release.uninstall.cascade.clone(),
            },
            extra_args,
            is_rehearsal,
            inputs: None,
        };
        if is_wanted {
            let prepared = project.renderer().prepare(state, release)?;
            let mut digest = project.renderer().digest(&prepared)?;
            if subject.has_unseen_values() {
                digest = format!(
                    "{digest}\0{}\0{}",
                    subject.upgrade.reuse_values,
                    subject.extra_args.join("\0")
                );
            }
            subject.inputs = Some(Inputs {
                prepared,
                digest: digest.into_bytes(),
            });
        }
        Ok(subject)
    }

    pub(super) fn release(&self) -> &Release {
        &self.state.releases[self.index]
    }

    /// Whether helm is given values that our own render knows nothing of.
    pub(super) fn has_unseen_values(&self) -> bool {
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

    pub(super) fn has_hooks(&self, events: &[&str]) -> bool {
        self.release()
            .hooks
            .iter()
            .any(|hook| events.iter().any(|event| hook.runs_on(event)))
    }

    pub(super) fn latest(&self) -> Result<Option<Arc<Revision>>, Error> {
        Ok(self.site.latest(&self.helm, &[&self.id])?.pop().flatten())
    }

    /// A helm call with `args`, the release's values if it has any, and then the user's arguments.
    pub(super) fn helm_call(
        &self,
        project: &Project,
        args: Vec<OsString>,
    ) -> Result<Command, Error> {
        let mut command = self.bare_helm_call(project, args);
        if let Some(inputs) = &self.inputs {
            command = project
                .renderer()
                .with_inputs(command, &self.state, &inputs.prepared)?;
        }
        Ok(command.args(&self.extra_args))
    }

    pub(super) fn bare_helm_call(&self, project: &Project, args: Vec<OsString>) -> Command {
        let mut command = self.helm.command().dir(&self.state.folder).args(args);
        if RELAXED_GC
            .iter()
            .all(|(name, _)| project.settings().variable(name).is_none())
        {
            command = RELAXED_GC
                .iter()
                .fold(command, |command, (name, value)| command.env(name, value));
        }
        command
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
