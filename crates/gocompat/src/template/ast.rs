//! A parsed template. Functions and variables are resolved; text and field names stay in the source.

use super::library::FunctionId;
use crate::Text;

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    pub(super) fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    pub(super) fn of(self, source: &str) -> &str {
        &source[self.start as usize..self.end as usize]
    }

    pub(super) fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Debug)]
pub(super) struct File {
    pub(super) source: Text,
    pub(super) body: Tree,
    pub(super) definitions: Vec<(Text, Tree)>,
}

/// A body with variables of its own.
#[derive(Debug)]
pub(super) struct Tree {
    pub(super) nodes: Block,
    /// How many variables can be in scope at once. The first is `$`.
    pub(super) slots: usize,
    /// Whether there is nothing but white space and comments.
    pub(super) is_blank: bool,
}

pub(super) type Block = Box<[Node]>;

#[derive(Debug)]
pub(super) enum Node {
    Text(Span),
    /// A pipeline, which prints its value unless it sets a variable.
    Action(Pipeline),
    Choice(Box<Choice>),
    Range(Box<Range>),
    Template(Box<TemplateCall>),
    Break,
    Continue,
}

/// An `if` or a `with`, and the `else if` or `else with` arms that follow it.
#[derive(Debug)]
pub(super) struct Choice {
    pub(super) sets_dot: bool,
    pub(super) arms: Vec<(Pipeline, Block)>,
    pub(super) otherwise: Block,
}

#[derive(Debug)]
pub(super) struct Range {
    /// Its variable takes each element.
    pub(super) over: Pipeline,
    pub(super) key: Option<Variable>,
    pub(super) body: Block,
    pub(super) otherwise: Block,
}

#[derive(Debug)]
pub(super) struct TemplateCall {
    pub(super) at: u32,
    pub(super) name: Text,
    pub(super) dot: Option<Pipeline>,
}

#[derive(Debug)]
pub(super) struct Pipeline {
    pub(super) sets: Option<Variable>,
    pub(super) first: Command,
    pub(super) stages: Box<[Command]>,
}

#[derive(Debug)]
pub(super) struct Command {
    pub(super) head: Operand,
    pub(super) args: Box<[Operand]>,
}

/// A term and the fields that are read from it.
#[derive(Debug)]
pub(super) struct Operand {
    pub(super) at: u32,
    pub(super) term: Term,
    /// As `.a.b`, or empty.
    pub(super) fields: Span,
}

#[derive(Debug)]
pub(super) enum Term {
    Dot,
    Variable(Variable),
    Function(FunctionId),
    Group(Box<Pipeline>),
    Nil,
    Bool(bool),
    Str(Text),
    Int(i64),
    /// An integer too large for `int`.
    Uint(u64),
    Float(f64),
    Complex(f64, f64),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Variable {
    Slot(u32),
    /// A name that Go's parser takes although nothing declares it by the time it is used.
    Undefined(Span),
}
