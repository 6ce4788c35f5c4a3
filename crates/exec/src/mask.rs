//! Keeps known secrets out of messages.
//!
//! The set is process-wide, because a secret that one part of davit learns must not leave through
//! any other. Masking is the second line of defence: a message should not hold values at all.

use std::borrow::Cow;
use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use parking_lot::Mutex;

/// What stands in a secret's place.
pub const MASK: &str = "***";

/// Shorter values, such as `true` or a port, would blot out ordinary words.
const SHORTEST: usize = 6;

struct Secrets {
    known: BTreeSet<String>,
    /// Built on first use after a change.
    finder: Option<AhoCorasick>,
}

static SECRETS: Mutex<Secrets> = Mutex::new(Secrets {
    known: BTreeSet::new(),
    finder: None,
});

/// Hides `secret` from now on: as it is, line by line, as a JSON string and in base64.
///
/// Anything shorter than six bytes is left visible.
pub fn register(secret: &str) {
    if secret.trim().len() < SHORTEST {
        return;
    }
    let quoted = serde_json::Value::from(secret).to_string();
    let encoded = base64::engine::general_purpose::STANDARD.encode(secret);
    let whole = [secret, &quoted[1..quoted.len() - 1], &encoded];
    let forms = whole.into_iter().chain(secret.lines()).map(str::trim);
    let mut secrets = SECRETS.lock();
    for form in forms.filter(|form| form.len() >= SHORTEST) {
        if secrets.known.insert(form.to_owned()) {
            secrets.finder = None;
        }
    }
}

/// `text` with every registered secret replaced by [`MASK`].
pub fn apply(text: &str) -> Cow<'_, str> {
    let finder = {
        let mut secrets = SECRETS.lock();
        if secrets.known.is_empty() {
            return Cow::Borrowed(text);
        }
        if secrets.finder.is_none() {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::Standard);
            secrets.finder = builder.build(&secrets.known).ok();
        }
        secrets.finder.clone()
    };
    // Without a finder, nothing is known to be safe.
    let Some(finder) = finder else {
        return Cow::Borrowed(MASK);
    };
    let mut spans: Vec<_> = finder
        .find_overlapping_iter(text)
        .map(|hit| hit.range())
        .collect();
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    spans.sort_by_key(|span| span.start);
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for span in spans {
        if span.start >= copied {
            masked.push_str(&text[copied..span.start]);
            masked.push_str(MASK);
        }
        copied = copied.max(span.end);
    }
    masked.push_str(&text[copied..]);
    Cow::Owned(masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_of_its_forms() {
        register("first \"line\"\nsecond line");
        assert_eq!(apply("a first \"line\"\nsecond line b"), "a *** b");
        assert_eq!(apply("    second line"), "    ***");
        assert_eq!(apply(r#""first \"line\"\nsecond line""#), "\"***\"");
        assert_eq!(apply("Zmlyc3QgImxpbmUiCnNlY29uZCBsaW5l"), "***");
    }

    #[test]
    fn overlapping_secrets_leave_no_remainder() {
        register("alpha-beta");
        register("beta-gamma");
        assert_eq!(apply("<alpha-beta-gamma>"), "<***>");
    }

    #[test]
    fn short_values_stay_readable() {
        register("true");
        assert_eq!(apply("wait: true"), "wait: true");
    }
}
