//! Finds which values templates can read, in any branch, without running them.
//!
//! Each expression gets a [`Flow`]: the places in the values that it may stand for. Fields, `with`,
//! `range`, variables, `dict` and `include` pass flows on. A flow that is printed, or goes into any
//! other function, is read whole.

use std::collections::{BTreeMap, BTreeSet};

use super::ast::{Choice, Command, Node, Operand, Pipeline, Range, Term, Tree, Variable};
use super::{Library, Set, Template};
use crate::{Text, limits};

/// Past any of these limits a flow counts as read whole, which can only hide an unread value.
const MAX_SOURCES: usize = 200;
const MAX_PATH: usize = 16;
const MAX_CALLS: usize = 50_000;
const MAX_CALL_DEPTH: usize = 32;

/// The keys that lead to a value. `None` is any key or index.
pub type KeyPath = Vec<Option<Text>>;

/// What an expression may stand for.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow(BTreeSet<Source>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// A chart's or a file's values as a whole.
    Root(KeyPath),
    Value(KeyPath),
    Map(BTreeMap<Text, Flow>),
    /// A list, or a map whose keys are not known.
    Items(Flow),
    Literal(Text),
}

impl Flow {
    /// The values under these keys, such as those of one subchart.
    pub fn values(keys: &[Text]) -> Self {
        Source::Root(keys.iter().cloned().map(Some).collect()).into()
    }

    /// A map or a struct with these fields.
    pub fn fields<K: Into<Text>>(fields: impl IntoIterator<Item = (K, Self)>) -> Self {
        Source::Map(
            fields
                .into_iter()
                .map(|(key, flow)| (key.into(), flow))
                .collect(),
        )
        .into()
    }

    fn literal(&self) -> Option<&Text> {
        match self.0.first() {
            Some(Source::Literal(text)) if self.0.len() == 1 => Some(text),
            _ => None,
        }
    }

    fn union<'a>(flows: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(flows.into_iter().flat_map(|flow| flow.0.clone()).collect())
    }

    /// The number of sources in it, at any depth.
    fn size(&self) -> usize {
        let size = |source: &Source| match source {
            Source::Map(fields) => 1 + fields.values().map(Self::size).sum::<usize>(),
            Source::Items(items) => 1 + items.size(),
            _ => 1,
        };
        self.0.iter().map(size).sum()
    }
}

impl From<Source> for Flow {
    fn from(source: Source) -> Self {
        Self([source].into())
    }
}

/// What is read at and under one value.
#[derive(Default)]
pub struct ReadKeys {
    /// Whether everything under it is read.
    pub is_whole: bool,
    /// The keys that are read. `None` stands for all of them.
    pub keys: BTreeMap<Option<Text>, ReadKeys>,
}

impl ReadKeys {
    /// Notes that the value at `path` is read, and returns its entry.
    pub fn add(&mut self, path: &[Option<Text>]) -> &mut Self {
        path.iter()
            .fold(self, |node, key| node.keys.entry(key.clone()).or_default())
    }
}

/// What templates can read.
#[derive(Default)]
pub struct Reads {
    /// The values that they name.
    pub values: ReadKeys,
    /// The values that each outermost action takes whole, by the action's offset in its source.
    pub by_action: BTreeSet<(u32, KeyPath)>,
    /// Whether all the values went somewhere that cannot be followed. `values` may then lack keys.
    pub is_partial: bool,
    /// Every field name and string that the templates hold.
    pub names: BTreeSet<Text>,
}

/// Goes through templates and gathers their [`Reads`].
pub struct ReadFinder<'a> {
    library: &'a Library,
    set: &'a Set,
    reads: Reads,
    visited: BTreeSet<(Text, Flow)>,
    /// The definitions that are being gone through, outermost first.
    stack: Vec<Text>,
    action: u32,
}

/// One tree's source, and its variables.
struct Frame<'f> {
    source: &'f str,
    variables: Vec<Option<Flow>>,
}

