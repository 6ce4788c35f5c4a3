//! The id of a run, which labels its NodeClaims and names its Lease.

/// An id that no other run has.
pub(super) fn new_run_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
