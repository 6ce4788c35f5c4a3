//! Why a template failed, and where.

use std::fmt;
use std::sync::Arc;

use crate::Text;

/// What went wrong in a template. No cause shows a map or a string that the template worked on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The text is not a template.
    #[error("{0}")]
    Syntax(String),
    /// A map lacks this key, under [`MissingKey::Error`](super::MissingKey::Error).
    #[error("map has no entry for key {0:?}")]
    MissingKey(Text),
    /// The template called `fail` with this message.
    #[error("{0}")]
    Fail(String),
    /// An expression or a function failed.
    #[error("{0}")]
    Evaluation(String),
    /// A limit on size, depth or work was passed.
    #[error("{0}")]
    Limit(String),
    /// What a host's function gave to [`Fault::host`].
    #[error("{0}")]
    Host(Arc<dyn std::error::Error + Send + Sync>),
}

/// A place in a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file, as named in [`Set::add`](super::Set::add) or
    /// [`Run::render_source`](super::Run::render_source).
    pub file: Text,
    /// The enclosing `define`, if any.
    pub definition: Option<Text>,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
}

impl Place {
    pub(super) fn new(file: Text, definition: Option<Text>, source: &str, offset: usize) -> Self {
        let before = &source[..source.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let column = before[line_start..].chars().count() + 1;
        Self {
            file,
            definition,
            line: line as u32,
            column: column as u32,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Why a template could not be parsed or rendered.
///
/// It shows as `file:line:column: cause`, and one more line for each caller.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: Cause,
    /// The place of the cause, then its callers.
    places: Vec<Place>,
    nearest: Option<Text>,
}

impl Error {
    pub(super) fn new(cause: Cause) -> Self {
        Self(Box::new(Details {
            cause,
            places: Vec::new(),
            nearest: None,
        }))
    }

    /// Notes which of the `known` names the unknown `name` may be a slip for.
    pub(super) fn suggesting<'a>(
        mut self,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        self.0.nearest = crate::suggest::closest(name, known).map(Text::from);
        self
    }

    /// If a key, a field, a function or a template is unknown, the known name that is most like it.
    pub fn nearest_name(&self) -> Option<&str> {
        self.0.nearest.as_deref()
    }

    /// Adds the next place outwards. Recursion is listed once.
    pub(super) fn at(mut self, place: Place) -> Self {
        if !self.0.places.contains(&place) {
            self.0.places.push(place);
        }
        self
    }

    /// Where it went wrong. None only if the template asked for does not exist.
    pub fn place(&self) -> Option<&Place> {
        self.0.places.first()
    }

    /// The `include`, `tpl` and `template` calls that led there, innermost first.
    pub fn callers(&self) -> &[Place] {
        self.0.places.get(1..).unwrap_or_default()
    }

    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            write!(f, "{place}: ")?;
        }
        write!(f, "{}", self.cause())?;
        for (callee, caller) in self.0.places.iter().zip(self.callers()) {
            match &callee.definition {
                Some(name) => write!(f, "\n  in {name:?}, called from {caller}")?,
                None => write!(f, "\n  called from {caller}")?,
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// What a function returns when it fails. The caller adds the place. `?` makes one of an [`Error`].
#[derive(Debug)]
pub struct Fault(pub(super) Error);

impl Fault {
    /// A failure with a message, which must not hold values that may be secret.
    pub fn new(message: impl Into<String>) -> Self {
        Cause::Evaluation(message.into()).into()
    }

    /// A host's own error, which comes back as [`Cause::Host`].
    pub fn host(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Cause::Host(Arc::new(error)).into()
    }

    pub(crate) fn limit(message: String) -> Self {
        Cause::Limit(message).into()
    }

    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        self.0.cause()
    }

    /// Names the function that failed, unless the failure lies in a template that it rendered.
    pub(super) fn calling(mut self, function: &str) -> Self {
        let details = &mut *self.0.0;
        if let Cause::Evaluation(message) = &mut details.cause
            && details.places.is_empty()
        {
            *message = format!("error calling {function}: {message}");
        }
        self
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self(Error::new(cause))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
