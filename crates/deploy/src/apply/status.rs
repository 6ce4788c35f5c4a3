//! One row for each release: its revision, and whether its pods are ready.
//!
//! The number of requests does not grow with the releases. Only the first few that are not ready have their
//! pods read, to say why.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_rollout::ReleaseId;
use davit_rollout::causes::Observer;
use davit_rollout::manifest::Manifest;
use davit_rollout::readiness::{Pods, Workloads};
use davit_rollout::stored::{ChartVersion, Status};
use jiff::Timestamp;

use super::backend::Releases;
use super::backend::cluster::Connections;
use super::backend::helm::HelmCli;
use super::conceal::conceal;
use super::release::identify;
use crate::{Error, Project};

const MOST_EXPLAINED: usize = 20;

/// How one release is.
pub struct ReleaseStatus {
    /// Which.
    pub id: ReleaseId,
    /// The number and the status of its latest revision. `None` if it is not installed.
    pub latest: Option<(u32, Status)>,
    /// The chart of that revision.
    pub chart: Option<ChartVersion>,
    /// When that revision was written.
    pub updated: Option<Timestamp>,
    /// The pods of its Deployments, StatefulSets and DaemonSets.
    pub pods: Pods,
    /// Why it is not ready, masked.
    pub causes: Vec<String>,
}

impl ReleaseStatus {
    /// Whether it is deployed, and all its workloads have rolled out.
    pub fn is_ready(&self) -> bool {
        self.causes.is_empty() && matches!(self.latest, Some((_, Status::Deployed)))
    }
}

/// The selected releases that should be installed, in helmfile's order. No hook runs, and no chart is read.
pub fn status(project: &Project) -> Result<Vec<ReleaseStatus>, Error> {
    let connections = Connections::new(project);
    let releases = HelmCli::new(project, &connections);
    let states = project.load_selected()?;
    let mut by_context: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let wanted = states.iter().flat_map(|state| {
        state
            .selected()
            .into_iter()
            .map(move |release| (state, release))
    });
    for (place, (state, release)) in wanted.filter(|(_, release)| release.installed).enumerate() {
        let id = identify(project, release)?;
        by_context
            .entry(id.context.clone())
            .or_default()
            .push((place, state, id));
    }
    let mut rows = BTreeMap::new();
    for (context, members) in &by_context {
        let ids: Vec<_> = members.iter().map(|(.., id)| id).collect();
        let mut latest = releases.latest(members[0].1, &ids)?;
        latest
            .iter_mut()
            .for_each(|latest| drop(latest.take_if(|latest| !latest.is_installed())));
        let manifests: Vec<_> = latest
            .iter()
            .map(|latest| {
                latest
                    .as_ref()
                    .map_or(Manifest::empty(), |latest| &latest.manifest)
            })
            .collect();
        project.in_parallel(&manifests, |manifest| manifest.objects().len());
        let cluster = project.clusters().connect(context.as_deref())?;
        let workloads = cluster
            .runtime
            .block_on(Workloads::read(&cluster.client, &manifests))?;
        let (observer, mut explained) = (Observer::new(&cluster.client), 0..MOST_EXPLAINED);
        for (((place, _, id), latest), manifest) in members.iter().zip(&latest).zip(manifests) {
            let (pods, mut causes) = workloads.of(manifest);
            let unsettled = latest
                .as_ref()
                .filter(|latest| latest.status != Status::Deployed);
            let updated = latest.as_ref().and_then(|latest| latest.written);
            if (unsettled.is_some() || !causes.is_empty()) && explained.next().is_some() {
                let found = cluster.runtime.block_on(observer.look(
                    manifest,
                    updated.unwrap_or_default(),
                    Duration::MAX,
                ));
                if !found.is_empty() {
                    causes = found.iter().map(ToString::to_string).collect();
                }
            }
            causes.extend(
                unsettled
                    .filter(|latest| latest.status == Status::Failed)
                    .map(|latest| latest.description.clone()),
            );
            let row = ReleaseStatus {
                id: id.clone(),
                latest: latest
                    .as_ref()
                    .map(|latest| (latest.number, latest.status.clone())),
                chart: latest.as_ref().and_then(|latest| latest.chart()),
                causes: causes
                    .iter()
                    .map(|cause| conceal(cause, &[manifest]))
                    .collect(),
                updated,
                pods,
            };
            rows.insert(*place, row);
        }
    }
    Ok(rows.into_values().collect())
}
