//! The templates in `tests/cases`, one on each line. `⏎` stands for a line break.

use crate::oracle::{ask, assert_refused, assert_same};
use crate::support::{LIBRARY, json, render};

fn cases(file: &str) -> Vec<String> {
    file.lines()
        .filter(|line| !line.is_empty())
        .map(|line| line.replace('⏎', "\n"))
        .collect()
}

#[test]
fn the_language_behaves_as_under_helm() {
    assert_same(&cases(include_str!("../cases/language.txt")));
}

#[test]
fn sprig_behaves_as_under_helm() {
    assert_same(&cases(include_str!("../cases/sprig.txt")));
}

#[test]
fn bad_syntax_is_refused_as_under_helm() {
    assert_refused(
        &include_str!("../cases/bad-syntax.txt")
            .lines()
            .collect::<Vec<_>>(),
    );
}

#[test]
fn bad_expressions_are_refused_as_under_helm() {
    assert_refused(
        &include_str!("../cases/bad-expressions.txt")
            .lines()
            .collect::<Vec<_>>(),
    );
}

#[test]
fn helm_knows_every_function_that_we_offer() {
    let calls = LIBRARY
        .names()
        .into_iter()
        .map(|name| format!("{{{{ if false }}}}{{{{ {name} }}}}{{{{ end }}}}"));
    assert_same(&calls.collect::<Vec<_>>());
}

#[test]
fn keys_and_certificates_pass_between_helm_and_us() {
    let make = r#"{{ $ca := genCAWithKey "ca" 1 (genPrivateKey "KIND") }}{{ b64enc $ca.Cert | quote }} {{ b64enc $ca.Key | quote }}"#;
    let mut makers = ["ecdsa", "ed25519"]
        .map(|kind| make.replace("KIND", kind))
        .to_vec();
    makers.push(
        r#"{{ $ca := genCA "ca" 1 }}{{ b64enc $ca.Cert | quote }} {{ b64enc $ca.Key | quote }}"#
            .into(),
    );
    let mut authorities = ask(
        "helm",
        &makers.iter().map(String::as_str).collect::<Vec<_>>(),
    )
    .unwrap();
    authorities.extend(
        makers
            .iter()
            .map(|maker| render(maker, &json("null")).unwrap()),
    );
    let signs = |authority: &String| {
        format!(
            r#"{{{{ $ca := buildCustomCert {authority} }}}}{{{{ $ca.Key | splitList "\n" | first }}}}
            {{{{ (genSignedCertWithKey "a" (list "::1") (list "a.b") 1 $ca $ca.Key).Cert | splitList "\n" | first }}}}"#
        )
    };
    assert_same(&authorities.iter().map(signs).collect::<Vec<_>>());
}

#[test]
fn helm_decrypts_what_we_encrypt() {
    let sealed = render(
        r#"{{ encryptAES "key" "sixteen letters." }}"#,
        &json("null"),
    )
    .unwrap();
    assert_eq!(
        ask(
            "helm",
            &[&format!(r#"{{{{ decryptAES "key" "{sealed}" }}}}"#)]
        )
        .unwrap(),
        ["sixteen letters."]
    );
}
