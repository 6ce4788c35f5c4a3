//! Slash-separated paths, and the environment.

use crate::limits;
use crate::template::Param::Str;
use crate::template::{Fault, Function, Host};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("base", &[Str], |a, _| Ok(base(a.str(0)).into())),
    Function::new("dir", &[Str], |a, _| Ok(clean(split(a.str(0)).0).into())),
    Function::new("clean", &[Str], |a, _| Ok(clean(a.str(0)).into())),
    Function::new("ext", &[Str], |a, _| {
        let (_, name) = split(a.str(0));
        Ok(name.rfind('.').map_or("", |dot| &name[dot..]).into())
    }),
    Function::new("isAbs", &[Str], |a, _| Ok(a.str(0).starts_with('/').into())),
];

pub(crate) const ENVIRONMENT: &[Function] = &[
    Function::new("env", &[Str], |a, run| {
        Ok(run.host.env(a.str(0)).unwrap_or_default().into())
    }),
    Function::new("expandenv", &[Str], |a, run| {
        Ok(expand(a.str(0), run.host)?.into())
    }),
];

/// Splits after the last slash.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn base(path: &str) -> &str {
    match split(path.trim_end_matches('/')).1 {
        "" if path.is_empty() => ".",
        "" => "/",
        name => name,
    }
}

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if !root.is_empty() => {}
            _ => parts.push(part),
        }
    }
    if parts.is_empty() && root.is_empty() {
        ".".into()
    } else {
        format!("{root}{}", parts.join("/"))
    }
}

/// `os.ExpandEnv`: replaces `$NAME` and `${NAME}`. An unclosed `${` is dropped.
fn expand(mut text: &str, host: &dyn Host) -> Result<String, Fault> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once('$') {
        out.push_str(before);
        let (name, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or(("", braced)),
            None if after.starts_with(|c: char| c.is_ascii_digit() || "*#$@!?-".contains(c)) => {
                after.split_at(1)
            }
            None => after.split_at(
                after
                    .bytes()
                    .take_while(|b| b.is_ascii_alphanumeric() || *b == b'_')
                    .count(),
            ),
        };
        // An unclosed `${` was searched to the end of the text.
        limits::afford(if name.is_empty() && after.starts_with('{') {
            after.len() / limits::READ_BYTES_PER_STEP
        } else {
            1
        })?;
        if rest.len() == after.len() {
            out.push('$');
        } else if !name.is_empty() {
            out.push_str(&host.env(name).unwrap_or_default());
            limits::check_text(out.len())?;
        }
        text = rest;
    }
    Ok(out + text)
}
