//! The lifetime of child processes.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use crate::stop::{Stop, Target};

/// Has Linux kill the child when the thread that spawns it ends, as it does when davit is killed.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe API runs code between fork and exec")]
pub(crate) fn die_with_this_thread(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    let parent = rustix::process::getpid();
    let tie = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the signal was asked for.
        if rustix::process::getppid() == Some(parent) {
            Ok(())
        } else {
            Err(io::ErrorKind::Interrupted.into())
        }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(tie) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn die_with_this_thread(_: &mut Command) {}

/// Waits for the child, and then for `rest`. Until both are over, `stop` may signal the child or,
/// if it leads one, its group.
pub(crate) fn wait<T>(
    child: &mut Child,
    stop: Option<&Stop>,
    leads_group: bool,
    rest: impl FnOnce() -> T,
) -> io::Result<(ExitStatus, T)> {
    let pid = Pid::from_child(child);
    let registration = stop.map(|stop| stop.register(Target { pid, leads_group }));
    // The child is reaped only after it has left `stop`, so its id is never signalled once reused.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options))?;
    let rest = rest();
    drop(registration);
    Ok((child.wait()?, rest))
}

/// A program in the background. It is killed when this is dropped, and on Linux when davit dies.
#[derive(Debug)]
pub struct Daemon {
    child: Child,
    /// Keeps the spawning thread alive, to which Linux ties the child.
    _parent_thread: mpsc::Sender<()>,
}

impl Daemon {
    pub(crate) fn start(mut command: Command) -> io::Result<Self> {
        let (report, spawned) = mpsc::channel();
        let (keep, dropped) = mpsc::channel::<()>();
        std::thread::Builder::new().spawn(move || {
            if report.send(command.spawn()).is_ok() {
                drop(command);
                let _ = dropped.recv();
            }
        })?;
        Ok(Self {
            child: spawned.recv().map_err(io::Error::other)??,
            _parent_thread: keep,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How the program ended, if it has.
    pub fn exited(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Asks the program to end, with SIGTERM, and waits until it has.
    pub fn terminate(&mut self) -> io::Result<ExitStatus> {
        if self.exited()?.is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        self.child.wait()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Both fail only when the child is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
