//! HCL values files: `values` blocks that see each other as `hv`, and `locals` for each file.

mod collections;
mod convert;
mod expression;
mod format;
mod network;
mod scalars;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use davit_gocompat::{Data, Map, yaml};
use hcl::Expression;
use hcl::edit::Span;
use hcl::edit::structure::Structure;

use super::merge::{Rule, merge};
use crate::source::{Document, Loc, Source};
use crate::{Error, limits};

/// One attribute of a `values` or `locals` block.
struct Definition {
    expression: Expression,
    file: usize,
    at: Loc,
}

/// `hv.name`, or `local.name` in one file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    local_to: Option<usize>,
    name: String,
}

/// Why an expression has no value.
enum Fault {
    /// `try` and `can` catch this one.
    Value(String),
    Fatal(String),
    /// A variable that it uses has a fault of its own.
    Elsewhere(Error),
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::Value(message)
    }
}

/// The definitions of all files, each evaluated when it is first used.
#[derive(Default)]
struct Variables {
    definitions: BTreeMap<Name, Vec<Definition>>,
    /// `None` while it is being evaluated.
    values: RefCell<BTreeMap<Name, Option<Data>>>,
    depth: Cell<usize>,
    work: Cell<usize>,
}

/// The merged `values` of these files.
pub(super) fn evaluate(sources: &[Arc<Source>]) -> Result<Data, Error> {
    let mut variables = Variables::default();
    for (file, source) in sources.iter().enumerate() {
        variables.declare(source, file)?;
    }
    let mut values = Map::new();
    for (name, definitions) in &variables.definitions {
        let value = variables
            .get(name)
            .map_err(|fault| fault.at(&definitions[0].at))?;
        if name.local_to.is_none() {
            values.insert(name.name.as_str().into(), value);
        }
    }
    Ok(values.into())
}

impl Fault {
    fn at(self, at: &Loc) -> Error {
        match self {
            Self::Value(message) | Self::Fatal(message) => at.diagnostic(message).into(),
            Self::Elsewhere(error) => error,
        }
    }
}

impl Variables {
    fn declare(&mut self, source: &Arc<Source>, file: usize) -> Result<(), Error> {
        if source.text().len() > limits::HCL_BYTES {
            let message = format!(
                "the file is larger than the limit of {} MiB for HCL",
                limits::HCL_BYTES >> 20
            );
            return Err(source.diagnostic(yaml::Position::default(), message).into());
        }
        let document = Document::plain(source.with_text(&dedent_heredocs(source.text())));
        let at = |item: &dyn Span| document.at_offset(item.span().map_or(0, |span| span.start));
        if let Some(offset) = too_deep_at(document.text()) {
            let message = format!("this nests deeper than the limit of {}", limits::HCL_DEPTH);
            return Err(document.at_offset(offset).diagnostic(message).into());
        }
        let body = hcl::edit::parser::parse_body(document.text()).map_err(|error| {
            let (line, column) = (error.location().line(), error.location().column());
            document
                .at(yaml::Position { line, column })
                .diagnostic(format!("bad HCL: {}", error.message()))
        })?;
        for structure in body {
            let place = at(&structure);
            let block = match structure {
                Structure::Block(block) if matches!(block.ident.as_str(), "values" | "locals") => {
                    block
                }
                _ => {
                    return Err(place
                        .diagnostic("an HCL values file holds only `values` and `locals` blocks")
                        .into());
                }
            };
            let local_to = (block.ident.as_str() == "locals").then_some(file);
            for structure in block.body {
                let at = at(&structure);
                let Structure::Attribute(attribute) = structure else {
                    return Err(at
                        .diagnostic("a block cannot stand here")
                        .hint("write `name = { ... }`")
                        .into());
                };
                let name = Name {
                    local_to,
                    name: attribute.key.as_str().to_owned(),
                };
                let definition = Definition {
                    expression: attribute.value.into(),
                    file,
                    at,
                };
                self.definitions.entry(name).or_default().push(definition);
            }
        }
        Ok(())
    }

