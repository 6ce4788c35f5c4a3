//! Renders templates: the state of a run, and its control structures.

use super::ast::{Choice, Node, Range, TemplateCall, Variable};
use super::set::Entry;
use super::{Cause, Effects, Error, Fault, Keys, Library, Recorder, Set, Value};
use crate::fmt;
use crate::limits::{self, MAX_CALL_DEPTH, MAX_RUN_DEPTH, StepForecast};
use crate::value::Cycles;

/// What reading a key that a map lacks gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKey {
    /// Go's default: no value, on which further keys give no value too.
    Invalid,
    /// `nil`, on which a further key is an error.
    Zero,
    /// An error.
    Error,
}

/// The program that runs templates.
pub trait Host {
    /// Runs a function given to [`Library::with`]. The arguments fit its signature.
    fn call(&self, name: &str, args: &[Value], run: &mut Run<'_>) -> Result<Value, Fault>;

    /// An environment variable, for `env` and `expandenv`.
    fn env(&self, _name: &str) -> Option<String> {
        None
    }
}

/// A host with no functions of its own.
impl Host for () {
    fn call(&self, _: &str, _: &[Value], _: &mut Run<'_>) -> Result<Value, Fault> {
        Err(Fault::new("not available here"))
    }
}

/// Where a stretch of output came from. It ends where the next one starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Its first byte in the output.
    pub output: usize,
    /// The first byte of its text or action in the source.
    pub source: usize,
    /// Whether it is a copy of the source, and not the result of an action.
    pub is_literal: bool,
}

/// Renders that share limits and [`Effects`]: one release, or one state file.
///
/// When the run is dropped, maps that its templates made to hold themselves are emptied.
pub struct Run<'a> {
    pub(super) library: &'a Library,
    set: &'a Set,
    pub(crate) host: &'a dyn Host,
    pub(super) missing_key: MissingKey,
    /// The definitions of the `tpl` strings that are being rendered, innermost last.
    layers: Vec<Set>,
    /// The slots of all active trees. `None` is Go's "no value".
    pub(super) variables: Vec<Option<Value>>,
    /// Argument vectors to use again.
    pub(super) spare_args: Vec<Vec<Value>>,
    /// The source map of the outermost template, while one is asked for.
    pieces: Option<Vec<Piece>>,
    calls: usize,
    depth: usize,
    steps: usize,
    pub(crate) recorder: Recorder,
    pub(crate) cycles: Cycles,
}

/// The tree that is being rendered.
pub(super) struct Frame<'f> {
    entry: &'f Entry,
    pub(super) source: &'f str,
    /// Where its slots start in [`Run::variables`].
    pub(super) base: usize,
}

impl Frame<'_> {
    #[cold]
    pub(super) fn error(&self, at: u32, fault: Fault) -> Error {
        fault.0.at(self.entry.place(at))
    }
}

