//! The options of `davit template`.

use davit_chart::OutputOptions;

/// The flags of `davit template`.
#[derive(Clone, Default)]
pub struct TemplateOptions {
    /// What is shown of each release.
    pub output: OutputOptions,
    /// `--kube-version`.
    pub kube_version: Option<String>,
    /// `--validate`.
    pub validate: bool,
    /// `--output-dir`.
    pub output_dir: Option<String>,
    /// `--output-dir-template`.
    pub output_dir_template: Option<String>,
}
