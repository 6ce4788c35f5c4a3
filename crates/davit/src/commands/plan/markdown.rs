//! A plan for a pull request.

use super::outline::{Outline, Table};
use super::text::cell_text;
use crate::ui::one_line;

pub(super) fn draw(outline: &Outline) -> String {
    let mark = if outline.fits { "✅" } else { "❌" };
    let mut blocks = vec![format!("### {mark} {}", escape(&outline.verdict))];
    if !outline.remarks.is_empty() {
        blocks.push(escape(&outline.remarks.join(" ")));
    }
    for table in &outline.tables {
        blocks.push(format!("#### {}", table.title));
        blocks.push(draw_table(table));
        if table.more > 0 {
            blocks.push(format!(
                "And {} more; `--output json` has them all.",
                table.more
            ));
        }
    }
    for (title, points) in &outline.lists {
        blocks.push(format!("#### {title}"));
        let points: Vec<_> = points
            .iter()
            .map(|point| format!("- {}", escape(point)))
            .collect();
        blocks.push(points.join("\n"));
    }
    blocks.join("\n\n") + "\n"
}

fn draw_table(table: &Table) -> String {
    let has_detail = table.rows.iter().any(|row| !row.detail.is_empty());
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let names = table
        .columns
        .iter()
        .copied()
        .chain(has_detail.then_some("Detail"));
    let mut lines = vec![
        line(names.clone().map(str::to_owned).collect()),
        line(names.map(|_| "---".to_owned()).collect()),
    ];
    for row in &table.rows {
        let detail: Vec<_> = row.detail.iter().map(|text| escape(text)).collect();
        let cells = row.cells.iter().map(|cell| escape(&cell_text(cell)));
        lines.push(line(
            cells
                .chain(has_detail.then(|| detail.join("<br>")))
                .collect(),
        ));
    }
    lines.join("\n")
}

/// Text that makes no markup, no link, no formula, and mentions nobody.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in one_line(text)
        .replace("://", ":\u{200b}//")
        .replace("www.", "www\u{200b}.")
        .chars()
    {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '@' | '#' => escaped.extend([c, '\u{200b}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
