//! Rolling releases out: what is stored, what would change, in which order, and doing it safely.
//!
//! The crate knows nothing of state files or charts. It is given rendered manifests.
//!
//! | step | pure | touches the cluster |
//! | --- | --- | --- |
//! | gather | [`manifest`] | [`stored`], [`diff::live`] |
//! | decide | [`diff`], [`decide`], [`graph`] | |
//! | act | [`command`], [`executor`] | [`lease`], [`recovery`], [`causes`], [`restart`] |

pub mod causes;
pub mod command;
pub mod decide;
pub mod diff;
pub mod executor;
pub mod graph;
mod id;
pub mod lease;
pub mod manifest;
pub mod recovery;
pub mod restart;
mod stamp;
pub mod stored;
mod yaml;

pub use id::{InvalidName, ReleaseId};
pub use stamp::Stamp;
