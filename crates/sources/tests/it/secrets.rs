//! sops with an age key, and references.

use std::fs;

use davit_exec::mask;
use davit_gocompat::Data;
use davit_gocompat::yaml::{Dialect, parse};
use davit_sources::{Placeholders, Result, side_by_side, without_secrets};

use crate::bed::{Bed, fails, files_under};

fn with_key() -> Bed {
    let mut bed = Bed::new();
    bed.run("age-keygen", &["-o", "key"]);
    bed.set(
        "SOPS_AGE_RECIPIENTS",
        bed.run("age-keygen", &["-y", "key"]).trim(),
    );
    bed.set("SOPS_AGE_KEY_FILE", bed.path("key").display());
    bed
}

fn encrypt(bed: &Bed, name: &str, plain: &str) -> Vec<u8> {
    let path = bed.write(name, plain);
    bed.run("sops", &["--encrypt", "--in-place", name]);
    fs::read(path).unwrap()
}

fn yaml(text: &str) -> Data {
    parse(text, Dialect::Helmfile).unwrap()
}

fn expanded(bed: &Bed, text: &str) -> Result<Data> {
    bed.sources().expand_refs(&yaml(text), &bed.root)
}

#[test]
fn a_file_is_decrypted_once_and_masked_and_never_written() {
    let mut bed = with_key();
    let encrypted = encrypt(
        &bed,
        "s.yaml",
        "db: {password: correct-horse, pin: 90817263}\nhost_unencrypted: plain-to-see\n",
    );
    bed.script("bin/counting-sops", "echo run >> runs; exec sops \"$@\"");
    bed.set("HELM_SECRETS_SOPS_PATH", "counting-sops");
    let sources = bed.sources();
    for plain in side_by_side(&[(); 8], 0, |()| {
        sources.decrypt(&encrypted, &bed.path("s.yaml")).unwrap()
    }) {
        assert_eq!(
            yaml(str::from_utf8(&plain).unwrap()).at(["db", "password"]),
            Some(&"correct-horse".into())
        );
    }
    assert_eq!(
        sources
            .expand_refs(&yaml("ref+sops://s.yaml#/db/pin"), &bed.root)
            .unwrap(),
        Data::Int(90_817_263)
    );
    assert_eq!(bed.read("runs"), "run\n");
    assert_eq!(
        mask::apply("correct-horse 90817263 plain-to-see"),
        "*** *** plain-to-see"
    );
    for name in files_under(&bed.root) {
        assert!(
            !String::from_utf8_lossy(&fs::read(bed.path(&name)).unwrap()).contains("correct-horse"),
            "{name}"
        );
    }
}

#[test]
fn the_format_is_told_by_the_content_however_the_file_was_saved() {
    let bed = with_key();
    for (name, plain) in [
        ("s.yaml", "a: b\n"),
        ("s.json", "{\n\t\"a\": \"b\"\n}"),
        ("s.hcl", "values { a = \"b\" }"),
        ("s.env", "A=b\n"),
    ] {
        let text = String::from_utf8(encrypt(&bed, name, plain)).unwrap();
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for saved in [
            text.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{text}").into_bytes(),
            utf16,
        ] {
            let decrypted = bed
                .sources()
                .decrypt(&saved, &bed.path("secrets.enc"))
                .unwrap();
            assert_eq!(
                str::from_utf8(&decrypted).unwrap().trim(),
                plain.trim(),
                "{name}"
            );
        }
    }
}

#[test]
fn what_cannot_be_decrypted_is_named() {
    let (mut bed, stranger) = (with_key(), with_key());
    let decrypt = |bed: &Bed, bytes: &[u8]| bed.sources().decrypt(bytes, &bed.path("s.yaml"));
    fails(
        decrypt(&bed, &encrypt(&stranger, "s.yaml", "a: b\n")),
        "s.yaml: `sops` exited",
    );
    assert!(
        !fails(
            decrypt(&bed, b"a: in-the-clear\n"),
            "s.yaml: it is not encrypted with sops"
        )
        .contains("in-the-clear")
    );
    let encrypted = encrypt(&bed, "s.yaml", "a: b\n");
    bed.set("PATH", bed.path("bin").display());
    fails(
        decrypt(&bed, &encrypted),
        "`sops` was not found on PATH; get it from",
    );
    fails(
        expanded(&bed, "a: ref+vault://kv/db?token=hush#/a"),
        "ref+vault://kv/db#/a: `vals` was not found",
    );
}

