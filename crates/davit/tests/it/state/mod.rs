//! The commands that show the resolved state.

mod beside_helmfile;
mod commands;
