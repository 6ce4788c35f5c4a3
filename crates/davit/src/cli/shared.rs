//! Groups of flags that several commands take.

use clap::Args;
use davit_deploy::Settings;
use davit_helmfile::NeedsPolicy;

/// What to do about needs that the selectors leave out.
#[derive(Args)]
pub(crate) struct NeedsFlags {
    /// Go on without needed releases that the selectors leave out; `=false` makes that an error [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    skip_needs: Option<bool>,

    /// Also act on the releases that the selected ones need
    #[arg(long)]
    include_needs: bool,

    /// Also act on the releases that the selected ones need, and treat those as selected
    #[arg(long)]
    include_transitive_needs: bool,

    /// Fail when a needed release has `installed: false`
    #[arg(long)]
    enforce_needs_are_installed: bool,
}

impl NeedsFlags {
    pub(crate) fn apply_to(&self, settings: &mut Settings) {
        settings.load.enforce_needs_are_installed = self.enforce_needs_are_installed;
        settings.load.needs = if self.include_transitive_needs {
            NeedsPolicy::IncludeTransitive
        } else if self.include_needs {
            NeedsPolicy::Include
        } else if self.skip_needs == Some(false) {
            NeedsPolicy::Require
        } else {
            NeedsPolicy::Skip
        };
    }
}

/// Values on top of those of every release.
#[derive(Args)]
pub(crate) struct ValuesFlags {
    /// A further values file for every release, over its own. Repeatable
    #[arg(long, value_name = "FILE")]
    values: Vec<std::path::PathBuf>,

    /// A further value for every release, as helm's `--set`. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ValuesFlags {
    pub(crate) fn apply_to(&self, settings: &mut Settings) {
        settings.values.clone_from(&self.values);
        settings.set.clone_from(&self.set);
    }
}

#[derive(Args)]
pub(crate) struct PostRendererFlags {
    /// A program that rewrites the manifests, or a helm 4 plugin's name
    #[arg(long, value_name = "PROGRAM")]
    post_renderer: Option<String>,

    /// An argument for the post-renderer. Repeatable
    #[arg(long, value_name = "ARG")]
    post_renderer_args: Vec<String>,
}

impl PostRendererFlags {
    pub(crate) fn apply_to(&self, settings: &mut Settings) {
        let defaults = &mut settings.load.defaults;
        defaults.post_renderer.clone_from(&self.post_renderer);
        defaults
            .post_renderer_args
            .clone_from(&self.post_renderer_args);
    }
}

/// What every command that renders charts takes.
#[derive(Args)]
pub(crate) struct RenderFlags {
    #[command(flatten)]
    needs: NeedsFlags,

    #[command(flatten)]
    values: ValuesFlags,

    #[command(flatten)]
    post_renderer: PostRendererFlags,

    /// Further arguments for helm, in one string that is split at spaces
    #[arg(long, value_name = "ARGS")]
    args: Option<String>,

    /// Further arguments for `helm template`, in one string, in place of `helmDefaults.templateArgs`
    #[arg(long, value_name = "ARGS")]
    template_args: Option<String>,

    /// Do not check values against the chart's values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,

    /// How many releases to work on at once; 0 leaves it to davit
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub(crate) concurrency: usize,

    #[arg(long, hide = true)]
    skip_cleanup: bool,
}

impl RenderFlags {
    pub(crate) fn apply_to(&self, settings: &mut Settings) {
        self.needs.apply_to(settings);
        self.values.apply_to(settings);
        self.post_renderer.apply_to(settings);
        settings.helm_args.clone_from(&self.args);
        settings.template_args = self.template_args.clone().filter(|args| !args.is_empty());
        settings.skip_schema_validation = self.skip_schema_validation;
        settings.concurrency = self.concurrency;
        if self.skip_cleanup {
            tracing::warn!(
                "--skip-cleanup has no effect: temporary files are always removed; `davit write-values` shows a release's values"
            );
        }
    }
}
