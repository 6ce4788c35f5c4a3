//! The flags of the commands that compare or deploy. Names and meanings are helmfile's.

use clap::{Args, ValueEnum};
use davit_deploy::Settings;
use davit_deploy::apply::{CrdPolicy, Options, Preflight};
use davit_rollout::diff::Secrets;
use davit_rollout::graph::Order;

use crate::cli::Globals;
use crate::exit::Failure;

const CASCADES: [&str; 3] = ["background", "foreground", "orphan"];

/// How a diff is printed.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// The lines of each object that differs
    #[value(alias = "text")]
    Diff,
    /// One line for each object that differs
    Simple,
    /// A summary and the dangers, then each change once, under its path
    Review,
    /// The review as a comment for a pull request
    Markdown,
    /// One JSON document
    Json,
}

impl Format {
    /// The form of the review that it stands for, if it is a short one.
    pub(super) fn short_form(self) -> Option<crate::commands::review::Form> {
        use crate::commands::review::Form;
        match self {
            Self::Review => Some(Form::Review),
            Self::Markdown => Some(Form::Markdown),
            Self::Diff | Self::Simple | Self::Json => None,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Diff options")]
pub(super) struct DiffFlags {
    /// Exit 2 if there are changes
    #[arg(long)]
    pub(super) detailed_exitcode: bool,

    /// Unchanged lines to show around each change; 0 shows the whole object
    #[arg(long, value_name = "LINES")]
    context: Option<i64>,

    /// How to print the diff: diff (its lines), simple (one line for each object), review (a summary, then each change once), markdown (the review as a comment) or json [default: diff, but review for `davit diff` on a terminal or with --base]
    #[arg(long, value_name = "FORMAT")]
    output: Option<String>,

    /// Show the values of Secrets
    #[arg(long)]
    show_secrets: bool,

    /// Show only that a Secret differs, not in which keys
    #[arg(long)]
    suppress_secrets: bool,

    /// Show only that objects of this kind differ, not how. Repeatable
    #[arg(long, value_name = "KIND")]
    suppress: Vec<String>,

    /// Leave the lines that match out of the diff; they still count as changes. Repeatable
    #[arg(long, value_name = "REGEX")]
    suppress_output_line_regex: Vec<String>,

    /// Show one line for each release, and no objects
    #[arg(long)]
    suppress_diff: bool,

    /// Show no objects of releases that are new
    #[arg(long)]
    skip_diff_on_install: bool,

    /// Check the objects of releases that are new only at their turn, and not before the first write
    #[arg(long)]
    skip_diff_validation_on_install: bool,

    /// Do not compare the charts' hooks
    #[arg(long)]
    no_hooks: bool,

    /// Compare the charts' tests too
    #[arg(long)]
    include_tests: bool,

    /// Overlook carriage returns at the end of lines
    #[arg(long)]
    strip_trailing_cr: bool,

    /// Arguments as for helm-diff, in one string, in place of `helmDefaults.diffArgs`
    #[arg(long, value_name = "ARGS")]
    diff_args: Option<String>,

    /// Keep the values of the last revision, under the new ones
    #[arg(long)]
    reuse_values: bool,

    /// Do not keep the values of the last revision, whatever the state file says
    #[arg(long)]
    reset_values: bool,

    /// Take over objects that exist and belong to no release, or to another
    #[arg(long)]
    take_ownership: bool,

    /// Whether helm 4 applies on the server's side
    #[arg(long, value_parser = ["true", "false", "auto"], value_name = "CHOICE")]
    server_side: Option<String>,

    /// Make `diff` exit 1 if the API server would refuse an object. `sync` then checks as `apply` does
    #[arg(long)]
    pub(super) validate: bool,

    /// Do not send the changed objects to the API server as dry runs first
    #[arg(long, conflicts_with = "validate")]
    no_preflight: bool,

    /// What becomes of the charts' crds/ folders [default: create, or a release's label davit.dev/crds]
    #[arg(long, value_name = "POLICY")]
    crds: Option<CrdChoice>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CrdChoice {
    /// Leave them to helm, which writes them only in an install
    Create,
    /// Apply their definitions before each release, and wait for them
    Upgrade,
}

impl DiffFlags {
    /// Whether the user has chosen a format.
    pub(super) fn names_a_format(&self, globals: &Globals) -> bool {
        self.output.as_deref().is_some_and(|name| !name.is_empty())
            || globals.variable("HELM_DIFF_OUTPUT").is_some()
    }

    pub(super) fn apply_to(
        &self,
        globals: &Globals,
        settings: &mut Settings,
        options: &mut Options,
    ) -> Result<Format, Failure> {
        let variable = |name| globals.variable(name);
        let view = &mut options.view;
        let context = self.context.filter(|&lines| lines != 0);
        let context = context.or_else(|| variable("HELM_DIFF_OUTPUT_CONTEXT")?.parse().ok());
        view.style.context = context.and_then(|lines| lines.try_into().ok());
        view.style.secrets = match (self.suppress_secrets, self.show_secrets) {
            (true, _) => Secrets::Suppressed,
            (false, true) => Secrets::Shown,
            (false, false) => Secrets::Masked,
        };
        view.style.suppressed_kinds.clone_from(&self.suppress);
        view.scope.hooks = !self.no_hooks;
        view.scope.tests = self.include_tests;
        view.scope.strip_trailing_cr = self.strip_trailing_cr;
        view.suppress_diff = self.suppress_diff;
        view.skip_on_install = self.skip_diff_on_install;
        view.mend_drift |= variable("HELM_DIFF_THREE_WAY_MERGE") == Some("true");
        settings
            .load
            .defaults
            .suppress_output_line_regex
            .clone_from(&self.suppress_output_line_regex);
        settings.load.defaults.disable_validation_on_install = self.skip_diff_validation_on_install;
        options.overrides.server_side.clone_from(&self.server_side);
        options.diff_args = self.diff_args.clone().filter(|args| !args.is_empty());
        options.overrides.reuse_values = self.reuse_values;
        options.overrides.reset_values = self.reset_values;
        options.overrides.take_ownership = self.take_ownership;
        if self.no_preflight {
            options.preflight = Preflight::Off;
        }
        options.crds = self.crds.map(|choice| match choice {
            CrdChoice::Create => CrdPolicy::Create,
            CrdChoice::Upgrade => CrdPolicy::Upgrade,
        });
        match self
            .output
            .as_deref()
            .filter(|name| !name.is_empty())
            .or(variable("HELM_DIFF_OUTPUT"))
        {
            None => Ok(Format::Diff),
            Some(name @ ("dyff" | "template" | "structured")) => {
                tracing::warn!(
                    "the output format {name} belongs to helm-diff; showing an ordinary diff"
                );
                Ok(Format::Diff)
            }
            Some(name) => Format::from_str(name, false).map_err(|_| {
                format!(
                    "unknown output format {name:?}: use diff, simple, review, markdown or json"
                )
                .into()
            }),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum TrackMode {
    /// As helm does
    Helm,
    /// As helm 3 did, also under helm 4
    HelmLegacy,
    /// The same as --wait --wait-for-jobs
    Kubedog,
}

#[derive(Args)]
#[command(next_help_heading = "Upgrade options")]
pub(super) struct UpgradeFlags {
    /// Wait until each release is ready
    #[arg(long)]
    wait: bool,

    /// When waiting, also wait for Jobs
    #[arg(long)]
    wait_for_jobs: bool,

    /// How long to wait for each release; 0 leaves it to the state file
    #[arg(long, default_value_t = 0, value_name = "SECONDS")]
    timeout: u64,

    /// Fail a release once one of its pods has been unable to start for this long, and do not wait out its timeout
    #[arg(long, value_name = "SECONDS")]
    stuck_timeout: Option<u64>,

    /// Also recover releases that another tool left pending. Be sure that nothing is at work on them
    #[arg(long)]
    recover: bool,

    /// Further arguments for `helm upgrade`, in one string, in place of `helmDefaults.syncArgs`
    #[arg(long, value_name = "ARGS")]
    sync_args: Option<String>,

    /// Do not install the charts' crds/ folders
    #[arg(long)]
    skip_crds: bool,

    /// What happens to the dependants of deleted objects
    #[arg(long, value_parser = CASCADES, value_name = "POLICY")]
    cascade: Option<String>,

    /// The description of each new revision
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,

    /// Do not show the charts' notes
    #[arg(long)]
    hide_notes: bool,

    /// Store each release's `labels` as labels of its helm revision
    #[arg(long)]
    sync_release_labels: bool,

    /// How to wait for a release to be ready
    #[arg(long, value_name = "MODE")]
    track_mode: Option<TrackMode>,

    #[arg(long, hide = true, default_value_t = 0)]
    track_timeout: u64,

    #[arg(long, hide = true)]
    track_logs: bool,

    #[arg(long, hide = true)]
    track_failed_logs: bool,

    #[arg(long, hide = true, default_value_t = 0)]
    helm_stuck_grace: u64,

    /// A release that does not become ready always fails the run.
    #[arg(long = "track-fail-on-error", hide = true)]
    _track_fail_on_error: bool,
}

impl UpgradeFlags {
    pub(super) fn apply_to(&self, settings: &mut Settings, options: &mut Options) {
        let tracks = self.track_mode == Some(TrackMode::Kubedog);
        if self.track_logs {
            tracing::warn!("--track-logs has no effect: a container's log is shown when it fails");
        }
        if self.track_failed_logs {
            tracing::warn!(
                "--track-failed-logs has no effect: a container's log is always shown when it fails"
            );
        }
        if self.helm_stuck_grace > 0 {
            tracing::warn!(
                "--helm-stuck-grace has no effect: helm is left to end by itself, or at its timeout"
            );
        }
        if self.track_timeout > 0 && !tracks {
            tracing::warn!(
                "--track-timeout has no effect without --track-mode kubedog: use --timeout"
            );
        }
        let timeouts = [self.timeout, if tracks { self.track_timeout } else { 0 }];
        settings.load.defaults.cascade.clone_from(&self.cascade);
        options.recover = self.recover;
        options.stuck_timeout = self.stuck_timeout.map(std::time::Duration::from_secs);
        options.sync_args = self.sync_args.clone().filter(|args| !args.is_empty());
        let overrides = &mut options.overrides;
        overrides.wait = self.wait || tracks;
        overrides.legacy_wait = self.track_mode == Some(TrackMode::HelmLegacy);
        overrides.wait_for_jobs = self.wait_for_jobs || tracks;
        overrides.timeout = timeouts.into_iter().find(|&seconds| seconds > 0);
        overrides.skip_crds = self.skip_crds;
        overrides.description = self.description.clone().filter(|text| !text.is_empty());
        overrides.hide_notes = self.hide_notes;
        overrides.sync_release_labels = self.sync_release_labels;
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum OrderChoice {
    /// A release starts when what it depends on is done
    Graph,
    /// A release also waits for the whole level before it, as under helmfile
    Levels,
}

#[derive(Args)]
#[command(next_help_heading = "Order options")]
pub(super) struct OrderFlags {
    /// What a release waits for
    #[arg(long, default_value = "graph", value_name = "ORDER")]
    order: OrderChoice,

    /// Start nothing new after the first failure
    #[arg(long)]
    fail_fast: bool,

    /// Go on with what does not depend on a refused release, or on a cluster that cannot be reached
    #[arg(long, conflicts_with = "fail_fast")]
    keep_going: bool,

    /// Do not make a sub-helmfile wait for those before it
    #[arg(long)]
    parallel_helmfiles: bool,
}

impl OrderFlags {
    pub(super) fn apply_to(&self, options: &mut Options) {
        options.fail_fast = self.fail_fast;
        options.keep_going = self.keep_going;
        options.parallel_helmfiles = self.parallel_helmfiles;
        options.order = match self.order {
            OrderChoice::Graph => Order::Graph,
            OrderChoice::Levels => Order::Levels,
        };
    }
}

/// Which project the releases belong to.
#[derive(Args)]
#[command(next_help_heading = "Project options")]
pub(super) struct ProjectFlags {
    /// The name that marks the releases as this project's, unless their label davit.dev/project gives one
    #[arg(long, value_name = "NAME", env = "DAVIT_PROJECT")]
    project: Option<String>,
}

impl ProjectFlags {
    pub(super) fn apply_to(&self, options: &mut Options) {
        options.project = self.project.clone().filter(|name| !name.is_empty());
    }
}

/// What the commands take that may delete something.
#[derive(Args)]
#[command(next_help_heading = "Project options")]
pub(super) struct OwnerFlags {
    #[command(flatten)]
    project: ProjectFlags,

    /// Let this run delete a protected release or its data. Repeatable
    #[arg(long, value_name = "RELEASE")]
    unprotect: Vec<String>,
}

impl OwnerFlags {
    pub(super) fn apply_to(&self, options: &mut Options) {
        self.project.apply_to(options);
        options.unprotected.clone_from(&self.unprotect);
    }
}

/// What the commands take that run helm and need no chart.
#[derive(Args)]
pub(crate) struct HelmFlags {
    /// Further arguments for helm, in one string that is split at spaces
    #[arg(long, value_name = "ARGS")]
    args: Option<String>,

    /// How many releases to work on at once; 0 leaves it to davit
    #[arg(long, default_value_t = 0, value_name = "N")]
    concurrency: usize,
}

impl HelmFlags {
    pub(super) fn apply_to(&self, settings: &mut Settings) {
        settings.helm_args.clone_from(&self.args);
        settings.concurrency = self.concurrency;
    }
}

#[derive(Args)]
pub(crate) struct DestroyFlags {
    #[command(flatten)]
    helm: HelmFlags,

    /// What happens to the dependants of deleted objects
    #[arg(long, value_parser = CASCADES, value_name = "POLICY")]
    cascade: Option<String>,

    /// Wait until each release's objects are gone
    #[arg(long = "deleteWait", alias = "delete-wait")]
    delete_wait: bool,

    /// How long to wait for objects to be gone, for releases that wait and name no time of their own
    #[arg(
        long = "deleteTimeout",
        alias = "delete-timeout",
        value_name = "SECONDS"
    )]
    delete_timeout: Option<u64>,

    /// Do not run the `prepare` and global `cleanup` hooks; charts are never fetched
    #[arg(long)]
    skip_charts: bool,

    #[command(flatten)]
    order: OrderFlags,

    #[command(flatten)]
    owner: OwnerFlags,
}

impl DestroyFlags {
    pub(super) fn apply_to(&self, settings: &mut Settings, options: &mut Options) {
        self.helm.apply_to(settings);
        self.order.apply_to(options);
        self.owner.apply_to(options);
        settings.load.defaults.cascade.clone_from(&self.cascade);
        options.skip_prepare = self.skip_charts;
        options.overrides.delete_wait = self.delete_wait;
        options.overrides.delete_timeout = self.delete_timeout.filter(|&seconds| seconds > 0);
    }
}
