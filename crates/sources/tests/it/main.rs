//! Charts, files and secrets from real servers and programs on loopback.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

mod bed;
mod cache;
mod dependencies;
mod getter;
mod mirrors;
mod provenance;
mod registries;
mod remotes;
mod repositories;
mod secrets;
mod server;
