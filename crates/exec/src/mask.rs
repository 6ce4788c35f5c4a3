//! Keeps known secrets out of messages.
//!
//! The set is process-wide, because a secret that one part of davit learns must not leave through
//! any other. Masking is the second line of defence: a message should not hold values at all.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use parking_lot::RwLock;

/// What stands in a secret's place.
pub const MASK: &str = "***";

/// Shorter values, such as `true` or a port, would blot out ordinary words.
const SHORTEST: usize = 6;

/// How many new spellings are searched for one by one before the finder is built again. Templates
/// add secrets and search for them in turns, and building it each time would take quadratic time.
const MAX_RECENT: usize = 64;

struct Secrets {
    known: BTreeSet<String>,
    /// Finds all that are known but the recent ones.
    finder: Option<AhoCorasick>,
    recent: Vec<String>,
    /// Those that are too short to be masked wherever they stand.
    short: BTreeSet<String>,
    /// Texts that are masked only after a certain word, as that word and the text. After the empty word,
    /// a text is masked only where it has its line to itself.
    placed: BTreeSet<(String, String)>,
}

static SECRETS: RwLock<Secrets> = RwLock::new(Secrets {
    known: BTreeSet::new(),
    finder: None,
    recent: Vec::new(),
    short: BTreeSet::new(),
    placed: BTreeSet::new(),
});

/// Hides `secret` from now on: as it is, line by line, and in the encodings that other programs
/// quote it in.
///
/// Anything shorter than six bytes is hidden only where [`register_difference`] has found it.
pub fn register(secret: &str) {
    if secret.trim().len() < SHORTEST {
        SECRETS.write().short.insert(secret.trim().to_owned());
        return;
    }
    let encoded = encodings(secret);
    // YAML takes a text that starts with one of these signs for a name, and its errors quote the name.
    let as_name = secret.trim_start_matches(['*', '&', '!']);
    let forms = encoded.iter().map(String::as_str).chain([secret, as_name]);
    let mut secrets = SECRETS.write();
    for form in forms.chain(secret.lines()).map(str::trim) {
        if form.len() >= SHORTEST && secrets.known.insert(form.to_owned()) {
            secrets.recent.push(form.to_owned());
        }
    }
}

