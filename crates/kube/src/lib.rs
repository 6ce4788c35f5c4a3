//! The one way in which davit talks to Kubernetes.
//!
//! It reaches the cluster that helm reaches, as the same user, by following client-go's rules for
//! kubeconfigs, credentials, certificates and proxies.
//!
//! | step | type |
//! | --- | --- |
//! | read the kubeconfig files | [`Environment`], [`Kubeconfigs`] |
//! | choose a context, and apply helm's variables | [`Config`] |
//! | make requests, under one policy of deadlines and retries | [`Client`], [`Timers`] |
//! | tell failures apart | [`Error`], [`ErrorKind`] |
//! | find where a kind is served | [`Discovery`] |
//! | lock | [`lease`] |

mod client;
mod config;
mod credentials;
mod discovery;
mod dry_run;
mod error;
mod kubeconfig;
pub mod lease;
pub mod path;
mod requests;
mod transport;

pub use client::{Client, Timers};
pub use config::Config;
pub use discovery::{Discovery, Resource};
pub use dry_run::{DryRun, Write};
pub use error::{Error, ErrorKind, unless_not_found};
pub use kubeconfig::{Environment, Kubeconfigs};
pub use requests::{Metadata, Patch};
pub use tokio_util::sync::CancellationToken;
