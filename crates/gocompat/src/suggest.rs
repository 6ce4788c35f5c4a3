//! Finds the name that a user most likely meant.

use std::path::{Path, PathBuf};

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 200;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let tolerance = word.len().div_ceil(3).min(3);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let abbreviated = word.len() >= 3 && candidate.starts_with(&word);
        let near = candidate.len().abs_diff(word.len()) <= tolerance;
        near.then(|| strsim::osa_distance(&word, &candidate))
            .filter(|distance| *distance <= tolerance && *distance < word.len())
            .or(abbreviated.then_some(tolerance + 1))
    };
    let scored = known.into_iter().filter_map(|c| Some((distance(c)?, c)));
    scored.min().map(|(_, candidate)| candidate)
}

/// A path that exists and differs from the missing `path` by a slip in one of its parts.
pub fn nearest_path(path: &Path) -> Option<PathBuf> {
    const MOST_ENTRIES: usize = 10_000;
    let exists = |folder: &&Path| Path::new(".").join(folder).exists();
    let folder = path
        .ancestors()
        .skip(1)
        .find(exists)
        .filter(|folder| crate::confine::allows(&Path::new(".").join(folder)))?;
    let mut rest = path.strip_prefix(folder).ok()?.iter();
    let missing = rest.next()?.to_str()?;
    let entries = Path::new(".")
        .join(folder)
        .read_dir()
        .ok()?
        .flatten()
        .take(MOST_ENTRIES);
    let names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    let with = |name: &str| {
        PathBuf::from_iter(
            [folder, name.as_ref()]
                .into_iter()
                .chain(rest.clone().map(Path::new)),
        )
    };
    let candidates = names.iter().filter(|name| with(name).exists());
    closest(missing, candidates.map(String::as_str)).map(with)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_in_any_part_of_a_path_is_found() {
        let root = tempfile::tempdir().unwrap();
        let real = root.path().join("envs/prod.yaml.gotmpl");
        std::fs::create_dir(root.path().join("envs")).unwrap();
        std::fs::write(&real, "").unwrap();
        let nearest = |name: &str| nearest_path(&root.path().join(name));
        for slip in [
            "env/prod.yaml.gotmpl",
            "envs/prod.yaml",
            "envs/Prod.yml.gotmpl",
        ] {
            assert_eq!(nearest(slip).as_ref(), Some(&real), "{slip}");
        }
        assert_eq!(
            [nearest("envs/staging.yaml"), nearest("env/other.yaml")],
            [None, None]
        );
    }
}
