//! Holds this crate against the real helm 4 (on `PATH`) and helm 3 (`$DAVIT_TEST_HELM3`).

#![expect(clippy::unwrap_used, reason = "test support may panic too")]

mod bad_input;
mod charts;
mod functions;
mod keys;
mod loading;
mod output;
mod post_render;
mod random;
mod remote_schemas;
mod saved;
mod subcharts;
mod support;
mod unused;
