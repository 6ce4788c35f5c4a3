//! Runs the templates of a chart and its subcharts.

mod context;
mod failed_action;
mod files;
mod functions;
mod record;
mod source;
mod toml;

use std::cell::Cell;
use std::rc::Rc;

use davit_gocompat::Text;
use davit_gocompat::template::{self, Cause, Dict, Effects, Keys, MissingKey, Run, Set, Value};

use crate::chart::base_name;
use crate::instance::Instance;
use crate::{ClusterReads, RenderError, RenderOptions};
use context::Context;
pub(crate) use functions::LIBRARY;
use functions::{Functions, NeedsHelm};
pub(crate) use source::Source;

/// The most that the templates of one release may render in all.
const MAX_OUTPUT: usize = 128 << 20;

pub(crate) struct Output {
    /// The path and the output of each template that is not a partial.
    pub(crate) files: Vec<(Text, String)>,
    pub(crate) reads: ClusterReads,
    pub(crate) read_helm_version: bool,
    pub(crate) effects: Effects,
}

pub(crate) struct Failure {
    pub(crate) error: RenderError,
    /// Whether a template may have failed only because it was given a stand-in for a key.
    pub(crate) may_need_real_keys: bool,
}

impl From<RenderError> for Failure {
    fn from(error: RenderError) -> Self {
        Self {
            error,
            may_need_real_keys: false,
        }
    }
}

/// What the templates have read so far, besides the chart and the values.
#[derive(Default)]
struct Reads {
    cluster: Cell<ClusterReads>,
    helm_version: Cell<bool>,
}

/// A template file in a release.
struct Entry<'a> {
    path: Text,
    source: &'a Source,
    /// The `templates` folder of its chart.
    base_path: Text,
    /// `.`, which all templates of a chart share.
    scope: Dict,
}

pub(crate) fn render(
    root: &Instance,
    values: Dict,
    options: &RenderOptions,
    keys: Keys,
) -> Result<Output, Failure> {
    let reads = Rc::new(Reads::default());
    let mut entries = Vec::new();
    collect(
        root,
        root.name,
        values,
        &Context::new(options, reads.clone()),
        &mut entries,
    );
    // Deepest first, so that a parent's definitions replace those of its subcharts.
    entries.sort_by_cached_key(|entry| (entry.path.matches('/').count(), entry.path.clone()));
    entries.reverse();
    entries.dedup_by(|later, first| later.path == first.path);

    let classify = |error| classify(error, reads.cluster.get(), options, &entries);
    let mut set = Set::new();
    for entry in &entries {
        set.add(
            entry.path.clone(),
            &entry.source.template(&entry.path, classify)?,
        );
    }
    let functions = Functions {
        options,
        reads: &reads.cluster,
    };
    let mut run = Run::new(&LIBRARY, &set, &functions, MissingKey::Zero)
        .with_keys(keys)
        .repeatable(options.repeatable);
    let (mut files, mut size) = (Vec::new(), 0);
    for entry in entries
        .iter()
        .filter(|entry| !base_name(&entry.path).starts_with('_'))
    {
        entry.scope.insert(
            "Template",
            context::template(entry.path.clone(), entry.base_path.clone(), options.helm),
        );
        let dot = context::as_values(entry.scope.clone(), options.helm);
        let output = run.render(&entry.path, &dot).map_err(|error| Failure {
            may_need_real_keys: !matches!(error.cause(), Cause::Limit(_))
                && !run.effects().stand_ins.is_empty(),
            error: classify(error),
        })?;
        let output = without_no_value(output);
        size += output.len();
        if size > MAX_OUTPUT {
            let (path, limit) = (&entry.path, MAX_OUTPUT >> 20);
            return Err(RenderError::Limit(format!(
                "{path}: the output is past the limit of {limit} MiB for a release"
            ))
            .into());
        }
        files.push((entry.path.clone(), output));
    }
    Ok(Output {
        files,
        reads: reads.cluster.get(),
        read_helm_version: reads.helm_version.get(),
        effects: run.effects(),
    })
}

/// Gathers the templates of a chart and its subcharts, and returns the chart's scope.
fn collect<'a>(
    instance: &Instance<'a>,
    path: &str,
    values: Dict,
    context: &Context,
    entries: &mut Vec<Entry<'a>>,
) -> Dict {
    let subcharts = Dict::new();
    for subchart in &instance.subcharts {
        let inner = values
            .get(subchart.name)
            .as_ref()
            .and_then(Value::as_dict)
            .cloned()
            .unwrap_or_default();
        let path = format!("{path}/charts/{}", subchart.name);
        subcharts.insert(
            subchart.name,
            collect(subchart, &path, inner, context, entries),
        );
    }
    let scope = context.scope(instance, !path.contains('/'), values, subcharts);
    let base_path = Text::from(format!("{path}/templates"));
    for (name, source) in &instance.chart.templates {
        if !instance.chart.metadata.is_library() || base_name(name).starts_with('_') {
            let path = [path, "/", name].concat().into();
            entries.push(Entry {
                path,
                source,
                base_path: base_path.clone(),
                scope: scope.clone(),
            });
        }
    }
    scope
}

fn classify(
    error: template::Error,
    reads: ClusterReads,
    options: &RenderOptions,
    entries: &[Entry],
) -> RenderError {
    match error.cause() {
        Cause::Host(cause) if cause.is::<NeedsHelm>() => {
            RenderError::Unsupported(cause.to_string())
        }
        Cause::Syntax(_) if options.helm.is_newer_than_known() => {
            RenderError::Unsupported(format!(
                "helm {} may know more functions: {error}",
                options.helm.version()
            ))
        }
        _ => {
            let source_of = |path: &str| {
                entries
                    .iter()
                    .find(|entry| *entry.path == *path)?
                    .source
                    .text()
            };
            RenderError::Template {
                context: Box::new(failed_action::describe(&error, source_of)),
                error,
                reads,
            }
        }
    }
}

/// helm removes Go's spelling of a missing value from the output, wherever it came from.
fn without_no_value(text: String) -> String {
    const NO_VALUE: &str = "<no value>";
    if text.contains(NO_VALUE) {
        text.replace(NO_VALUE, "")
    } else {
        text
    }
}
