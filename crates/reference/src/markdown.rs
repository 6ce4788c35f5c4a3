//! The whole command line as one Markdown page.

use clap::builder::PossibleValue;
use clap::{Arg, Command};

use crate::{Appendix, descendants};

/// `root` must be built.
pub(crate) fn page(root: &Command, appendix: Appendix) -> String {
    let mut parts = vec![
        format!("# {}", root.get_name()),
        "<!-- Generated from the code. `scripts/reference` writes it again. -->".to_owned(),
        introduction(root),
    ];
    let commands = descendants(root);
    parts.extend(table(["Command", "Does"], commands.iter().map(|c| link(c))));
    let heading = if commands.is_empty() {
        "## Options"
    } else {
        "## Global options"
    };
    parts.push(heading.to_owned());
    parts.extend(options(root.get_arguments()));
    sections(root, &mut parts);
    for (heading, columns, rows) in [
        ("## Environment", ["Variable", "Effect"], appendix.variables),
        ("## Exit codes", ["Code", "Meaning"], appendix.exit_codes),
    ] {
        parts.push(heading.to_owned());
        let rows = (rows.iter()).map(|(terms, text)| [code_list(terms.split(", ")), prose(text)]);
        parts.extend(table(columns, rows));
    }
    parts.join("\n\n") + "\n"
}

/// A global flag is listed once, with the command that declares it.
fn sections(parent: &Command, parts: &mut Vec<String>) {
    let is_inherited = |arg: &Arg| {
        (parent.get_arguments())
            .any(|above| above.is_global_set() && above.get_id() == arg.get_id())
    };
    for command in parent.get_subcommands().filter(|c| !c.is_hide_set()) {
        parts.push(format!("## {}", full_name(command)));
        parts.push(introduction(command));
        let own = command.get_arguments().filter(|arg| !is_inherited(arg));
        parts.extend(options(own));
        sections(command, parts);
    }
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn link(command: &Command) -> [String; 2] {
    let name = full_name(command);
    let about = command.get_about().unwrap_or_default().to_string();
    let anchor = name.replace(' ', "-");
    [format!("[`{name}`](#{anchor})"), prose(&about)]
}

fn introduction(command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about());
    let about = sentence(&about.unwrap_or_default().to_string());
    let usage = command.clone().render_usage().to_string();
    let usage: Vec<_> = (usage.lines())
        .map(|line| line.trim_start_matches("Usage:").trim())
        .collect();
    format!("{about}\n\n```text\n{}\n```", usage.join("\n"))
}

fn options<'a>(args: impl Iterator<Item = &'a Arg>) -> Option<String> {
    let shown = args.filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    let rows = shown.map(|arg| [spelling(arg), meaning(arg)]);
    table(["Option", "Meaning"], rows)
}

fn spelling(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}"));
    let longs = (arg.get_long().into_iter()).chain(arg.get_visible_aliases().unwrap_or_default());
    let mut names: Vec<_> = (short.into_iter())
        .chain(longs.map(|long| format!("--{long}")))
        .collect();
    if arg.get_action().takes_values() {
        let value = match arg.get_value_names() {
            Some(names) => names.join(" "),
            None => arg.get_id().as_str().to_uppercase(),
        };
        let is_optional = arg.get_num_args().is_some_and(|n| n.min_values() == 0);
        let flag = names.pop();
        names.push(match flag {
            Some(flag) if is_optional => format!("{flag}[={value}]"),
            Some(flag) => format!("{flag} {value}"),
            None => value,
        });
    }
    code_list(names)
}

fn meaning(arg: &Arg) -> String {
    let help = arg.get_long_help().or(arg.get_help());
    let mut sentences = vec![sentence(&help.unwrap_or_default().to_string())];
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let shown = values.iter().filter(|value| !value.is_hide_set());
        let choices: Vec<_> = shown.map(choice).collect();
        if !choices.is_empty() && !arg.is_hide_possible_values_set() {
            sentences.push(format!("One of {}.", choices.join(", ")));
        }
        let defaults = arg.get_default_values();
        if !defaults.is_empty() && !arg.is_hide_default_value_set() {
            let defaults = code_list(defaults.iter().map(|value| value.to_string_lossy()));
            sentences.push(format!("Default: {defaults}."));
        }
    }
    if let Some(variable) = arg.get_env() {
        sentences.push(format!("Variable: `{}`.", variable.display()));
    }
    sentences.join(" ")
}

fn choice(value: &PossibleValue) -> String {
    match value.get_help() {
        Some(help) => format!("`{}` ({})", value.get_name(), prose(&help.to_string())),
        None => format!("`{}`", value.get_name()),
    }
}

fn code_list(terms: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let terms = terms.into_iter().map(|term| format!("`{}`", term.as_ref()));
    terms.collect::<Vec<_>>().join(", ")
}

/// Help text with a full stop, and with a `[default: ...]` at its end as a sentence of its own.
fn sentence(help: &str) -> String {
    let stated = help.strip_suffix(']');
    match stated.and_then(|help| help.rsplit_once(" [default: ")) {
        Some((help, default)) => format!("{} Default: {}", sentence(help), sentence(default)),
        None => format!("{}.", prose(help.trim_end_matches('.'))),
    }
}

/// Outside code spans, these characters would start a tag, a formula or emphasis.
fn prose(text: &str) -> String {
    let spans = text.split('`').enumerate().map(|(index, span)| {
        let active = if index % 2 == 0 { "<$*" } else { "" };
        (active.chars()).fold(span.to_owned(), |span, c| {
            span.replace(c, &format!("\\{c}"))
        })
    });
    spans.collect::<Vec<_>>().join("`")
}

/// `None` without rows.
fn table(columns: [&str; 2], rows: impl Iterator<Item = [String; 2]>) -> Option<String> {
    let cell = |text: String| text.replace('|', "\\|").replace("\n\n", " ");
    let rows: String = rows
        .map(|row| format!("\n| {} |", row.map(cell).join(" | ")))
        .collect();
    (!rows.is_empty()).then(|| format!("| {} |\n| --- | --- |{rows}", columns.join(" | ")))
}
