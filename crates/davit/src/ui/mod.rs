//! The terminal: data goes to standard output, everything else to standard error.

mod diagnostic;
mod json;
mod log;
mod page;
mod table;

use std::borrow::Cow;
use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anstyle::Style;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

pub(crate) use diagnostic::error;
pub(crate) use json::{errors as json_errors, masked as masked_json};
pub(crate) use page::Page;
pub(crate) use table::columns;

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) level: LevelFilter,
    pub(crate) color_stdout: bool,
    pub(crate) color_stderr: bool,
}

static OPTIONS: OnceLock<Options> = OnceLock::new();

pub(crate) fn init(options: Options) {
    if OPTIONS.set(options).is_ok() {
        log::install(options.level);
    }
}

pub(crate) fn options() -> Options {
    OPTIONS.get().copied().unwrap_or(Options {
        level: LevelFilter::INFO,
        color_stdout: false,
        color_stderr: false,
    })
}

/// Standard output could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output: {0}")]
pub(crate) struct StdoutError(io::Error);

/// Whether the user asked for a JSON document, and nothing has been printed yet.
static OWES_JSON: AtomicBool = AtomicBool::new(false);

/// Notes that standard output is to hold one JSON document, even if the command fails.
pub(crate) fn expect_json() {
    OWES_JSON.store(true, Ordering::Relaxed);
}

/// Prints the error as the JSON document, if one is expected and the command has printed none.
pub(crate) fn print_error_as_json(failure: &(dyn Error + 'static)) {
    if OWES_JSON.load(Ordering::Relaxed) {
        // The error is on standard error already, and decides the exit code.
        let _ = print(json::document(failure));
    }
}

/// Writes data to standard output: as it is, or [`inert`] if that is a terminal.
pub(crate) fn print(data: impl AsRef<[u8]>) -> Result<(), StdoutError> {
    if io::stdout().is_terminal() {
        print_styled(inert(&String::from_utf8_lossy(data.as_ref())).as_bytes())
    } else {
        print_styled(data)
    }
}

/// Writes text with colours of our own to standard output. All else in it must be [`inert`].
pub(crate) fn print_styled(data: impl AsRef<[u8]>) -> Result<(), StdoutError> {
    OWES_JSON.store(false, Ordering::Relaxed);
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(data.as_ref());
    written.and_then(|()| stdout.flush()).map_err(StdoutError)
}

/// Whether the reader of standard output went away, as `head` does.
pub(crate) fn is_closed_pipe(failure: &(dyn Error + 'static)) -> bool {
    let stdout = failure.downcast_ref::<StdoutError>();
    stdout.is_some_and(|error| error.0.kind() == io::ErrorKind::BrokenPipe)
}

type Sink = Arc<dyn Fn(&str) + Send + Sync>;

static DIVERSION: Mutex<Option<Sink>> = Mutex::new(None);

/// Sends messages to `sink`, so that they do not tear a live view. `None` ends that.
pub(crate) fn divert(sink: Option<Sink>) {
    *DIVERSION.lock() = sink;
}

/// Writes a message and a line end to standard error, with known secrets masked.
pub(crate) fn say(message: &str) {
    let message = davit_exec::mask::apply(message);
    let sink = DIVERSION.lock().clone();
    match sink {
        Some(sink) => sink(&message),
        // With standard error gone there is nowhere left to complain.
        None => drop(io::stderr().write_all(format!("{message}\n").as_bytes())),
    }
}

/// `text` in `style`, if `color` is on.
pub(crate) fn paint(color: bool, style: Style, text: &str) -> String {
    if color {
        format!("{style}{text}{style:#}")
    } else {
        text.to_owned()
    }
}

/// [`inert`] text that cannot start a line of its own either, for names.
pub(crate) fn one_line(text: &str) -> String {
    inert(text).replace('\n', "\\n").replace('\t', " ")
}

/// Text from users or servers with its control characters spelled out, so that it cannot drive
/// the terminal. Line ends and tabs stay.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let active = |c: char| (c.is_control() && !matches!(c, '\n' | '\t')) || reorders(c);
    if !text.contains(active) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if active(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(inert("a\u{1b}[2J\rb\r\n\tç"), "a\\u{1b}[2J\\rb\n\tç");
    }
}
