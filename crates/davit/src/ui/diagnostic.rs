//! Draws errors and warnings, with the source line where there is one.

use std::error::Error;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use davit_deploy::{Cause, ErrorKind};
use davit_helmfile::{Diagnostic, Position};

use super::{inert, options, say};

/// Reports each cause of an error. Those of loading and rendering show their place in the user's file.
pub(crate) fn error(failure: &(dyn Error + 'static)) {
    for cause in causes(failure) {
        show(Level::ERROR, &cause.diagnostic);
    }
}

pub(super) fn causes(failure: &(dyn Error + 'static)) -> Vec<Cause> {
    if let Some(error) = failure.downcast_ref::<davit_deploy::Error>() {
        error.causes()
    } else if let Some(error) = failure.downcast_ref::<davit_helmfile::Error>() {
        davit_deploy::Error::from(error.clone()).causes()
    } else {
        let error = davit_deploy::Error::new(davit_deploy::describe(failure));
        error.with_kind(ErrorKind::of(failure)).causes()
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
    let related = diagnostic.related.iter();
    let related = related.map(|related| group(Level::NOTE, related, here));
    let groups: Vec<_> = std::iter::once(group(level, diagnostic, here))
        .chain(related)
        .collect();
    renderer.render(&groups)
}

fn group<'a>(level: Level<'a>, diagnostic: &Diagnostic, here: &Path) -> Group<'a> {
    let source = diagnostic.source_line.as_deref();
    let place = diagnostic
        .position
        .iter()
        .map(|position| place(position, source, here));
    let notes = diagnostic.notes.iter();
    let notes = notes.map(|note| Level::NOTE.message(safe(note)));
    let hint = diagnostic.hint.iter();
    let hint = hint.map(|hint| Level::HELP.with_name("hint").message(safe(hint)));
    Group::with_title(level.primary_title(safe(&diagnostic.message)))
        .elements(place)
        .elements(notes.chain(hint))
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
    let source = safe(source.trim_end_matches([' ', '\t', '\r']));
    let line_start = source.rfind('\n').map_or(0, |end| end + 1);
    let span = match column {
        Some(column) => {
            let starts = source[line_start..]
                .char_indices()
                .map(|(at, _)| line_start + at);
            let start = starts.chain([source.len()]).take(column.max(1)).last();
            start.map_or(0..0, |start| start..start)
        }
        None => source.len() - source[line_start..].trim_start().len()..source.len(),
    };
    let first_line = line.saturating_sub(source.matches('\n').count());
    let snippet = Snippet::source(source)
        .path(file)
        .line_start(first_line)
        .fold(false);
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
            ..Diagnostic::default()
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
