//! A plan for a pull request.

use super::outline::{GAPS_TITLE, Outline, Status, Table, counted};
use super::text::cell_text;
use crate::ui::one_line;

/// A table or a list of more rows is folded away.
const MAX_OPEN_ROWS: usize = 10;

/// `subject` says which environment and commit were planned.
pub(crate) fn draw(outline: &Outline, subject: Option<&str>) -> String {
    let mark = match outline.status {
        Status::Yes => "✅",
        Status::Incomplete => "⚠️",
        Status::No => "❌",
    };
    let mut blocks = vec![format!("### {mark} {}", escape(&outline.verdict))];
    if !outline.gaps.is_empty() {
        blocks.push(section(GAPS_TITLE, &list(&outline.gaps), None));
    }
    if !outline.remarks.is_empty() {
        blocks.push(escape(&outline.remarks.join(" ")));
    }
    let if_long = |rows: usize| (rows > MAX_OPEN_ROWS).then_some(rows);
    for (title, points) in &outline.lists {
        blocks.push(section(title, &list(points), if_long(points.len())));
    }
    for table in &outline.tables {
        blocks.push(section(
            table.title,
            &draw_table(table),
            if_long(table.rows.len() + table.more),
        ));
    }
    for table in &outline.details {
        blocks.push(section(
            table.title,
            &draw_table(table),
            Some(table.rows.len() + table.more),
        ));
    }
    blocks.extend(subject.map(|subject| format!("<sub>{}</sub>", escape(subject))));
    blocks.join("\n\n") + "\n"
}

/// `folded` is the number of rows that a folded section hides.
fn section(title: &str, content: &str, folded: Option<usize>) -> String {
    match folded {
        None => format!("#### {title}\n\n{content}"),
        Some(rows) => format!(
            "<details>\n<summary>{title} ({})</summary>\n\n{content}\n\n</details>",
            counted(rows, "row")
        ),
    }
}

fn list(points: &[String]) -> String {
    let points: Vec<_> = points
        .iter()
        .map(|point| format!("- {}", escape(point)))
        .collect();
    points.join("\n")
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
    if table.more > 0 {
        lines.push(format!(
            "\nAnd {} more; `--output json` has them all.",
            table.more
        ));
    }
    lines.join("\n")
}

/// Text that makes no markup, no link, no formula, and mentions nobody.
pub(in crate::commands) fn escape(text: &str) -> String {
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
