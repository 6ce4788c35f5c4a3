//! A plan for the terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::outline::{Cell, GAPS_TITLE, Outline, Status, Table, bar};
use crate::ui::{one_line, paint};

const BAR_WIDTH: usize = 10;
/// A report of more lines ends with its verdict again, since the first has scrolled away.
const SCREEN_HEIGHT: usize = 40;
const DETAIL_WIDTH: usize = 100;

pub(crate) fn draw(outline: &Outline, color: bool) -> String {
    let heading = |title: &str| paint(color, Style::new().bold(), title);
    let list = |title: &str, points: &[String]| {
        let points = points
            .iter()
            .map(|point| format!("  - {}", one_line(point)));
        [String::new(), heading(title)]
            .into_iter()
            .chain(points)
            .collect::<Vec<_>>()
    };
    let tint = match outline.status {
        Status::Yes => AnsiColor::Green,
        Status::Incomplete => AnsiColor::Yellow,
        Status::No => AnsiColor::Red,
    };
    let verdict = paint(color, tint.on_default().bold(), &outline.verdict);
    let mut lines = vec![verdict.clone()];
    if !outline.gaps.is_empty() {
        lines.extend(list(GAPS_TITLE, &outline.gaps));
        lines.extend((!outline.remarks.is_empty()).then(String::new));
    }
    lines.extend(outline.remarks.iter().map(|remark| one_line(remark)));
    for (title, points) in &outline.lists {
        lines.extend(list(title, points));
    }
    for table in outline.tables.iter().chain(&outline.details) {
        lines.extend([String::new(), heading(table.title)]);
        draw_table(table, color, &mut lines);
    }
    if lines.len() > SCREEN_HEIGHT {
        lines.extend([String::new(), verdict]);
    }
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
