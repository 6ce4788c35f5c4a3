//! Choosing among the versions of a chart.

use std::fmt::Display;

use davit_gocompat::semver::{Range, Version};

use crate::{Error, Result};

/// Whether `version` names one version rather than a range. `1.2` is a range.
pub(crate) fn is_exact(version: &str) -> bool {
    let core = version.split(['-', '+']).next().unwrap_or_default();
    core.matches('.').count() == 2 && Version::parse(version).is_ok()
}

/// Whether `version` is what `range` asks for. No range means any stable version.
pub(crate) fn satisfies(version: &str, range: &str) -> bool {
    let parsed = Range::parse(if range.is_empty() { "*" } else { range });
    version == range
        || matches!((parsed, Version::parse(version)), (Ok(range), Ok(version)) if range.matches(&version))
}

/// The position of the version that is written just as `wanted`, or else of the newest in that
/// range. `chart` is for messages.
pub(crate) fn choose(offered: &[&str], wanted: &str, chart: &dyn Display) -> Result<usize> {
    if let Some(position) = offered.iter().position(|version| *version == wanted) {
        return Ok(position);
    }
    let range = Range::parse(wanted).map_err(|_| {
        Error::invalid(
            chart,
            format!("`{wanted}` is neither a version nor a range"),
        )
    })?;
    let parse = |(position, text): (usize, &&str)| Some((Version::parse(text).ok()?, position));
    let mut versions: Vec<_> = offered.iter().enumerate().filter_map(parse).collect();
    versions.sort_by(|(a, _), (b, _)| b.cmp(a));
    if let Some((_, position)) = versions.iter().find(|(version, _)| range.matches(version)) {
        return Ok(*position);
    }
    let newest: Vec<_> = versions
        .iter()
        .take(3)
        .map(|(_, position)| offered[*position])
        .collect();
    let offer = match newest.is_empty() {
        true => "it has no versions".to_owned(),
        false => format!("the newest are {}", newest.join(", ")),
    };
    Err(Error::NotFound(format!(
        "{chart} has no version that matches `{wanted}`; {offer}"
    )))
}
