//! The resolved state, as `helmfile build` prints it.

use std::path::Path;

use davit_gocompat::yaml::{self, Ordered};

use super::listed;
use crate::environment::parse_map;
use crate::spec::{Item, Record, Val, encode};
use crate::{Diagnostic, Error, Release, State, paths};

/// What `build` prints for one state. With `embed_values`, each values file stands in its place.
pub fn build(state: &State, embed_values: bool) -> Result<String, Error> {
    print(state, |release, record| {
        if let Some(path) = local_chart_path(state, release) {
            record.set_data("chartPath", path);
        }
        if embed_values {
            embed(state, release, record)
        } else {
            Ok(())
        }
    })
}

/// What `fetch --write-output` prints: the state, with the charts that `chart_of` replaces.
pub fn build_with_charts(
    state: &State,
    chart_of: &dyn Fn(&Release) -> Option<String>,
) -> Result<String, Error> {
    print(state, |release, record| {
        if let Some(chart) = chart_of(release) {
            record.set_data("chart", chart);
        }
        Ok(())
    })
}

fn print(
    state: &State,
    edit: impl Fn(&Release, &mut Record) -> Result<(), Error>,
) -> Result<String, Error> {
    let inner = &state.inner;
    let mut releases = Vec::new();
    for release in listed(state)? {
        let mut record = state.spec_of(release).clone();
        record.take("chartPath");
        edit(release, &mut record)?;
        releases.push(record.into());
    }
    let mut spec = inner.spec.clone();
    spec.set_list("releases", releases);
    for name in spec.list_mut("defaultInherit") {
        *name = Item::new(name.text().trim(), &name.at);
    }
    spec.take("filepath");
    spec.take("renderedvalues");
    if inner.known_as.is_relative() {
        spec.list_mut("helmfiles")
            .iter_mut()
            .for_each(|entry| make_relative(entry, &state.folder));
    }
    let known_as = inner.known_as.display().to_string();
    let mut fields = vec![("filepath".into(), Ordered::Data(known_as.into()))];
    fields.extend(encode::fields(&spec));
    fields.push(("renderedvalues".into(), Ordered::Data(inner.values.clone())));
    let text = yaml::ordered_to_string(&Ordered::Fields(fields), inner.cx.switches.dialect)
        .map_err(|error| Diagnostic::new(error.to_string()))?;
    Ok(format!(
        "---\n#  Source: {}\n\n{text}",
        state.path.display()
    ))
}

fn make_relative(entry: &mut Item, folder: &Path) {
    if let Val::Record(entry) = &mut entry.value
        && let Some(path) = entry
            .text("path")
            .map(Path::new)
            .filter(|path| path.is_absolute())
    {
        entry.set_data("path", paths::relative(path, folder).display().to_string());
    }
}

/// The cleaned path of a local chart, which helmfile notes where it differs from `chart`.
fn local_chart_path(state: &State, release: &Release) -> Option<String> {
    let name = &release.chart.name;
    let might_be_remote = matches!(name.matches('/').count(), 1 | 2)
        && !name.starts_with("./")
        && !name.starts_with("../");
    let is_prepared = release.selected && release.installed && !release.chartify.has_patches;
    let is_local = !might_be_remote && !name.starts_with('/') && state.folder.join(name).is_dir();
    let path = match is_local {
        true => paths::join(paths::parent(&state.inner.known_as), name)
            .display()
            .to_string(),
        false => name.clone(),
    };
    (is_prepared && state.spec_of(release).text("chart") != Some(&path)).then_some(path)
}

/// Secrets files are embedded as they are, still encrypted.
fn embed(state: &State, release: &Release, record: &mut Record) -> Result<(), Error> {
    state.read_for(release, |reader| {
        for key in ["values", "secrets"] {
            let mut embedded = Vec::new();
            for item in record.take_list(key) {
                if item.data().as_str().is_none() {
                    embedded.push(item);
                } else if let Some(file) = reader.entry(&reader.with_prefix(&item), &item.at)? {
                    embedded.push(Item::new(
                        parse_map(&file.document, reader.scope)?,
                        &item.at,
                    ));
                }
            }
            record.set_list(key, embedded);
        }
        Ok(())
    })
}
