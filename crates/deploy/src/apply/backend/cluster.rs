//! The real clusters, reached through their API servers.

use std::collections::HashMap;
use std::sync::Arc;

use davit_exec::Stop;
use davit_kube::Client;
use davit_rollout::causes::Observer;
use davit_rollout::diff::{Diff, live};
use davit_rollout::stored::{Driver, Revision, Store};
use davit_rollout::{ReleaseId, lease};
use parking_lot::Mutex;

use super::lock;
use super::traits::{ClusterAccess, LockAttempt, Watch};
use super::watch::PodWatch;
use crate::apply::forecast::ReleaseChange;
use crate::apply::release::SelectedRelease;
use crate::apply::report::Reporter;
use crate::render::{Failed, Prepared, Rendered, Target};
use crate::{Cluster, Error, Project};

/// What a run keeps for one kube context.
pub(super) struct Connection {
    pub(super) cluster: Arc<Cluster>,
    /// `None` where helm keeps its releases outside the cluster.
    pub(super) store: Option<Store>,
    observer: Arc<Observer>,
}

impl Connection {
    pub(super) fn client(&self) -> &Client {
        &self.cluster.client
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.cluster.runtime.block_on(work)
    }
}

/// The connections of a run, each made when it is first needed.
pub(in crate::apply) struct Connections<'a> {
    project: &'a Project,
    by_context: Mutex<HashMap<Option<String>, Arc<Connection>>>,
}

impl<'a> Connections<'a> {
    pub(in crate::apply) fn new(project: &'a Project) -> Self {
        Self {
            project,
            by_context: Mutex::default(),
        }
    }

    /// The connection to a release's cluster.
    pub(super) fn of(&self, id: &ReleaseId) -> Result<Arc<Connection>, Error> {
        let cluster = self.project.clusters().connect(id.context.as_deref())?;
        let mut by_context = self.by_context.lock();
        let connection = by_context.entry(id.context.clone()).or_insert_with(|| {
            let client = &cluster.client;
            let driver = self.project.settings().variable("HELM_DRIVER");
            let driver = Driver::from_setting(driver.unwrap_or_default());
            Arc::new(Connection {
                store: driver.map(|driver| Store::new(client.clone(), driver)),
                observer: Arc::new(Observer::new(client)),
                cluster,
            })
        });
        Ok(Arc::clone(connection))
    }
}

impl ClusterAccess for Connections<'_> {
    fn server(&self, context: Option<&str>) -> Result<String, Error> {
        Ok(self.project.clusters().connect(context)?.server.clone())
    }

    fn render(
        &self,
        release: &SelectedRelease,
        prepared: &Prepared,
        upgrade_to: Option<u32>,
    ) -> Result<Rendered, Failed> {
        let connection = self.of(&release.id)?;
        let target = Target {
            cluster: Some(&connection.cluster),
            upgrade_to,
        };
        let renderer = self.project.renderer();
        renderer.render(&release.state, release.declaration(), prepared, target)
    }

    fn forget_answers(&self) {
        for connection in self.by_context.lock().values() {
            connection.cluster.forget();
        }
    }

    fn drift(&self, release: &SelectedRelease, stored: &Revision) -> Result<Diff, Error> {
        let connection = self.of(&release.id)?;
        let drift = connection.block_on(live::drift(connection.client(), &stored.manifest));
        drift.map_err(|cause| Error::of_release(release.declaration(), &cause))
    }

    fn lock(
        &self,
        release: &SelectedRelease,
        stop: &Stop,
        waiting: &dyn Fn(&str),
    ) -> Result<LockAttempt, Error> {
        let connection = self.of(&release.id)?;
        let runtime = &connection.cluster.runtime;
        lock::take(connection.client(), runtime, release, stop, waiting)
    }

    fn create_namespace(&self, change: &ReleaseChange) -> Result<(), Error> {
        let (id, connection) = (change.id(), self.of(change.id())?);
        let is_owned = change.manifest.has_namespace(&id.namespace);
        let created =
            connection.block_on(lease::create_namespace(connection.client(), id, is_owned));
        Ok(created?)
    }

    fn watch(
        &self,
        change: &ReleaseChange,
        reporter: &Arc<dyn Reporter>,
    ) -> Result<Box<dyn Watch>, Error> {
        let connection = self.of(change.id())?;
        let (observer, runtime) = (&connection.observer, &connection.cluster.runtime);
        Ok(Box::new(PodWatch::start(
            observer, runtime, change, reporter,
        )))
    }
}
