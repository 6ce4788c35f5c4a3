//! A plan as one page that loads nothing and runs nothing.

use std::collections::BTreeMap;

use davit_capacity::{CPU, MEMORY, NewNode, Usd, format_quantity};
use davit_deploy::plan::{Report, WorkloadRow};

use super::graph;
use super::outline::{Cell, MOST_ROWS, Outline, Table, distinct, share};
use crate::ui::inert;

const STYLE: &str = include_str!("page.css");

pub(super) fn escape(text: &str) -> String {
    let escaped = inert(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    escaped.replace('"', "&quot;").replace('\'', "&#39;")
}

/// Neighbours in the order of releases get hues far apart.
pub(super) fn color(index: usize) -> String {
    format!("hsl({} 58% 56%)", (210 + index * 137) % 360)
}

pub(super) fn draw(report: &Report, outline: &Outline) -> String {
    let owners = Owners::of(report);
    let class = if outline.fits { "fits" } else { "fails" };
    let mut body = vec![format!(
        "<header class=\"{class}\"><h1>{}</h1><p>{}</p></header>",
        escape(&outline.verdict),
        escape(&outline.remarks.join(" "))
    )];
    let (problems, tables): (Vec<_>, Vec<_>) = outline
        .tables
        .iter()
        .partition(|table| table.title == "No place");
    body.extend(problems.into_iter().map(draw_table));
    body.push(section("Needs", &graph::draw(&report.releases)));
    body.push(section("Cost of the new nodes, by release", &costs(report)));
    body.push(section("Packing", &packing(report, &owners)));
    body.extend(tables.into_iter().map(draw_table));
    for (title, points) in &outline.lists {
        let points: String = points
            .iter()
            .map(|point| format!("<li>{}</li>", escape(point)))
            .collect();
        body.push(section(title, &format!("<ul>{points}</ul>")));
    }
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>davit plan</title>\n<style>\n{STYLE}</style>\n<body>\n{}\n</body>\n</html>\n",
        body.join("\n")
    )
}

/// Nothing, if there is no content.
fn section(title: &str, content: &str) -> String {
    if content.is_empty() {
        return String::new();
    }
    format!("<section><h2>{title}</h2><div class=\"scroll\">{content}</div></section>")
}

fn segment(share: f64, color: &str, title: &str) -> String {
    let width = share * 100.0;
    format!(
        "<i style=\"width:{width:.2}%;background:{color}\" title=\"{}\"></i>",
        escape(title)
    )
}

fn draw_table(table: &Table) -> String {
    let header: String = table
        .columns
        .iter()
        .map(|name| format!("<th>{name}</th>"))
        .collect();
    let mut rows = vec![format!("<thead><tr>{header}</tr></thead>")];
    let wide = |text: &str| {
        format!(
            "<tr class=\"detail\"><td colspan=\"{}\">{}</td></tr>",
            table.columns.len(),
            escape(text)
        )
    };
    for row in &table.rows {
        let cells: String = row
            .cells
            .iter()
            .map(|cell| format!("<td>{}</td>", draw_cell(cell)))
            .collect();
        let detail: String = row.detail.iter().map(|text| wide(text)).collect();
        rows.push(format!("<tbody><tr>{cells}</tr>{detail}</tbody>"));
    }
    if table.more > 0 {
        rows.push(wide(&format!(
            "and {} more; --output json has them all",
            table.more
        )));
    }
    section(table.title, &format!("<table>{}</table>", rows.join("\n")))
}

fn draw_cell(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) => escape(text),
        Cell::Bar {
            used,
            possible,
            label,
        } => format!(
            "<span class=\"bar\">{}{}</span> {}",
            segment(*used, "var(--used)", "planned"),
            segment((possible - used).max(0.0), "var(--reserved)", "reserved"),
            escape(label)
        ),
    }
}

fn costs(report: &Report) -> String {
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
    let dearest = rows.first().map_or(0.0, |(cost, ..)| cost.dollars());
    let draw = |(cost, name, color): &(Usd, &str, String)| {
        let bar = segment(share(cost.dollars(), dearest), color, name);
        format!(
            "<div class=\"line\"><span>{}</span><span class=\"bar bare\">{bar}</span><span>{cost}/h</span></div>",
            escape(name)
        )
    };
    rows.iter().take(MOST_ROWS).map(draw).collect()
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

    fn bar(&self, node: &NewNode, resource: &str) -> String {
        let whole = node.allocatable.get(resource) as f64;
        let mut rest = node.requested.get(resource) as f64;
        let daemons = node.daemon_sets.iter().map(|workload| (workload, &1));
        let mut segments = String::new();
        for (workload, &count) in node.pods.iter().chain(daemons) {
            let Some((row, color)) = self.0.get(workload.as_str()) else {
                continue;
            };
            let each = row.requests.get(resource);
            let amount = each as f64 * f64::from(count);
            rest -= amount;
            let title = format!("{workload}: {count} × {}", format_quantity(resource, each));
            segments += &segment(share(amount, whole), color, &title);
        }
        segments += &segment(
            share(rest, whole),
            "var(--other)",
            "the cluster's DaemonSets",
        );
        let used = share(node.requested.get(resource) as f64, whole) * 100.0;
        format!(
            "<div class=\"line\"><span>{resource}</span><span class=\"bar\">{segments}</span><span>{used:.0}%</span></div>"
        )
    }
}

fn packing(report: &Report, owners: &Owners<'_>) -> String {
    let card = |(node, count): (&NewNode, usize)| {
        let role = if node.allowance { ", allowance" } else { "" };
        format!(
            "<div class=\"node\"><h3>{count} × {} <small>{}{role}</small></h3>{}{}</div>",
            escape(&node.instance_type),
            escape(&node.zone),
            owners.bar(node, CPU),
            owners.bar(node, MEMORY)
        )
    };
    let cards: String = distinct(&report.plan.new_nodes)
        .into_iter()
        .take(MOST_ROWS)
        .map(card)
        .collect();
    if cards.is_empty() {
        cards
    } else {
        format!("<div class=\"nodes\">{cards}</div>")
    }
}
