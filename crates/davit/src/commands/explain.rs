//! `davit explain`.

use anstyle::Style;
use clap::{Args, ValueEnum};
use davit_chart::ValuePath;
use davit_deploy::OfRelease;
use davit_deploy::render::{Explained, Origin, OriginKind, UnusedValue};
use davit_gocompat::suggest;
use davit_helmfile::Position;
use serde_json::{Value, json};

use crate::cli::{Globals, RenderFlags};
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Flags {
    /// Only the value at these keys and those under it, such as `image.tag`
    path: Option<String>,

    /// List the values that are set and that no template reads
    #[arg(long)]
    unused: bool,

    /// Exit 2 if there are unused values
    #[arg(long, requires = "unused")]
    detailed_exitcode: bool,

    /// Decrypt and look up no secret
    #[arg(long)]
    skip_secrets: bool,

    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    render: RenderFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Each value, and under it the places that set it
    Text,
    /// One JSON document
    Json,
}

pub(super) fn run(flags: &Flags, globals: &Globals) -> Outcome {
    // To hooks and templates, this is a `template`.
    let mut settings = globals.settings("template")?;
    flags.render.apply_to(&mut settings);
    (settings.skip_secrets, settings.load.track_origins) = (flags.skip_secrets, true);
    let project = globals.open(settings)?;
    let wanted = flags
        .path
        .as_deref()
        .map(|path| path.trim_start_matches(".Values").trim_start_matches('.'));
    let is_wanted = |path: &ValuePath| {
        let path = path.to_string();
        let is_under = |inner: &str, outer: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        wanted.is_none_or(|wanted| is_under(&path, wanted) || is_under(wanted, &path))
    };
    if flags.unused {
        let mut releases = project.unused_values()?;
        releases
            .iter_mut()
            .for_each(|release| release.found.retain(|unused| is_wanted(&unused.path)));
        print(
            &releases,
            flags.output,
            ("unused", unused_as_json),
            |unused| vec![describe_unused(unused)],
        )?;
        let is_clean = releases.iter().all(|release| release.found.is_empty());
        if is_clean {
            tracing::info!("Every value that is set can be read by a template");
        }
        return Ok(if flags.detailed_exitcode && !is_clean {
            Exit::Changes
        } else {
            Exit::Success
        });
    }
    let mut releases = project.explain()?;
    let all = || releases.iter().flat_map(|release| &release.found);
    if let Some(wanted) = wanted.filter(|_| !all().any(|value| is_wanted(&value.path))) {
        let known: Vec<_> = all()
            .flat_map(|value| (1..=value.path.0.len()).map(|end| value.path.0[..end].join(".")))
            .collect();
        let nearest = suggest::closest(wanted, known.iter().map(String::as_str));
        let hint = nearest.map(|nearest| format!("; did you mean `{nearest}`?"));
        return Err(format!(
            "no selected release has a value `{wanted}`{}",
            hint.unwrap_or_default()
        )
        .into());
    }
    releases
        .iter_mut()
        .for_each(|release| release.found.retain(|value| is_wanted(&value.path)));
    print(
        &releases,
        flags.output,
        ("values", value_as_json),
        describe_value,
    )?;
    Ok(Exit::Success)
}

fn print<T>(
    releases: &[OfRelease<T>],
    format: Format,
    (key, as_json): (&str, fn(&T) -> Value),
    describe: fn(&T) -> Vec<String>,
) -> Result<(), ui::StdoutError> {
    if format == Format::Json {
        let entry = |release: &OfRelease<T>| json!({"name": release.name, "namespace": release.namespace, key: release.found.iter().map(as_json).collect::<Vec<_>>()});
        return ui::print(format!(
            "{:#}\n",
            json!({"schemaVersion": 1, "releases": releases.iter().map(entry).collect::<Vec<_>>()})
        ));
    }
    let mut text = String::new();
    for release in releases.iter().filter(|release| !release.found.is_empty()) {
        let title = ui::one_line(&format!("{}/{}", release.namespace, release.name));
        text += &(ui::paint(ui::options().color_stdout, Style::new().bold(), &title) + "\n");
        text.extend(
            release
                .found
                .iter()
                .flat_map(describe)
                .map(|line| format!("  {}\n", ui::one_line(&line))),
        );
    }
    ui::print_styled(text)
}

/// The file as seen from the working directory, if it lies there.
fn file_of(position: &Position) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    position
        .file
        .strip_prefix(here)
        .unwrap_or(&position.file)
        .display()
        .to_string()
}

fn place(position: Option<&Position>, flag: &str) -> String {
    match position {
        Some(
            position @ Position {
                line: Some(line), ..
            },
        ) => format!("{}:{line}", file_of(position)),
        Some(position) => file_of(position),
        None => flag.to_owned(),
    }
}

fn describe_value(explained: &Explained) -> Vec<String> {
    let row = |origin: &Origin| {
        let value = origin
            .value
            .as_ref()
            .map(|value| json!(value).to_string())
            .unwrap_or_default();
        let (flag, what) = match &origin.kind {
            OriginKind::ChartDefault => ("", format!("{value} (the chart's default)")),
            OriginKind::Values | OriginKind::Set => ("--set", value),
            OriginKind::StateValue(path) => {
                ("--state-values-set", format!("(the state value {path})"))
            }
        };
        vec![format!("  {}", place(origin.position.as_ref(), flag)), what]
    };
    let mut lines = vec![format!("{}: {}", explained.path, json!(explained.value))];
    lines.extend(ui::columns(
        &explained.origins.iter().map(row).collect::<Vec<_>>(),
    ));
    lines
}

fn with_place(mut entry: Value, position: Option<&Position>) -> Value {
    (entry["file"], entry["line"]) = (
        json!(position.map(file_of)),
        json!(position.and_then(|position| position.line)),
    );
    entry
}

fn value_as_json(explained: &Explained) -> Value {
    let origin = |origin: &Origin| {
        let entry = match &origin.kind {
            OriginKind::ChartDefault => json!({"kind": "chartDefault", "value": origin.value}),
            OriginKind::Values => json!({"kind": "values", "value": origin.value}),
            OriginKind::Set => json!({"kind": "set", "value": origin.value}),
            OriginKind::StateValue(path) => json!({"kind": "stateValue", "path": path.to_string()}),
        };
        with_place(entry, origin.position.as_ref())
    };
    json!({
        "path": explained.path.to_string(),
        "value": explained.value,
        "origins": explained.origins.iter().map(origin).collect::<Vec<_>>(),
    })
}

/// As in ``values.yaml:3: `replicaCont` is not read; did you mean `replicaCount`?``.
pub(super) fn describe_unused(unused: &UnusedValue) -> String {
    let hint = unused
        .nearest
        .as_ref()
        .map(|nearest| format!("; did you mean `{nearest}`?"));
    format!(
        "{}: `{}` is not read{}",
        place(unused.position.as_ref(), "--set"),
        unused.path,
        hint.unwrap_or_default()
    )
}

pub(super) fn unused_as_json(unused: &UnusedValue) -> Value {
    let entry = json!({"path": unused.path.to_string(), "nearest": unused.nearest.as_ref().map(ToString::to_string)});
    with_place(entry, unused.position.as_ref())
}
