//! The spare room that CapacityBuffers keep once the deploy is done.

use davit_api::CapacityBuffer;
use davit_api::convert::{BufferSource, buffer_pods};
use davit_capacity::PodGroup;

use super::caveats::Caveats;
use super::object::SourcedObject;
use super::store::ObjectStore;
use super::workload::Workload;
use super::{kinds, template};
use crate::Error;

/// A CapacityBuffer, with the pods that it keeps room for.
pub(super) struct Buffer<'a> {
    pub(super) object: &'a SourcedObject,
    pub(super) pods: PodGroup,
}

/// A mistake in one of the deploy's own buffers is an error. One in the cluster keeps no room.
pub(super) fn of<'a>(
    store: &ObjectStore<'a>,
    workloads: &[Workload<'_>],
    caveats: &mut Caveats,
) -> Result<Vec<Buffer<'a>>, Error> {
    let mut buffers = Vec::new();
    for object in store.after(kinds::CAPACITY_BUFFER) {
        match read(store, workloads, object) {
            Ok(Some(pods)) => buffers.extend((pods.count > 0).then_some(Buffer { object, pods })),
            Ok(None) => caveats.not_counted(
                "The spare room of CapacityBuffers whose pod template was not seen",
                [object.id()],
            ),
            Err(error) if store.is_desired(object) => return Err(error),
            Err(_) => caveats.assume("That invalid CapacityBuffers keep no room", [object.id()]),
        }
    }
    Ok(buffers)
}

/// `None` if the object that it refers to is not known.
fn read(
    store: &ObjectStore<'_>,
    workloads: &[Workload<'_>],
    object: &SourcedObject,
) -> Result<Option<PodGroup>, Error> {
    let buffer: CapacityBuffer = object.decode()?;
    let source =
        BufferSource::of(&buffer, &object.namespace).map_err(|error| object.error(error))?;
    let Some(found) = store.find((source.group, source.kind), &source.namespace, &source.name)
    else {
        return Ok(None);
    };
    let replicas = match workloads.iter().find(|workload| workload.id == found.id()) {
        Some(workload) => workload.replicas,
        None => found.count("/spec/replicas")?.unwrap_or(1),
    };
    let pods = buffer_pods(&buffer, &source, template::read(found)?, replicas);
    pods.map(Some).map_err(|error| object.error(error))
}
