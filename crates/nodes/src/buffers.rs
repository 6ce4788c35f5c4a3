//! Reads the CapacityBuffers of a cluster, with the pods that they keep room for.

use davit_api::CapacityBuffer;
use davit_api::convert::{BufferSource, buffer_pods};
use davit_capacity::PodGroup;
use futures::future::try_join_all;
use kube::ResourceExt;

use crate::cluster::{Cluster, ClusterError};

pub(crate) struct Buffer {
    pub(crate) object: CapacityBuffer,
    /// The error says why it keeps no room.
    pub(crate) pods: Result<PodGroup, String>,
}

/// `None` without the right to list them.
pub(crate) async fn read(cluster: &dyn Cluster) -> Result<Option<Vec<Buffer>>, ClusterError> {
    let Some(objects) = cluster.capacity_buffers().await? else {
        return Ok(None);
    };
    let buffers = objects.into_iter().map(|object| resolve(cluster, object));
    try_join_all(buffers).await.map(Some)
}

async fn resolve(cluster: &dyn Cluster, object: CapacityBuffer) -> Result<Buffer, ClusterError> {
    let pods = match BufferSource::of(&object, &object.namespace().unwrap_or_default()) {
        Err(error) => Err(error.to_string()),
        Ok(source) => match cluster.buffer_source(&source).await {
            Ok(found) => {
                let template = found.pointer(source.template_pointer()).cloned();
                let replicas = found["spec"]["replicas"].as_u64().unwrap_or(1) as u32;
                davit_api::decode(template.unwrap_or_default())
                    .and_then(|template| buffer_pods(&object, &source, template, replicas))
                    .map_err(|error| error.to_string())
            }
            Err(ClusterError::NotFound) => {
                Err(format!("there is no {} {}", source.kind, source.name))
            }
            Err(error) => return Err(error),
        },
    };
    Ok(Buffer { object, pods })
}

/// The pods of those that keep any room.
pub(crate) fn pods(buffers: &[Buffer]) -> Vec<PodGroup> {
    let valid = buffers
        .iter()
        .filter_map(|buffer| buffer.pods.as_ref().ok());
    valid.filter(|pods| pods.count > 0).cloned().collect()
}
