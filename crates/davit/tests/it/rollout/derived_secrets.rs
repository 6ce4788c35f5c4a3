//! Whatever a secret flowed into is masked: in diffs, notes, errors and plans, on the old side too.

use serde_json::json;

use super::bed::{Bed, assert_shows};
use crate::review::encrypt;
use crate::support::Ran;

const CHART: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  plain: {{ .Values.plain | quote }}
  json: {{ .Values.password | toJson }}
  url: postgres://app:{{ .Values.password | urlquery }}@db
  basic: {{ printf "user:%s" .Values.password | b64enc }}
  start: {{ .Values.password | trunc 4 | lower }}
  pin: {{ .Values.pin | quote }}
  {{- with .Values.token }}
  token: {{ . | b32enc }}
  {{- end }}
  config.yaml: |
{{ toYaml .Values.config | indent 4 }}
"#;

const SECRETS: &str = r##"password: "CANARY&pass"
pin: 7391
token: CANARY-token
config:
  quoted: "#CANARY'single"
  phrase: CANARY correct horse battery staple correct horse battery staple correct horse battery staple CANARY
"##;

/// The secrets of [`SECRETS`] as the chart prints them.
const LEAKS: [&str; 6] = [
    "CANARY",
    "cana",
    "7391",
    "dXNlcjpDQU5BUlkmcGFzcw",
    "INAU4QKSLEWXI33LMVXA",
    "battery",
];

fn bed(namespace: &'static str, chart: &str, secrets: &str) -> Bed {
    let mut bed = Bed::new(namespace);
    bed.env.push((
        "SOPS_AGE_KEY_FILE",
        bed.folder.path("../key.txt").display().to_string(),
    ));
    bed.folder.chart("careless", chart);
    encrypt(&bed.folder, "secrets.yaml", secrets);
    bed.releases(json!([{"name": "app", "chart": "./careless", "secrets": ["secrets.yaml"], "values": [{"plain": "readable"}]}]));
    bed
}

#[track_caller]
fn discreet(ran: Ran) -> Ran {
    for leak in LEAKS {
        assert!(
            !ran.stdout.contains(leak) && !ran.stderr.contains(leak),
            "{leak} in:\n{}\n{}",
            ran.stdout,
            ran.stderr
        );
    }
    ran
}

#[test]
fn what_a_chart_makes_of_a_secret_is_masked_until_its_release_is_gone() {
    let bed = bed("derived", CHART, SECRETS);
    bed.folder.write(
        "careless/templates/NOTES.txt",
        "password: {{ .Values.password | toJson | upper }}, pin: {{ .Values.pin }}",
    );
    for args in [
        &["--renderer", "helm", "diff"][..],
        &["diff", "--output", "markdown"],
        &["diff", "--output", "json"],
    ] {
        assert_shows(&discreet(bed.davit(args).exits(0)), "readable");
    }
    let applied = discreet(bed.davit(&["apply"]).exits(0));
    assert_shows(&applied, "url: postgres://app:***@db");
    assert_shows(&applied, "pin: ***");

    // The old values are rotated or dropped, and the chart no longer shows how it used one of them.
    encrypt(
        &bed.folder,
        "secrets.yaml",
        "password: another-word\npin: 1\nconfig: {}\n",
    );
    bed.folder
        .chart("careless", &CHART.replace("b32enc", "quote"));
    assert_shows(&discreet(bed.davit(&["diff"]).exits(0)), "-   token: ***");

    bed.releases(json!([{"name": "app", "chart": "./careless", "values": [{"password": "plain-now", "config": {}}]}]));
    assert_shows(&discreet(bed.davit(&["diff"]).exits(0)), "readable");
    bed.releases(json!([{"name": "app", "chart": "./careless", "installed": false}]));
    assert_shows(&discreet(bed.davit(&["apply"]).exits(0)), "readable");
}

#[test]
fn the_old_secrets_of_a_release_that_helm_wrote_alone_are_masked() {
    let bed = bed(
        "derived-by-helm",
        CHART,
        "password: another-word\npin: 1\nconfig: {}\n",
    );
    bed.folder.write("old.yaml", SECRETS);
    bed.by_hand(
        "helm",
        &[
            "install",
            "app",
            "./careless",
            "--values",
            "old.yaml",
            "--set",
            "plain=readable",
            "--create-namespace",
        ],
    );
    assert_shows(&discreet(bed.davit(&["diff"]).exits(0)), "-   token: ***");
}

#[test]
fn errors_do_not_quote_a_secret_that_broke_the_yaml() {
    let chart = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  password: {{ .Values.password }}\n";
    let bed = bed(
        "derived-errors",
        chart,
        r#"password: '{"type": "service_account", "private_key": "CANARY-key"}'"#,
    );
    discreet(bed.davit(&["apply"]).exits(1));
    discreet(bed.davit(&["sync"]).exits(1));
    for password in ["*CANARY-word", r#"{"key": "CANARY-key"}"#] {
        bed.releases(
            json!([{"name": "app", "chart": "./careless", "values": [{"password": password}]}]),
        );
        discreet(bed.davit(&["apply"]).exits(1));
    }
}

#[test]
fn a_secret_in_set_reaches_helm_by_a_file_and_the_release_stays_unchanged() {
    let mut bed = bed(
        "derived-set",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {all: {{ toJson .Values | quote }} }}",
        "word: CANARY,word\n",
    );
    bed.helm = bed
        .folder
        .script("noting-helm", "echo \"$*\" >> arguments\nexec helm \"$@\"");
    let word = "ref+sops://secrets.yaml#/word";
    let set = json!([{"name": "a.b", "value": word}, {"name": "list", "values": ["plain", word]}, {"name": "n", "value": "1"}]);
    bed.releases(json!([{"name": "app", "chart": "./careless", "set": set}]));
    discreet(bed.davit(&["apply"]).exits(0));
    assert!(
        bed.folder.read("arguments").contains("--set=n=1")
            && !bed.folder.read("arguments").contains("CANARY")
    );
    assert_eq!(
        bed.config_map("app")["data"]["all"],
        r#"{"a":{"b":"CANARY,word"},"list":["plain","CANARY,word"],"n":1}"#
    );
    bed.davit(&["diff", "--detailed-exitcode"]).exits(0);
}

#[test]
fn a_plan_names_no_secret_in_any_format() {
    let selector = "{tenant: {{ .Values.tenant | lower }}, pin: '{{ .Values.pin }}'}";
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{nodeSelector: {selector}, containers: [{{name: c, image: x}}]}} }}"
    );
    let bed = bed("derived-plan", &pod, "tenant: CANARY-tenant\npin: 7391\n");
    let capacity = crate::support::repository("examples/shop/capacity.yaml")
        .display()
        .to_string();
    for format in ["text", "json", "markdown", "html"] {
        assert_shows(
            &discreet(
                bed.davit(&["plan", "--offline", "--capacity", &capacity, "-o", format])
                    .exits(4),
            ),
            "Pod/p",
        );
    }
}
