//! A cluster as a rollout uses it.

use std::collections::HashMap;
use std::sync::Arc;

use davit_exec::{Helm, HelmFailure};
use davit_rollout::causes::Observer;
use davit_rollout::stored::{Driver, Revision, Store};
use davit_rollout::{ReleaseId, command};
use davit_sources::side_by_side;
use parking_lot::Mutex;

use crate::{Cluster, Error, Project};

pub(super) struct Site {
    pub(super) cluster: Arc<Cluster>,
    pub(super) api: davit_kube::Client,
    /// `None` where helm keeps its releases outside the cluster.
    pub(super) store: Option<Store>,
    pub(super) observer: Observer,
}

/// The sites of a run, by kube context.
#[derive(Default)]
pub(super) struct Sites(Mutex<HashMap<Option<String>, Arc<Site>>>);

impl Sites {
    pub(super) fn get(&self, project: &Project, context: Option<&str>) -> Result<Arc<Site>, Error> {
        let cluster = project.clusters().connect(context)?;
        let mut sites = self.0.lock();
        let site = sites.entry(context.map(str::to_owned)).or_insert_with(|| {
            let api = cluster.client.clone();
            let driver = Driver::from_setting(
                project
                    .settings()
                    .variable("HELM_DRIVER")
                    .unwrap_or_default(),
            );
            Arc::new(Site {
                store: driver.map(|driver| Store::new(api.clone(), driver)),
                observer: Observer::new(&api),
                api,
                cluster,
            })
        });
        Ok(Arc::clone(site))
    }

    /// Drops what renders have read from the clusters.
    pub(super) fn forget(&self) {
        self.0
            .lock()
            .values()
            .for_each(|site| site.cluster.forget());
    }
}

impl Site {
    pub(super) fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.cluster.runtime.block_on(work)
    }

    /// The latest revision of each release.
    pub(super) fn latest(
        &self,
        helm: &Helm,
        releases: &[&ReleaseId],
    ) -> Result<Vec<Option<Arc<Revision>>>, Error> {
        let Some(store) = &self.store else {
            return side_by_side(releases, 0, |id| ask_helm(helm, id))
                .into_iter()
                .collect();
        };
        let read = self.wait(store.latest(releases));
        read.map_err(|cause| Error::new(cause.to_string()))
    }
}

fn ask_helm(helm: &Helm, id: &ReleaseId) -> Result<Option<Arc<Revision>>, Error> {
    let unreadable =
        |cause: &str| Error::new(format!("cannot read release {id} through helm: {cause}"));
    match Helm::run(
        helm.command()
            .args(command::about("status", id))
            .arg("--output=json"),
    ) {
        Ok(output) => Revision::from_json(&output.stdout)
            .map(|revision| Some(Arc::new(revision)))
            .ok_or_else(|| unreadable("unexpected output")),
        Err(error) if error.failure == HelmFailure::ReleaseNotFound => Ok(None),
        Err(error) => Err(unreadable(&error.message)),
    }
}
