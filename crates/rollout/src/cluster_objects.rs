//! The objects of a release as they are in the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use davit_kube::{Client, Discovery, Error, ErrorKind};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::manifest::{Object, ObjectId};

const PARALLEL_READS: usize = 8;

/// What the cluster has of one object.
#[derive(Clone, Copy)]
pub enum Live<'a> {
    /// The object, as the API server gave it.
    Present(&'a Value),
    /// There is no such object, or not even its kind.
    Absent,
    /// It was not read, or the API server would not say.
    Unknown,
}

impl<'a> Live<'a> {
    /// Whether the API server has said if it exists.
    pub fn is_known(self) -> bool {
        !matches!(self, Self::Unknown)
    }

    /// The object, if it is known to exist.
    pub fn present(self) -> Option<&'a Value> {
        match self {
            Self::Present(object) => Some(object),
            Self::Absent | Self::Unknown => None,
        }
    }
}

/// Objects that were read at one time. They may hold secrets, so there is no `Debug`.
#[derive(Clone, Default)]
pub struct LiveObjects(HashMap<ObjectId, Option<Arc<Value>>>);

impl LiveObjects {
    /// Reads the objects side by side. One that the user may not read, or whose API is down, is left
    /// unknown. Only a cluster that cannot be reached is an error.
    pub async fn read(client: &Client, objects: &[Arc<Object>]) -> Result<Self, Error> {
        if objects.is_empty() {
            return Ok(Self::default());
        }
        let served = &client.discovery().await?;
        // A conversion webhook that is down must not hold up the upgrade that mends it.
        let client = &client.with_brief_retries();
        let reads: Vec<_> = objects
            .iter()
            .map(|object| read_one(client, served, object))
            .collect();
        let read: Vec<_> = stream::iter(reads)
            .buffer_unordered(PARALLEL_READS)
            .try_collect()
            .await?;
        Ok(read.into_iter().flatten().collect())
    }

    /// Adds what another read has found.
    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// What is known of an object.
    pub fn get(&self, id: &ObjectId) -> Live<'_> {
        match self.0.get(&id.first()) {
            Some(Some(object)) => Live::Present(object),
            Some(None) => Live::Absent,
            None => Live::Unknown,
        }
    }
}

impl FromIterator<(ObjectId, Option<Value>)> for LiveObjects {
    /// `None` stands for an object that does not exist.
    fn from_iter<I: IntoIterator<Item = (ObjectId, Option<Value>)>>(objects: I) -> Self {
        let entry = |(id, object): (ObjectId, Option<Value>)| (id.first(), object.map(Arc::new));
        Self(objects.into_iter().map(entry).collect())
    }
}

/// Where an object is served. If its own API version is gone, another version of its kind will do.
pub(crate) fn path_of(served: &Discovery, object: &Object) -> Option<String> {
    let id = &object.id;
    let resource = served
        .resource(object.text_at("/apiVersion")?, &id.kind)
        .or_else(|| served.versions_of(&id.group, &id.kind).pop())?;
    Some(resource.object(&id.namespace, object.text_at("/metadata/name")?))
}

async fn read_one(
    client: &Client,
    served: &Discovery,
    object: &Object,
) -> Result<Option<(ObjectId, Option<Value>)>, Error> {
    let Some(path) = path_of(served, object) else {
        let is_down = |version| served.unavailable.contains(version);
        let is_known = !object.text_at("/apiVersion").is_none_or(is_down);
        return Ok(is_known.then(|| (object.id.clone(), None)));
    };
    match client.find::<Value>(&path).await {
        Ok(found) => Ok(Some((object.id.clone(), found))),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Unreachable | ErrorKind::Interrupted
            ) =>
        {
            Err(error)
        }
        Err(error) => {
            tracing::debug!("{} is not read: {error}", object.id);
            Ok(None)
        }
    }
}
