//! Reads a template's text and its control structures.

mod cursor;
mod pipeline;
mod scope;

use cursor::Cursor;
use rustc_hash::FxHashMap;
use scope::Scope;

use super::ast::{Block, Choice, File, Node, Pipeline, Range, Span, TemplateCall, Tree};
use super::{Cause, Error, Library, Place};
use crate::Text;
use crate::limits::{self, MAX_SOURCE_DEPTH, MAX_SOURCE_PARTS};

/// A cause, and the offset at which it was found.
type Failure = Box<(usize, Cause)>;
type Parsed<T> = Result<T, Failure>;

fn syntax<T>(at: usize, message: impl Into<String>) -> Parsed<T> {
    Err(Box::new((at, Cause::Syntax(message.into()))))
}

pub(super) fn parse(library: &Library, name: &str, source: &str) -> Result<File, Error> {
    let fail = |at, cause| Error::new(cause).at(Place::new(name.into(), None, source, at));
    limits::check_text(source.len()).map_err(|fault| fail(0, fault.cause().clone()))?;
    let mut parser = Parser {
        library,
        cursor: Cursor::new(source),
        scope: Scope::new(),
        depth: 0,
        parts: 0,
        in_range: false,
        definitions: Vec::new(),
        defined: FxHashMap::default(),
        nodes: Vec::new(),
        operands: Vec::new(),
        unknown_function: None,
    };
    let body = parser
        .file()
        .map_err(|failure| match &parser.unknown_function {
            Some(name) => fail(failure.0, failure.1).suggesting(name, library.names()),
            None => fail(failure.0, failure.1),
        })?;
    Ok(File {
        source: source.into(),
        body,
        definitions: parser.definitions,
    })
}

struct Parser<'a> {
    library: &'a Library,
    cursor: Cursor<'a>,
    scope: Scope<'a>,
    depth: usize,
    parts: usize,
    in_range: bool,
    definitions: Vec<(Text, Tree)>,
    /// Positions in `definitions`.
    defined: FxHashMap<Text, usize>,
    /// The members of all open blocks and commands, so that each is allocated once, at its size.
    nodes: Vec<Node>,
    operands: Vec<super::ast::Operand>,
    /// The name at which parsing failed, if that was the cause.
    unknown_function: Option<String>,
}

/// What ended a block, and where. After `else`, the rest of its action is still to be read.
enum Stop {
    EndOfFile,
    End(usize),
    Else(usize),
}

