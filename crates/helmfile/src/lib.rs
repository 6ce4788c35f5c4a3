//! Turns helmfile state files into resolved, selected releases.
//!
//! A [`Loader`] reads the files that [`LoadOptions`] name and gives a list of [`State`]s in the
//! order in which helmfile would deploy them. Each holds its [`Release`]s, with every default
//! folded in. Values files are rendered only when [`State::values`] asks for them.
//!
//! This crate reads plain files itself. Commands, secrets and remote files come through a [`Host`].
//!
//! The way through: `tree` finds the files, `document` renders and merges the parts and bases of
//! each into the flat records of `spec`, `resolve` makes releases of those, `sequence` puts the
//! states in order, and `needs` links them.

mod cache;
mod context;
mod diagnostic;
mod document;
mod environment;
mod hook_event;
mod hooks;
mod host;
mod limits;
mod lines;
mod loader;
mod locate;
mod needs;
mod options;
mod output;
mod paths;
mod release;
pub mod report;
mod resolve;
mod secrets;
mod selector;
mod sequence;
mod source;
mod spec;
mod state;
mod state_origins;
mod template;
mod tree;
mod values;
mod walk;

pub use diagnostic::{Diagnostic, Error, External, Position};
pub use hook_event::HookEvent;
pub use hooks::{HookCall, HookCommand};
pub use host::{Command, Host, HostError};
pub use loader::Loader;
pub use locate::KeyLines;
pub use options::{CommandDefaults, LoadOptions, NeedsPolicy};
pub use output::OutputPath;
pub use release::{
    ChartDependency, ChartRef, Chartify, DeclaredId, DiffOptions, Hook, InstallOptions, Need,
    Release, ReleaseKey, RenderOptions, UninstallOptions,
};
pub use spec::schema::json_schema;
pub use state::{HelmArgs, Repository, State};
pub use state_origins::{StateValueOrigin, StateValueOrigins};
pub use values::{Layer, Patches, SetEntry, SetKind, Values};
pub use walk::Walk;
