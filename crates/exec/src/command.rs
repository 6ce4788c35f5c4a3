//! Runs a program to its end.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use crate::process::{self, Daemon};
use crate::stream::{LineSink, StreamReader};
use crate::{Stop, mask};

/// Why a program gave no result. No variant holds the program's arguments, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program is not installed.
    #[error("`{program}` was not found{}", how_to_get(program))]
    NotFound {
        /// The program as it was named.
        program: String,
    },
    /// The program could not be started or waited for.
    #[error("cannot run `{program}`: {cause}")]
    Run {
        /// The program as it was named.
        program: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The program was not started, because its [`Stop`] was already stopped.
    #[error("`{program}` was not started: the run is stopping")]
    Stopped {
        /// The program as it was named.
        program: String,
    },
    /// The program ran and failed.
    #[error("`{program}` {}{}{stderr}", ending(*status), if stderr.is_empty() { "" } else { ": " })]
    Failed {
        /// The program as it was named.
        program: String,
        /// How it ended.
        status: ExitStatus,
        /// Its standard error, trimmed and masked.
        stderr: String,
    },
}

/// The programs that were asked for since [`forbid_programs`]. `None` before that.
static REFUSED: parking_lot::Mutex<Option<std::collections::BTreeSet<String>>> =
    parking_lot::Mutex::new(None);

/// From now on, every [`Command`] of this process fails without starting.
pub fn forbid_programs() {
    REFUSED.lock().get_or_insert_default();
}

/// The programs that [`forbid_programs`] has kept from starting.
pub fn refused_programs() -> Vec<String> {
    REFUSED.lock().iter().flatten().cloned().collect()
}

fn ending(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(signal)) => format!("was ended by signal {signal}"),
        (None, None) => "failed".to_owned(),
    }
}

fn how_to_get(program: &str) -> String {
    let source = match program {
        "helm" => "https://helm.sh/docs/intro/install/, or name it with --helm-binary",
        "sops" => "https://github.com/getsops/sops/releases",
        "vals" => "https://github.com/helmfile/vals/releases",
        "kustomize" => "https://github.com/kubernetes-sigs/kustomize/releases",
        "kubectl" => "https://kubernetes.io/docs/tasks/tools/",
        "git" => "https://git-scm.com/downloads",
        "aws" => "https://aws.amazon.com/cli/",
        "gcloud" => "https://cloud.google.com/sdk/docs/install",
        "az" => "https://learn.microsoft.com/cli/azure/install-azure-cli",
        _ => return String::new(),
    };
    format!(" on PATH; get it from {source}")
}

/// The first file of this name in the folders of `search`, a list such as `PATH`. Relative folders
/// start from `base`.
pub fn find_program(name: &str, search: &str, base: &Path) -> Option<PathBuf> {
    let mut places = std::env::split_paths(search)
        .filter(|folder| !folder.as_os_str().is_empty())
        .map(|folder| base.join(folder).join(name));
    places.find(|path| path.is_file())
}

/// What a program left behind. Neither stream is masked.
#[derive(Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

impl Output {
    /// Standard output as text, with invalid UTF-8 replaced.
    pub fn into_text(self) -> String {
        String::from_utf8(self.stdout)
            .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned())
    }
}

/// A program with its arguments. It inherits davit's environment, and reads no standard input.
#[derive(Clone)]
#[must_use]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    dir: Option<PathBuf>,
    stdin: Option<Vec<u8>>,
    stop: Option<Stop>,
    own_group: bool,
    on_line: Option<LineSink>,
}

