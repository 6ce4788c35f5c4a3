//! Regular expressions. Each pattern is compiled once for all threads.

mod translate;

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use regex::{Captures, Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use super::{Outcome, or_instead};
use crate::template::Param::{Int, Str};
use crate::template::{Args, Cause, Fault, Function, List, Value};
use crate::value::ListType;
use crate::{Text, limits};

/// How many patterns the cache holds before it starts afresh.
const CACHE_SIZE: usize = 1_000;
const MAX_COMPILED_BYTES: usize = 64 << 20;
const STEPS_PER_COMPILATION: usize = 2_000;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("regexMatch", &[Str, Str], |a, _| {
        or_instead(is_match(a), false.into())
    }),
    Function::new("mustRegexMatch", &[Str, Str], |a, _| is_match(a)),
    Function::new("regexFind", &[Str, Str], |a, _| {
        Ok(compile(a)?
            .find(a.str(1))
            .map_or("", |found| found.as_str())
            .into())
    }),
    Function::new("regexFindAll", &[Str, Str, Int], |a, _| {
        strings(
            compile(a)?
                .find_iter(a.str(1))
                .take(most(a.int(2)))
                .map(|found| found.as_str())
                .collect(),
        )
    }),
    Function::new("regexSplit", &[Str, Str, Int], |a, _| split(a)),
    Function::new("regexReplaceAll", &[Str, Str, Str], |a, _| {
        replace(a, expand)
    }),
    Function::new("regexReplaceAllLiteral", &[Str, Str, Str], |a, _| {
        replace(a, |out, text, _| {
            out.push_str(text);
            limits::check_text(out.len())
        })
    }),
    Function::new("regexQuoteMeta", &[Str], |a, _| {
        let escape = |c| {
            r"\.+*?()|[]{}^$"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        };
        Ok(a.str(0).chars().flat_map(escape).collect::<String>().into())
    }),
];

fn is_match(args: Args<'_>) -> Outcome {
    Ok(compile(args)?.is_match(args.str(1)).into())
}

/// Compiles the first argument, to be run over the second.
fn compile(args: Args<'_>) -> Result<Arc<Regex>, Fault> {
    type Cache = FxHashMap<Text, Result<Arc<Regex>, Cause>>;
    static CACHE: LazyLock<RwLock<Cache>> = LazyLock::new(RwLock::default);
    limits::spend(args.str(1).len() / limits::BYTES_PER_STEP);
    let cached = CACHE.read().get(args.str(0)).cloned();
    let compiled = cached.unwrap_or_else(|| {
        limits::spend(STEPS_PER_COMPILATION + args.str(0).len());
        let compiled = regexp(args.str(0)).map(Arc::new);
        let mut cache = CACHE.write();
        if cache.len() >= CACHE_SIZE {
            cache.clear();
        }
        cache.insert(args.text(0), compiled.clone());
        compiled
    });
    Ok(compiled?)
}

/// Compiles a regular expression that is written in Go's syntax. The error does not show it.
pub fn regexp(pattern: &str) -> Result<Regex, Cause> {
    if pattern.len() > limits::MAX_PATTERN_BYTES {
        let most = limits::MAX_PATTERN_BYTES >> 10;
        return Err(Cause::Limit(format!(
            "a regular expression is longer than the limit of {most} KiB"
        )));
    }
    let invalid = |problem: &str| Cause::Evaluation(format!("error parsing regexp: {problem}"));
    let pattern = translate::translate(pattern).map_err(invalid)?;
    RegexBuilder::new(&pattern)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => Cause::Limit(format!(
                "a regular expression needs more than the limit of {} MiB",
                MAX_COMPILED_BYTES >> 20
            )),
            // The last line is the cause. The others show the pattern, which may be a secret.
            _ => invalid(
                error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: "),
            ),
        })
}

/// A negative count means all, which here is one more than a list may hold.
fn most(count: i64) -> usize {
    usize::try_from(count)
        .unwrap_or(usize::MAX)
        .min(limits::MAX_LIST_ITEMS + 1)
}

fn strings(parts: Vec<&str>) -> Outcome {
    limits::check_items(parts.len())?;
    limits::spend(parts.len());
    Ok(if parts.is_empty() {
        Value::List(List::nil(ListType::Strings))
    } else {
        Value::strings(parts)
    })
}

/// Unlike Rust's, Go's split gives no empty part for an empty match at either end.
fn split(args: Args<'_>) -> Outcome {
    let (regex, text, most) = (compile(args)?, args.str(1), most(args.int(2)));
    if most == 0 {
        return strings(Vec::new());
    }
    let mut parts = Vec::new();
    let mut start = Some(0);
    for found in regex
        .find_iter(text)
        .filter(|found| found.end() > 0)
        .take(most - 1)
    {
        parts.extend(start.map(|start| &text[start..found.start()]));
        start = (found.start() < text.len()).then_some(found.end());
    }
    parts.extend(
        start
            .filter(|_| !(text.is_empty() && args.str(0).is_empty()))
            .map(|start| &text[start..]),
    );
    if parts.is_empty() {
        Ok(Value::strings(parts))
    } else {
        strings(parts)
    }
}

fn replace(
    args: Args<'_>,
    write: fn(&mut String, &str, &Captures<'_>) -> Result<(), Fault>,
) -> Outcome {
    let (regex, text) = (compile(args)?, args.str(1));
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for captures in regex.captures_iter(text) {
        let found = captures.get_match();
        out.push_str(&text[copied..found.start()]);
        write(&mut out, args.str(2), &captures)?;
        copied = found.end();
        limits::afford(1)?;
    }
    Ok((out + &text[copied..]).into())
}

/// Writes a replacement in which `$1`, `$name` and `${name}` stand for groups, and `$$` for `$`.
fn expand(out: &mut String, mut replacement: &str, captures: &Captures<'_>) -> Result<(), Fault> {
    while let Some((before, after)) = replacement.split_once('$') {
        out.push_str(before);
        let braced = after.strip_prefix('{');
        let text = braced.unwrap_or(after);
        let (name, rest) = text.split_at(
            text.find(|c: char| !c.is_alphanumeric() && c != '_')
                .unwrap_or(text.len()),
        );
        let rest = if braced.is_some() {
            rest.strip_prefix('}')
        } else {
            Some(rest)
        };
        if let Some(rest) = rest.filter(|_| !name.is_empty()) {
            let number = name
                .parse()
                .ok()
                .filter(|_| name == "0" || !name.starts_with('0'));
            let group = number.map_or_else(|| captures.name(name), |number| captures.get(number));
            out.push_str(group.map_or("", |group| group.as_str()));
            limits::check_text(out.len())?;
            replacement = rest;
        } else {
            out.push('$');
            replacement = after.strip_prefix('$').unwrap_or(after);
        }
    }
    out.push_str(replacement);
    limits::check_text(out.len())
}
