//! Telling running programs to end.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};

/// How often a wait looks whether it is to stop.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// A cancellation token for child processes. Stopping it signals the programs that were started with
/// it, and keeps further ones from starting.
///
/// Clones share one token.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    signal: Option<Signal>,
    running: Vec<Target>,
    branches: Vec<Weak<Mutex<State>>>,
}

impl Stop {
    /// A token that is not stopped.
    pub fn new() -> Self {
        Self::default()
    }

    /// A child token: it stops when this one does, and stopping it leaves this one running.
    #[must_use]
    pub fn branch(&self) -> Self {
        let mut state = self.0.lock();
        let branch = Arc::new(Mutex::new(State {
            signal: state.signal,
            ..State::default()
        }));
        state.branches.retain(|other| other.strong_count() > 0);
        state.branches.push(Arc::downgrade(&branch));
        Self(branch)
    }

    /// Sends SIGTERM, on which helm marks its revision failed and exits.
    pub fn terminate(&self) {
        self.send(Signal::TERM);
    }

    /// Sends SIGKILL.
    pub fn kill(&self) {
        self.send(Signal::KILL);
    }

    /// Whether [`Stop::terminate`] or [`Stop::kill`] was called, on this token or a parent.
    pub fn is_stopped(&self) -> bool {
        self.0.lock().signal.is_some()
    }

    /// Sleeps, but no longer than until the token is stopped.
    pub fn sleep(&self, length: Duration) {
        let end = Instant::now() + length;
        while Instant::now() < end && !self.is_stopped() {
            std::thread::sleep(POLL);
        }
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.0.lock().signal == Some(Signal::KILL)
    }

    fn send(&self, signal: Signal) {
        let mut state = self.0.lock();
        if state.signal != Some(Signal::KILL) {
            state.signal = Some(signal);
        }
        for target in &state.running {
            target.signal(signal);
        }
        for branch in state.branches.iter().filter_map(Weak::upgrade) {
            Self(branch).send(signal);
        }
    }

    /// Lets this token signal a child until the result is dropped. The child must not be reaped before
    /// then, or its process id could be another program's.
    pub(crate) fn register(&self, target: Target) -> Registration<'_> {
        let mut state = self.0.lock();
        state.running.push(target);
        if let Some(signal) = state.signal {
            target.signal(signal);
        }
        Registration { stop: self, target }
    }
}

/// A running child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) pid: Pid,
    pub(crate) leads_group: bool,
}

impl Target {
    fn signal(self, signal: Signal) {
        let sent = if self.leads_group {
            rustix::process::kill_process_group(self.pid, signal)
        } else {
            rustix::process::kill_process(self.pid, signal)
        };
        if let Err(cause) = sent {
            tracing::debug!("cannot signal process {}: {cause}", self.pid);
        }
    }
}

pub(crate) struct Registration<'a> {
    stop: &'a Stop,
    target: Target,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let running = &mut self.stop.0.lock().running;
        running.retain(|&target| target != self.target);
    }
}
