//! Commands that show the resolved state.

mod write_values;

use std::sync::Arc;

use clap::{Subcommand, ValueEnum};
use davit_deploy::{Error, ErrorKind, Project, Settings};
use davit_exec::Stop;
use davit_helmfile::report::{self, Format};
use davit_helmfile::{HookEvent, NeedsPolicy, Release, State};

use crate::cli::Globals;
use crate::exit::{Exit, Failure, Outcome};
use crate::ui;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the releases
    List {
        /// How to print the releases
        #[arg(long, value_enum, default_value = "table", value_name = "FORMAT")]
        output: ListFormat,

        /// Do not run the global `prepare` and `cleanup` hooks
        #[arg(long)]
        skip_charts: bool,

        #[arg(long, hide = true)]
        keep_temp_dir: bool,
    },
    /// Print each state file with its templates, bases and defaults resolved, secrets included
    Build {
        /// Put the contents of each values file in place of its path
        #[arg(long)]
        embed_values: bool,
    },
    /// Write the merged values of each release to a file, secrets included
    WriteValues(write_values::Flags),
    /// Print the levels in which helmfile would deploy the releases
    ShowDag,
    /// Print the state values of each state file, secrets included
    PrintEnv {
        /// How to print the values
        #[arg(long, value_enum, default_value = "yaml", value_name = "FORMAT")]
        output: EnvFormat,
    },
    /// Print the JSON Schema of state files, for editors
    Schema,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ListFormat {
    #[value(alias = "")]
    Table,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum EnvFormat {
    #[value(alias = "")]
    Yaml,
    Json,
}

impl Command {
    pub(crate) fn run(self, globals: &Globals) -> Outcome {
        match self {
            Self::List {
                output,
                skip_charts,
                keep_temp_dir,
            } => {
                if keep_temp_dir {
                    tracing::warn!(
                        "--keep-temp-dir has no effect: `list` makes no temporary files"
                    );
                }
                list(globals, output, skip_charts)?;
            }
            Self::Build { embed_values } => build(globals, embed_values)?,
            Self::WriteValues(flags) => flags.run(globals)?,
            Self::ShowDag => show_dag(globals)?,
            Self::PrintEnv { output } => print_env(globals, output)?,
            Self::Schema => ui::print(davit_helmfile::json_schema())?,
        }
        Ok(Exit::Success)
    }
}

/// As in helmfile, a fault in `needs` does not stop a command that has no use for them.
fn unchecked(globals: &Globals, command: &'static str) -> Result<Settings, Failure> {
    let mut settings = globals.settings(command)?;
    settings.load.needs = NeedsPolicy::Unchecked;
    Ok(settings)
}

fn list(globals: &Globals, output: ListFormat, skip_hooks: bool) -> Result<(), Failure> {
    let project = globals.open(unchecked(globals, "list")?)?;
    let table = |states: &[Arc<State>]| {
        let mut rows = Vec::new();
        for state in states {
            rows.extend(
                report::listed(state)?
                    .into_iter()
                    .map(|release| (&**state, release)),
            );
        }
        Ok::<_, Error>((!rows.is_empty()).then(|| match output {
            ListFormat::Table => ui::inert(&report::list(rows, Format::Text)).into_owned(),
            ListFormat::Json => report::list(rows, Format::Json),
        }))
    };
    let text = match project.load() {
        Ok(states) => {
            let text = table(&states)?;
            for state in states.iter().filter(|_| !skip_hooks) {
                project.with_prepare_hooks(state, &[], || Ok(()))?;
            }
            text.ok_or_else(|| project.no_match())?
        }
        // sops or vals failed, but the list may well show nothing that they would have said.
        Err(error) if error.kind() == ErrorKind::Program => {
            let text = project
                .without_secrets(|states| table(states).ok()?)
                .ok_or(error)?;
            tracing::warn!(
                "the secrets could not be read, so no hook ran; the list is the same with two different stand-ins for them"
            );
            text
        }
        Err(error) => return Err(error.into()),
    };
    Ok(ui::print(text)?)
}

fn build(globals: &Globals, embed_values: bool) -> Result<(), Failure> {
    let project = globals.open(unchecked(globals, "build")?)?;
    let is_prepared = |release: &Release| release.installed && !release.chartify.has_patches;
    print_each(&project, is_prepared, |state| {
        report::build(state, embed_values)
    })
}

fn show_dag(globals: &Globals) -> Result<(), Failure> {
    let project = globals.open(globals.settings("show-dag")?)?;
    let table = |state: &State| Ok(ui::inert(&report::levels(state)?).into_owned());
    print_each(&project, |release| release.installed, table)
}

/// Prints something for each state, after the `prepare` hooks that helmfile would run.
fn print_each(
    project: &Project,
    is_prepared: impl Fn(&Release) -> bool,
    show: impl Fn(&State) -> Result<String, davit_helmfile::Error>,
) -> Result<(), Failure> {
    let states = project.load()?;
    for state in &states {
        let text = project.with_prepare_hooks(state, &[], || {
            for release in state
                .releases
                .iter()
                .filter(|r| r.selected && is_prepared(r))
            {
                project.run_hooks(
                    state,
                    Some(release),
                    project.event(HookEvent::Prepare),
                    &Stop::new(),
                )?;
            }
            Ok(show(state)?)
        });
        project.report_warnings();
        ui::print(text?)?;
    }
    Ok(require_a_release(project, &states)?)
}

fn require_a_release(project: &Project, states: &[Arc<State>]) -> Result<(), Error> {
    let mut count = 0;
    for state in states {
        count += report::listed(state)?.len();
    }
    if count == 0 {
        Err(project.no_match())
    } else {
        Ok(())
    }
}

fn print_env(globals: &Globals, output: EnvFormat) -> Result<(), Failure> {
    let mut settings = unchecked(globals, "print-env")?;
    settings.load.ignore_lock_files = true;
    let format = match output {
        EnvFormat::Yaml => Format::Text,
        EnvFormat::Json => Format::Json,
    };
    let states = globals.open(settings)?.load()?;
    Ok(ui::print(report::environments(&states, format)?)?)
}
