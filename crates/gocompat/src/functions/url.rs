//! URLs as Go's `net/url` splits and joins them. No error shows the URL, which may hold a password.

use std::fmt::Write;

use super::Outcome;
use crate::bytes;
use crate::template::Param::{self, Str};
use crate::template::{Dict, Fault, Function, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Str], |a, _| {
        Ok(Url::parse(a.str(0)).map_err(unparsable)?.into_dict().into())
    }),
    Function::new("urlJoin", &[Param::Dict], |a, _| join(&a.dict(0))),
];

// The punctuation that each part may hold unescaped, besides `-_.~`.
const IN_HOST: &str = "!$&'()*+,;=:[]<>\"";
const IN_PATH: &str = "$&+,/:;=@";
const IN_USER: &str = "$&+,;=";
const IN_FRAGMENT: &str = "$&+,/:;=?@!()*";

type Problem = &'static str;

fn unparsable(problem: Problem) -> Fault {
    Fault::new(format!("unable to parse url: {problem}"))
}

fn is_allowed(c: char, punctuation: &str) -> bool {
    c.is_ascii_alphanumeric() || "-_.~".contains(c) || punctuation.contains(c)
}

fn escape(text: &str, punctuation: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for &byte in bytes::from_text(text).iter() {
        if is_allowed(byte.into(), punctuation) {
            out.push(byte.into())
        } else {
            _ = write!(out, "%{byte:02X}")
        }
    }
    out
}

/// `url.QueryEscape`.
pub(super) fn escape_query(text: &str) -> String {
    escape(text, " ").replace(' ', "+")
}

fn unescape(text: &str) -> Result<String, Problem> {
    let mut pieces = text.split('%');
    let mut out = bytes::from_text(pieces.next().unwrap_or_default()).into_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| !digits.starts_with('+'));
        out.push(
            digits
                .and_then(|digits| u8::from_str_radix(digits, 16).ok())
                .ok_or("invalid URL escape")?,
        );
        out.extend_from_slice(&bytes::from_text(&piece[2..]));
    }
    Ok(bytes::to_text(&out).into_owned())
}

/// Checks `user:password`, and escapes it anew.
fn normal_userinfo(text: &str) -> Result<String, Problem> {
    if !text.chars().all(|c| is_allowed(c, ":!$&'()*+,;=%@")) {
        return Err("invalid userinfo");
    }
    let parts = text
        .splitn(2, ':')
        .map(|part| Ok(escape(&unescape(part)?, IN_USER)));
    Ok(parts.collect::<Result<Vec<_>, Problem>>()?.join(":"))
}

/// The host without its port, if what follows the last colon is one.
fn without_port(host: &str) -> Option<&str> {
    host.rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map(|(name, _)| name)
}

fn parse_host(host: &str) -> Result<String, Problem> {
    let name = without_port(host).unwrap_or(host);
    let is_bracketed = name.starts_with('[');
    if is_bracketed && !name.ends_with(']') {
        return Err("missing ']' in host, or an invalid port after it");
    }
    if !is_bracketed && name.len() == host.len() && host.contains(':') {
        return Err("invalid port after host");
    }
    if !host
        .chars()
        .all(|c| !c.is_ascii() || c == '%' || is_allowed(c, IN_HOST))
    {
        return Err("invalid character in host name");
    }
    if host
        .split('%')
        .skip(1)
        .any(|piece| piece.starts_with(|c| ('0'..'8').contains(&c)) && !piece.starts_with("25"))
    {
        return Err("invalid URL escape");
    }
    unescape(host)
}

#[derive(Default)]
struct Url<'a> {
    scheme: String,
    opaque: &'a str,
    userinfo: String,
    host: String,
    path: String,
    query: &'a str,
    fragment: String,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Result<Self, Problem> {
        let (mut rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        if rest.contains(|c: char| c.is_ascii_control()) {
            return Err("invalid control character in URL");
        }
        let mut url = Self {
            fragment: unescape(fragment)?,
            ..Self::default()
        };
        if let Some((scheme, after)) = rest.split_once(':')
            && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        {
            (url.scheme, rest) = (scheme.to_ascii_lowercase(), after);
        }
        (rest, url.query) = rest.split_once('?').unwrap_or((rest, ""));
        if !rest.starts_with('/') && !url.scheme.is_empty() {
            return Ok(Self {
                opaque: rest,
                ..url
            });
        }
        if first_segment_has_colon(rest) {
            return Err("first path segment in URL cannot contain colon");
        }
        if let Some(after) = rest
            .strip_prefix("//")
            .filter(|after| !url.scheme.is_empty() || !after.starts_with('/'))
        {
            let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
            let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            (url.userinfo, url.host, rest) = (normal_userinfo(userinfo)?, parse_host(host)?, path);
        }
        Ok(Self {
            path: unescape(rest)?,
            ..url
        })
    }

    fn into_dict(self) -> Dict {
        let name = without_port(&self.host).unwrap_or(&self.host);
        let hostname = name
            .strip_prefix('[')
            .and_then(|name| name.strip_suffix(']'))
            .unwrap_or(name);
        let parts = [
            ("scheme", &*self.scheme),
            ("opaque", self.opaque),
            ("userinfo", &self.userinfo),
            ("host", &self.host),
            ("hostname", hostname),
            ("path", &self.path),
            ("query", self.query),
            ("fragment", &self.fragment),
        ];
        parts
            .into_iter()
            .map(|(key, part)| (key, part.into()))
            .collect()
    }
}

fn first_segment_has_colon(path: &str) -> bool {
    path.split('/')
        .next()
        .is_some_and(|segment| segment.contains(':'))
}

fn join(dict: &Dict) -> Outcome {
    let part = |key| match dict.get(key) {
        None => Ok(crate::Text::default()),
        Some(Value::Str(text)) => Ok(text),
        Some(other) => Err(Fault::new(format!(
            "the {key} must be a string; got {}",
            other.type_name()
        ))),
    };
    let (scheme, opaque, host, path) = (
        part("scheme")?,
        part("opaque")?,
        part("host")?,
        part("path")?,
    );
    let userinfo = normal_userinfo(&part("userinfo")?).map_err(unparsable)?;
    let mut out = String::new();
    let mut write = |before: &str, text: &str, after: &str| {
        if !text.is_empty() {
            out.extend([before, text, after]);
        }
    };
    write("", &scheme, ":");
    write("", &opaque, "");
    if opaque.is_empty() {
        let has_authority =
            !host.is_empty() || !userinfo.is_empty() || (!scheme.is_empty() && !path.is_empty());
        write("", if has_authority { "//" } else { "" }, "");
        write("", &userinfo, "@");
        write("", &escape(&host, IN_HOST), "");
        let lead = match () {
            () if !host.is_empty() && !path.starts_with('/') => "/",
            () if !has_authority && first_segment_has_colon(&path) => "./",
            () => "",
        };
        write(
            lead,
            &if &*path == "*" {
                "*".into()
            } else {
                escape(&path, IN_PATH)
            },
            "",
        );
    }
    write("?", &part("query")?, "");
    write("#", &escape(&part("fragment")?, IN_FRAGMENT), "");
    Ok(out.into())
}
