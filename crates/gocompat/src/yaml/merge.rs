//! The rules for repeated keys and for `<<`, which differ between the dialects.

use super::Dialect;
use super::cursor::{Fault, Scan};
use super::resolve::RawScalar;

/// `yaml.v3` refuses two keys with the same text in one map.
pub(super) fn refuse_repeats<V>(entries: &[(RawScalar, V)], dialect: Dialect) -> Scan<()> {
    if dialect != Dialect::Helmfile || entries.len() < 2 {
        return Ok(());
    }
    let mut keys: Vec<_> = entries.iter().map(|(key, _)| key).collect();
    keys.sort_by(|one, other| one.text.cmp(&other.text));
    let repeats = keys.windows(2).filter(|pair| pair[0].text == pair[1].text);
    match repeats.min_by_key(|pair| pair[1].start.offset) {
        Some([first, second]) => Err(Fault::new(
            second.start,
            format!(
                "mapping key {:?} already defined at line {}",
                first.text, first.start.line
            ),
        )),
        _ => Ok(()),
    }
}

/// The maps that a `<<` key names, in the order to apply them, and whether each replaces what the
/// map holds by then. Of several maps the first wins. `yaml.v2` lets them replace the keys that were
/// written above the `<<`.
pub(super) fn sources<'v, V, M: ?Sized>(
    key: &RawScalar,
    listed: &'v [V],
    as_map: impl Fn(&'v V) -> Option<&'v M>,
    dialect: Dialect,
) -> Scan<(Vec<&'v M>, bool)> {
    let Some(mut maps) = listed.iter().map(as_map).collect::<Option<Vec<_>>>() else {
        let problem = "map merge requires map or sequence of maps as the value";
        return Err(Fault::new(key.start, problem));
    };
    let replaces = dialect != Dialect::Helmfile;
    if replaces {
        maps.reverse();
    }
    Ok((maps, replaces))
}
