//! Ctrl-C and its kin.

use std::io;
use std::sync::{Arc, Mutex};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::lock;

/// A request from outside to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// SIGHUP: the terminal is gone.
    Hangup,
    /// SIGINT: Ctrl-C.
    Keyboard,
    /// SIGTERM.
    Terminate,
}

impl Interrupt {
    /// The shell's convention: 128 plus the signal's number.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Hangup => 129,
            Self::Keyboard => 130,
            Self::Terminate => 143,
        }
    }
}

type Handler = Arc<dyn Fn(Interrupt) + Send + Sync>;

struct Registry {
    listening: bool,
    handlers: Vec<Handler>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    listening: false,
    handlers: Vec::new(),
});

/// Keeps a handler in place.
#[must_use = "the handler is removed when this is dropped"]
pub struct Listener(Handler);

/// Calls `handler`, on an ordinary thread, for each interrupt while the result is held.
///
/// Only the newest handler is called. With none, the signal has its default effect.
pub fn on_interrupt(handler: impl Fn(Interrupt) + Send + Sync + 'static) -> io::Result<Listener> {
    let mut registry = lock(&REGISTRY);
    if !registry.listening {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
        std::thread::Builder::new().spawn(move || signals.forever().for_each(dispatch))?;
        registry.listening = true;
    }
    let handler: Handler = Arc::new(handler);
    registry.handlers.push(Arc::clone(&handler));
    Ok(Listener(handler))
}

fn dispatch(signal: i32) {
    let newest = lock(&REGISTRY).handlers.last().cloned();
    match (newest, signal) {
        (Some(handler), SIGHUP) => handler(Interrupt::Hangup),
        (Some(handler), SIGINT) => handler(Interrupt::Keyboard),
        (Some(handler), _) => handler(Interrupt::Terminate),
        (None, _) => {
            if let Err(cause) = signal_hook::low_level::emulate_default_handler(signal) {
                tracing::warn!("cannot act on signal {signal}: {cause}");
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let handlers = &mut lock(&REGISTRY).handlers;
        handlers.retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}