/// Dot, or another operand: `None` is Go's "no value", which is not the same as a nil in a map.
pub(super) type Dot<'v> = Option<&'v Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl<'a> Run<'a> {
    /// Prepares to render templates of `set`, which were parsed by `library`.
    pub fn new(
        library: &'a Library,
        set: &'a Set,
        host: &'a dyn Host,
        missing_key: MissingKey,
    ) -> Self {
        Self {
            library,
            set,
            host,
            missing_key,
            layers: Vec::new(),
            variables: Vec::new(),
            spare_args: Vec::new(),
            pieces: None,
            calls: 0,
            depth: 0,
            steps: 0,
            recorder: Recorder::default(),
            cycles: Cycles::default(),
        }
    }

    /// Sets where slow keys and hashes come from. By default each is made when it is first read.
    #[must_use]
    pub fn with_keys(self, keys: Keys) -> Self {
        *self.recorder.keys() = keys;
        self
    }

    /// If `is_on`, the clock and the random functions give the same in every such run of this process.
    /// The output can be compared with another's, but holds no usable key or password.
    #[must_use]
    pub fn repeatable(mut self, is_on: bool) -> Self {
        static START: std::sync::LazyLock<jiff::Timestamp> =
            std::sync::LazyLock::new(jiff::Timestamp::now);
        self.recorder.fixed_time = is_on.then(|| *START);
        self
    }

    /// Renders a file or definition. Host functions may call it too, as `include` does.
    ///
    /// `nil` is printed as `<no value>`, as in Go.
    pub fn render(&mut self, name: &str, dot: &Value) -> Result<String, Error> {
        let entry = self.find(name)?;
        self.render_entry(&entry, dot)
    }

    /// As [`Run::render`], with the origin of each piece of the output. Not for host functions.
    pub fn render_mapped(
        &mut self,
        name: &str,
        dot: &Value,
    ) -> Result<(String, Vec<Piece>), Error> {
        self.pieces = Some(Vec::new());
        let result = self.render(name, dot);
        let pieces = self.pieces.take().unwrap_or_default();
        result.map(|text| (text, pieces))
    }

    #[inline]
    fn map_piece(&mut self, out: &str, source: u32, is_literal: bool) {
        if let Some(pieces) = &mut self.pieces
            && self.calls == 1
        {
            pieces.pop_if(|last| last.output == out.len());
            pieces.push(Piece {
                output: out.len(),
                source: source as usize,
                is_literal,
            });
        }
    }

    /// Renders `source`, as `tpl` does. Its definitions lie over the set until it ends.
    pub fn render_source(
        &mut self,
        name: &str,
        source: &str,
        dot: &Value,
    ) -> Result<String, Error> {
        if !source.contains("{{") {
            return Ok(source.to_owned());
        }
        let template = self.library.parse_cached(name, source)?;
        let entry = Entry {
            file_name: name.into(),
            template,
            definition: None,
        };
        let outer_layers = self.layers.len();
        if !entry.template.file().definitions.is_empty() {
            let mut layer = Set::new();
            layer.add_definitions(&entry.file_name, &entry.template);
            self.layers.push(layer);
        }
        let result = self.render_entry(&entry, dot);
        self.layers.truncate(outer_layers);
        result
    }

    /// What the renders so far depended on besides their input.
    pub fn effects(&self) -> Effects {
        self.recorder.effects()
    }

    fn find(&self, name: &str) -> Result<std::borrow::Cow<'a, Entry>, Error> {
        let layered = || self.layers.iter().rev().filter_map(|layer| layer.get(name));
        if let Some(entry) = layered().find(|entry| !entry.tree().is_blank) {
            return Ok(std::borrow::Cow::Owned(entry.clone()));
        }
        (self.set.get(name).map(std::borrow::Cow::Borrowed))
            .or_else(|| layered().next().cloned().map(std::borrow::Cow::Owned))
            .ok_or_else(|| {
                Error::new(Cause::Evaluation(format!(
                    "template {name:?} is not defined"
                )))
                .suggesting(name, self.set.names())
            })
    }

    fn render_entry(&mut self, entry: &Entry, dot: &Value) -> Result<String, Error> {
        let outer_steps = (self.calls == 0).then(|| limits::replace_steps(self.steps));
        let mut out = String::with_capacity(128);
        let result = self.call_tree(entry, Some(dot).filter(|dot| !dot.is_nil()), &mut out);

        if let Some(outer_steps) = outer_steps {
            self.steps = limits::replace_steps(outer_steps);
        }
        result.map(|()| out)
    }

    fn call_tree(&mut self, entry: &Entry, dot: Dot<'_>, out: &mut String) -> Result<(), Error> {
        if self.calls >= MAX_CALL_DEPTH {
            return Err(Error::new(Cause::Limit(format!(
                "include, tpl and template call each other deeper than the limit of {MAX_CALL_DEPTH} levels"
            ))));
        }
        let tree = entry.tree();
        let frame = Frame {
            entry,
            source: &entry.template.file().source,
            base: self.variables.len(),
        };
        limits::spend(tree.slots);
        self.variables.push(dot.cloned());
        self.variables.resize(frame.base + tree.slots, None);
        self.calls += 1;
        let result = self.nested(&frame, 0, |run| run.block(&tree.nodes, &frame, dot, out));
        self.calls -= 1;
        self.variables.truncate(frame.base);
        result.map(|_| ())
    }

    /// Goes one level deeper, with the stack that this takes.
    #[inline]
    pub(super) fn nested<T>(
        &mut self,
        frame: &Frame<'_>,
        at: u32,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        const LEVELS_PER_CHECK: usize = 8;
        self.depth += 1;
        let result = if self.depth % LEVELS_PER_CHECK != 1 {
            work(self)
        } else if self.depth <= MAX_RUN_DEPTH {
            limits::with_stack(|| work(self))
        } else {
            let message =
                format!("calls and blocks nest deeper than the limit of {MAX_RUN_DEPTH} levels");
            Err(frame.error(at, Fault::limit(message)))
        };
        self.depth -= 1;
        result
    }

    fn block(
        &mut self,
        nodes: &[Node],
        frame: &Frame<'_>,
        dot: Dot<'_>,
        out: &mut String,
    ) -> Result<Flow, Error> {
        for node in nodes {
            limits::spend(1);
            let flow = match node {
                Node::Text(span) => {
                    self.map_piece(out, span.start, true);
                    out.push_str(span.of(frame.source));
                    wrote(out, span.of(frame.source).len())
                        .map_err(|fault| frame.error(span.start, fault))?;
                    continue;
                }
                Node::Action(pipeline) => {
                    self.map_piece(out, pipeline.first.head.at, false);
                    let start = out.len();
                    match self.pipeline(pipeline, frame, dot)? {
                        _ if pipeline.sets.is_some() => Ok(()),
                        Some(Value::Object(object))
                            if let Some(text) = object.display_in_action() =>
                        {
                            fmt::write_value(out, &text.into())
                        }
                        Some(value) => fmt::write_value(out, &value),
                        None => fmt::write_value(out, &"<no value>".into()),
                    }
                    .and_then(|()| wrote(out, out.len() - start))
                    .map_err(|fault| frame.error(pipeline.first.head.at, fault))?;
                    continue;
                }
                Node::Template(call) => self.template(call, frame, dot, out)?,
                Node::Choice(choice) => self.choice(choice, frame, dot, out)?,
                Node::Range(range) => self.nested(frame, range.over.first.head.at, |run| {
                    run.range(range, frame, dot, out)
                })?,
                Node::Break => Flow::Break,
                Node::Continue => Flow::Continue,
            };
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn template(
        &mut self,
        call: &TemplateCall,
        frame: &Frame<'_>,
        dot: Dot<'_>,
        out: &mut String,
    ) -> Result<Flow, Error> {
        self.map_piece(out, call.at, false);
        let dot = match &call.dot {
            Some(pipeline) => self.pipeline(pipeline, frame, dot)?,
            None => None,
        };
        let result = limits::check_work().and_then(|()| {
            let entry = self.find(&call.name)?;
            Ok(self.call_tree(&entry, dot.as_ref(), out)?)
        });
        result
            .map(|()| Flow::Next)
            .map_err(|fault| frame.error(call.at, fault))
    }

    fn choice(
        &mut self,
        choice: &Choice,
        frame: &Frame<'_>,
        dot: Dot<'_>,
        out: &mut String,
    ) -> Result<Flow, Error> {
        let mut at = 0;
        for (condition, block) in &choice.arms {
            at = condition.first.head.at;
            if let Some(value) = self.pipeline(condition, frame, dot)?.filter(Value::is_true) {
                let dot = if choice.sets_dot { Some(&value) } else { dot };
                return self.nested(frame, at, |run| run.block(block, frame, dot, out));
            }
        }
        if choice.otherwise.is_empty() {
            return Ok(Flow::Next);
        }
        self.nested(frame, at, |run| {
            run.block(&choice.otherwise, frame, dot, out)
        })
    }

    fn range(
        &mut self,
        range: &Range,
        frame: &Frame<'_>,
        dot: Dot<'_>,
        out: &mut String,
    ) -> Result<Flow, Error> {
        let fail = |fault| frame.error(range.over.first.head.at, fault);
        let over = self.pipeline(&range.over, frame, dot)?;
        if let Some(key) = range.key {
            self.assign(key, frame, over.clone())?;
        }
        let over = over.unwrap_or_default();
        let plain = over.plain();
        let mut ran = false;
        let mut rounds = elements(&plain, range.key.is_some()).map_err(fail)?;
        let mut pace = StepForecast::new();
        while let Some((key, element)) = rounds.next() {
            ran = true;
            limits::afford(1).map_err(fail)?;
            if let Some(variable) = range.key {
                self.assign(variable, frame, Some(key))?;
            }
            if let Some(variable) = range.over.sets {
                self.assign(variable, frame, Some(element.clone()))?;
            }
            if self.block(&range.body, frame, Some(&element), out)? == Flow::Break {
                break;
            }
            pace.end_round(|| rounds.size_hint().0).map_err(fail)?;
        }
        // In the `else` of an inner range, Go lets `continue` through to the outer one but not `break`.
        let continues = !ran && self.block(&range.otherwise, frame, dot, out)? == Flow::Continue;
        Ok(if continues {
            Flow::Continue
        } else {
            Flow::Next
        })
    }

    pub(super) fn slot(
        &mut self,
        variable: Variable,
        frame: &Frame<'_>,
    ) -> Result<&mut Option<Value>, Error> {
        match variable {
            Variable::Slot(slot) => Ok(&mut self.variables[frame.base + slot as usize]),
            Variable::Undefined(name) => Err(frame.error(
                name.start,
                Fault::new(format!("undefined variable: {}", name.of(frame.source))),
            )),
        }
    }

    pub(super) fn assign(
        &mut self,
        variable: Variable,
        frame: &Frame<'_>,
        value: Option<Value>,
    ) -> Result<(), Error> {
        *self.slot(variable, frame)? = value;
        Ok(())
    }
}

/// Accounts for the last `bytes` of the output.
fn wrote(out: &str, bytes: usize) -> Result<(), Fault> {
    limits::check_text(out.len())?;
    limits::afford(bytes / limits::BYTES_PER_STEP)
}

/// The keys and elements that `range` visits.
fn elements<'v>(
    over: &'v Value,
    wants_keys: bool,
) -> Result<Box<dyn Iterator<Item = (Value, Value)> + 'v>, Fault> {
    let indexes = (0..).map(Value::Int);
    Ok(match over {
        Value::Nil => Box::new(std::iter::empty()),
        Value::List(list) => Box::new(indexes.zip(list.items().iter().cloned())),
        Value::Bytes(bytes) => Box::new(indexes.zip(bytes.iter().copied().map(Value::Byte))),
        // As in Go, the entries are those at the start, whatever the body does to the map.
        Value::Dict(dict) => Box::new(
            dict.entries()
                .into_iter()
                .map(|(key, value)| (key.into(), value)),
        ),
        Value::Int(_) | Value::Int64(_) | Value::Uint(_) | Value::Byte(_) if wants_keys => {
            return Err(Fault::new(
                "can't use an integer to iterate over more than one variable",
            ));
        }
        Value::Int(count) => Box::new(indexes.zip((0..*count).map(Value::Int))),
        Value::Int64(count) => Box::new(indexes.zip((0..*count).map(Value::Int64))),
        Value::Uint(count) => Box::new(indexes.zip((0..*count).map(Value::Uint))),
        Value::Byte(count) => Box::new(indexes.zip((0..*count).map(Value::Byte))),
        _ => {
            return Err(Fault::new(format!(
                "range can't iterate over a value of type {}",
                over.type_name()
            )));
        }
    })
}
