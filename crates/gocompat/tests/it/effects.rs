use davit_gocompat::template::{Effects, Value};

use crate::support::with_run;

fn run(source: &str) -> (String, Effects) {
    with_run(source, |run| {
        Ok((run.render("main", &Value::Nil)?, run.effects()))
    })
    .expect(source)
}

#[test]
fn a_pure_render_has_no_effects() {
    let (_, effects) =
        run(r#"{{ date "2006" 0 }} {{ sha256sum "a" }} {{ keys (dict "a" 1 "b" 2) }}"#);
    assert!(!effects.random && !effects.clock && effects.generated.is_empty());
}

#[test]
fn reading_the_clock_is_reported() {
    for source in [
        "{{ now }}",
        "{{ ago 0 }}",
        r#"{{ date "2006" "not a time" }}"#,
    ] {
        let (_, effects) = run(source);
        assert!(effects.clock && !effects.random, "{source}");
    }
}

#[test]
fn generated_strings_are_listed() {
    let (text, effects) = run(
        r#"{{ randAlphaNum 20 }}|{{ uuidv4 }}|{{ randBytes 9 }}|{{ genPrivateKey "ecdsa" }}|{{ encryptAES "k" "a" }}"#,
    );
    assert!(effects.random);
    assert_eq!(effects.generated.join("|"), text);
}

#[test]
fn a_password_hash_verifies() {
    let (text, effects) = run(r#"{{ htpasswd "user" "secret" }}"#);
    assert_eq!(text, format!("user:{}", effects.generated[0]));
    assert!(bcrypt::verify("secret", &effects.generated[0]).unwrap());
}

#[test]
fn keys_that_nobody_reads_are_not_generated() {
    let (text, effects) = run(
        r#"{{ $ca := genCA "ca" 1 }}{{ $cert := genSignedCert "a" nil nil 1 $ca }}{{ default (genPrivateKey "rsa") "kept" }}"#,
    );
    assert_eq!(text, "kept");
    assert!(!effects.random && effects.generated.is_empty());
}

#[test]
fn a_certificate_reads_the_same_each_time() {
    let (text, effects) = run(
        r#"{{ $c := genSelfSignedCert "a" nil nil 1 }}{{ $c.Key }}{{ $c.Cert }}{{ $c.Key }}{{ $c.Cert }}"#,
    );
    assert_eq!(text, effects.generated.concat().repeat(2));
}
