//! Follows secrets through template functions, so that what is made from one can be masked too.
//!
//! After a call whose arguments hold a secret, each stretch of the result that the rest of the
//! arguments does not account for becomes a secret itself. `b64enc` and `sha256sum` thus give a
//! secret as a whole, while of `toJson`'s output only the escaped password becomes one. No function
//! needs to be known by name for that, and none is called twice.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use super::Value;
use crate::{Text, fmt};

/// The secrets that the process knows.
pub trait Secrets: Sync {
    /// Where `text` holds secrets, in order and without overlap.
    fn find(&self, text: &str) -> Vec<Range<usize>>;

    /// Takes note of a text that was made from a secret.
    fn add(&self, text: &str);
}

static SECRETS: OnceLock<&dyn Secrets> = OnceLock::new();

/// Functions that hand on a part of a map or a list unchanged, or that run templates whose own calls
/// are followed. Their arguments are often all the values of a chart, which would be slow to search.
const HANDING_ON: [&str; 16] = [
    "coalesce",
    "default",
    "dig",
    "first",
    "get",
    "getOrNil",
    "include",
    "index",
    "kindOf",
    "last",
    "mustFirst",
    "mustLast",
    "required",
    "ternary",
    "tpl",
    "typeOf",
];

/// How many values of one call are looked at. A map can hold itself.
const MAX_VALUES: usize = 1 << 20;

/// From now on, every run in this process follows these secrets. Until then, that costs nothing.
pub fn follow_secrets(secrets: &'static dyn Secrets) {
    SECRETS.get_or_init(|| secrets);
}

/// Looks at a call that has returned.
#[inline]
pub(super) fn follow(function: &str, args: &[Value], result: &Value) {
    if let Some(secrets) = SECRETS.get()
        && may_derive_text(function, args, result)
    {
        add_derived(*secrets, &texts_in(args), result);
    }
}

fn may_derive_text(function: &str, args: &[Value], result: &Value) -> bool {
    let is_container = |value: &Value| matches!(value, Value::List(_) | Value::Dict(_));
    match result {
        Value::Str(_) => !HANDING_ON.contains(&function),
        // A function that makes a container from containers only rearranges them.
        Value::List(_) | Value::Dict(_) => !args.iter().any(is_container),
        _ => false,
    }
}

/// Every key and scalar in `values`, as a template would print it.
fn texts_in(values: &[Value]) -> Vec<Text> {
    let (mut texts, mut pending) = (Vec::new(), values.to_vec());
    for _ in 0..MAX_VALUES {
        match pending.pop() {
            None => break,
            Some(Value::Str(text)) => texts.push(text),
            Some(Value::List(list)) => pending.extend_from_slice(list.items()),
            Some(Value::Dict(dict)) => {
                for (key, value) in dict.unordered_entries() {
                    texts.push(key);
                    pending.push(value);
                }
            }
            Some(Value::Bytes(bytes)) => texts.push(crate::bytes::to_text(&bytes).as_ref().into()),
            // Printing an object could make it generate a key that nothing else reads.
            Some(Value::Object(_)) => {}
            Some(scalar) => {
                let data = scalar.to_data().unwrap_or_default();
                // Go prints a large float with an exponent, and its encoders print it without.
                texts.push(serde_json::to_string(&data).unwrap_or_default().into());
                texts.push(fmt::data(&data).into());
            }
        }
    }
    texts
}

fn add_derived(secrets: &dyn Secrets, inputs: &[Text], result: &Value) {
    let found: Vec<_> = inputs.iter().map(|text| secrets.find(text)).collect();
    if found.iter().all(Vec::is_empty) {
        return;
    }
    let mut words = Words::default();
    for (text, spans) in inputs.iter().zip(&found) {
        for word in words_of(text) {
            let is_secret = spans.iter().any(|span| overlap(span, &word));
            let set = if is_secret {
                &mut words.secret
            } else {
                &mut words.plain
            };
            set.insert(&text[word]);
        }
    }
    for output in texts_in(std::slice::from_ref(result)) {
        for line in output.lines() {
            for stretch in words.derived(line, &secrets.find(line)) {
                secrets.add(&line[stretch]);
            }
        }
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The runs of letters and digits.
fn words_of(text: &str) -> impl Iterator<Item = Range<usize>> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(|word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        start..start + word.len()
    })
}

/// The words of a call's arguments, inside and outside their secrets.
#[derive(Default)]
struct Words<'a> {
    secret: FxHashSet<&'a str>,
    plain: FxHashSet<&'a str>,
}

/// Where a word of a result came from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// From the arguments outside their secrets.
    Plain,
    /// From a secret, and it is not masked yet.
    Secret,
    /// It may be either, or is masked already. It is part of a secret that it stands next to.
    Either,
}

impl Words<'_> {
    fn origin(&self, line: &str, word: Range<usize>) -> Origin {
        let (before, after) = (&line[..word.start], &line[word.end..]);
        let whole = &line[word];
        // The letters of an escape such as `\n`, `\u0026` or `%26` are not part of the word after it.
        let escape = match before.bytes().last() {
            Some(b'\\') if whole.starts_with('u') => 5,
            Some(b'\\') => 1,
            Some(b'%') => 2,
            _ => 0,
        };
        let text = whole.get(escape..).unwrap_or(whole);
        // Base64 holds short words by chance.
        let is_by_chance =
            text.len() < 4 && (before.ends_with(['+', '/']) || after.starts_with(['+', '/']));
        let is_plain = self.plain.contains(text) || self.plain.contains(whole);
        match is_plain {
            _ if text.is_empty() => Origin::Either,
            true if is_by_chance || self.secret.contains(text) => Origin::Either,
            true => Origin::Plain,
            false => Origin::Secret,
        }
    }

    /// The stretches of a line of the result that come from a secret and are not among the `known` ones.
    fn derived(&self, line: &str, known: &[Range<usize>]) -> Vec<Range<usize>> {
        let is_known = |word: &Range<usize>| {
            (known.iter()).any(|span| span.start <= word.start && word.end <= span.end)
        };
        let words: Vec<_> = words_of(line)
            .map(|word| match is_known(&word) {
                true => (Origin::Either, word),
                false => (self.origin(line, word.clone()), word),
            })
            .collect();
        let runs = words.split(|(origin, _)| *origin == Origin::Plain);
        runs.filter(|run| run.iter().any(|(origin, _)| *origin == Origin::Secret))
            .map(|run| with_punctuation(line, run[0].1.start..run[run.len() - 1].1.end))
            .collect()
    }
}

/// Widens a stretch over the signs next to it, up to those that end a scalar in YAML or JSON.
fn with_punctuation(line: &str, stretch: Range<usize>) -> Range<usize> {
    let belongs = |c: char| c.is_ascii_punctuation() && !"\"'`,:[]{}".contains(c);
    let start = line[..stretch.start].trim_end_matches(belongs).len();
    let end = line.len() - line[stretch.end..].trim_start_matches(belongs).len();
    start..end
}
