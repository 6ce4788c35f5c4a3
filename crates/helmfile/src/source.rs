//! Users' files, the YAML made from them, and the way back from one to the other.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use davit_gocompat::template::Piece;
use davit_gocompat::{Text, text, yaml};

use crate::lines::Lines;
use crate::secrets::Secrets;
use crate::{Diagnostic, Error, Position, limits};

/// A file, or one part of a state file, as the user wrote it.
pub(crate) struct Source {
    pub(crate) path: Arc<Path>,
    lines: Lines,
    /// The number of lines of the file that come before this text.
    lines_before: usize,
    /// Whether the text is decrypted, and so must not be quoted.
    secret: bool,
}

impl Source {
    pub(crate) fn new(path: &Path, text: impl Into<Text>) -> Arc<Self> {
        Self::build(path.into(), text.into(), 0, false)
    }

    /// Text that is decrypted or generated, whose lines diagnostics must not quote.
    pub(crate) fn unquotable(path: &Path, text: impl Into<Text>) -> Arc<Self> {
        Self::build(path.into(), text.into(), 0, true)
    }

    fn build(path: Arc<Path>, text: Text, lines_before: usize, secret: bool) -> Arc<Self> {
        let lines = Lines::new(text);
        Arc::new(Self {
            path,
            lines,
            lines_before,
            secret,
        })
    }

    /// Reads a file. An error points at `named_at`, where the file is named.
    pub(crate) fn read(path: &Path, named_at: Option<&Loc>) -> Result<Arc<Self>, Error> {
        match text::read(path) {
            Ok(text) => Ok(Self::new(path, text)),
            Err(error) => Err(Loc::optional_diagnostic(named_at, error.to_string()).into()),
        }
    }

    /// The same file with another text of as many lines.
    pub(crate) fn with_text(&self, text: &str) -> Arc<Self> {
        Self::build(
            self.path.clone(),
            text.into(),
            self.lines_before,
            self.secret,
        )
    }

    pub(crate) fn text(&self) -> &Text {
        &self.lines.text
    }

    /// Cuts the text at each line that is exactly `---`. As in helmfile, the line break before
    /// the cut goes with it, and a `---` on the first line is no cut.
    pub(crate) fn parts(self: &Arc<Self>) -> Result<Vec<Arc<Self>>, Error> {
        let text = match self.text() {
            text if text.contains('\r') => text.replace("\r\n", "\n").into(),
            text if !text.contains("\n---\n") => return Ok(vec![self.clone()]),
            text => Cow::Borrowed(&**text),
        };
        let (mut parts, mut lines_before) = (Vec::new(), 0);
        for part in text.split("\n---\n") {
            if parts.len() == limits::PARTS {
                let cut = yaml::Position {
                    line: lines_before,
                    column: 1,
                };
                let message = format!(
                    "the file has more parts than the limit of {}",
                    limits::PARTS
                );
                return Err(self.diagnostic(cut, message).into());
            }
            parts.push(Self::build(
                self.path.clone(),
                part.into(),
                lines_before,
                false,
            ));
            lines_before += part.matches('\n').count() + 2;
        }
        Ok(parts)
    }

    /// The line in the file of an offset in this text.
    pub(crate) fn line_at(&self, offset: usize) -> Option<u32> {
        self.position(self.lines.position(offset)).line
    }

    /// A diagnostic about a place in this text.
    pub(crate) fn diagnostic(&self, at: yaml::Position, message: impl Into<String>) -> Diagnostic {
        let line = self.lines.line(at.line).filter(|_| !self.secret);
        Diagnostic {
            position: Some(self.position(at)),
            source_line: line.map(str::to_owned),
            ..Diagnostic::new(message)
        }
    }

    fn position(&self, at: yaml::Position) -> Position {
        let number = |number: usize| u32::try_from(number).ok().filter(|_| at.line > 0);
        Position {
            file: self.path.clone(),
            line: number(self.lines_before + at.line),
            column: number(at.column),
        }
    }
}

/// YAML text: a [`Source`], or what rendering it gave.
pub(crate) struct Document {
    pub(crate) source: Arc<Source>,
    rendered: Option<(Lines, Vec<Piece>)>,
}

impl Document {
    pub(crate) fn plain(source: Arc<Source>) -> Arc<Self> {
        let rendered = None;
        Arc::new(Self { source, rendered })
    }

    pub(crate) fn rendered(source: Arc<Source>, text: Text, pieces: Vec<Piece>) -> Arc<Self> {
        let rendered = (text != *source.text()).then(|| (Lines::new(text), pieces));
        Arc::new(Self { source, rendered })
    }

