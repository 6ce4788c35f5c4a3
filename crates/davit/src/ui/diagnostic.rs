//! Draws errors and warnings, with the source line where there is one.

use std::error::Error;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use davit_helmfile::{Diagnostic, Position};

use super::{inert, options, say};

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
        show(Level::ERROR, diagnostic);
    }
}

pub(super) fn warning(diagnostic: &Diagnostic) {
    show(Level::WARNING, diagnostic);
}

fn show(level: Level<'_>, diagnostic: &Diagnostic) {
    let here = std::env::current_dir().unwrap_or_default();
    let renderer = match options().color_stderr {
        true => Renderer::styled(),
        false => Renderer::plain(),
    };
    say(&draw(&renderer, level, diagnostic, &here));
}

/// Secrets are masked first: once a text is indented, escaped or cut, one may no longer be found.
fn safe(text: &str) -> String {
    inert(&davit_exec::mask::apply(text)).into_owned()
}

fn draw(renderer: &Renderer, level: Level<'_>, diagnostic: &Diagnostic, here: &Path) -> String {
    let mut group = Group::with_title(level.primary_title(safe(&diagnostic.message)));
    if let Some(position) = &diagnostic.position {
        group = group.element(place(position, diagnostic.source_line.as_deref(), here));
    }
    let notes = diagnostic.notes.iter();
    let notes = notes.map(|note| Level::NOTE.message(safe(note)));
    let hint = diagnostic.hint.iter();
    let hint = hint.map(|hint| Level::HELP.with_name("hint").message(safe(hint)));
    renderer.render(&[group.elements(notes.chain(hint))])
}

/// The file and line, with the line's text and a caret under the column where those are known.
fn place(position: &Position, source: Option<&str>, here: &Path) -> Element<'static> {
    let file = position.file.strip_prefix(here).unwrap_or(&position.file);
    let file = safe(&file.to_string_lossy());
    let Some(line) = position.line.map(|line| line as usize) else {
        return Origin::path(file).into();
    };
    let column = position.column.map(|column| column as usize);
    let Some(source) = source else {
        let origin = Origin::path(file).line(line);
        return column.into_iter().fold(origin, Origin::char_column).into();
    };
    let source = safe(source.trim_end());
    let span = match column {
        Some(column) => {
            let starts = source.char_indices().map(|(at, _)| at);
            let start = starts.chain([source.len()]).take(column.max(1)).last();
            start.map_or(0..0, |start| start..start)
        }
        None => source.len() - source.trim_start().len()..source.len(),
    };
    let snippet = Snippet::source(source).path(file).line_start(line);
    snippet
        .annotation(AnnotationKind::Primary.span(span))
        .into()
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
   |
14 | {名: 1,nmae: x}
   |        ^
   |
   = hint: did you mean `name`?";
        assert_eq!(
            draw(
                &Renderer::plain(),
                Level::ERROR,
                &diagnostic,
                Path::new("/repo")
            ),
            expected
        );
    }

    #[test]
    fn a_secret_is_masked_before_its_lines_are_indented_or_cut() {
        let secret = format!("first-line-{}", "s3cr3t".repeat(60));
        davit_exec::mask::register(&secret);
        let diagnostic = Diagnostic {
            position: Some(Position {
                file: Path::new("a.yaml").into(),
                line: Some(1),
                column: Some(9_999),
            }),
            message: format!("bad\n{secret}"),
            source_line: Some(format!("key: {secret}")),
            ..Diagnostic::default()
        };
        let drawn = draw(
            &Renderer::plain(),
            Level::ERROR,
            &diagnostic,
            Path::new("/"),
        );
        assert!(
            drawn.contains("1 | key: ") && !drawn.contains("s3cr3t"),
            "{drawn}"
        );
    }
}