impl Command {
    /// A name without a slash is looked up on `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            args: Vec::new(),
            env: Vec::new(),
            dir: None,
            stdin: None,
            stop: None,
            own_group: false,
            on_line: None,
        }
    }

    /// Adds an argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    /// Adds arguments.
    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let value = Some(value.as_ref().to_owned());
        self.env.push((name.as_ref().to_owned(), value));
        self
    }

    /// Keeps an environment variable from the program.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), None));
        self
    }

    /// Sets the working directory, against which a relative program path is resolved too.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Feeds these bytes to standard input.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// Lets `stop` end the program, or keep it from starting.
    pub fn stop_with(mut self, stop: &Stop) -> Self {
        self.stop = Some(stop.clone());
        self
    }

    /// Starts the program in a process group of its own, where the terminal's Ctrl-C does not
    /// reach it. It then cannot prompt on the terminal. Its [`Stop`] signals the whole group, and so
    /// reaches the real program behind a wrapper script.
    pub fn own_group(mut self) -> Self {
        self.own_group = true;
        self
    }

    /// Hands each line of both streams to `sink` as it comes, masked and without its line end.
    pub fn on_line(mut self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_line = Some(Arc::new(sink));
        self
    }

    /// Runs the program to its end. Any status but zero is [`Error::Failed`].
    pub fn run(self) -> Result<Output, Error> {
        let program = self.name();
        let output = self.output()?;
        if output.status.success() {
            return Ok(output);
        }
        Err(Error::Failed {
            program,
            status: output.status,
            stderr: mask::apply(String::from_utf8_lossy(&output.stderr).trim()).into_owned(),
        })
    }

    /// Runs the program to its end, whatever its status.
    pub fn output(mut self) -> Result<Output, Error> {
        let mut command = self.to_std();
        let stdin = if self.stdin.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        command.stdin(stdin);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        self.check_start()?;
        let mut child = command.spawn().map_err(|cause| self.spawn_error(cause))?;
        if let (Some(mut pipe), Some(bytes)) = (child.stdin.take(), self.stdin.take()) {
            // A program may exit without reading its input; its status tells the rest.
            std::thread::spawn(move || pipe.write_all(&bytes));
        }
        let stdout = StreamReader::start(child.stdout.take(), self.on_line.clone());
        let stderr = StreamReader::start(child.stderr.take(), self.on_line.clone());
        let stop = self.stop.as_ref();
        let read = || (stdout.finish(stop), stderr.finish(stop));
        let finished = process::wait(&mut child, stop, self.own_group, read).and_then(
            |(status, (stdout, stderr))| {
                Ok(Output {
                    status,
                    stdout: stdout?,
                    stderr: stderr?,
                })
            },
        );
        finished.map_err(|cause| self.run_error(cause))
    }

    /// Runs the program on davit's own standard streams.
    pub fn interactive(self) -> Result<ExitStatus, Error> {
        self.check_start()?;
        let spawned = self.to_std().spawn();
        let mut child = spawned.map_err(|cause| self.spawn_error(cause))?;
        let waited = process::wait(&mut child, self.stop.as_ref(), self.own_group, || ());
        Ok(waited.map_err(|cause| self.run_error(cause))?.0)
    }

    /// Starts the program in the background, in its own process group, with both streams in `log`.
    pub fn daemon(self, log: File) -> Result<Daemon, Error> {
        self.check_start()?;
        let copy = log.try_clone().map_err(|cause| self.run_error(cause))?;
        let mut command = self.to_std();
        command.stdin(Stdio::null()).stdout(log).stderr(copy);
        command.process_group(0);
        Daemon::start(command).map_err(|cause| self.spawn_error(cause))
    }

    fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }

    fn check_start(&self) -> Result<(), Error> {
        if let Some(refused) = &mut *REFUSED.lock() {
            refused.insert(self.name());
            return Err(self.run_error(io::Error::other("--untrusted runs no program")));
        }
        if self.stop.as_ref().is_some_and(Stop::is_stopped) {
            let program = self.name();
            return Err(Error::Stopped { program });
        }
        Ok(())
    }

    fn to_std(&self) -> std::process::Command {
        tracing::debug!("running {} with {} arguments", self.name(), self.args.len());
        let path = Path::new(&self.program);
        let program = match &self.dir {
            Some(dir) if path.components().count() > 1 => {
                let joined = dir.join(path);
                std::path::absolute(&joined).unwrap_or(joined)
            }
            _ => path.to_owned(),
        };
        let mut command = std::process::Command::new(program);
        command.args(&self.args);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        if self.own_group {
            command.process_group(0);
        }
        process::die_with_this_thread(&mut command);
        command
    }

    fn spawn_error(&self, cause: io::Error) -> Error {
        if cause.kind() != io::ErrorKind::NotFound {
            return self.run_error(cause);
        }
        match self.dir.as_ref().filter(|dir| !dir.is_dir()) {
            Some(dir) => self.run_error(io::Error::other(format!(
                "its working directory {} does not exist",
                dir.display()
            ))),
            None => Error::NotFound {
                program: self.name(),
            },
        }
    }

    fn run_error(&self, cause: io::Error) -> Error {
        let program = self.name();
        Error::Run { program, cause }
    }
}
