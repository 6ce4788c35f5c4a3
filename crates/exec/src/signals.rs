//! Handlers for SIGINT, SIGTERM and SIGHUP.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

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
        128 + self.signal() as u8
    }

    /// Ends davit at once, as the signal would with no handler.
    pub fn end_process(self) {
        if let Err(cause) = signal_hook::low_level::emulate_default_handler(self.signal()) {
            tracing::warn!("cannot act on signal {}: {cause}", self.signal());
        }
    }

    fn signal(self) -> i32 {
        match self {
            Self::Hangup => SIGHUP,
            Self::Keyboard => SIGINT,
            Self::Terminate => SIGTERM,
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
/// Only the newest handler is called. With none, the signal has its default effect. Under `nohup`,
/// a hangup stays ignored.
pub fn on_interrupt(handler: impl Fn(Interrupt) + Send + Sync + 'static) -> io::Result<Listener> {
    let mut registry = REGISTRY.lock();
    if !registry.listening {
        let hangup = (!is_under_nohup()).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
        std::thread::Builder::new().spawn(move || signals.forever().for_each(dispatch))?;
        registry.listening = true;
    }
    let handler: Handler = Arc::new(handler);
    registry.handlers.push(Arc::clone(&handler));
    Ok(Listener(handler))
}

/// Whether SIGHUP was set to be ignored before davit started. Only Linux tells without unsafe code.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

fn dispatch(signal: i32) {
    let interrupt = match signal {
        SIGHUP => Interrupt::Hangup,
        SIGINT => Interrupt::Keyboard,
        _ => Interrupt::Terminate,
    };
    let newest = REGISTRY.lock().handlers.last().cloned();
    match newest {
        Some(handler) => handler(interrupt),
        None => interrupt.end_process(),
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let handlers = &mut REGISTRY.lock().handlers;
        handlers.retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}
