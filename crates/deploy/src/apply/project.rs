//! Which project owns a release, and the labels that say so. Pure, but for finding the repository's root.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use davit_helmfile::{Release, State};
use davit_rollout::labels::{self, ENTRY, ENVIRONMENT, Labels, ORDER, PROJECT};

use super::options::Options;
use crate::{Error, Project};

/// The names that a folder's state file has when `-f` is left out.
const DEFAULT_NAMES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

/// The name of a release's project: its label, or else `--project`.
pub(super) fn name_of<'a>(
    options: &'a Options,
    release: &'a Release,
) -> Result<Option<&'a str>, Error> {
    let name = release.labels.get(PROJECT).or(options.project.as_ref());
    match name {
        Some(name) if !labels::is_value(name) => {
            let cause = format!(
                "{name:?} is not a project's name: use at most 63 letters, digits, `-`, `_` and `.`"
            );
            Err(Error::at(&release.position, cause))
        }
        name => Ok(name.map(String::as_str)),
    }
}

/// The labels by which a release of a named project is known as its own. Empty for any other.
pub(super) fn marks(
    project: &Project,
    options: &Options,
    state: &State,
    release: &Release,
) -> Result<Labels, Error> {
    let Some(name) = name_of(options, release)? else {
        return Ok(Labels::new());
    };
    let marks = [
        (PROJECT, name.to_owned()),
        (
            ENVIRONMENT,
            labels::value_for(project.loader().environment()),
        ),
        (ENTRY, entry(project, &entry_path(project))),
        (
            ORDER,
            format!(
                "v1.{}.{}",
                state.index,
                depth(state, release, &mut HashMap::new())
            ),
        ),
    ];
    Ok(marks.map(|(key, value)| (key.to_owned(), value)).into())
}

/// The project and the environment that labels name.
pub(super) fn owner(labels: &Labels) -> Option<(&String, &String)> {
    labels.get(PROJECT).zip(labels.get(ENVIRONMENT))
}

/// The place in its project's order that a release had when it was last marked.
pub(super) fn order(labels: &Labels) -> Option<(usize, usize)> {
    let (file, depth) = labels.get(ORDER)?.strip_prefix("v1.")?.split_once('.')?;
    file.parse().ok().zip(depth.parse().ok())
}

/// The entries whose releases this run has seen all of: its own, and each file that it has loaded.
pub(super) fn entries_covered<'a>(
    project: &Project,
    states: impl Iterator<Item = &'a State>,
) -> BTreeSet<String> {
    let paths = states
        .map(|state| state.path.clone())
        .chain([entry_path(project)]);
    paths.map(|path| entry(project, &path)).collect()
}

/// The longest chain of needs under a release within its file. Unlike its level, no selector changes it.
fn depth(state: &State, release: &Release, known: &mut HashMap<usize, usize>) -> usize {
    if let Some(&depth) = known.get(&release.key.index) {
        return depth;
    }
    known.insert(release.key.index, 0);
    let needs = release
        .needs
        .iter()
        .filter(|need| need.release.state == state.index);
    let below = needs.filter_map(|need| state.releases.get(need.release.index));
    let depth = below
        .map(|needed| 1 + depth(state, needed, known))
        .max()
        .unwrap_or(0);
    known.insert(release.key.index, depth);
    depth
}

fn entry_path(project: &Project) -> PathBuf {
    let settings = project.settings();
    let file = settings
        .load
        .file
        .as_deref()
        .or(settings.variable("HELMFILE_FILE_PATH"));
    settings.load.base_dir.join(file.unwrap_or_default())
}

/// Stands for a state file or folder, in any clone of its repository, together with `--namespace`, which
/// sends the same files to other releases.
fn entry(project: &Project, path: &Path) -> String {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    if DEFAULT_NAMES.iter().any(|name| plain.ends_with(name)) {
        plain.pop();
    }
    let root = plain
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let within = root
        .and_then(|root| plain.strip_prefix(root).ok())
        .unwrap_or(&plain);
    let settings = project.settings();
    let namespace = settings
        .load
        .namespace
        .as_deref()
        .or(settings.variable("HELMFILE_NAMESPACE"));
    labels::digest_of(&format!(
        "{}\0{}",
        within.display(),
        namespace.unwrap_or_default()
    ))
}
