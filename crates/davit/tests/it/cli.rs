//! Manners that all commands share.

use crate::support::{DAVIT, Folder, Ran};

#[test]
fn an_unknown_flag_or_command_exits_3_as_under_helmfile() {
    let folder = Folder::new();
    for args in [&["version", "--no-such-flag"][..], &["no-such-command"]] {
        folder.davit(args).exits(3).says("no-such");
    }
}

#[test]
fn a_flag_with_nothing_to_act_on_says_so() {
    let ran = Folder::new().davit(&["--disable-force-update", "version"]);
    ran.exits(0).says("--disable-force-update has no effect");
}

#[test]
fn a_full_disk_is_an_error_and_a_closed_pipe_is_silent() {
    let mut command = Folder::new().command(DAVIT, &["completion", "bash"]);
    command.current_dir("/");
    let full = std::fs::File::create("/dev/full").unwrap();
    Ran::of(command.stdout(full))
        .exits(1)
        .says("cannot write to standard output");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Ran::of(command.stdout(writer)).exits(141).stderr, "");
}
