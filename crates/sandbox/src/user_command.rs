//! Runs the user's command against a sandbox, and passes interrupts on to it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use davit_exec::Stop;
use davit_exec::signals::{Interrupt, on_interrupt};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Error, Sandbox};

/// Any of these would take helm or helmfile past `KUBECONFIG`, perhaps to a real cluster.
const OTHER_CLUSTER: [&str; 9] = [
    "HELMFILE_KUBE_CONTEXT",
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
    "KUBERNETES_MASTER",
];

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How the command is reached by signals.
enum SignalRoute {
    /// It stays in our process group, so that it can use the terminal.
    Terminal(Stop),
    /// It joins the group of this shell, which kills them all when its input closes. The kernel
    /// does that however we end.
    Group(Child),
}

enum Event {
    Interrupted(Interrupt),
    Ended(Result<ExitStatus, davit_exec::Error>),
}

impl Sandbox {
    /// Runs a command with `KUBECONFIG` set, on our standard streams, and returns its exit code as
    /// a shell would. A first interrupt is passed on to it, and a second kills it.
    ///
    /// `on_terminal` says whether any of those streams is one. If not, all that the command
    /// started ends with it.
    pub fn run(&self, program: &OsStr, args: &[OsString], on_terminal: bool) -> Result<u8, Error> {
        let (sender, events) = mpsc::channel();
        let interrupted = sender.clone();
        let _listener =
            on_interrupt(move |signal| drop(interrupted.send(Event::Interrupted(signal))))?;
        let route = if on_terminal {
            SignalRoute::Terminal(Stop::new())
        } else {
            SignalRoute::group()?
        };
        std::thread::scope(|scope| {
            scope.spawn(|| sender.send(Event::Ended(route.run(self, program, args))));
            let (mut passed_on, mut broken) = (None, None);
            loop {
                match events.recv_timeout(CHECK_INTERVAL) {
                    Ok(Event::Ended(status)) => {
                        let code = exit_code(status.map_err(Error::Start)?, passed_on);
                        return broken.map_or(Ok(code), Err);
                    }
                    // The terminal has told the command itself.
                    Ok(Event::Interrupted(Interrupt::Keyboard)) if on_terminal => {}
                    Ok(Event::Interrupted(signal)) => match passed_on.replace(signal) {
                        None => route.interrupt(signal),
                        Some(_) => route.kill(),
                    },
                    Err(RecvTimeoutError::Timeout) if broken.is_none() => {
                        broken = self
                            .check()
                            .err()
                            .inspect(|_| route.interrupt(Interrupt::Terminate));
                    }
                    Err(_) => {}
                }
            }
        })
    }
}

fn exit_code(status: ExitStatus, passed_on: Option<Interrupt>) -> u8 {
    match (status.signal(), passed_on) {
        (Some(_), Some(interrupt)) => interrupt.exit_code(),
        (Some(signal), None) => (128 + signal) as u8,
        (None, _) => status.code().unwrap_or(1) as u8,
    }
}

impl SignalRoute {
    fn group() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args([
            "-c",
            "trap '' HUP INT TERM; read -r _; kill -KILL 0",
            "davit-cleanup",
        ]);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        shell.process_group(0).spawn().map(Self::Group)
    }

    fn run(
        &self,
        sandbox: &Sandbox,
        program: &OsStr,
        args: &[OsString],
    ) -> Result<ExitStatus, davit_exec::Error> {
        match self {
            Self::Terminal(stop) => {
                let command = davit_exec::Command::new(program).args(args).stop_with(stop);
                let command = OTHER_CLUSTER
                    .iter()
                    .fold(command, davit_exec::Command::env_remove);
                command
                    .env("KUBECONFIG", sandbox.kubeconfig())
                    .interactive()
            }
            Self::Group(leader) => {
                let mut command = Command::new(program);
                command.args(args).env("KUBECONFIG", sandbox.kubeconfig());
                OTHER_CLUSTER.iter().fold(&mut command, Command::env_remove);
                let status = command.process_group(leader.id().cast_signed()).status();
                let program = program.to_string_lossy().into_owned();
                status.map_err(|cause| match cause.kind() {
                    io::ErrorKind::NotFound => davit_exec::Error::NotFound { program },
                    _ => davit_exec::Error::Run { program, cause },
                })
            }
        }
    }

    fn interrupt(&self, interrupt: Interrupt) {
        match (self, interrupt) {
            (Self::Terminal(stop), _) => stop.terminate(),
            (Self::Group(leader), Interrupt::Keyboard) => signal_group(leader, Signal::INT),
            (Self::Group(leader), Interrupt::Hangup) => signal_group(leader, Signal::HUP),
            (Self::Group(leader), Interrupt::Terminate) => signal_group(leader, Signal::TERM),
        }
    }

    fn kill(&self) {
        match self {
            Self::Terminal(stop) => stop.kill(),
            Self::Group(leader) => signal_group(leader, Signal::KILL),
        }
    }
}

/// The leader is reaped only on drop, so the group's id cannot be someone else's.
fn signal_group(leader: &Child, signal: Signal) {
    if let Err(cause) = kill_process_group(Pid::from_child(leader), signal) {
        tracing::debug!("sandbox: cannot signal the command: {cause}");
    }
}

impl Drop for SignalRoute {
    fn drop(&mut self) {
        if let Self::Group(leader) = self {
            // Waiting closes its input first.
            let _ = leader.wait();
        }
    }
}
