//! Holding a release's Lease from blocking code.

use std::cell::Cell;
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

/// What becomes of a Lease at the end of a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parting {
    Release,
    /// The release may be unfinished, and the next run should know that it was ours.
    Abandon,
}

/// A Lease that is renewed in the background, and let go when this is dropped.
pub(super) struct Lock {
    pub(super) succession: Succession,
    pub(super) parting: Cell<Parting>,
    loss: Arc<OnceLock<Loss>>,
    keeper: Option<(oneshot::Sender<Parting>, JoinHandle<()>)>,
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
            parting: Cell::new(Parting::Release),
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
            // The keeper may have ended by itself, and has nothing to tell.
            let _ = release.send(self.parting.get());
            let _ = self.runtime.block_on(keeper);
        }
    }
}

async fn keep(
    mut lease: Lease,
    mut released: oneshot::Receiver<Parting>,
    may_vanish: bool,
    stop: Stop,
    lost: Arc<OnceLock<Loss>>,
) {
    let loss = tokio::select! {
        parting = &mut released => {
            return match parting {
                Ok(Parting::Abandon) => lease.abandon().await,
                _ => lease.release().await,
            };
        }
        loss = lease.hold() => loss,
    };
    if may_vanish && matches!(loss, Loss::Deleted) {
        return;
    }
    lost.get_or_init(|| loss);
    stop.terminate();
    if tokio::time::timeout(GRACE, released).await.is_err() {
        stop.kill();
    }
}
