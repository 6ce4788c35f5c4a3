//! The releases that helm has stored, read straight from the cluster.

mod record;
mod revision;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use davit_kube::Client;
use davit_kube::path::segment;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use serde_json::Value;

use self::record::Record;
pub use self::revision::{Revision, Status};
use crate::ReleaseId;

/// Up to this many namespaces are read one by one, which spares the server a scan of them all.
const FEW_NAMESPACES: usize = 4;
const PARALLEL_READS: usize = 8;
/// A record can take a megabyte, and a whole page is in memory.
const PAGE_SIZE: &str = "250";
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
    #[error("cannot mark {record} as failed: {error}")]
    Mark {
        /// The object that holds it.
        record: String,
        /// The cause.
        error: davit_kube::Error,
    },
}

/// The kind of object in which helm keeps revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Secrets, the default.
    Secrets,
    /// ConfigMaps.
    ConfigMaps,
}

impl Driver {
    /// The driver for a value of `HELM_DRIVER`, unless it keeps releases outside the cluster.
    pub fn from_setting(value: &str) -> Option<Self> {
        match value {
            "" | "secret" | "secrets" => Some(Self::Secrets),
            "configmap" | "configmaps" => Some(Self::ConfigMaps),
            _ => None,
        }
    }

    fn path(self, namespace: Option<&str>) -> String {
        let scope = namespace
            .map(|name| format!("/namespaces/{}", segment(name)))
            .unwrap_or_default();
        match self {
            Self::Secrets => format!("/api/v1{scope}/secrets"),
            Self::ConfigMaps => format!("/api/v1{scope}/configmaps"),
        }
    }
}

/// helm's storage in one cluster.
#[derive(Clone)]
pub struct Store {
    client: Client,
    driver: Driver,
}

/// Release names by namespace.
type Wanted<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl Store {
    /// The storage of the cluster that `client` talks to.
    pub fn new(client: Client, driver: Driver) -> Self {
        Self { client, driver }
    }

    /// The latest revision of each release, in the order given. Makes one request for each
    /// namespace, or one in all where there are many and the user may list them together.
    pub async fn latest(
        &self,
        releases: &[&ReleaseId],
    ) -> Result<Vec<Option<Arc<Revision>>>, StoreError> {
        let mut wanted = Wanted::new();
        for id in releases {
            wanted.entry(&id.namespace).or_default().insert(&id.name);
        }
        let records = self.list_wanted(&wanted).await?;
        let by_name: HashMap<_, _> = records
            .iter()
            .map(|record| (record.release(), record))
            .collect();
        releases
            .par_iter()
            .map(|id| {
                let record = by_name.get(&(id.namespace.as_str(), id.name.as_str()));
                record
                    .map(|record| record.revision(self.driver).map(Arc::new))
                    .transpose()
            })
            .collect()
    }

    async fn list_wanted(&self, wanted: &Wanted<'_>) -> Result<Vec<Record>, StoreError> {
        if wanted.len() > FEW_NAMESPACES {
            match self.list(None, wanted).await {
                Err(StoreError::List { error, .. }) if error.is_forbidden() => {}
                listed => return listed,
            }
        }
        let lists: Vec<_> = wanted
            .keys()
            .map(|namespace| self.list(Some(namespace), wanted))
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
    ) -> Result<Vec<Record>, StoreError> {
        let in_scope = wanted
            .iter()
            .filter(|(name, _)| namespace.is_none_or(|only| only == **name));
        let names: BTreeSet<&str> = in_scope.flat_map(|(_, names)| names).copied().collect();
        let mut selector = "owner=helm,status!=superseded".to_owned();
        if names.len() <= NAMES_IN_SELECTOR {
            selector += &format!(",name in ({})", Vec::from_iter(names).join(","));
        }
        let keep_latest = |latest: &mut HashMap<(String, String), Record>, record: Record| {
            let (namespace, name) = record.release();
            let key = (namespace.to_owned(), name.to_owned());
            if wanted
                .get(namespace)
                .is_some_and(|names| names.contains(name))
                && latest
                    .get(&key)
                    .is_none_or(|known| known.number() < record.number())
            {
                latest.insert(key, record);
            }
        };
        let (path, query) = (
            self.driver.path(namespace),
            [("labelSelector", &*selector), ("limit", PAGE_SIZE)],
        );
        let listed = self.client.list_into(&path, &query, keep_latest).await;
        let latest = listed.map_err(|error| StoreError::List {
            scope: namespace.map_or("the cluster".to_owned(), |name| format!("namespace {name}")),
            error,
        })?;
        Ok(latest.into_values().collect())
    }

    /// Marks an unfinished revision `failed`, so that helm will upgrade the release again. Changes
    /// nothing else, and nothing at all if the revision has been finished meanwhile.
    pub async fn mark_failed(&self, id: &ReleaseId, number: u32) -> Result<(), StoreError> {
        let record = format!("sh.helm.release.v1.{}.v{number}", id.name);
        let path = format!(
            "{}/{}",
            self.driver.path(Some(&id.namespace)),
            segment(&record)
        );
        let failed = |error| StoreError::Mark {
            record: record.clone(),
            error,
        };
        let mut attempts = 1..3;
        loop {
            let Some(mut object) = self.client.find::<Value>(&path).await.map_err(failed)? else {
                return Ok(());
            };
            let changed = record::mark_failed(&mut object, self.driver).map_err(|problem| {
                StoreError::Decode {
                    record: record.clone(),
                    problem,
                }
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
