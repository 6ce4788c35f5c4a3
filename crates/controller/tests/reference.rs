//! The reference of the controller's flags says what the code does.

use std::process::Command;

use davit_exec::Scratch;

#[test]
fn the_committed_reference_is_the_one_that_the_binary_writes() {
    let scratch = Scratch::default();
    let share = scratch.dir("share").unwrap();
    let mut controller = Command::new(env!("CARGO_BIN_EXE_davit-controller"));
    controller.env_clear().arg("--write-manual").arg(&share);
    assert!(controller.status().unwrap().success());
    let written = std::fs::read_to_string(share.join("doc/davit/davit-controller.md")).unwrap();
    assert!(
        written == include_str!("../../../docs/controller-flags.md"),
        "docs/controller-flags.md is stale: run scripts/reference"
    );
}