/// A text in a string of JSON, of Go's JSON and of YAML, in a URL's query, and in base64.
fn encodings(text: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(text).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let go_json = (json.replace('&', "\\u0026").replace('<', "\\u003c")).replace('>', "\\u003e");
    let in_query = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let mut forms = vec![json.to_owned(), go_json, text.replace('\'', "''"), in_query];
    forms.push(STANDARD.encode(text));
    // Inside a longer text, it can start at each of the three bytes of a group of base64.
    for skipped in 0..3 {
        let rest = &text.as_bytes()[skipped..];
        forms.push(STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
    }
    forms
}

/// Hides from now on the words of a rendered line that differ when stand-ins take the place of the
/// secrets. Each is hidden wherever it follows the word that it follows here.
pub fn register_difference(line: &str, with_stand_ins: &str) {
    if line == with_stand_ins {
        return;
    }
    let (own, other) = (words(line), words(with_stand_ins));
    let is_same =
        |at: usize, there: usize| line[own[at].clone()] == with_stand_ins[other[there].clone()];
    let shorter = own.len().min(other.len());
    let start = (0..shorter).take_while(|&at| is_same(at, at)).count();
    let tail = (1..=shorter - start)
        .take_while(|back| is_same(own.len() - back, other.len() - back))
        .count();
    let differs = |at: &usize| own.len() != other.len() || !is_same(*at, *at);
    let differing: Vec<_> = (start..own.len() - tail).filter(differs).collect();
    let known = find(line);
    for run in differing.chunk_by(|one, next| one + 1 == *next) {
        let span = own[run[0]].start..own[run[run.len() - 1]].end;
        if !known
            .iter()
            .any(|known| known.start <= span.start && span.end <= known.end)
        {
            let before = run[0]
                .checked_sub(1)
                .map_or("", |at| &line[own[at].clone()]);
            SECRETS
                .write()
                .placed
                .insert((before.to_owned(), line[span].to_owned()));
        }
    }
}

/// The runs of letters and digits.
fn words(text: &str) -> Vec<Range<usize>> {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let start = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    words
        .map(|word| start(word)..start(word) + word.len())
        .collect()
}

/// Where `part` stands in `text` with no letter or digit next to it.
fn standing_alone(text: &str, part: &str) -> Vec<Range<usize>> {
    let spans = text.match_indices(part).map(|(at, _)| at..at + part.len());
    let is_alone = |span: &Range<usize>| {
        !text[..span.start].ends_with(char::is_alphanumeric)
            && !text[span.end..].starts_with(char::is_alphanumeric)
    };
    spans.filter(is_alone).collect()
}

/// Whether any secret has been registered.
pub fn has_secrets() -> bool {
    let secrets = SECRETS.read();
    !(secrets.known.is_empty() && secrets.short.is_empty())
}

/// Whether this very text was registered, and is too short to be masked by its spelling.
pub fn is_short_secret(text: &str) -> bool {
    !text.trim().is_empty() && SECRETS.read().short.contains(text.trim())
}

/// Whether one of a release's values holds a secret.
pub fn holds_secret(value: &str) -> bool {
    !find_with_short_ones(value).is_empty()
}

/// As [`find`], for one of a release's values. In one of those, a short secret counts too if it is a word of its own.
pub fn find_with_short_ones(value: &str) -> Vec<Range<usize>> {
    let mut spans = find(value);
    let secrets = SECRETS.read();
    let telling = secrets
        .short
        .iter()
        .filter(|short| short.len() >= 3 && !["true", "false", "null"].contains(&short.as_str()));
    spans.extend(telling.flat_map(|short| standing_alone(value, short)));
    merged(spans)
}

/// Where `text` holds the words of [`register_difference`].
fn find_placed(text: &str) -> Vec<Range<usize>> {
    let is_sign = |c: char| !c.is_alphanumeric() && c != '\n';
    let mut spans = Vec::new();
    for (word, part) in &SECRETS.read().placed {
        spans.extend(standing_alone(text, part).into_iter().filter(|span| {
            let before = text[..span.start].trim_end_matches(is_sign);
            let after = text[span.end..].trim_start_matches(is_sign);
            before.rsplit(|c: char| !c.is_alphanumeric()).next() == Some(word)
                && !(word.is_empty() && after.starts_with(char::is_alphanumeric))
        }));
    }
    spans
}

/// Where `text` holds registered secrets, in order and without overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    if text.len() < SHORTEST {
        return Vec::new();
    }
    if SECRETS.read().recent.len() > MAX_RECENT {
        let mut secrets = SECRETS.write();
        // If it cannot be built, they stay recent and are still found.
        if let Ok(finder) = AhoCorasick::new(&secrets.known) {
            (secrets.finder, secrets.recent) = (Some(finder), Vec::new());
        }
    }
    let secrets = SECRETS.read();
    let hits = (secrets.finder.iter()).flat_map(|finder| finder.find_overlapping_iter(text));
    let mut spans: Vec<_> = hits.map(|hit| hit.range()).collect();
    for form in secrets.recent.iter().filter(|form| text.contains(*form)) {
        spans.extend(text.match_indices(form).map(|(at, _)| at..at + form.len()));
    }
    merged(spans)
}

fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, first| {
        let overlaps = later.start < first.end;
        if overlaps {
            first.end = first.end.max(later.end);
        }
        overlaps
    });
    spans
}

/// `text` with every registered secret replaced by [`MASK`].
pub fn apply(text: &str) -> Cow<'_, str> {
    let spans = merged([find(text), find_placed(text)].concat());
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for span in spans {
        masked.extend([&text[copied..span.start], MASK]);
        copied = span.end;
    }
    Cow::Owned(masked + &text[copied..])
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
    fn a_secret_is_hidden_where_another_program_has_encoded_it() {
        register("*made&up'word");
        for form in [
            r"*made\u0026up'word",
            "*made&up''word",
            "*made%26up%27word",
            "made&up'word",
        ] {
            assert_eq!(apply(form), "***");
        }
        for user in ["a:", "ab:", "abc:"] {
            let encoded = STANDARD.encode(format!("{user}*made&up'word"));
            assert!(apply(&encoded).replace(MASK, "").len() <= 12, "{encoded}");
        }
    }

    #[test]
    fn secrets_are_found_before_and_after_the_finder_is_built_again() {
        for count in 0..40 {
            register(&format!("numbered-{count}-secret"));
            for known in 0..=count {
                assert_eq!(apply(&format!("<numbered-{known}-secret>")), "<***>");
            }
        }
    }

    #[test]
    fn a_short_secret_is_hidden_only_after_the_word_that_it_followed() {
        register_difference(r#"  pin: "4711""#, r#"  pin: "5822""#);
        assert_eq!(
            apply("pin=4711, pin: 47110, port: 4711"),
            "pin=***, pin: 47110, port: 4711"
        );
        register_difference("  - q7", "  - r8");
        assert_eq!(apply("- 'q7'\nq7 stays"), "- '***'\nq7 stays");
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
