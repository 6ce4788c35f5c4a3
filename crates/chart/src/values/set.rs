//! The grammar of `--set` and its family: `a.b[0].c=1,d={x,y}`.

use davit_gocompat::{Data, Map, json};

/// The highest list index, and the most dots in a key. helm has the same limits.
const MAX_INDEX: usize = 65_536;
const MAX_DOTS: usize = 30;
/// The most indexes in a key.
const MAX_INDEXES: usize = 100;
/// The most list items that the indexes of one argument may call into being.
const MAX_PADDING: usize = 1 << 20;

/// A flag of the `--set` family, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetKind {
    /// `--set-json`.
    Json,
    /// `--set`: integers, booleans and null are typed.
    Typed,
    /// `--set-string`.
    String,
    /// `--set-file`: each value names a file.
    File,
    /// `--set-literal`: one key, and no escapes.
    Literal,
}

impl SetKind {
    /// helm's flag.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Json => "--set-json",
            Self::Typed => "--set",
            Self::String => "--set-string",
            Self::File => "--set-file",
            Self::Literal => "--set-literal",
        }
    }
}

/// An argument that does not follow the grammar. It names the first key, and never a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {key}: character {character}: {problem}", kind.flag())]
pub struct SetError {
    kind: SetKind,
    key: String,
    character: usize,
    problem: String,
}

/// Applies one argument. `read_file` gives the content for a path in `--set-file`.
pub fn set(
    values: &mut Map,
    kind: SetKind,
    argument: &str,
    read_file: &dyn Fn(&str) -> Result<String, String>,
) -> Result<(), SetError> {
    let mut parser = Parser {
        rest: argument,
        kind,
        read_file,
        dots: 0,
        indexes: 0,
        padding: 0,
    };
    parser.assignments(values).map_err(|problem| SetError {
        kind,
        key: argument
            .split(['=', ',', '{'])
            .next()
            .unwrap_or_default()
            .to_owned(),
        character: argument[..argument.len() - parser.rest.len()]
            .chars()
            .count(),
        problem,
    })
}

/// How an assignment ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Whole,
    /// The text ran out at or before the value. helm then forgets the list item that it was making.
    CutShort,
}

struct Parser<'a> {
    rest: &'a str,
    kind: SetKind,
    read_file: &'a dyn Fn(&str) -> Result<String, String>,
    dots: usize,
    indexes: usize,
    padding: usize,
}

