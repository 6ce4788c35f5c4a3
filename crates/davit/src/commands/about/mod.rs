//! Commands about davit itself.

mod appendix;

use std::path::PathBuf;

use clap::{CommandFactory, Subcommand, ValueEnum};

use crate::cli::Invocation;
use crate::exit::{Exit, Outcome};
use crate::ui;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the version
    Version {
        /// The format
        #[arg(short, long, default_value = "pretty")]
        output: VersionFormat,
    },
    /// Print a completion script for a shell
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages, and the completions for bash, zsh and fish
    Manual {
        /// The folder to write them under, such as ~/.local/share
        #[arg(value_name = "DIR")]
        share: PathBuf,
    },
    #[command(hide = true, aliases = ["create", "doctor"])]
    Unittest {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        rest: Vec<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum VersionFormat {
    Pretty,
    Short,
    Json,
    Yaml,
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Version { output } => ui::print(match output {
                VersionFormat::Pretty => format!("davit {VERSION}\n"),
                VersionFormat::Short => format!("{VERSION}\n"),
                VersionFormat::Json => format!("{}\n", serde_json::json!({"version": VERSION})),
                VersionFormat::Yaml => format!("version: {VERSION}\n"),
            })?,
            Self::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Invocation::command(), "davit", &mut script);
                ui::print(script)?;
            }
            Self::Manual { share } => {
                davit_reference::write(Invocation::command(), appendix::APPENDIX, &share)?;
            }
            Self::Unittest { .. } => {
                return Err("davit has no `create`, `doctor` or `unittest`: run those with helmfile, which reads the same files".into());
            }
        }
        Ok(Exit::Success)
    }
}
