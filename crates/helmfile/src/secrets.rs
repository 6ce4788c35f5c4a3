//! Keeps secrets out of diagnostics.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use davit_gocompat::{Data, Text};
use parking_lot::RwLock;
use regex::{Captures, Regex};

use crate::Diagnostic;

/// Shorter values turn up in ordinary text, and hiding them there would give them away.
const SHORTEST_SECRET: usize = 4;

/// The values that were decrypted or looked up so far.
#[derive(Default)]
pub(crate) struct Secrets(RwLock<BTreeSet<Text>>);

impl Secrets {
    /// Remembers every string in `data`, except those that stand in `public` at the same place.
    pub(crate) fn learn(&self, data: &Data, public: &Data) {
        match data {
            Data::Str(text) if data != public => {
                let lines = text.lines().map(str::trim);
                let lines = lines.filter(|line| line.len() >= SHORTEST_SECRET);
                let mut known = self.0.write();
                known.extend(lines.map(Text::from));
            }
            Data::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    let public = public.as_list().and_then(|items| items.get(index));
                    self.learn(item, public.unwrap_or(&Data::Null));
                }
            }
            Data::Map(entries) => {
                for (key, value) in entries.iter() {
                    self.learn(value, public.get(key).unwrap_or(&Data::Null));
                }
            }
            _ => {}
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub(crate) fn occur_in(&self, text: &str) -> bool {
        let known = self.0.read();
        known.iter().any(|secret| text.contains(&**secret))
    }

    /// Hides known secrets everywhere, and what looks like one in the quoted source line.
    pub(crate) fn hide(&self, diagnostic: &mut Diagnostic) {
        diagnostic
            .related
            .iter_mut()
            .for_each(|related| self.hide(related));
        let known = self.0.read();
        let mut longest_first: Vec<_> = known.iter().collect();
        longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let Diagnostic {
            message,
            source_line,
            hint,
            notes,
            ..
        } = diagnostic;
        for text in [message].into_iter().chain(hint).chain(notes) {
            for secret in &longest_first {
                *text = text.replace(&***secret, "***");
            }
            *text = starred(&ADDRESS_WITH_LOGIN, text);
        }
        if let Some(line) = source_line {
            for secret in &longest_first {
                *line = line.replace(&***secret, &stars(secret));
            }
            *line = starred(&ADDRESS_WITH_LOGIN, &starred(&CREDENTIAL, line));
        }
    }
}

/// A value under a key that names a credential, or the `value` of a `set` entry.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"(?i-u:passw(?:or)?d|passphrase|secret|token|(?:api|access|private)_?key|\bvalue)"#;
    let value = r#""[^"{]*"|'[^'{]*'|[^ \t\n"'{\[][^,}\]{\n]*"#;
    Regex::new(&format!(r#"({key}["']?:[ \t]+)({value})"#)).expect("a valid pattern")
});

static ADDRESS_WITH_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(https?://)([^/@ {]+@)").expect("a valid pattern"));

/// Replaces the second group of each match, keeping its width so that columns still fit.
fn starred(pattern: &Regex, text: &str) -> String {
    let replace = |found: &Captures<'_>| format!("{}{}", &found[1], stars(&found[2]));
    pattern.replace_all(text, replace).into_owned()
}

fn stars(text: &str) -> String {
    "*".repeat(text.chars().count())
}
