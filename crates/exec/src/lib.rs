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
mod stream;

pub use command::{Command, Error, Output, find_program, forbid_programs, refused_programs};
pub use helm::{Helm, HelmError, HelmFailure, HelmVersion};
pub use process::Daemon;
pub use scratch::Scratch;
pub use stop::Stop;
