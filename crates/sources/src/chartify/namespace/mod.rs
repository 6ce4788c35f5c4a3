//! Giving a namespace to the objects that name none.
//!
//! helmfile reads each manifest into a `yaml.v3` node tree and writes it back, which keeps order,
//! quoting and comments but not layout. The result is stored with the release and shows in diffs,
//! so this writes the same text.

mod comments;
mod scalars;
mod tree;

use granit_parser::ScalarStyle;

use comments::{Comments, Level};
use scalars::Place;
use tree::{Item, Node, Shape};

/// `manifests` with `metadata.namespace` set wherever it was absent.
pub(super) fn fill_in(manifests: &str, namespace: &str) -> Result<String, String> {
    let (documents, comments) = tree::read(manifests)?;
    let mut writer = Writer {
        out: String::new(),
        comments,
        levels: Vec::new(),
        last_line: 0,
        last_is_value: false,
    };
    let starts: Vec<_> = documents
        .iter()
        .map(|(line, root)| (*line, root.is_empty()))
        .collect();
    let mut after_content = false;
    for (index, (_, mut root)) in documents.into_iter().enumerate() {
        if index > 0 {
            writer.out.push_str("---\n");
        }
        after_content |= !root.is_empty();
        // The comments of empty documents go to the end of the last one that holds something.
        let next = starts[index + 1..]
            .iter()
            .find(|(_, is_empty)| !(after_content && *is_empty));
        let end = next.map_or(usize::MAX, |(line, _)| *line);
        if !root.is_empty() {
            add_namespace(&mut root, namespace);
            writer.document(&root, end, index + 1 == starts.len());
        } else if !after_content {
            writer.comments_before(end, 0, 0);
        }
    }
    Ok(writer.out)
}

fn add_namespace(root: &mut Node, namespace: &str) {
    let is = |item: &Item, name: &str| matches!(&item.key, Some(Node { shape: Shape::Scalar(text, _), .. }) if text == name);
    let Shape::Collection { items, .. } = &mut root.shape else {
        return;
    };
    let Some(metadata) = items.iter_mut().find(|item| is(item, "metadata")) else {
        return;
    };
    if let Shape::Collection {
        items,
        is_map: true,
        ..
    } = &mut metadata.value.shape
        && !items.iter().any(|item| is(item, "namespace"))
    {
        let plain = crate::yaml::data(namespace).is_ok_and(|data| data.as_str() == Some(namespace));
        let style = if plain {
            ScalarStyle::Plain
        } else {
            ScalarStyle::DoubleQuoted
        };
        items.push(Item {
            key: Some(Node::added("namespace", ScalarStyle::Plain)),
            value: Node::added(namespace, style),
            line: 0,
            column: items.first().map_or(0, |item| item.column),
        });
    }
}

struct Writer {
    out: String,
    comments: Comments,
    /// The block collections around what was written last, outermost first.
    levels: Vec<Level>,
    /// The source line of what was written last.
    last_line: usize,
    /// False after a key or a dash whose value is still to come.
    last_is_value: bool,
}

impl Writer {
    fn document(&mut self, root: &Node, end: usize, is_last: bool) {
        (self.last_is_value, self.levels) = (false, Vec::new());
        if let Some(items) = root.block_items().filter(|_| root.properties.is_empty()) {
            self.block(items, 0, 0, false);
        } else {
            self.comments_before(root.line, 0, 0);
            self.value(root, 0, 0, false);
        }
        self.end_line();
        let rest = self.comments.take_before(end);
        comments::write_at_end(&mut self.out, &rest, &self.levels, self.last_line, is_last);
    }

    /// `depth` counts the collections around it. `after_dash` puts the first item on the open line.
    fn block(&mut self, items: &[Item], indent: usize, depth: usize, after_dash: bool) {
        for (index, item) in items.iter().enumerate() {
            if index == 0 && after_dash {
                self.out.push(' ');
                for comment in self.comments.take_before(item.line) {
                    self.out
                        .push_str(&format!("{}\n{:indent$}", comment.text, ""));
                }
            } else {
                self.end_line();
                self.comments_before(item.line, item.column, indent);
                self.out.extend(std::iter::repeat_n(' ', indent));
            }
            self.levels.truncate(depth);
            self.levels.push(Level {
                column: item.column,
                indent,
            });
            match &item.key {
                Some(key) => {
                    self.flow(key, Place::Key, indent);
                    self.end_key(key);
                }
                None => self.out.push('-'),
            }
            self.last_line = self.last_line.max(item.line);
            self.last_is_value = false;
            self.value(&item.value, indent + 2, depth + 1, item.key.is_none());
        }
    }

    fn end_key(&mut self, key: &Node) {
        // A colon would become part of an alias's name.
        self.out.push_str(if matches!(key.shape, Shape::Alias(_)) {
            " :"
        } else {
            ":"
        });
    }

    fn value(&mut self, node: &Node, indent: usize, depth: usize, after_dash: bool) {
        if let Some(items) = node.block_items() {
            self.word(&node.properties);
            let after_dash = after_dash && node.properties.is_empty();
            if !after_dash {
                self.line_comment(self.last_line);
            }
            return self.block(items, indent, depth, after_dash);
        }
        let (key_line, start) = (self.last_line, self.out.len());
        self.flow(node, Place::Block, indent.max(2));
        // The comment of a block scalar goes after its header.
        let body = self.out[start..]
            .find('\n')
            .filter(|_| node.is_block_scalar());
        let body = body.map(|at| self.out.split_off(start + at));
        self.line_comment(if node.is_block_scalar() {
            key_line
        } else {
            node.last_line.max(key_line)
        });
        self.out.extend(body);
        self.last_line = node.last_line.max(key_line);
        self.last_is_value = true;
    }

    fn flow(&mut self, node: &Node, place: Place, indent: usize) {
        self.word(&node.properties);
        match &node.shape {
            Shape::Scalar(text, ScalarStyle::Plain)
                if text == "<<" && node.properties.is_empty() =>
            {
                self.word("!!merge <<")
            }
            Shape::Scalar(text, style) => self.word(&scalars::written(text, *style, place, indent)),
            Shape::Alias(name) => self.word(name),
            Shape::Collection { items, is_map, .. } => {
                self.word(if *is_map { "{" } else { "[" });
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.out.push(',');
                    }
                    if let Some(key) = &item.key {
                        self.flow(key, Place::FlowKey, indent + 2);
                        self.end_key(key);
                    }
                    self.flow(&item.value, Place::Flow, indent + 2);
                }
                self.out.push(if *is_map { '}' } else { ']' });
            }
        }
    }

    fn word(&mut self, word: &str) {
        if !word.is_empty() && !self.out.is_empty() && !self.out.ends_with([' ', '\n', '[', '{']) {
            self.out.push(' ');
        }
        self.out.push_str(word);
    }

    fn line_comment(&mut self, line: usize) {
        if let Some(text) = self.comments.take_beside(line) {
            self.word(&text);
        }
    }

    fn end_line(&mut self) {
        if !self.out.is_empty() && !self.out.ends_with('\n') {
            self.out.push('\n');
        }
    }

    /// Line 0 stands for the added key, which only the feet of the keys before it precede.
    fn comments_before(&mut self, line: usize, column: usize, indent: usize) {
        let comments = match line {
            0 => self.comments.take_feet(self.last_line, column),
            _ => self.comments.take_before(line),
        };
        let before = self.last_is_value.then_some(self.last_line);
        comments::write_between(
            &mut self.out,
            &comments,
            &self.levels,
            before,
            (line, Level { column, indent }),
        );
    }
}
