//! Rolling releases out: what is stored, what would change, in which order, and doing it safely.
//!
//! The crate knows nothing of state files or charts. It is given rendered manifests.
//!
//! | step | pure | touches the cluster |
//! | --- | --- | --- |
//! | gather | [`manifest`] | [`stored`], [`cluster_objects`], [`diff::live`], [`preflight`], [`readiness`] |
//! | decide | [`diff`], [`decide`], [`graph`], [`runs`] | |
//! | act | [`command`], [`executor`] | [`lease`], [`crds`], [`ownership`], [`recovery`], [`causes`], [`restart`], [`repair`] |

pub mod causes;
pub mod cluster_objects;
pub mod command;
pub mod crds;
pub mod decide;
pub mod diff;
pub mod executor;
pub mod graph;
mod id;
pub mod labels;
pub mod lease;
pub mod manifest;
pub mod ownership;
pub mod preflight;
pub mod readiness;
pub mod recovery;
pub mod repair;
pub mod restart;
pub mod runs;
pub mod secret_paths;
mod stamp;
pub mod stored;
mod yaml;

pub use id::{InvalidName, ReleaseId};
pub use stamp::Stamp;
