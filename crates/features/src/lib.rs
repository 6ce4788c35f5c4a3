//! No code: the manifest turns on the third-party features that only some members would ask for.
//!
//! Cargo chooses features by the packages of one command. With this crate, `cargo install` builds
//! each binary from the very dependencies that the tests ran with, and the AWS SDK compiles once.
