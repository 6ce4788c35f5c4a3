//! The one loop that runs helm again.

use davit_exec::Stop;

use super::backend::{CallError, Releases};

/// Calls `attempt` until it succeeds, fails in a way that is not transient, the retries are used up,
/// or `stop` is triggered. `attempt` is told whether it is a retry, and `announce` hears of each error
/// that leads to one.
pub(super) fn retry<T>(
    releases: &dyn Releases,
    stop: &Stop,
    is_transient: impl Fn(&CallError) -> bool,
    announce: impl Fn(&CallError),
    mut attempt: impl FnMut(bool) -> Result<T, CallError>,
) -> Result<T, CallError> {
    let mut result = attempt(false);
    for pause in releases.retry_pauses() {
        match &result {
            // The API server has just answered the read that found this out, so no pause is needed.
            Err(CallError::Unrecorded) => {}
            Err(error) if is_transient(error) => {
                announce(error);
                stop.sleep(pause);
            }
            _ => break,
        }
        if stop.is_stopped() {
            break;
        }
        result = attempt(true);
    }
    result
}
