//! `davit template`.

use clap::Args;
use davit_chart::OutputOptions;
use davit_deploy::render::TemplateOptions;
use davit_gocompat::bytes;

use crate::cli::{Globals, RenderFlags};
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    render: RenderFlags,

    /// Include the charts' crds/ folders
    #[arg(long)]
    include_crds: bool,

    /// Leave out the charts' hooks
    #[arg(long)]
    no_hooks: bool,

    /// Leave out the charts' tests
    #[arg(long)]
    skip_tests: bool,

    /// Show only what this template of each chart gives, such as templates/service.yaml. Repeatable
    #[arg(long, value_name = "PATH")]
    show_only: Vec<String>,

    /// The version of Kubernetes that charts see
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,

    /// Have helm validate the manifests against the cluster
    #[arg(long)]
    validate: bool,

    /// Write the manifests below this folder, one folder for each release
    #[arg(long, value_name = "DIR")]
    output_dir: Option<String>,

    /// A template for each release's folder, with .OutputDir, .State, .Release and .Environment
    #[arg(long, value_name = "TEMPLATE")]
    output_dir_template: Option<String>,
}

pub(super) fn run(flags: Flags, globals: &Globals) -> Outcome {
    let mut settings = globals.settings("template")?;
    flags.render.apply_to(&mut settings);
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let options = TemplateOptions {
        output: OutputOptions {
            include_crds: flags.include_crds,
            no_hooks: flags.no_hooks,
            skip_tests: flags.skip_tests,
            show_only: flags.show_only,
        },
        kube_version: given(flags.kube_version),
        validate: flags.validate,
        output_dir: given(flags.output_dir),
        output_dir_template: given(flags.output_dir_template),
    };
    // A failure to print waits, so that the cleanup hooks still run.
    let mut printed = Ok(());
    let project = globals.open(settings)?;
    project.template(&options, |text| {
        if printed.is_ok() {
            printed = ui::print(bytes::from_text(&text));
        }
    })?;
    printed?;
    Ok(Exit::Success)
}
