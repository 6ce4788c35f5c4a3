//! Collects what a plan is made from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use davit_capacity::{Cni, Scoring};
use davit_helmfile::{Release, State};
use davit_rollout::manifest::Manifest;
use futures_util::StreamExt;
use jiff::Timestamp;

use super::aws_files::AwsFiles;
use super::decide::{PlanInput, PlanOutput, decide};
use super::dry_run::DryRuns;
use super::object::{Origin, SourcedObject};
use super::operators::Operators;
use super::report::{PlannedChange, Report};
use super::store::PlannedRelease;
use super::{files, kinds, listing, uncounted};
use crate::apply::{self, Action};
use crate::words::some_of;
use crate::{Cluster, Error, Project};

const DRY_RUNS_AT_ONCE: usize = 8;

/// Whether the API server is asked what each pod becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AdmissionSource {
    DryRun,
    /// For a check that must be quick, and make only reads.
    Emulated,
}

/// The flags that describe the cluster and the account, in place of what the cluster shows.
#[derive(Clone, Default)]
pub struct ClusterOptions {
    /// Files that stand in for the cluster.
    pub snapshots: Vec<PathBuf>,
    /// Files or folders of further pools and classes.
    pub capacity: Vec<PathBuf>,
    /// The output of `aws ec2 describe-subnets`.
    pub subnets: Option<PathBuf>,
    /// The output of `aws ec2 describe-network-interfaces`.
    pub network_interfaces: Option<PathBuf>,
    /// A price list.
    pub prices: Option<PathBuf>,
    /// How pods get their addresses, in place of what the DaemonSets show.
    pub cni: Option<Cni>,
    /// How kube-scheduler scores nodes.
    pub scoring: Scoring,
}

/// The flags of `davit plan`.
#[derive(Clone, Default)]
pub struct PlanOptions {
    /// Whether to contact no cluster.
    pub offline: bool,
    /// What is known of the cluster besides.
    pub cluster: ClusterOptions,
    /// What to plan in place of the helmfile.
    pub manifests: Vec<PathBuf>,
    /// Tables of operators, on top of the built-in one.
    pub operators: Vec<PathBuf>,
    /// Whether autoscaled workloads count at their maximum.
    pub at_max: bool,
    /// The version of Kubernetes that charts see offline.
    pub kube_version: Option<String>,
}

impl Project {
    /// The cluster that the command line, or else the kubeconfig, names.
    pub(super) fn current_cluster(&self) -> Result<Arc<Cluster>, Error> {
        let settings = self.settings();
        let stated = settings.load.kube_context.as_deref();
        self.clusters()
            .connect(stated.or(settings.variable("HELMFILE_KUBE_CONTEXT")))
    }

    fn default_namespace(&self) -> &str {
        let stated = self.settings().load.namespace.as_deref();
        stated.unwrap_or("default")
    }

    fn read_all(&self, paths: &[PathBuf]) -> Result<Vec<SourcedObject>, Error> {
        let read = |path: &PathBuf| files::objects(path, self.default_namespace());
        Ok(Error::collect(paths.iter().map(read))?.concat())
    }

    /// Reads the files that describe the cluster and the account.
    pub(super) fn read_files(&self, options: &ClusterOptions) -> Result<PlanInput, Error> {
        let mut inputs = PlanInput {
            cni: options.cni.clone(),
            scoring: options.scoring,
            extra: self.read_all(&options.capacity)?,
            aws_files: AwsFiles::read(
                options.subnets.as_deref(),
                options.network_interfaces.as_deref(),
                options.prices.as_deref(),
            )?,
            now: Timestamp::now(),
            ..PlanInput::default()
        };
        for path in &options.snapshots {
            let add = |object| inputs.cluster.add(object);
            files::for_each_object(path, self.default_namespace(), add)?;
        }
        warn_of_ignored_objects(&inputs.extra);
        Ok(inputs)
    }

    /// Plans the selected releases, or plain manifests. It changes nothing.
    pub fn plan(&self, options: &PlanOptions) -> Result<Report, Error> {
        Ok(self.plan_output(options)?.report)
    }

    /// What rendered releases, or else the plain manifests, ask of an empty cluster.
    pub(crate) fn cost_side(
        &self,
        options: &PlanOptions,
        releases: &[(&Release, &Manifest)],
    ) -> Result<super::CostSide, Error> {
        let files = ClusterOptions {
            snapshots: Vec::new(),
            ..options.cluster.clone()
        };
        let mut inputs = self.read_files(&files)?;
        (inputs.at_max, inputs.desired) = (options.at_max, self.read_all(&options.manifests)?);
        for &(release, manifest) in releases {
            let planned = planned(
                release,
                self.clusters().namespace_of(release),
                PlannedChange::Install,
                &[],
            );
            inputs.add_release(planned, release, Some(manifest));
        }
        inputs.expand(&Operators::read(&options.operators)?)?;
        Ok(super::CostSide(inputs))
    }

