//! Stopping a run from outside, as Ctrl-C does.

use davit_exec::Stop;

/// Cancels a run. Clones cancel the same run.
#[derive(Clone)]
pub struct Cancellation {
    /// Ends helm, and the hooks that run before it.
    pub(super) work: Stop,
    /// Ends the `postsync` and `cleanup` hooks, which outlast the first request to cancel.
    pub(super) cleanup: Stop,
}

impl Default for Cancellation {
    fn default() -> Self {
        let cleanup = Stop::new();
        Self {
            work: cleanup.branch(),
            cleanup,
        }
    }
}

impl Cancellation {
    /// After the first call nothing new starts, and helm is asked to stop cleanly. The second call
    /// kills helm and the hooks.
    pub fn cancel(&self) {
        if self.is_cancelled() {
            self.cleanup.kill()
        } else {
            self.work.terminate()
        }
    }

    /// Whether [`Cancellation::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.work.is_stopped()
    }
}