impl<'a> ReadFinder<'a> {
    /// Prepares to go through templates that may include those of `set`.
    pub fn new(library: &'a Library, set: &'a Set) -> Self {
        Self {
            library,
            set,
            reads: Reads::default(),
            visited: BTreeSet::new(),
            stack: Vec::new(),
            action: 0,
        }
    }

    /// Adds what a template can read when it is run with this dot.
    pub fn visit(&mut self, template: &Template, dot: &Flow) {
        let file = template.file();
        self.tree(&file.body, &file.source, dot);
    }

    /// What all the visited templates can read.
    pub fn finish(self) -> Reads {
        self.reads
    }

    fn tree(&mut self, tree: &Tree, source: &str, dot: &Flow) {
        let mut variables = vec![None; tree.slots.max(1)];
        variables[0] = Some(dot.clone());
        self.block(&tree.nodes, &mut Frame { source, variables }, dot);
    }

    fn block(&mut self, nodes: &[Node], frame: &mut Frame<'_>, dot: &Flow) {
        for node in nodes {
            match node {
                Node::Action(pipeline) => {
                    let flow = self.action(pipeline, frame, dot);
                    if pipeline.sets.is_none() {
                        self.read_whole(&flow);
                    }
                }
                Node::Template(call) => {
                    let flow = call
                        .dot
                        .as_ref()
                        .map(|pipeline| self.action(pipeline, frame, dot));
                    self.include(&call.name, &flow.unwrap_or_default());
                }
                Node::Choice(choice) => {
                    self.scoped(frame, |this, frame| this.choice(choice, frame, dot))
                }
                Node::Range(range) => {
                    self.scoped(frame, |this, frame| this.range(range, frame, dot))
                }
                Node::Text(_) | Node::Break | Node::Continue => {}
            }
        }
    }

