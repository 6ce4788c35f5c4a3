//! A plan for the terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::outline::{Cell, Outline, Table, bar};
use crate::ui::{one_line, paint};

const BAR_WIDTH: usize = 10;
const DETAIL_WIDTH: usize = 100;

pub(crate) fn draw(outline: &Outline, color: bool) -> String {
    let heading = |title: &str| paint(color, Style::new().bold(), title);
    let mut lines = Vec::new();
    for table in &outline.tables {
        lines.push(heading(table.title));
        draw_table(table, color, &mut lines);
        lines.push(String::new());
    }
    for (title, points) in &outline.lists {
        lines.push(heading(title));
        lines.extend(
            points
                .iter()
                .map(|point| format!("  - {}", one_line(point))),
        );
        lines.push(String::new());
    }
    let verdict = if outline.fits {
        AnsiColor::Green
    } else {
        AnsiColor::Red
    };
    lines.push(paint(color, verdict.on_default().bold(), &outline.verdict));
    lines.extend(outline.remarks.iter().map(|remark| one_line(remark)));
    lines.join("\n") + "\n"
}

pub(super) fn cell_text(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) => one_line(text),
        Cell::Bar {
            used,
            possible,
            label,
        } => format!("{} {label}", bar(*used, *possible, BAR_WIDTH)),
    }
}

fn draw_table(table: &Table, color: bool, lines: &mut Vec<String>) {
    let header: Vec<_> = table
        .columns
        .iter()
        .map(|name| (*name).to_owned())
        .collect();
    let cells = table.rows.iter();
    let cells = cells.map(|row| row.cells.iter().map(cell_text).collect());
    let rows: Vec<_> = std::iter::once(header).chain(cells).collect();
    let mut aligned = crate::ui::columns(&rows)
        .into_iter()
        .map(|line| format!("  {line}"));
    let dim = |text: &str| paint(color, Style::new().dimmed(), text);
    lines.extend(aligned.next().as_deref().map(dim));
    for (line, row) in aligned.zip(&table.rows) {
        lines.push(line);
        let details = row.detail.iter().flat_map(|detail| wrap(&one_line(detail)));
        lines.extend(details.map(|line| dim(&format!("      {line}"))));
    }
    if table.more > 0 {
        lines.push(format!(
            "  and {} more; `--output json` has them all",
            table.more
        ));
    }
}

/// Breaks after commas only, so that a reason can still be searched for as one phrase.
fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in text.split_inclusive(", ") {
        match lines.last_mut() {
            Some(line) if line.width() + piece.width() <= DETAIL_WIDTH => line.push_str(piece),
            _ => lines.push(piece.to_owned()),
        }
    }
    lines
        .iter()
        .map(|line| line.trim_end().to_owned())
        .collect()
}