    pub(crate) fn plan_output(&self, options: &PlanOptions) -> Result<PlanOutput, Error> {
        let operators = Operators::read(&options.operators)?;
        let mut inputs = self.read_files(&options.cluster)?;
        inputs.at_max = options.at_max;
        if !options.offline && options.kube_version.is_some() {
            return Err(Error::new(
                "--kube-version needs --offline: charts see the cluster's own version",
            ));
        }
        let cluster = if !options.manifests.is_empty() {
            inputs.desired = self.read_all(&options.manifests)?;
            (!options.offline)
                .then(|| self.current_cluster())
                .transpose()?
        } else if options.offline {
            self.add_releases_offline(&mut inputs, options.kube_version.as_deref())?;
            None
        } else {
            self.add_releases_online(&mut inputs)?
        };
        let skipped = self.sources().skipped_secrets();
        if !skipped.is_empty() {
            inputs.caveats.note(format!(
                "Whatever depends on the secrets that were skipped: {}",
                some_of(&skipped)
            ));
        }
        match cluster {
            Some(cluster) => inputs.decide_for(&cluster, &operators, AdmissionSource::DryRun),
            None => inputs.expand(&operators).and_then(|()| decide(&inputs)),
        }
    }

    /// Adds the releases as `diff` would see them, and returns the cluster that they go to.
    fn add_releases_online(&self, inputs: &mut PlanInput) -> Result<Option<Arc<Cluster>>, Error> {
        let forecast = apply::forecast(
            self,
            &apply::Options {
                manifests_only: true,
                ..apply::Options::default()
            },
        )?;
        let changes: Vec<_> = forecast.changes.iter().collect();
        refuse_several_clusters(
            &changes
                .iter()
                .map(|change| change.release())
                .collect::<Vec<_>>(),
        )?;
        inputs.add_changes(&changes);
        if let Some(obstacle) = &forecast.obstacle {
            let files: Vec<_> = forecast
                .unseen
                .iter()
                .map(|file| file.display().to_string())
                .collect();
            inputs.caveats.not_seen(format!(
                "The releases of {}, which load only at their turn: {obstacle}",
                some_of(&files)
            ));
        }
        changes
            .first()
            .map(|change| apply::cluster_of(self, change))
            .transpose()
    }

    fn add_releases_offline(
        &self,
        inputs: &mut PlanInput,
        kube_version: Option<&str>,
    ) -> Result<(), Error> {
        self.prefetch_helm_version();
        let states = self.load_selected()?;
        let mut manifests = BTreeMap::new();
        self.for_each_batch(&states, |batch| {
            let rendered = self.in_parallel(batch, |&(state, release)| {
                let renderer = self.renderer();
                let prepared = renderer.prepare_offline(state, release, kube_version)?;
                let rendered = renderer.render_offline(state, release, &prepared, kube_version)?;
                renderer.mask_secrets(state, release, &prepared, &[], false);
                let hooks = rendered
                    .hooks
                    .iter()
                    .map(|hook| (hook.path.as_str(), hook.manifest.as_str()));
                let manifest = Manifest::of_release(
                    &self.clusters().namespace_of(release),
                    &rendered.manifest,
                    hooks,
                );
                // The manifest caches its objects. Parsing them now spreads that work over all cores.
                manifest.objects();
                Ok((release.key, manifest))
            });
            self.report_warnings();
            manifests.extend(Error::collect(rendered)?);
            Ok(())
        })?;
        let releases: Vec<_> = states
            .iter()
            .flat_map(|state| State::selected(state))
            .collect();
        refuse_several_clusters(&releases)?;
        let (wanted, unwanted) = if inputs.cluster.is_empty() {
            (PlannedChange::Install, PlannedChange::Unchanged)
        } else {
            (PlannedChange::Unknown, PlannedChange::Uninstall)
        };
        for release in &releases {
            let manifest = manifests.get(&release.key);
            let planned = planned(
                release,
                self.clusters().namespace_of(release),
                manifest.map_or(unwanted, |_| wanted),
                &releases,
            );
            inputs.add_release(planned, release, manifest);
        }
        Ok(())
    }
}

impl PlanInput {
    /// The releases of a rollout's stage.
    pub(crate) fn of_changes(changes: &[&apply::ReleaseChange]) -> Self {
        let mut inputs = Self {
            now: Timestamp::now(),
            ..Self::default()
        };
        inputs.add_changes(changes);
        inputs
    }

    /// Whether a release that is going to be written makes pods.
    pub(crate) fn changes_pods(&self) -> bool {
        let is_written = |object: &&SourcedObject| {
            object
                .release()
                .is_some_and(|index| self.releases[index].change != PlannedChange::Unchanged)
        };
        self.desired
            .iter()
            .filter(is_written)
            .any(|object| object.makes_pods() || uncounted::may_make_pods(object))
    }

