//! Turns offsets into lines and columns, and back, in a time that no long line can stretch.

use std::sync::OnceLock;

use davit_gocompat::Text;
use davit_gocompat::yaml::Position;

const BLOCK: usize = 128;
const START: Position = Position { line: 1, column: 1 };
/// A longer line is of no use in a message.
const LONGEST_QUOTED_LINE: usize = 2_000;

/// Text with an index, built on first use.
pub(crate) struct Lines {
    pub(crate) text: Text,
    /// The position of the first character that starts in each [`BLOCK`] of bytes.
    blocks: OnceLock<Vec<Position>>,
}

impl Lines {
    pub(crate) fn new(text: Text) -> Self {
        let blocks = OnceLock::new();
        Self { text, blocks }
    }

    fn block_start(&self, block: usize) -> usize {
        self.text.ceil_char_boundary(block * BLOCK)
    }

    fn blocks(&self) -> &[Position] {
        self.blocks.get_or_init(|| {
            let mut blocks = vec![START];
            for block in 0..self.text.len() / BLOCK {
                let text = &self.text[self.block_start(block)..self.block_start(block + 1)];
                blocks.push(after(blocks[block], text));
            }
            blocks
        })
    }

    /// A line without its end, unless it is too long to quote.
    pub(crate) fn line(&self, line: usize) -> Option<&str> {
        if line == 0 || line > self.position(self.text.len()).line {
            return None;
        }
        let [start, end] = [line, line + 1].map(|line| self.offset(Position { line, column: 1 }));
        Some(self.text[start..end].trim_end_matches(['\n', '\r']))
            .filter(|text| text.len() <= LONGEST_QUOTED_LINE)
    }

    /// The offset of the first character at or after a position.
    pub(crate) fn offset(&self, wanted: Position) -> usize {
        let blocks = self.blocks();
        let block = blocks.partition_point(|start| *start <= wanted).max(1) - 1;
        let (mut offset, mut here) = (self.block_start(block), blocks[block]);
        for character in self.text[offset..].chars() {
            if here >= wanted {
                break;
            }
            offset += character.len_utf8();
            here = match character {
                '\n' => Position {
                    line: here.line + 1,
                    column: 1,
                },
                _ => Position {
                    column: here.column + 1,
                    ..here
                },
            };
        }
        offset
    }

    pub(crate) fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let block = offset / BLOCK;
        after(
            self.blocks()[block],
            &self.text[self.block_start(block)..offset],
        )
    }
}

/// Where a text ends that starts at `start`.
fn after(start: Position, text: &str) -> Position {
    match text.rsplit_once('\n') {
        Some((_, last_line)) => Position {
            line: start.line + text.bytes().filter(|byte| *byte == b'\n').count(),
            column: 1 + last_line.chars().count(),
        },
        None => Position {
            column: start.column + text.chars().count(),
            ..start
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_is_found_wherever_the_blocks_cut() {
        let rows: Vec<_> = (0..60).map(|length| "aé日🚢".repeat(length % 31)).collect();
        let lines = Lines::new(rows.join("\n").into());
        let mut offset = 0;
        for (row, line) in rows.iter().zip(1..) {
            assert_eq!(lines.line(line), Some(row.as_str()));
            for (character, column) in row.chars().chain(['\n']).zip(1..) {
                assert_eq!(lines.position(offset), Position { line, column });
                assert_eq!(lines.offset(Position { line, column }), offset);
                offset += character.len_utf8();
            }
        }
        assert_eq!([lines.line(0), lines.line(61)], [None, None]);
    }
}