impl Parser<'_> {
    fn assignments(&mut self, values: &mut Map) -> Result<(), String> {
        if self.kind == SetKind::Json && self.rest.trim_start().starts_with('{') {
            let whole = json::parse(self.rest).map_err(|_| "the value is not JSON")?;
            super::merge(values, whole.as_map().cloned().unwrap_or_default());
            return Ok(());
        }
        while !self.rest.is_empty() {
            (self.dots, self.indexes) = (0, 0);
            self.entry(values)?;
        }
        Ok(())
    }

    /// Reads a key and all that follows it into `map`. An empty key is dropped.
    fn entry(&mut self, map: &mut Map) -> Result<Ending, String> {
        let (key, stop) = self.until(if self.kind == SetKind::Literal {
            "=[."
        } else {
            "=[.,"
        });
        let (value, ending) = match (stop, map.remove(key.as_str())) {
            (None, _) if key.is_empty() => return Ok(Ending::CutShort),
            (Some('='), _) => self.value()?,
            (Some('.'), earlier @ (None | Some(Data::Map(_)))) => {
                self.dots += 1;
                if self.dots > MAX_DOTS {
                    return Err(format!("the key is past the limit of {MAX_DOTS} levels"));
                }
                let existed = earlier.is_some();
                let mut inner = into_map(earlier);
                let ending = self.entry(&mut inner)?;
                match ending {
                    Ending::Whole if inner.is_empty() => return Err("the key ends in a dot".into()),
                    Ending::CutShort if inner.is_empty() && !existed => return Ok(ending),
                    _ => (inner.into(), ending),
                }
            }
            (Some('['), earlier @ (None | Some(Data::List(_)))) => {
                let mut list = into_list(earlier);
                let ending = self.item(&mut list)?;
                (list.into(), ending)
            }
            (Some('.'), _) => return Err("this key already has a value that is not a map".into()),
            (Some('['), _) => return Err("this key already has a value that is not a list".into()),
            _ => return Err("a key has no value (a comma inside a value is written \\,)".into()),
        };
        if !key.is_empty() {
            map.insert(key.into(), value);
        }
        Ok(ending)
    }

    /// Reads an index, after its `[`, and all that follows it into `list`.
    fn item(&mut self, list: &mut Vec<Data>) -> Result<Ending, String> {
        let index = self.index()?;
        let (junk, stop) = self.until("=[.");
        if !junk.is_empty() {
            return Err("only =, . or [ may follow an index".into());
        }
        if stop.is_none() {
            return Ok(Ending::CutShort);
        }
        // What is taken goes back below, unless it is null anyway.
        let earlier = list.get_mut(index).map(std::mem::take);
        let (value, ending, keep) = match (stop, earlier) {
            (Some('='), _) => (self.value()?.0, Ending::Whole, true),
            (Some('.'), earlier) => {
                let existed = earlier.is_some();
                let mut inner = into_map(earlier);
                let ending = self.entry(&mut inner)?;
                (inner.into(), ending, existed)
            }
            (_, earlier @ (None | Some(Data::Null | Data::List(_)))) => {
                let existed = matches!(earlier, Some(Data::List(_)));
                let mut inner = into_list(earlier);
                let ending = self.item(&mut inner)?;
                (inner.into(), ending, existed)
            }
            _ => return Err("this item already has a value that is not a list".into()),
        };
        if ending == Ending::Whole || keep {
            self.padding += index.saturating_sub(list.len());
            if self.padding > MAX_PADDING {
                return Err(format!(
                    "the indexes are past the limit of {MAX_PADDING} empty items"
                ));
            }
            list.resize(list.len().max(index + 1), Data::Null);
            list[index] = value;
        }
        Ok(ending)
    }

    fn index(&mut self) -> Result<usize, String> {
        self.indexes += 1;
        if self.indexes > MAX_INDEXES {
            return Err(format!(
                "the key is past the limit of {MAX_INDEXES} indexes"
            ));
        }
        let (digits, stop) = self.until("]");
        match (digits.parse::<i64>().map(usize::try_from), stop) {
            (Ok(Ok(index @ ..=MAX_INDEX)), Some(_)) => Ok(index),
            _ => Err(format!("an index is a number from 0 to {MAX_INDEX} in [ ]")),
        }
    }

    fn value(&mut self) -> Result<(Data, Ending), String> {
        let kind = self.kind;
        let value = match kind {
            SetKind::Json => self.json()?,
            SetKind::Literal => std::mem::take(&mut self.rest).into(),
            _ if self.rest.is_empty() => return Ok(("".into(), Ending::CutShort)),
            _ if self.skip('{') => self.list()?,
            _ => {
                let (text, _) = self.until(",");
                self.scalar(text)?
            }
        };
        Ok((value, Ending::Whole))
    }

    fn list(&mut self) -> Result<Data, String> {
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(",}");
            let stop = stop.ok_or("a list must end with }")?;
            items.push(self.scalar(text)?);
            if stop == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn scalar(&self, text: String) -> Result<Data, String> {
        Ok(match self.kind {
            SetKind::File => (self.read_file)(&text)?.into(),
            SetKind::Typed if text.eq_ignore_ascii_case("true") => true.into(),
            SetKind::Typed if text.eq_ignore_ascii_case("false") => false.into(),
            SetKind::Typed if text.eq_ignore_ascii_case("null") => Data::Null,
            SetKind::Typed if text == "0" || !text.starts_with('0') => {
                text.parse().map_or_else(|_| text.into(), Data::Int)
            }
            _ => text.into(),
        })
    }

    fn json(&mut self) -> Result<Data, String> {
        if self.skip_to_next_assignment() {
            return Ok(Data::Null);
        }
        let mut stream =
            serde_json::Deserializer::from_str(self.rest).into_iter::<serde::de::IgnoredAny>();
        stream.next();
        let (text, rest) = self
            .rest
            .split_at(self.rest.floor_char_boundary(stream.byte_offset()));
        let value = json::parse(text).map_err(|_| "the value is not JSON")?;
        self.rest = rest;
        self.skip_to_next_assignment();
        Ok(value)
    }

    /// Passes white space, and says whether a comma or the end came after it.
    fn skip_to_next_assignment(&mut self) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.is_empty() || self.skip(',')
    }

    fn skip(&mut self, c: char) -> bool {
        self.rest
            .strip_prefix(c)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// The unescaped text before the first of `stops`, and that stop unless the text ended first.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut text = String::new();
        let mut chars = self.rest.chars();
        let stop = loop {
            match chars.next() {
                Some('\\') if self.kind != SetKind::Literal => text.extend(chars.next()),
                Some(c) if !stops.contains(c) => text.push(c),
                stop => break stop,
            }
        };
        self.rest = chars.as_str();
        (text, stop)
    }
}

fn into_map(value: Option<Data>) -> Map {
    match value {
        Some(Data::Map(map)) => std::sync::Arc::unwrap_or_clone(map),
        _ => Map::new(),
    }
}

fn into_list(value: Option<Data>) -> Vec<Data> {
    match value {
        Some(Data::List(items)) => std::sync::Arc::unwrap_or_clone(items),
        _ => Vec::new(),
    }
}
