//! Lists and edits helm's records in one cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use davit_kube::path::segment;
use davit_kube::{Client, Patch, unless_not_found};
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::record::{self, Driver, Record};
use super::revision::{Revision, Status};
use crate::ReleaseId;
use crate::labels::Labels;
use crate::manifest::{Manifest, Object};

/// Up to this many namespaces are read one by one, which spares the server a scan of them all.
const FEW_NAMESPACES: usize = 4;
const PARALLEL_READS: usize = 8;
/// A page holds two records for each release that is asked for, and this many more. So the number of
/// requests does not grow with the releases, while other people's records never fill the memory.
const PAGE_MARGIN: usize = 250;
/// More names would make too long a URL; they are then picked out of the answer.
const NAMES_IN_SELECTOR: usize = 64;

/// Why stored releases could not be read or changed. Retrying makes no sense.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Listing failed.
    #[error("cannot read the releases in {scope}: {error}")]
    List {
        /// A namespace, or the whole cluster.
        scope: String,
        /// The cause.
        error: davit_kube::Error,
    },
    /// A record is damaged.
    #[error("{record} is not a helm release: {problem}")]
    Decode {
        /// The object that holds it.
        record: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// Rewriting a record failed.
    #[error("cannot update {record}: {error}")]
    Update {
        /// The object that holds it.
        record: String,
        /// The cause.
        error: davit_kube::Error,
    },
}

/// helm's storage in one cluster.
#[derive(Clone)]
pub struct Store {
    pub(super) client: Client,
    pub(super) driver: Driver,
}

