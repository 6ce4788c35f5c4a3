//! The client against servers on loopback, and beside helm where helm's choice is the point.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

mod credentials;
mod discovery;
mod kubeconfigs;
mod leases;
mod policy;
mod proxies;
mod server;
mod setup;
