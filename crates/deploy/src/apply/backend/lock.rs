//! Holding a release's Lease from blocking code.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use davit_exec::Stop;
use davit_kube::Client;
use davit_rollout::lease::{Lease, LeaseError, Loss, Succession};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::traits::{Lock, LockAttempt};
use crate::Error;
use crate::apply::release::SelectedRelease;

/// How long helm may take to stop once the Lease is lost. Another run may soon be writing.
const GRACE: Duration = Duration::from_secs(5);

/// What becomes of a Lease that is no longer renewed.
enum Disposal {
    Delete,
    /// See [`Lock::abandon`].
    Abandon,
}

struct HeldLease {
    succession: Succession,
    loss: Arc<OnceLock<Loss>>,
    /// The task that renews the Lease, and the channel that ends it. `None` once it has ended.
    renewer: Option<(oneshot::Sender<Disposal>, JoinHandle<()>)>,
    runtime: Handle,
}

pub(super) fn take(
    client: &Client,
    runtime: &Handle,
    release: &SelectedRelease,
    stop: &Stop,
    waiting: &dyn Fn(&str),
) -> Result<LockAttempt, Error> {
    let taken = runtime.block_on(Lease::acquire(client, &release.id, |holder| {
        waiting(holder);
        !stop.is_stopped()
    }));
    let lease = match taken {
        Ok(Some(lease)) => lease,
        Ok(None) => return Ok(LockAttempt::Stopped),
        Err(LeaseError::NoNamespace) => return Ok(LockAttempt::NoNamespace),
        Err(LeaseError::Forbidden(cause)) => return Ok(LockAttempt::Forbidden(cause.to_string())),
        Err(error) => return Err(Error::new(error.to_string())),
    };
    let (succession, loss) = (lease.succession(), Arc::new(OnceLock::new()));
    let (end, ended) = oneshot::channel();
    // A release may own its namespace, and then uninstalling it deletes the Lease too.
    let may_vanish = !release.is_wanted;
    let renewer = runtime.spawn(renew(
        lease,
        ended,
        may_vanish,
        stop.clone(),
        Arc::clone(&loss),
    ));
    Ok(LockAttempt::Held(Box::new(HeldLease {
        succession,
        loss,
        renewer: Some((end, renewer)),
        runtime: runtime.clone(),
    })))
}

impl HeldLease {
    fn end(&mut self, disposal: Disposal) {
        if let Some((end, renewer)) = self.renewer.take() {
            // After a loss the task has ended by itself, so neither result matters.
            let _ = end.send(disposal);
            let _ = self.runtime.block_on(renewer);
        }
    }
}

impl Lock for HeldLease {
    fn succession(&self) -> &Succession {
        &self.succession
    }

    fn loss(&self) -> Option<String> {
        self.loss.get().map(ToString::to_string)
    }

    fn abandon(mut self: Box<Self>) {
        self.end(Disposal::Abandon);
    }
}

impl Drop for HeldLease {
    fn drop(&mut self) {
        self.end(Disposal::Delete);
    }
}

/// Renews the Lease until `ended`. If it is lost before that, helm is stopped.
async fn renew(
    mut lease: Lease,
    mut ended: oneshot::Receiver<Disposal>,
    may_vanish: bool,
    stop: Stop,
    lost: Arc<OnceLock<Loss>>,
) {
    let loss = tokio::select! {
        disposal = &mut ended => {
            return match disposal {
                Ok(Disposal::Abandon) => lease.abandon().await,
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
    if tokio::time::timeout(GRACE, ended).await.is_err() {
        stop.kill();
    }
}
