//! What a template makes from a secret becomes one, and nothing else does.

use parking_lot::RwLock;
use std::ops::Range;

use davit_gocompat::json;
use davit_gocompat::template::{Library, MissingKey, Run, Secrets, Set, follow_secrets};

struct Known(RwLock<Vec<String>>);

static KNOWN: Known = Known(RwLock::new(Vec::new()));

impl Secrets for Known {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut is_secret = vec![false; text.len()];
        for secret in self.0.read().iter() {
            for (at, _) in text.match_indices(secret) {
                is_secret[at..at + secret.len()].fill(true);
            }
        }
        let mut end = 0;
        let runs = is_secret.chunk_by(PartialEq::eq).filter_map(|run| {
            end += run.len();
            run[0].then_some(end - run.len()..end)
        });
        runs.collect()
    }

    fn add(&self, text: &str) {
        if text.len() >= 6 {
            self.0.write().push(text.to_owned());
        }
    }
}

fn masked(source: &str) -> String {
    let library = Library::new();
    let mut set = Set::new();
    set.add("test", &library.parse("test", source).expect("a template"));
    let values = r#"{"password": "Tr0ub<dor&horse", "encoded": "eyJrZXkiOiJpbm5lci1rZXkifQ==",
        "config": {"user": "horse", "note": "two\nlines", "port": 10000000, "on": true}}"#;
    let dot = json::parse(values).expect("JSON").into();
    let mut run = Run::new(&library, &set, &(), MissingKey::Error);
    let mut text = run.render("test", &dot).expect("a render");
    for span in KNOWN.find(&text).into_iter().rev() {
        text.replace_range(span, "***");
    }
    text
}

/// One test, since the secrets of a process are shared.
#[test]
fn a_secret_is_followed_through_any_function_and_the_text_around_it_stays_readable() {
    follow_secrets(&KNOWN);
    KNOWN.add("Tr0ub<dor&horse");
    KNOWN.add("eyJrZXkiOiJpbm5lci1rZXkifQ==");
    for (source, expected) in [
        ("{{ .password | upper }}", "***"),
        ("{{ .password | trunc 9 | quote }}", "\"***\""),
        ("{{ .password | sha256sum | trunc 12 }}", "***"),
        ("{{ .password | b32enc | lower }}", "***"),
        ("{{ .password | html }} {{ .password | js }}", "*** ***"),
        (r#"{{ printf "user:%s" .password | b64enc }}"#, "***"),
        (r#"{{ printf "%x" .password }}"#, "***"),
        ("app:{{ .password | urlquery }}@db", "app:***@db"),
        (r#"{{ regexReplaceAll "o" .password "0" }}"#, "***"),
        (r#"{{ first (splitList "&" .password) }}"#, "***"),
        ("{{ (.encoded | b64dec | fromJson).key }}", "***"),
        (
            r#"{{ merge (dict "password" .password) .config | toJson }}"#,
            r#"{"note":"two\nlines","on":true,"password":"***","port":10000000,"user":"horse"}"#,
        ),
        (
            r#"{{ printf "hostname: db\npassword: %s\nusername: x" .password | nindent 2 | quote }}"#,
            r#""\n  hostname: db\n  password: ***\n  username: x""#,
        ),
        (r#"{{ "nothing secret" | b64enc }}"#, "bm90aGluZyBzZWNyZXQ="),
    ] {
        assert_eq!(masked(source), expected, "{source}");
    }
}