impl Parser<'_> {
    fn file(&mut self) -> Parsed<Tree> {
        match self.block()? {
            (nodes, Stop::EndOfFile) => Ok(self.tree(nodes)),
            (_, Stop::End(at)) => syntax(at, "unexpected {{end}}"),
            (_, Stop::Else(at)) => syntax(at, "unexpected {{else}}"),
        }
    }

    fn tree(&self, nodes: Block) -> Tree {
        let is_space = |node: &Node| matches!(node, Node::Text(span) if span.of(self.cursor.source).trim_start().is_empty());
        Tree {
            is_blank: nodes.iter().all(is_space),
            slots: self.scope.slots(),
            nodes,
        }
    }

    fn nested<T>(&mut self, at: usize, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_SOURCE_DEPTH {
            let message = format!(
                "blocks and parentheses nest deeper than the limit of {MAX_SOURCE_DEPTH} levels"
            );
            return Err(Box::new((at, Cause::Limit(message))));
        }
        self.depth += 1;
        let result = limits::with_stack(|| parse(self));
        self.depth -= 1;
        result
    }

    /// Counts an action or an operand, which bounds the memory that the tree takes.
    fn count_part(&mut self) -> Parsed<()> {
        const STEPS_PER_PART: usize = 8;
        limits::spend(STEPS_PER_PART);
        self.parts += 1;
        if self.parts > MAX_SOURCE_PARTS {
            let message =
                format!("there are more actions and operands than the limit of {MAX_SOURCE_PARTS}");
            return Err(Box::new((self.cursor.at, Cause::Limit(message))));
        }
        Ok(())
    }

    fn block(&mut self) -> Parsed<(Block, Stop)> {
        let first = self.nodes.len();
        let stop = loop {
            let (text, opened) = self.cursor.text();
            if !Span::is_empty(text) {
                self.nodes.push(Node::Text(text));
            }
            if !opened {
                break Stop::EndOfFile;
            }
            self.count_part()?;
            if !self.cursor.comment()?
                && let Some(stop) = self.action()?
            {
                break stop;
            }
        };
        Ok((self.nodes.drain(first..).collect(), stop))
    }

    fn action(&mut self) -> Parsed<Option<Stop>> {
        self.cursor.skip_space();
        let at = self.cursor.at;
        let node = match self.cursor.name()? {
            "end" => return self.cursor.close("end").map(|()| Some(Stop::End(at))),
            "else" => return Ok(Some(Stop::Else(at))),
            keyword @ ("if" | "with") => self.nested(at, |parser| parser.choice(at, keyword))?,
            "range" => self.nested(at, |parser| parser.range(at))?,
            "define" if self.depth == 0 => {
                let name = self.template_name("define")?;
                self.cursor.close("define")?;
                return self.definition(at, name, "define").map(|()| None);
            }
            "block" => {
                let name = self.template_name("block")?;
                let dot = Some(self.closed_pipeline("block")?);
                self.definition(at, name.clone(), "block")?;
                Node::Template(Box::new(TemplateCall {
                    at: at as u32,
                    name,
                    dot,
                }))
            }
            "template" => {
                let name = self.template_name("template")?;
                let dot = if self.cursor.try_close() {
                    None
                } else {
                    Some(self.closed_pipeline("template")?)
                };
                Node::Template(Box::new(TemplateCall {
                    at: at as u32,
                    name,
                    dot,
                }))
            }
            keyword @ ("break" | "continue") => {
                self.cursor.close(keyword)?;
                if !self.in_range {
                    return syntax(at, format!("{{{{{keyword}}}}} outside {{{{range}}}}"));
                }
                if keyword == "break" {
                    Node::Break
                } else {
                    Node::Continue
                }
            }
            _ => {
                self.cursor.at = at;
                Node::Action(self.closed_pipeline("command")?)
            }
        };
        self.nodes.push(node);
        Ok(None)
    }

    fn closed_pipeline(&mut self, context: &str) -> Parsed<Pipeline> {
        let (_, pipeline) = self.pipeline(context)?;
        self.cursor.close(context)?;
        Ok(pipeline)
    }

    fn template_name(&mut self, keyword: &str) -> Parsed<Text> {
        self.cursor.skip_space();
        match self.cursor.string()? {
            Some(name) => Ok(name),
            None => syntax(self.cursor.at, format!("{keyword} needs a quoted name")),
        }
    }

    /// A block that `else` or `end` must close. Says whether it was `else`.
    fn branch(&mut self, opened_at: usize, keyword: &str) -> Parsed<(Block, Option<usize>)> {
        let mark = self.scope.mark();
        let (block, stop) = self.block()?;
        self.scope.retire(mark);
        match stop {
            Stop::EndOfFile => syntax(
                opened_at,
                format!("unexpected EOF: this {keyword} has no {{{{end}}}}"),
            ),
            Stop::End(_) => Ok((block, None)),
            Stop::Else(at) => Ok((block, Some(at))),
        }
    }

    fn last_branch(&mut self, opened_at: usize, keyword: &str) -> Parsed<Block> {
        match self.branch(opened_at, keyword)? {
            (block, None) => Ok(block),
            (_, Some(at)) => syntax(at, "expected {{end}}; found {{else}}"),
        }
    }

    fn choice(&mut self, at: usize, keyword: &str) -> Parsed<Node> {
        let mark = self.scope.mark();
        let mut arms = Vec::with_capacity(1);
        let otherwise = loop {
            let condition = self.closed_pipeline(keyword)?;
            let (block, at_else) = self.branch(at, keyword)?;
            arms.push((condition, block));
            if at_else.is_none() {
                break Block::default();
            }
            self.cursor.skip_space();
            let after_else = self.cursor.at;
            if self.cursor.name()? != keyword {
                self.cursor.at = after_else;
                self.cursor.close("else")?;
                break self.last_branch(at, keyword)?;
            }
        };
        self.scope.leave(mark);
        Ok(Node::Choice(Box::new(Choice {
            sets_dot: keyword == "with",
            arms,
            otherwise,
        })))
    }

    fn range(&mut self, at: usize) -> Parsed<Node> {
        let mark = self.scope.mark();
        let (key, over) = self.pipeline("range")?;
        self.cursor.close("range")?;
        let outer = std::mem::replace(&mut self.in_range, true);
        let (body, at_else) = self.branch(at, "range")?;
        self.in_range = outer;
        let mut otherwise = Block::default();
        if at_else.is_some() {
            self.cursor.close("else")?;
            otherwise = self.last_branch(at, "range")?;
        }
        self.scope.leave(mark);
        Ok(Node::Range(Box::new(Range {
            over,
            key,
            body,
            otherwise,
        })))
    }

    fn definition(&mut self, at: usize, name: Text, keyword: &str) -> Parsed<()> {
        let outer_scope = std::mem::replace(&mut self.scope, Scope::new());
        let outer_in_range = std::mem::replace(&mut self.in_range, false);
        let nodes = self.nested(at, |parser| parser.last_branch(at, keyword))?;
        let tree = self.tree(nodes);
        (self.scope, self.in_range) = (outer_scope, outer_in_range);
        match self
            .defined
            .get(&name)
            .map(|index| &mut self.definitions[*index].1)
        {
            Some(old) if old.is_blank => *old = tree,
            Some(_) if tree.is_blank => {}
            Some(_) => return syntax(at, format!("multiple definition of template {name:?}")),
            None => {
                self.defined.insert(name.clone(), self.definitions.len());
                self.definitions.push((name, tree));
            }
        }
        Ok(())
    }
}
