//! Collects what a plan is made from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use davit_helmfile::{Release, State};
use davit_rollout::manifest::Manifest;
use jiff::Timestamp;

use super::aws_files::AwsFiles;
use super::decide::{PlanInput, PlanOutput, decide};
use super::object::{Origin, SourcedObject};
use super::report::{PlannedChange, Report};
use super::snapshot::Snapshot;
use super::store::PlannedRelease;
use super::{files, kinds};
use crate::apply::{self, Action};
use crate::words::some_of;
use crate::{Cluster, Error, Project};

/// The flags of `davit plan`.
#[derive(Default)]
pub struct PlanOptions {
    /// Whether to contact no cluster.
    pub offline: bool,
    /// Files that stand in for the cluster.
    pub cluster: Vec<PathBuf>,
    /// What to plan in place of the helmfile.
    pub manifests: Vec<PathBuf>,
    /// Files or folders of further pools and classes.
    pub capacity: Vec<PathBuf>,
    /// The output of `aws ec2 describe-subnets`.
    pub subnets: Option<PathBuf>,
    /// The output of `aws ec2 describe-network-interfaces`.
    pub network_interfaces: Option<PathBuf>,
    /// A price list.
    pub prices: Option<PathBuf>,
    /// Whether autoscaled workloads count at their maximum.
    pub at_max: bool,
    /// The version of Kubernetes that charts see offline.
    pub kube_version: Option<String>,
}

impl Project {
    /// Plans the selected releases, or plain manifests. It changes nothing.
    pub fn plan(&self, options: &PlanOptions) -> Result<Report, Error> {
        let namespace = self
            .settings()
            .load
            .namespace
            .as_deref()
            .unwrap_or("default");
        let read_all = |paths: &[PathBuf]| {
            let lists = Error::collect(paths.iter().map(|path| files::objects(path, namespace)))?;
            Ok::<_, Error>(lists.concat())
        };
        let mut inputs = PlanInput {
            cluster: Snapshot {
                objects: read_all(&options.cluster)?,
                ..Snapshot::default()
            },
            extra: read_all(&options.capacity)?,
            aws_files: AwsFiles::read(
                options.subnets.as_deref(),
                options.network_interfaces.as_deref(),
                options.prices.as_deref(),
            )?,
            at_max: options.at_max,
            now: Timestamp::now(),
            ..PlanInput::default()
        };
        warn_of_ignored_objects(&inputs.extra);
        if !options.offline && options.kube_version.is_some() {
            return Err(Error::new(
                "--kube-version needs --offline: charts see the cluster's own version",
            ));
        }
        let cluster = if !options.manifests.is_empty() {
            inputs.desired = read_all(&options.manifests)?;
            let context = self
                .settings()
                .load
                .kube_context
                .as_deref()
                .or(self.settings().variable("HELMFILE_KUBE_CONTEXT"));
            (!options.offline)
                .then(|| self.clusters().connect(context))
                .transpose()?
        } else if options.offline {
            self.add_releases_offline(&mut inputs, options.kube_version.as_deref())?;
            None
        } else {
            self.add_releases_online(&mut inputs)?
        };
        let skipped = self.sources().skipped_secrets();
        if !skipped.is_empty() {
            inputs.unknown.push(format!(
                "Whatever depends on the secrets that were skipped: {}",
                some_of(&skipped)
            ));
        }
        let decision = match cluster {
            Some(cluster) => inputs.decide_for(&cluster),
            None => decide(&inputs),
        };
        Ok(decision?.report)
    }

    /// Adds the releases as `diff` would see them, and returns the cluster that they go to.
    fn add_releases_online(&self, inputs: &mut PlanInput) -> Result<Option<Arc<Cluster>>, Error> {
        let forecast = apply::forecast(self, &apply::Options::default())?;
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
            inputs.unknown.push(format!(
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
                let rendered = self
                    .renderer()
                    .render_offline(state, release, kube_version)?;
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
        let (wanted, unwanted) = if inputs.cluster.objects.is_empty() {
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
            .any(SourcedObject::makes_pods)
    }

    /// Reads the cluster, and plans.
    pub(crate) fn decide_for(mut self, cluster: &Cluster) -> Result<PlanOutput, Error> {
        self.cluster = cluster.runtime.block_on(Snapshot::read(&cluster.client))?;
        decide(&self)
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
                self.unknown.push(format!(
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