    /// Reads the cluster, and plans.
    pub(crate) fn decide_for(
        mut self,
        cluster: &Cluster,
        operators: &Operators,
        admission: AdmissionSource,
    ) -> Result<PlanOutput, Error> {
        self.cluster = cluster
            .runtime
            .block_on(listing::snapshot(&cluster.client, &listing::LISTS))?;
        self.expand(operators)?;
        if admission == AdmissionSource::DryRun {
            let (mut dry_runs, questions) = DryRuns::prepare(&self.store());
            let asked = questions.iter().map(async |question| {
                (
                    question.workload.clone(),
                    listing::dry_run(&cluster.client, question).await,
                )
            });
            let answers = futures_util::stream::iter(asked)
                .buffered(DRY_RUNS_AT_ONCE)
                .collect::<Vec<_>>();
            dry_runs.answers.extend(cluster.runtime.block_on(answers));
            self.dry_runs = dry_runs;
        }
        decide(&self)
    }

    /// Replaces the resources of known operators by their workloads.
    fn expand(&mut self, operators: &Operators) -> Result<(), Error> {
        self.desired = operators.expand(&self.desired, &self.cluster.objects)?;
        self.cluster.objects = operators.expand(&self.cluster.objects, &[])?;
        Ok(())
    }

    fn add_changes(&mut self, changes: &[&apply::ReleaseChange]) {
        let releases: Vec<_> = changes.iter().map(|change| change.release()).collect();
        for change in changes {
            let kind = match change.action {
                Action::Install => PlannedChange::Install,
                Action::Upgrade(_) => PlannedChange::Upgrade,
                Action::Delete => PlannedChange::Uninstall,
                Action::Keep | Action::Absent => PlannedChange::Unchanged,
            };
            let mut planned = planned(
                change.release(),
                change.id().namespace.clone(),
                kind,
                &releases,
            );
            if let Some(cause) = &change.deferred {
                self.caveats.not_seen(format!(
                    "The pods of release {}, which renders only at its turn: {cause}",
                    planned.id
                ));
                planned.is_rendered = false;
            }
            self.add_release(planned, change.release(), Some(&change.manifest));
        }
    }

    fn add_release(
        &mut self,
        planned: PlannedRelease,
        release: &Release,
        manifest: Option<&Manifest>,
    ) {
        let objects = manifest.into_iter().flat_map(Manifest::objects);
        // These kinds take no room. Secrets must never be quoted in an error, and CRDs are large.
        let relevant = objects.filter(|object| {
            !matches!(
                object.id.kind.as_str(),
                "" | "Secret" | "ConfigMap" | "CustomResourceDefinition"
            )
        });
        for object in relevant {
            let origin = Origin::Release {
                index: self.releases.len(),
                id: planned.id.clone(),
                position: release.position.clone(),
                template: object.source.clone(),
            };
            self.desired.push(SourcedObject::new(
                object.body().clone(),
                &planned.namespace,
                origin,
            ));
        }
        self.releases.push(planned);
    }
}

fn planned(
    release: &Release,
    namespace: String,
    change: PlannedChange,
    all: &[&Release],
) -> PlannedRelease {
    let needed = release
        .needs
        .iter()
        .filter_map(|need| all.iter().find(|other| other.key == need.release));
    PlannedRelease {
        id: release.id.to_string(),
        name: release.id.name.clone(),
        namespace,
        change,
        is_rendered: true,
        needs: needed.map(|other| other.id.to_string()).collect(),
    }
}

fn refuse_several_clusters(releases: &[&Release]) -> Result<(), Error> {
    let Some(pair) = releases
        .windows(2)
        .find(|pair| pair[0].kube_context != pair[1].kube_context)
    else {
        return Ok(());
    };
    let cause = format!(
        "a plan is for one cluster, but {} and {} have different kube contexts",
        pair[0].id, pair[1].id
    );
    Err(Error::at(&pair[1].position, cause)
        .with_hint("select the releases of one context with --selector"))
}

fn warn_of_ignored_objects(extra: &[SourcedObject]) {
    let makes_pods = |object: &&SourcedObject| !object.is(kinds::DAEMON_SET) && object.makes_pods();
    for object in extra.iter().filter(makes_pods) {
        tracing::warn!(
            "{} is not planned: --capacity takes pools and classes, --manifests takes workloads",
            object.id()
        );
    }
    for object in extra.iter().filter(|object| object.kind == "Provisioner") {
        tracing::warn!(
            "Provisioner {} is left out: of Karpenter's pools, only NodePools of karpenter.sh/v1 are planned",
            object.name
        );
    }
}
