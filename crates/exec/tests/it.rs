//! Real child processes.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc;

use davit_exec::{Command, Error, Helm, HelmFailure, Scratch, Stop, mask};

fn shell(script: &str) -> Command {
    Command::new("sh").args(["-c", script])
}

#[test]
fn input_larger_than_a_pipe_comes_back_whole() {
    let input = vec![b'x'; 1 << 20];
    let output = Command::new("cat").stdin(input.clone()).run().unwrap();
    assert_eq!(output.stdout, input);
}

#[test]
fn a_failure_shows_neither_arguments_nor_secrets() {
    mask::register("hunter2-hunter2");
    let error = shell("echo no hunter2-hunter2 >&2; exit 3 # argument").run();
    assert_eq!(
        error.unwrap_err().to_string(),
        "`sh` exited with status 3: no ***"
    );
}

#[test]
fn a_missing_program_and_a_missing_directory_are_told_apart() {
    let missing = Command::new("no-such-program").run().unwrap_err();
    assert!(matches!(missing, Error::NotFound { .. }));
    let homeless = shell("true").dir("/no/such/dir").run().unwrap_err();
    assert!(homeless.to_string().contains("/no/such/dir does not exist"));
}

#[test]
fn a_stop_ends_the_programs_of_its_branches_and_starts_no_more() {
    let stop = Stop::new();
    let branch = stop.branch();
    let (started, has_started) = mpsc::channel();
    let sleeper = shell("echo up; exec sleep 600")
        .stop_with(&branch)
        .on_line(move |_| started.send(()).unwrap());
    let running = std::thread::spawn(|| sleeper.output());
    has_started.recv().unwrap();
    stop.terminate();
    assert_eq!(running.join().unwrap().unwrap().status.signal(), Some(15));
    let late = shell("true").stop_with(&branch).run();
    assert!(matches!(late, Err(Error::Stopped { .. })));
}

/// Runs `script` until its first line, pulls the stop, and waits for its end.
fn stopped(script: Command, pull: fn(&Stop)) -> davit_exec::Output {
    let stop = Stop::new();
    let (started, has_started) = mpsc::channel();
    let script = script
        .stop_with(&stop)
        .on_line(move |_| _ = started.send(()));
    let running = std::thread::spawn(|| script.output());
    has_started.recv().expect("the script prints a line");
    pull(&stop);
    running.join().expect("no panic").expect("the script ran")
}

#[test]
fn a_stop_reaches_the_program_behind_a_wrapper_and_waits_for_it() {
    let inner = r#"trap "echo tidy; exit" TERM; echo up; while :; do sleep 0.1; done"#;
    let wrapper = shell(&format!("sh -c '{inner}'; true")).own_group();
    assert_eq!(stopped(wrapper, Stop::terminate).into_text(), "up\ntidy\n");
}

#[test]
fn a_kill_does_not_wait_for_what_the_program_left_running() {
    let folder = tempfile::tempdir().unwrap();
    let lingers = format!(
        "while [ -d '{}' ]; do sleep 0.1; done",
        folder.path().display()
    );
    let output = stopped(shell(&format!("({lingers}) & echo up; wait")), Stop::kill);
    assert_eq!(output.status.signal(), Some(9));
}

#[test]
fn a_daemon_outlives_the_thread_that_asked_for_it() {
    let log = tempfile::tempfile().unwrap();
    let asking = std::thread::spawn(|| Command::new("sleep").arg("600").daemon(log));
    let mut daemon = asking.join().unwrap().unwrap();
    assert_eq!(daemon.terminate().unwrap().signal(), Some(15));
}

#[test]
fn scratch_files_are_private_stay_inside_and_are_removed() {
    let parent = tempfile::tempdir().unwrap();
    let scratch = Scratch::new(Some(parent.path().to_owned()));
    let file = scratch.file("../a,b.yaml", b"x").unwrap();
    let folder = file.parent().unwrap();
    assert_eq!(folder.parent(), Some(parent.path()));
    assert_eq!(
        folder.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    drop(scratch);
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}

#[test]
fn both_helms_tell_their_version() {
    let helm4 = Helm::new("helm", Vec::new());
    let version = helm4.version().unwrap();
    assert_eq!(version.major, 4);
    assert!(version.version.starts_with("v4."));
    let helm3 = std::env::var_os("DAVIT_TEST_HELM3").expect("scripts/test sets DAVIT_TEST_HELM3");
    assert_eq!(Helm::new(helm3, Vec::new()).version().unwrap().major, 3);
}

#[test]
fn a_missing_helm_is_its_own_kind_of_failure() {
    let helm = Helm::new("/no/such/helm", Vec::new());
    assert_eq!(helm.version().unwrap_err().failure, HelmFailure::Missing);
}
