//! `diff --base`, `plan --base` and `explain`: no cluster, no keys and no helm.

mod base;
mod cost;
mod explain;
mod forms;
mod integrations;
mod untrusted;

use std::process::Command;

use serde_json::Value;

use crate::support::{DAVIT, Folder, Ran};

/// A chart with one Deployment, whose version shows in its labels.
const WEB: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {helm.sh/chart: "web-{{ .Chart.Version }}"}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Values.app }} }}
  template:
    metadata: {labels: {app: {{ .Values.app }} }}
    spec:
      containers:
        - name: web
          image: "web:{{ .Chart.Version }}"
          env: [{name: GREETING, value: {{ .Values.greeting | quote }} }]
          resources: {requests: {{ toJson .Values.requests }} }
{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
"#;

const DEFAULTS: &str =
    "replicas: 1\napp: web\ngreeting: hello\nrequests: {cpu: 500m, memory: 1Gi}\nextra: []\n";

pub(crate) fn git(folder: &Folder, args: &[&str]) -> String {
    let mut command = folder.command(
        "git",
        &["-c", "user.name=test", "-c", "user.email=test@example.com"],
    );
    Ran::of(command.args(args)).exits(0).stdout
}

/// Commits everything on the branch `main`.
pub(crate) fn commit(folder: &Folder) {
    git(folder, &["init", "--quiet", "--initial-branch", "main"]);
    git(folder, &["add", "--all"]);
    git(
        folder,
        &[
            "commit",
            "--quiet",
            "--allow-empty",
            "--message",
            "A commit",
        ],
    );
}

/// The chart `./web`, and a release of it with `values.yaml`. Nothing is committed yet.
fn project() -> Folder {
    let folder = Folder::new();
    folder
        .chart("web", WEB)
        .write("web/values.yaml", DEFAULTS)
        .write("values.yaml", "{}");
    folder.write(
        "helmfile.yaml",
        "releases: [{name: web, namespace: shop, chart: ./web, values: [values.yaml]}]",
    );
    folder
}

/// davit, where git is the only program that it can find.
fn with_git_alone(folder: &Folder, args: &[&str]) -> Command {
    let programs = folder.tmp().join("programs");
    if std::fs::create_dir(&programs).is_ok() {
        let git = davit_exec::find_program("git", &std::env::var("PATH").unwrap(), &programs);
        std::os::unix::fs::symlink(git.unwrap(), programs.join("git")).unwrap();
    }
    let mut command = folder.command(DAVIT, args);
    command.env("PATH", programs);
    command
}

fn review(folder: &Folder, args: &[&str]) -> Ran {
    Ran::of(with_git_alone(folder, &["diff", "--base", "main"]).args(args))
}

fn as_json(ran: Ran) -> Value {
    serde_json::from_str(&ran.exits(0).stdout).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Encrypts `plain` into the file `name`, with the key in `key.txt` beside the project.
pub(crate) fn encrypt(folder: &Folder, name: &str, plain: &str) {
    folder.write(name, plain);
    let script = r#"[ -f ../key.txt ] || age-keygen -o ../key.txt; sops -e -i --age "$(age-keygen -y ../key.txt)" "$0""#;
    Ran::of(&mut folder.command("sh", &["-c", script, name])).exits(0);
}
