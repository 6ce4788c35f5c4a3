//! However a sandbox ends, nothing of it stays.

use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{DAVIT, Folder, Ran};

/// The id and name of each process that has inherited the folder's `TMPDIR`.
fn processes(folder: &Folder) -> Vec<(Pid, String)> {
    let mark = [b"TMPDIR=", folder.tmp().as_os_str().as_bytes()].concat();
    let marked = |entry: fs_err::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs_err::read(entry.path().join("environ")).ok()?;
        environment
            .split(|byte| *byte == 0)
            .find(|variable| *variable == mark)?;
        Some((
            pid,
            fs_err::read_to_string(entry.path().join("comm"))
                .ok()?
                .trim()
                .to_owned(),
        ))
    };
    fs_err::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(marked)
        .collect()
}

#[track_caller]
fn eventually(folder: &Folder, holds: impl Fn(&[(Pid, String)]) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds(&processes(folder)) {
        assert!(Instant::now() < deadline, "{:?}", processes(folder));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
fn assert_nothing_stays(folder: &Folder) {
    eventually(folder, <[_]>::is_empty);
    assert_eq!(fs_err::read_dir(folder.tmp()).unwrap().count(), 0);
}

fn spawn(folder: &Folder, args: &[&str]) -> Child {
    let mut command = folder.command(DAVIT, args);
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn first_line(sandbox: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(sandbox.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    line
}

fn end(sandbox: Child, signal: Signal) -> Ran {
    kill_process(Pid::from_child(&sandbox), signal).unwrap();
    sandbox.wait_with_output().unwrap().into()
}

#[test]
fn sigkill_ends_the_control_plane_and_all_that_the_command_started() {
    let folder = Folder::new();
    let mut sandbox = spawn(
        &folder,
        &[
            "sandbox",
            "--",
            "sh",
            "-c",
            "sleep 3600 & echo started; wait",
        ],
    );
    assert_eq!(first_line(&mut sandbox), "started\n");
    for program in ["etcd", "kube-apiserver", "kube-scheduler", "sleep"] {
        eventually(&folder, |all| all.iter().any(|(_, name)| name == program));
    }
    sandbox.kill().unwrap();
    sandbox.wait().unwrap();
    assert_nothing_stays(&folder);
}

#[test]
fn an_interrupt_reaches_the_command_while_the_cluster_is_still_there() {
    let folder = Folder::new();
    let script =
        "trap 'kubectl get nodes -o name; exit 9' TERM; echo started; while sleep 1; do :; done";
    let mut sandbox = spawn(
        &folder,
        &["sandbox", "--nodes", "2", "--", "sh", "-c", script],
    );
    assert_eq!(first_line(&mut sandbox), "started\n");
    assert_eq!(
        end(sandbox, Signal::TERM).exits(9).stdout,
        "node/node-0\nnode/node-1\n"
    );
    assert_nothing_stays(&folder);
}

#[test]
fn without_a_command_it_prints_its_kubeconfig_and_stays_until_interrupted() {
    let folder = Folder::new();
    let mut sandbox = spawn(&folder, &["sandbox"]);
    let script = format!("{}kubectl get --raw /readyz", first_line(&mut sandbox));
    assert_eq!(
        Ran::of(&mut folder.command("sh", &["-c", &script]))
            .exits(0)
            .stdout,
        "ok"
    );
    end(sandbox, Signal::INT).exits(0);
    assert_nothing_stays(&folder);
}

#[test]
fn it_can_be_interrupted_while_it_starts() {
    let folder = Folder::new();
    let sandbox = spawn(&folder, &["sandbox", "--", "sleep", "3600"]);
    eventually(&folder, |all| all.iter().any(|(_, name)| name == "etcd"));
    end(sandbox, Signal::INT).exits(130);
    assert_nothing_stays(&folder);
}

#[test]
fn the_end_of_a_part_of_the_control_plane_is_reported_and_ends_the_command() {
    let folder = Folder::new();
    let mut sandbox = spawn(
        &folder,
        &["sandbox", "--", "sh", "-c", "echo started; sleep 3600"],
    );
    assert_eq!(first_line(&mut sandbox), "started\n");
    let scheduler = processes(&folder)
        .into_iter()
        .find(|(_, name)| name == "kube-scheduler");
    kill_process(scheduler.unwrap().0, Signal::KILL).unwrap();
    Ran::from(sandbox.wait_with_output().unwrap())
        .exits(1)
        .says("kube-scheduler ended");
    assert_nothing_stays(&folder);
}
