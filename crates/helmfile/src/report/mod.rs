//! The output of the commands that only show the state, in helmfile's formats.
//!
//! [`build`], [`environments`] and [`merged_values`] hold secrets: showing them is their job.

mod build;
mod table;
mod values;

use std::sync::Arc;

use davit_gocompat::{Data, Map, json};
use unicode_width::UnicodeWidthStr;

pub use build::{build, build_with_charts};
pub use values::merged_values;

use crate::needs::refuse_duplicates;

use crate::{Diagnostic, Error, Release, State};

/// How to print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A table for [`list`], and YAML for [`environments`].
    Text,
    /// JSON.
    Json,
}

/// The releases that these commands show. Unless a selector applies, disabled ones are among them.
pub fn listed(state: &State) -> Result<Vec<&Release>, Error> {
    let is_listed = |release: &&Release| release.matched || !state.inner.is_filtered;
    let listed: Vec<_> = state.releases.iter().filter(is_listed).collect();
    state
        .inner
        .cx
        .run(|_| refuse_duplicates(state, listed.iter().copied()))?;
    Ok(listed)
}

/// What `list` prints: the releases by namespace and name.
pub fn list(mut releases: Vec<(&State, &Release)>, format: Format) -> String {
    const COLUMNS: [&str; 7] = [
        "name",
        "namespace",
        "enabled",
        "installed",
        "labels",
        "chart",
        "version",
    ];
    releases.sort_by_key(|(_, release)| (&release.id.namespace, &release.id.name));
    let rows = releases.into_iter().map(|(state, release)| -> [Data; 7] {
        let text = |key| Data::from(state.spec_of(release).text(key).unwrap_or(""));
        let labels: Vec<_> = release
            .labels
            .iter()
            .map(|(name, value)| format!("{name}:{value}"))
            .collect();
        let labels = labels.join(",").trim_matches(',').into();
        let (enabled, installed) = (release.enabled.into(), release.installed.into());
        [
            text("name"),
            text("namespace"),
            enabled,
            installed,
            labels,
            text("chart"),
            text("version"),
        ]
    });
    if format == Format::Text {
        let rows = rows.map(|row| row.iter().map(davit_gocompat::fmt::data).collect());
        let header = COLUMNS.map(str::to_uppercase).to_vec();
        return table::align(
            &[header].into_iter().chain(rows).collect::<Vec<_>>(),
            '\t',
            str::width,
        );
    }
    let field = |(name, value): (&&str, &Data)| {
        format!(
            "\"{name}\":{}",
            json::to_string(value).expect("strings and booleans are JSON")
        )
    };
    let object = |row: [Data; 7]| {
        format!(
            "{{{}}}",
            COLUMNS
                .iter()
                .zip(&row)
                .map(field)
                .collect::<Vec<_>>()
                .join(",")
        )
    };
    format!("[{}]\n", rows.map(object).collect::<Vec<_>>().join(","))
}

/// What `show-dag` prints for one state: its releases by level.
pub fn levels(state: &State) -> Result<String, Error> {
    let mut releases = listed(state)?;
    releases.sort_by_key(|release| release.level);
    let mut rows = vec![
        ["GROUP", "RELEASE", "DEPENDENCIES"]
            .map(String::from)
            .to_vec(),
    ];
    for (index, group) in releases.chunk_by(|a, b| a.level == b.level).enumerate() {
        rows.extend(group.iter().map(|release| {
            let needs = state.spec_of(release).strings("needs").join(", ");
            vec![(index + 1).to_string(), release.id.to_string(), needs]
        }));
    }
    Ok(table::align(&rows, ' ', |cell| cell.chars().count()))
}

/// What `print-env` prints: the state values of each file.
pub fn environments(states: &[Arc<State>], format: Format) -> Result<String, Error> {
    let document = |state: &Arc<State>| {
        let environment = &state.inner.environment;
        let mut fields = Map::from([
            ("filePath".into(), state.path.display().to_string().into()),
            ("name".into(), Data::Str(environment.name.clone())),
            ("values".into(), state.inner.values.clone()),
        ]);
        if !environment.kube_context.is_empty() {
            fields.insert(
                "kubeContext".into(),
                Data::Str(environment.kube_context.clone()),
            );
        }
        match format {
            Format::Text => state.inner.cx.to_yaml(&fields.into()),
            Format::Json => match json::to_string_pretty(&fields.into(), "  ") {
                Ok(text) => Ok(format!("  {}", text.replace('\n', "\n  "))),
                Err(error) => {
                    Err(Diagnostic::new(format!("{}: {error}", state.path.display())).into())
                }
            },
        }
    };
    let documents = states.iter().map(document).collect::<Result<Vec<_>, _>>()?;
    Ok(match format {
        Format::Text => documents.join("---\n"),
        Format::Json => format!("[\n{}\n]\n", documents.join(",\n")),
    })
}
