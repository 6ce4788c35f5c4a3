//! Work that helm can be spared, where the result is the same. Loading the OpenAPI schema to validate a
//! manifest takes about half of a small write, and `--create-namespace` loads it once more.

use davit_kube::path;
use davit_rollout::diff::{Method, Operation, is_built_in};
use davit_rollout::ownership;
use serde_json::Value;

use super::cluster::Connection;
use crate::apply::forecast::ReleaseChange;

/// helm's validator leaves an object to the API server if that checks the fields of its kind. It still
/// checks a `List` itself, and it may check a kind that an aggregated server has.
pub(super) fn may_skip_validation(connection: &Connection, change: &ReleaseChange) -> bool {
    let mut objects = change.manifest.objects().iter();
    change.is_manifest_known
        && !change.selected.has_values_only_helm_reads()
        && !change.manifest.may_have_list()
        && objects.all(|object| {
            is_built_in(&object.id.group)
                && object.body()["apiVersion"].is_string()
                && !object.id.kind.is_empty()
        })
        && connection.validates_fields()
}

/// Whether an install can do without `--create-namespace`.
///
/// On the server's side helm applies the label `name` even to a namespace that exists. That must not be
/// done to one that a release owns, since the apply would remove the labels that this release has set.
pub(super) fn has_namespace(
    connection: &Connection,
    change: &ReleaseChange,
    method: Method,
) -> bool {
    if change.operation() != Operation::Install || !change.selected.upgrade.create_namespace {
        return false;
    }
    let name = &change.id().namespace;
    let path = format!("/api/v1/namespaces/{}", path::segment(name));
    connection
        .block_on(connection.client().get::<Value>(&path))
        .is_ok_and(|live| {
            method != Method::ServerSide
                || live["metadata"]["labels"]["name"] == **name
                || ownership::owner(&live, change.id()).is_some()
        })
}
