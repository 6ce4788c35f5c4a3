//! Child processes: the adapter to helm, signals and masking.
//!
//! Every program that davit starts goes through [`Command`], so that none outlives davit on Linux,
//! each can be told to [`Stop`], and no error repeats an argument or a known secret.

mod command;
mod helm;
pub mod mask;
mod process;
mod scratch;
pub mod signals;
mod stop;

pub use command::{Command, Error, Output};
pub use helm::{Helm, HelmError, HelmFailure, HelmVersion};
pub use process::Daemon;
pub use scratch::Scratch;
pub use stop::Stop;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The guarded data of this crate is valid after every single write, so a poisoned lock is usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
