//! Slow keys and hashes are real in what may be deployed, and are not made for what is only compared.

use std::collections::BTreeSet;

use davit_chart::{Capabilities, Helm, Release, RenderOptions};
use davit_gocompat::Map;
use davit_gocompat::yaml::{self, Dialect};

use crate::support::Fixture;

/// What each line of `actions` prints.
fn printed(actions: &str, stand_in_keys: bool) -> Vec<String> {
    let (helm, release) = (Helm::default(), Release::install("rel", "ns"));
    let capabilities = Capabilities::offline(&helm, None, &[]).unwrap();
    let options = RenderOptions {
        stand_in_keys,
        ..RenderOptions::new(&helm, &release, &capabilities)
    };
    let chart = Fixture::showing(actions).load();
    let rendered = chart.render(&Map::new(), &options).unwrap();
    let lines = yaml::parse(&rendered.manifests[0].text, Dialect::Helm).unwrap();
    let lines = lines.as_map().unwrap().values();
    lines.map(|line| line.as_str().unwrap().into()).collect()
}

const KEYS: &str = r#"
    {{ (genCA "a" 1).Key }}
    {{ $pair := genSignedCert "b" nil nil 1 (genCA "c" 1) }}{{ $pair.Key }}{{ $pair.Cert }}
    {{ (genSelfSignedCert "d" nil nil 1).Key }}"#;

#[test]
fn every_key_is_new_and_is_rsa_unless_stand_ins_will_do() {
    for (stand_in_keys, label) in [(false, "-----BEGIN RSA"), (true, "-----BEGIN EC")] {
        let keys = [KEYS; 2].map(|keys| printed(keys, stand_in_keys)).concat();
        assert!(keys.iter().all(|key| key.starts_with(label)), "{keys:?}");
        let keys = keys.iter().map(|key| key.split("-----END").next());
        assert_eq!(keys.collect::<BTreeSet<_>>().len(), 6);
    }
}

#[test]
fn a_hash_fits_its_password_whether_that_is_given_or_made_up() {
    let actions = r#"
        given {{ bcrypt "given" }}
        {{ $word := randAlphaNum 12 }}{{ $word }} {{ bcrypt $word }}"#;
    for line in printed(actions, false) {
        let (word, hash) = line.split_once(' ').unwrap();
        assert!(bcrypt::verify(word, hash).unwrap(), "{line}");
    }
    for line in printed(actions, true) {
        let (_, hash) = line.split_once(' ').unwrap();
        assert_eq!((&hash[..7], hash.len()), ("$2a$10$", 60));
    }
}

#[test]
fn values_that_a_template_changes_are_changed_once() {
    let actions = r#"{{ $_ := (genCA "a" 1).Key }}{{ $_ := set .Values "n" (add1 .Values.n) }}{{ .Values.n }}"#;
    assert_eq!(printed(actions, false), ["1"]);
}

#[test]
fn a_template_that_refuses_a_stand_in_gets_a_real_key() {
    let actions = r#"{{ (genCA "a" 1).Key | regexFind "BEGIN RSA" | required "no RSA key" }}"#;
    assert_eq!(printed(actions, true), ["BEGIN RSA"]);
}
