//! Telling running programs to end.

use std::sync::{Arc, Mutex, Weak};

use rustix::process::{Pid, Signal};

use crate::lock;

/// A cord that ends the programs started with it, and keeps further ones from starting.
///
/// Clones are the same cord.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    signal: Option<Signal>,
    running: Vec<Pid>,
    branches: Vec<Weak<Mutex<State>>>,
}

impl Stop {
    /// A cord that nobody has pulled.
    pub fn new() -> Self {
        Self::default()
    }

    /// A cord that is pulled with this one, and can also be pulled alone.
    #[must_use]
    pub fn branch(&self) -> Self {
        let mut state = lock(&self.0);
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

    /// Whether the cord has been pulled.
    pub fn is_stopped(&self) -> bool {
        lock(&self.0).signal.is_some()
    }

    fn send(&self, signal: Signal) {
        let mut state = lock(&self.0);
        state.signal = Some(signal);
        for &pid in &state.running {
            signal_child(pid, signal);
        }
        for branch in state.branches.iter().filter_map(Weak::upgrade) {
            Self(branch).send(signal);
        }
    }

    /// The child must stay unreaped until the result is dropped.
    pub(crate) fn enrol(&self, pid: Pid) -> Enrolled<'_> {
        let mut state = lock(&self.0);
        state.running.push(pid);
        if let Some(signal) = state.signal {
            signal_child(pid, signal);
        }
        Enrolled { stop: self, pid }
    }
}

fn signal_child(pid: Pid, signal: Signal) {
    if let Err(cause) = rustix::process::kill_process(pid, signal) {
        tracing::debug!("cannot signal process {pid}: {cause}");
    }
}

pub(crate) struct Enrolled<'a> {
    stop: &'a Stop,
    pid: Pid,
}

impl Drop for Enrolled<'_> {
    fn drop(&mut self) {
        lock(&self.stop.0).running.retain(|&pid| pid != self.pid);
    }
}
