//! Finds out from a template's source which values a failing action reads.
//!
//! This reads text and runs nothing, so it sees only paths that are written out, such as
//! `.Values.image.tag`. It runs only after a render has failed.

use davit_gocompat::Text;
use davit_gocompat::template::{self, Place};

use crate::{FailedAction, ValuePath};

/// `source_of` gives the text of the template file of this name.
pub(super) fn describe(
    error: &template::Error,
    source_of: impl Fn(&str) -> Option<String>,
) -> FailedAction {
    let places: Vec<_> = error.place().into_iter().chain(error.callers()).collect();
    // A helper sees the values of the chart that called it, whichever chart it is defined in.
    let prefix = places
        .last()
        .map(|place| subchart_names(&place.file))
        .unwrap_or_default();
    let mut action = FailedAction::default();
    for (index, place) in places.into_iter().enumerate() {
        let Some(source) = source_of(&place.file) else {
            continue;
        };
        if index == 0 {
            let line = source.lines().nth((place.line as usize).saturating_sub(1));
            action.source_line = line.map(str::to_owned);
        }
        for keys in paths_at(&source, place) {
            let own_prefix = if keys[0] == "global" {
                &[]
            } else {
                &prefix[..]
            };
            let keys = keys.into_iter().map(Text::from);
            let path = ValuePath(own_prefix.iter().cloned().chain(keys).collect());
            if !action.values.contains(&path) {
                action.values.push(path);
            }
        }
    }
    action
}

/// `db` for `shop/charts/db/templates/all.yaml`.
fn subchart_names(file: &str) -> Vec<Text> {
    let parts: Vec<_> = file.split('/').skip(1).collect();
    let pairs = parts.chunks_exact(2).take_while(|pair| pair[0] == "charts");
    pairs.map(|pair| pair[1].into()).collect()
}

/// The paths in the action at `place`, or else in the innermost block around it that has any.
fn paths_at<'a>(source: &'a str, place: &Place) -> Vec<Vec<&'a str>> {
    let lines = source.split_inclusive('\n');
    let line_start: usize = lines
        .take((place.line as usize).saturating_sub(1))
        .map(str::len)
        .sum();
    let columns = source[line_start..].chars().take(place.column as usize);
    let after_place = line_start + columns.map(char::len_utf8).sum::<usize>();
    let starts = source[..source.ceil_char_boundary(after_place + 1)].rmatch_indices("{{");
    let mut actions = starts.map(|(at, _)| {
        let action = source[at + 2..].split("}}").next().unwrap_or_default();
        action.trim_start_matches('-').trim_start()
    });
    let own = actions.next().map(paths_in).unwrap_or_default();
    if !own.is_empty() {
        return own;
    }
    let mut closed = 0_usize;
    for action in actions {
        match action.split(|c: char| !c.is_alphabetic()).next() {
            Some("end") => closed += 1,
            Some("if" | "with" | "range" | "define" | "block") if closed > 0 => closed -= 1,
            Some("if" | "with" | "range") if action.contains(VALUES) => return paths_in(action),
            _ => {}
        }
    }
    Vec::new()
}

const VALUES: &str = ".Values.";

fn paths_in(action: &str) -> Vec<Vec<&str>> {
    let ends_path = |c: char| !(c.is_alphanumeric() || c == '_' || c == '.');
    let paths = action
        .split(VALUES)
        .skip(1)
        .filter_map(|rest| rest.split(ends_path).next());
    paths
        .filter(|path| !path.is_empty())
        .map(|path| path.split('.').collect())
        .collect()
}
