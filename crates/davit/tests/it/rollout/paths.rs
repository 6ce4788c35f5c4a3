//! Spaces, commas, other scripts and symbolic links in every path, through to helm.

use serde_json::json;

use super::bed::{Bed, assert_shows, outcomes};
use crate::support::{DAVIT, Ran};

const HOME: &str = "mon projet, \"проект\" 日本";

#[test]
fn every_command_works_from_and_on_odd_paths() {
    let bed = Bed::new("odd-paths");
    let (folder, inside) = (&bed.folder, |name: &str| format!("{HOME}/{name}"));
    let config_map = |name| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n");
    folder
        .write(&inside("значения one.yaml"), "message: before\r\n")
        .write(&inside("raw é/a b.yaml"), config_map("raw"))
        .write(
            &inside("base é/kustomization.yaml"),
            "resources: ['a b.yaml']\n",
        )
        .write(&inside("base é/a b.yaml"), config_map("built"))
        .write(&inside("tmp é/.keep"), "")
        .link(&inside("чарт one"), "../app")
        .link(&inside("kube config"), &bed.kubeconfig)
        .link("a link", HOME);
    folder.script(&inside("post é.sh"), "#!/bin/sh\nexec sed \"$1\"\n");
    folder.script(&inside("my helm"), "#!/bin/sh\nexec helm \"$@\"\n");
    let releases = json!([
        {"name": "web", "chart": "./чарт one", "values": ["значения one.yaml"], "description": "--help, and more",
         "postRenderer": "./post é.sh", "postRendererArgs": ["s/before/after, é/"]},
        {"name": "raw", "chart": "./raw é"},
        {"name": "built", "chart": "./base é"},
    ]);
    bed.state(&inside("état one.yaml"), json!({"releases": releases}));
    let davit = |args: &[&str]| {
        let flags = [
            "--file=a link/état one.yaml",
            "--helm-binary=a link/my helm",
            "--kubeconfig=a link/kube config",
        ];
        let mut command = folder.command(DAVIT, &[args, &flags].concat());
        Ran::of(command.env("TMPDIR", folder.path("a link/tmp é"))).exits(0)
    };

    for command in [
        "list",
        "build",
        "show-dag",
        "print-env",
        "deps",
        "repos",
        "lint",
        "plan",
    ] {
        davit(&[command]);
    }
    assert_shows(&davit(&["template"]), "after, é");
    davit(&[
        "template",
        "--renderer=helm",
        "--output-dir-template={{ .OutputDir }}/{{ .Release.Name }}",
        "--output-dir=выход a",
    ]);
    davit(&[
        "fetch",
        "--output-dir-template={{ .OutputDir }}/{{ .Release.Name }}",
        "--output-dir=выход b",
    ]);
    davit(&[
        "write-values",
        "--output-file-template=выход c/{{ .Release.Name }}.yaml",
    ]);
    for file in [
        "выход a/web/app/templates/all.yaml",
        "выход b/web/Chart.yaml",
        "выход c/web.yaml",
    ] {
        assert!(folder.path(&inside(file)).is_file(), "{file}");
    }

    assert_eq!(
        outcomes(&davit(&["apply"])),
        ["web installed", "raw installed", "built installed"]
    );
    assert_eq!(bed.config_map("web")["data"]["message"], "after, é");
    assert!(bed.config_map("raw").is_object() && bed.config_map("built").is_object());
    davit(&["diff", "--detailed-exitcode"]);
    davit(&["test", "--selector=name=web"]);
    assert_shows(
        &davit(&["status", "--args=--output=json", "--selector=name=web"]),
        "--help, and more",
    );
    davit(&["destroy"]);
    assert!(bed.config_map("web").is_null());
}