#[test]
fn skipping_secrets_keeps_their_keys_and_types() {
    let bed = with_key();
    let encrypted = encrypt(
        &bed,
        "s.yaml",
        "a: {b: text, c: [7, true]}\nd_unencrypted: kept\n",
    );
    let stand_in = without_secrets(&encrypted, &bed.path("s.yaml"), Placeholders::Usual).unwrap();
    assert_eq!(
        yaml(&stand_in),
        yaml("{a: {b: skipped-secret, c: [1, false]}, d_unencrypted: kept}")
    );
}

#[test]
fn references_resolve_as_under_helmfile() {
    let mut bed = with_key();
    bed.set("STAGE", "live");
    bed.set("HELMFILE_UPGRADE_NOTICE_DISABLED", 1);
    bed.set("AWS_EC2_METADATA_DISABLED", true);
    encrypt(
        &bed,
        "s.yaml",
        "db: {password: hunter-two, port: 5432, tls: true}\n",
    );
    bed.write("live.yaml", "a: {b: c}\nn: 3\n");
    let values = "\
        echo: [ref+echo://a/b/, 'ref+echo://a/b/c#/a/b', secretref+echo://xy, ref+echo://a/b%20c]\n\
        file: [ref+file://live.yaml, 'ref+file://live.yaml#/a/b', 'ref+file://./live.yaml#n', 'ref+file://live.yaml?encode=base64', 'ref+file://live.yaml#/a']\n\
        sops: ['ref+sops://s.yaml#/db/password', 'ref+sops://s.yaml#/db/port', 'ref+sops://s.yaml#/db/tls', ref+sops://s.yaml]\n\
        env: [ref+envsubst://$STAGE, ref+envsubst://x-$UNSET]\n\
        within: ['a ref+echo://one b', 'u:ref+echo://one+@ref+echo://two+/x', '\"ref+echo://one\", z', 'ref+echo://x', ref+plain, a+b]\n\
        nested: 'ref+file://ref+envsubst://$STAGE+.yaml#/a/b'\n\
        keyed: {own: 1, ref+file://live.yaml: {}}\n";
    bed.write("values.yaml", values);
    bed.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
    );
    bed.write(
        "helmfile.yaml",
        "releases: [{name: a, chart: ./chart, values: [values.yaml]}]\n",
    );
    bed.run(
        "helmfile",
        &[
            "write-values",
            "--skip-deps",
            "--output-file-template",
            "expected.yaml",
        ],
    );
    assert_eq!(
        expanded(&bed, values).unwrap(),
        yaml(&bed.read("expected.yaml"))
    );
    assert_eq!(mask::apply("hunter-two"), "***");

    fails(
        expanded(&bed, "ref+sops://s.yaml#/db/absent"),
        "ref+sops://s.yaml#/db/absent: there is no such key",
    );
    fails(expanded(&bed, "ref+file://absent"), "cannot read");
    bed.write("loop", "ref+file://loop");
    fails(
        expanded(&bed, "ref+echo://ref+file://loop"),
        "it nests more than 100 others",
    );
}

#[test]
fn other_backends_go_to_one_run_of_vals() {
    let bed = Bed::new();
    bed.script(
        "bin/vals",
        "echo \"$*\" >> runs; sed 's|ref+vault://kv/|vaulted-|g'",
    );
    let sources = bed.sources();
    let expand = |text| sources.expand_refs(&yaml(text), &bed.root).unwrap();
    assert_eq!(
        expand("[ref+vault://kv/a, x-ref+vault://kv/b, ref+vault://kv/a]"),
        yaml("[vaulted-a, x-vaulted-b, vaulted-a]")
    );
    assert_eq!(expand("ref+vault://kv/b"), yaml("vaulted-b"));
    assert_eq!(bed.read("runs"), "eval -f -\n");
    assert_eq!(mask::apply("vaulted-b"), "***");
}

#[test]
fn a_format_that_sops_does_not_know_is_overlooked() {
    let bed = with_key();
    encrypt(&bed, "s.yaml", "token: made-up-word\n");
    for format in ["yml", "yaml/", "yaml", ""] {
        let text = format!("a: ref+sops://s.yaml?format={format}#/token");
        assert_eq!(
            expanded(&bed, &text).unwrap(),
            yaml("a: made-up-word"),
            "{format}"
        );
    }
}
