//! Shows the libraries' `tracing` events as plain lines, or with their place in a file.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use davit_helmfile::Diagnostic;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::{inert, options, paint, say};

pub(super) fn install(level: LevelFilter) {
    // Other crates stay silent: their events can hold request bodies.
    let ours = Targets::new().with_target("davit", level);
    // The sandbox's controller shares the terminal with a command, whose view it would tear.
    let controller = if level == LevelFilter::INFO {
        LevelFilter::WARN
    } else {
        level
    };
    let ours = ours.with_target("davit_nodes", controller);
    let subscriber = tracing_subscriber::registry().with(ours).with(Lines);
    if let Err(cause) = tracing::subscriber::set_global_default(subscriber) {
        say(&format!("warning: messages may be lost: {cause}"));
    }
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = Text::default();
        event.record(&mut text);
        if let Some(diagnostic) = &text.diagnostic {
            return super::diagnostic::warning(diagnostic);
        }
        let (label, style) = match *event.metadata().level() {
            Level::ERROR => ("error: ", AnsiColor::Red.on_default().bold()),
            Level::WARN => ("warning: ", AnsiColor::Yellow.on_default().bold()),
            Level::INFO => ("", Style::new()),
            _ => ("debug: ", Style::new().dimmed()),
        };
        let label = paint(options().color_stderr, style, label);
        // Masked first, while a secret's control characters are still as they were.
        let text = text.message + &text.fields;
        say(&format!(
            "{label}{}",
            inert(&davit_exec::mask::apply(&text))
        ));
    }
}

#[derive(Default)]
struct Text {
    message: String,
    fields: String,
    diagnostic: Option<Diagnostic>,
}

impl Visit for Text {
    fn record_error(&mut self, field: &Field, value: &(dyn std::error::Error + 'static)) {
        match value.downcast_ref() {
            Some(davit_helmfile::Error(diagnostic)) => self.diagnostic = Some(*diagnostic.clone()),
            None => self.record_debug(field, &format_args!("{value}")),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Writing to a string cannot fail.
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
