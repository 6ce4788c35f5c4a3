//! A report as one page that loads nothing and runs nothing.

use davit_deploy::plan::Report;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::markup::{plain, segment};
use super::outline::{Cell, GAPS_TITLE, Outline, Status, Table, monthly};
use super::{cards, graph};

const STYLE: &str = include_str!("page.css");

/// `subject` says which environment and commit were planned.
pub(super) fn draw(report: &Report, outline: &Outline, subject: Option<&str>) -> String {
    let details = html! {
        (section("What runs on the new nodes", &cards::draw(report)))
        @for table in &outline.details { (draw_table(table)) }
        (section("Which release needs which", &graph::draw(&report.releases)))
    };
    page(("davit plan", subject), outline, &figures(report), &details)
}

/// The page of a report that has only sentences, figures and tables.
pub(crate) fn draw_outline(command: &str, outline: &Outline, figures: &[Figure]) -> String {
    page((command, None), outline, figures, &html! {})
}

/// A number that is read first, with its meaning.
type Figure = (String, &'static str);

fn page(
    (command, subject): (&str, Option<&str>),
    outline: &Outline,
    figures: &[Figure],
    details: &Markup,
) -> String {
    let status = match outline.status {
        Status::Yes => "fits",
        Status::Incomplete => "incomplete",
        Status::No => "fails",
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (command) @if let Some(subject) = subject { ": " (plain(subject)) } }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header class=(status) {
                    p.subject { (command) @if let Some(subject) = subject { " · " (plain(subject)) } }
                    h1 { (plain(&outline.verdict)) }
                    @if !outline.gaps.is_empty() { h2 { (GAPS_TITLE) } (list(&outline.gaps)) }
                    p { (plain(&outline.remarks.join(" "))) }
                }
                div.figures { @for (value, meaning) in figures { div { b { (value) } span { (meaning) } } } }
                @for (title, points) in &outline.lists { (section(title, &list(points))) }
                div.summary { @for table in &outline.tables { (draw_table(table)) } }
                (details)
            }
        }
    };
    page.into_string() + "\n"
}

fn figures(report: &Report) -> Vec<Figure> {
    let plan = &report.plan;
    let is_floor = !report.complete || !plan.fits || plan.unpriced_nodes > 0;
    let unplaced: u64 = plan.unplaced.iter().map(|pods| u64::from(pods.count)).sum();
    let figures = [
        (
            true,
            monthly(plan.hourly_cost),
            if is_floor {
                "a month for new nodes, at least"
            } else {
                "a month for new nodes"
            },
        ),
        (
            report.steady.fits && report.steady.hourly_cost != plan.hourly_cost,
            monthly(report.steady.hourly_cost),
            "a month once it has settled",
        ),
        (true, plan.new_nodes.len().to_string(), "new nodes"),
        (
            !report.replaced_nodes.is_empty(),
            report.replaced_nodes.len().to_string(),
            "nodes replaced",
        ),
        (true, unplaced.to_string(), "pods without a place"),
    ];
    let shown = figures.into_iter().filter(|(is_shown, ..)| *is_shown);
    shown.map(|(_, value, meaning)| (value, meaning)).collect()
}

fn list(points: &[String]) -> Markup {
    html! { ul { @for point in points { li { (plain(point)) } } } }
}

/// A heading with its content. Empty content gets no heading either.
fn section(title: &str, content: &Markup) -> Markup {
    html! {
        @if !content.0.is_empty() {
            section { h2 { (title) } div.scroll { (content) } }
        }
    }
}

fn draw_table(table: &Table) -> Markup {
    let wide =
        |text: &str| html! { tr.detail { td colspan=(table.columns.len()) { (plain(text)) } } };
    let content = html! {
        @if !table.rows.is_empty() {
            table {
                thead { tr { @for name in &table.columns { th { (name) } } } }
                @for row in &table.rows {
                    tbody {
                        tr { @for cell in &row.cells { td { (draw_cell(cell)) } } }
                        @for text in &row.detail { (wide(text)) }
                    }
                }
                @if table.more > 0 {
                    (wide(&format!("and {} more; --output json has them all", table.more)))
                }
            }
        }
    };
    section(table.title, &content)
}

fn draw_cell(cell: &Cell) -> Markup {
    match cell {
        Cell::Text(text) => plain(text),
        Cell::Bar {
            used,
            possible,
            label,
        } => html! {
            span.bar {
                (segment(*used, "var(--used)", "planned"))
                (segment((possible - used).max(0.0), "var(--reserved)", "reserved"))
            }
            " " (plain(label))
        },
    }
}
