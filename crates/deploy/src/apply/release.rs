//! A selected release, with all that the files and the options settle about it.

use std::sync::Arc;

use davit_helmfile::{HookEvent, Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::command::{Uninstall, Upgrade};
use davit_rollout::labels::{Labels, PROTECT};
use davit_rollout::stored::ChartVersion;

use super::options::{CrdPolicy, Mode, Options, Overrides};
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

/// Which cluster a kube context leads to.
pub(super) struct ClusterName {
    /// The address of its API server, which is the same for two contexts of one cluster.
    pub(super) server: String,
    /// How messages name it: by the context and the address.
    pub(super) description: String,
}

/// A release that the selectors chose. Making one reads neither its chart nor its values.
pub(super) struct SelectedRelease {
    pub(super) id: ReleaseId,
    pub(super) state: Arc<State>,
    /// Its index among the releases of `state`.
    index: usize,
    /// Takes the place of that entry, for a release that was found in the cluster.
    stand_in: Option<Box<Release>>,
    /// The labels that its entry gives its record: its owner, and its protection.
    pub(super) marks: Labels,
    pub(super) cluster: ClusterName,
    pub(super) environment: String,
    pub(super) view: View,
    pub(super) upgrade: Upgrade,
    pub(super) uninstall: Uninstall,
    pub(super) crds: CrdPolicy,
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
    pub(super) chart: ChartVersion,
}

/// The release's identity, with the default namespace of its context filled in.
pub(crate) fn identify(project: &Project, release: &Release) -> Result<ReleaseId, Error> {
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
        cluster: ClusterName,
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
        let mut upgrade = upgrade_settings(release, overrides);
        // The forecast must know how helm will update objects, wherever the user has said so.
        let chosen = extra_args
            .iter()
            .filter_map(|arg| arg.strip_prefix("--server-side="))
            .next_back();
        upgrade.server_side = chosen.map(str::to_owned).or(upgrade.server_side);
        upgrade.force |= extra_args
            .iter()
            .any(|arg| matches!(arg.as_str(), "--force" | "--force-replace"));
        Ok(Self {
            id,
            state: Arc::clone(state),
            index: release.key.index,
            stand_in: None,
            marks: marks(project, options, state, release)?,
            cluster,
            environment: project.loader().environment().to_owned(),
            view,
            upgrade,
            uninstall: Uninstall {
                wait: release.uninstall.wait || overrides.delete_wait,
                timeout_seconds: release.uninstall.timeout.or(overrides.delete_timeout),
                cascade: release.uninstall.cascade.clone(),
            },
            crds: crd_policy(release, options)?,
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
        Ok(Some(Arc::new(Inputs {
            digest: self.with_helm_arguments(project.renderer().digest(&prepared)?),
            chart: project.renderer().chart_version(&prepared)?,
            prepared,
        })))
    }

    /// Whether the chart's files, or a file of `--set-file`, have changed since `inputs` were read. helm
    /// reads those from the disk, and only when it runs.
    pub(super) fn have_files_changed(&self, project: &Project, inputs: &Inputs) -> bool {
        let now = project.renderer().digest_from_disk(&inputs.prepared);
        !now.is_ok_and(|now| self.with_helm_arguments(now) == inputs.digest)
    }

    fn with_helm_arguments(&self, mut digest: String) -> Vec<u8> {
        if self.has_values_only_helm_reads() {
            let (reuses, args) = (self.upgrade.reuse_values, self.extra_args.join("\0"));
            digest = format!("{digest}\0{reuses}\0{args}");
        }
        digest.into_bytes()
    }

    /// The release's entry in its state file.
    pub(super) fn declaration(&self) -> &Release {
        self.stand_in
            .as_deref()
            .unwrap_or_else(|| &self.state.releases[self.index])
    }

    /// The same for a release that is pruned or rolled back, and so is known by its record.
    pub(super) fn standing_for(mut self, release: Release) -> Self {
        self.stand_in = Some(Box::new(release));
        self
    }

    /// Whether it was found in the cluster, and not taken from a state file.
    pub(super) fn is_from_cluster(&self) -> bool {
        self.stand_in.is_some()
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

    /// Whether the user's own arguments for helm turn a switch on.
    pub(super) fn has_argument(&self, switch: &str) -> bool {
        let mut rests = self
            .extra_args
            .iter()
            .filter_map(|arg| arg.strip_prefix(switch));
        rests.any(|rest| matches!(rest, "" | "=true"))
    }

    pub(super) fn skips_crds(&self) -> bool {
        self.upgrade.skip_crds || self.has_argument("--skip-crds")
    }

    /// Whether the state file gives the release a hook for any of these events.
    pub(super) fn has_hooks(&self, events: &[HookEvent]) -> bool {
        let mut hooks = self.declaration().hooks.iter();
        hooks.any(|hook| events.iter().any(|&event| hook.runs_on(event)))
    }
}

fn marks(
    project: &Project,
    options: &Options,
    state: &State,
    release: &Release,
) -> Result<Labels, Error> {
    let mut marks = super::project::marks(project, options, state, release)?;
    match release.labels.get(PROTECT).map(String::as_str) {
        None | Some("false") => {}
        Some("true") => drop(marks.insert(PROTECT.to_owned(), "true".to_owned())),
        Some(other) => {
            let cause =
                format!("the label {PROTECT} must be \"true\" or \"false\", and is {other:?}");
            return Err(Error::at(&release.position, cause));
        }
    }
    Ok(marks)
}

/// `create` wins, whether the label or the flag says it.
fn crd_policy(release: &Release, options: &Options) -> Result<CrdPolicy, Error> {
    match (
        release.labels.get("davit.dev/crds").map(String::as_str),
        options.crds,
    ) {
        (Some("create"), _) | (None, None) => Ok(CrdPolicy::Create),
        (None | Some("upgrade"), Some(policy)) => Ok(policy),
        (Some("upgrade"), None) => Ok(CrdPolicy::Upgrade),
        (Some(other), _) => {
            let cause =
                format!("the label davit.dev/crds must be `create` or `upgrade`, and is {other:?}");
            Err(Error::at(&release.position, cause))
        }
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
