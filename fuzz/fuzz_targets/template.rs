//! Any template renders, or fails at a place inside it.
#![no_main]

use std::sync::LazyLock;

use davit_gocompat::template::{Library, MissingKey, Run, Set, Signature};
use davit_gocompat::{bytes, json};
use libfuzzer_sys::fuzz_target;

/// Without the functions that are slow by design.
static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let slow = [
        "bcrypt",
        "derivePassword",
        "genCA",
        "genPrivateKey",
        "genSelfSignedCert",
        "htpasswd",
    ];
    Library::new().with(&slow.map(|name| Signature::new(name, &[])))
});

const DOT: &str = r#"{"s": "é a", "n": 1.5, "l": [1, null, {"s": ""}], "m": {"a": {"b": true}}}"#;

fuzz_target!(|input: &[u8]| {
    let source = bytes::to_text(input);
    let rendered = LIBRARY.parse("main", &source).and_then(|template| {
        let mut set = Set::new();
        set.add("main", &template);
        let dot = json::parse(DOT).unwrap().into();
        Run::new(&LIBRARY, &set, &(), MissingKey::Zero).render_mapped("main", &dot)
    });
    match rendered {
        Ok((output, pieces)) => {
            for piece in pieces {
                assert!(output.is_char_boundary(piece.output));
                assert!(source.is_char_boundary(piece.source));
            }
        }
        Err(error) => assert!(error.place().unwrap().line as usize <= source.split('\n').count()),
    }
});
