//! The programs that davit runs: named when they are missing, and never given text as a flag.

use crate::sources::server::ChartRepository;
use crate::support::{DAVIT, Folder, Ran};

const OBJECT: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {{ toJson .Values }}\n";

fn release(folder: &Folder, fields: &str) {
    folder.write("helmfile.yaml", format!("releases:\n- {{{fields}}}\n"));
}

#[test]
fn a_missing_program_is_named_with_where_to_get_it() {
    let folder = Folder::new();
    folder
        .chart("app", OBJECT)
        .write("base/kustomization.yaml", "resources: []\n");
    folder.write("secret.yaml", "a: ENC[AES256_GCM,data:AA==,type:str]\n");
    for (fields, command, program, source) in [
        ("chart: ./app", "lint", "helm", "https://helm.sh"),
        ("chart: ./app", "status", "helm", "https://helm.sh"),
        (
            "chart: ./app, secrets: [secret.yaml]",
            "template",
            "sops",
            "getsops/sops",
        ),
        (
            "chart: ./app, values: [{a: 'ref+vault://a/b'}]",
            "template",
            "vals",
            "helmfile/vals",
        ),
        (
            "chart: ./base",
            "template",
            "kustomize",
            "kubernetes-sigs/kustomize",
        ),
        (
            "chart: 'git::file:///absent.git@app'",
            "template",
            "git",
            "https://git-scm.com",
        ),
        ("chart: ./app", "sandbox", "etcd", "https://etcd.io"),
    ] {
        release(&folder, &format!("name: a, {fields}"));
        let mut davit = folder.command(DAVIT, &[command]);
        Ran::of(davit.env("PATH", folder.tmp()))
            .exits(1)
            .says(&format!("`{program}` was not found on PATH"))
            .says(source);
    }
}

#[test]
fn a_name_like_a_flag_is_refused_as_a_name() {
    let folder = Folder::new();
    folder.chart("app", OBJECT);
    release(&folder, "name: --help, chart: ./app");
    for args in [
        &["template"][..],
        &["template", "--renderer=helm"],
        &["status"],
        &["test"],
    ] {
        let ran = folder.davit(args).exits(1).says("release name");
        assert_eq!(ran.stdout, "");
    }
    for address in [
        "git::--version@app",
        "git::file:///absent.git@app?ref=--version",
    ] {
        release(&folder, &format!("name: a, chart: '{address}'"));
        folder
            .davit(&["template"])
            .exits(1)
            .says("not a git repository and a ref");
    }
}

#[test]
fn charts_repositories_and_files_may_start_with_a_dash() {
    let (site, folder) = (ChartRepository::new(&["db-1.0.0"]), Folder::new());
    folder.chart("app", OBJECT).link("--help", "app");
    folder.write(
        "--version/kustomization.yaml",
        "configMapGenerator: [{name: built}]\n",
    );
    folder
        .write("--values", "plain: read\n")
        .write("--secret.yaml", "secret: decrypted\n");
    let encrypt = "age-keygen -o key && sops -e -i --age $(age-keygen -y key) ./--secret.yaml";
    Ran::of(&mut folder.command("sh", &["-c", encrypt])).exits(0);
    folder.write(
        "helmfile.yaml",
        format!(
            "repositories: [{{name: --debug, url: '{}'}}]
releases:
- {{name: a, chart: --help, values: [--values], secrets: [--secret.yaml]}}
- {{name: b, chart: --version}}
- {{name: c, chart: --debug/db}}
",
            site.server.url
        ),
    );
    let davit = |args: &[&str]| {
        Ran::of(
            folder
                .command(DAVIT, args)
                .env("SOPS_AGE_KEY_FILE", folder.path("key")),
        )
        .exits(0)
    };
    let manifests = davit(&["template"]).stdout;
    for text in [
        r#"{"plain":"read","secret":"decrypted"}"#,
        "name: built-",
        "c-db",
    ] {
        assert!(manifests.contains(text), "no {text:?} in:\n{manifests}");
    }
    assert_eq!(davit(&["template", "--renderer=helm"]).stdout, manifests);
    assert_eq!(
        davit(&["lint"]).stdout.matches("1 chart(s) linted").count(),
        3
    );
    davit(&["repos"]).says("\"--debug\" has been added");
}

#[test]
fn a_value_reaches_helm_as_it_was_written() {
    let folder = Folder::new();
    folder.chart(
        "app",
        OBJECT
            .replace(
                "toJson .Values",
                "omit .Values \"file\" | toJson }}\nbytes: {{ b64enc .Values.file",
            )
            .as_str(),
    );
    folder
        .write("a, \"b\".yaml", "plain: read\n")
        .write("a,b.txt", "\u{feff}x");
    release(
        &folder,
        r#"name: a, chart: ./app, values: ['a, "b".yaml'],
           set: [{name: list, value: 'a,b=c'}, {name: flag, value: '--help $(id) {x}'}, {name: file, file: 'a,b.txt'}]"#,
    );
    let manifests = folder
        .davit(&["template", "--renderer=helm"])
        .exits(0)
        .stdout;
    for text in [
        r#""list":"a,b=c""#,
        r#""flag":"--help $(id) {x}""#,
        r#""plain":"read""#,
        "bytes: 77u/eA==",
    ] {
        assert!(manifests.contains(text), "no {text:?} in:\n{manifests}");
    }
    assert_eq!(
        folder
            .davit(&["template", "--renderer=native"])
            .exits(0)
            .stdout,
        manifests
    );
}

#[test]
fn a_definition_that_is_not_utf_8_is_printed_and_written_byte_for_byte() {
    const DEFINITION: &[u8] = b"# caf\xE9\nkind: CustomResourceDefinition\n";
    let folder = Folder::new();
    folder
        .chart("app", OBJECT)
        .write("app/crds/a.yaml", DEFINITION);
    release(&folder, "name: a, chart: ./app");
    let holds_it = |bytes: &[u8]| {
        bytes
            .windows(DEFINITION.len())
            .any(|part| part == DEFINITION)
    };
    for renderer in ["--renderer=native", "--renderer=helm"] {
        let mut davit = folder.command(DAVIT, &["template", "--include-crds", renderer]);
        assert!(holds_it(&davit.output().unwrap().stdout), "{renderer}");
    }
    folder
        .davit(&["template", "--include-crds", "--output-dir-template=out"])
        .exits(0);
    assert!(holds_it(
        &fs_err::read(folder.path("out/app/crds/a.yaml")).unwrap()
    ));
}
