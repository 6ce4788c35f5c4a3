//! Lists and amounts as the reasons and warnings of a plan show them.

use std::fmt::Display;

use crate::format_quantity;
use crate::resources::{MIB, is_bytes};

pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few, joined by commas.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(5) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

/// An amount to read, with bytes rounded down to whole MiB.
pub(crate) fn amount(resource: &str, value: f64) -> String {
    let value = value.max(0.0) as i64;
    format_quantity(
        resource,
        if is_bytes(resource) && value > MIB {
            value / MIB * MIB
        } else {
            value
        },
    )
}
