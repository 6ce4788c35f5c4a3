//! A plan as one page that loads nothing and runs nothing.

use std::collections::BTreeMap;

use davit_capacity::{CPU, MEMORY, NewNode, Usd, format_quantity};
use davit_deploy::plan::{Report, WorkloadRow};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::graph;
use super::markup::{color, plain};
use super::outline::{self, Cell, MAX_ROWS, Outline, Table, distinct, share};

const STYLE: &str = include_str!("page.css");

pub(super) fn draw(report: &Report, outline: &Outline) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "davit plan" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header class=(if outline.fits { "fits" } else { "fails" }) {
                    h1 { (plain(&outline.verdict)) }
                    p { (plain(&outline.remarks.join(" "))) }
                }
                (draw_table(&outline::unplaced(report)))
                (section("Needs", &graph::draw(&report.releases)))
                (section("Cost of the new nodes, by release", &costs(report)))
                (section("Packing", &packing(report, &Owners::of(report))))
                @for table in &outline::placement(report) { (draw_table(table)) }
                @for (title, points) in &outline.lists {
                    (section(title, &html! { ul { @for point in points { li { (plain(point)) } } } }))
                }
            }
        }
    };
    page.into_string() + "\n"
}

/// A heading with its content. Empty content gets no heading either.
fn section(title: &str, content: &Markup) -> Markup {
    html! {
        @if !content.0.is_empty() {
            section { h2 { (title) } div.scroll { (content) } }
        }
    }
}

/// A coloured part of a bar.
fn segment(share: f64, color: &str, title: &str) -> Markup {
    let style = format!("width:{:.2}%;background:{color}", share * 100.0);
    html! { i style=(style) title=(plain(title)) {} }
}

fn draw_table(table: &Table) -> Markup {
    let wide =
        |text: &str| html! { tr.detail { td colspan=(table.columns.len()) { (plain(text)) } } };
    let content = html! {
        @if !table.rows.is_empty() {
            table {
                thead { tr { @for name in table.columns { th { (name) } } } }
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

fn costs(report: &Report) -> Markup {
    let releases = report.releases.iter().enumerate();
    let mut rows: Vec<_> = releases
        .map(|(index, row)| (row.hourly_cost, row.id.as_str(), color(index)))
        .collect();
    if !rows.is_empty() {
        rows.push((
            report.plan.allowance_hourly_cost,
            "allowance for kube-scheduler",
            "var(--other)".to_owned(),
        ));
    }
    rows.retain(|(cost, ..)| *cost > Usd(0));
    rows.sort_by_key(|(cost, ..)| std::cmp::Reverse(*cost));
    let highest = rows.first().map_or(0.0, |(cost, ..)| cost.dollars());
    html! {
        @for (cost, name, color) in rows.iter().take(MAX_ROWS) {
            div.line {
                span { (plain(name)) }
                span.bar.bare { (segment(share(cost.dollars(), highest), color, name)) }
                span { (cost) "/h" }
            }
        }
    }
}

/// Each workload with the colour of its release, or else with one of its own.
struct Owners<'a>(BTreeMap<&'a str, (&'a WorkloadRow, String)>);

impl<'a> Owners<'a> {
    fn of(report: &'a Report) -> Self {
        let places: BTreeMap<_, _> = report
            .releases
            .iter()
            .zip(0..)
            .map(|(row, at)| (&row.id, at))
            .collect();
        let entry = |(index, row): (usize, &'a WorkloadRow)| {
            let place = row.release.as_ref().and_then(|id| places.get(id));
            (
                row.workload.as_str(),
                (row, color(place.copied().unwrap_or(index))),
            )
        };
        Self(report.workloads.iter().enumerate().map(entry).collect())
    }

    fn bar(&self, node: &NewNode, resource: &str) -> Markup {
        let whole = node.allocatable.get(resource) as f64;
        let mut rest = node.requested.get(resource) as f64;
        let daemons = node.daemon_sets.iter().map(|workload| (workload, &1));
        let mut segments = Vec::new();
        for (workload, &count) in node.pods.iter().chain(daemons) {
            let Some((row, color)) = self.0.get(workload.as_str()) else {
                continue;
            };
            let each = row.requests.get(resource);
            let amount = each as f64 * f64::from(count);
            rest -= amount;
            let title = format!("{workload}: {count} × {}", format_quantity(resource, each));
            segments.push(segment(share(amount, whole), color, &title));
        }
        segments.push(segment(
            share(rest, whole),
            "var(--other)",
            "the cluster's DaemonSets",
        ));
        let used = share(node.requested.get(resource) as f64, whole) * 100.0;
        html! {
            div.line {
                span { (resource) }
                span.bar { @for segment in segments { (segment) } }
                span { (format!("{used:.0}%")) }
            }
        }
    }
}

fn packing(report: &Report, owners: &Owners<'_>) -> Markup {
    let nodes = distinct(&report.plan.new_nodes);
    html! {
        @if !nodes.is_empty() {
            div.nodes {
                @for (node, count) in nodes.into_iter().take(MAX_ROWS) {
                    div.node {
                        h3 {
                            (count) " × " (plain(&node.instance_type)) " "
                            small { (plain(&node.zone)) @if node.allowance { ", allowance" } }
                        }
                        (owners.bar(node, CPU))
                        (owners.bar(node, MEMORY))
                    }
                }
            }
        }
    }
}
