//! A marked secret shows in no output unless it is asked for.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::bed::{Bed, assert_shows};
use crate::support::Ran;

const SOURCES: [&str; 4] = ["values", "set", "env", "sops"];

/// Puts every secret into a Secret, and the decrypted one into a ConfigMap too.
const CHART: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: web}
data:
{{- range $source, $value := .Values.from }}
  {{ $source }}: {{ $value | b64enc }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  careless: {{ .Values.from.sops }}
"#;

const STATE: &str = r#"releases:
  - name: web
    namespace: secrets
    chart: ./vault
    secrets: [secret.yaml]
    values:
      - from:
          values: marked-values-{{ env "ROUND" }}
          env: {{ requiredEnv "TOKEN" }}
"#;

fn mark(source: &str, round: u32) -> String {
    format!("marked-{source}-{round}")
}

/// Gives every secret a new value, and returns the argument for `--set`.
fn rotate(bed: &mut Bed, recipient: &str, round: u32) -> String {
    bed.folder.write(
        "secret.yaml",
        format!("from:\n  sops: {}\n", mark("sops", round)),
    );
    Ran::of(&mut bed.command(
        "sops",
        &["--encrypt", "--in-place", "--age", recipient, "secret.yaml"],
    ))
    .exits(0);
    bed.env
        .extend([("ROUND", round.to_string()), ("TOKEN", mark("env", round))]);
    format!("from.set={}", mark("set", round))
}

#[track_caller]
fn assert_discreet(ran: &Ran) {
    let output = format!("{}{}", ran.stdout, ran.stderr);
    for mark in SOURCES
        .iter()
        .flat_map(|source| [mark(source, 1), mark(source, 2)])
    {
        assert!(
            !output.contains(&mark) && !output.contains(&STANDARD.encode(&mark)),
            "{mark} in:\n{output}"
        );
    }
}

#[test]
fn a_secret_from_any_source_shows_at_no_log_level() {
    let mut bed = Bed::new("secrets");
    Ran::of(&mut bed.command("age-keygen", &["--output", "key"])).exits(0);
    let recipient = Ran::of(&mut bed.command("age-keygen", &["-y", "key"]))
        .exits(0)
        .stdout;
    bed.env.push((
        "SOPS_AGE_KEY_FILE",
        bed.folder.path("key").display().to_string(),
    ));
    bed.folder
        .chart("vault", CHART)
        .write("helmfile.yaml.gotmpl", STATE);
    bed.folder.write(
        "vault/templates/NOTES.txt",
        "Log in with {{ values .Values.from }}",
    );
    let loud = |bed: &Bed, set: &str, args: &[&str], code| {
        let ran = bed
            .davit(&[args, &["--set", set, "--debug", "--enable-live-output"]].concat())
            .exits(code);
        assert_discreet(&ran);
        ran
    };
    let set = rotate(&mut bed, recipient.trim(), 1);
    assert_shows(
        &loud(&bed, &set, &["apply"], 0),
        "Log in with [*** *** *** ***]",
    );
    assert_discreet(&bed.davit(&["status", "--debug"]).exits(0));

    let set = rotate(&mut bed, recipient.trim(), 2);
    assert_shows(&loud(&bed, &set, &["diff"], 0), "-   env: (hidden, old)\n");
    loud(&bed, &set, &["diff", "--output", "json", "--live"], 0);
    loud(&bed, &set, &["diff", "--renderer", "helm"], 0);
    assert_shows(
        &bed.davit(&["diff", "--set", &set, "--show-secrets"])
            .exits(0),
        &STANDARD.encode(mark("set", 2)),
    );

    // The server quotes the value that it refuses.
    let refused = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: bad\n  labels:\n    all: {{ values .Values.from | join \"!\" }}\n";
    bed.folder.write("vault/templates/refused.yaml", refused);
    loud(&bed, &set, &["sync"], 1).says("***!***");
    loud(&bed, &set, &["sync", "--output", "json"], 1);
    assert_discreet(&bed.davit(&["destroy", "--debug"]).exits(0));
    assert_eq!(
        fs_err::read_dir(bed.folder.tmp()).unwrap().count(),
        0,
        "a temporary file was left"
    );
}