    pub(crate) fn text(&self) -> &Text {
        let rendered = self.rendered.as_ref();
        rendered.map_or(self.source.text(), |(lines, _)| &lines.text)
    }

    pub(crate) fn is_verbatim(&self) -> bool {
        self.rendered.is_none()
    }

    pub(crate) fn at(self: &Arc<Self>, position: yaml::Position) -> Loc {
        let document = self.clone();
        Loc { document, position }
    }

    pub(crate) fn at_offset(self: &Arc<Self>, offset: usize) -> Loc {
        let rendered = self.rendered.as_ref().map(|(lines, _)| lines);
        self.at(rendered.unwrap_or(&self.source.lines).position(offset))
    }

    /// The file as a whole.
    pub(crate) fn whole(self: &Arc<Self>) -> Loc {
        self.at(yaml::Position::default())
    }

    pub(crate) fn bad_yaml(self: &Arc<Self>, error: &yaml::Error, secrets: &Secrets) -> Error {
        let message = format!("bad YAML: {}", error.problem);
        let mut diagnostic = self.at(error.position).diagnostic(message);
        if self.rendered.is_some() && !self.source.secret {
            let mut rendered = Diagnostic::of_rendered(
                error.position,
                text::lines_up_to(self.text(), error.position.line),
            );
            // The template may have changed a secret beyond recognition, or brought one in itself.
            let brings_in = |function| self.source.text().contains(function);
            if !secrets.is_empty()
                || ["env ", "Env", "exec", "readFile"]
                    .into_iter()
                    .any(brings_in)
            {
                rendered.hide_values();
            }
            diagnostic.related.push(rendered);
        }
        self.with_template_hint(diagnostic).into()
    }

    /// The warning for an invisible character that changes what the text says, if there is one.
    pub(crate) fn invisible_character(self: &Arc<Self>) -> Option<Diagnostic> {
        let found = yaml::invisible_character(self.text())?;
        let warning = self.at(found.position).diagnostic(found.problem);
        Some(warning.hint("type the line again, in the file that it came from"))
    }

    /// Explains the usual cause of a fault on a line that holds `{{` and was not rendered.
    pub(crate) fn with_template_hint(&self, diagnostic: Diagnostic) -> Diagnostic {
        let is_template = self
            .source
            .path
            .extension()
            .is_some_and(|ext| ext == "gotmpl");
        let line = diagnostic.source_line.as_deref().unwrap_or("");
        if is_template || self.rendered.is_some() || !line.contains("{{") {
            return diagnostic;
        }
        diagnostic.hint("only files whose name ends in `.gotmpl` are rendered as templates")
    }

    /// The place in the source that produced a place in this text.
    fn origin(&self, position: yaml::Position) -> yaml::Position {
        let Some((output, pieces)) = self.rendered.as_ref().filter(|_| position.line > 0) else {
            return position;
        };
        let offset = output.offset(position);
        let earlier = &pieces[..pieces.partition_point(|piece| piece.output <= offset)];
        earlier
            .last()
            .map_or_else(yaml::Position::default, |piece| {
                let within = if piece.is_literal {
                    offset - piece.output
                } else {
                    0
                };
                self.source.lines.position(piece.source + within)
            })
    }
}

/// A place in a [`Document`].
#[derive(Clone)]
pub(crate) struct Loc {
    pub(crate) document: Arc<Document>,
    pub(crate) position: yaml::Position,
}

impl Loc {
    pub(crate) fn position(&self) -> Position {
        let origin = self.document.origin(self.position);
        self.document.source.position(origin)
    }

    pub(crate) fn diagnostic(&self, message: impl Into<String>) -> Diagnostic {
        let origin = self.document.origin(self.position);
        self.document.source.diagnostic(origin, message)
    }

    /// As [`Loc::diagnostic`], for something that may come from the command line instead.
    pub(crate) fn optional_diagnostic(at: Option<&Self>, message: impl Into<String>) -> Diagnostic {
        match at {
            Some(at) => at.diagnostic(message),
            None => Diagnostic::new(message),
        }
    }

    /// `helmfile.yaml:12`, for use inside a message.
    pub(crate) fn brief(&self) -> String {
        brief(&self.position())
    }
}

pub(crate) fn brief(position: &Position) -> String {
    let name = position.file.file_name().unwrap_or_default().display();
    match position.line {
        Some(line) => format!("{name}:{line}"),
        None => name.to_string(),
    }
}
