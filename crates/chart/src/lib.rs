//! Loads a chart, merges its values and renders it as helm does.
//!
//! ```text
//! Loader::load -> Chart --+-> Chart::render -> Rendered -> manifest, template_output_from, output_dir
//! values::Overrides ------+
//! ```
//!
//! One [`Loader`] serves a whole run, so that equal templates and subcharts are parsed once.
//! Rendering does no I/O: the cluster comes in as [`Capabilities`] and a [`Lookup`], downloads as
//! [`RemoteSchemas`], and the version of helm to follow as a [`Helm`].

mod capabilities;
mod chart;
mod dependencies;
mod engine;
mod error;
mod glob;
mod helm;
mod inspect;
mod instance;
mod load;
mod manifests;
mod metadata;
mod options;
mod output;
mod post_render;
mod render;
mod schema;
mod unused;
mod validate;
pub mod values;

pub use capabilities::{Capabilities, InvalidKubeVersion, KubeVersion};
pub use chart::{Chart, File};
pub use error::{Excerpt, FailedAction, RenderError, SchemaViolation, ValuePath};
pub use helm::{Helm, UnknownVersion};
pub use inspect::DefaultsFile;
pub use load::{LoadError, Loader, read_files};
pub use manifests::{Hook, HookEvent, Manifest};
pub use metadata::{Dependency, Import, Maintainer, Metadata};
pub use options::{ClusterReads, Lookup, Release, RemoteSchemas, RenderOptions};
pub use output::{OutputDir, OutputFile, OutputOptions, TemplateNotFound};
pub use render::Rendered;
pub use unused::Unused;
