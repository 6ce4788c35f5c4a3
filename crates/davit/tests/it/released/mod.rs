//! Today's code keeps what each release offered and reads what it stored.
//!
//! `scripts/pin-release` records a release into a folder of `testdata/released`.

mod cluster;
mod interface;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Folder, Ran, repository};

/// The folder of each recorded release.
fn releases() -> Vec<PathBuf> {
    let entries = fs_err::read_dir(repository("testdata/released")).unwrap();
    let found: Vec<_> = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.join("commands.txt").exists())
        .collect();
    assert!(!found.is_empty());
    found
}

/// A copy of the project that the releases were recorded with.
fn project() -> Folder {
    let folder = Folder::new();
    let source = repository("testdata/released/project/.");
    Ran::of(&mut folder.command("cp", &["-R", source.to_str().unwrap(), "."])).exits(0);
    folder
}

fn read(path: &Path) -> String {
    fs_err::read_to_string(path).unwrap()
}

fn read_gzip(path: &Path) -> String {
    let mut gzip = std::process::Command::new("gzip");
    Ran::of(gzip.arg("-dc").arg(path)).exits(0).stdout
}

/// Each field of a JSON document, alone and with its type: `.nodes[].cost` and `.nodes[].cost: number`.
///
/// A key with a slash names an object and not a field, so all such keys count as one.
fn fields(document: &Value) -> BTreeSet<String> {
    fn visit(path: &str, value: &Value, found: &mut BTreeSet<String>) {
        found.insert(path.to_owned());
        let kind = match value {
            Value::Null => return,
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(items) => {
                for item in items {
                    visit(&format!("{path}[]"), item, found);
                }
                "array"
            }
            Value::Object(entries) => {
                for (key, entry) in entries {
                    let key = if key.contains('/') { "*" } else { key };
                    visit(&format!("{path}.{key}"), entry, found);
                }
                "object"
            }
        };
        found.insert(format!("{path}: {kind}"));
    }
    let mut found = BTreeSet::new();
    visit("", document, &mut found);
    found
}

#[track_caller]
fn assert_keeps(what: &str, released: &BTreeSet<String>, today: &BTreeSet<String>) {
    assert!(released.len() > 1, "nothing was recorded of {what}");
    let lost: Vec<_> = released.difference(today).collect();
    assert!(lost.is_empty(), "{what} has lost {lost:#?}");
}
