//! Draws errors and warnings, with the source line where there is one.

use std::error::Error;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use davit_helmfile::{Diagnostic, Position};
use unicode_width::UnicodeWidthStr;

use super::{inert, options, paint, say};

/// Reports an error. Those of loading and rendering show their place in the user's file.
pub(crate) fn error(failure: &(dyn Error + 'static)) {
    let diagnostics = if let Some(error) = failure.downcast_ref::<davit_deploy::Error>() {
        error.diagnostics()
    } else if let Some(davit_helmfile::Error(diagnostic)) = failure.downcast_ref() {
        vec![Diagnostic::clone(diagnostic)]
    } else {
        vec![Diagnostic {
            message: davit_deploy::describe(failure),
            ..Diagnostic::default()
        }]
    };
    for diagnostic in &diagnostics {
        show("error", AnsiColor::Red, diagnostic);
    }
}

pub(super) fn warning(diagnostic: &Diagnostic) {
    show("warning", AnsiColor::Yellow, diagnostic);
}

fn show(label: &str, color: AnsiColor, diagnostic: &Diagnostic) {
    let here = std::env::current_dir().unwrap_or_default();
    let accent = options().color_stderr.then(|| color.on_default().bold());
    say(&draw(label, accent, diagnostic, &here));
}

fn draw(label: &str, accent: Option<Style>, diagnostic: &Diagnostic, here: &Path) -> String {
    let stress = |text: &str| paint(accent.is_some(), accent.unwrap_or_default(), text);
    let mut lines = vec![format!("{}: {}", stress(label), inert(&diagnostic.message))];
    let number = diagnostic
        .position
        .as_ref()
        .and_then(|position| position.line);
    let number = number.map(|line| line.to_string()).unwrap_or_default();
    let margin = " ".repeat(number.len());
    if let Some(position) = &diagnostic.position {
        let file = position
            .file
            .strip_prefix(here)
            .unwrap_or(&position.file)
            .into();
        let place = Position {
            file,
            ..position.clone()
        };
        lines.push(format!("{margin}--> {}", inert(&place.to_string())));
        if let Some(source) = &diagnostic.source_line {
            let (text, offset) = excerpt(source, position.column.unwrap_or(1) as usize);
            lines.push(format!("{number} | {text}"));
            if position.column.is_some() {
                lines.push(format!("{margin} | {}{}", " ".repeat(offset), stress("^")));
            }
        }
    }
    let notes = diagnostic.notes.iter().map(|note| ("note", note));
    for (kind, text) in notes.chain(diagnostic.hint.iter().map(|hint| ("hint", hint))) {
        lines.push(format!("{margin} = {kind}: {}", inert(text)));
    }
    lines.join("\n")
}

/// The part of a line around a column, and the width of what comes before that column.
fn excerpt(line: &str, column: usize) -> (String, usize) {
    const REACH: usize = 100;
    // Masked before it is cut, or half a secret could survive.
    let masked = davit_exec::mask::apply(line);
    let chars: Vec<char> = masked.trim_end().replace('\t', " ").chars().collect();
    let at = column.saturating_sub(1).min(chars.len());
    let (start, end) = (at.saturating_sub(REACH), chars.len().min(at + REACH));
    let piece = |chars: &[char]| inert(&String::from_iter(chars)).into_owned();
    let cut = |is_cut: bool| if is_cut { "..." } else { "" };
    let before = format!("{}{}", cut(start > 0), piece(&chars[start..at]));
    let text = format!(
        "{before}{}{}",
        piece(&chars[at..end]),
        cut(end < chars.len())
    );
    (text, before.width())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_stands_under_the_column_of_a_relative_path() {
        let diagnostic = Diagnostic {
            position: Some(Position {
                file: Path::new("/repo/helmfile.yaml").into(),
                line: Some(14),
                column: Some(7),
            }),
            message: "unknown key `nmae`".into(),
            source_line: Some("{名: 1,nmae: x}".into()),
            hint: Some("did you mean `name`?".into()),
            notes: Vec::new(),
        };
        let expected = "\
error: unknown key `nmae`
  --> helmfile.yaml:14:7
14 | {名: 1,nmae: x}
   |        ^
   = hint: did you mean `name`?";
        assert_eq!(
            draw("error", None, &diagnostic, Path::new("/repo")),
            expected
        );
    }
}
