//! Logins from `~/.netrc`, which go-getter sends with `http::` and `https::` addresses.

use std::path::Path;

use davit_gocompat::text;
use url::Url;

use crate::http::Authorization;
use crate::{Error, Result};

/// The login of the first entry for the host of `url`, or else that of the `default` entry.
pub(super) fn login(file: &Path, url: &Url) -> Result<Option<Authorization>> {
    let text = match text::read(file) {
        Ok(text) => text,
        Err(error) if error.is_not_found() => return Ok(None),
        Err(error) => return Err(Error::invalid("cannot read the logins", error)),
    };
    let host = url.host_str().unwrap_or_default();
    let with_port = url.port().map(|port| format!("{host}:{port}"));
    let entries = entries(&text);
    let of = |machine: Option<&str>| entries.iter().find(|entry| entry.machine == machine);
    let entry = of(with_port.as_deref().or(Some(host))).or_else(|| of(None));
    Ok(entry.map(|entry| {
        davit_exec::mask::register(entry.password);
        Authorization::basic(url, entry.login, entry.password)
    }))
}

#[derive(Default)]
struct Entry<'a> {
    /// `None` for the `default` entry.
    machine: Option<&'a str>,
    login: &'a str,
    password: &'a str,
}

fn entries(text: &str) -> Vec<Entry<'_>> {
    let lines = text.lines();
    let mut words = lines.flat_map(|line| {
        line.split_whitespace()
            .take_while(|word| !word.starts_with('#'))
    });
    let mut entries: Vec<Entry<'_>> = Vec::new();
    while let Some(word) = words.next() {
        match (word, entries.last_mut()) {
            ("machine", _) => entries.push(Entry {
                machine: words.next().or(Some("")),
                ..Entry::default()
            }),
            ("default", _) => entries.push(Entry::default()),
            ("login", Some(entry)) => entry.login = words.next().unwrap_or_default(),
            ("password", Some(entry)) => entry.password = words.next().unwrap_or_default(),
            ("account", _) => drop(words.next()),
            _ => {}
        }
    }
    entries
}
