//! Holding a release's Lease from blocking code.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use davit_exec::Stop;
use davit_rollout::lease::{Lease, LeaseError, Loss, Succession};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::subject::Subject;

/// How long helm may take to stop once the Lease is lost. Another run may soon be writing.
const GRACE: Duration = Duration::from_secs(5);
const STOP_POLL: Duration = Duration::from_millis(50);

/// A Lease that is renewed in the background, and released when this is dropped.
pub(super) struct Lock {
    pub(super) succession: Succession,
    loss: Arc<OnceLock<Loss>>,
    keeper: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    runtime: Handle,
}

impl Lock {
    /// Waits for the Lease, or gives `None` once `stop` is pulled. Losing the Lease pulls `stop`.
    pub(super) fn take(
        subject: &Subject,
        stop: &Stop,
        waiting: impl Fn(&str),
    ) -> Result<Option<Self>, LeaseError> {
        let site = &subject.site;
        let taken = site.wait(Lease::acquire(&site.api, &subject.id, |holder| {
            waiting(holder);
            !stop.is_stopped()
        }));
        let Some(lease) = taken? else { return Ok(None) };
        let (succession, loss) = (lease.succession(), Arc::new(OnceLock::new()));
        let (release, released) = oneshot::channel();
        // A release may own its namespace, and then uninstalling takes the Lease along.
        let may_vanish = subject.inputs.is_none();
        let runtime = site.cluster.runtime.clone();
        let keeper = runtime.spawn(keep(
            lease,
            released,
            may_vanish,
            stop.clone(),
            Arc::clone(&loss),
        ));
        Ok(Some(Self {
            succession,
            loss,
            keeper: Some((release, keeper)),
            runtime,
        }))
    }

    pub(super) fn loss(&self) -> Option<&Loss> {
        self.loss.get()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((release, keeper)) = self.keeper.take() {
            drop(release);
            // The keeper ends by itself in any case, and has nothing to tell.
            let _ = self.runtime.block_on(keeper);
        }
    }
}

async fn keep(
    mut lease: Lease,
    mut released: oneshot::Receiver<()>,
    may_vanish: bool,
    stop: Stop,
    lost: Arc<OnceLock<Loss>>,
) {
    let loss = tokio::select! {
        _ = &mut released => None,
        loss = lease.hold() => Some(loss),
    };
    match loss {
        None => lease.release().await,
        Some(Loss::Deleted) if may_vanish => {}
        Some(loss) => {
            lost.get_or_init(|| loss);
            stop.terminate();
            if tokio::time::timeout(GRACE, released).await.is_err() {
                stop.kill();
            }
        }
    }
}

/// Sleeps, but no longer than until `stop` is pulled.
pub(super) fn pause(length: Duration, stop: &Stop) {
    let end = std::time::Instant::now() + length;
    while std::time::Instant::now() < end && !stop.is_stopped() {
        std::thread::sleep(STOP_POLL);
    }
}