/// Release names by namespace.
type Wanted<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl Store {
    /// The storage of the cluster that `client` talks to.
    pub fn new(client: Client, driver: Driver) -> Self {
        Self { client, driver }
    }

    /// The kind of object that holds the records.
    pub fn driver(&self) -> Driver {
        self.driver
    }

    /// The latest revision of each release, in the order given. Makes one request for each
    /// namespace, or one in all where there are many and the user may list them together. Releases
    /// without a deployed revision cost a second round.
    pub async fn latest(
        &self,
        releases: &[&ReleaseId],
    ) -> Result<Vec<Option<Arc<Revision>>>, StoreError> {
        let namespaces: BTreeSet<_> = releases.iter().map(|id| &id.namespace).collect();
        let at_once = namespaces.len() > FEW_NAMESPACES;
        // Most records are superseded, and those matter only where nothing is deployed.
        let mut records = self
            .list_wanted(releases, "status!=superseded", at_once)
            .await?;
        let mut latest = self.decode_all(&mut records, releases);
        let is_settled = |latest: &Revision| {
            matches!(latest.base().status, Status::Deployed | Status::Uninstalled)
        };
        let places: Vec<_> = (0..releases.len())
            .filter(|&place| !latest[place].as_deref().is_some_and(is_settled))
            .collect();
        let unsettled: Vec<_> = places.iter().map(|&place| releases[place]).collect();
        let superseded = self
            .list_wanted(&unsettled, "status=superseded", at_once)
            .await?;
        if !superseded.is_empty() {
            records.extend(superseded);
            for (place, revision) in places
                .into_iter()
                .zip(self.decode_all(&mut records, &unsettled))
            {
                latest[place] = revision;
            }
        }
        Ok(latest)
    }

    fn decode_all(
        &self,
        records: &mut [Record],
        releases: &[&ReleaseId],
    ) -> Vec<Option<Arc<Revision>>> {
        records.sort_by_key(|record| Reverse(record.number()));
        let mut histories: HashMap<_, Vec<&Record>> = HashMap::new();
        for record in &*records {
            histories.entry(record.release()).or_default().push(record);
        }
        let latest = |id: &&ReleaseId| {
            self.decode(histories.get(&(id.namespace.as_str(), id.name.as_str()))?)
                .map(Arc::new)
        };
        releases.par_iter().map(latest).collect()
    }

    /// The latest revision of a history that begins with the newest record.
    fn decode(&self, history: &[&Record]) -> Option<Revision> {
        let mut records = history.iter();
        let mut latest = records.find_map(|record| record.revision(self.driver))?;
        if latest.status != Status::Deployed {
            let has_succeeded =
                |record: &&Record| matches!(record.status(), Status::Deployed | Status::Superseded);
            latest.has_succeeded |= history.iter().any(has_succeeded);
            let mut deployed = records.filter(|record| record.status() == Status::Deployed);
            latest.deployed = deployed
                .find_map(|record| record.revision(self.driver))
                .map(Arc::new);
        }
        Some(latest)
    }

    async fn list_wanted(
        &self,
        releases: &[&ReleaseId],
        status: &str,
        at_once: bool,
    ) -> Result<Vec<Record>, StoreError> {
        let mut wanted = Wanted::new();
        for id in releases {
            wanted.entry(&id.namespace).or_default().insert(&id.name);
        }
        let wanted = &wanted;
        if at_once && !wanted.is_empty() {
            match self.list(None, wanted, status).await {
                Err(StoreError::List { error, .. }) if error.is_forbidden() => {}
                listed => return listed,
            }
        }
        let lists: Vec<_> = wanted
            .keys()
            .map(|namespace| self.list(Some(namespace), wanted, status))
            .collect();
        stream::iter(lists)
            .buffer_unordered(PARALLEL_READS)
            .try_concat()
            .await
    }

    async fn list(
        &self,
        namespace: Option<&str>,
        wanted: &Wanted<'_>,
        status: &str,
    ) -> Result<Vec<Record>, StoreError> {
        let in_scope = wanted
            .iter()
            .filter(|(name, _)| namespace.is_none_or(|only| only == **name));
        let names: BTreeSet<&str> = in_scope.flat_map(|(_, names)| names).copied().collect();
        let mut selector = format!("owner=helm,{status}");
        if names.len() <= NAMES_IN_SELECTOR {
            selector += &format!(",name in ({})", Vec::from_iter(names).join(","));
        }
        let keep_wanted = |kept: &mut Vec<Record>, record: Record| {
            let (namespace, name) = record.release();
            if wanted
                .get(namespace)
                .is_some_and(|names| names.contains(name))
            {
                kept.push(record);
            }
        };
        let limit =
            (PAGE_MARGIN + 2 * wanted.values().map(BTreeSet::len).sum::<usize>()).to_string();
        let (path, query) = (
            self.driver.path(namespace),
            [("labelSelector", &*selector), ("limit", &limit)],
        );
        let listed = self.client.list_into(&path, &query, keep_wanted).await;
        listed.map_err(|error| StoreError::List {
            scope: namespace.map_or("the cluster".to_owned(), |name| format!("namespace {name}")),
            error,
        })
    }

    /// Marks an unfinished revision `failed`, so that helm will upgrade the release again. Changes
    /// nothing else, and nothing at all if the revision has been finished meanwhile.
    pub async fn mark_failed(&self, id: &ReleaseId, number: u32) -> Result<(), StoreError> {
        self.update(id, number, |object| {
            record::mark_failed(object, self.driver)
        })
        .await
    }

    /// Makes these the objects in the manifest of a revision, which helm takes for the old state. That is
    /// the only way to keep an uninstall from deleting an object, and to let a rollback adopt one.
    pub async fn set_objects(
        &self,
        id: &ReleaseId,
        number: u32,
        objects: &[Arc<Object>],
    ) -> Result<(), StoreError> {
        let stream = Manifest::stream_of(objects);
        self.update(id, number, |object| {
            record::replace_manifest(object, self.driver, &stream).map(|()| true)
        })
        .await
    }

    /// The revision with this number, if helm still has it.
    pub async fn revision(
        &self,
        id: &ReleaseId,
        number: u32,
    ) -> Result<Option<Revision>, davit_kube::Error> {
        let record = self
            .client
            .find::<Record>(&self.place(id, number).1)
            .await?;
        Ok(record.and_then(|record| record.revision(self.driver)))
    }

    /// Sets labels on the record of a revision, and makes no new one.
    pub async fn set_labels(
        &self,
        id: &ReleaseId,
        number: u32,
        labels: &Labels,
    ) -> Result<(), StoreError> {
        let (record, path) = self.place(id, number);
        let patch = json!({"metadata": {"labels": labels}});
        let patched = unless_not_found(self.client.patch(&path, Patch::Merge, &patch).await);
        patched
            .map(drop)
            .map_err(|error| StoreError::Update { record, error })
    }

    /// The name of a revision's record, and its path.
    fn place(&self, id: &ReleaseId, number: u32) -> (String, String) {
        let record = format!("sh.helm.release.v1.{}.v{number}", id.name);
        let path = format!(
            "{}/{}",
            self.driver.path(Some(&id.namespace)),
            segment(&record)
        );
        (record, path)
    }

    /// `edit` returns whether it has changed the record.
    async fn update(
        &self,
        id: &ReleaseId,
        number: u32,
        edit: impl Fn(&mut Value) -> Result<bool, &'static str>,
    ) -> Result<(), StoreError> {
        let (record, path) = self.place(id, number);
        let failed = |error| StoreError::Update {
            record: record.clone(),
            error,
        };
        let mut attempts = 1..3;
        loop {
            let Some(mut object) = self.client.find::<Value>(&path).await.map_err(failed)? else {
                return Ok(());
            };
            let changed = edit(&mut object).map_err(|problem| StoreError::Decode {
                record: record.clone(),
                problem,
            })?;
            if !changed {
                return Ok(());
            }
            match self.client.replace(&path, &object).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                written => return written.map(drop).map_err(failed),
            }
        }
    }
}