    fn get(&self, name: &Name) -> Result<Data, Fault> {
        let spelled = || {
            format!(
                "{}.{}",
                if name.local_to.is_some() {
                    "local"
                } else {
                    "hv"
                },
                name.name
            )
        };
        match self.values.borrow().get(name) {
            Some(Some(value)) => return Ok(value.clone()),
            Some(None) => return Err(Fault::Fatal(format!("`{}` depends on itself", spelled()))),
            None => {}
        }
        let Some(definitions) = self.definitions.get(name) else {
            return Err(Fault::Value(format!("`{}` is not defined", spelled())));
        };
        self.values.borrow_mut().insert(name.clone(), None);
        let mut value = Data::Null;
        for Definition {
            expression,
            file,
            at,
        } in definitions
        {
            let layer =
                expression::evaluate(expression, self, *file).and_then(|layer| self.weigh(layer));
            let layer = layer.map_err(|fault| Fault::Elsewhere(fault.at(at)))?;
            merge(&mut value, &layer, Rule::Layers);
        }
        self.values
            .borrow_mut()
            .insert(name.clone(), Some(value.clone()));
        Ok(value)
    }

    /// All locals of a file, as one map.
    fn locals(&self, file: usize) -> Result<Data, Fault> {
        let names = self
            .definitions
            .keys()
            .filter(|name| name.local_to == Some(file));
        let entries = names.map(|name| {
            self.charge(1)?;
            Ok((name.name.as_str().into(), self.get(name)?))
        });
        entries.collect::<Result<Map, Fault>>().map(Data::from)
    }

    fn charge(&self, work: usize) -> Result<(), Fault> {
        self.work.set(self.work.get().saturating_add(work));
        if self.work.get() > limits::HCL_WORK {
            return Err(Fault::Fatal(format!(
                "the values grow past the limit of {} items",
                limits::HCL_WORK
            )));
        }
        Ok(())
    }

    /// Charges for the size of a value, counting a shared part each time that it occurs.
    fn weigh(&self, value: Data) -> Result<Data, Fault> {
        let mut open = vec![(&value, 0)];
        while let Some((next, depth)) = open.pop() {
            self.charge(1 + next.as_str().map_or(0, |text| text.len() / 32))?;
            if depth > yaml::MAX_DEPTH {
                return Err(Fault::Fatal(format!(
                    "the value nests deeper than the limit of {}",
                    yaml::MAX_DEPTH
                )));
            }
            let entries = next.as_map().into_iter().flat_map(Map::values);
            open.extend(
                next.as_list()
                    .into_iter()
                    .flatten()
                    .chain(entries)
                    .map(|item| (item, depth + 1)),
            );
        }
        Ok(value)
    }
}

/// The parser recurses on brackets and on operators, so their depth is checked before it runs.
///
/// It counts those in strings and comments too, and so errs on the safe side.
fn too_deep_at(text: &str) -> Option<usize> {
    /// A bracket takes the parser about as much stack as this many operators.
    const BRACKET: usize = 4;
    let (mut depth, mut open) = (0, Vec::new());
    text.bytes().position(|byte| {
        let (bracket, inside) = open.last().copied().unwrap_or((b'{', 0));
        match byte {
            b'(' | b'[' | b'{' => {
                depth += BRACKET;
                open.push((byte, depth));
            }
            b')' | b']' | b'}' => depth = open.pop().map_or(0, |(_, inside)| inside - BRACKET),
            b',' => depth = inside,
            b'\n' if bracket == b'{' => depth = inside,
            b'?' | b'!' | b'-' | b'+' | b'*' | b'/' | b'%' | b'&' | b'|' | b'<' | b'>' | b'=' => {
                depth += 1
            }
            _ => {}
        }
        depth > limits::HCL_DEPTH
    })
}

/// Removes the shared indentation of each `<<-` text. The parser misses that inside directives.
fn dedent_heredocs(text: &str) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    let mut next = 0;
    while let Some(line) = lines.get(next) {
        next += 1;
        let is_name =
            |end: &&str| !end.is_empty() && end.chars().all(|c| c.is_alphanumeric() || c == '_');
        let Some(end) = line.rsplit_once("<<-").map(|(_, end)| end).filter(is_name) else {
            continue;
        };
        let length = lines[next..]
            .iter()
            .take_while(|line| line.trim() != end)
            .count();
        // A `~}` takes the line break with it, so what follows is not the start of a line.
        let starts_a_line =
            |index: &usize| !lines[*index].trim().is_empty() && !lines[index - 1].ends_with("~}");
        let body: Vec<_> = (next..next + length).filter(starts_a_line).collect();
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let shared = body
            .iter()
            .map(|index| indent(lines[*index]))
            .min()
            .unwrap_or(0);
        for index in body {
            lines[index] = &lines[index][shared..];
        }
        next += length;
    }
    lines.join("\n") + "\n"
}
