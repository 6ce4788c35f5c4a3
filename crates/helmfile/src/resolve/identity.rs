//! What a release is called and whether it counts: overrides, labels, needs and its condition.

use davit_gocompat::Data;

use super::FileContext;
use crate::spec::{Item, Record};
use crate::{DeclaredId, Error};

pub(super) fn id_of(release: &Record) -> DeclaredId {
    DeclaredId {
        kube_context: release.string("kubeContext"),
        namespace: release.string("namespace"),
        name: release.string("name").unwrap_or_default(),
    }
}

/// Fills in what the release takes from its file before its fields are rendered.
pub(super) fn take_from_file(
    release: &mut Record,
    defaults: &Record,
    file_context: &FileContext<'_>,
) {
    let state = file_context.state;
    for (key, from) in [
        ("kubeContext", defaults),
        ("apiVersions", state),
        ("kubeVersion", state),
    ] {
        if let Some(item) = from
            .get(key)
            .filter(|_| release.get(key).is_none_or(Item::is_empty))
        {
            release.set(key, item.clone());
        }
    }
    if let Some(directory) = release
        .get("directory")
        .filter(|_| release.text("chart").is_none())
    {
        release.set("chart", directory.clone());
    }
    let mut labels = release.take_map("labels");
    for (name, common) in state.map("commonLabels") {
        if let Some(own) = labels
            .insert(name.clone(), common.clone())
            .filter(|own| own != common)
        {
            let message = format!("the label `{name}` has no effect: `commonLabels` beats it");
            file_context.scope.warn(
                own.at
                    .diagnostic(message)
                    .hint(format!("it is set at {}", common.at.brief())),
            );
        }
    }
    release.set_map("labels", labels);
}

/// Applies the file's namespace and context, spells out the needs, and adds the implicit labels.
pub(super) fn complete(release: &mut Record, state: &Record) -> Result<(), Error> {
    if release.text("chart").is_none() {
        return Err(release.at.diagnostic("this release has no `chart`").into());
    }
    for key in ["kubeContext", "namespace"] {
        if let Some(value) = state.text(key) {
            release.set_data(key, value);
        }
    }
    let id = id_of(release);
    for need in release.list_mut("needs") {
        *need = Item::new(spell_out(need.text(), &id), &need.at);
    }
    let chart = release
        .text("chart")
        .and_then(|chart| chart.rsplit('/').next());
    let implicit = [
        ("name", Some(&*id.name)),
        ("namespace", id.namespace.as_deref()),
        ("chart", chart),
    ]
    .map(|(name, value)| (name.into(), Item::new(value.unwrap_or(""), &release.at)));
    let mut labels = release.take_map("labels");
    labels.extend(implicit);
    release.set_map("labels", labels);
    Ok(())
}

/// What a need leaves out is that of the release which has it. A context may hold slashes.
fn spell_out(need: &str, from: &DeclaredId) -> String {
    let mut parts = need.rsplitn(3, '/').map(str::to_owned);
    let name = parts.next().unwrap_or_default();
    let mut next_or = |own: &Option<String>| {
        parts
            .next()
            .or_else(|| own.clone())
            .filter(|part| !part.is_empty())
    };
    let namespace = next_or(&from.namespace);
    let kube_context = next_or(&from.kube_context);
    DeclaredId {
        kube_context,
        namespace,
        name,
    }
    .to_string()
}

/// Whether the release's `condition` holds.
pub(super) fn is_enabled(release: &Record, file_context: &FileContext<'_>) -> Result<bool, Error> {
    let Some(condition) = release.text("condition") else {
        return Ok(true);
    };
    if let Ok(fixed) = condition.to_ascii_lowercase().parse() {
        return Ok(fixed);
    }
    let at = release.place_of("condition");
    let mut keys: Vec<_> = condition.split('.').collect();
    if keys.pop() != Some("enabled") {
        return Err(at
            .diagnostic(format!(
                "the condition `{condition}` must end in `.enabled`"
            ))
            .into());
    }
    let mut values = file_context.values;
    for (depth, key) in keys.iter().enumerate() {
        let path = || keys[..=depth].join(".");
        values = match values.get(key) {
            Some(map @ Data::Map(_)) => map,
            Some(_) => {
                return Err(at
                    .diagnostic(format!("the state value `{}` is not a map", path()))
                    .into());
            }
            None => {
                let known = values
                    .as_map()
                    .into_iter()
                    .flatten()
                    .map(|(known, _)| &**known);
                let error = at.diagnostic(format!("there is no state value `{}`", path()));
                return Err(error.suggest(key, known).into());
            }
        };
    }
    let enabled = values.get("enabled");
    if let Some(Data::Str(word)) = enabled
        && ["true", "yes", "on"]
            .iter()
            .any(|on| word.eq_ignore_ascii_case(on))
    {
        let warning = at.diagnostic(format!("`{condition}` is a string, which counts as off"));
        file_context.scope.warn(warning.hint("write a bare `true`"));
    }
    Ok(enabled == Some(&Data::Bool(true)))
}
