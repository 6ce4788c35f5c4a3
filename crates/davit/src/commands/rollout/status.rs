//! `status --output` and `history`: what the cluster has, as a table or as JSON.

use clap::ValueEnum;
use davit_deploy::apply::{self, Options, ReleaseStatus};
use davit_deploy::{Project, some_of};
use davit_rollout::runs::{Run, Written};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::exit::{Exit, Outcome};
use crate::ui;

/// A row must fit a screen. The JSON has every cause in full.
const LONGEST_CAUSE: usize = 120;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Listing {
    /// One row for each
    Table,
    /// One JSON document
    Json,
}

pub(super) fn status(project: &Project, listing: Listing) -> Outcome {
    let releases = apply::status(project)?;
    match listing {
        Listing::Json => print_json("releases", releases.iter().map(status_json))?,
        Listing::Table => print_table(
            &[
                "RELEASE", "CHART", "REVISION", "STATUS", "AGE", "PODS", "CAUSE",
            ],
            releases.iter().map(status_row),
        )?,
    }
    Ok(if releases.iter().all(ReleaseStatus::is_ready) {
        Exit::Success
    } else {
        Exit::Failed
    })
}

pub(super) fn history(project: &Project, options: &Options, listing: Listing) -> Outcome {
    let runs = apply::history(project, options)?;
    match listing {
        Listing::Json => print_json("runs", runs.iter().map(run_json))?,
        Listing::Table => print_table(&["RUN", "AGE", "RELEASES"], runs.iter().map(run_row))?,
    }
    Ok(Exit::Success)
}

fn print_json(name: &str, items: impl Iterator<Item = Value>) -> Result<(), ui::StdoutError> {
    ui::print(format!(
        "{:#}\n",
        json!({"schemaVersion": 1, name: items.collect::<Value>()})
    ))
}

fn print_table(
    headings: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> Result<(), ui::StdoutError> {
    let inert = |row: Vec<String>| {
        row.iter()
            .map(|cell| ui::inert(cell).replace('\n', " "))
            .collect()
    };
    let mut table = vec![
        headings
            .iter()
            .map(|heading| (*heading).to_owned())
            .collect(),
    ];
    table.extend(rows.map(inert));
    ui::print(ui::columns(&table).join("\n") + "\n")
}

fn status_word(release: &ReleaseStatus) -> String {
    release
        .latest
        .as_ref()
        .map_or("not-installed".to_owned(), |(_, status)| status.to_string())
}

fn status_json(release: &ReleaseStatus) -> Value {
    json!({
        "name": release.id.name,
        "namespace": release.id.namespace,
        "kubeContext": release.id.context,
        "chart": release.chart.as_ref().map(|chart| json!({"name": chart.name, "version": chart.version})),
        "revision": release.latest.as_ref().map(|(number, _)| number),
        "status": status_word(release),
        "updated": release.updated,
        "ready": release.is_ready(),
        "pods": {"ready": release.pods.ready, "wanted": release.pods.wanted},
        "causes": release.causes,
    })
}

fn status_row(release: &ReleaseStatus) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let cause = release.causes.first().map_or("", String::as_str);
    let cut = cause
        .char_indices()
        .nth(LONGEST_CAUSE)
        .map(|(end, _)| format!("{}...", &cause[..end]));
    vec![
        release.id.to_string(),
        or_dash(
            release
                .chart
                .as_ref()
                .map(|chart| format!("{}-{}", chart.name, chart.version)),
        ),
        or_dash(
            release
                .latest
                .as_ref()
                .map(|(number, _)| number.to_string()),
        ),
        status_word(release),
        or_dash(release.updated.map(age)),
        or_dash(
            (release.pods.wanted > 0)
                .then(|| format!("{}/{}", release.pods.ready, release.pods.wanted)),
        ),
        cut.unwrap_or_else(|| cause.to_owned()),
    ]
}

fn run_json(run: &Run) -> Value {
    let release = |Written { release, from, to }: &Written| json!({"name": release.name, "namespace": release.namespace, "kubeContext": release.context, "from": from, "to": to});
    let releases: Value = run.releases.iter().map(release).collect();
    json!({"id": run.id, "started": run.started(), "undoes": run.undoes, "releases": releases})
}

fn run_row(run: &Run) -> Vec<String> {
    let releases = some_of(
        run.releases
            .iter()
            .map(|Written { release, from, to }| match from {
                Some(from) => format!("{release} {from} -> {to}"),
                None => format!("{release} installed"),
            }),
    );
    let undoes = run
        .undoes
        .as_ref()
        .map(|undone| format!(" (undoes {undone})"));
    vec![
        run.id.clone(),
        run.started().map(age).unwrap_or_default(),
        releases + &undoes.unwrap_or_default(),
    ]
}

/// In the largest unit that it has two of, as kubectl gives it.
fn age(since: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(since).as_secs().max(0);
    let mut units = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter();
    let (length, unit) = units
        .find(|(length, _)| seconds >= 2 * length)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}
