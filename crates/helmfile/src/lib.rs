//! Turns helmfile state files into resolved, selected releases.
//!
//! A [`Loader`] reads the files that [`LoadOptions`] name and gives a list of [`State`]s in the
//! order in which helmfile would deploy them. Each holds its [`Release`]s, with every default
//! folded in. Values files are rendered only when [`State::values`] asks for them.
//!
//! This crate reads plain files itself. Commands, secrets and remote files come through a [`Host`].

mod diagnostic;
mod host;
mod loader;
mod options;
mod release;
mod state;

pub use diagnostic::{Diagnostic, Error, Position};
pub use host::{Command, Host, HostError};
pub use loader::{Loader, Walk};
pub use options::{CommandDefaults, LoadOptions, NeedsPolicy};
pub use release::{
    ChartDependency, ChartRef, Chartify, DiffOptions, Hook, InstallOptions, Need, Release,
    ReleaseId, ReleaseKey, RenderOptions, UninstallOptions,
};
pub use state::{
    HelmArgs, HookCommand, HookEvent, Layer, OutputPath, Patches, Repository, SetEntry, SetKind,
    State, Values,
};
