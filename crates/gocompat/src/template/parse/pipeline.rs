//! Reads what stands inside an action: pipelines, commands and operands.

use super::{Parsed, Parser, syntax};
use crate::template::ast::{Command, Operand, Pipeline, Span, Term, Variable};

/// The variables before a pipeline's `:=` or `=`.
#[derive(Default)]
struct Targets {
    key: Option<Span>,
    value: Option<Span>,
    declares: bool,
}

/// A variable that is set once its pipeline has been evaluated.
enum Target {
    New(usize),
    Existing(Variable),
}

impl Term {
    fn is_literal(&self) -> bool {
        !matches!(
            self,
            Self::Dot | Self::Variable(_) | Self::Function(_) | Self::Group(_)
        )
    }
}

impl Parser<'_> {
    /// Reads up to a `}}` or `)`. Also gives the first of two variables, which only `range` may have.
    pub(super) fn pipeline(&mut self, context: &str) -> Parsed<(Option<Variable>, Pipeline)> {
        let targets = self.targets(context)?;
        let key = targets
            .key
            .map(|span| self.target(span, targets.declares))
            .transpose()?;
        let value = targets
            .value
            .map(|span| self.target(span, targets.declares))
            .transpose()?;
        if self.at_pipeline_end() {
            return syntax(self.cursor.at, format!("missing value for {context}"));
        }
        let first = self.command()?;
        let mut stages = Vec::new();
        while self.cursor.eat("|") && !self.at_pipeline_end() {
            let stage = self.command()?;
            let head = &stage.head;
            if head.term.is_literal() || (matches!(head.term, Term::Dot) && head.fields.is_empty())
            {
                let message = format!(
                    "non executable command in pipeline stage {}",
                    stages.len() + 2
                );
                return syntax(head.at as usize, message);
            }
            stages.push(stage);
        }
        let [key, sets] = [key, value].map(|target| match target? {
            Target::New(slot) => Some(self.scope.make_live(slot)),
            Target::Existing(variable) => Some(variable),
        });
        Ok((
            key,
            Pipeline {
                sets,
                first,
                stages: stages.into(),
            },
        ))
    }

    fn at_pipeline_end(&mut self) -> bool {
        self.cursor.skip_space();
        self.cursor.at_close() || self.cursor.rest().starts_with(b")")
    }

    fn variable_name(&mut self) -> Parsed<Option<Span>> {
        let start = self.cursor.at;
        if !self.cursor.eat("$") {
            return Ok(None);
        }
        self.cursor.word()?;
        Ok(Some(Span::new(start, self.cursor.at)))
    }

    fn targets(&mut self, context: &str) -> Parsed<Targets> {
        self.cursor.skip_space();
        let start = self.cursor.at;
        let mut targets = Targets {
            value: self.variable_name()?,
            ..Targets::default()
        };
        if targets.value.is_none() {
            return Ok(targets);
        }
        self.cursor.skip_space();
        if self.cursor.eat(",") {
            if context != "range" {
                return syntax(start, format!("too many declarations in {context}"));
            }
            self.cursor.skip_space();
            targets.key = std::mem::replace(&mut targets.value, self.variable_name()?);
            self.cursor.skip_space();
        }
        targets.declares = self.cursor.eat(":=");
        if targets.value.is_some() && (targets.declares || self.cursor.eat("=")) {
            return Ok(targets);
        }
        if targets.key.is_some() {
            return syntax(start, "range can only initialize one or two variables");
        }
        self.cursor.at = start;
        Ok(Targets::default())
    }

    fn target(&mut self, span: Span, declares: bool) -> Parsed<Target> {
        let name = span.of(self.cursor.source);
        if !declares && let Some(variable) = self.scope.find(name, span) {
            return Ok(Target::Existing(variable));
        }
        let slot = self.scope.announce(name, span.start as usize)?;
        Ok(if declares {
            Target::New(slot)
        } else {
            Target::Existing(Variable::Undefined(span))
        })
    }

    fn command(&mut self) -> Parsed<Command> {
        let head = self.operand()?;
        let first = self.operands.len();
        loop {
            let spaced = self.cursor.skip_space();
            if self.cursor.at_close() || matches!(self.cursor.rest(), [b'|' | b')', ..]) {
                return Ok(Command {
                    head,
                    args: self.operands.drain(first..).collect(),
                });
            }
            if !spaced {
                return self.cursor.unexpected("operand");
            }
            let operand = self.operand()?;
            self.operands.push(operand);
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        self.count_part()?;
        let at = self.cursor.at;
        let term = match self.cursor.rest() {
            [b'.', b'0'..=b'9', ..] | [b'+' | b'-' | b'0'..=b'9', ..] => self.cursor.number()?,
            [b'.', ..] => {
                let fields = self.cursor.fields()?;
                self.cursor.at += usize::from(fields.is_empty());
                return Ok(Operand {
                    at: at as u32,
                    term: Term::Dot,
                    fields,
                });
            }
            [b'\'', ..] => self.cursor.character()?,
            [b'(', ..] => self.nested(at, |parser| parser.group(at))?,
            _ if let Some(span) = self.variable_name()? => {
                let name = span.of(self.cursor.source);
                match self.scope.find(name, span) {
                    Some(variable) => Term::Variable(variable),
                    None => return syntax(at, format!("undefined variable {name:?}")),
                }
            }
            _ if let Some(text) = self.cursor.string()? => Term::Str(text),
            _ => self.named_term(at)?,
        };
        let fields = self.cursor.fields()?;
        if term.is_literal() && !fields.is_empty() {
            return syntax(fields.start as usize, "unexpected . after a literal");
        }
        Ok(Operand {
            at: at as u32,
            term,
            fields,
        })
    }

    fn group(&mut self, at: usize) -> Parsed<Term> {
        self.cursor.at += 1;
        let (_, pipeline) = self.pipeline("parenthesized pipeline")?;
        if !self.cursor.eat(")") {
            return syntax(at, "unclosed left paren");
        }
        Ok(Term::Group(Box::new(pipeline)))
    }

    fn named_term(&mut self, at: usize) -> Parsed<Term> {
        Ok(match self.cursor.name()? {
            "" => return self.cursor.unexpected("operand"),
            "nil" => Term::Nil,
            "true" => Term::Bool(true),
            "false" => Term::Bool(false),
            name if let Some(id) = self.library.find(name) => Term::Function(id),
            keyword @ ("block" | "break" | "continue" | "define" | "else" | "end" | "if"
            | "range" | "template" | "with") => {
                return syntax(at, format!("unexpected <{keyword}> in command"));
            }
            name => {
                self.unknown_function = Some(name.to_owned());
                return syntax(at, format!("function {name:?} not defined"));
            }
        })
    }
}