    /// The slots of the variables that `work` declares are free for others afterwards.
    fn scoped(&mut self, frame: &mut Frame<'_>, work: impl FnOnce(&mut Self, &mut Frame<'_>)) {
        let free: Vec<_> = (0..frame.variables.len())
            .filter(|&slot| frame.variables[slot].is_none())
            .collect();
        limits::with_stack(|| work(self, frame));
        for slot in free {
            frame.variables[slot] = None;
        }
    }

    fn choice(&mut self, choice: &Choice, frame: &mut Frame<'_>, dot: &Flow) {
        for (condition, block) in &choice.arms {
            let flow = self.action(condition, frame, dot);
            self.block(block, frame, if choice.sets_dot { &flow } else { dot });
        }
        self.block(&choice.otherwise, frame, dot);
    }

    fn range(&mut self, range: &Range, frame: &mut Frame<'_>, dot: &Flow) {
        let over = self.commands(&range.over, frame, dot);
        let item = self.member(&over, None);
        self.assign(range.key, &Flow::default(), frame);
        self.assign(range.over.sets, &item, frame);
        self.block(&range.body, frame, &item);
        self.block(&range.otherwise, frame, dot);
    }

    fn action(&mut self, pipeline: &Pipeline, frame: &mut Frame<'_>, dot: &Flow) -> Flow {
        if self.stack.is_empty() {
            self.action = pipeline.first.head.at;
        }
        self.pipeline(pipeline, frame, dot)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, frame: &mut Frame<'_>, dot: &Flow) -> Flow {
        let flow = self.commands(pipeline, frame, dot);
        self.assign(pipeline.sets, &flow, frame);
        flow
    }

    /// A variable stands for all that it has been given, since any branch may have been taken.
    fn assign(&mut self, variable: Option<Variable>, flow: &Flow, frame: &mut Frame<'_>) {
        if let Some(Variable::Slot(slot)) = variable
            && let Some(held) = frame.variables.get_mut(slot as usize)
        {
            *held = Some(self.bounded(Flow::union(held.iter().chain([flow]))));
        }
    }

    fn commands(&mut self, pipeline: &Pipeline, frame: &mut Frame<'_>, dot: &Flow) -> Flow {
        let first = self.command(&pipeline.first, None, frame, dot);
        let stages = pipeline.stages.iter();
        stages.fold(first, |piped, stage| {
            self.command(stage, Some(piped), frame, dot)
        })
    }

    fn command(
        &mut self,
        command: &Command,
        piped: Option<Flow>,
        frame: &mut Frame<'_>,
        dot: &Flow,
    ) -> Flow {
        let mut args: Vec<_> = command
            .args
            .iter()
            .map(|arg| self.operand(arg, frame, dot))
            .collect();
        args.extend(piped);
        let Term::Function(id) = command.head.term else {
            // Only a method takes arguments.
            self.read_whole(&Flow::union(&args));
            return self.operand(&command.head, frame, dot);
        };
        let name = self
            .library
            .function(id)
            .map_or("", |function| function.signature.name);
        let result = self.call(name, &args);
        let result = self.bounded(result);
        // These change their first argument, and their result is often thrown away.
        if matches!(name, "merge" | "mergeOverwrite" | "set") {
            match command.args.first() {
                Some(&Operand {
                    term: Term::Variable(variable),
                    fields,
                    ..
                }) if fields.is_empty() => {
                    self.assign(Some(variable), &result, frame);
                }
                Some(Operand { fields, .. }) if fields.is_empty() && name != "set" => {}
                _ => self.read_whole(&Flow::union(args.iter().skip(1))),
            }
        }
        result
    }

    fn operand(&mut self, operand: &Operand, frame: &mut Frame<'_>, dot: &Flow) -> Flow {
        let start = match &operand.term {
            Term::Dot => dot.clone(),
            Term::Variable(Variable::Slot(slot)) => frame
                .variables
                .get(*slot as usize)
                .cloned()
                .flatten()
                .unwrap_or_default(),
            Term::Group(pipeline) => limits::with_stack(|| self.pipeline(pipeline, frame, dot)),
            Term::Str(text) => {
                self.reads.names.insert(text.clone());
                Source::Literal(text.clone()).into()
            }
            _ => Flow::default(),
        };
        self.dotted(&start, operand.fields.of(frame.source))
    }

    fn dotted(&mut self, start: &Flow, path: &str) -> Flow {
        let keys = path.split('.').filter(|key| !key.is_empty());
        keys.fold(start.clone(), |flow, key| match key {
            // helm's method that gives the values as a plain map.
            "AsMap" => flow,
            _ => self.member(&flow, Some(&key.into())),
        })
    }

    /// What lies under `key`, or under any key.
    fn member(&mut self, flow: &Flow, key: Option<&Text>) -> Flow {
        self.reads.names.extend(key.cloned());
        let mut members = Flow::default();
        for source in &flow.0 {
            match (source, key) {
                (Source::Root(path) | Source::Value(path), _) => {
                    let path = [path, &[key.cloned()][..]].concat();
                    if path.len() > MAX_PATH {
                        self.reads.values.add(&path).is_whole = true;
                    } else {
                        self.reads.values.add(&path);
                        members.0.insert(Source::Value(path));
                    }
                }
                (Source::Map(fields), Some(key)) => {
                    members.0.extend(Flow::union(fields.get(key)).0)
                }
                (Source::Map(fields), None) => members.0.extend(Flow::union(fields.values()).0),
                (Source::Items(items), _) => members.0.extend(items.0.clone()),
                (Source::Literal(_), _) => {}
            }
        }
        members
    }

    /// Follows keys that are given as arguments.
    fn members(&mut self, start: &Flow, keys: &[Flow]) -> Flow {
        keys.iter()
            .fold(start.clone(), |flow, key| self.member(&flow, key.literal()))
    }

    fn call(&mut self, function: &str, args: &[Flow]) -> Flow {
        match (function, args) {
            ("include", [name, dot]) => {
                match name.literal() {
                    Some(name) => self.include(name, dot),
                    None => self.read_beside_root(dot),
                }
                Flow::default()
            }
            ("tpl", [text, dot]) => {
                self.read_beside_root(dot);
                self.derive(std::slice::from_ref(text))
            }
            // helmfile's own `get` takes a dotted path first.
            ("get" | "getOrNil", [path, default @ .., map]) if let Some(path) = path.literal() => {
                Flow::union(default.iter().chain([&self.dotted(map, path)]))
            }
            ("index" | "get", [map, keys @ ..]) => self.members(map, keys),
            ("hasKey", [map, key]) => {
                self.member(map, key.literal());
                Flow::default()
            }
            ("dig", [keys @ .., default, map]) => Flow::union([default, &self.members(map, keys)]),
            ("pluck", [key, maps @ ..]) => {
                Source::Items(self.member(&Flow::union(maps), key.literal())).into()
            }
            ("first" | "last", [list]) => self.member(list, None),
            ("values", [map]) => Source::Items(self.member(map, None)).into(),
            ("keys" | "len", maps) => {
                self.member(&Flow::union(maps), None);
                Flow::default()
            }
            ("list", items) => Source::Items(Flow::union(items)).into(),
            ("append" | "prepend", [list, item]) => {
                Flow::union([list, &Source::Items(item.clone()).into()])
            }
            ("dict", entries) => map_of(entries),
            ("set", [map, entry @ ..]) => Flow::union([map, &map_of(entry)]),
            ("omit" | "pick" | "unset" | "slice" | "without", [container, ..]) => container.clone(),
            ("ternary", [yes, no, _]) => Flow::union([yes, no]),
            ("required", [_, value]) => value.clone(),
            (
                "and" | "coalesce" | "compact" | "concat" | "deepCopy" | "default" | "initial"
                | "merge" | "mergeOverwrite" | "or" | "rest" | "reverse" | "uniq",
                _,
            ) => Flow::union(args),
            (
                "all" | "any" | "empty" | "kindIs" | "kindOf" | "not" | "typeIs" | "typeIsLike"
                | "typeOf",
                _,
            ) => Flow::default(),
            _ => self.derive(args),
        }
    }

    /// Reads the arguments whole. The result stands for them, as the text of `toYaml` does for a map.
    fn derive(&mut self, args: &[Flow]) -> Flow {
        let mut flow = Flow::union(args);
        self.read_whole(&flow);
        flow.0
            .retain(|source| !matches!(source, Source::Literal(_)));
        flow
    }

    fn include(&mut self, name: &Text, dot: &Flow) {
        let Some(entry) = self.set.get(name) else {
            return;
        };
        let is_recursing = self.stack.iter().filter(|outer| *outer == name).count() > 1;
        if is_recursing || self.stack.len() >= MAX_CALL_DEPTH || self.visited.len() >= MAX_CALLS {
            self.read_beside_root(dot);
        } else if self.visited.insert((name.clone(), dot.clone())) {
            self.stack.push(name.clone());
            limits::with_stack(|| self.tree(entry.tree(), &entry.template.file().source, dot));
            self.stack.pop();
        }
    }

    fn bounded(&mut self, flow: Flow) -> Flow {
        if flow.size() <= MAX_SOURCES {
            return flow;
        }
        self.read_whole(&flow);
        Flow::default()
    }

    /// For the dot of a template that is not known here. What such a template reads from the root is
    /// found when the files and strings that may be templates are visited.
    fn read_beside_root(&mut self, flow: &Flow) {
        let was_partial = self.reads.is_partial;
        self.read_whole(flow);
        self.reads.is_partial = was_partial;
    }

    fn read_whole(&mut self, flow: &Flow) {
        for source in &flow.0 {
            match source {
                Source::Root(_) => self.reads.is_partial = true,
                Source::Value(path) => {
                    self.reads.values.add(path).is_whole = true;
                    self.reads.by_action.insert((self.action, path.clone()));
                }
                Source::Map(fields) => fields.values().for_each(|field| self.read_whole(field)),
                Source::Items(items) => self.read_whole(items),
                Source::Literal(_) => {}
            }
        }
    }
}

/// The map that `dict` makes of keys and values in turn.
fn map_of(entries: &[Flow]) -> Flow {
    let (mut fields, mut flow) = (BTreeMap::new(), Flow::default());
    for entry in entries.chunks_exact(2) {
        match entry[0].literal() {
            Some(key) => drop(fields.insert(key.clone(), entry[1].clone())),
            None => drop(flow.0.insert(Source::Items(entry[1].clone()))),
        }
    }
    flow.0.insert(Source::Map(fields));
    flow
}
