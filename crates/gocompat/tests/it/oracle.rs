//! Runs many templates through one call of helm.

use std::fmt::Write;
use std::process::Command;

use base64::Engine;
use davit_gocompat::bytes;

use crate::support::{json, render};

/// Dot, for every case.
const VALUES: &str = include_str!("../cases/values.json");

pub(crate) fn helms() -> [String; 2] {
    [
        "helm".into(),
        std::env::var("DAVIT_TEST_HELM3").expect("DAVIT_TEST_HELM3 names a helm 3"),
    ]
}

/// The output of each case, or helm's error for the first that fails.
pub(crate) fn ask(helm: &str, cases: &[&str]) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).expect("a written file")
    };
    std::fs::create_dir(folder.path().join("templates")).expect("a new folder");
    write(
        "Chart.yaml",
        "{apiVersion: v2, name: cases, version: 1.0.0}",
    );
    write("values.yaml", VALUES);
    let mut main = String::from("results:\n");
    for (index, case) in cases.iter().enumerate() {
        write(&format!("templates/_{index}.case"), case);
        let name = format!("cases/templates/_{index}.case");
        _ = writeln!(
            main,
            "- x{{{{ include {name:?} (deepCopy .Values.AsMap) | b64enc }}}}"
        );
    }
    write("templates/main.yaml", &main);
    let output = Command::new(helm)
        .arg("template")
        .arg(folder.path())
        .env("KUBECONFIG", "/dev/null")
        .output();
    let output = output.expect("helm is installed");
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let decode = |text| {
        base64::engine::general_purpose::STANDARD
            .decode(text)
            .expect("base 64")
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let results = stdout.lines().filter_map(|line| line.strip_prefix("- x"));
    Ok(results
        .map(|text| bytes::to_text(&decode(text)).into())
        .collect())
}

fn ours(case: &str) -> Result<String, String> {
    // Pieces of one character that were printed one by one make that character.
    let joined = |text: String| bytes::to_text(&bytes::from_text(&text)).into();
    render(case, &json(VALUES))
        .map(joined)
        .map_err(|error| error.to_string())
}

/// Asserts that every case renders, to the same text as under both helms.
pub(crate) fn assert_same<S: AsRef<str>>(cases: &[S]) {
    let cases: Vec<_> = cases.iter().map(AsRef::as_ref).collect();
    let results: Vec<_> = cases.iter().map(|case| ours(case)).collect();
    let mut report = String::new();
    for helm in helms() {
        let expected = ask(&helm, &cases).unwrap_or_else(|error| {
            let index = error
                .split("templates/_")
                .nth(1)
                .and_then(|rest| rest.split('.').next()?.parse::<usize>().ok());
            panic!(
                "{helm} refuses {:?}: {error}",
                index.map(|index| cases[index])
            )
        });
        assert_eq!(expected.len(), cases.len());
        for ((case, ours), expected) in cases.iter().zip(&results).zip(expected) {
            if ours.as_ref() != Ok(&expected) {
                _ = writeln!(report, "{case}\n  helm: Ok({expected:?})\n  ours: {ours:?}");
            }
        }
        assert!(report.is_empty(), "differences from {helm}:\n{report}");
    }
}

/// Asserts that every case fails, here and under helm 4.
pub(crate) fn assert_refused(cases: &[&str]) {
    let mut report = String::new();
    for case in cases {
        let (ours, theirs) = (ours(case), ask("helm", &[case]));
        if ours.is_ok()
            || !theirs
                .as_ref()
                .is_err_and(|error| error.contains("templates/"))
        {
            _ = writeln!(report, "{case}\n  helm: {theirs:?}\n  ours: {ours:?}");
        }
    }
    assert!(report.is_empty(), "not refused by both:\n{report}");
}
