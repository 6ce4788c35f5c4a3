//! The two kinds of file pattern that helm uses.

use std::iter::Peekable;
use std::str::Chars;

/// How deep `{a,{b,c}}` may nest.
const MAX_NESTING: usize = 16;

/// A pattern. Matching takes time in proportion to its length times that of the name.
pub(crate) struct Glob(Vec<Part>);

enum Part {
    Literal(String),
    /// `?`.
    One,
    /// `*`.
    Segment,
    /// `**`.
    Anything,
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    Either(Vec<Vec<Part>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Path,
    Files,
}

impl Glob {
    /// Reads a pattern of Go's `filepath.Match`: `*`, `?`, `[a-z]`, `[^a-z]` and `\`.
    pub(crate) fn path(pattern: &str) -> Option<Self> {
        sequence(&mut pattern.chars().peekable(), Syntax::Path, 0).map(Self)
    }

    /// Reads a pattern of `.Files.Glob`, which adds `**` and `{a,b}` and negates with `[!a-z]`.
    pub(crate) fn files(pattern: &str) -> Option<Self> {
        sequence(&mut pattern.chars().peekable(), Syntax::Files, 0).map(Self)
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        match &self.0[..] {
            [Part::Literal(only)] => name == only,
            // helm's library lets the two ends overlap, so `a/**/b` finds `a/b`.
            [Part::Literal(start), Part::Anything, Part::Literal(end)] => {
                name.starts_with(start) && name.ends_with(end)
            }
            [Part::Literal(start), ..] if !name.starts_with(start) => false,
            [.., Part::Literal(end)] if !name.ends_with(end) => false,
            parts => advance(parts, name, vec![0]).last() == Some(&name.len()),
        }
    }
}

/// The offsets of `name`, in order, that `parts` can reach from any of `offsets`.
fn advance(parts: &[Part], name: &str, mut offsets: Vec<usize>) -> Vec<usize> {
    for part in parts {
        let step = |fits: &dyn Fn(char) -> bool| {
            let next = |at: &usize| {
                name[*at..]
                    .chars()
                    .next()
                    .filter(|c| fits(*c))
                    .map(|c| at + c.len_utf8())
            };
            offsets.iter().filter_map(next).collect()
        };
        offsets = match part {
            Part::Literal(text) => {
                let fitting = offsets.iter().filter(|at| name[**at..].starts_with(text));
                fitting.map(|at| at + text.len()).collect()
            }
            Part::One => step(&|c| c != '/'),
            Part::Class { negated, ranges } => {
                step(&|c| ranges.iter().any(|(low, high)| (*low..=*high).contains(&c)) != *negated)
            }
            Part::Segment | Part::Anything => {
                let (mut reached, mut open) = (Vec::new(), false);
                for (at, c) in name.char_indices().chain([(name.len(), '/')]) {
                    open |= offsets.binary_search(&at).is_ok();
                    reached.extend(open.then_some(at));
                    open &= c != '/' || matches!(part, Part::Anything);
                }
                reached
            }
            Part::Either(choices) => {
                let mut reached: Vec<_> = choices
                    .iter()
                    .flat_map(|choice| advance(choice, name, offsets.clone()))
                    .collect();
                reached.sort_unstable();
                reached.dedup();
                reached
            }
        };
    }
    offsets
}

fn sequence(rest: &mut Peekable<Chars>, syntax: Syntax, nesting: usize) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some(c) = rest.next_if(|c| nesting == 0 || !matches!(c, ',' | '}')) {
        let part = match c {
            '*' if syntax == Syntax::Files && rest.next_if_eq(&'*').is_some() => Part::Anything,
            '*' => Part::Segment,
            '?' => Part::One,
            '[' => class(rest, if syntax == Syntax::Files { '!' } else { '^' })?,
            '{' if syntax == Syntax::Files && nesting == MAX_NESTING => return None,
            '{' if syntax == Syntax::Files => {
                let mut choices = vec![sequence(rest, syntax, nesting + 1)?];
                while rest.next() == Some(',') {
                    choices.push(sequence(rest, syntax, nesting + 1)?);
                }
                Part::Either(choices)
            }
            _ => {
                let c = if c == '\\' { rest.next()? } else { c };
                if let Some(Part::Literal(text)) = parts.last_mut() {
                    text.push(c);
                    continue;
                }
                Part::Literal(c.into())
            }
        };
        parts.push(part);
    }
    Some(parts)
}

fn class(rest: &mut Peekable<Chars>, negation: char) -> Option<Part> {
    let member = |rest: &mut Peekable<Chars>| match rest.next()? {
        '\\' => rest.next(),
        ']' => None,
        c => Some(c),
    };
    let negated = rest.next_if_eq(&negation).is_some();
    let mut ranges = Vec::new();
    loop {
        let low = member(rest)?;
        ranges.push((
            low,
            if rest.next_if_eq(&'-').is_some() {
                member(rest)?
            } else {
                low
            },
        ));
        if rest.next_if_eq(&']').is_some() {
            return Some(Part::Class { negated, ranges });
        }
    }
}
