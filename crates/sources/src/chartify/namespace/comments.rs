//! Where `yaml.v3` puts comments: beside a value, at the head of the next key, or at the foot of
//! an earlier one.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

pub(super) struct Comment {
    pub(super) text: String,
    pub(super) line: usize,
    pub(super) column: usize,
}

/// A block collection's column in the source, and in the output.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    pub(super) column: usize,
    pub(super) indent: usize,
}

/// The comments that are still to be written.
#[derive(Default)]
pub(super) struct Comments {
    alone: VecDeque<Comment>,
    beside: BTreeMap<usize, Comment>,
}

impl Comments {
    pub(super) fn add(&mut self, comment: Comment, is_beside: bool) {
        if is_beside {
            self.beside.insert(comment.line, comment);
        } else {
            self.alone.push_back(comment);
        }
    }

    pub(super) fn take_beside(&mut self, line: usize) -> Option<String> {
        self.beside.remove(&line).map(|comment| comment.text)
    }

    /// Includes those that stood beside something that has no place for them.
    pub(super) fn take_before(&mut self, line: usize) -> Vec<Comment> {
        let later = self.beside.split_off(&line);
        let mut taken: Vec<_> = std::mem::replace(&mut self.beside, later)
            .into_values()
            .collect();
        let count = self
            .alone
            .iter()
            .take_while(|comment| comment.line < line)
            .count();
        taken.extend(self.alone.drain(..count));
        taken.sort_by_key(|comment| comment.line);
        taken
    }

    /// The comments that directly follow `line`, at `column` or deeper.
    pub(super) fn take_feet(&mut self, line: usize, column: usize) -> Vec<Comment> {
        let follows =
            |(next, comment): &(usize, &Comment)| comment.line == *next && comment.column >= column;
        let count = (line + 1..).zip(&self.alone).take_while(follows).count();
        self.alone.drain(..count).collect()
    }
}

fn paragraphs(comments: &[Comment]) -> Vec<&[Comment]> {
    comments
        .chunk_by(|a, b| b.line == a.line + 1 && b.column >= a.column)
        .collect()
}

fn write(out: &mut String, paragraph: &[Comment], indent: usize) {
    for comment in paragraph {
        let _ = writeln!(out, "{:indent$}{}", "", comment.text);
    }
}

/// The innermost collection that a comment at this column can belong to.
fn owner(levels: &[Level], column: usize) -> Level {
    levels
        .iter()
        .rev()
        .find(|level| level.column <= column)
        .copied()
        .unwrap_or_default()
}

/// Writes the comments between a value that ended on line `before` and the `next` key or item.
pub(super) fn write_between(
    out: &mut String,
    comments: &[Comment],
    levels: &[Level],
    before: Option<usize>,
    next: (usize, Level),
) {
    let (next_line, next) = next;
    let innermost = levels.last().map_or(0, |level| level.column);
    let paragraphs = paragraphs(comments);
    let mut adjoining = before;
    // The indent of the last foot, or the last line of the last head.
    let (mut foot, mut head): (Option<usize>, Option<usize>) = (None, None);
    for (index, paragraph) in paragraphs.iter().enumerate() {
        let (first, last) = (&paragraph[0], &paragraph[paragraph.len() - 1]);
        let following = paragraphs
            .get(index + 1)
            .map_or((next_line, next.column), |other| {
                (other[0].line, other[0].column)
            });
        let adjoins = adjoining == Some(first.line - 1);
        let set_apart = following.0 != last.line + 1;
        let before_dedent = following.1 < innermost && following.1 != first.column;
        let is_foot = before.is_some()
            && head.is_none()
            && ((adjoins && set_apart) || before_dedent || next_line == 0);
        let indent = if is_foot {
            owner(levels, first.column).indent
        } else {
            next.indent
        };
        if foot == Some(indent) || head.is_some_and(|line| first.line > line + 1) {
            out.push('\n');
        }
        write(out, paragraph, indent);
        (foot, head) = (is_foot.then_some(indent), (!is_foot).then_some(last.line));
        adjoining = adjoins.then_some(last.line);
    }
    if foot == Some(next.indent) {
        out.push('\n');
    }
}

/// Writes the comments after a document's last value, which ended on line `before`.
pub(super) fn write_at_end(
    out: &mut String,
    comments: &[Comment],
    levels: &[Level],
    before: usize,
    ends_file: bool,
) {
    for paragraph in paragraphs(comments) {
        let level = owner(levels, paragraph[0].column);
        let is_of_last_key = paragraph[0].line == before + 1 && (ends_file || levels.len() <= 1);
        if level.indent == 0 && !is_of_last_key {
            out.push('\n');
        }
        write(out, paragraph, level.indent);
    }
}
