//! The command reference says what the code does.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

const COMMITTED: &str = include_str!("../../../docs/commands.md");

/// davit sets these for its children, and does not read them.
const ONLY_SET: [&str; 3] = ["DAVIT_POST_RENDERER", "DAVIT_SSH_KEY", "HELM_PLUGINS"];

#[test]
fn the_committed_reference_is_the_one_that_the_binary_writes() {
    let share = tempfile::tempdir().unwrap();
    let mut davit = Command::new(env!("CARGO_BIN_EXE_davit"));
    davit.env_clear().arg("manual").arg(share.path());
    assert!(davit.status().unwrap().success());
    let written = fs_err::read_to_string(share.path().join("doc/davit/davit.md")).unwrap();
    assert!(
        written == COMMITTED,
        "docs/commands.md is stale: run scripts/reference"
    );
}

#[test]
fn the_reference_names_each_variable_of_davit_helmfile_and_helm_that_the_code_does() {
    let is_ours = |word: &&str| {
        let is_name = (word.bytes()).all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        is_name
            && ["DAVIT_", "HELMFILE_", "HELM_"]
                .iter()
                .any(|p| word.starts_with(p))
    };
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut in_code = BTreeSet::new();
    for member in entries(&crates).filter(|member| !member.ends_with("controller")) {
        for file in files_below(&member.join("src")) {
            if file.extension().is_some_and(|e| e == "rs") && !file.ends_with("appendix.rs") {
                let code = fs_err::read_to_string(file).unwrap();
                in_code.extend(code.split('"').filter(is_ours).map(str::to_owned));
            }
        }
    }
    let (_, table) = COMMITTED.split_once("## Environment").unwrap();
    let named = table.split('`').filter(is_ours).chain(ONLY_SET);
    let named: BTreeSet<_> = named.map(str::to_owned).collect();
    let differing: Vec<_> = in_code.symmetric_difference(&named).collect();
    assert!(differing.is_empty(), "mend appendix.rs for {differing:?}");
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs_err::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path())
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(path).flat_map(|path| files_below(&path)).collect()
    } else {
        vec![path.to_owned()]
    }
}
