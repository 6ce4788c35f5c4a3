//! Changes the objects of machine pools, and sends nothing where nothing changes.

use std::sync::Arc;

use davit_api::names::finalizer;
use davit_api::{DavitMachine, DavitMachinePool, MachinePool};
use kube::{Resource, ResourceExt};

use crate::cluster::{ClusterError, Key, Object, Write};
use crate::context::Context;
use crate::state::MachinePools;

/// A kind that the pool engine writes.
pub(super) trait Writable: Resource + Clone + PartialEq {
    fn latest(index: &MachinePools, key: &Key) -> Option<Arc<Self>>;
    fn into_object(self) -> Object;
}

macro_rules! writable {
    ($($kind:ident in $field:ident),+) => {$(
        impl Writable for $kind {
            fn latest(index: &MachinePools, key: &Key) -> Option<Arc<Self>> {
                index.$field.get(key).cloned()
            }

            fn into_object(self) -> Object {
                Object::$kind(Box::new(self))
            }
        }
    )+};
}

writable!(MachinePool in pools, DavitMachinePool in infrastructure, DavitMachine in machines);

/// Which part of an object a change is to.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Body,
    Status,
}

/// Changes the latest version of this very object, so that one pass may write it several times.
pub(super) async fn edit<K: Writable>(
    context: &Context,
    object: &K,
    part: Part,
    change: impl FnOnce(&mut K),
) -> Result<(), ClusterError> {
    let latest = K::latest(&context.state().machine_pools, &Key::of(object.meta()));
    let latest = latest.filter(|latest| latest.meta().uid == object.meta().uid);
    let old = latest.ok_or(ClusterError::NotFound)?;
    let mut new = K::clone(&old);
    change(&mut new);
    if new == *old {
        return Ok(());
    }
    let (old, new) = (K::clone(&old).into_object(), new.into_object());
    let write = match part {
        Part::Body => Write::Body(&old, &new),
        Part::Status => Write::Status(&old, &new),
    };
    context.write(write).await
}

pub(super) fn has_finalizer(object: &impl Resource) -> bool {
    (object.finalizers().iter()).any(|own| own == finalizer::MACHINE_POOL)
}

/// Adds the finalizer that keeps an object until its machines have ended, unless it is being
/// deleted already.
pub(super) fn add_finalizer(object: &mut impl Resource) {
    if !has_finalizer(object) && object.meta().deletion_timestamp.is_none() {
        object.finalizers_mut().push(finalizer::MACHINE_POOL.into());
    }
}

/// Takes the finalizer off, so that a deleted object can go.
pub(super) async fn remove_finalizer<K: Writable>(
    context: &Context,
    object: &K,
) -> Result<(), ClusterError> {
    let released = edit(context, object, Part::Body, |object| {
        if has_finalizer(object) {
            (object.finalizers_mut()).retain(|own| own != finalizer::MACHINE_POOL);
        }
    });
    match released.await {
        Err(ClusterError::NotFound) => Ok(()),
        result => result,
    }
}
