//! The real clusters, reached through their API servers.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use davit_exec::Stop;
use davit_kube::Client;
use davit_rollout::causes::Observer;
use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::diff::{Diff, Method, live};
use davit_rollout::manifest::Object;
use davit_rollout::stored::{Driver, Revision, Store};
use davit_rollout::{ReleaseId, crds, lease, ownership, repair};
use parking_lot::Mutex;
use serde_json::Value;

use super::lock;
use super::traits::{ClusterAccess, LockAttempt, Marking, StuckLimit, Watch};
use super::watch::PodWatch;
use crate::apply::forecast::ReleaseChange;
use crate::apply::release::{ClusterName, SelectedRelease};
use crate::apply::report::Reporter;
use crate::render::{Failed, Prepared, Rendered, Renderer, Target};
use crate::{Cluster, Error, ErrorKind, Project};

/// What a run keeps for one kube context.
pub(super) struct Connection {
    pub(super) cluster: Arc<Cluster>,
    /// `None` where helm keeps its releases outside the cluster.
    pub(super) store: Option<Store>,
    observer: Arc<Observer>,
    uid: OnceLock<Option<String>>,
    validates_fields: OnceLock<bool>,
}

impl Connection {
    pub(super) fn client(&self) -> &Client {
        &self.cluster.client
    }

    /// helm's records, for work that cannot be done through helm.
    pub(super) fn records(&self) -> Result<&Store, Error> {
        let outside = || {
            Error::input(
                "this needs helm's records in the cluster, and HELM_DRIVER keeps them elsewhere",
            )
        };
        self.store.as_ref().ok_or_else(outside)
    }

    /// Whether the API server checks an object's fields itself, as it does since Kubernetes 1.27.
    pub(super) fn validates_fields(&self) -> bool {
        *self.validates_fields.get_or_init(|| {
            let served = self.block_on(self.client().discovery());
            served.is_ok_and(|served| {
                served
                    .minor
                    .trim_end_matches('+')
                    .parse()
                    .is_ok_and(|minor: u32| minor >= 27)
            })
        })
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
        self.to(id.context.as_deref())
    }

    /// The connection for a kube context.
    pub(super) fn to(&self, context: Option<&str>) -> Result<Arc<Connection>, Error> {
        let cluster = self.project.clusters().connect(context)?;
        let mut by_context = self.by_context.lock();
        let connection = by_context
            .entry(context.map(str::to_owned))
            .or_insert_with(|| {
                let client = &cluster.client;
                let driver = self.project.settings().variable("HELM_DRIVER");
                let driver = Driver::from_setting(driver.unwrap_or_default());
                Arc::new(Connection {
                    store: driver.map(|driver| Store::new(client.clone(), driver)),
                    observer: Arc::new(Observer::new(client)),
                    uid: OnceLock::new(),
                    validates_fields: OnceLock::new(),
                    cluster,
                })
            });
        Ok(Arc::clone(connection))
    }
}

impl ClusterAccess for Connections<'_> {
    fn name(&self, context: Option<&str>) -> Result<ClusterName, Error> {
        let cluster = self.project.clusters().connect(context)?;
        Ok(ClusterName {
            server: cluster.server.clone(),
            description: cluster.client.name().to_owned(),
        })
    }

    fn uid(&self, release: &SelectedRelease) -> Option<String> {
        let connection = self.of(&release.id).ok()?;
        let read = || {
            let asked = connection
                .client()
                .get::<Value>("/api/v1/namespaces/kube-system");
            Some(
                connection.block_on(asked).ok()?["metadata"]["uid"]
                    .as_str()?
                    .to_owned(),
            )
        };
        connection.uid.get_or_init(read).clone()
    }

    fn live_objects(
        &self,
        release: &SelectedRelease,
        objects: &[Arc<Object>],
    ) -> Result<LiveObjects, Error> {
        let connection = self.of(&release.id)?;
        Ok(connection.block_on(LiveObjects::read(connection.client(), objects))?)
    }

    fn mark(
        &self,
        release: &SelectedRelease,
        object: &Object,
        marking: Marking<'_>,
    ) -> Result<(), Error> {
        let connection = self.of(&release.id)?;
        let client = connection.client();
        let marked = connection.block_on(async {
            match marking {
                Marking::Protect(receiver) => ownership::protect(client, object, receiver).await,
                Marking::Transfer(receiver) => ownership::transfer(client, object, receiver).await,
                Marking::Unprotect => ownership::unprotect(client, object).await,
                Marking::Keep => ownership::keep(client, object).await,
            }
        });
        marked.map_err(|cause| {
            let message = format!(
                "cannot mark {}, so that helm leaves it in place: {cause}",
                object.id
            );
            Error::new(message).with_kind(Error::from(cause).kind())
        })
    }

    fn apply_crds(
        &self,
        release: &SelectedRelease,
        definitions: &[Arc<Object>],
    ) -> Result<(), Error> {
        let connection = self.of(&release.id)?;
        Ok(connection.block_on(crds::apply(connection.client(), definitions))?)
    }

    fn render(
        &self,
        renderer: &Renderer,
        release: &SelectedRelease,
        prepared: &Prepared,
        upgrade_to: Option<u32>,
    ) -> Result<Rendered, Failed> {
        let connection = self.of(&release.id)?;
        let target = Target {
            cluster: Some(&connection.cluster),
            upgrade_to,
        };
        renderer.render(&release.state, release.declaration(), prepared, target)
    }

    fn repair(
        &self,
        release: &SelectedRelease,
        objects: &[Arc<Object>],
        method: Method,
    ) -> Result<(), Error> {
        let connection = self.of(&release.id)?;
        objects.iter().try_for_each(|object| {
            let repaired = connection.block_on(repair::object(
                connection.client(),
                &release.id,
                object,
                method,
            ));
            repaired.map_err(|cause| {
                Error::new(format!("cannot repair {}: {cause}", object.id))
                    .with_kind(ErrorKind::of(&cause))
            })
        })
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
        limit: Option<StuckLimit>,
    ) -> Result<Box<dyn Watch>, Error> {
        let connection = self.of(change.id())?;
        let (observer, runtime) = (&connection.observer, &connection.cluster.runtime);
        Ok(Box::new(PodWatch::start(
            observer, runtime, change, reporter, limit,
        )))
    }
}
